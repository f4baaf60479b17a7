"""Two groups' survival: curves with numbers at risk, medians and the log-rank test."""

from math import isnan
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pylorus.report.page import Block, Plot, Table, Text
from pylorus.report.style import FULL, colour, legend, line_style, new_figure, short
from pylorus.report.wording import number, p_phrase
from pylorus.stats.estimate import Estimate
from pylorus.stats.survival import KaplanMeier, kaplan_meier, log_rank

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def survival_groups(
    follow_up: pd.DataFrame,
    high: np.ndarray,
    title: str,
    time_name: str,
    cut: str,
    stratum: np.ndarray | None = None,
    inflation: float = 1,
) -> tuple[list[Block], dict[str, Any]]:
    """`follow_up` has time and event for each patient; `cut` says how the groups were made."""
    if high.all() or not high.any():
        return [
            Text(f"{cut} All patients fall in one group, so there are no curves.", "warning")
        ], {}
    time, event = follow_up["time"].to_numpy(float), follow_up["event"].to_numpy(bool)
    sides = {"low": ~high, "high": high}
    curves = {name: kaplan_meier(time[side], event[side]) for name, side in sides.items()}
    test = log_rank(time, event, high, stratum, inflation)
    figure, ticks = _figure(curves, title, time_name, test.p)
    groups = {
        name: {
            "patients": int(curve.at_risk[0]),
            "events": int(curve.events.sum()),
            "median": curve.median,
            "at_risk": {f"{tick:g}": int(curve.at_risk_at(tick)) for tick in ticks},
        }
        for name, curve in curves.items()
    }
    rows = [
        (
            name.capitalize(),
            group["patients"],
            group["events"],
            expected,
            _median(curves[name].median),
        )
        for (name, group), expected in zip(groups.items(), test.expected, strict=True)
    ]
    columns = ["Group", "Patients", "Events", "Expected events", f"Median {time_name}"]
    blocks: list[Block] = [
        Plot(
            f"kaplan-meier-{title}", figure, f"{cut} Bands are 95% intervals; ticks mark censoring."
        ),
        Table(pd.DataFrame(rows, columns=columns), "NR: not reached during follow-up."),
    ]
    return blocks, {"groups": groups, "log_rank": test}


def _median(median: Estimate) -> str:
    value, low, high = (
        "NR" if isnan(end) else number(end, ",.0f" if end >= 100 else ".3g")
        for end in (median.value, median.low, median.high)
    )
    return f"{value} ({low}–{high})"


def _figure(
    curves: dict[str, KaplanMeier], title: str, time_name: str, p: float
) -> tuple[Figure, np.ndarray]:
    end = max(curve.time[-1] for curve in curves.values()) or 1
    with new_figure(FULL, 3.9) as figure:
        axes, counts = figure.subplots(2, height_ratios=[6, 1])
        for index, (name, curve) in enumerate(curves.items()):
            x = np.r_[0, curve.time]
            survival, low, high = (np.r_[1, y] for y in (curve.survival, curve.low, curve.high))
            axes.fill_between(x, low, high, step="post", color=colour(index), alpha=0.12, lw=0)
            axes.step(x, survival, where="post", label=name.capitalize(), **line_style(index))
            left = curve.censored > 0
            axes.plot(
                curve.time[left], curve.survival[left], "|", color=colour(index), ms=4, mew=0.6
            )
        axes.set(xlim=(-0.03 * end, 1.03 * end), ylim=(0, 1.03), title=short(title, 70))
        axes.set(xlabel=short(time_name, 70), ylabel="Survival probability")
        axes.text(
            0.99, 0.97, f"Log-rank {p_phrase(p)}", ha="right", va="top", transform=axes.transAxes
        )
        legend(axes, "lower left")
        ticks = np.array([tick for tick in axes.get_xticks() if 0 <= tick <= end])
        axes.set_xticks(ticks)
        for index, curve in enumerate(curves.values()):
            for tick, at_risk in zip(ticks, curve.at_risk_at(ticks), strict=True):
                counts.text(
                    tick, index, f"{at_risk:,}", ha="center", va="center", color=colour(index)
                )
        counts.set(xlim=axes.get_xlim(), ylim=(1.6, -0.6), xticks=[])
        counts.set_yticks([0, 1], [name.capitalize() for name in curves])
        counts.set_title("Number at risk", fontsize=9)
        counts.spines[:].set_visible(False)
        counts.tick_params(length=0)
    return figure, ticks
