"""`evaluate`: the validation report for anyone's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isfinite
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from pylorus import __version__
from pylorus.cohort.cohort import Cohort
from pylorus.cohort.columns import find_column
from pylorus.cohort.labels import labels_as, one_spelling, read_labels
from pylorus.core.errors import PylorusError, listing
from pylorus.core.files import write_csv
from pylorus.core.options import Names, PathArg, TableArg, TableOptions, refuse_unknown
from pylorus.core.output import REPORT_FILES, results_folder
from pylorus.core.result import Exclusion, Result, folder_of, write_excluded
from pylorus.core.stored import read_stored
from pylorus.report.classification import check_prevalence, classification_findings
from pylorus.report.cohort import counted_findings
from pylorus.report.models import (
    CROSS_VALIDATION,
    NEW_SITE,
    Design,
    by_design,
    by_model,
    instability_of,
    strata_of,
)
from pylorus.report.page import Block, Findings, Section, Table, Text, write_report
from pylorus.report.sites import GROUPINGS, who_was_compared
from pylorus.report.unusual import with_unusual
from pylorus.results.scores import read_scores, seen_sentence, yes_or_no
from pylorus.stats import thresholds
from pylorus.workflows.evaluate.outside_predictions import score_columns, stack, table_names

MAX_MODELS = 50
_CROSS_FITTED = (
    f"Thresholds were cross-fitted: patients were dealt into {thresholds.CROSS_FIT_FOLDS} parts, "
    "and each part was called at thresholds chosen on the others."
)
_KEPT = "The calls are those in the table; no threshold was chosen on these patients."


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluated(Result):
    report: Path
    predictions: pd.DataFrame
    metrics: dict[str, Any]


def evaluate(
    tables: TableArg | Result | Sequence[TableArg | Result],
    truth: str,
    score: Names,
    output: PathArg = "pylorus-evaluate",
    *,
    positive: str | None = None,
    prevalence: float | None = None,
    threshold: float | None = None,
    target: str | None = None,
    seed: int = 0,
    **options: Unpack[TableOptions],
) -> Evaluated:
    """Report on scores against the truth. A higher score must mean the positive class."""
    refuse_unknown(options, TableOptions)
    sources = list(map(folder_of, tables if isinstance(tables, list | tuple) else [tables]))
    if not sources or seed < 0:
        raise PylorusError("Give at least one table, and a --seed of 0 or more.")
    read = [read_scores(source, options, target) for source in sources]
    named = dict(
        zip(table_names(sources), map(_with_instability, sources, read, strict=True), strict=True)
    )
    cases, first = stack(named, truth), read[0].rows
    name = find_column(first, truth)
    cases["truth"], classes = read_labels(cases["truth"].rename(name), positive)
    _refuse_two_truths(cases, name)
    check_prevalence(prevalence, classes)
    if threshold is not None and (len(classes) > 2 or not isfinite(threshold)):
        raise PylorusError("--threshold takes a number, and needs a truth with two classes.")
    if name == "truth" and "target" in first and first["target"].nunique() == 1:
        name = first["target"].dropna().iloc[0]

    scores = list(score_columns(named, score, classes))
    scored = _scored(cases, scores, classes).assign(target=name)
    scored = scored.assign(**{key: one_spelling(scored[key]) for key in GROUPINGS if key in scored})
    scored = scored.assign(
        **{k: yes_or_no(scored[k]) for k in ("ruled_out", "unusual") if k in scored}
    )
    excluded = [item for one in read for item in one.excluded] + _left_out(cases, scored, name)
    design = Design("evaluation", "", "Among {}", _CROSS_FITTED)
    if threshold is not None:
        design = replace(
            design, point="given", thresholds=f"The threshold, {threshold:g}, was given."
        )
    elif (calls := _given_calls(scored, first, [name for name, _ in scores], classes)) is not None:
        point = "youden" if "ruled_out" in scored else "given"
        scored = scored.assign(predicted=calls)
        design = replace(design, point=point, thresholds=_KEPT)

    findings, called = Findings(), []
    parts = list(by_design(scored))
    for part, rows in parts:
        called.append(
            rows if design.thresholds == _KEPT else _with_calls(rows, classes, threshold, seed)
        )
        own = design
        if part is not CROSS_VALIDATION and len(parts) > 1:
            own = replace(part, thresholds=design.thresholds, point=design.point)
        findings += classification_findings(
            called[-1], classes, prevalence=prevalence, seed=seed, design=own
        )
    predictions, output = pd.concat(called), Path(output).expanduser()
    predictions = predictions.drop(columns=["instability", NEW_SITE], errors="ignore")
    findings = Findings(summary=seen_sentence(excluded)) + with_unusual(
        findings, predictions, "patient"
    )
    findings += counted_findings(predictions["id"].nunique(), excluded, "case")
    findings += _methods(called[-1], classes, design)
    with results_folder(output, REPORT_FILES, sources=sources) as staging:
        write_csv(staging / "predictions.csv", predictions)
        write_excluded(staging, excluded)
        write_report(staging, name, findings, f"Evaluation of {listing(named)}")
    return Evaluated(
        summary=f"{findings.summary}\nReport: {output / 'report.html'}",
        output=output,
        excluded=tuple(excluded),
        report=output / "report.html",
        predictions=predictions,
        metrics=findings.numbers(),
    )


def _with_instability(source: TableArg, read: Cohort) -> pd.DataFrame:
    """What a run measured of its own training, so that its intervals come out the same."""
    rows = read.rows
    if isinstance(source, pd.DataFrame) or not {"target", "method"} <= set(rows):
        return rows
    run = Path(source) if Path(source).is_dir() else Path(source).parent
    if not (run / "metrics.json").is_file():
        return rows
    target = read_stored(run / "metrics.json").get("targets", {}).get(rows["target"].iloc[0], {})
    models, instability = target.get(CROSS_VALIDATION.key, {}).get("models", {}), np.ones(len(rows))
    for name, own in by_model(rows).items():
        instability[own] = models.get(name, {}).get("instability", 1)
    return rows.assign(instability=instability)


def _given_calls(
    scored: pd.DataFrame, table: pd.DataFrame, scores: list[str], classes: Sequence[str]
) -> pd.Series | None:
    """The table's `predicted` column, if it holds a class for each row and belongs to the score."""
    ours = {"target", "method"} <= set(table) and len(classes) == 2
    if len(scores) > 1 or "predicted" not in scored or scores == ["predicted"]:
        return None
    if (ours and not scores[0].startswith("prob_")) or scored["predicted"].isna().any():
        return None
    try:
        calls = labels_as(scored["predicted"], classes)
    except PylorusError:
        return None
    ruled_out = scored.reindex(columns=["ruled_out"])["ruled_out"].eq(True)
    # The calls were made for the other class if its cases are the ones ruled out.
    return None if (ruled_out & (calls == classes[-1])).any() else calls


