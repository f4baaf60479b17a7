"""The charts of a classification report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pylorus.report.style import FAINT, HALF, INK, MUTED, legend, line_style, new_figure, short
from pylorus.report.wording import number
from pylorus.stats.auc import called_positive, roc_curve
from pylorus.stats.calibration import calibration_points, net_benefit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS = 1500
_UNIT = (-0.02, 1.02)


@dataclass(frozen=True)
class Curve:
    """A model, or one class against the rest. `index` keeps its colour from chart to chart."""

    index: int
    name: str
    auc: float
    positive: np.ndarray
    score: np.ndarray
    patient: np.ndarray
    stratum: np.ndarray
    #: The score's place in its stratum, and the probability freed from its fold's case mix.
    rank: np.ndarray
    restated: np.ndarray

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        true, false = called_positive(self.positive, self.rank)
        kept = np.unique(np.linspace(0, len(true) - 1, _MOST_POINTS).round().astype(int))
        return true[kept], false[kept]


def roc(curves: Sequence[Curve], points: dict[str, tuple[float, float]]) -> Figure:
    """`points` are operating points by name, as (specificity, sensitivity)."""
    with new_figure() as figure:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1)
        for curve in curves:
            label = f"{short(curve.name)}  {number(curve.auc)}"
            x, y = roc_curve(curve.positive, curve.score, curve.stratum)
            axes.plot(x, y, label=label, **line_style(curve.index))
        for marker, (name, (specificity, sensitivity)) in zip("oD", points.items(), strict=False):
            axes.plot(1 - specificity, sensitivity, marker, color=INK, ms=5, mfc="w", label=name)
        axes.set(
            title="ROC", xlabel="1 − specificity", ylabel="Sensitivity", xlim=_UNIT, ylim=_UNIT
        )
        legend(axes, "lower right")
    return figure


def precision_recall(curves: Sequence[Curve]) -> Figure:
    with new_figure() as figure:
        axes = figure.subplots()
        if len(shares := {round(curve.positive.mean(), 2) for curve in curves}) == 1:
            axes.axhline(shares.pop(), color=FAINT, linewidth=1)
        for curve in curves:
            true, false = curve.corners()
            precision = true / (true + false)
            x, y = np.r_[0, true / true[-1]], np.r_[precision[0], precision]
            axes.step(x, y, label=short(curve.name), **line_style(curve.index))
        axes.set(title="Precision and recall", xlabel="Recall (sensitivity)", xlim=_UNIT)
        axes.set(ylabel="Precision (PPV)", ylim=_UNIT)
        legend(axes, "best")
    return figure


def calibration(curves: Sequence[Curve]) -> Figure:
    with new_figure() as figure:
        axes = figure.subplots()
        top = 0.1
        for curve in curves:
            points = calibration_points(curve.positive, curve.score, curve.patient, curve.rank)
            x, y, low, high = np.array([(x, y.value, y.low, y.high) for x, y in points]).T
            style = line_style(curve.index)
            axes.vlines(x, low, high, color=style["color"], linewidth=0.8, alpha=0.5)
            axes.plot(x, y, marker="o", markersize=3.5, label=short(curve.name), **style)
            top = max(top, x.max(), high.max())
        axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1, zorder=0)
        limits = (-0.02 * top, min(1.02, 1.1 * top))
        axes.set(title="Calibration", xlabel="Predicted probability", ylabel="Observed share")
        axes.set(xlim=limits, ylim=limits)
        legend(axes, "upper left")
    return figure


def decision(curves: Sequence[Curve], prevalence: float | None, same_label: bool) -> Figure:
    """With `same_label` the curves share one "test all" line; otherwise each class has its own."""
    share = prevalence or max(curve.positive.mean() for curve in curves)
    thresholds = np.linspace(0.001, float(np.clip(4 * share, 0.2, 0.95)), 100)
    with new_figure() as figure:
        axes = figure.subplots()
        for curve in curves:
            benefit = net_benefit(curve.positive, curve.restated, thresholds, prevalence)
            axes.plot(thresholds, benefit, label=short(curve.name), **line_style(curve.index))
        for curve in curves[:1] if same_label else curves:
            own = prevalence or curve.positive.mean()
            everyone = own - (1 - own) * thresholds / (1 - thresholds)
            colour = MUTED if same_label else line_style(curve.index)["color"]
            label = "Test all" if same_label else None
            axes.plot(thresholds, everyone, color=colour, linewidth=0.7, label=label)
        axes.axhline(0, color=INK, linewidth=0.7, linestyle=":", label="Test none")
        axes.set(title="Decision curve", xlabel="Threshold probability", ylabel="Net benefit")
        axes.set(xlim=(0, thresholds[-1]), ylim=(-0.2 * share, 1.1 * share))
        legend(axes, "upper right")
    return figure


def confusion(matrix: np.ndarray, classes: Sequence[str], title: str) -> Figure:
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-9)
    size = len(classes)
    side = HALF if size <= 6 else 6.0
    with new_figure(side, side * (0.7 if size == 2 else 0.9)) as figure:
        axes = figure.subplots()
        edges = np.arange(size + 1) - 0.5
        axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1.1, ec="white", lw=1.5)
        for (row, column), cases in np.ndenumerate(matrix) if size <= 15 else ():
            text = f"{cases:,.1f}".removesuffix(".0")
            text += f"\n{shares[row, column]:.0%}" if size <= 4 else ""
            colour = "white" if shares[row, column] > 0.6 else INK
            axes.text(column, row, text, ha="center", va="center", color=colour, in_layout=False)
        labels = [short(name, 16) for name in classes]
        crowded = max(map(len, classes)) * size > 11 * side
        axes.set_xticks(range(size), labels, rotation=90 if crowded else 0)
        axes.set_yticks(range(size), labels)
        axes.set(title=short(title, 30), xlabel="Predicted", ylabel="Truth")
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    return figure
