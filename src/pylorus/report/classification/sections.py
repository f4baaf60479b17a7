"""The sections of a classification report, in reading order."""

from collections.abc import Iterator
from math import isnan

import numpy as np

from pylorus.report.classification import answer, figures, tables
from pylorus.report.classification.cases import ScoredCases
from pylorus.report.classification.figures import Curve
from pylorus.report.classification.study import Study
from pylorus.report.page import Block, Plot, Section, Text
from pylorus.report.wording import interval, number
from pylorus.stats.calibration import at_cohort_prevalence

_MOST_DRAWN = 4  # models with charts of their own; the tables hold them all


def sections(study: Study) -> list[Section]:
    parts = {
        "result": _result,
        "operating points": _operating_points,
        "calibration and net benefit": _calibration,
        "errors by class": _errors,
        " and ".join(f"{kind}s" for kind in study.numbers["groups"]): _groups,
    }
    filled = ((title, list(part(study))) for title, part in parts.items())
    return [Section(f"{study.heading}: {title}", blocks) for title, blocks in filled if blocks]


def _result(study: Study) -> Iterator[Block]:
    yield answer.headline(study)
    yield from answer.cautions(study)
    if curves := _curves(study):
        points = {
            tables.POINT_NAMES[key]: (point["specificity"].value, point["sensitivity"].value)
            for key, point in study.first_numbers.get("operating_points", {}).items()
        }
        caption = (
            f"ROC curves, with each AUC. Markers show the thresholds of {study.first.name}, which "
            "were set without these patients and so may lie off the curve."
            if study.binary
            else f"ROC curves of {study.first.name}: each class against the rest, with its AUC."
        )
        if (within := study.first.strata.within) in ("folds", "sites", "scanners"):
            caption += f" Each curve is the mean of those within {within}."
        yield Plot(study.figure_name("roc"), figures.roc(curves, points), caption)
        yield Plot(
            study.figure_name("precision-recall"),
            figures.precision_recall(curves),
            "The share of positive calls that are right, as more of the positives are found.",
        )
    yield tables.discrimination(study)
    if study.numbers["comparisons"]:
        yield tables.comparisons(study)


def _operating_points(study: Study) -> Iterator[Block]:
    if not study.binary:
        return
    text = f"The positive class is '{study.classes[1]}'. "
    if study.design.point == "youden":
        text += "The Youden point weighs sensitivity and specificity equally."
    if "rule_out" in study.first_numbers["operating_points"]:
        text += " The rule-out point aims to find 95% of positives."
    yield Text(
        f"{text} If only {study.unit}s called positive went on to {study.confirmatory_tests}, the "
        "other tests would be saved, and the positives among them missed."
    )
    yield tables.operating_points(study)
    if study.prevalence is not None:
        yield tables.restated_points(study, study.prevalence)


def _calibration(study: Study) -> Iterator[Block]:
    curves = [
        curve
        for curve in _curves(study)
        if study.models[curve.index if study.binary else 0].has_probabilities
    ]
    if not curves:
        return
    yield Plot(
        study.figure_name("calibration"),
        figures.calibration(curves),
        "Patients are grouped by the rank of their score. On the diagonal, a probability means what "
        "it says.",
    )
    prevalence = study.prevalence if study.binary else None
    caption = (
        "A model helps at the thresholds where it lies above both testing all and testing none."
    )
    if study.first.instability is not None:
        caption += " Each fold's probabilities were moved to the whole cohort's case mix."
    if prevalence is not None:
        caption += f" Restated for a prevalence of {100 * prevalence:g}%."
    if not study.binary:
        caption += " Thin lines are testing all for each class."
    decision = figures.decision(curves, prevalence, same_label=study.binary)
    yield Plot(study.figure_name("decision"), decision, caption)
    yield tables.calibration(study)


def _errors(study: Study) -> Iterator[Block]:
    models = [model for model in study.models if not model.rival]
    yield tables.agreement(study)
    for model in models[:_MOST_DRAWN]:
        matrix = np.array(study.numbers["models"][model.name]["confusion"])
        caption = "Shaded by share of each true class." + " Mean of repeats." * (model.repeats > 1)
        name = study.figure_name(f"confusion-{model.name}")
        yield Plot(name, figures.confusion(matrix, study.classes, model.name), caption)
        if not study.binary and model is not study.first and (own := _by_class(study, model)):
            caption = f"{model.name}: each class against the rest, with its AUC."
            yield Plot(study.figure_name(f"roc-{model.name}"), figures.roc(own, {}), caption)
    for model in models:
        yield tables.per_class(study, model.name)


def _groups(study: Study) -> Iterator[Block]:
    if study.numbers["groups"]:
        yield Text(answer.site_conclusion(study))
    for kind, group in study.numbers["groups"].items():
        alone, within = group["alone_auc"].value, group["within_auc"]
        sentences = []
        if group["predicts_label"] and not isnan(alone):
            sentences.append(f"The {kind} alone would give the {study.auc_name} {number(alone)}.")
        if not isnan(within[study.first.name].value):
            each = ", ".join(f"{interval(found)} for {name}" for name, found in within.items())
            sentences.append(f"Within {kind}s, the {study.auc_name} is {each}.")
        if sentences:
            yield Text(" ".join(sentences))
        yield tables.groups(study, kind)


def _curves(study: Study) -> list[Curve]:
    if not study.binary:
        return _by_class(study, study.first)
    return [
        _curve(index, one.name, one.auc.value, one, 1)
        for index, one in enumerate(study.models)
        if not isnan(one.auc.value)
    ]


def _by_class(study: Study, model: ScoredCases) -> list[Curve]:
    return [
        _curve(k, name, auc.value, model, k)
        for k, (name, auc) in enumerate(zip(study.classes, model.class_aucs, strict=True))
        if not isnan(auc.value)
    ]


def _curve(index: int, name: str, auc: float, model: ScoredCases, label: int) -> Curve:
    positive, score = model.truth == label, model.scores[:, label]
    restated = score
    if model.instability is not None and model.has_probabilities:
        restated = at_cohort_prevalence(positive, score, model.fold, model.repeat)
    ranks = model.strata.stratum, model.ranks[:, label]
    return Curve(index, name, auc, positive, score, model.patient, *ranks, restated)
