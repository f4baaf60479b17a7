"""Clinical columns as the groups and terms that a paper's tables show."""

import pandas as pd

from pylorus.cohort.covariates import typed_covariates
from pylorus.cohort.labels import one_spelling
from pylorus.cohort.ranges import is_age
from pylorus.cohort.survival import is_stage, read_stages
from pylorus.core.errors import PylorusError

MOST_LEVELS = 30
_STAGES = ("0", "I", "II", "III", "IV")


def as_measure(column: pd.Series) -> pd.Series:
    """Floats for a measurement, and otherwise a categorical whose first level is the reference."""
    if is_stage(column):
        stages = read_stages(column).map(dict(enumerate(_STAGES)))
        return stages.astype(pd.CategoricalDtype(_STAGES, True)).cat.remove_unused_categories()
    typed = typed_covariates(column.to_frame()).iloc[:, 0]
    if typed.dtype == float and typed.nunique() > 2:
        return typed
    labels = one_spelling(column)
    levels = sorted(labels.dropna().unique(), key=str.casefold)
    if len(levels) > MOST_LEVELS:
        raise PylorusError(
            f"Column '{column.name}' has {len(levels)} different values that are not numbers, "
            f"and may have {MOST_LEVELS}. Group them."
        )
    if len(levels) > 2:
        levels = list(labels.value_counts().index)
    return labels.astype(pd.CategoricalDtype(levels))


def as_risk_factor(
    column: pd.Series, age_cut: float | None = None, group_stages: bool = False
) -> pd.Series:
    """A column to adjust for: as `as_measure`, unless it is to be cut in two.

    A cut leaves confounding within each half, so it serves only to match a published analysis.
    `age_cut` splits an age, if patients lie on both sides; `group_stages` gives I-II and III-IV.
    """
    if group_stages and is_stage(column):
        return _split(read_stages(column), 2, "I-II", "III-IV")
    measure = as_measure(column)
    is_years = measure.dtype == float and is_age(column.name)
    if is_years and age_cut and measure.min() <= age_cut < measure.max():
        return _split(measure, age_cut, f"up to {age_cut:g}", f"over {age_cut:g}")
    return measure


def regression_terms(measures: pd.DataFrame) -> pd.DataFrame:
    """Numbers as they are, and an indicator for each level but the first that occurs."""
    terms = {}
    for name, column in measures.items():
        if column.dtype == float:
            terms[name] = column
            continue
        reference, *others = column.cat.remove_unused_categories().cat.categories
        terms |= {f"{name}: {level} vs {reference}": column == level for level in others}
        if not others:
            terms[name] = column == reference
    return pd.DataFrame(terms)


def _split(values: pd.Series, cut: float, low: str, high: str) -> pd.Series:
    return pd.cut(values, [float("-inf"), cut, float("inf")], labels=[low, high])
