"""Radiomics as evidence: the features that two readings agree on, under one of three heads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from pylorus.core.errors import PylorusError
from pylorus.core.settings import Frozen
from pylorus.ct.radiomics.params import Params, read_params
from pylorus.learn.cases import Cases
from pylorus.learn.ct.heads import Inner, TableHead, lasso_head, ridge_head, svm_head
from pylorus.learn.ct.measures import Measurements, Radiomics
from pylorus.learn.ct.parts import Arrays, Fitted, Part, rows_of
from pylorus.learn.folds import held_out_together
from pylorus.learn.outcome import Outcome
from pylorus.stats.icc import icc

FEWEST_REREAD = 5


class RadiomicsSettings(Frozen):
    model: Literal["svm", "lasso", "ridge"] = "svm"
    slice: Literal["largest", "all"] = "largest"
    spacing_mm: float = Field(default=0.75, ge=0.1, le=10)
    ring_mm: float = Field(default=0, ge=0, le=50)
    params: str | None = None
    icc: float = Field(default=0.85, ge=0, lt=1)
    components: int = Field(default=15, ge=1)

    def measure(self, folder: Path) -> Radiomics:
        params = read_params(folder / self.params) if self.params else Params()
        if params.setting.label not in (None, 1):  # Most files carry PyRadiomics' default.
            raise PylorusError(f"Remove 'label' from {self.params}: train takes it as --label.")
        if params.setting.resampledPixelSpacing is None:
            params = params.changed(resampledPixelSpacing=(self.spacing_mm,) * 3)
        return Radiomics(params=params, slice=self.slice, ring_mm=self.ring_mm)


class Selection(Frozen):
    """Which features a model uses, out of how many, and on how many second readings."""

    measure: Radiomics
    model: str
    names: tuple[str, ...]
    measured: int
    reread: int


@dataclass(frozen=True)
class RadiomicsPart(Part):
    name = "radiomics"
    store: Measurements
    selection: Selection
    head: TableHead

    @classmethod
    def fit(
        cls,
        store: Measurements,
        measure: Radiomics,
        settings: RadiomicsSettings,
        cases: Cases,
        inner: Inner,
    ) -> Fitted:
        readings = store.of(measure, rows_of(cases))
        table = pd.DataFrame([each[0] for each in readings])
        twice = [
            pd.DataFrame(each).reindex(columns=table.columns) for each in readings if len(each) == 2
        ]
        names = table.columns
        if len(twice) >= FEWEST_REREAD:
            names = names[icc(np.array(twice)) > settings.icc]
            if not len(names):
                raise PylorusError(
                    f"No feature has an ICC above {settings.icc} between 'mask' and 'mask2'. "
                    "Check that they outline the same lesions, or lower 'icc' in --config."
                )
        values, truth = table[names].to_numpy(), Outcome.of(cases).observed
        head, held_out = {
            "svm": lambda: svm_head(values, truth, inner, settings.components),
            "lasso": lambda: lasso_head(values, truth, inner),
            "ridge": lambda: ridge_head(
                values, truth, held_out_together(cases, inner), inner, tame=True
            ),
        }[settings.model]()
        selection = Selection(
            measure=measure,
            model=settings.model,
            names=tuple(names),
            measured=table.shape[1],
            reread=len(twice),
        )
        return cls(store, selection, head), held_out

    @classmethod
    def restore(cls, store: Measurements, state: dict[str, Any], arrays: Arrays) -> Self:
        selection = Selection.model_validate(state)
        store.want(selection.measure)
        return cls(store, selection, TableHead.restore(arrays))

    def values(self, cases: Cases) -> np.ndarray:
        readings = self.store.of(self.selection.measure, rows_of(cases))
        table = pd.DataFrame([each[0] for each in readings])
        return table.reindex(columns=list(self.selection.names)).to_numpy()

    def scores(self, cases: Cases) -> np.ndarray:
        return self.head.scores(self.values(cases))

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        return self.selection.model_dump(mode="json"), self.head.arrays()
