"""The charts of an association report."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pylorus.report.style import FAINT, FULL, INK, MUTED, colour, new_figure, short
from pylorus.report.wording import interval, number
from pylorus.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CROWDED = 4  # An axis this many times as wide as nine in ten of its values hides them.


def forest(series: dict[str, dict[str, Estimate]], title: str, axis: str, log: bool) -> Figure:
    """A row for each term, with a mark and its figures for each series that has the term."""
    from matplotlib.ticker import LogLocator, NullFormatter

    terms = list(dict.fromkeys(term for own in series.values() for term in own))
    with new_figure(FULL, 1.1 + len(terms) * (0.1 + 0.16 * len(series))) as figure:
        axes = figure.subplots()
        axes.axvline(int(log), color=FAINT, linewidth=1)
        places = []
        figures: list[str] = []
        for index, (name, own) in enumerate(series.items()):
            y = [terms.index(term) + 0.38 * (index - (len(series) - 1) / 2) for term in own]
            value, low, high = np.array([(e.value, e.low, e.high) for e in own.values()]).T
            axes.hlines(y, low, high, color=colour(index), linewidth=1.3)
            axes.plot(value, y, "so"[index], color=colour(index), markersize=4.5, label=name)
            places += y
            figures += map(interval, own.values())
        axes.set_yticks(range(len(terms)), [short(term, 40) for term in terms])
        axes.set(title=short(title, 60), xlabel=axis, ylim=(len(terms) - 0.4, -0.6))
        right = axes.secondary_yaxis("right")
        right.set_yticks(places, figures, fontsize=8)
        for side in (axes, right):
            side.spines[["left", "right"]].set_visible(False)
            side.tick_params(axis="y", length=0)
        if log:
            axes.set_xscale("log")
            least, most = axes.get_xlim()
            axes.set_xlim(np.clip(least, 0.005, 0.45), np.clip(most, 2.2, 200))
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most / least < 300 else (1,)))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(NullFormatter())
        if len(series) > 1:
            figure.legend(loc="outside lower center", ncols=len(series))
    return figure


def scatter(score: pd.Series, values: pd.Series) -> Figure:
    with new_figure(height=2.8) as figure:
        axes = figure.subplots()
        axes.scatter(
            values[score.index], score, s=9, alpha=0.55, lw=0, rasterized=len(score) > 3000
        )
        axes.set(xlabel=short(values.name, 45), ylabel=short(score.name, 35))
        low, high = values.quantile([0.05, 0.95])
        if 0 < _CROWDED * (high - low) < values.max() - values.min():
            width = (high - low) / 4
            axes.set_xscale("asinh", linear_width=width)
            axes.minorticks_off()
            # Matplotlib's own ticks collide near zero.
            left, right = np.arcsinh(np.divide(axes.get_xlim(), width))
            even = width * np.sinh(np.linspace(left, right, 6))
            axes.set(xticks=sorted({float(f"{at:.1g}") for at in even}), xlim=axes.get_xlim())
            axes.xaxis.set_major_formatter(lambda value, _: number(value, "g"))
            axes.set_xlabel(f"{short(values.name, 32)} (asinh scale)")
    return figure


def boxes(groups: dict[str, pd.Series], name: str, score_name: str) -> Figure:
    generator = np.random.default_rng(0)
    with new_figure(height=2.8) as figure:
        axes = figure.subplots()
        for index, values in enumerate(groups.values()):
            x = index + generator.uniform(-0.2, 0.2, len(values))
            axes.scatter(
                x, values, s=7, alpha=0.45, lw=0, color=colour(0), rasterized=len(x) > 3000
            )
        line = {"color": MUTED, "linewidth": 0.9}
        axes.boxplot(
            list(groups.values()),
            positions=range(len(groups)),
            widths=0.55,
            showfliers=False,
            showcaps=False,
            boxprops=line,
            whiskerprops=line,
            medianprops={"color": INK, "linewidth": 1.5},
        )
        crowded = len(groups) * max(4, *map(len, groups)) > 36
        labels = [
            short(level, 14) + f"\nn = {len(own)}" * (not crowded) for level, own in groups.items()
        ]
        axes.set_xticks(range(len(groups)), labels, rotation=90 * crowded, fontsize=8 - crowded)
        axes.set(xlabel=short(name, 45), ylabel=short(score_name, 35))
    return figure


def enrichment(top: pd.DataFrame, title: str) -> Figure:
    with new_figure(FULL, 0.9 + 0.3 * len(top)) as figure:
        axes = figure.subplots()
        colours = [colour(0) if q < 0.05 else FAINT for q in top["q"]]
        axes.barh(range(len(top)), -np.log10(top["q"].clip(1e-300)), 0.65, color=colours)
        axes.axvline(-np.log10(0.05), color=MUTED, linewidth=0.8, linestyle=":")
        axes.set_yticks(range(len(top)), [short(name, 58) for name in top["gene_set"]], fontsize=8)
        axes.set(title=title, xlabel="−log10 q", ylim=(len(top) - 0.4, -0.6))
        axes.tick_params(axis="y", length=0)
    return figure
