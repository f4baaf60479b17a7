"""Which held-out scores may be compared with each other.

Each fold's model carries the case mix that it learnt from, so a fold rich in a class is scored by a
model that saw little of it. Pooled, those offsets look like a score that runs backwards. Between
sites, a score may only be telling hospitals apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

_MOSTLY, _NEARLY_ALL = 0.5, 0.9


@dataclass(frozen=True)
class Strata:
    """Cases are compared only within a `stratum`. Each `unit` is an independent piece of evidence."""

    #: "one model": no folds. "pooled": no fold has a pair to compare, as in leave-one-out.
    within: Literal["one model", "folds", "sites", "pooled"]
    stratum: np.ndarray
    unit: np.ndarray
    #: None where there are not two sites.
    sites_held_out: bool | None = None

    @classmethod
    def choose(
        cls,
        outcome: np.ndarray,
        patient: np.ndarray,
        repeat: np.ndarray,
        fold: np.ndarray,
        site: np.ndarray,
    ) -> Self:
        """All are numbered from 0, and an unknown site is -1. Cases of one `outcome` make no pair.

        Patients are compared within fold and site. Where sites were held out but are too small or
        too pure for that, they are compared within folds, and each site counts as one unit.
        """
        model = combined(repeat, fold)
        if len(np.unique(fold)) < 2:
            return cls("one model", model, patient)
        by_fold = _information(outcome, patient, model)
        if not by_fold:
            return cls("pooled", repeat, patient)
        if len(np.unique(site[known := site >= 0])) < 2:
            return cls("folds", model, patient)
        # A patient of unknown site might be from any, and so is compared with nobody else.
        place = combined(np.where(known, site, site.max() + 1 + patient))
        held_out = combined(repeat, place).max() == (by_site := combined(model, place)).max()
        left = _information(outcome, patient, by_site)
        unseen = held_out and known.mean() >= _NEARLY_ALL
        if left >= _MOSTLY * by_fold or (left and not unseen):
            return cls("sites", by_site, patient, bool(held_out))
        return cls("folds", model, place if unseen else patient, bool(unseen))

    @property
    def confounded(self) -> bool:
        """Each site has one outcome, and the model was trained on the sites that it scored."""
        return self.within == "folds" and self.sites_held_out is False

    def where(self, rows: np.ndarray) -> Self:
        return replace(self, stratum=self.stratum[rows], unit=self.unit[rows])

    def ranks(self, score: np.ndarray) -> np.ndarray:
        """Each score's place in its stratum, from 0 to 1."""
        groups = pd.Series(score).groupby(self.stratum)
        return ((groups.rank() - 0.5) / groups.transform("count")).to_numpy()


def site_codes(sites: pd.Series) -> np.ndarray:
    """Numbers for the sites, and -1 for a blank. If most are blank, that is a site too."""
    codes = pd.factorize(sites, sort=True)[0]
    return codes + 1 if np.mean(codes < 0) > _MOSTLY else codes


def combined(*codes: np.ndarray) -> np.ndarray:
    """A number for each combination of the codes."""
    joint = np.zeros(len(codes[0]), np.int64)
    for code in codes:
        own, kinds = pd.factorize(np.asarray(code), use_na_sentinel=False)
        joint = pd.factorize(joint * len(kinds) + own)[0]
    return joint


def stratum_rows(stratum: np.ndarray | None, count: int) -> Iterator[np.ndarray]:
    """The rows of each stratum; without strata, all `count` of them."""
    stratum = np.zeros(count, int) if stratum is None else stratum
    order = np.argsort(stratum, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1)


def survival_outcome(event: np.ndarray, patient: np.ndarray) -> np.ndarray:
    """For `Strata.choose`: a patient with an event may be compared with any other."""
    return np.where(event, patient + 1, 0)


def _information(outcome: np.ndarray, patient: np.ndarray, stratum: np.ndarray) -> float:
    """About inversely proportional to the variance of a concordance within these strata."""
    cases = pd.DataFrame({"stratum": stratum, "outcome": outcome, "patient": patient})
    alike = cases.drop_duplicates().groupby(["stratum", "outcome"]).size()
    sizes, squares = alike.groupby("stratum").sum(), (alike**2).groupby("stratum").sum()
    return float(((sizes**2 - squares) / (sizes + 1)).sum())
