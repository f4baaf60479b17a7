"""Whether a case looks unlike every training case. It keeps no patient's vector."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from pylorus.core.settings import Frozen
from pylorus.learn.linear import Scaler

_DEVIATIONS = 3
_FEWEST, _FOLDS = 4, 10
# Few enough axes, each a blend of many patients, that no one of them can be recovered.
_MOST_AXES, _CASES_PER_AXIS = 16, 4
_FEWEST_IN_COHORT, _HUDDLED = 10, 3
UNLIKE_FEATURES = "Its image features are unlike those of the training patients."
_UNLIKE_IMAGE = "Its image is unlike the training images."


@dataclass(frozen=True)
class Novelty:
    """A Mahalanobis distance: straying counts less along the axes on which training cases vary."""

    centre: np.ndarray
    spread: np.ndarray
    limit: np.ndarray
    #: Axes x values, each as long as the share of a gap along it that is forgiven. None in format 1.
    axes: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def fit(cls, vectors: np.ndarray) -> Self:
        from scipy.stats import median_abs_deviation

        vectors = vectors.astype(float)
        # Each case is measured against others, as a new one will be.
        fold = np.arange(len(vectors)) % _FOLDS
        each = [cls._of(vectors[fold != k]).distances(vectors[fold == k]) for k in np.unique(fold)]
        distances = np.log(np.concatenate(each) + 1e-24)
        limit = np.median(distances) + _DEVIATIONS * median_abs_deviation(distances, scale="normal")
        return replace(cls._of(vectors), limit=np.exp([limit]))

    @classmethod
    def _of(cls, vectors: np.ndarray) -> Self:
        from sklearn.utils.extmath import randomized_svd

        (count, width), scaler = vectors.shape, Scaler.fit(vectors, floor=0.1)
        centre = scaler.centre
        spread = np.divide(1, scaler.scale, where=scaler.scale > 0, out=np.full(width, 1e-12))
        scaled = (vectors - centre) / spread / np.sqrt(count)
        if not (kept := min(_MOST_AXES, count // _CASES_PER_AXIS, width)):
            return cls(centre, spread, np.zeros(1))
        _, sizes, axes = randomized_svd(scaled, kept, random_state=0)
        rest = max(((scaled**2).sum() - sizes @ sizes) / width, 0.05 + 0.5 / count)
        forgiven = sizes**2 / (sizes**2 + rest)
        return cls(centre, spread, np.zeros(1), axes * np.sqrt(forgiven)[:, None])

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        gaps = (vectors - self.centre) / self.spread
        along = gaps @ self.axes.reshape(-1, gaps.shape[1]).T
        return ((gaps**2).sum(axis=1) - (along**2).sum(axis=1)) / gaps.shape[1]

    def is_unusual(self, vectors: np.ndarray) -> np.ndarray:
        return self.distances(vectors) > self.limit

    def shift(self, vectors: np.ndarray) -> float:
        """How far a cohort's mean lies from the training one, in training deviations per value."""
        return float(np.sqrt(np.mean(((vectors - self.centre) / self.spread).mean(axis=0) ** 2)))

    def is_displaced(self, vectors: np.ndarray, patients: int) -> bool:
        """Whether a cohort huddles in one far corner, as features from another network may."""
        shift, scatter = self.shift(vectors) ** 2, (vectors / self.spread).var(axis=0).mean()
        return patients >= _FEWEST_IN_COHORT and bool(shift > max(1, _HUDDLED * scatter))


class Appearance(Frozen):
    """The `Novelty` of what a model's training inputs looked like, as it stands on the model's card."""

    centre: tuple[float, ...]
    spread: tuple[float, ...]
    limit: tuple[float]
    axes: tuple[tuple[float, ...], ...]

    @classmethod
    def fit(cls, looks: Mapping[str, np.ndarray]) -> Self | None:
        if len(looks) < _FEWEST:
            return None
        fitted = Novelty.fit(np.stack(list(looks.values())))
        return cls(**{name: values.tolist() for name, values in vars(fitted).items()})

    @property
    def novelty(self) -> Novelty:
        return Novelty(**{name: np.array(values) for name, values in self})

    def reasons(
        self, looks: Mapping[str, np.ndarray], inputs: Iterable[Sequence[str]]
    ) -> list[str]:
        """For each case, given the ids of its inputs: a sentence if any of them is unusual."""
        novelty = self.novelty
        odd = {name for name, vector in looks.items() if novelty.is_unusual(vector[None])[0]}
        return [_UNLIKE_IMAGE if odd.intersection(names) else "" for names in inputs]


def flagged(scores: pd.DataFrame, reasons: Iterable[str]) -> pd.DataFrame:
    """With `unusual` and `why_unusual`, adding each case's reason, if any, to those that it has."""
    earlier = scores.reindex(columns=["why_unusual"])["why_unusual"].astype(object).fillna("")
    why = [f"{old} {new}".strip() for old, new in zip(earlier, reasons, strict=True)]
    return scores.assign(unusual=list(map(bool, why)), why_unusual=[each or None for each in why])
