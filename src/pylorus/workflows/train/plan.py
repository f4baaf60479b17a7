"""Settle what `train` will fit and on whom, refusing all that it can before a slide is read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pylorus.cohort.columns import find_column
from pylorus.cohort.spelling import value_key
from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.files import safe_name
from pylorus.core.options import PathArg, split_names
from pylorus.core.recipe import tile_budget
from pylorus.core.result import Exclusion
from pylorus.core.settings import read_toml
from pylorus.engine.encoders import encoder_names
from pylorus.engine.encoders.registry import short_name
from pylorus.engine.store import Store
from pylorus.learn.blend import BLEND
from pylorus.learn.cases import TEST_COHORT, Cases
from pylorus.learn.model_folder import model_name
from pylorus.learn.targets import Request
from pylorus.learn.validation import Validation
from pylorus.methods.base import Account, Method, Setup, find_method
from pylorus.methods.base.blend import Blended
from pylorus.slides.stain import stain_methods, suits
from pylorus.workflows.train.external import called


@dataclass(frozen=True)
class Job:
    """One model: a target, a method, an encoder and a stain normalisation."""

    method: Method
    cases: Cases
    #: By name, each test cohort that has this target.
    tests: Mapping[str, Cases]

    @property
    def cohorts(self) -> list[Cases]:
        return [self.cases, *self.tests.values()]

    @property
    def stain(self) -> str:
        return self.method.setup.options.get("stain", "none")

    @property
    def name(self) -> str:
        return model_name(self.cases.target.name, self.method.title, self.stain)

    def without_inputs(self, failed: set[str]) -> Job:
        tests = {name: each.without_inputs(failed) for name, each in self.tests.items()}
        tests = {name: each for name, each in tests.items() if each}
        return replace(self, cases=self.cases.without_inputs(failed), tests=tests)


class Finished(NamedTuple):
    job: Job
    validation: Validation
    account: Account


def read_config(config: PathArg | dict[str, Any] | None) -> tuple[dict[str, Any], Path]:
    """Each method's settings, and the folder to which their paths are relative."""
    tables, folder = config if isinstance(config, dict) else {}, Path()
    if config is not None and not isinstance(config, dict):
        tables, folder = read_toml(Path(config)), Path(config).parent
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise PylorusError(f"Put the setting '{name}' under its method's heading, as [auto].")
        find_method(name).settings_type.parse(table, f"[{name}]")
    return tables, folder


def choose_methods(
    names: Sequence[str], rows: pd.DataFrame, request: Request
) -> list[type[Method]]:
    """`auto` hands inputs that are not bags of tiles to the method made for them."""
    stand_in = "auto"
    if "ct" in rows and not {"slide", "features", "image"} & set(rows):
        stand_in = "ct-hybrid"
    elif not request.columns and {"annotation", "mask"} & set(rows):
        stand_in = "tiles" if "annotation" in rows else "segment"
    chosen = [find_method(stand_in if name == "auto" else name) for name in names]
    if "auto" in names and "ct" in rows and not any("ct" in method.inputs for method in chosen):
        raise PylorusError(
            "The cohort has both CT and slides or their features, and 'auto' would ignore the CT. "
            "To combine them, pass --method ct-hybrid with slides = true under [ct-hybrid] in "
            "--config. To compare them, pass --method auto,ct-hybrid. Or remove one column."
        )
    baselines = [find_method(name) for method in chosen for name in method.baselines]
    return list(dict.fromkeys(chosen + baselines))


def refuse_unread_settings(tables: Collection[str], kinds: Sequence[type[Method]]) -> None:
    read = dict.fromkeys(name for kind in kinds for name in (kind.name, *kind.also_reads))
    if unread := [f"[{name}]" for name in tables if name not in read]:
        raise PylorusError(
            f"No method of this run reads the settings under {listing(unread)}. It reads those "
            f"under {listing(f'[{name}]' for name in read)}. Move or remove them, or change --method."
        )


