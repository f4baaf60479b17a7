"""A model of CT lesions: some parts, and the weights that add them up."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from pylorus.learn.cases import Cases, Target
from pylorus.learn.ct.deep_part import DeepPart
from pylorus.learn.ct.measures import Measurements
from pylorus.learn.ct.parts import CovariatePart, Part, SizePart, SlidePart
from pylorus.learn.ct.radiomics_part import RadiomicsPart
from pylorus.learn.ct.stack import Stack
from pylorus.learn.method import Model
from pylorus.learn.model_folder import arrays_under, read_arrays, write_arrays
from pylorus.learn.novelty import flagged

_PARTS: dict[str, Any] = {
    kind.name: kind for kind in (SizePart, RadiomicsPart, DeepPart, CovariatePart, SlidePart)
}
PartT = TypeVar("PartT", bound=Part)


@dataclass
class LesionModel(Model):
    target: Target
    parts: Sequence[Part]
    stack: Stack

    def __post_init__(self) -> None:
        radiomics = self.part(RadiomicsPart)
        self.holds_patient_data = radiomics is not None and radiomics.head.support is not None

    def part(self, kind: type[PartT]) -> PartT | None:
        return next((part for part in self.parts if isinstance(part, kind)), None)

    def part_scores(self, cases: Cases) -> np.ndarray:
        return np.array([part.scores(cases) for part in self.parts])

    def predict(self, cases: Cases) -> pd.DataFrame:
        scores = self.part_scores(cases)
        table = pd.DataFrame(self.stack.probabilities(scores), columns=self.target.score_columns)
        if self.part(SlidePart):
            table["with_slide"] = np.isfinite(scores).all(axis=(0, 2))
        if covariates := self.part(CovariatePart):
            encoder = covariates.encoder
            table = flagged(table, encoder.outside(cases.values(encoder.columns)))
        return table

    def save(self, folder: Path) -> dict[str, Any]:
        states, arrays = {}, {f"stack/{name}": values for name, values in vars(self.stack).items()}
        for part in self.parts:
            states[part.name], own = part.stored()
            arrays |= {f"{part.name}/{name}": values for name, values in own.items()}
        write_arrays(folder, arrays)
        return {"parts": states}

    @classmethod
    def load(cls, folder: Path, target: Target, state: dict[str, Any], store: Measurements) -> Self:
        arrays = read_arrays(folder)
        parts = [
            _PARTS[name].restore(store, own, arrays_under(name, arrays))
            for name, own in state["parts"].items()
        ]
        return cls(target, parts, Stack(**arrays_under("stack", arrays)))
