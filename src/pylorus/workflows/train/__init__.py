"""`train`: from a cohort to validated models and a report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from pylorus.cohort.cohort import read_cohort
from pylorus.cohort.columns import find_column
from pylorus.cohort.covariates import select_covariates, typed_covariates
from pylorus.cohort.identity import refuse_copied_rows
from pylorus.cohort.roles import KINDS, is_site_heading
from pylorus.cohort.survival import refuse_other_event_codes, with_named_event
from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.files import write_csv
from pylorus.core.options import (
    Names,
    Options,
    PathArg,
    TableArg,
    refuse_unknown,
    split_names,
    within_of,
)
from pylorus.core.output import REPORT_FILES, results_folder
from pylorus.core.result import Result, folder_of, write_excluded
from pylorus.engine.jobs import clustered
from pylorus.engine.store import Store
from pylorus.learn.cases import Cases
from pylorus.learn.folds import Folds, Split, make_folds, require_trainable
from pylorus.learn.targets import Request
from pylorus.learn.validation import validate
from pylorus.methods.base import Setup, find_method
from pylorus.report.classification import check_prevalence
from pylorus.report.model_card import write_model
from pylorus.report.page import write_report
from pylorus.results.inputs import write_inputs
from pylorus.results.scores import write_source
from pylorus.results.trained_on import TRAINED_ON, write_trained_on
from pylorus.workflows.train.card import completed, save_weights
from pylorus.workflows.train.external import called, external_cohorts, refuse_shared_patients
from pylorus.workflows.train.findings import Run, run_findings
from pylorus.workflows.train.plan import (
    Finished,
    choose_methods,
    plan_jobs,
    read_config,
    refuse_unlabelled_tests,
    refuse_unread_settings,
    split_off_test,
)
from pylorus.workflows.train.prepare import prepare
from pylorus.workflows.train.within import annotated_only, refuse_unsuited
from pylorus.workflows.within import require_class, restricted

MAX_FOLDS, MAX_REPEATS = 1000, 100


@dataclass(frozen=True, kw_only=True, repr=False)
class Trained(Result):
    report: Path
    predictions: pd.DataFrame
    metrics: dict[str, Any]
    models: dict[str, Path]


@clustered
def train(
    cohort: TableArg,
    target: Names | None = None,
    output: PathArg = "pylorus-run",
    *,
    time: str | None = None,
    event: str | None = None,
    method: Names = "auto",
    covariates: Names | None = None,
    positive: str | None = None,
    prevalence: float | None = None,
    describe: Names | None = None,
    within: str | None = None,
    tissue: PathArg | Result | None = None,
    folds: int = 5,
    repeats: int = 1,
    seed: int = 0,
    split: Split = "auto",
    test: TableArg | Sequence[TableArg] | None = None,
    test_clinical: TableArg | Sequence[TableArg | None] | None = None,
    test_files: PathArg | Sequence[PathArg | None] | None = None,
    test_where: str | None = None,
    cross_validate: bool = True,
    config: PathArg | dict[str, Any] | None = None,
    **options: Unpack[Options],
) -> Trained:
    """Cross-validate each method on each target, fit the final models and write the report.

    `within` names the one class of tissue to read. It is found by each slide's annotation, or by
    the map of `tissue`, a run of `train(method="tiles")`.

    `test` may be a list of cohorts, each of which is reported by itself, as that of `test_where`
    is. `test_clinical` and `test_files` are then lists in the same order, with None for a cohort
    that needs none.
    """
    refuse_unknown(options, Options)
    _check_design(folds, repeats, seed, split)
    if (time is None) != (event is None):
        raise PylorusError("Survival needs both --time and --event.")
    external = external_cohorts(test, test_clinical, test_files, test_where)
    if not cross_validate and not external and not test_where:
        raise PylorusError("Without cross-validation, give --test or --test-where to score on.")
    tables, config_folder = read_config(config)
    names = split_names(method) or ["auto"]
    wanted = [kind for name in names for kind in find_method(name).inputs if kind in KINDS]
    if "auto" in names:
        wanted.append("ct")  # which it hands to another method

    read = read_cohort(cohort, options, wanted)
    rows, excluded = read.rows, list(read.excluded)
    tests: dict[str, pd.DataFrame] = {}
    for name, source in external.items():
        read = source.read(options, wanted)
        tests[name], excluded = read.rows, excluded + list(read.excluded)
        if event:
            refuse_other_event_codes(rows, tests[name], event)
            tests[name] = with_named_event(tests[name], event)[0]
    named_event = event
    if time and event:
        time, (rows, event) = find_column(rows, time), with_named_event(rows, event)
    if test_where:
        rows, tests[test_where] = split_off_test(rows, test_where)
    refuse_shared_patients(rows, tests)

    targets = dict.fromkeys(find_column(rows, name) for name in split_names(target))
    request = Request(tuple(targets), time, event, positive, folds)
    columns = select_covariates(rows, covariates or (), exclude=request.columns)
    if columns and rows[columns].isna().all(axis=None):
        raise PylorusError(f"No row has a value for the covariates {listing(columns)}.")
    rows = _with_columns(rows, typed_covariates(rows[columns]))
    for name, test_rows in tests.items():
        theirs = test_rows[[find_column(test_rows, column) for column in columns]]
        tests[name] = _with_columns(test_rows, theirs.set_axis(columns, axis=1))
    refuse_copied_rows(pd.concat([rows, *tests.values()], ignore_index=True), columns)

    if split == "auto" and "fold" not in rows and _learns_the_site(rows, columns):
        split = "patient"

    kinds = choose_methods(names, rows, request)
    options = restricted(options, within, tissue)
    if kept := within_of(options):
        refuse_unsuited(kinds, request, [rows, *tests.values()])
        rows, unannotated = annotated_only(rows, kept, "The cohort")
        excluded += unannotated
        require_class(rows, options)
        for name, test_rows in tests.items():
            tests[name], unannotated = annotated_only(test_rows, kept, called(name, tests))
            excluded += unannotated
    setup = Setup(options, tuple(columns), seed, tables, config_folder)
    refuse_unread_settings(tables, kinds)
    described = select_covariates(rows, describe or ())
    store = Store(options)
    jobs, unlabelled = plan_jobs(kinds, setup, rows, tests, request, store)
    refuse_unlabelled_tests(jobs, tests, cross_validate)
    folds_of: dict[str, Folds] = {}
    for name in dict.fromkeys(job.cases.target.name for job in jobs):
        cases = _all_cases(job.cases for job in jobs if job.cases.target.name == name)
        check_prevalence(prevalence, cases.target.classes)
        folds_of[name] = make_folds(cases, folds, repeats, seed, split)
        require_trainable(folds_of[name].assign(cases))

    output = Path(output).expanduser()
    written = [*REPORT_FILES, "models", "tables", "inputs.csv", "source.json", TRAINED_ON]
    with results_folder(output, written, sources=[folder_of(tissue)]) as staging:
        jobs = [
            replace(job, cases=folds_of[job.cases.target.name].assign(job.cases)) for job in jobs
        ]
        jobs, failures = prepare(jobs, cross_validate, store)
        results = [
            validate(
                job.method,
                job.cases,
                folds_of[job.cases.target.name],
                list(job.tests.values()),
                store,
                cross_validate,
            )
            for job in jobs
        ]
        accounts, cards = [], []
        for job, result in zip(jobs, results, strict=True):
            cards.append(save_weights(staging / "models" / job.name, job, result, named_event))
            account = job.method.account(result.final.model, result, store)
            accounts.append(replace(account, within=cards[-1].within))
            for name, table in accounts[-1].tables.items():
                write_csv(staging / "tables" / f"{job.name}-{name}.csv", table)
        excluded = list(dict.fromkeys(excluded + unlabelled + failures))
        run = Run(
            list(map(Finished, jobs, results, accounts, strict=True)),
            folds_of,
            excluded,
            prevalence,
            seed,
            [*described, *columns],
            store,
        )
        predictions = run.predictions
        write_csv(staging / "predictions.csv", predictions)
        write_excluded(staging, excluded)
        write_inputs(staging, pd.concat([rows, *tests.values()]), options)
        write_source(staging, cohort, options, ((e.table, e.clinical) for e in external.values()))
        write_trained_on(staging, (job.cases for job in jobs), columns)
        title, findings = run_findings(run)
        write_report(staging, title, findings, "Validation report")
        metrics = findings.numbers()
        for card, model in zip(cards, run.models, strict=True):
            write_model(staging / "models" / model.job.name, completed(card, model, run, metrics))
    return Trained(
        summary=f"{findings.summary}\nReport: {output / 'report.html'}",
        output=output,
        excluded=tuple(excluded),
        report=output / "report.html",
        predictions=predictions,
        metrics=metrics,
        models={job.name: output / "models" / job.name for job in jobs},
    )


def _with_columns(rows: pd.DataFrame, columns: pd.DataFrame) -> pd.DataFrame:
    """In one step, since there may be thousands."""
    return pd.DataFrame(dict(rows.items()) | dict(columns.items()))


def _learns_the_site(rows: pd.DataFrame, covariates: Sequence[str]) -> bool:
    """Such a model has nothing to say of a site that is held out."""
    return "site" in rows and any(name == "site" or is_site_heading(name) for name in covariates)


def _check_design(folds: int, repeats: int, seed: int, split: str) -> None:
    limits = ("folds", folds, 2, MAX_FOLDS), ("repeats", repeats, 1, MAX_REPEATS)
    for name, value, low, high in (*limits, ("seed", seed, 0, 2**31 - 1)):
        if not low <= value <= high:
            raise PylorusError(f"--{name} must be from {low} to {high:,}, not {value}.")
    if split not in (splits := ("auto", "patient", "site")):
        raise unknown("split", split, splits)


def _all_cases(each: Iterable[Cases]) -> Cases:
    """One target's cases over all methods, so that they can share folds."""
    first, *others = each
    for other in others:
        if other.target != first.target:
            raise PylorusError(
                f"These methods give '{first.target.name}' different classes, so they cannot be "
                "compared in one run. Train them apart."
            )
    table = pd.concat([cases.table for cases in (first, *others)]).drop_duplicates("id")
    rows = pd.concat([cases.rows for cases in (first, *others)]).drop_duplicates("id")
    return Cases.of(first.target, table, rows, first.unit)
