"""How features differ between hospitals, through stain and scanner, apart from their case mix."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# A site of this many cases counts half, since a few patients say little about their hospital.
_FEW_CASES = 5
# Shifts only as large as the real ones would teach a network little that the data do not.
_EXAGGERATION = 3


def site_shifts(values: np.ndarray, responses: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Sites x columns, scaled so that `shifts.T @ shifts` is the covariance between sites.

    What the `responses` explain is removed first, so a site that has only one class does not make
    the signal look like a stain. A site of -1 is unknown, and gives no shift.
    """
    known = np.c_[np.ones(len(values)), responses - responses.mean(axis=0)]
    unexplained = values - known @ (np.linalg.pinv(known, rtol=1e-8) @ values)
    members = np.unique(sites[sites >= 0])[:, None] == sites
    sizes = members.sum(axis=1, keepdims=True)
    return np.sqrt(sizes / len(values)) * (members @ unexplained) / (sizes + _FEW_CASES)


@dataclass(frozen=True)
class Restaining:
    """Random moves of all a slide's features, as if another hospital had stained and scanned it."""

    shifts: np.ndarray
    #: Of each column between patients. A new site also differs in ways that no known one does.
    spread: np.ndarray

    @classmethod
    def fit(cls, means: np.ndarray, responses: np.ndarray, sites: np.ndarray) -> Self:
        return cls(site_shifts(means, responses, sites), means.std(axis=0))

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        known = random.normal(0, _EXAGGERATION, (count, len(self.shifts))) @ self.shifts
        return known + self.spread * random.normal(size=known.shape)