def split_off_test(rows: pd.DataFrame, where: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    name, _, value = where.partition("=")
    if not value:
        raise PylorusError(f"--test-where takes COLUMN=VALUE, as in site=Seoul, not '{where}'.")
    column = rows[find_column(rows, name.strip())]
    keys = column.map(value_key, na_action="ignore")
    values = [value] if (keys == value_key(value)).any() else split_names(value)
    for each in values:
        if not (keys == value_key(each)).any():
            raise unknown(f"row whose {column.name} is", each, column.dropna().unique())
    held = keys.isin([value_key(each) for each in values])
    if held.all():
        raise PylorusError(f"--test-where {where} leaves nobody to train on.")
    if column.name == "fold" and keys[~held].nunique() == 1:  # It only said "train" or "test".
        rows = rows.drop(columns="fold")
    return rows[~held].reset_index(drop=True), rows[held].reset_index(drop=True)


def plan_jobs(
    kinds: Sequence[type[Method]],
    setup: Setup,
    rows: pd.DataFrame,
    test_rows: Mapping[str, pd.DataFrame],
    request: Request,
    store: Store,
) -> tuple[list[Job], list[Exclusion]]:
    jobs, excluded = [], []
    if setup.covariates and not any(kind.uses_covariates for kind in kinds):
        raise PylorusError(f"The method '{kinds[0].name}' takes no --covariates.")
    if tile_budget(setup.options) and not any(kind.pools_tiles for kind in kinds):
        raise PylorusError(f"The method '{kinds[0].name}' reads every tile: drop --tiles.")
    stains = split_names(setup.options.get("stain"))
    for kind in kinds:
        for stain in stains or [
            "none" if "features" in set(rows) & set(kind.inputs) else kind.default_stain
        ]:
            if stain not in stain_methods():
                raise unknown("stain normaliser", stain, stain_methods())
            covariates = setup.covariates if kind.uses_covariates else ()
            options = setup.options | {"stain": stain}
            reference = options.get("stain_reference")
            if reference and (len(stains) or len(kinds)) > 1 and not suits(stain, reference):
                del options["stain_reference"]
            variants = _with_each_encoder(
                kind, replace(setup, options=options, covariates=covariates)
            )
            method = variants[0]
            _require_inputs(method, rows, "The cohort")
            tasks, left_out = method.tasks(rows, request, store)
            _require_kinds(method, tasks)
            training = {cases.target.name: cases for cases in tasks}
            tests: dict[str, dict[str, Cases]] = {target: {} for target in training}
            for name, theirs in test_rows.items():
                _require_inputs(method, theirs, called(name, test_rows))
                found, more = method.tasks(theirs, replace(request, training=training), store)
                left_out = left_out + more
                label = {TEST_COHORT: name} if len(test_rows) > 1 else {}
                for cases in filter(None, found):
                    tests[cases.target.name][name] = cases.assign(**label)
            jobs += [
                Job(each, cases, tests[cases.target.name]) for cases in tasks for each in variants
            ]
            excluded += left_out
    if len({job.name.casefold() for job in jobs}) < len(jobs):
        raise PylorusError("Two targets would share a model folder: rename one of their columns.")
    return jobs, excluded


def refuse_unlabelled_tests(
    jobs: Sequence[Job], names: Collection[str], cross_validate: bool
) -> None:
    """Each test cohort needs some target, and each target something to be scored on."""
    for name in names:
        lacking = [job for job in jobs if name not in job.tests]
        if len(lacking) < len(jobs):
            lacking = [job for job in lacking if not job.tests and not cross_validate]
        if lacking:
            raise PylorusError(
                f"{called(name, names)} has no value for '{lacking[0].cases.target.name}'. To score "
                "patients whose truth is not known, use `pylorus predict`."
            )


def _with_each_encoder(kind: type[Method], setup: Setup) -> list[Method]:
    """Of several, also their blend."""
    names = encoder_names(setup.options.get("encoder"))
    if len(names) < 2:
        return [kind(setup)]
    if not kind.pools_tiles:
        raise PylorusError(
            f"The method '{kind.name}' takes one --encoder. To compare several, train it once with "
            "each: runs with the same --seed have the same folds."
        )
    variants = [safe_name(short_name(name) or Path(name).name) for name in names]
    if len({BLEND, *map(str.casefold, variants)}) <= len(variants):
        raise PylorusError(
            f"The encoders {listing(names)} need names that differ, and none may be '{BLEND}'."
        )
    parts = [
        kind(replace(setup, options=setup.options | {"encoder": name}, variant=variant))
        for name, variant in zip(names, variants, strict=True)
    ]
    return [*parts, Blended(parts)]


def _require_inputs(method: Method, rows: pd.DataFrame, which: str) -> None:
    has = set(rows) | ({"covariates"} if method.setup.covariates else set())
    if not has & set(method.inputs):
        raise PylorusError(
            f"{which} has nothing for '{method.name}' to read: it needs {' or '.join(method.inputs)}. "
            f"Name the column with --column {method.inputs[0]}=NAME, or pass --files FOLDER."
        )


def _require_kinds(method: Method, tasks: Sequence[Cases]) -> None:
    for cases in tasks:
        if cases.target.kind not in method.kinds:
            raise PylorusError(f"The method '{method.name}' cannot learn {cases.target.kind}.")
