"""Heads on a table of numbers: the paper's SVM, LASSO and ridge. Each is a few plain arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pylorus.learn.ridge import Linear, fit_ridge

Inner = Sequence[np.ndarray]

# As multiples of the penalty that just leaves every coefficient zero.
_LASSO_PENALTIES = np.geomspace(0.9, 0.02, 12)


@dataclass(frozen=True)
class TableHead:
    centre: np.ndarray
    #: One over the spread; zero for a column that is not used.
    scale: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    #: Present where long tails are drawn in, as radiomics features span many decades.
    tamed: np.ndarray | None = None
    #: SVM only: the principal axes, and the training cases on them, times the kernel's gamma.
    axes: np.ndarray | None = None
    support: np.ndarray | None = None

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return _standardised(values, self.centre, self.scale)

    def scores(self, values: np.ndarray) -> np.ndarray:
        inputs = self.standardised(values)
        if self.tamed is not None:
            inputs = np.arcsinh(inputs)
        if self.support is not None:
            inputs = np.tanh(inputs @ self.axes @ self.support.T)
        return inputs @ self.weights + self.offsets

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in vars(self).items() if values is not None}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(**arrays)


def ridge_head(
    values: np.ndarray, truth: np.ndarray, groups: np.ndarray, inner: Inner, tame: bool
) -> tuple[TableHead, np.ndarray]:
    """A head, and the inner held-out scores. `truth` is one-hot, here and below."""
    centre, scale = _scaling(values)
    if tame:
        low, centre, high = np.percentile(
            np.where(np.isnan(values), centre, values), [25, 50, 75], 0
        )
        # A feature that is nearly always the same has no quartile range.
        scale = scale / np.maximum((high - low) * scale, 0.05)
    inputs = _standardised(values, centre, scale)
    linear, held_out = fit_ridge([np.arcsinh(inputs) if tame else inputs], truth, groups, inner)
    tamed = np.ones(1) if tame else None
    return TableHead(centre, scale, linear.weights, linear.offsets, tamed), held_out


def svm_head(
    values: np.ndarray, truth: np.ndarray, inner: Inner, components: int
) -> tuple[TableHead, np.ndarray]:
    from sklearn.decomposition import PCA
    from sklearn.svm import SVC

    def fit(rows: np.ndarray) -> TableHead:
        centre, scale = _scaling(values[rows])
        inputs = _standardised(values[rows], centre, scale)
        axes = PCA(min(components, *inputs.shape), random_state=0).fit(inputs).components_.T
        points = inputs @ axes

        def separate(member: np.ndarray) -> tuple[np.ndarray, float]:
            machine = SVC(kernel="sigmoid", gamma="auto", class_weight="balanced")
            machine.fit(points, member)
            pulls = np.bincount(machine.support_, machine.dual_coef_[0], len(points))
            return pulls, machine.intercept_[0]

        linear = _each_against_the_rest(separate, truth[rows], len(points))
        used = linear.weights.any(axis=1)
        support = points[used] / points.shape[1]
        return TableHead(centre, scale, linear.weights[used], linear.offsets, None, axes, support)

    return fit(np.ones(len(values), bool)), _held_out(fit, values, truth, inner)


def lasso_head(values: np.ndarray, truth: np.ndarray, inner: Inner) -> tuple[TableHead, np.ndarray]:
    """L1 logistic regression, as sparse as it can be within one standard error of the best."""
    from sklearn.linear_model import LogisticRegression

    def at(penalty: float) -> Callable[[np.ndarray], TableHead]:
        def fit(rows: np.ndarray) -> TableHead:
            centre, scale = _scaling(values[rows])
            inputs = _standardised(values[rows], centre, scale)

            def separate(member: np.ndarray) -> tuple[np.ndarray, float]:
                emptying = max(np.abs(inputs.T @ (member - member.mean())).max(), 1e-9)
                # The solver penalises the intercept too, which a large scaling makes negligible.
                model = LogisticRegression(
                    C=1 / (penalty * emptying),
                    l1_ratio=1,
                    solver="liblinear",
                    intercept_scaling=100,
                    max_iter=1000,
                    random_state=0,
                ).fit(inputs, member)
                return model.coef_[0], model.intercept_[0]

            linear = _each_against_the_rest(separate, truth[rows], inputs.shape[1])
            return TableHead(centre, scale, linear.weights, linear.offsets)

        return fit

    scores = np.array([_held_out(at(each), values, truth, inner) for each in _LASSO_PENALTIES])
    for held in inner:  # Each fold's intercepts carry the case mix of the other folds.
        shift = _log_odds(truth) - _log_odds(truth[~held])
        scores[:, held] += shift * ([0, 1] if len(shift) == 2 else 1)
    losses = np.logaddexp.reduce(scores, axis=2) - (scores * truth).sum(axis=2)
    best = losses[losses.mean(axis=1).argmin()]
    chosen = np.argmax(losses.mean(axis=1) <= best.mean() + best.std() / np.sqrt(len(best)))
    return at(_LASSO_PENALTIES[chosen])(np.ones(len(values), bool)), scores[chosen]


def _log_odds(truth: np.ndarray) -> np.ndarray:
    return np.log((truth.sum(axis=0) + 0.5) / ((1 - truth).sum(axis=0) + 0.5))


def _scaling(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.ma.masked_invalid(values)
    centre, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    varies = spread > 1e-9 * np.maximum(np.abs(centre), 1e-3)
    return centre, np.divide(1, spread, where=varies, out=np.zeros_like(spread))


def _standardised(values: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """A missing value counts as a typical one."""
    return np.where(np.isfinite(values), values - centre, 0) * scale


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
    fit: Callable[[np.ndarray], TableHead], values: np.ndarray, truth: np.ndarray, inner: Inner
) -> np.ndarray:
    scores = np.zeros(truth.shape)
    for held in inner:
        scores[held] = fit(~held).scores(values[held])
    return scores
