"""Columns of the cohort's table, as a predictor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from pylorus.cohort.columns import find_column
from pylorus.cohort.covariates import CovariateEncoder
from pylorus.engine.measures import Arrays
from pylorus.engine.store import Store
from pylorus.learn.cases import Cases
from pylorus.learn.ensemble.evidence import Evidence, Predictor, Stored
from pylorus.learn.novelty import flagged


@dataclass(frozen=True)
class Covariates(Predictor):
    name = "covariates"
    columns: Sequence[str]
    encoder: CovariateEncoder | None = None

    def fitted(self, cases: Cases, store: Store) -> Self:
        return replace(self, encoder=CovariateEncoder.fit(self._table(cases), cases.patients))

    def evidence(self, cases: Cases, store: Store) -> Evidence:
        assert self.encoder
        return Evidence({self.name: self.encoder.transform(self._table(cases))})

    def annotated(self, scores: pd.DataFrame, cases: Cases, evidence: Evidence) -> pd.DataFrame:
        assert self.encoder
        return flagged(scores, self.encoder.outside(self._table(cases)))

    def stored(self) -> Stored:
        assert self.encoder
        return self.encoder.model_dump(), {}

    @classmethod
    def restore(cls, state: dict[str, Any], arrays: Arrays, options: Mapping[str, Any]) -> Self:
        encoder = CovariateEncoder.model_validate(state)
        return cls(encoder.columns, encoder)

    def _table(self, cases: Cases) -> pd.DataFrame:
        return cases.values([find_column(cases.rows, name) for name in self.columns])
