"""The kinds of evidence about a lesion. Each scores cases, and is stored as JSON and arrays."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from pylorus.cohort.covariates import CovariateEncoder
from pylorus.core.errors import PylorusError
from pylorus.learn.bag_source import BAG_KINDS, BagSource, Provenance
from pylorus.learn.cases import Cases
from pylorus.learn.ct.heads import Inner, TableHead, ridge_head
from pylorus.learn.ct.measures import Measurements, Size
from pylorus.learn.folds import held_out_together
from pylorus.learn.outcome import Outcome

Arrays = Mapping[str, np.ndarray]
Fitted = tuple["Part", np.ndarray]  # with its scores on the inner folds

_FEWEST_WITH_SLIDES = 10


class Part(ABC):
    name: ClassVar[str]

    @abstractmethod
    def values(self, cases: Cases) -> np.ndarray:
        """What the part sees of each case."""

    @abstractmethod
    def scores(self, cases: Cases) -> np.ndarray:
        """Cases x classes; NaN for a case that lacks this evidence."""

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], Arrays]:
        """What the class's `restore(store, state, arrays)` needs."""


def rows_of(cases: Cases) -> pd.DataFrame:
    return cases.rows.loc[cases.table["id"]]


def _ridge(values: np.ndarray, cases: Cases, inner: Inner) -> tuple[TableHead, np.ndarray]:
    groups = held_out_together(cases, inner)
    return ridge_head(values, Outcome.of(cases).observed, groups, inner, tame=False)


@dataclass(frozen=True)
class SizePart(Part):
    name = "size"
    store: Measurements
    head: TableHead

    @classmethod
    def fit(cls, store: Measurements, cases: Cases, inner: Inner) -> Fitted:
        head, held_out = _ridge(np.array(store.of(Size(), rows_of(cases))), cases, inner)
        return cls(store, head), held_out

    @classmethod
    def restore(cls, store: Measurements, state: dict[str, Any], arrays: Arrays) -> Self:
        store.want(Size())
        return cls(store, TableHead.restore(arrays))

    def values(self, cases: Cases) -> np.ndarray:
        return np.array(self.store.of(Size(), rows_of(cases)))

    def scores(self, cases: Cases) -> np.ndarray:
        return self.head.scores(self.values(cases))

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        return {}, self.head.arrays()


@dataclass(frozen=True)
class CovariatePart(Part):
    name = "covariates"
    encoder: CovariateEncoder
    head: TableHead

    @classmethod
    def fit(cls, columns: Sequence[str], cases: Cases, inner: Inner) -> Fitted:
        encoder = CovariateEncoder.fit(table := cases.values(columns), cases.patients)
        head, held_out = _ridge(encoder.transform(table), cases, inner)
        return cls(encoder, head), held_out

    @classmethod
    def restore(cls, store: Measurements, state: dict[str, Any], arrays: Arrays) -> Self:
        return cls(CovariateEncoder.model_validate(state), TableHead.restore(arrays))

    def values(self, cases: Cases) -> np.ndarray:
        return self.encoder.transform(cases.values(self.encoder.columns))

    def scores(self, cases: Cases) -> np.ndarray:
        return self.head.scores(self.values(cases))

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        return self.encoder.model_dump(), self.head.arrays()


def has_slide(cases: Cases) -> np.ndarray:
    return rows_of(cases).filter(items=BAG_KINDS).notna().any(axis=1).to_numpy()


@dataclass(frozen=True)
class SlidePart(Part):
    """The mean and spread of a slide's tile features, for the cases that have a slide."""

    name = "slide"
    source: BagSource
    head: TableHead

    @classmethod
    def fit(cls, source: BagSource, cases: Cases, inner: Inner) -> Fitted:
        has = has_slide(cases)
        paired = cases.subset(has)
        folds = [fold[has] for fold in inner if fold[has].any()]
        if len(set(paired.patients)) < _FEWEST_WITH_SLIDES or len(folds) < 2:
            raise PylorusError(
                f"A fold has {len(set(paired.patients))} training patients with both CT and a "
                f"slide, and {_FEWEST_WITH_SLIDES} are needed. Set slides = false in --config."
            )
        held_out = np.full((len(cases), len(cases.target.classes)), np.nan)
        head, held_out[has] = _ridge(_pooled(source, paired), paired, folds)
        return cls(source, head), held_out

    @classmethod
    def restore(cls, store: Measurements, state: dict[str, Any], arrays: Arrays) -> Self:
        source = BagSource(store.options, Provenance.model_validate(state))
        return cls(source, TableHead.restore(arrays))

    def values(self, cases: Cases) -> np.ndarray:
        values = np.full((len(cases), len(self.head.centre)), np.nan)
        if (has := has_slide(cases)).any():
            values[has] = _pooled(self.source, cases.subset(has))
        return values

    def scores(self, cases: Cases) -> np.ndarray:
        return np.where(has_slide(cases)[:, None], self.head.scores(self.values(cases)), np.nan)

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        assert self.source.provenance is not None
        return self.source.provenance.model_dump(), self.head.arrays()


def _pooled(source: BagSource, cases: Cases) -> np.ndarray:
    return np.array([np.r_[bag.pooled["mean"], bag.pooled["spread"]] for bag in source.bags(cases)])
