"""Saving a trained model with its card."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pylorus.learn.card_facts import (
    FEWEST_SHOWN,
    CohortFacts,
    IntendedInput,
    Performance,
)
from pylorus.learn.cohort_facts import cohort_facts
from pylorus.learn.model_folder import ModelCard
from pylorus.learn.validation import Validation
from pylorus.report.models import CROSS_VALIDATION, by_design
from pylorus.results.figures import headline_figures, numbers_of_target
from pylorus.workflows.train.findings import Run
from pylorus.workflows.train.plan import Finished, Job


def save_weights(folder: Path, job: Job, result: Validation, event: str | None) -> ModelCard:
    """Gives the card so far, which lacks what the report has yet to measure."""
    folder.mkdir(parents=True)
    method, model = job.method, result.final.model
    card = ModelCard(
        method=method.name,
        variant=method.setup.variant,
        target=job.cases.target,
        event=event if job.cases.target.kind == "survival" else None,
        stain=job.stain,
        covariates=method.setup.covariates,
        seed=method.setup.seed,
        settings=method.settings.model_dump(mode="json"),
        decision=result.final.decision,
        appearance=result.final.appearance,
        holds_patient_data=model.holds_patient_data,
        state=model.save(folder),
        intended_input=IntendedInput(kinds=model.inputs, unit=job.cases.unit),
    )
    if card.within and card.within.tissue_model:
        from pylorus.learn.tiles.tissue_model import carry_tissue_model

        carry_tissue_model(card.within, folder)
    return card


def completed(card: ModelCard, model: Finished, run: Run, numbers: Mapping[str, Any]) -> ModelCard:
    """With its cohorts, and its share of `numbers`, which are those of metrics.json."""
    trained_on = cohort_facts(model.job.cases, run.store)
    performance = tuple(_performance(model, run, numbers, trained_on))
    return card.model_copy(update={"trained_on": trained_on, "performance": performance})


def _performance(
    model: Finished, run: Run, numbers: Mapping[str, Any], trained_on: CohortFacts
) -> Iterator[Performance]:
    job, target = model.job, model.job.cases.target.name
    stains = {each.job.stain for each in run.models if each.job.cases.target.name == target}
    name = job.method.title + (f" / {job.stain}" if len(stains) > 1 else "")
    by_key = numbers_of_target(numbers, target)
    for design, _ in by_design(model.validation.predictions):
        tested = None
        if design is not CROSS_VALIDATION:
            tested = job.tests[design.cohort or next(iter(job.tests))]
        cohort = cohort_facts(tested, run.store) if tested else trained_on
        found = by_key.get(design.key, {}) if cohort.patients >= FEWEST_SHOWN else {}
        yield Performance(
            design="test" if tested else "cross_validation",
            split=None if tested else run.folds[target].split,
            cohort=cohort if tested else None,
            **headline_figures(found, name, None not in cohort.outcomes.values(), FEWEST_SHOWN),
        )
