"""How much each head counts, judged by its scores on the inner folds.

There are two ways, because they answer different questions. Heads on the same evidence are
alternatives, and are averaged. Heads on different evidence add to one another, and are stacked.
Each gives a member for each head, and the offsets to add to their sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from pylorus.learn.calibration import Observed
from pylorus.learn.cases import Cases
from pylorus.learn.ensemble.evidence import Head, Inner
from pylorus.learn.ensemble.linear_heads import LinearHead
from pylorus.learn.folds import held_out_sites

Weighed = tuple[list["Member"], np.ndarray]

_DRAWS = 500
_TEMPER = 0.25  # Inner scores are noisier than their likelihood admits.
_TEMPER_BY_SITE = 0.1  # The head that suits a few held-out sites may not suit the next.
_SMALLEST_WEIGHT = 0.05
_PRIOR = 2.0  # Draws stacked weights towards equal shares, which matters only in small cohorts.


@dataclass(frozen=True)
class Member:
    head: Head
    weight: float
    #: Calibrates the head's scores.
    slope: float
    #: What stands in for the scores of a case that lacks the head's evidence.
    centre: np.ndarray

    def contribution(self, scores: np.ndarray) -> np.ndarray:
        return self.weight * self.slope * np.nan_to_num(scores - self.centre)


def average(heads: Sequence[Head], held_out: np.ndarray, cases: Cases, inner: Inner) -> Weighed:
    """Pseudo-Bayesian model averaging, bootstrapped over patients (Yao et al. 2018).

    With few positives the best head is often best by luck, and this shares the weight accordingly.
    Where sites are held out, the weights stay nearer to an equal share for each kind of head.
    """
    observed = Observed.of(cases)
    members, alone = [], []
    for member, scores in zip(_calibrated(heads, held_out, observed, inner), held_out, strict=True):
        if isinstance(member.head, LinearHead):
            # A ridge's slope is 1 in theory, and an estimate from few cases is noisy.
            member = replace(member, slope=member.slope**0.5)
        members.append(member)
        alone.append((own := member.contribution(scores)) + observed.offsets(own))
    _, person = np.unique(cases.patients, return_inverse=True)
    totals = np.stack([np.bincount(person, observed.losses(each)) for each in alone], axis=1)
    losses = totals / np.bincount(person)[:, None]
    draws = np.random.default_rng(0).dirichlet(np.ones(len(losses)), _DRAWS) * len(losses)
    if held_out_sites(cases, inner) is None:
        support = -_TEMPER * draws @ losses
    else:
        kinds = [type(head) for head in heads]
        support = -_TEMPER_BY_SITE * draws @ losses - np.log([kinds.count(k) for k in kinds])
    weights = softmax(support, axis=1).mean(axis=0)
    weights[weights < min(_SMALLEST_WEIGHT, weights.max())] = 0
    return _weighed(members, weights / weights.sum(), held_out, observed)


def stack(heads: Sequence[Head], held_out: np.ndarray, cases: Cases, inner: Inner) -> Weighed:
    """The likeliest weights that are not negative."""
    observed = Observed.of(cases)
    members = _calibrated(heads, held_out, observed, inner)
    alone = np.array([each.contribution(s) for each, s in zip(members, held_out, strict=True)])
    count, _, width = alone.shape

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = parameters[:count], parameters[count:]
        total, away = np.tensordot(weights, alone, 1) + offsets, weights - 1 / count
        error = observed.gradient(total)
        gradient = np.r_[np.tensordot(alone, error) + 2 * _PRIOR * away, error.sum(axis=0)]
        return observed.losses(total).sum() + _PRIOR * away @ away, gradient

    start = np.r_[np.full(count, 1 / count), np.zeros(width)]
    bounds = [(0, None)] * count + [(None, None)] * width
    best = minimize(loss, start, jac=True, bounds=bounds).x if count > 1 else start
    return _weighed(members, best[:count], held_out, observed)


def _calibrated(
    heads: Sequence[Head], held_out: np.ndarray, observed: Observed, inner: Inner
) -> list[Member]:
    members = []
    for head, scores in zip(heads, held_out, strict=True):
        known = np.isfinite(scores).all(axis=1)
        slope = observed.subset(known).slope(scores[known], [fold[known] for fold in inner])
        members.append(Member(head, 1, slope, scores[known].mean(axis=0)))
    return members


def _weighed(
    members: Sequence[Member], weights: np.ndarray, held_out: np.ndarray, observed: Observed
) -> Weighed:
    members = [replace(m, weight=float(w)) for m, w in zip(members, weights, strict=True)]
    total = np.sum([m.contribution(s) for m, s in zip(members, held_out, strict=True)], axis=0)
    return members, observed.offsets(total)
