"""What a recalibration updated, and its effect on patients that it was not fitted to."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from pylorus.learn.decision import Decision
from pylorus.learn.outcomes import Target
from pylorus.learn.recalibration import FOR_INTERCEPT, FOR_SLOPE, FOR_THRESHOLDS, Update
from pylorus.report.card_performance import MEASURES
from pylorus.report.classification import figures
from pylorus.report.classification.cases import ScoredCases, read_models
from pylorus.report.classification.measures import measure
from pylorus.report.page import Block, Findings, Plot, Section, Table, Text
from pylorus.report.survival import calibration_slope
from pylorus.report.wording import count, in_words, interval, number, percent
from pylorus.stats.thresholds import CROSS_FIT_FOLDS

_COLUMNS = {"before": "As trained", "after": "Recalibrated"}
_CROSS_VALIDATED = (
    f"Patients were dealt into {CROSS_FIT_FOLDS} parts, and each part was scored by a "
    "recalibration that was fitted to the others. The saved copy was fitted to them all. "
    "Recalibration cannot improve how well a model ranks patients."
)


def recalibration_findings(
    before: pd.DataFrame,
    after: pd.DataFrame,
    target: Target,
    model: str,
    old: Decision,
    update: Update,
    events: int,
) -> Findings:
    """`before` and `after` are predictions of the same cases; those after are cross-validated."""
    what = _what_was_updated(target, model, update, events)
    numbers: dict[str, Any] = {"events": events, "updated": list(update.updated)}
    blocks: list[Block] = [Text(what)]
    if update.updated:
        tables = {"before": before, "after": after}
        if target.kind == "survival":
            numbers |= {key: _survival_numbers(rows) for key, rows in tables.items()}
        else:
            cases = {key: read_models(rows, target.classes, 0)[0] for key, rows in tables.items()}
            numbers |= {key: _class_numbers(each, target) for key, each in cases.items()}
        rows = {name: dict(_cells(numbers[key], target)) for key, name in _COLUMNS.items()}
        table = pd.DataFrame(rows).rename_axis("").reset_index()
        blocks.append(Table(table, f"Brackets hold 95% intervals. {_CROSS_VALIDATED}"))
        blocks.append(_thresholds(target, old, update.decision))
        if len(target.classes) == 2:
            blocks.append(_calibration_plot(cases, f"{target.name}-recalibration-{model}"))
            what += _effect(numbers)
    return Findings(
        [Section(f"{target.name}: recalibration of {model}", blocks)],
        {"targets": {target.name: {"recalibration": {model: numbers}}}},
        what,
    )


def _what_was_updated(target: Target, model: str, update: Update, events: int) -> str:
    is_survival, updated = target.kind == "survival", update.updated
    rarest = "rarer" if len(target.classes) == 2 else "rarest"
    have = (
        count(events, "event")
        if is_survival
        else f"{count(events, 'patient')} in the {rarest} class"
    )
    if not updated:
        return (
            f"With {have}, {model} was not recalibrated: at least {FOR_INTERCEPT} are needed. The "
            "saved copy is unchanged."
        )
    text = f"With {have}, the saved copy of {model} has a new {in_words(updated)}."
    text = text.replace("thresholds", "cut between risk groups" if is_survival else "thresholds")
    if events < FOR_THRESHOLDS:
        if len(target.classes) > 2:
            return f"{text} A new slope needs at least {FOR_THRESHOLDS}."
        return (
            f"{text} A new slope or new thresholds would need at least {FOR_THRESHOLDS}, so every "
            "patient keeps the same call."
        )
    if "slope" not in updated:
        return f"{text} The slope was kept, since it was not clearly wrong."
    if events < FOR_SLOPE:
        return (
            f"{text} The slope was clearly wrong, but with under {FOR_SLOPE} the new one is rough."
        )
    return text


def _effect(numbers: dict[str, Any]) -> str:
    before, after = (percent(numbers[key]["mean_probability"]) for key in _COLUMNS)
    return (
        f" In cross-validation, recalibration moved the mean probability from {before} to {after}, where "
        f"{percent(numbers['after']['observed'])} were positive."
    )


def _class_numbers(cases: ScoredCases, target: Target) -> dict[str, Any]:
    found = measure(cases, target.classes, None, "youden")
    numbers = {key: found[key] for key in ("brier", "accuracy")}
    if cases.classes > 2:
        return numbers
    youden, rule_out = (found["operating_points"][key] for key in ("youden", "rule_out"))
    return (
        {"observed": float(cases.truth.mean()), "mean_probability": found["mean_probability"]}
        | {f"calibration_{key}": value for key, value in found["calibration"].items()}
        | {"brier": found["brier"]}
        | {key: youden[key] for key in ("sensitivity", "specificity")}
        | {f"rule_out_{key}": rule_out[key] for key in ("sensitivity", "tests_saved")}
    )


def _survival_numbers(rows: pd.DataFrame) -> dict[str, Any]:
    high = float((rows["risk_group"] == "high").mean())
    return {"high_risk": high, "calibration_slope": calibration_slope(rows)}


def _cells(numbers: dict[str, Any], target: Target) -> Iterator[tuple[str, str]]:
    shares = {"mean_probability": "Mean probability", "high_risk": "Called high risk"}
    for key, value in numbers.items():
        if key in MEASURES:
            yield MEASURES[key][0], interval(value, MEASURES[key][1])
        else:
            yield shares.get(key) or f"Share with '{target.classes[1]}'", number(value, ".1%")


def _thresholds(target: Target, old: Decision, new: Decision) -> Text:
    if target.kind == "survival":
        return Text(
            f"High risk now starts at {number(new.risk_cut)}, and did at {number(old.risk_cut)}."
        )
    if len(target.classes) > 2:
        return Text("The likeliest class is called, as before.")
    rule_out, earlier = (min(each.rule_out, each.youden) for each in (new, old))
    return Text(
        f"A positive call now needs a probability of {new.youden:.3f}, and the rule-out applies "
        f"below {rule_out:.3f}. On the earlier scale, these were {old.youden:.3f} and {earlier:.3f}."
    )


def _calibration_plot(cases: dict[str, ScoredCases], name: str) -> Plot:
    curves = []
    for index, (key, each) in enumerate(cases.items()):
        score = each.scores[:, 1]
        curve = figures.Curve(
            index, _COLUMNS[key], 0, each.truth == 1, score, each.patient, each.fold, score, score
        )
        curves.append(replace(curve, rank=cases["before"].scores[:, 1]))
    caption = "On the diagonal, a probability means what it says."
    return Plot(name, figures.calibration(curves), caption)
