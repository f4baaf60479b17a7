"""Choosing among a run's models, and what they ask of the options and of a table."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

import pandas as pd

from pylorus.cohort.columns import find_column
from pylorus.core.errors import PylorusError, unknown
from pylorus.core.options import Names, Options, split_names
from pylorus.core.recipe import tile_budget
from pylorus.learn.model_folder import StoredModel, stored_models
from pylorus.methods.base import Method

_FROM_THE_MODEL = ("tile_um", "tile_px", "stain", "stain_reference")


def refuse_stored_options(options: Options) -> None:
    if fixed := [name for name in _FROM_THE_MODEL if name in options]:
        raise PylorusError(f"'{fixed[0]}' is stored with the model, and cannot be changed.")


def refuse_tile_budget(methods: Sequence[Method], options: Options) -> None:
    if tile_budget(options) and not any(method.pools_tiles for method in methods):
        raise PylorusError(f"The method '{methods[0].name}' reads every tile: drop --tiles.")


def with_covariates(rows: pd.DataFrame, models: Sequence[StoredModel]) -> pd.DataFrame:
    """Each under the name that it had in training."""
    covariates = {name for each in models for name in each.card.covariates}
    return rows.assign(**{name: rows[_covariate(rows, name)] for name in sorted(covariates)})


def choose_models(run: Path, methods: Names | None, targets: Names | None) -> list[StoredModel]:
    chosen = _named(stored_models(run), "method", ("method", "title"), methods, run)
    chosen = _named(chosen, "target", ("target.name",), targets, run)
    return [each._replace(beside=chosen) for each in chosen]


def _named(
    models: list[StoredModel], what: str, fields: Sequence[str], given: Names | None, run: Path
) -> list[StoredModel]:
    names = [[attrgetter(field)(each.card).casefold() for field in fields] for each in models]
    known = dict.fromkeys(name for own in names for name in own)
    for name in split_names(given):
        if name.casefold() not in known:
            raise unknown(f"{what} in {run} named", name, known)
    wanted = {name.casefold() for name in split_names(given) or known}
    return [each for each, own in zip(models, names, strict=True) if wanted.intersection(own)]


def _covariate(rows: pd.DataFrame, name: str) -> str:
    try:
        return find_column(rows, name)
    except PylorusError:
        raise PylorusError(
            f"The model also needs the column '{name}'. Give a table, or a folder and --clinical."
        ) from None