def _refuse_two_truths(cases: pd.DataFrame, name: str) -> None:
    labels = cases.groupby("id")["truth"].nunique()
    if (labels > 1).any():
        torn = listing(labels.index[labels > 1], 3)
        raise PylorusError(f"The tables disagree on '{name}' for {torn}. Correct one.")


def _scored(
    cases: pd.DataFrame, scores: list[tuple[str, pd.DataFrame]], classes: Sequence[str]
) -> pd.DataFrame:
    """A row for each model and each case that has its score and a label."""
    parts = []
    for name, values in scores:
        method = cases["method"] + f": {name}" * (len(scores) > 1)
        part = cases.assign(method=method.where(cases["method"] != "", name))
        columns = [f"prob_{label}" for label in classes]
        part[columns] = values.to_numpy()
        parts.append(part.dropna(subset=["truth", *columns]))
        if parts[-1].empty:
            raise PylorusError(f"No row has both a label and a score for {name}.")
    scored = pd.concat(parts, ignore_index=True)
    if (models := scored["method"].nunique()) > MAX_MODELS:
        raise PylorusError(f"That is {models} models, and a report compares up to {MAX_MODELS}.")
    return scored


def _left_out(cases: pd.DataFrame, scored: pd.DataFrame, name: str) -> list[Exclusion]:
    absent = cases[~cases["id"].isin(scored["id"])].drop_duplicates("id")
    return [
        Exclusion(case, f"No value for '{name}'." if pd.isna(label) else "No score.", failed=False)
        for case, label in zip(absent["id"], absent["truth"], strict=True)
    ]


