"""Table columns as a model's inputs."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from math import isclose
from typing import Self

import numpy as np
import pandas as pd

from pylorus.cohort.columns import (
    find_column,
    is_measurement,
    numbers,
    refuse_disagreement,
    try_numbers,
)
from pylorus.cohort.labels import one_spelling
from pylorus.cohort.ranges import FEWEST_IN_COHORT, Range, fit_ranges, range_from_moments
from pylorus.cohort.roles import ROLES
from pylorus.cohort.spelling import value_key
from pylorus.cohort.synonyms import NO, YES, as_step, match_levels, meanings
from pylorus.core.errors import PylorusError, listing
from pylorus.core.options import Names, split_names
from pylorus.core.settings import Frozen

MAX_CATEGORIES = 100
# With this share of numbers, the rest are slips such as ">89", not categories.
_MOSTLY = 0.8
# The share of training rows that may have a gap in the columns that count as always filled.
_RARELY = 0.02


def select_covariates(rows: pd.DataFrame, names: Names, exclude: Collection[str] = ()) -> list[str]:
    """Columns by name or glob. Globs pass over roles and `exclude`, the targets."""
    selected = []
    for name in split_names(names):
        if name in rows.columns or not set(name) & set("*?["):
            found = [find_column(rows, name)]
            if found[0] in exclude:
                raise PylorusError(f"'{found[0]}' is being predicted, so it cannot be a covariate.")
        else:
            free = (column for column in rows.columns if column not in (*ROLES, *exclude))
            found = [column for column in free if fnmatchcase(column.casefold(), name.casefold())]
            if not found:
                raise PylorusError(f"No column matches the covariates '{name}'.")
        selected += found
    return list(dict.fromkeys(selected))


def typed_covariates(frame: pd.DataFrame) -> pd.DataFrame:
    """Columns of numbers as floats, the rest as text. Parse once, rather than in every fold."""
    columns = {
        name: numbers(column) if _holds_numbers(column) else column
        for name, column in frame.items()
    }
    return pd.DataFrame(columns, index=frame.index)


def _holds_numbers(column: pd.Series) -> bool:
    if column.dtype == float or column.name == "site":
        return bool(column.dtype == float)
    values = try_numbers(column)
    if values.count() == column.count():
        return True
    keys = meanings(column.dropna().unique(), column.name).values()
    if all(key in (YES, NO) or as_step(key) is not None for key in keys):
        return False
    return bool(values.count() >= _MOSTLY * column.count()) or is_measurement(column)


def differs_within_patients(rows: pd.DataFrame, columns: Iterable[str]) -> bool:
    """Whether a patient's rows are different things, such as lesions, and not repeats."""
    shared = rows[rows["patient"].duplicated(keep=False)]
    keys = (_keys(shared[name]) for name in columns)
    return any(key.groupby(shared["patient"]).nunique().gt(1).any() for key in keys)


class _Number(Frozen):
    median: float
    mean: float
    scale: float
    #: None in a model of format 1.
    range: Range | None = None
    #: The two values of a column that codes two groups.
    codes: tuple[float, float] | None = None

    @property
    def is_zero_or_one(self) -> bool:
        """Only zeros and ones have this variance, so a model of format 1 shows it too."""
        return self.codes == (0, 1) or (
            self.median in (0, 0.5, 1) and isclose(self.scale**2, self.mean * (1 - self.mean))
        )

    def read(self, column: pd.Series) -> np.ndarray:
        """As floats. Where training had codes, `yes` is 1 and `stage III` is 3."""
        values = try_numbers(column)
        if len(words := column[values.isna()].dropna().unique()) and column.dtype != float:
            keys = meanings(column.dropna().unique(), column.name)
            coded: dict[object, float | None] = {}
            if self.is_zero_or_one:
                coded = {word: {YES: 1.0, NO: 0.0}.get(keys[word]) for word in words}
            if self.median <= 4 and self.scale <= 2:
                steps = meanings([*words, "2"], column.name)
                coded |= {w: as_step(steps[w]) for w in words if coded.get(w) is None}
            values = column.map(coded).astype(float)
            values = values.fillna(numbers(column.where(values.isna())))
        return values.to_numpy()


