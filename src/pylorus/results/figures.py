"""A model's main figures, picked from the numbers of metrics.json."""

from collections.abc import Mapping
from math import isfinite, nan
from typing import Any

from pylorus.learn.card_facts import Figure

#: Where each figure lies among a model's numbers in metrics.json.
_OVERALL = {name: name for name in ("auc", "concordance", "detection_f1", "panoptic_quality")}
_FROM_COUNTS = {
    "accuracy": "accuracy",
    "sensitivity": "operating_points/youden/sensitivity",
    "specificity": "operating_points/youden/specificity",
    "calibration_slope": "calibration/slope",
    "calibration_intercept": "calibration/intercept",
    "brier": "brier",
    "rule_out_sensitivity": "operating_points/rule_out/sensitivity",
    "rule_out_npv": "operating_points/rule_out/npv",
    "rule_out_tests_saved": "operating_points/rule_out/tests_saved",
}


def numbers_of_target(numbers: Mapping[str, Any], target: str) -> Mapping[str, Any]:
    """By the key of each design. The method that finds nuclei keeps its numbers at the top."""
    return {**numbers, **numbers.get("targets", {}).get(target, {})}


def headline_figures(
    found: Mapping[str, Any], model: str, from_counts: bool = True, fewest: int = 0
) -> dict[str, Any]:
    """The `figures` and `by_class` of a `Performance`, from the numbers of one design.

    Without `from_counts`, those that would give away a count are left out, as is the Dice of a
    class with under `fewest` patients.
    """
    own = found.get("models", {}).get(model, found)
    paths = _OVERALL | (_FROM_COUNTS if from_counts else {})
    dice = {
        label: figure
        for label, each in found.get("classes", {}).items()
        if each["patients"] >= fewest and (figure := _figure(each, "dice"))
    }
    return {
        "figures": {key: one for key, path in paths.items() if (one := _figure(own, path))},
        "by_class": {"dice": dice} if dice else {},
    }


def _figure(numbers: Any, path: str) -> Figure | None:
    for key in path.split("/"):
        numbers = numbers.get(key, {})
    known = {
        key: round(float(value), 4)
        for key, value in numbers.items()
        if isfinite(nan if value is None else value)
    }
    return Figure(**known) if "value" in known else None
