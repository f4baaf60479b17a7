"""What the lesion map and its overlay share: colours, shapes and the printed sheet."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, pairwise
from typing import Any

import numpy as np

from pylorus.report import style
from pylorus.report.lesion.text import headline, is_predicted
from pylorus.slides.lesion.classes import SUBTYPES, Classes
from pylorus.slides.lesion.measures import Measures
from pylorus.slides.lesion.specimen import Lane, Specimen

# Tumour is strong and everything else pale. A subtype has the same colour on every map.
_TUMOUR = "#c1272d", "#ee8a12", "#7b3294", "#1f4e9e", "#00857a", "#7a4a1d", "#e0569b", "#222222"
_OTHER = "#bfdcb4", "#b9d5ec", "#f3e6a2", "#d9c8e6", "#b5e0dc", "#e6cdb5", "#f3c9d6", "#c5c9a5"
BAND = 0.4  # half a strip's height, as a share of the interval
_LINE_INCHES, _TEXT_LEFT, _WRAP = 0.165, 1.45, 108


def lesion_colours(classes: Classes) -> dict[str, str]:
    fixed = dict(zip(SUBTYPES, _TUMOUR, strict=False))
    usual = {name: fixed[name.casefold()] for name in classes.tumour if name.casefold() in fixed}
    spare = cycle(colour for colour in _TUMOUR if colour not in usual.values())
    tumour = {name: usual.get(name) or next(spare) for name in classes.tumour}
    return tumour | dict(zip(classes.other, cycle(_OTHER), strict=False))


@contextmanager
def sheet(
    specimen: Specimen,
    measures: Measures,
    inches: tuple[float, float],
    keys: Sequence[tuple[dict[str, Any], str]],
    notes: Sequence[tuple[str, str]],
) -> Iterator[Any]:
    """A title, axes of exactly this size, a key, and notes under a rule."""
    from matplotlib.lines import Line2D

    wrapped = [(label, textwrap.wrap(text, _WRAP)) for label, text in notes]
    text_top = 0.15 + _LINE_INCHES * sum(len(lines) + 0.15 for _, lines in wrapped)
    key_rows = -(-len(keys) // (6 if sum(len(name) for _, name in keys) < 60 else 4))
    bottom = text_top + 0.75 + 0.2 * key_rows
    total = bottom + inches[1] + 1.1
    with style.new_figure(style.FULL, total) as figure:
        figure.set_layout_engine("none")

        def write(x: float, y: float, text: str, **look: Any) -> None:
            figure.text(x / style.FULL, y / total, text, va="top", **look)

        title = textwrap.shorten(f"{specimen.name}: {headline(specimen, measures)}", 100)
        source = "a model's predictions" if is_predicted(specimen) else "annotations"
        write(
            0.2,
            total - 0.15,
            title,
            size=min(12, 820 / len(title)),
            weight="bold",
        )
        write(
            0.2,
            total - 0.4,
            f"Lesion distribution map from {source}. For research, not diagnosis.",
            size=8,
            color=style.MUTED,
        )
        left = max(0.65, (style.FULL - inches[0]) / 2 - 0.5)
        yield figure.add_axes(
            (left / style.FULL, bottom / total, inches[0] / style.FULL, inches[1] / total)
        )
        if keys:
            handles = [Line2D([], [], ls="", **look) for look, _ in keys]
            names = [
                textwrap.shorten(name, 24, placeholder="…") if " " in name else name[:24]
                for _, name in keys
            ]
            figure.legend(
                handles,
                names,
                loc="lower center",
                ncols=-(-len(keys) // key_rows),
                bbox_to_anchor=(0.5, (text_top + 0.12) / total),
                columnspacing=1.2,
                handletextpad=0.3,
            )
        figure.add_artist(
            Line2D(
                [0.2 / style.FULL, 1 - 0.2 / style.FULL],
                [(text_top + 0.08) / total] * 2,
                color=style.FAINT,
                lw=0.8,
            )
        )
        for label, lines in wrapped:
            colour = _TUMOUR[0] if label == "Check" else style.INK
            write(0.2, text_top, label, size=8, weight="bold", color=colour)
            for line in lines:
                write(_TEXT_LEFT, text_top, line, size=8)
                text_top -= _LINE_INCHES
            text_top -= 0.15 * _LINE_INCHES


def tumour_boxes(specimen: Specimen, lane: Lane, band: float) -> Iterator[tuple[np.ndarray, str]]:
    """Types that lie one above another in the section share the strip's height."""
    for start, end in pairwise(sorted({edge for run in lane.tumour for edge in run[1:]})):
        names = [run.name for run in lane.tumour if run.start <= start and end <= run.end]
        levels = np.linspace(-band, band, len(names) + 1)
        for name, heights in zip(names, pairwise(levels), strict=True):
            yield strip_box(specimen, lane, start, end, heights), name


def strip_box(
    specimen: Specimen,
    lane: Lane,
    start: float,
    end: float,
    heights: tuple[float, float] = (-BAND, BAND),
) -> np.ndarray:
    top, bottom = specimen.y(lane) + specimen.interval * np.array(heights)
    left, right = lane.left + start, lane.left + end
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def fill(axes: Any, boxes: Sequence[np.ndarray], colours: Any, **look: Any) -> None:
    from matplotlib.collections import PolyCollection

    axes.add_collection(PolyCollection(boxes, facecolors=colours, **look))


def present(specimen: Specimen, kind: str) -> list[str]:
    drawn = {run.name for lane in specimen.lanes for run in getattr(lane, kind)}
    return [name for name in specimen.classes.names if name in drawn]
