"""Correlating one score with many rows at once."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtr

from pylorus.stats.bootstrap import ratio
from pylorus.stats.estimate import Z95
from pylorus.stats.multiple import adjusted

_FEWEST = 4
_SPEARMAN_VARIANCE = 1.06  # of Fisher's z, relative to Pearson's (Fieller et al. 1957)


def correlate(
    rows: pd.DataFrame,
    score: pd.Series,
    stratum: np.ndarray | None = None,
    inflation: np.ndarray | float = 1,
) -> pd.DataFrame:
    """For each row of values by patient: n, Spearman's rho with interval, p and q, and Pearson's r.

    Each row uses the patients that it has. One that is constant, or nearly empty, gives NaN. With
    strata, correlations are partial. `inflation` multiplies each one's variance.
    """
    values = rows[score.index].to_numpy(float)
    known = np.isfinite(values)
    scores = np.where(known, score.to_numpy(float), np.nan)
    stratum = np.zeros(len(score), int) if stratum is None else stratum
    n = known.sum(axis=1)
    free = n - (known @ _indicators(stratum) > 0).sum(axis=1) + 1
    first, second = (pd.DataFrame(side).rank(axis=1).to_numpy() for side in (values, scores))
    rho = np.where(free >= _FEWEST, pearson_within(first, second, stratum), np.nan)
    r = np.where(np.isnan(rho), np.nan, pearson_within(values, scores, stratum))
    centre = np.arctanh(rho.clip(-1 + 1e-15, 1 - 1e-15))
    margin = Z95 * np.sqrt(ratio(np.asarray(_SPEARMAN_VARIANCE * inflation), free - 3))
    table = {"n": n, "rho": rho, "low": np.tanh(centre - margin), "high": np.tanh(centre + margin)}
    p = _p(rho, free, inflation)
    table |= {"p": p, "q": adjusted(p), "pearson_r": r, "pearson_p": _p(r, free, inflation)}
    return pd.DataFrame(table, index=rows.index)


def pearson_within(first: np.ndarray, second: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Of each row of `first` with `second`, where both are known, about each stratum's means."""
    known, member = np.isfinite(first) & np.isfinite(second), _indicators(stratum)
    sizes = np.maximum(known @ member, 1)

    def centred(side: np.ndarray) -> np.ndarray:
        side = np.where(known, side, 0)
        left = np.where(known, side - (side @ member / sizes) @ member.T, 0)
        return np.where(np.abs(left) > 1e-12 * np.abs(side), left, 0)  # Rounding is no variation.

    x, y = centred(first), centred(second)
    spread = np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
    return ratio((x * y).sum(axis=1), spread).clip(-1, 1)


def _indicators(stratum: np.ndarray) -> sparse.csr_array:
    code = np.unique(stratum, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(code)), (np.arange(len(code)), code)))


def _p(r: np.ndarray, n: np.ndarray, inflation: np.ndarray | float) -> np.ndarray:
    freedom = np.maximum(n - 2, 1)
    error = np.sqrt(inflation * np.maximum(1 - r * r, 1e-300) / freedom)
    return 2 * stdtr(freedom, -np.abs(r) / error)
