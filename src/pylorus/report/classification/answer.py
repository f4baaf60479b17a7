"""The answer in plain words, and the reasons to doubt it."""

from collections.abc import Iterator
from math import isnan

from pylorus.core.errors import listing
from pylorus.report.classification.measures import FEW_PATIENTS
from pylorus.report.classification.study import Study
from pylorus.report.models import CROSS_VALIDATION
from pylorus.report.page import Cards, Text
from pylorus.report.sites import conclusion, who_was_compared
from pylorus.report.wording import count, interval, number, percent, span
from pylorus.stats.thresholds import RULE_OUT_SENSITIVITY

_GRADES = ((0.9, "very well"), (0.8, "well"), (0.7, "moderately well"), (0.0, "weakly"))
# An interval that reaches from chance to this high says more about the cohort than the model.
_PROMISING, _EXCELLENT = 0.75, 0.9
_NEAR_THE_SHARE = 0.03


def verdict(study: Study) -> str:
    numbers, name = study.first_numbers, study.first.name
    auc = numbers["auc"]
    opening = study.design.phrase.format(study.counted)
    if isnan(auc.value):
        accuracy = interval(numbers["accuracy"], "%", "95% interval ")
        return f"{opening}, all have one class of {study.target}: no AUC, and accuracy {accuracy}."
    figure = f"{study.auc_name} {interval(auc, prefix='95% interval ')}"
    if study.first.strata.confounded:
        places = f"{study.first.strata.grouping}s"
        finding = (
            f"{name} separates the classes of {study.target}, or their {places}, with {figure}"
        )
    elif numbers["better_than_chance"]:
        grade = next(word for floor, word in _GRADES if round(auc.value, 2) >= floor)
        finding = f"{name} predicts {study.target} {grade}: {figure}"
    elif isnan(auc.low) or (auc.value > _PROMISING and auc.high > _EXCELLENT):
        finding = f"there are too few patients to show that {name} predicts {study.target} "
        finding += f"better than chance: {figure}"
    else:
        finding = f"{name} predicts {study.target} no better than chance: {figure}"
    models = study.numbers["models"]
    best = max(models, key=lambda model: round(models[model]["auc"].value, 2))
    if best != name:
        finding += (
            f"; the highest of {len(models)} models was {best}, at {interval(models[best]['auc'])}"
        )
    unscored = [f"'{k}'" for k, own in numbers["per_class"].items() if isnan(own["auc"].value)]
    if unscored:
        finding += (
            f". That leaves out {listing(unscored)}, which could be compared with no other class"
        )
    pooled = study.first.strata.within == "pooled"
    return f"{opening}, {finding}." + (f" {who_was_compared('pooled')}" if pooled else "")


def consequence(study: Study) -> str:
    """What using the model would mean. A model at chance gets no such sentence."""
    numbers = study.first_numbers
    if not numbers["better_than_chance"]:
        return ""
    if not study.binary:
        return f"It gave the right class to {interval(numbers['accuracy'], '%')} of {study.unit}s."
    point = numbers["operating_points"].get("rule_out")
    if point is None:
        return ""
    saved = f"{percent(point['tests_saved'].value)} of {study.confirmatory_tests}"
    if study.prevalence is not None:
        restated = percent(point["at_prevalence"]["tests_saved"].value)
        saved += f" ({restated} at a prevalence of {100 * study.prevalence:g}%)"
    sensitivity = point["sensitivity"]
    sentence = (
        f"As a rule-out, {study.first.name} would have saved {saved} and missed "
        f"{missed(study, point['missed'])} positive {study.unit}s (sensitivity "
        f"{percent(sensitivity.value)}, {span(sensitivity, '%')})"
    )
    if round(sensitivity.value, 2) < RULE_OUT_SENSITIVITY:
        return f"{sentence}, which falls short of the {RULE_OUT_SENSITIVITY:.0%} that it aimed for."
    return f"{sentence}."


def misplaced_probabilities(study: Study) -> str:
    """A sentence where they are, on average, clearly too high or too low."""
    numbers, observed = study.first_numbers, float(study.first.truth.mean())
    if "calibration" not in numbers or not numbers["better_than_chance"]:
        return ""
    mean, intercept = numbers["mean_probability"], numbers["calibration"]["intercept"]
    if abs(mean - observed) <= _NEAR_THE_SHARE or not (intercept.low > 0 or intercept.high < 0):
        return ""
    text = f"Its probabilities averaged {percent(mean)}, where {percent(observed)} were positive."
    if study.design is not CROSS_VALIDATION or not study.first.strata.held_out:
        return text
    return (
        f"{text} Each fold's model took its case mix from other sites. The final model takes it "
        "from all, but could be as far off at a new site."
    )


def site_conclusion(study: Study) -> str:
    groups = {
        kind: (group["association_p"], group["within_auc"][study.first.name])
        for kind, group in study.numbers["groups"].items()
    }
    outcome = f"The case mix of {study.target}"
    above_chance = study.first_numbers["better_than_chance"]
    return conclusion(outcome, study.auc_name, study.first.strata, above_chance, groups)


def missed(study: Study, cases: float, model: str | None = None) -> str:
    positives = study.numbers["models"][model or study.first.name]["class_sizes"][study.classes[1]]
    return f"{cases:,.1f}".removesuffix(".0") + f" of {positives:,}"


def cautions(study: Study) -> Iterator[Text]:
    numbers = study.first_numbers
    if numbers["auc"].high < 0.5:
        yield Text(
            "The whole interval lies below 0.5: higher scores go with the wrong class. Check which "
            "class is positive.",
            "warning",
        )
    elif not numbers["better_than_chance"] and not isnan(numbers["auc"].value):
        yield Text(
            f"These results give no evidence that {study.first.name} does better than guessing. "
            "Its thresholds and curves are shown for completeness, and should not be relied on.",
            "warning",
        )
    sizes = zip(study.classes, study.first.class_patients, strict=True)
    if few := [f"{count(n, 'patient')} in '{name}'" for name, n in sizes if n < FEW_PATIENTS]:
        yield Text(f"With {' and '.join(few)}, even the intervals are rough.", "warning")


def headline(study: Study) -> Cards:
    numbers = study.first_numbers
    name = "AUC" if study.binary else "Macro AUC"
    shown = [(name, numbers["auc"], ".2f")]
    if point := numbers.get("operating_points", {}).get("rule_out"):
        shown.append(("Rule-out sensitivity", point["sensitivity"], "%"))
        tests = study.confirmatory_tests
        shown.append((f"{tests[0].upper()}{tests[1:]} saved", point["tests_saved"], "%"))
    else:
        shown += [("Accuracy", numbers["accuracy"], "%"), ("Kappa", numbers["kappa"], ".2f")]
    cards = [
        (
            label,
            percent(found.value) if spec == "%" else number(found.value),
            "" if isnan(found.low) else f"95% interval {span(found, spec)}",
        )
        for label, found, spec in shown
    ]
    sizes = ", ".join(f"{name}: {size:,}" for name, size in numbers["class_sizes"].items())
    detail = sizes if len(sizes) < 60 else f"in {len(study.classes)} classes"
    return Cards([*cards, (f"{study.unit.capitalize()}s", f"{study.first.size:,}", detail)])
