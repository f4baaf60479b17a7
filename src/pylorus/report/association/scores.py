"""A score for each patient, with what tests must know of how it came about."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import chi2

from pylorus.stats.correlation import correlate, pearson_within
from pylorus.stats.groups import rank_test


@dataclass(frozen=True)
class Scores:
    """All are indexed by patient."""

    #: As given if one model scored everyone, and otherwise `ranked`.
    values: pd.Series
    given: pd.Series
    #: Each replaced by the value that has the same rank among all as it has in its stratum.
    ranked: pd.Series
    #: Patients are compared only within these.
    stratum: pd.Series
    #: What cross-validated models learnt to predict, as numbers. It may have no columns.
    learnt: pd.DataFrame

    @property
    def name(self) -> str:
        return str(self.values.name)

    def of(self, patients: pd.Index) -> Self:
        parts = {name: part.loc[patients] for name, part in vars(self).items()}
        return replace(self, **parts)

    def inflation(self, rows: pd.DataFrame) -> np.ndarray:
        """For each row of values by patient, how much training adds to the variance of a test.

        Against what it learnt, a cross-validated score of pure noise has twice the usual variance.
        Against anything else, it has that excess in proportion to what the two have in common.
        """
        values, stratum = rows[self.values.index].to_numpy(float), self.stratum.to_numpy()
        shared = [
            pearson_within(values, own.to_numpy(float), stratum) for _, own in self.learnt.items()
        ]
        return 1 + np.square(np.nan_to_num([np.zeros(len(rows)), *shared])).max(axis=0)

    def correlations(self, rows: pd.DataFrame) -> pd.DataFrame:
        return correlate(rows, self.values, self.stratum.to_numpy(), self.inflation(rows))

    def between(self, column: pd.Series) -> tuple[dict[str, pd.Series], str, float]:
        """The scores in each level of a categorical, the test that compares them, and its p."""
        groups = {str(level): own for level, own in self.values.groupby(column, observed=True)}
        ranked = self.ranked.groupby(column, observed=True)
        test, p = rank_test({str(level): own for level, own in ranked})
        indicators = pd.get_dummies(column).astype(float).where(column.notna()).T
        freedom, inflation = max(len(groups) - 1, 1), self.inflation(indicators).max(initial=1)
        return groups, test, float(chi2.sf(chi2.isf(p, freedom) / inflation, freedom))
