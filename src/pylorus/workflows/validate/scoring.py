"""Scoring frozen models on new cohorts, by the steps that `train` takes with a test cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from pylorus.cohort.cohort import Cohort
from pylorus.core.errors import PylorusError, listing
from pylorus.core.result import Exclusion
from pylorus.engine.store import Need, Store
from pylorus.learn.cases import TEST_COHORT, Cases
from pylorus.learn.targets import Request
from pylorus.learn.validation import CalibratedModel, Validation, validate_frozen
from pylorus.methods.base import Account, Method
from pylorus.results.scores import TRAINED_ON_THEM, in_column_order
from pylorus.results.trained_on import seen_patients
from pylorus.slides.scanners import scanner_need, scanners_of
from pylorus.workflows.train.within import mapping_needs
from pylorus.workflows.validate.cohorts import Truth, told_apart
from pylorus.workflows.validate.models import FrozenModel


@dataclass(frozen=True)
class Scored:
    """One model on one cohort."""

    frozen: FrozenModel
    cohort: str
    method: Method
    validation: Validation
    account: Account
    #: Its rows of predictions.csv, in the order of its cases.
    predictions: pd.DataFrame

    @property
    def cases(self) -> Cases:
        return self.validation.cases


class _Job(NamedTuple):
    frozen: FrozenModel
    cohort: str
    method: Method
    trained: CalibratedModel
    cases: Cases

    def needs(self) -> list[Need]:
        rows, method = self.cases.rows, self.method
        looks = Need(method.appearance if self.trained.appearance else None, rows, optional=True)
        own = method.test_needs(self.trained.model, self.cases)
        return [*mapping_needs(rows, method.options), *own, looks, scanner_need(rows)]


def score_cohorts(
    models: Sequence[FrozenModel], cohorts: Mapping[str, Cohort], truth: Truth, store: Store
) -> tuple[list[Scored], list[Exclusion]]:
    """An input that fails for one model is left out of all, so that comparisons stay paired."""
    jobs: list[_Job] = []
    excluded = [item for each in cohorts.values() for item in each.excluded]
    for name, cohort in cohorts.items():
        for frozen in models:
            try:
                job, left_out = _plan(frozen, name, cohort.rows, truth, store)
            except PylorusError as error:
                if len(cohorts) == 1:
                    raise
                raise PylorusError(f"In the cohort '{name}': {error}") from None
            if len(cohorts) > 1:
                job = job._replace(cases=job.cases.assign(**{TEST_COHORT: name}))
            jobs, excluded = [*jobs, job], excluded + left_out
    jobs = [job for job in jobs if job.cases]
    if empty := [name for name in cohorts if all(job.cohort != name for job in jobs)]:
        raise PylorusError(
            f"The cohort '{empty[0]}' has no value for '{models[0].target.name}'. To score patients "
            "whose truth is not known, use `pylorus predict`."
        )
    needs = [job.needs() for job in jobs]
    store.take(need for own in needs for need in own)
    failures = {item.id: item for own in needs for item in store.prepare(own)}
    scored = [_score(job, failures, store) for job in jobs]
    return scored, list(dict.fromkeys([*excluded, *failures.values()]))


def all_predictions(scored: Sequence[Scored], cohorts: Mapping[str, Cohort]) -> pd.DataFrame:
    tables = []
    for each in scored:
        table = told_apart(each.predictions, each.cohort, cohorts)
        tables.append(table.assign(id=table["patient"]) if each.cases.unit == "patient" else table)
    return in_column_order(pd.concat(tables))


def all_tables(scored: Sequence[Scored]) -> dict[str, pd.DataFrame]:
    """Each model's further tables, over all cohorts."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for each in scored:
        for name, table in each.account.tables.items():
            parts.setdefault(f"{each.frozen.name}-{name}", []).append(table)
    return {name: pd.concat(tables) for name, tables in parts.items()}


def _plan(
    frozen: FrozenModel, cohort: str, rows: pd.DataFrame, truth: Truth, store: Store
) -> tuple[_Job, list[Exclusion]]:
    (folder, card, _), target = frozen.stored, frozen.target
    if (kinds := frozen.model.inputs) and not set(kinds) & set(rows):
        raise PylorusError(
            f"The cohort has nothing for '{card.title}' to read: it needs {' or '.join(kinds)}. "
            f"Name the column with --column {kinds[0]}=NAME, or pass --files FOLDER."
        )
    seen = rows["patient"].isin(seen_patients(folder, target.name, card.covariates, rows))
    if seen.all():
        raise PylorusError(
            "The model learnt from all of these patients, so their scores would flatter it. If "
            "they are other people, give them ids that the training patients do not have."
        )
    excluded = [Exclusion(name, TRAINED_ON_THEM, False) for name in rows["id"][seen]]
    rows = rows[~seen].reset_index(drop=True)
    method, model, plan, annotated = frozen.method.testable(frozen.stored, frozen.model, rows)
    rows, request = (rows, Request()) if annotated else truth.request(card, rows)
    nobody = replace(Cases.per("row", target, rows[:0]), plan=plan)
    tasks, left_out = method.tasks(rows, replace(request, training={target.name: nobody}), store)
    trained = CalibratedModel(model, card.decision, card.appearance)
    return _Job(frozen, cohort, method, trained, tasks[0] if tasks else nobody), excluded + left_out


def _score(job: _Job, failures: Mapping[str, Exclusion], store: Store) -> Scored:
    frozen, cohort, method, trained, given = job
    if not (cases := given.without_inputs(failures)):
        own = (f"{name}: {failures[name].reason}" for name in given.rows["id"])
        raise PylorusError(f"No input of the cohort '{cohort}' could be used. {listing(own, 2)}")
    validation, card = validate_frozen(method, trained, cases, store), frozen.stored.card
    table = validation.predictions.assign(
        target=card.target.name, method=card.title, stain=card.stain
    )
    rows = cases.rows.assign(scanner=scanners_of(cases.rows, store))
    if rows["scanner"].nunique() > 1:
        table["scanner"] = replace(cases, rows=rows).values(["scanner"])["scanner"]
    account = method.test_account(trained.model, validation, store)
    return Scored(frozen, cohort, method, validation, account, table)
