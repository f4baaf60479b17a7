"""ComBat: removing the shift and stretch that each batch, such as a scanner, gives to features.

Johnson, Li and Rabinovic, Biostatistics 2007;8:118-127, with parametric priors and no covariates.
"""

import numpy as np

_ROUNDS = 30


def combat(values: np.ndarray, batches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Batches x features of offsets and gains: a harmonised value is `offset + gain * value`.

    `batches` numbers each row from 0. A feature with gaps, or constant in a batch, is left alone.
    """
    members = [values[batches == batch] for batch in range(batches.max() + 1)]
    shape = len(members), values.shape[1]
    offsets, gains = np.zeros(shape), np.ones(shape)
    usable = np.all([np.isfinite(own).all(axis=0) for own in members], axis=0)
    for own in members:
        usable[usable] = np.ptp(own[:, usable], axis=0) > 1e-9 * np.abs(own[0, usable])
    if len(members) < 2 or usable.sum() < 2:
        return offsets, gains
    members = [own[:, usable] for own in members]
    centre = np.vstack(members).mean(axis=0)
    spread = np.sqrt(sum(len(own) * own.var(axis=0) for own in members) / len(values))
    for batch, own in enumerate(members):
        shift, variance = _shrunken((own - centre) / spread)
        gains[batch, usable] = gain = variance**-0.5
        offsets[batch, usable] = centre - gain * (centre + shift * spread)
    return offsets, gains


def _shrunken(standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean and variance in one batch, drawn towards those of all its features."""
    count, means, variances = len(standard), standard.mean(axis=0), standard.var(axis=0, ddof=1)
    typical, between = variances.mean(), max(variances.var(ddof=1), 1e-12)
    shape, scale = 2 + typical**2 / between, typical + typical**3 / between
    trust = count * means.var(ddof=1)
    shift, variance = means, variances
    for _ in range(_ROUNDS):
        shift = (trust * means + variance * means.mean()) / (trust + variance)
        squares = (count - 1) * variances + count * (means - shift) ** 2
        variance = (scale + squares / 2) / (shape + count / 2 - 1)
    return shift, variance
