"""Ridge regressions that try every penalty for the price of an eigendecomposition."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pylorus.learn.linear import Linear, Scaler
from pylorus.learn.site_shifts import site_shifts

# In units of the number of cases, as each block of columns is scaled to a total variance of one.
_PENALTIES = np.logspace(-5, 1, 25)
# The cost of a score's variance between sites, where that of its squared error is one.
_SITE_PENALTY = 4


def fit_ridge(
    values: np.ndarray,
    widths: Sequence[int],
    responses: np.ndarray,
    groups: np.ndarray,
    held_out: Sequence[np.ndarray],
) -> tuple[Linear, np.ndarray]:
    """The fit to all cases, and each case's score from a fit without its `held_out` mask.

    Blocks of columns weigh the same whatever their `widths`, so two covariates are not drowned by
    2,048 features. The held-out scores are exact and need no refit, so `cross_fit` is not used.
    Where cases share one of `groups`, a patient or a site, the masks choose the penalty too.
    """
    scaler, design = _standardised(values, widths)
    basis, strengths = _principal_axes(design)
    centred = responses - responses.mean(axis=0)
    projected = basis.T @ centred
    count = len(design)

    def errors(penalty: float, masks: Sequence[np.ndarray] | None) -> np.ndarray:
        """Exact held-out residuals, by mask, or leaving out one case at a time."""
        shrink = strengths / (strengths + penalty)
        residuals = centred - basis @ (shrink[:, None] * projected)
        if masks is None:
            return residuals / (1 - 1 / count - basis**2 @ shrink)[:, None]
        for group in masks:
            part = np.c_[basis[group] * np.sqrt(shrink), np.full(group.sum(), count**-0.5)]
            # The case mix of the other folds would otherwise shift this one's scores as a whole.
            others = centred[~group].mean(axis=0)
            residuals[group] = _solve_left_out(part, residuals[group]) + others
        return residuals

    tuning = None if len(set(groups)) == count else held_out
    penalty = min(_PENALTIES * count, key=lambda penalty: (errors(penalty, tuning) ** 2).sum())
    weights = design.T @ (basis @ (projected / (strengths + penalty)[:, None]))
    linear = Linear(weights, responses.mean(axis=0)).after(scaler)
    # Held-out sites shift these scores as a whole, which says nothing about the fit to all cases.
    left_out = errors(penalty, held_out)
    return linear, responses - (left_out - left_out.mean(axis=0))


def fit_ridge_across_sites(
    values: np.ndarray,
    widths: Sequence[int],
    responses: np.ndarray,
    sites: np.ndarray,
    held_out: Sequence[np.ndarray],
) -> tuple[Linear, np.ndarray]:
    """As `fit_ridge`, with a further penalty on how much the score varies between `sites`.

    The shifts between sites are estimated with the responses, so each mask needs its own fit.
    """
    scaler, design = _standardised(values, widths)
    basis, strengths = _principal_axes(design)
    points = basis * np.sqrt(strengths)  # There are never more of these columns than cases.

    def fits(kept: np.ndarray) -> np.ndarray:
        """Penalties x principal axes x responses."""
        own = points[kept] - points[kept].mean(axis=0)
        shifts = site_shifts(own, responses[kept], sites[kept])
        costs, axes = np.linalg.eigh(own.T @ own + _SITE_PENALTY * len(own) * shifts.T @ shifts)
        projected = axes.T @ (own.T @ responses[kept])
        return axes @ (projected / np.add.outer(_PENALTIES * len(design), costs)[..., None])

    scores = np.zeros((len(_PENALTIES), *responses.shape))
    losses = np.zeros(len(_PENALTIES))
    for held in held_out:
        scores[:, held] = (points[held] - points[~held].mean(axis=0)) @ fits(~held)
        # A fold's case mix shifts all its errors alike, and no penalty is to blame for that.
        losses += held.sum() * (responses[held] - scores[:, held]).var(axis=1).sum(axis=1)
    best = losses.argmin()
    on_axes = fits(np.ones(len(design), bool))[best]
    weights = design.T @ (basis @ (on_axes / np.sqrt(strengths)[:, None]))
    mean = responses.mean(axis=0)
    return Linear(weights, mean).after(scaler), scores[best] - scores[best].mean(axis=0) + mean


def _standardised(values: np.ndarray, widths: Sequence[int]) -> tuple[Scaler, np.ndarray]:
    values = values.astype(float)
    scaler = Scaler.fit(values)
    scaler = replace(scaler, scale=scaler.scale / np.sqrt(np.repeat(widths, widths)))
    return scaler, scaler(values)


def _principal_axes(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Left singular vectors and squared singular values, from the smaller Gram matrix."""
    wide = design.shape[1] >= design.shape[0]
    strengths, vectors = np.linalg.eigh(design @ design.T if wide else design.T @ design)
    kept = strengths > 1e-10 * strengths.max(initial=1)
    strengths, vectors = strengths[kept], vectors[:, kept]
    return (vectors if wide else design @ vectors / np.sqrt(strengths)), strengths


def _solve_left_out(part: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Solve (I - part partᵀ) x = residuals, on whichever side of `part` is shorter."""
    rows, columns = part.shape
    if rows <= columns:
        return np.linalg.solve(np.eye(rows) - part @ part.T, residuals)
    return residuals + part @ np.linalg.solve(np.eye(columns) - part.T @ part, part.T @ residuals)
