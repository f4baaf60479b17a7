"""A logistic model as rulers, to be read by hand."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logit

from pylorus.report import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHANCES = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99])
_CLOSEST = 7  # points between two labels on a ruler


@dataclass(frozen=True)
class Term:
    """Adds `slope * value` to the log-odds, for values from `low` to `high`."""

    name: str
    slope: float
    low: float
    high: float
    marks: dict[float, str] = field(default_factory=dict)

    @property
    def least(self) -> float:
        return min(self.slope * self.low, self.slope * self.high)

    @property
    def reach(self) -> float:
        return abs(self.slope) * (self.high - self.low)


Ruler = tuple[str, np.ndarray, list[str]]  # its name, and the place (0 to 100) of each label


def rulers(terms: Sequence[Term], intercept: float, outcome: str) -> list[Ruler]:
    from matplotlib.ticker import MaxNLocator

    def round_values(low: float, high: float, count: float) -> np.ndarray:
        values = np.asarray(MaxNLocator(max(1, int(count))).tick_values(low, high))
        return values[(values >= low) & (values <= high)]

    per_point = max(term.reach for term in terms) / 100
    tens = np.arange(0, 101, 10)
    found: list[Ruler] = [("Points", tens, [str(value) for value in tens])]
    for term in terms:
        inside = round_values(term.low, term.high, term.reach / per_point / 12)
        marks = term.marks or {value: f"{value:.3g}" for value in (term.low, term.high, *inside)}
        places = (term.slope * np.array(list(marks)) - term.least) / per_point
        found.append((term.name, places, list(marks.values())))
    most = sum(term.reach for term in terms) / per_point
    totals = round_values(0, most, 10)
    found.append(("Total points", 100 * totals / most, [f"{value:g}" for value in totals]))
    needed = (logit(_CHANCES) - intercept - sum(term.least for term in terms)) / per_point
    possible = (needed >= 0) & (needed <= most)
    labels = [f"{chance:g}" for chance in _CHANCES[possible]]
    return [*found, (f"Probability of {outcome}", 100 * needed[possible] / most, labels)]


def nomogram(terms: Sequence[Term], intercept: float, outcome: str) -> Figure:
    drawn = rulers(terms, intercept, outcome)
    with style.new_figure(style.FULL, 0.3 + 0.42 * len(drawn)) as figure:
        axes = figure.subplots()
        for row, (_, places, labels) in enumerate(drawn):
            colour = style.colour(0) if 0 < row <= len(terms) else style.INK
            axes.plot(np.sort(places), [row] * len(places), color=colour, linewidth=1)
            written: list[float] = []
            for place, label in zip(places, labels, strict=True):
                crowded = any(abs(place - other) < _CLOSEST for other in written)
                if crowded and len(written) > 1:
                    continue
                side = 1 if crowded else -1  # A short ruler has one end labelled beneath it.
                axes.plot([place] * 2, [row, row + 0.1 * side], color=colour, linewidth=1)
                axes.text(place, row + 0.3 * side, label, ha="center", va="center", fontsize=7)
                written.append(place)
        names = [style.short(name.replace("_", " "), 36) for name, _, _ in drawn]
        axes.set_yticks(range(len(drawn)), names, fontsize=8)
        axes.set(xlim=(-6, 104), ylim=(len(drawn) - 0.6, -0.6), xticks=[])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return figure
