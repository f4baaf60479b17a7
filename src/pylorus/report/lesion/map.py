"""The lesion distribution map."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pylorus.report import style
from pylorus.report.lesion.sheet import (
    BAND,
    fill,
    lesion_colours,
    present,
    sheet,
    strip_box,
    tumour_boxes,
)
from pylorus.report.lesion.text import is_predicted
from pylorus.slides.lesion.measures import Measures, measure_lane, tumour_span
from pylorus.slides.lesion.specimen import Specimen

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TISSUE = "#ebedef"
_LINE_MARKS = {"depth": "v", "vertical margin": "D"}


def map_figure(specimen: Specimen, measures: Measures, notes: Sequence[tuple[str, str]]) -> Figure:
    colours = lesion_colours(specimen.classes)
    width, height = specimen.length, len(specimen.lanes) * specimen.interval
    per_mm = min(5.0 / width, 5.2 / height, 0.25)
    keys = _keys(specimen, colours)
    with sheet(specimen, measures, (width * per_mm, height * per_mm), keys, notes) as axes:
        size = min(8, 58 * per_mm * specimen.interval)
        _draw_strips(axes, specimen, colours, size)
        if measures.foci:
            _draw_dimensions(axes, specimen, measures, size, 1 / per_mm)
        axes.set(xlim=(0, width), ylim=(height, 0), xlabel="mm along the strips")
        axes.set_yticks([specimen.y(lane) for lane in specimen.lanes])
        axes.set_yticklabels([lane.number for lane in specimen.lanes], fontsize=size)
        axes.set_ylabel("Strip")
        axes.tick_params(axis="y", length=0, pad=6)
        axes.spines["left"].set_visible(False)
        axes.spines["bottom"].set_position(("outward", 4))
    return axes.figure


def _draw_strips(axes: Any, specimen: Specimen, colours: Mapping[str, str], size: float) -> None:
    filled, outlined, hatched, shown = [], [], [], ""
    for lane in specimen.lanes:
        y = specimen.y(lane)
        if not lane.parts:
            axes.hlines(y, 0, specimen.length, style.MUTED, ":", lw=0.8)
            axes.text(
                specimen.length / 2,
                y,
                "missing",
                size=size,
                ha="center",
                va="center",
                color=style.MUTED,
                backgroundcolor="white",
            )
            continue
        tissue = [strip_box(specimen, lane, run.start, run.end) for run in lane.tissue]
        outlined += tissue
        filled += [(box, _TISSUE) for box in tissue]
        filled += [
            (strip_box(specimen, lane, start, end), colours[name])
            for name, start, end in lane.other
        ]
        filled += [(box, colours[name]) for box, name in tumour_boxes(specimen, lane, BAND)]
        hatched += [strip_box(specimen, lane, run.start, run.end) for run in lane.unassessed]
        for line, along in lane.lines:
            lift = (-1 if line.kind == "depth" else 1) * 0.1 * specimen.interval
            axes.plot(
                lane.left + along,
                y + lift,
                _LINE_MARKS[line.kind or ""],
                ms=0.6 * size,
                mfc="white",
                mec="black",
                mew=0.7,
                zorder=4,
            )
        arrow = "◄" if lane.parts[0].placement.reverse else "►"
        name = "" if lane.slides == shown else lane.slides
        name, shown = name if len(name) < 19 else f"{name[:7]}…{name[-10:]}", lane.slides
        axes.annotate(
            f"{arrow} {name}",
            (specimen.length, y),
            (30, 0),
            textcoords="offset points",
            size=min(size, 7),
            va="center",
            color=style.MUTED,
            annotation_clip=False,
        )
    fill(axes, hatched, "none", ec=style.MUTED, hatch="//////", lw=0, zorder=2)
    fill(axes, [box for box, _ in filled], [colour for _, colour in filled], lw=0)
    fill(axes, outlined, "none", ec=style.MUTED, lw=0.5, clip_on=False)


def _draw_dimensions(
    axes: Any, specimen: Specimen, measures: Measures, size: float, inch: float
) -> None:
    """The lesion's extent above the map, its width beside it, and each strip's two margins."""
    involved = [lane for lane in specimen.lanes if lane.tumour]
    spans = np.array([np.add(tumour_span(lane), lane.left) for lane in involved])
    x, y = specimen.length + 0.12 * inch, -0.14 * inch
    top = specimen.y(involved[0]) - specimen.interval / 2
    bottom = specimen.y(involved[-1]) + specimen.interval / 2
    rule = {"color": style.INK, "lw": 0.8, "clip_on": False}
    axes.plot([spans.min(), spans.max()], [y, y], marker="|", **rule)
    axes.text(
        (spans.min() + spans.max()) / 2,
        y - 0.05 * inch,
        f"{measures.extent_mm:.1f} mm as laid out",
        ha="center",
        va="bottom",
        size=8,
    )
    axes.plot([x, x], [top, bottom], marker="_", **rule)
    axes.text(
        x + 0.06 * inch,
        (top + bottom) / 2,
        f"{measures.width_mm:g} mm",
        rotation=270,
        va="center",
        size=8,
    )
    for lane, (start, end) in zip(involved, spans, strict=True):
        own = measure_lane(lane)  # rounded as the notes and the table are
        margins = (start, own["left_margin_mm"], -1), (end, own["right_margin_mm"], 1)
        for edge, margin, side in margins:
            fits = margin > 0.3 * inch * size / 8
            way = side if fits else -side  # a narrow margin is written over the tumour
            axes.text(
                edge + way * 0.04 * inch,
                specimen.y(lane),
                f"{max(margin, 0):.1f}",
                size=0.85 * size,
                ha="left" if way > 0 else "right",
                va="center_baseline",
                zorder=5,
                **({} if fits else {"color": "white", "weight": "bold"}),
            )


def _keys(specimen: Specimen, colours: Mapping[str, str]) -> list[tuple[dict[str, Any], str]]:
    names = present(specimen, "tumour") + present(specimen, "other")
    keys: list[tuple[dict[str, Any], str]] = [
        ({"marker": "s", "color": colours[n]}, n) for n in names
    ]
    if not is_predicted(specimen):
        keys.append(
            ({"marker": "s", "mfc": _TISSUE, "mec": style.MUTED, "mew": 0.5}, "not annotated")
        )
    if any(lane.unassessed for lane in specimen.lanes):
        slash = {"marker": (2, 2, -45), "ms": 9, "color": style.MUTED, "mew": 1}
        keys.append((slash, "not assessed"))
    for kind in sorted({line.kind or "" for lane in specimen.lanes for line, _ in lane.lines}):
        keys.append(({"marker": _LINE_MARKS[kind], "ms": 5, "mfc": "white", "mec": "black"}, kind))
    return keys
