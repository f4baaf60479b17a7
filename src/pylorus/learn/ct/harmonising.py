"""Radiomics features from several scanners or hospitals, brought to one scale."""

from typing import Self

import numpy as np
import pandas as pd

from pylorus.cohort.columns import find_column, value_key
from pylorus.core.errors import PylorusError
from pylorus.core.settings import Frozen
from pylorus.learn.cases import Cases
from pylorus.stats.combat import combat

#: Fewer would give a poor estimate, and one that tells of single patients.
FEWEST_IN_BATCH = 10


class Harmoniser(Frozen):
    """It uses no label, and learns nothing from the lesions that it is later applied to."""

    #: The cohort's column that names each lesion's batch.
    column: str
    #: Once fitted: the batches that it knows, and a row for each of them.
    batches: tuple[str, ...] = ()
    offsets: tuple[tuple[float, ...], ...] = ()
    gains: tuple[tuple[float, ...], ...] = ()

    def fitted(self, values: np.ndarray, cases: Cases) -> Self:
        named = self._of_lesions(cases)
        if len(batches := _large_enough(named, cases.patients)) < 2:
            return self
        numbers = batches.get_indexer(named)
        offsets, gains = combat(values[numbers >= 0], numbers[numbers >= 0])
        return type(self)(
            column=self.column,
            batches=tuple(batches),
            offsets=offsets.tolist(),
            gains=gains.tolist(),
        )

    def check(self, rows: pd.DataFrame) -> None:
        """Whether this cohort has anything to harmonise."""
        if len(_large_enough(self._named(rows), rows["patient"].to_numpy())) < 2:
            raise PylorusError(
                f"To harmonise by '{self.column}', at least two of its values need "
                f"{FEWEST_IN_BATCH} patients each. Join the small groups, or leave 'harmonise' out."
            )

    def __call__(self, values: np.ndarray, cases: Cases) -> np.ndarray:
        if not self.batches:
            return values
        numbers = self._numbers(cases)
        harmonised = np.array(self.offsets)[numbers] + np.array(self.gains)[numbers] * values
        return np.where(numbers[:, None] >= 0, harmonised, values)

    def unknown(self, cases: Cases) -> list[str]:
        """For each lesion, why it was left as it is, or nothing."""
        why = f"Its features were not harmonised, as the model does not know its '{self.column}'."
        return [why if number < 0 else "" for number in self._numbers(cases)]

    def _numbers(self, cases: Cases) -> np.ndarray:
        return pd.Index(self.batches, dtype=object).get_indexer(self._of_lesions(cases))

    def _of_lesions(self, cases: Cases) -> pd.Index:
        return self._named(cases.rows.loc[cases.table["id"]])

    def _named(self, rows: pd.DataFrame) -> pd.Index:
        cells = rows[find_column(rows, self.column)]
        return pd.Index(
            cells.map(lambda cell: value_key(str(cell)), na_action="ignore"), dtype=object
        )


def _large_enough(named: pd.Index, patients: np.ndarray) -> pd.Index:
    counts = pd.Series(patients).groupby(named).nunique()
    return counts.index[counts >= FEWEST_IN_BATCH]
