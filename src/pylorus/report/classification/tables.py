"""The tables of a classification report."""

from typing import Any

import pandas as pd

from pylorus.report.classification.answer import missed
from pylorus.report.classification.measures import Numbers
from pylorus.report.classification.study import Study
from pylorus.report.page import Table
from pylorus.report.sites import who_was_compared
from pylorus.report.wording import interval, number, p_value, span
from pylorus.stats.estimate import Estimate

POINT_NAMES = {"youden": "Youden", "given": "Given", "rule_out": "Rule-out"}
_RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}


def discrimination(study: Study) -> Table:
    rows, strata = [], study.first.strata
    for name, numbers in (study.numbers["models"] | study.numbers["rival_scores"]).items():
        row = {"Model": name, f"{study.unit.capitalize()}s": numbers["cases"]}
        row[study.auc_name] = numbers["auc"]
        if study.first.instability is None:
            row["DeLong interval"] = span(numbers["auc_delong"])
        if strata.by_place:
            row[f"Across {strata.within}"] = numbers["auc_across_sites"]
        if study.binary:
            row["Average precision"] = numbers["average_precision"]
        row["Above chance"] = "yes" if numbers["better_than_chance"] else "no"
        rows.append(row)
    caption = (
        "AUC is the chance that a positive case scores above a negative one: 0.5 is guessing and 1 "
        f"is perfect. {who_was_compared(strata.within)}"
    ).strip()
    if study.first.instability is not None:
        caption += " Intervals allow for each patient having also trained the other folds' models."
    if strata.by_place:
        caption += (
            f" The AUC across {strata.within} can be raised or lowered by differences between them."
        )
    if not study.binary:
        caption += " Macro AUC is the mean over classes of each against the rest."
    if study.unit != "patient":
        caption += (
            f" One patient's {study.unit}s are not independent, so the intervals count patients "
            "(Obuchowski's correction)."
        )
    if study.first.repeats > 1:
        caption += (
            f" Figures are means over {study.first.repeats} repeats, which do not count as more "
            "patients."
        )
    return _table(rows, caption)


def comparisons(study: Study) -> Table:
    rows = [
        {
            "Comparison": f"{row['first']} − {row['second']}",
            f"{study.unit.capitalize()}s": row["cases"],
            "AUC difference": interval(row["auc_difference"], ".3f"),
            "DeLong p": p_value(row["delong_p_holm"]),
            "Accuracy difference": number(row["accuracy_difference"], ".1%"),
            "McNemar p": p_value(row["mcnemar_p_holm"]),
        }
        for row in study.numbers["comparisons"]
    ]
    caption = "Paired tests on the cases that both sides have."
    if len(rows) > 1:
        caption += (
            f" The p values are Holm-adjusted for {len(rows)} comparisons; the intervals are not."
        )
    return _table(rows, f"{caption} A difference whose interval includes 0 may be luck.")


def operating_points(study: Study) -> Table:
    rows = [
        label
        | {name: interval(point[key], "%") for key, name in _RATES.items()}
        | {"Tests saved": interval(point["tests_saved"], "%")}
        | {"Missed": missed(study, point["missed"], model)}
        for model, label, point in _points(study)
    ]
    return _table(rows, study.design.thresholds)


def restated_points(study: Study, prevalence: float) -> Table:
    rows = []
    for _, label, point in _points(study):
        restated = point["at_prevalence"]
        names = {"ppv": "PPV", "npv": "NPV", "tests_saved": "Tests saved"}
        row = label | {name: interval(restated[key], "%") for key, name in names.items()}
        rows.append(
            row | {"Missed per 1,000 screened": interval(restated["missed_per_1000"], ".1f")}
        )
    own = study.first.class_sizes[1] / study.first.size
    return _table(
        rows,
        f"Restated for a prevalence of {100 * prevalence:g}% (this cohort has {own:.1%}), "
        "assuming that sensitivity and specificity carry over.",
    )


def calibration(study: Study) -> Table:
    rows = [
        {"Model": name, "Brier score": interval(numbers["brier"], ".3f")}
        | {f"Calibration {key}": line for key, line in numbers.get("calibration", {}).items()}
        for name, numbers in study.numbers["models"].items()
        if "brier" in numbers
    ]
    caption = "A lower Brier score is better."
    if study.binary:
        caption += (
            " An intercept below 0 means that probabilities are too high on average; a slope "
            "below 1, that they are too extreme."
        )
    return _table(rows, caption)


def agreement(study: Study) -> Table:
    rows = [
        {"Model": name, "Accuracy": numbers["accuracy"], "Cohen's kappa": numbers["kappa"]}
        | {"Macro F1": numbers["macro"]["f1"], "Weighted F1": numbers["weighted"]["f1"]}
        for name, numbers in study.numbers["models"].items()
    ]
    commonest = study.first.class_sizes.max() / study.first.size
    caption = f"Always naming the commonest class would have an accuracy of {commonest:.2f}."
    return _table(
        rows, f"{caption} Calls are made{_at_threshold(study)}." if study.binary else caption
    )


def per_class(study: Study, model: str) -> Table:
    numbers = study.numbers["models"][model]
    columns = {"auc": "AUC", "precision": "Precision", "recall": "Recall"}
    columns |= {"specificity": "Specificity", "f1": "F1"}
    averages = [(f"{kind.capitalize()} mean", numbers[kind]) for kind in ("macro", "weighted")]
    rows = [
        {"Class": name, "n": numbers["class_sizes"].get(name, numbers["cases"])}
        | {title: found.get(key, Estimate()) for key, title in columns.items()}
        for name, found in [*numbers["per_class"].items(), *averages]
    ]
    return _table(rows, f"{model}: each class against the rest.")


def groups(study: Study, kind: str) -> Table:
    group = study.numbers["groups"][kind]
    rows = []
    for name, numbers in group["each"].items():
        row = {kind.capitalize(): name, f"{study.unit.capitalize()}s": numbers["cases"]}
        if study.binary:
            row["Positive"] = numbers["class_sizes"][study.classes[1]]
        row[study.auc_name] = numbers["auc"]
        for key in ("sensitivity", "specificity") if study.binary else ("accuracy",):
            row[key.capitalize()] = interval(numbers[key], "%")
        rows.append(row)
    caption = f"{study.first.name}{_at_threshold(study)}, by {kind}."
    if group["count"] > len(rows):
        caption += f" The largest {len(rows)} of {group['count']} are shown."
    return _table(
        rows, f"{caption} An AUC needs both classes, and its interval two patients of each."
    )


def _at_threshold(study: Study) -> str:
    name = "Youden" if study.design.point == "youden" else "given"
    return f" at the {name} threshold" if study.binary else ""


def _points(study: Study) -> list[tuple[str, dict[str, str], Numbers]]:
    models = study.numbers["models"]
    return [
        (model, ({"Model": model} if len(models) > 1 else {}) | {"Point": POINT_NAMES[key]}, point)
        for model, numbers in models.items()
        for key, point in numbers["operating_points"].items()
    ]


def _table(rows: list[Any], caption: str) -> Table:
    return Table(pd.DataFrame(rows), caption, most=len(rows))
