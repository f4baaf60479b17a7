"""Whether a model gives the same patients the same result on two scanners."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pylorus.learn.outcomes import Target
from pylorus.report import style
from pylorus.report.page import Block, Findings, Plot, Section, Table
from pylorus.report.wording import count, interval, number
from pylorus.stats.estimate import wilson_interval
from pylorus.stats.icc import icc

_FEWEST = 3
# Hospitals may number their patients alike. Beyond this share of other outcomes, they are not the same.
_MISLABELLED = 0.1
_MOST_DRAWN = 6


class Rescan(NamedTuple):
    """One model's predictions from two scanners or cohorts that have patients in common."""

    model: str
    first: str
    second: str
    first_rows: pd.DataFrame
    second_rows: pd.DataFrame


def agreement_findings(target: Target, rescans: Sequence[Rescan]) -> Findings:
    rows, plots, sentences, metrics = [], list[Block](), list[str](), []
    for rescan in rescans:
        model, first, second, *tables = rescan
        ours, theirs = (_by_patient(table, target) for table in tables)
        ours, theirs = ours.align(theirs, join="inner", axis=0)
        if len(ours) < _FEWEST:
            continue
        if (ours["outcome"] != theirs["outcome"]).mean() > _MISLABELLED:
            sentences.append(
                f"'{first}' and '{second}' share patient ids whose outcomes differ, so they were "
                "taken to be different people."
            )
            continue
        found = _measure(ours, theirs, target)
        metrics.append({"model": model, "first": first, "second": second} | found)
        rows.append(
            {"Model": model, "First": first, "Second": second, "Patients": len(ours)}
            | {"ICC": number(found["icc"]), "Mean change": number(found["mean_change"], ".3f")}
            | {"Same call": interval(found["same_call"], "%")}
        )
        if model == rescans[0].model:
            sentences.append(
                f"Of {count(len(ours), 'patient')} scanned in both '{first}' and '{second}', {model} "
                f"gave {interval(found['same_call'], '%')} the same call (intraclass correlation "
                f"of the scores {number(found['icc'])})."
            )
        if len(plots) < _MOST_DRAWN:
            plots.append(_scatter(rescan, ours, theirs, target))
    caption = (
        "Patients with the same id in both. The intraclass correlation, ICC(2,1), is 1 where their "
        "scores are identical. The change is the second score less the first. A patient's several "
        "cases are averaged, and take their commonest call."
    )
    blocks = [Table(pd.DataFrame(rows), caption), *plots]
    return Findings(
        [Section(f"{target.name}: agreement between scans", blocks)] if rows else [],
        {"targets": {target.name: {"agreement": metrics}}} if rows else {},
        " ".join(dict.fromkeys(sentences)),
    )


def _by_patient(table: pd.DataFrame, target: Target) -> pd.DataFrame:
    call, outcome = ("risk_group", "event") if target.kind == "survival" else ("predicted", "truth")
    patients = table.dropna(subset=target.score_columns).groupby("patient")
    return (
        patients[target.score_columns]
        .mean()
        .assign(
            call=patients[call].agg(lambda calls: calls.mode()[0]), outcome=patients[outcome].max()
        )
    )


def _columns(target: Target) -> list[str]:
    """Of two classes, one probability says it all."""
    return target.score_columns[-1:] if len(target.classes) == 2 else target.score_columns


def _measure(ours: pd.DataFrame, theirs: pd.DataFrame, target: Target) -> dict[str, Any]:
    """With more than two classes, the mean ICC, and the change of the class that changes most."""
    first, second = (each[_columns(target)].to_numpy(float) for each in (ours, theirs))
    return {
        "patients": len(ours),
        "icc": float(icc(np.stack([first, second], axis=1)).mean()),
        "mean_change": float(max((second - first).mean(axis=0), key=abs)),
        "same_call": wilson_interval(float((ours["call"] == theirs["call"]).mean()), len(ours)),
    }


def _scatter(rescan: Rescan, ours: pd.DataFrame, theirs: pd.DataFrame, target: Target) -> Plot:
    first, second = (each[_columns(target)].to_numpy(float).ravel() for each in (ours, theirs))
    with style.new_figure() as figure:
        axes = figure.subplots()
        ends = [min(first.min(), second.min()), max(first.max(), second.max())]
        axes.plot(ends, ends, color=style.FAINT, linewidth=1, zorder=0)
        axes.scatter(first, second, s=14, color=style.colour(0), alpha=0.7, linewidths=0)
        axes.set(xlabel=style.short(rescan.first), ylabel=style.short(rescan.second))
        axes.set_title(style.short(rescan.model))
    caption = "Each patient's score from the two scans. On the diagonal, they agree."
    return Plot(f"{target.name}-agreement-{rescan.model}", figure, caption)
