"""The report on new inputs, whose truth is not known."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from pylorus.learn.model import SAMPLING_COLUMNS, TOO_FEW_TILES
from pylorus.report.areas import split_off_areas
from pylorus.report.page import Block, Findings, Image, Section, Table, Text
from pylorus.report.sampling import was_sampled, what_was_read
from pylorus.report.unusual import with_unusual
from pylorus.report.wording import count, number

if TYPE_CHECKING:
    from pylorus.learn.decision import Decision
    from pylorus.learn.outcomes import Target

SEEN = "seen_in_training"
_MOST_MAPS = 24
_MOST_ROWS = 200


def prediction_findings(
    table: pd.DataFrame,
    target: Target,
    decision: Decision | None,
    name: str,
    pictures: Mapping[str, Path],
) -> Findings:
    """A published classifier has no `decision`, since nothing was fixed on training patients."""
    if not len(table):
        return Findings(summary=f"{name}: no input could be used.")
    summary = f"{name}: {count(len(table), 'prediction')}"
    calls = table.get("predicted", table.get("risk_group"))
    if calls is not None and calls.notna().any():
        summary += f" ({', '.join(f'{n:,} {call}' for call, n in calls.value_counts().items())})"
    summary += "."
    blocks: list[Block] = []
    shown = table.drop(columns=["target", "method", "stain"]).dropna(axis=1, how="all")
    kind = "probability" if decision and decision.calibrated else "score"
    if target.kind == "classes" and "predicted" in table and decision and not decision.calibrated:
        summary += (
            " This model's scores were not calibrated for its cohort's case mix, so they are not "
            "probabilities. Training it again would make them so."
        )
    if "unusual" not in table:
        summary += " This model cannot tell whether an input is unlike its training data."
    if SEEN in table and (seen := table[SEEN].eq(True).sum()):
        summary += (
            f" Results for the {seen:,} with the id or the input of a training patient say nothing "
            "of its accuracy."
        )
    if (table["id"] == table["patient"]).all():
        shown = shown.drop(columns="patient")
    if decision and "ruled_out" in shown:
        negative, positive = target.classes
        shown = shown.drop(columns=f"prob_{negative}", errors="ignore")
        shown = shown.loc[table.sort_values(f"prob_{positive}", ascending=False).index]
        blocks.append(
            Text(
                f"A case is called {positive} from a {kind} of {number(decision.youden, '.3g')}, "
                f"and is ruled out below {number(min(decision.rule_out, decision.youden), '.3g')}. "
                "Both were fixed on the training patients; the training report shows how they did."
            )
        )
    if not was_sampled(table):
        shown = shown.drop(columns=SAMPLING_COLUMNS, errors="ignore")
    else:
        sampling = what_was_read(table)
        if TOO_FEW_TILES in table and "ruled_out" in table:
            sampling += (
                f" For {count(table[TOO_FEW_TILES].sum(), 'patient')}, the model was not validated "
                "on so small a sample, so they are not ruled out. Pass --tiles all to examine every tile."
            )
        blocks.append(Text(sampling))
        summary += f" {sampling}"
    shown, areas = split_off_areas(shown, target.classes)
    shown = shown.map(lambda cell: ("yes" if cell else "no") if isinstance(cell, bool) else cell)
    shown.columns = [column.replace("prob_", f"{kind}: ").replace("_", " ") for column in shown]
    if areas is None or len(shown):
        blocks.append(Table(shown, "All of them are in predictions.csv.", _MOST_ROWS))
    if areas is not None:
        blocks.append(replace(areas, most=_MOST_ROWS))
    blocks += [Image(path, id_) for id_, path in list(pictures.items())[:_MOST_MAPS]]
    if len(pictures) > _MOST_MAPS:
        blocks.append(Text("The other maps are in each input's folder.", "note"))
    return with_unusual(Findings([Section(name, blocks)], summary=summary), table, "patient")
