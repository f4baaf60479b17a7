"""What is known of the cohort on which a model was developed: from its card, or else its run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from pylorus.core.stored import read_stored
from pylorus.learn.card_facts import CohortFacts, Performance
from pylorus.learn.model_folder import StoredModel
from pylorus.report.models import CROSS_VALIDATION, EXTERNAL_TEST
from pylorus.results.figures import headline_figures, numbers_of_target
from pylorus.results.trained_on import run_of, training_inputs, training_patients


@dataclass(frozen=True)
class Development:
    cohort: CohortFacts | None
    #: In cross-validation, or on the run's test cohort if it had none.
    performance: Performance | None
    #: As in the run's metrics.json. A card has none, since they might identify somebody.
    characteristics: Mapping[str, Any]
    #: None where they are not known.
    sites: frozenset[str] | None
    #: Whether its training patients can be recognised.
    knows_patients: bool

    @classmethod
    def of(cls, model: StoredModel) -> Self:
        (folder, card, _), target = model, model.card.target.name
        numbers, inputs = _run_numbers(model), training_inputs(folder, target)
        cohort, performance = card.trained_on, card.performance[-1] if card.performance else None
        found = numbers.get(CROSS_VALIDATION.key, {})
        name = next((name for name in _names(model) if name in found.get("models", {})), "")
        # A card withholds what would reveal a small group; the run, which is private, does not.
        if found and (name or "models" not in found):
            split = numbers.get("design", {}).get("split")
            figures = headline_figures(found, name)
            performance = Performance(design="cross_validation", split=split, **figures)
            cohort = cohort or _counted(found.get("models", {}).get(name, {}))
        sites = inputs.get("site", pd.Series()).dropna()
        return cls(
            cohort,
            performance,
            numbers.get("characteristics", {}),
            frozenset(sites) if len(inputs) else None,
            len(training_patients(folder, target)) > 0,
        )


def place_in_run(model: StoredModel) -> tuple[str, int]:
    """A key that sorts each target's models as their run's report did."""
    numbers = _run_numbers(model)
    found = numbers.get(CROSS_VALIDATION.key) or numbers.get(EXTERNAL_TEST.key, {})
    order = list(found.get("models", {}))
    return model.card.target.name, next((order.index(n) for n in _names(model) if n in order), 0)


def _names(model: StoredModel) -> tuple[str, str]:
    """The stain is named only where a run's stains differ."""
    return f"{model.card.title} / {model.card.stain}", model.card.title


def _run_numbers(model: StoredModel) -> Mapping[str, Any]:
    if not ((run := run_of(model.folder)) and (run / "metrics.json").is_file()):
        return {}
    return numbers_of_target(read_stored(run / "metrics.json"), model.card.target.name)


def _counted(numbers: Mapping[str, Any]) -> CohortFacts | None:
    if not (patients := numbers.get("patients")):
        return None
    outcomes = numbers["class_sizes"] if numbers.get("cases") == patients else {}
    if "events" in numbers:
        outcomes = {"no event": patients - numbers["events"], "event": numbers["events"]}
    return CohortFacts(patients=patients, outcomes=outcomes)
