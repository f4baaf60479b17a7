"""EBV-TRACER's last step: its three scores and two lymphocyte shares, joined by an MLP."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.core.options import Options
from pylorus.learn.cases import Cases
from pylorus.learn.fusion import Fusion, fit_fusion
from pylorus.learn.model_folder import read_arrays, write_arrays
from pylorus.methods._lymphocytes import SHARES, LymphocyteCounter

_AREA = "score_ebv_area_mm2"
_VALUES = ["score_ebv_per_tissue", "score_ebv_per_tumour", _AREA, *SHARES]
_FOLDER = "fusion"

#: The EBV scores of the second cases, from a tile classifier that learnt from the first alone.
CrossScorer = Callable[[Cases, Cases], pd.DataFrame]


@dataclass(frozen=True)
class LymphocyteFusion:
    counter: LymphocyteCounter
    mlp: Fusion

    @classmethod
    def fit(
        cls,
        counter: LymphocyteCounter,
        cases: Cases,
        score: CrossScorer,
        inner: Sequence[np.ndarray],
        seed: int,
    ) -> tuple[Self, np.ndarray]:
        """Also gives the training cases' scores on the `inner` folds."""
        parts = []
        for held in inner:
            try:
                scores = score(cases.subset(~held), cases.subset(held))
            except PylorusError as error:
                raise PylorusError(
                    f"{error} The fusion trains on fewer patients than a fold has: to do without "
                    "it, set fusion = false under [ebv-tracer] in --config."
                ) from None
            parts.append(scores.set_axis(np.flatnonzero(held)))
        table = _with_lymphocytes(counter, cases, pd.concat(parts).sort_index())
        mlp, held_out = fit_fusion(cases.labels == 1, _values(table), inner, seed)
        return cls(counter, mlp), held_out

    def apply(self, cases: Cases, scores: pd.DataFrame) -> pd.DataFrame:
        """`scores` with the lymphocyte shares added, and the fusion as the probabilities."""
        table = _with_lymphocytes(self.counter, cases, scores)
        table[cases.target.score_columns] = self.mlp.probabilities(_values(table))
        return table

    def save(self, folder: Path) -> dict[str, Any]:
        write_arrays(folder / _FOLDER, self.mlp.arrays)
        return self.counter.save(folder)

    @classmethod
    def load(cls, folder: Path, state: Mapping[str, Any], options: Options) -> Self:
        mlp = Fusion(read_arrays(folder / _FOLDER))
        return cls(LymphocyteCounter.load(folder, state, options), mlp)


def _with_lymphocytes(
    counter: LymphocyteCounter, cases: Cases, scores: pd.DataFrame
) -> pd.DataFrame:
    shares = counter.shares(cases)
    pairs = zip(scores["note"].fillna(""), shares["note"], strict=True)
    notes = [" ".join(dict.fromkeys(pair)).strip() or None for pair in pairs]
    return scores.drop(columns="note").join(shares.assign(note=notes))


def _values(table: pd.DataFrame) -> np.ndarray:
    """Areas span orders of magnitude. A patient with no EBV scores gets no fusion either."""
    values = table[_VALUES].assign(**{_AREA: np.log1p(table[_AREA])}).to_numpy(float)
    return np.where(np.isnan(values[:, :1]), np.nan, values)
