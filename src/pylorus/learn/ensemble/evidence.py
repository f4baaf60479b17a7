"""What an ensemble is made of."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from pylorus.engine.measures import Arrays
from pylorus.engine.store import Need, Store
from pylorus.learn.bags.bag import Bag
from pylorus.learn.bags.pooling import STATISTICS
from pylorus.learn.cases import Cases

#: A description for JSON, and the arrays that go with it.
Stored = tuple[dict[str, Any], Arrays]
#: Masks of the training cases that are held out in turn.
Inner = Sequence[np.ndarray]


@dataclass(frozen=True)
class Evidence:
    """What the heads see of some cases."""

    #: By name, each with a row per case. The row of a case that lacks such evidence is all NaN.
    blocks: Mapping[str, np.ndarray] = field(default_factory=dict)
    bags: Sequence[Bag] = ()

    @classmethod
    def of_bags(cls, bags: Sequence[Bag]) -> Self:
        """With a block for each pooled statistic."""
        return cls(
            {name: np.stack([bag.pooled[name] for bag in bags]) for name in STATISTICS}, bags
        )

    def __or__(self, other: Self) -> Self:
        return type(self)({**self.blocks, **other.blocks}, self.bags or other.bags)

    def with_bags(self, row: int, bags: Sequence[Bag]) -> Self:
        """One case, once with each of these bags in place of its own."""
        own = {name: block[[row] * len(bags)] for name, block in self.blocks.items()}
        return type(self)(own) | self.of_bags(bags)

    def joined(self, names: Sequence[str]) -> np.ndarray:
        return np.hstack([self.blocks[name] for name in names])


class Predictor(ABC):
    """One kind of input to a model, such as slides, covariates or a lesion's size."""

    name: ClassVar[str]

    @property
    def inputs(self) -> tuple[str, ...]:
        """The kinds of file of which each case must have one."""
        return ()

    def needs(self, cases: Cases) -> list[Need]:
        return []

    def fitted(self, cases: Cases, store: Store) -> Self:
        """With whatever it learns of the training cases' values. It uses no label."""
        return self

    @abstractmethod
    def evidence(self, cases: Cases, store: Store) -> Evidence: ...

    def annotated(self, scores: pd.DataFrame, cases: Cases, evidence: Evidence) -> pd.DataFrame:
        """The scores, with what a reader should know of each case's input."""
        return scores

    @abstractmethod
    def stored(self) -> Stored: ...

    @classmethod
    @abstractmethod
    def restore(cls, state: dict[str, Any], arrays: Arrays, options: Mapping[str, Any]) -> Self: ...


class Head(ABC):
    """A fitted estimator."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def name(self) -> str:
        """For the report."""

    @property
    def holds_patient_data(self) -> bool:
        return False

    @abstractmethod
    def scores(self, evidence: Evidence) -> np.ndarray:
        """Cases x linear scores, before calibration. NaN for a case that lacks its evidence."""

    def influence(self, tiles: np.ndarray) -> np.ndarray | float:
        """Tiles x linear scores: how a bag's scores move as each tile counts for more."""
        return 0

    def tile_scores(self, tiles: np.ndarray) -> np.ndarray | float:
        """Tiles x linear scores, but for a constant: each tile's, were it the whole slide."""
        return 0

    @abstractmethod
    def stored(self) -> Stored: ...

    @classmethod
    @abstractmethod
    def restore(cls, state: dict[str, Any], arrays: Arrays) -> Self: ...


class Problem(NamedTuple):
    """What an estimator is given."""

    evidence: Evidence
    cases: Cases
    inner: Inner
    store: Store


class Estimator(Protocol):
    def fit(self, problem: Problem) -> tuple[Head, np.ndarray]:
        """A head, and each case's scores from a fit without its inner fold."""
