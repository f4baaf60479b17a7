"""Kaplan-Meier curves, the log-rank test and Harrell's concordance, defined as R's survival has them."""

from dataclasses import dataclass
from math import nan

import numpy as np
from scipy.special import chdtrc

from pylorus.stats.bootstrap import ratio
from pylorus.stats.concordance import Concordance, effective_count
from pylorus.stats.estimate import Z95, Estimate
from pylorus.stats.strata import stratum_rows


@dataclass(frozen=True)
class KaplanMeier:
    """One entry for each distinct time. Intervals are Greenwood's, on the log scale."""

    time: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    censored: np.ndarray
    survival: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def median(self) -> Estimate:
        return Estimate(*map(self._falls_to_half, (self.survival, self.low, self.high)))

    def at_risk_at(self, times: np.ndarray) -> np.ndarray:
        return np.append(self.at_risk, 0)[np.searchsorted(self.time, times)]

    def _falls_to_half(self, curve: np.ndarray) -> float:
        """The middle of the stretch, where the curve rests at exactly one half."""
        reached, passed = self.time[curve <= 0.5 + 1e-9], self.time[curve < 0.5 - 1e-9]
        if not len(reached):
            return nan
        return float((reached[0] + passed[0]) / 2 if len(passed) else reached[0])


def kaplan_meier(time: np.ndarray, event: np.ndarray) -> KaplanMeier:
    """The curve is SciPy's, which has no numbers at risk, nor R's interval."""
    from scipy.stats import CensoredData, ecdf

    times, index = np.unique(time, return_inverse=True)
    leaving, events = np.bincount(index), np.bincount(index[event], None, len(times))
    at_risk = leaving[::-1].cumsum()[::-1]
    survival = ecdf(CensoredData.right_censored(time, ~event)).sf.probabilities
    spread = np.exp(Z95 * np.sqrt(ratio(events, at_risk * (at_risk - events)).cumsum()))
    low, high = survival / spread, np.minimum(survival * spread, 1)
    return KaplanMeier(times, at_risk, events, leaving - events, survival, low, high)


@dataclass(frozen=True)
class LogRank:
    observed: list[float]
    expected: list[float]
    chi_square: float
    p: float


def log_rank(
    time: np.ndarray,
    event: np.ndarray,
    group: np.ndarray,
    stratum: np.ndarray | None = None,
    inflation: float = 1,
) -> LogRank:
    """Between groups numbered from 0, each patient set against those of their own stratum.

    SciPy's has no strata. statsmodels' fails on a group that is never at risk, as a small site may be.
    """
    group = group.astype(int)
    groups = group.max() + 1
    expected, variance = np.zeros(groups), np.zeros((groups, groups))
    for rows in stratum_rows(stratum, len(time)):
        whole = kaplan_meier(time[rows], event[rows])
        leaving = np.zeros((len(whole.time), groups))
        np.add.at(leaving, (np.searchsorted(whole.time, time[rows]), group[rows]), 1)
        share = leaving[::-1].cumsum(axis=0)[::-1] / whole.at_risk[:, None]
        untied = whole.events * (whole.at_risk - whole.events) / np.maximum(whole.at_risk - 1, 1)
        expected += whole.events @ share
        variance += np.diag(untied @ share) - (share.T * untied) @ share
    observed = np.bincount(group, event, groups)
    excess, freedom = observed - expected, np.linalg.matrix_rank(variance, 1e-9)
    inverse = np.linalg.pinv(variance, 1e-9, hermitian=True)
    statistic = float(excess @ inverse @ excess) / inflation if freedom else nan
    p = float(chdtrc(freedom, statistic))
    return LogRank(observed.tolist(), expected.tolist(), statistic, p)


def martingale_residuals(time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Each patient's event less what the cohort's hazard would give: survival as one number."""
    return event - cumulative_hazard(time, event)


def cumulative_hazard(time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Nelson and Aalen's estimate, at each patient's own time."""
    curve = kaplan_meier(time, event)
    return (curve.events / curve.at_risk).cumsum()[np.searchsorted(curve.time, time)]


def concordance(
    time: np.ndarray,
    event: np.ndarray,
    risk: np.ndarray,
    unit: np.ndarray | None = None,
    stratum: np.ndarray | None = None,
) -> Concordance:
    """The share of comparable pairs in which the higher risk has the earlier event.

    Pairs are formed only within a stratum, and strata are weighted as for the AUC. The variance is
    the infinitesimal jackknife's, by `unit` (the patient).
    """
    net, pairs = np.zeros((2, len(time)))
    for rows in stratum_rows(stratum, len(time)):
        # Whoever is censored on the day of another's event outlived them.
        order = 2 * np.unique(time[rows], return_inverse=True)[1] + ~event[rows]
        rank = np.unique(risk[rows], return_inverse=True)[1]
        had = event[rows]
        back, flipped = order.max() - order, rank.max() - rank
        counts = _against_later(back, flipped, back[had], flipped[had])
        counts[:, had] += _against_later(order[had], rank[had], order, rank)
        net[rows], pairs[rows] = counts / (len(rows) + 1)
    total = pairs.sum() or nan
    somers_d = net.sum() / total
    unit = np.arange(len(time)) if unit is None else unit
    influence = np.bincount(unit, (net - somers_d * pairs) / total)
    events = effective_count(unit[compared]) if (compared := event & (pairs > 0)).any() else nan
    # With no censoring, a useless score's variance is Kendall's 1 / 9n; with much, it is less.
    return Concordance(float(somers_d + 1) / 2, influence, 1 / (9 * events), events)


def _against_later(
    order: np.ndarray, rank: np.ndarray, other_order: np.ndarray, other_rank: np.ndarray
) -> np.ndarray:
    """For each case, the later others of lower rank less those of higher rank; and all later ones.

    Two orders differ first at one bit, so a sort per bit replaces the comparison of all pairs.
    """
    counts = np.zeros((2, len(order)))
    ranks = max(rank.max(initial=0), other_rank.max(initial=0)) + 1
    for bit in range(int(other_order.max(initial=0)).bit_length()):
        early, late = (order >> bit) % 2 == 0, (other_order >> bit) % 2 == 1
        keys = np.sort((other_order[late] >> bit) * ranks + other_rank[late])
        base = ((order[early] >> bit) + 1) * ranks
        edges = [base, base + rank[early], base + rank[early] + 1, base + ranks]
        start, below, above, end = np.searchsorted(keys, edges)
        counts[:, early] += [(below - start) - (end - above), end - start]
    return counts
