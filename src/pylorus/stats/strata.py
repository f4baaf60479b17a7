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

_SOME, _MOSTLY, _NEARLY_ALL = 0.2, 0.5, 0.9


@dataclass(frozen=True)
class Strata:
    """Cases are compared only within a `stratum`. Each `unit` is an independent piece of evidence."""

    #: "one model": all with all. "pooled": no fold has a pair to compare, as in leave-one-out.
    within: Literal["one model", "folds", "sites", "scanners", "pooled"]
    stratum: np.ndarray
    unit: np.ndarray
    #: What tells places apart: sites, else scanners. None where there are not two.
    grouping: Literal["site", "scanner"] | None = None
    #: Whether each place is known to have been scored by a model that never saw it.
    held_out: bool = False
    #: Patients who were compared with nobody, since their site is not recorded.
    unplaced: int = 0

    @classmethod
    def choose(
        cls,
        outcome: np.ndarray,
        patient: np.ndarray,
        repeat: np.ndarray,
        fold: np.ndarray,
        site: np.ndarray,
        scanner: np.ndarray,
        new_sites: bool | None = None,
    ) -> Self:
        """All are numbered from 0, and an unknown site is -1. Cases of one `outcome` make no pair.

        Patients are compared within fold and site. Where sites were held out but are too small or
        too pure for that, they are compared within folds, and each site counts as one unit. Without
        `new_sites`, the folds show whether sites were held out.
        """
        model, folded = combined(repeat, fold), len(np.unique(fold)) > 1
        if not (by_model := _information(outcome, patient, model)):
            return cls("pooled" if folded else "one model", repeat, patient)
        plain = cls("folds" if folded else "one model", model, patient)
        group = site if (has_sites := is_divided(site)) else scanner
        if not is_divided(group):
            return plain
        # A patient of unknown site might be from any, and so is compared with nobody else.
        place = combined(np.where(known := group >= 0, group, group.max() + 1 + patient))
        stratum = combined(model, place)
        if new_sites is None or not has_sites:
            new_sites = folded and combined(repeat, place).max() == stratum.max()
        held_out = bool(new_sites and known.mean() >= _NEARLY_ALL)
        plain = replace(plain, grouping="site" if has_sites else "scanner", held_out=held_out)
        left = _information(outcome, patient, stratum)
        if not left or (held_out and left < _MOSTLY * by_model):
            return replace(plain, unit=place if held_out else patient)
        if _information(outcome, patient, finer := combined(stratum, scanner)) >= _MOSTLY * left:
            stratum = finer
        unplaced = len(np.unique(patient[~known]))
        return replace(
            plain, within="sites" if has_sites else "scanners", stratum=stratum, unplaced=unplaced
        )

    @property
    def by_place(self) -> bool:
        return self.within in ("sites", "scanners")

    @property
    def confounded(self) -> bool:
        """Each place has one outcome, and the model may have been trained on those that it scored."""
        return self.grouping is not None and not self.by_place and not self.held_out

    def where(self, rows: np.ndarray) -> Self:
        return replace(self, stratum=self.stratum[rows], unit=self.unit[rows])

    def ranks(self, score: np.ndarray) -> np.ndarray:
        """Each score's place in its stratum, from 0 to 1."""
        groups = pd.Series(score).groupby(self.stratum)
        return ((groups.rank() - 0.5) / groups.transform("count")).to_numpy()


def site_codes(sites: pd.Series) -> np.ndarray:
    """Numbers for the sites, and -1 for a blank. A column that is nearly all blank says nothing."""
    codes = pd.factorize(sites, sort=True)[0]
    return codes if np.mean(codes >= 0) >= _SOME else np.full(len(codes), -1)


def is_divided(places: np.ndarray) -> bool:
    """Whether there are two places, or one and enough blanks to hide another."""
    known = places[places >= 0]
    return len(np.unique(known)) > 1 or 0 < len(known) < _NEARLY_ALL * len(places)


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
