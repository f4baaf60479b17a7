"""The numbers of a classification report, laid out as metrics.json holds them."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from pylorus.report.classification.cases import ScoredCases, shared_cases
from pylorus.report.models import pairs_to_compare
from pylorus.report.sites import SIGNIFICANT
from pylorus.stats.auc import average_precision, mean_auc
from pylorus.stats.calibration import brier_score, calibration_line
from pylorus.stats.concordance import NOISE_INFLATION, paired_difference
from pylorus.stats.confounding import group_alone_auc
from pylorus.stats.confusion import Confusion, at_prevalence, mcnemar
from pylorus.stats.groups import independence_test
from pylorus.stats.multiple import adjusted

Numbers = dict[str, Any]
_MOST_GROUPS = 60
FEW_PATIENTS = 10


def measure(
    cases: ScoredCases, classes: Sequence[str], prevalence: float | None, point: str
) -> Numbers:
    found, resamples = cases.estimate(cases.auc), cases.resamples
    numbers: Numbers = {
        **_counts(cases, classes),
        "auc": found,
        "auc_delong": cases.auc.delong(resamples.inflation),
        "better_than_chance": bool(found.low > 0.5 and not cases.strata.confounded),
        "compared_within": cases.strata.within,
    }
    if cases.strata.by_place:
        across_sites = replace(cases, strata=replace(cases.strata, stratum=cases.fold))
        numbers["auc_across_sites"] = cases.estimate(across_sites.auc)
    if cases.instability is not None:
        numbers["instability"] = cases.instability
    positive, score = cases.truth == 1, cases.scores[:, 1]
    if cases.classes == 2:
        numbers["average_precision"] = average_precision(
            positive, cases.ranks[:, 1], cases.patient, resamples, cases.repeat
        )
    if cases.rival:
        return numbers
    confusion = cases.confusion(cases.predicted)
    numbers |= _agreement(cases, classes, confusion)
    if cases.has_probabilities:
        numbers["brier"] = brier_score(cases.truth, cases.scores, cases.patient, resamples)
    if cases.classes == 2:
        points = {point: confusion}
        if not np.isnan(cases.ruled_out).any():
            points["rule_out"] = cases.confusion(1 - cases.ruled_out.astype(int))
        numbers["operating_points"] = {k: _point(v, prevalence) for k, v in points.items()}
        if cases.has_probabilities:
            numbers["calibration"] = calibration_line(
                positive, score, cases.patient, cases.fold, resamples.inflation
            )
            numbers["mean_probability"] = float(score.mean())
    return numbers


def compare(models: Sequence[ScoredCases]) -> list[Numbers]:
    """Paired tests, each on the cases that both sides have."""
    rows: list[Numbers] = []
    for left, right in pairs_to_compare(len(models)):
        first, second = shared_cases(models[left], models[right])
        if first.rival or not first.size:
            continue
        # What two models do not share is mostly the noise of their training.
        inflation = 1 if first.instability is None else NOISE_INFLATION
        difference, delong_p = paired_difference(first.auc, second.auc, inflation)
        row = {"first": first.name, "second": second.name, "cases": first.size}
        row |= {"auc_difference": difference, "delong_p": delong_p}
        row |= {"accuracy_difference": nan, "mcnemar_p": nan}
        if not second.rival:
            right_calls = [one.predicted == one.truth for one in (first, second)]
            row["accuracy_difference"] = float(right_calls[0].mean() - right_calls[1].mean())
            row["mcnemar_p"] = mcnemar(right_calls[0], right_calls[1], first.patient, inflation)
        rows.append(row)
    for test in ("delong_p", "mcnemar_p") if rows else ():
        for row, p in zip(rows, adjusted([row[test] for row in rows], "holm"), strict=True):
            row[f"{test}_holm"] = float(p)
    return rows


def by_group(
    models: Sequence[ScoredCases],
    classes: Sequence[str],
    of_row: np.ndarray,
    names: pd.Index,
    seed: int,
) -> Numbers:
    """The first model in each site or scanner; every model's AUC within them."""
    first = models[0]
    once = first.where(first.first_rows)
    alone = group_alone_auc(once.truth, once.classes, of_row[once.row], once.patient, seed)
    seen = pd.DataFrame({"patient": once.patient, "group": of_row[once.row], "truth": once.truth})
    _, group, truth = seen.drop_duplicates().to_numpy().T
    table = np.bincount(group * once.classes + truth, None, len(names) * once.classes)
    _, p = independence_test(table.reshape(len(names), -1))
    each = {}
    for index, name in enumerate(names[:_MOST_GROUPS]):
        own = first.within(of_row[first.row]).where(of_row[first.row] == index)
        if own.size:
            confusion = own.confusion(own.predicted)
            each[name] = {**_counts(own, classes), "auc": own.estimate(own.auc)}
            each[name]["accuracy"] = confusion.accuracy()
            if own.classes == 2:
                each[name] |= _point(confusion, None)
    return {
        "count": len(names),
        "alone_auc": alone.interval(instability=0),
        "association_p": p,
        "predicts_label": bool(p < SIGNIFICANT),
        "within_auc": {one.name: one.estimate(one.within(of_row[one.row]).auc) for one in models},
        "each": each,
    }


def _counts(cases: ScoredCases, classes: Sequence[str]) -> Numbers:
    return {
        "cases": cases.size,
        "patients": cases.patients,
        "repeats": cases.repeats,
        "class_sizes": dict(zip(classes, cases.class_sizes.tolist(), strict=True)),
    }


def _agreement(cases: ScoredCases, classes: Sequence[str], confusion: Confusion) -> Numbers:
    aucs = cases.class_aucs * 2 if cases.classes == 2 else cases.class_aucs
    weighted_auc, inflation = mean_auc(aucs, cases.class_sizes), cases.resamples.inflation
    return {
        "accuracy": confusion.accuracy(),
        "kappa": confusion.kappa(),
        "confusion": confusion.matrix.tolist(),
        "per_class": {
            name: {"auc": cases.estimate(aucs[k]), "auc_delong": aucs[k].delong(inflation)}
            | confusion.against_rest(k)
            for k, name in enumerate(classes)
        },
        "macro": {"auc": cases.estimate(cases.auc)} | confusion.averaged(weighted=False),
        "weighted": {"auc": cases.estimate(weighted_auc)} | confusion.averaged(weighted=True),
    }


def _point(confusion: Confusion, prevalence: float | None) -> Numbers:
    rates = confusion.against_rest(1)
    point: Numbers = {
        "sensitivity": rates["recall"],
        "specificity": rates["specificity"],
        "ppv": rates["precision"],
        "npv": rates["npv"],
        "tests_saved": rates["called_negative"],
        "missed": float(confusion.matrix[1, 0]),
    }
    if prevalence is not None:
        point["at_prevalence"] = at_prevalence(rates["recall"], rates["specificity"], prevalence)
    return point
