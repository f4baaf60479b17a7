"""The evidence that a CT gives about a lesion."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.core.settings import Frozen
from pylorus.ct.measures import Cube, CubeVoxels, Extraction, LogVolume, RadiomicsFeatures
from pylorus.engine.measures import Arrays, Measure
from pylorus.engine.store import Need, Store
from pylorus.learn.cases import Cases
from pylorus.learn.ct.harmonising import Harmoniser
from pylorus.learn.ensemble.evidence import Evidence, Predictor, Stored
from pylorus.learn.novelty import flagged
from pylorus.stats.icc import icc

FEWEST_REREAD = 5


class _OfLesion(Frozen, Predictor):
    @property
    def inputs(self) -> tuple[str, ...]:
        return ("ct",)

    @abstractmethod
    def measuring(self) -> Measure: ...

    def needs(self, cases: Cases) -> list[Need]:
        return [Need(self.measuring(), cases.rows)]

    def taken(self, cases: Cases, store: Store) -> list[Any]:
        found = store.get(self.measuring(), cases.rows)
        return [found[name] for name in cases.table["id"]]

    def evidence(self, cases: Cases, store: Store) -> Evidence:
        return Evidence({self.name: np.array(self.taken(cases, store))})

    def stored(self) -> Stored:
        return self.model_dump(mode="json"), {}

    @classmethod
    def restore(cls, state: dict[str, Any], arrays: Arrays, options: Mapping[str, Any]) -> Self:
        return cls.model_validate(state)


class Size(_OfLesion):
    name: ClassVar[str] = "size"

    def measuring(self) -> Measure:
        return LogVolume()


class Cubes(_OfLesion):
    name: ClassVar[str] = "cubes"
    cube: Cube

    def measuring(self) -> Measure:
        return CubeVoxels(self.cube)


class Radiomics(_OfLesion):
    """The features that two readings agree on, where there are enough second outlines to tell."""

    name: ClassVar[str] = "radiomics"
    measure: Extraction
    least_icc: float = 0
    harmoniser: Harmoniser | None = None
    #: Once fitted: the features kept, out of how many, and by how many second outlines.
    names: tuple[str, ...] = ()
    measured: int = 0
    reread: int = 0

    def measuring(self) -> Measure:
        return RadiomicsFeatures(self.measure)

    def fitted(self, cases: Cases, store: Store) -> Self:
        taken = self.taken(cases, store)
        names = kept = tuple(dict.fromkeys(name for own, _ in taken for name in own))
        twice = [_in_order(names, *each) for each in taken if len(each[1]) == 2]
        if len(twice) >= FEWEST_REREAD:
            kept = tuple(compress(names, icc(np.array(twice)) > self.least_icc))
        if not kept:
            raise PylorusError(
                f"No feature has an ICC above {self.least_icc} between 'mask' and 'mask2'. "
                "Check that they outline the same lesions, or lower 'icc' in --config."
            )
        counts = {"measured": len(names), "reread": len(twice)}
        chosen = self.model_copy(update={"names": kept, **counts})
        if not self.harmoniser:
            return chosen
        harmoniser = self.harmoniser.fitted(chosen._as_measured(cases, store), cases)
        return chosen.model_copy(update={"harmoniser": harmoniser})

    def evidence(self, cases: Cases, store: Store) -> Evidence:
        values = self._as_measured(cases, store)
        return Evidence({self.name: self.harmoniser(values, cases) if self.harmoniser else values})

    def annotated(self, scores: pd.DataFrame, cases: Cases, evidence: Evidence) -> pd.DataFrame:
        return flagged(scores, self.harmoniser.unknown(cases)) if self.harmoniser else scores

    def _as_measured(self, cases: Cases, store: Store) -> np.ndarray:
        return np.array([_in_order(self.names, *each)[0] for each in self.taken(cases, store)])


def _in_order(wanted: tuple[str, ...], names: list[str], values: np.ndarray) -> np.ndarray:
    """With NaN for a feature that this lesion lacks."""
    return np.c_[values, np.full(len(values), np.nan)][:, _positions(wanted, tuple(names))]


@lru_cache(maxsize=8)
def _positions(wanted: tuple[str, ...], names: tuple[str, ...]) -> np.ndarray:
    return pd.Index(names).get_indexer(pd.Index(wanted))
