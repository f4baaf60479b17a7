"""Standardised columns, and linear models of them.

A model is stored as plain arrays, so scikit-learn fits these and NumPy applies them.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Scaler:
    centre: np.ndarray
    #: One over the spread. It is zero for a column that never varied, which must then say nothing.
    scale: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, floor: float = 0) -> Self:
        from sklearn.preprocessing import StandardScaler

        if not values.size:
            return cls(*np.zeros((2, values.shape[1])))
        fitted = StandardScaler()
        with np.errstate(invalid="ignore", divide="ignore"):  # A column may have no value at all.
            for start in range(0, len(values), _ROWS_AT_ONCE):
                part = values[start : start + _ROWS_AT_ONCE]
                fitted.partial_fit(np.where(np.isfinite(part), part, np.nan))
        return cls.of(np.nan_to_num(fitted.mean_), np.nan_to_num(fitted.var_), floor)

    @classmethod
    def of(cls, centre: np.ndarray, variance: np.ndarray, floor: float = 0) -> Self:
        """Adding `floor` times the mean variance keeps a rarely active feature from being blown up."""
        spread = np.sqrt(variance + floor * variance.mean())
        varies = spread > 1e-6 * np.abs(centre) + 1e-12
        return cls(centre, np.divide(1, spread, where=varies, out=np.zeros_like(spread)))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """A missing value counts as a typical one."""
        scaled = np.subtract(values, self.centre, dtype=np.result_type(values, np.float32))
        scaled[~np.isfinite(scaled)] = 0
        scaled *= self.scale
        return scaled


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray
    offsets: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values @ self.weights + self.offsets

    def after(self, scaler: Scaler) -> Self:
        """The same model, of the columns as they were before `scaler`."""
        weights = scaler.scale[:, None] * self.weights
        return type(self)(weights, self.offsets - scaler.centre @ weights)

    def times(self, slope: float | np.ndarray, offsets: float | np.ndarray = 0) -> Self:
        return type(self)(slope * self.weights, slope * self.offsets + offsets)


def fit_logistic(values: np.ndarray, labels: np.ndarray, **settings: Any) -> Linear:
    """A column for each class; of two, the first is zero. The settings are scikit-learn's.

    Where the penalty must be chosen, `fit_ridge` does that far faster, and for survival too.
    """
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(max_iter=1000, **settings).fit(values, labels)
    linear = Linear(model.coef_.T.astype(float), model.intercept_.astype(float))
    return linear.times(np.array([0, 1])) if len(linear.offsets) == 1 else linear