def _with_calls(
    rows: pd.DataFrame, classes: Sequence[str], threshold: float | None, seed: int
) -> pd.DataFrame:
    rows = rows.drop(columns="ruled_out", errors="ignore")
    scores = rows[[f"prob_{label}" for label in classes]].to_numpy()
    if len(classes) > 2:
        return rows.assign(predicted=np.array(classes)[scores.argmax(axis=1)])
    if threshold is not None:
        return rows.assign(predicted=np.where(scores[:, 1] >= threshold, classes[1], classes[0]))
    positive = (rows["truth"] == classes[1]).to_numpy()
    calls = np.zeros((2, len(rows)), bool)
    for (model, _), own in rows.groupby(["method", "repeat"]).indices.items():
        patient = pd.factorize(rows["patient"].iloc[own], sort=True)[0]
        if min(len(set(patient[side])) for side in (positive[own], ~positive[own])) < 2:
            raise PylorusError(
                f"{model} has under two patients in a class, so no threshold can be chosen on "
                "other patients. Pass your own with --threshold."
            )
        calls[:, own] = thresholds.cross_fitted_calls(positive[own], scores[own, 1], patient, seed)
    usual = ~rows.reindex(columns=["unusual"])["unusual"].eq(True)
    predicted = np.where(calls[0], classes[1], classes[0])
    return rows.assign(predicted=predicted, ruled_out=calls[1] & usual)


def _methods(rows: pd.DataFrame, classes: Sequence[str], design: Design) -> Findings:
    chosen = design.thresholds == _CROSS_FITTED
    text = (
        f"Scores were evaluated with Pylorus {__version__}. The interval of the AUC is a score "
        "interval (Newcombe, 2006) on DeLong's variance, clustered by patient (Obuchowski, 1997). "
    )
    strata = strata_of(rows, pd.factorize(rows["truth"])[0])
    text += f"{who_was_compared(strata.within)} ".lstrip()
    if instability_of(rows) is not None:
        text += "Intervals were widened for the variance that training adds in cross-validation. "
    top_class = chosen and len(classes) > 2
    text += "Each case was given its top-scoring class." if top_class else design.thresholds
    caveat = (
        "Pylorus knows the training patients only of its own runs. If these scores came from a "
        "model that had seen these patients, every figure here is too good. Scores from 0 to 1 are "
        "read as probabilities."
    )
    blocks: list[Block] = [Text(text, "quote"), Text(caveat, "note")]
    cuts = {}
    for model, own in rows.groupby("method", sort=False) if chosen and len(classes) == 2 else ():
        once = own[own["repeat"] == own["repeat"].iloc[0]]
        labelled = once["truth"] == classes[1], once[f"prob_{classes[1]}"]
        cuts[model] = {
            "youden": thresholds.youden_threshold(*labelled),
            "rule_out": thresholds.rule_out_threshold(*labelled),
        }
    if cuts:
        shown = [(model, *(f"{cut:.5g}" for cut in own.values())) for model, own in cuts.items()]
        table = pd.DataFrame(shown, columns=["Model", "Youden threshold", "Rule-out threshold"])
        blocks.append(Table(table, "For new patients: chosen on all of these, and not used above."))
    return Findings(
        [Section("Methods, ready to paste", blocks)], {"thresholds_for_new_cases": cuts}
    )
