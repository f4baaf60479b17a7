"""Ridge, LASSO and a sigmoid-kernel SVM. Each gives a linear head of a few plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pylorus.core.errors import PylorusError
from pylorus.engine.measures import Arrays
from pylorus.learn.bags.pooling import STATISTICS, Ranked
from pylorus.learn.calibration import Observed
from pylorus.learn.ensemble.evidence import Evidence, Head, Inner, Problem, Stored
from pylorus.learn.folds import held_out_sites, held_out_together
from pylorus.learn.linear import Linear, Scaler, fit_logistic
from pylorus.learn.model import cross_fit
from pylorus.learn.ridge import fit_ridge, fit_ridge_across_sites

# As multiples of the penalty that just leaves every coefficient zero.
_LASSO_PENALTIES = np.geomspace(0.9, 0.02, 12)


@dataclass(frozen=True)
class LinearHead(Head):
    kind = "linear"
    estimator: str
    blocks: tuple[str, ...]
    linear: Linear
    scaler: Scaler | None = None
    #: Whether long tails are drawn in after scaling, as radiomics features span many decades.
    arcsinh: bool = False
    #: SVM only: the principal axes, and the training cases on them, times the kernel's gamma.
    axes: np.ndarray | None = None
    support: np.ndarray | None = None

    @property
    def name(self) -> str:
        return f"{self.estimator} on {' + '.join(self.blocks)}"

    @property
    def holds_patient_data(self) -> bool:
        return self.support is not None

    @property
    def slopes(self) -> np.ndarray:
        """Columns x scores, for each unit of the column itself."""
        return (self.linear.after(self.scaler) if self.scaler else self.linear).weights

    def scores(self, evidence: Evidence) -> np.ndarray:
        return self.of_values(evidence.joined(self.blocks))

    def of_values(self, values: np.ndarray) -> np.ndarray:
        inputs = self.scaler(values) if self.scaler else values
        if self.arcsinh:
            inputs = np.arcsinh(inputs)
        if self.support is not None:
            inputs = np.tanh(inputs @ self.axes @ self.support.T)
        return np.where(_has_evidence(values)[:, None], self.linear(inputs), np.nan)

    def influence(self, tiles: np.ndarray) -> np.ndarray:
        ranked, total = Ranked(tiles), np.zeros((len(tiles), len(self.linear.offsets)))
        for name, slopes in self._pooled_slopes(tiles.shape[1]).items():
            total += STATISTICS[name].influence(ranked, tiles) @ slopes
        return total

    def tile_scores(self, tiles: np.ndarray) -> np.ndarray | float:
        slopes = self._pooled_slopes(tiles.shape[1])
        return sum(tiles @ each for name, each in slopes.items() if name != "spread")

    def _pooled_slopes(self, width: int) -> dict[str, np.ndarray]:
        """Covariates come last, and no tile moves them."""
        slopes = self.slopes.astype(np.float32)
        named = (pair for pair in enumerate(self.blocks) if pair[1] in STATISTICS)
        return {name: slopes[place * width : (place + 1) * width] for place, name in named}

    def stored(self) -> Stored:
        kernel: Any = {} if self.support is None else {"axes": self.axes, "support": self.support}
        arrays = vars(self.linear) | (vars(self.scaler) if self.scaler else {}) | kernel
        return {"estimator": self.estimator, "blocks": self.blocks, "arcsinh": self.arcsinh}, arrays

    @classmethod
    def restore(cls, state: dict[str, Any], arrays: Arrays) -> Self:
        return cls(
            state["estimator"],
            tuple(state["blocks"]),
            Linear(arrays["weights"], arrays["offsets"]),
            Scaler(arrays["centre"], arrays["scale"]) if "centre" in arrays else None,
            state["arcsinh"],
            arrays.get("axes"),
            arrays.get("support"),
        )


@dataclass(frozen=True)
class Ridge:
    blocks: tuple[str, ...]
    long_tailed: bool = False
    #: Whether to penalise differences between sites, wherever the inner folds hold sites out.
    across_sites: bool = False

    def fit(self, problem: Problem) -> tuple[LinearHead, np.ndarray]:
        evidence, cases, inner, _ = problem
        values, observed = evidence.joined(self.blocks), Observed.of(cases)
        has = _has_evidence(values)
        if len(folds := [fold[has] for fold in inner if fold[has].any()]) < 2:
            raise PylorusError(
                "The patients who have a slide all lie in one fold. Add more of them."
            )
        values, responses = values[has], observed.subset(has).residuals()
        scaler = _by_quartiles(values) if self.long_tailed else None
        by_site = self.across_sites and held_out_sites(cases, inner) is not None
        linear, scores = (fit_ridge_across_sites if by_site else fit_ridge)(
            np.arcsinh(scaler(values)) if scaler else values,
            [evidence.blocks[name].shape[1] for name in self.blocks],
            responses,
            held_out_together(cases, inner)[has],
            folds,
        )
        # As in discriminant analysis, this turns least-squares scores into logits.
        unexplained = np.clip((responses - scores).var() / (responses.var() or 1), 0.1, 1)
        scale = 1 / (observed.response.mean(axis=0) * unexplained)
        held_out = np.full(observed.response.shape, np.nan)
        held_out[has] = scores * scale
        return LinearHead(
            "ridge", self.blocks, linear.times(scale), scaler, self.long_tailed
        ), held_out


@dataclass(frozen=True)
class Svm:
    """With a sigmoid kernel, on the first principal components."""

    blocks: tuple[str, ...]
    components: int

    def fit(self, problem: Problem) -> tuple[LinearHead, np.ndarray]:
        from sklearn.decomposition import PCA
        from sklearn.svm import SVC

        evidence, cases, inner, _ = problem
        values, truth = evidence.joined(self.blocks), Observed.of(cases).response

        def fit(kept: np.ndarray) -> LinearHead:
            inputs = (scaler := Scaler.fit(values[kept]))(values[kept])
            axes = (
                PCA(min(self.components, *inputs.shape), random_state=0).fit(inputs).components_.T
            )
            points = inputs @ axes

            def separate(member: np.ndarray) -> tuple[np.ndarray, float]:
                machine = SVC(kernel="sigmoid", gamma="auto", class_weight="balanced")
                machine.fit(points, member)
                duals = np.bincount(machine.support_, machine.dual_coef_[0], len(points))
                return duals, machine.intercept_[0]

            linear = _each_against_the_rest(separate, truth[kept], len(points))
            used = linear.weights.any(axis=1)
            linear = replace(linear, weights=linear.weights[used])
            support = points[used] / points.shape[1]
            return LinearHead("svm", self.blocks, linear, scaler, False, axes, support)

        return fit(np.ones(len(values), bool)), _held_out(fit, values, truth, inner)


@dataclass(frozen=True)
class Lasso:
    """L1 logistic regression, as sparse as it can be within one standard error of the best."""

    blocks: tuple[str, ...]

    def fit(self, problem: Problem) -> tuple[LinearHead, np.ndarray]:
        evidence, cases, inner, _ = problem
        values, observed = evidence.joined(self.blocks), Observed.of(cases)
        truth = observed.response
        fits = [partial(self._fit, values, truth, penalty) for penalty in _LASSO_PENALTIES]
        scores = np.array([_held_out(fit, values, truth, inner) for fit in fits])
        for held in inner:  # Each fold's intercepts carry the case mix of the other folds.
            shift = _log_odds(truth) - _log_odds(truth[~held])
            scores[:, held] += shift * ([0, 1] if len(shift) == 2 else 1)
        losses = np.array([observed.losses(each) for each in scores])
        best = losses[losses.mean(axis=1).argmin()]
        chosen = np.argmax(losses.mean(axis=1) <= best.mean() + best.std() / np.sqrt(len(best)))
        return fits[chosen](np.ones(len(values), bool)), scores[chosen]

    def _fit(
        self, values: np.ndarray, truth: np.ndarray, penalty: float, kept: np.ndarray
    ) -> LinearHead:
        inputs = (scaler := Scaler.fit(values[kept]))(values[kept])

        def separate(member: np.ndarray) -> tuple[np.ndarray, float]:
            emptying = max(np.abs(inputs.T @ (member - member.mean())).max(), 1e-9)
            # The solver penalises the intercept too, which a large scaling makes negligible.
            solver = {"solver": "liblinear", "intercept_scaling": 100, "random_state": 0}
            linear = fit_logistic(inputs, member, C=1 / (penalty * emptying), l1_ratio=1, **solver)
            return linear.weights[:, 1], linear.offsets[1]

        linear = _each_against_the_rest(separate, truth[kept], inputs.shape[1])
        return LinearHead("lasso", self.blocks, linear, scaler)


def _has_evidence(values: np.ndarray) -> np.ndarray:
    return ~np.isnan(values).all(axis=1) | (values.shape[1] == 0)


def _by_quartiles(values: np.ndarray) -> Scaler:
    usual = Scaler.fit(values)
    filled = np.where(np.isnan(values), usual.centre, values)
    low, median, high = np.percentile(filled, [25, 50, 75], axis=0)
    # A feature that is nearly always the same has no quartile range.
    return Scaler(median, usual.scale / np.maximum((high - low) * usual.scale, 0.05))


def _log_odds(truth: np.ndarray) -> np.ndarray:
    return np.log((truth.sum(axis=0) + 0.5) / ((1 - truth).sum(axis=0) + 0.5))


def _each_against_the_rest(
    separate: Callable[[np.ndarray], tuple[np.ndarray, float]], truth: np.ndarray, width: int
) -> Linear:
    """Of two classes, the first scores zero. So does a class that a small inner fold lacks."""
    weights, offsets = np.zeros((width, truth.shape[1])), np.zeros(truth.shape[1])
    for index in range(truth.shape[1] == 2, truth.shape[1]):
        if 0 < truth[:, index].mean() < 1:
            weights[:, index], offsets[index] = separate(truth[:, index])
    return Linear(weights, offsets)


def _held_out(
    fit: Callable[[np.ndarray], LinearHead], values: np.ndarray, truth: np.ndarray, inner: Inner
) -> np.ndarray:
    return cross_fit(inner, truth.shape[1], fit, lambda head, held: head.of_values(values[held]))[1]