class CovariateEncoder(Frozen):
    """Numbers imputed and standardised, then categories one-hot. `model_dump()` is plain JSON."""

    numeric: dict[str, _Number]
    categories: dict[str, tuple[str, ...]]
    #: The columns that training patients nearly always had; None in a model of format 1.
    complete: tuple[str, ...] | None = None

    @classmethod
    def fit(cls, frame: pd.DataFrame, patients: np.ndarray | None = None) -> Self:
        """Learn from these training rows. Without `patients`, each row is another's."""
        owners = np.arange(len(frame)) if patients is None else patients
        typed = typed_covariates(frame)
        measured, categories = {}, {}
        for name, column in typed.items():
            if column.dtype != float:
                categories[str(name)] = _levels(column, owners)
            elif np.isnan(values := column.to_numpy()).all():
                categories[str(name)] = ()
            else:
                measured[str(name)] = values
        ranges = fit_ranges(measured)
        numeric = dict(
            zip(measured, map(_number, measured.values(), ranges, strict=True), strict=True)
        )
        return cls(numeric=numeric, categories=categories, complete=_complete(typed))

    @property
    def columns(self) -> list[str]:
        """The table columns that `transform` needs."""
        return [*self.numeric, *self.categories]

    @property
    def names(self) -> list[str]:
        """A name for each column that `transform` gives."""
        hot = (f"{name}={level}" for name, levels in self.categories.items() for level in levels)
        return [*self.numeric, *hot]

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows by `names`. A missing or unseen category is zero in all of its columns."""
        encoded = []
        for name, fitted in self.numeric.items():
            column = frame[find_column(frame, name)]
            values = column.to_numpy() if column.dtype == float else fitted.read(column)
            filled = np.where(np.isfinite(values), values, fitted.median)
            encoded.append((filled - fitted.mean) / fitted.scale)
        for name, levels in self.categories.items():
            found = _as_levels(frame[find_column(frame, name)], levels)
            encoded += [(found == level).to_numpy() for level in levels]
        return np.array(encoded, dtype=float).reshape(len(encoded), len(frame)).T

    def outside(self, frame: pd.DataFrame) -> list[str]:
        """For each row, a sentence on what lies outside the training data, or else ""."""
        reasons: list[list[str]] = [[] for _ in range(len(frame))]
        for name in self.columns:
            column = frame[find_column(frame, name)]
            found = self._far(name, column) if name in self.numeric else self._unseen(name, column)
            for position, reason in (found | self._gaps(name, column)).items():
                reasons[position].append(f"{name[:1].upper()}{name[1:]} {reason}.")
        return [_in_short(each) for each in reasons]

    def _far(self, name: str, column: pd.Series) -> dict[int, str]:
        fitted, count = self.numeric[name], len(self.numeric)
        values = fitted.read(column)
        known = fitted.range or range_from_moments(
            name, fitted.median, fitted.mean, fitted.scale, count
        )
        shifted, far = known.is_shifted(values, fitted.median, count), known.is_far(values)
        reasons = [
            (
                shifted,
                "and this cohort's values are unlike the training patients': check the units",
            ),
            (far, "far outside the training patients' range"),
        ]
        if codes := (0, 1) if fitted.is_zero_or_one else fitted.codes:
            other = ~np.isin(values, codes) & ~np.isnan(values)
            # Given 1 and 2 for 0 and 1, the ones are misread as well.
            recoded = other.any() and len(np.unique(values[~np.isnan(values)])) == 2
            coding = f"the training patients were coded {codes[0]:g} or {codes[1]:g}"
            reasons = [
                (~np.isnan(values) & recoded, f"in a column with other codes, and {coding}"),
                (other, f"but {coding}"),
            ]
        return {
            int(position): f"is {_shown(values[position])}, {reason}"
            for flagged, reason in reasons
            for position in np.flatnonzero(flagged)
        }

    def _unseen(self, name: str, column: pd.Series) -> dict[int, str]:
        if not (levels := self.categories[name]):
            return {}
        unseen = np.flatnonzero(_as_levels(column, levels).isna() & column.notna())
        known = f"which is not among the levels that the model learnt ({listing(levels, 4)})"
        return {int(position): f"is '{column.iloc[position]}', {known}" for position in unseen}

    def _gaps(self, name: str, column: pd.Series) -> dict[int, str]:
        gaps = column.isna().to_numpy()
        if name in (self.complete or ()):
            reason = "is missing, and the training patients nearly always had a value"
        elif gaps.all() and len(gaps) >= FEWEST_IN_COHORT and self.categories.get(name) != ():
            reason = "is missing for the whole cohort"
        else:
            return {}
        return dict.fromkeys(np.flatnonzero(gaps).tolist(), reason)


def _number(values: np.ndarray, known_range: Range) -> _Number:
    known = values[~np.isnan(values)]
    median = float(np.median(known))
    filled = np.where(np.isnan(values), median, values)
    distinct, counts = np.unique(known, return_counts=True)
    coded = len(distinct) == 2 and counts.min() > 1 and set(distinct) <= {-1, 0, 1, 2}
    return _Number(
        median=median,
        mean=filled.mean(),
        scale=filled.std() if np.ptp(filled) else 1,
        range=known_range,
        codes=tuple(distinct) if coded else None,
    )


def _complete(frame: pd.DataFrame) -> tuple[str, ...]:
    """Among hundreds of columns with scattered gaps, a gap in any of them is ordinary."""
    gaps = frame.isna().to_numpy(dtype=bool)
    counts, rare = gaps.sum(axis=0), _RARELY * len(frame)
    for allowed in (rare, 0):
        # One gap more is counted, since a new patient's would be one more.
        if gaps[:, counts <= max(allowed, 1)].any(axis=1).sum() <= max(rare, 2):
            return tuple(map(str, frame.columns[counts <= allowed]))
    return ()


def _keys(column: pd.Series) -> pd.Series:
    if column.dtype == float:
        return column
    return column.map(meanings(column.dropna().unique(), column.name))


def _levels(column: pd.Series, patients: np.ndarray) -> tuple[str, ...]:
    refuse_disagreement(column)
    levels = one_spelling(column).map(value_key, "ignore")
    counts = pd.Series(patients).groupby(levels.to_numpy()).nunique()
    if len(counts) > MAX_CATEGORIES:
        raise PylorusError(
            f"Covariate '{column.name}' has {len(counts)} different values that are not numbers, "
            f"and may have {MAX_CATEGORIES}. Leave it out, or group its values."
        )
    # One patient's value teaches nothing, and may be a name that a shared model must not hold.
    return tuple(sorted(counts.index[counts > 1]))


def _as_levels(column: pd.Series, levels: tuple[str, ...]) -> pd.Series:
    refuse_disagreement(column)
    return column.map(match_levels(column.dropna().unique(), levels, column.name))


def _shown(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _in_short(reasons: list[str]) -> str:
    if len(reasons) <= 2:
        return " ".join(reasons)
    return f"{reasons[0]} {len(reasons) - 1} more covariates lie outside the training data."
