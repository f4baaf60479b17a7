"""Read every input before any fit, and leave out those that cannot be used."""

from collections.abc import Iterable, Sequence

import pandas as pd

from pylorus.core.errors import PylorusError, listing
from pylorus.core.result import Exclusion
from pylorus.engine.store import Need, Store
from pylorus.learn.cases import TEST_COHORT, Cases
from pylorus.learn.copies import refuse_copies
from pylorus.learn.folds import require_trainable
from pylorus.slides.scanners import scanner_need
from pylorus.workflows.train.plan import Job
from pylorus.workflows.train.within import mapping_needs


def prepare(
    jobs: Sequence[Job], cross_validate: bool, store: Store
) -> tuple[list[Job], list[Exclusion]]:
    """An input that fails for one method is left out of all, so that comparisons stay paired."""
    parts = [(job, cases) for job in jobs for cases in job.cohorts]
    needs = [_needs(job, cases, cross_validate, store) for job, cases in parts]
    store.take(need for own in needs for need in own)
    failures: dict[str, Exclusion] = {}
    for (job, cases), own in zip(parts, needs, strict=True):
        found = [item for item in store.prepare(own) if item.id in cases.rows.index]
        failures |= {item.id: item for item in found}
        if len(found) >= len(cases.rows):
            which = "input" if cases is job.cases else "test input"
            if TEST_COHORT in cases.table:
                which = f"input of the test cohort '{cases.table[TEST_COHORT].iloc[0]}'"
            raise PylorusError(f"No {which} could be used. {_first_reasons(found)}")
    jobs = [job.without_inputs(set(failures)) for job in jobs]
    for job in jobs:
        try:
            require_trainable(job.cases)
        except PylorusError as error:
            raise PylorusError(f"{error} {_first_reasons(failures.values())}".strip()) from None
        rows = pd.concat(cases.rows for cases in job.cohorts)
        refuse_copies(job.method.looks(rows, store), rows["patient"].to_dict())
    return jobs, list(failures.values())


def _needs(job: Job, cases: Cases, cross_validate: bool, store: Store) -> list[Need]:
    method, training = job.method, job.cases
    needs = mapping_needs(cases.rows, method.options) + method.needs(training, cases, store)
    if cases is training and cross_validate and job.stain != "none":
        # The first fold is scored in a stain that was fitted without it.
        folds = training.table["fold"]
        needs += method.needs(training.subset((folds != folds.min()).to_numpy()), cases, store)
    return [*needs, Need(method.appearance, cases.rows, optional=True), scanner_need(cases.rows)]


def _first_reasons(failures: Iterable[Exclusion]) -> str:
    return listing((f"{item.id}: {item.reason}" for item in failures), 2)
