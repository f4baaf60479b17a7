"""A slide-level model: a blend of heads over bags of tile features and covariates."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from pylorus.cohort.columns import find_column
from pylorus.cohort.covariates import CovariateEncoder
from pylorus.core.options import Options
from pylorus.learn.bag_source import BagSource, Provenance
from pylorus.learn.bags import Evidence
from pylorus.learn.blend import Blend
from pylorus.learn.cases import Cases, Target
from pylorus.learn.method import Model
from pylorus.learn.model_folder import arrays_under, read_arrays, write_arrays
from pylorus.learn.novelty import UNLIKE_FEATURES, Novelty, flagged


@dataclass(frozen=True)
class Inputs:
    """How a model gets its evidence. A cohort of covariates alone has no `source`."""

    source: BagSource | None
    covariates: CovariateEncoder
    novelty: Novelty | None

    @classmethod
    def fit(cls, source: BagSource | None, cases: Cases, covariates: Sequence[str]) -> Self:
        encoder = CovariateEncoder.fit(cases.values(covariates), cases.patients)
        if source is None:
            return cls(None, encoder, None)
        means = np.stack([bag.pooled["mean"] for bag in source.bags(cases)])
        return cls(source, encoder, Novelty.fit(means))

    @classmethod
    def restore(
        cls, state: dict[str, Any], arrays: dict[str, np.ndarray], options: Options
    ) -> Self:
        encoder = CovariateEncoder.model_validate(state["covariates"])
        if state["features"] is None:
            return cls(None, encoder, None)
        source = BagSource(options, Provenance.model_validate(state["features"]))
        return cls(source, encoder, Novelty(**arrays_under("novelty", arrays)))

    def evidence(self, cases: Cases) -> Evidence:
        return Evidence(
            self.source.bags(cases) if self.source else [], self.covariate_values(cases)
        )

    def covariate_values(self, cases: Cases) -> np.ndarray:
        return self.covariates.transform(self._covariate_table(cases))

    def odd_covariates(self, cases: Cases) -> list[str]:
        return self.covariates.outside(self._covariate_table(cases))

    def odd_features(self, evidence: Evidence, cases: Cases) -> list[str]:
        if self.novelty is None:
            return [""] * len(evidence.covariates)
        (means,), patients = evidence.blocks(["mean"]), len(set(cases.patients))
        unusual = self.novelty.is_unusual(means) | self.novelty.is_displaced(means, patients)
        return [UNLIKE_FEATURES if odd else "" for odd in unusual]

    def _covariate_table(self, cases: Cases) -> pd.DataFrame:
        return cases.values([find_column(cases.rows, name) for name in self.covariates.columns])

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        provenance = self.source and self.source.provenance
        state = {
            "features": provenance.model_dump() if provenance else None,
            "covariates": self.covariates.model_dump(),
        }
        novelty = vars(self.novelty) if self.novelty else {}
        return state, {f"novelty/{name}": values for name, values in novelty.items()}


@dataclass(frozen=True)
class BagModel(Model):
    target: Target
    inputs: Inputs
    blend: Blend

    @classmethod
    def load(cls, folder: Path, target: Target, state: dict[str, Any], options: Options) -> Self:
        arrays = read_arrays(folder)
        inputs = Inputs.restore(state, arrays, options)
        return cls(target, inputs, Blend.restore(state["heads"], arrays))

    @property
    def holds_patient_data(self) -> bool:  # type: ignore[override]
        return any("vectors" in part.head.stored()[1] for part in self.blend.parts)

    def predict(self, cases: Cases) -> pd.DataFrame:
        evidence = self.inputs.evidence(cases)
        scores = reported(self.target, self.blend.scores(evidence))
        table = pd.DataFrame(scores, columns=self.target.score_columns)
        table = flagged(table, self.inputs.odd_features(evidence, cases))
        return flagged(table, self.inputs.odd_covariates(cases))

    def save(self, folder: Path) -> dict[str, Any]:
        state, arrays = self.inputs.stored()
        heads, weights = self.blend.stored()
        write_arrays(folder, arrays | weights)
        return state | {"heads": heads}


def reported(target: Target, scores: np.ndarray) -> np.ndarray:
    """Probabilities from logits; a log hazard ratio stays as it is."""
    return softmax(scores, axis=1) if target.kind == "classes" else scores
