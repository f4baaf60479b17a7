"""What was lost by encoding only some of each slide's tiles."""

import numpy as np
import pandas as pd

from pylorus.learn.outcomes import Target
from pylorus.report.models import by_design, strata_of
from pylorus.report.page import Block, Findings, Section, Table, Text
from pylorus.report.wording import number
from pylorus.stats.auc import auc, mean_auc
from pylorus.stats.strata import survival_outcome
from pylorus.stats.survival import concordance

_WORTH_HAVING = 0.01  # of AUC or concordance


def was_sampled(table: pd.DataFrame) -> bool:
    return "tiles_read" in table and bool((table["tiles_read"] < table["tiles"]).any())


def what_was_read(table: pd.DataFrame) -> str:
    return (
        f"Only {table['tiles_read'].sum():,.0f} of {table['tiles'].sum():,.0f} tiles were examined "
        f"at high power, so a focus smaller than {table['could_miss_share'].max():.1%} of a "
        "patient's tissue could have been missed. Unless there is such a focus, examining every "
        f"tile would probably change no result by more than {table['sampling_error'].max():.3f}."
    )


def budget_findings(
    predictions: pd.DataFrame, halves: pd.DataFrame, target: Target, model: str
) -> Findings:
    """Sampling error falls as one over the tiles, so all gain what half lose; or more, if it is large."""
    if halves.empty:
        return Findings()
    design, rows = list(by_design(predictions[predictions["repeat"] == 1]))[-1]
    rows = rows.set_index("id")
    halves = halves.drop_duplicates(["id", "half"]).set_index("id")[["half", *target.score_columns]]
    as_read = _statistic(rows, target)
    halved = float(
        np.mean([_statistic(_with(rows, own), target) for _, own in halves.groupby("half")])
    )
    if np.isnan(as_read) or not was_sampled(rows):
        return Findings()
    name, gain = target.outcome.statistic, max(0, as_read - halved)
    verdict = (
        f"More tiles would probably help {model}: reading all of them might raise the {name} by "
        f"{gain:.2f} or more. Train again with a larger --tiles; this sample is not encoded again."
        if gain >= _WORTH_HAVING
        else f"More tiles would probably not help {model}: halving their number lowers the "
        f"{name} by less than {_WORTH_HAVING}."
    )
    shown = {"Half of those read": halved, "Those read": as_read}
    table = pd.DataFrame({"Tiles": list(shown), name: [number(v, ".3f") for v in shown.values()]})
    caption = (
        "The same models scored the same held-out patients from random halves of their tiles. "
        "This cannot show a focus that both the sample and the scout missed."
    )
    if design.cohort:
        caption += f" The patients are those of the {design.label}."
    blocks: list[Block] = [Text(verdict), Text(what_was_read(rows)), Table(table, caption)]
    return Findings(
        [Section(f"{target.name}: would more tiles help {model}?", blocks)],
        {
            "targets": {
                target.name: {"tile_budget": {model: {"as_read": as_read, "halved": halved}}}
            }
        },
        verdict if gain >= _WORTH_HAVING else "",
    )


def _with(rows: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    rows = rows.copy()
    rows.update(scores)
    return rows


def _statistic(rows: pd.DataFrame, target: Target) -> float:
    scores = rows[target.score_columns].to_numpy(float)
    if target.kind == "survival":
        event = rows["event"].to_numpy(bool)
        strata = strata_of(rows, survival_outcome(event, pd.factorize(rows["patient"])[0]))
        time = rows["time"].to_numpy(float)
        return concordance(time, event, scores[:, 0], strata.unit, strata.stratum).value
    truth = pd.Index(target.classes).get_indexer(rows["truth"])
    strata = strata_of(rows, truth)
    each = [auc(truth == k, own, strata.unit, strata.stratum) for k, own in enumerate(scores.T)]
    return mean_auc(each).value
