"""The numbers of a pathology report, from a specimen's lanes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import shapely

from pylorus.slides.lesion.omissions import omissions
from pylorus.slides.lesion.specimen import Lane, Run, Specimen, merged

# Tumour this close along the strips, on one strip or on neighbours, is one focus.
_SAME_FOCUS_MM = 2.0
#: Tumour nearer than this to a strip's end is at the margin.
AT_MARGIN_MM = 0.05


@dataclass(frozen=True)
class Measures:
    """None means that it does not apply or cannot be known."""

    length_mm: float | None = None  # first to last tumour, on the strip where that is longest
    width_mm: float | None = None
    area_mm2: float | None = None
    extent_mm: float | None = None  # along the strips, over all of them as they are laid out
    main_subtype: str | None = None
    foci: int | None = None
    first_strip: int | None = None
    last_strip: int | None = None
    left_margin_mm: float | None = None
    right_margin_mm: float | None = None
    reaches_first_strip: bool | None = None
    reaches_last_strip: bool | None = None
    depth_um: float | None = None
    vertical_margin_um: float | None = None
    horizontal_margin: Literal["involved", "free"] | None = None
    complete: bool = True  # if not, the lesion may be larger and its margins narrower


def measure(specimen: Specimen) -> Measures:
    complete = not omissions(specimen)
    known: dict[str, Any] = {"complete": complete, **_line_measures(specimen.lanes)}
    involved = [lane for lane in specimen.lanes if lane.tumour]
    if specimen.classes.unclear and not involved:
        return Measures(**known)
    ends = _has_tumour(specimen.lanes[0]), _has_tumour(specimen.lanes[-1])
    known |= {"reaches_first_strip": ends[0], "reaches_last_strip": ends[1]}
    if not involved:
        return Measures(0, 0, 0, 0, foci=0, **known) if complete else Measures(**known)
    starts, stops = np.transpose([tumour_span(lane) for lane in involved])
    lefts, lengths = np.transpose([(lane.left, lane.length) for lane in involved])
    left, right = _mm(starts.min()), _mm((lengths - stops).min())
    if any(ends) or min(left, right) < AT_MARGIN_MM:
        known["horizontal_margin"] = "involved"
    elif complete and None not in map(_has_tumour, specimen.lanes):
        known["horizontal_margin"] = "free"
    return Measures(
        length_mm=_mm((stops - starts).max()),
        width_mm=_mm((involved[-1].number - involved[0].number + 1) * specimen.interval),
        area_mm2=_mm(sum(covered(lane.tumour) for lane in involved) * specimen.interval),
        extent_mm=_mm((lefts + stops).max() - (lefts + starts).min()),
        main_subtype=next(iter(subtype_shares(specimen))),
        foci=len(foci(specimen)),
        first_strip=involved[0].number,
        last_strip=involved[-1].number,
        left_margin_mm=left,
        right_margin_mm=right,
        **known,
    )


def _has_tumour(lane: Lane) -> bool | None:
    """None for a strip that is missing, or of which over a third was not assessed."""
    if lane.tumour:
        return True
    return False if lane.parts and covered(lane.unassessed) <= lane.length / 3 else None


def measure_lane(lane: Lane) -> dict[str, Any]:
    start, end = tumour_span(lane) if lane.tumour else (np.nan, np.nan)
    return {
        "strip": lane.number,
        "slide": lane.slides or None,
        "strip_length_mm": _mm(lane.length) if lane.parts else None,
        "tumour_mm": None if _has_tumour(lane) is None else _mm(covered(lane.tumour)),
        "left_margin_mm": _mm(start),
        "right_margin_mm": _mm(lane.length - end),
        "subtypes": ", ".join(name for name, _ in (+lane.tumour_cells).most_common()) or None,
        **_line_measures([lane]),
    }


def subtype_shares(specimen: Specimen) -> dict[str, float]:
    """Of the tumour's area on the cut faces, largest first."""
    cells = sum((lane.tumour_cells for lane in specimen.lanes), Counter[str]())
    return {name: count / cells.total() for name, count in cells.most_common()}


def foci(specimen: Specimen) -> list[tuple[float, float]]:
    """The length and width of each separate patch, measured as the lesion's are, largest first."""
    reach = _SAME_FOCUS_MM / 2
    # A missing strip does not part the tumour on its two sides.
    lanes = [lane for lane in specimen.lanes if lane.parts]
    runs = [(row, lane, run) for row, lane in enumerate(lanes) for run in lane.tumour]
    boxes = [
        shapely.box(lane.left + run.start - reach, row, lane.left + run.end + reach, row + 1)
        for row, lane, run in runs
    ]
    centres, sizes = shapely.STRtree(shapely.centroid(boxes)), []
    for patch in sorted(shapely.get_parts(shapely.union_all(boxes)), key=lambda patch: -patch.area):
        own: dict[int, list[float]] = defaultdict(list)
        for _, lane, run in (runs[index] for index in centres.query(patch, "contains")):
            own[lane.number] += run.start, run.end
        length = max(max(edges) - min(edges) for edges in own.values())
        sizes.append((_mm(length), _mm((max(own) - min(own) + 1) * specimen.interval)))
    return sizes


def tumour_span(lane: Lane) -> tuple[float, float]:
    return min(run.start for run in lane.tumour), max(run.end for run in lane.tumour)


def covered(runs: Sequence[Run]) -> float:
    return sum(run.end - run.start for run in merged(runs))


def _line_measures(lanes: Sequence[Lane]) -> dict[str, int | None]:
    def lengths(kind: str) -> list[int]:
        return [
            round(line.microns) for lane in lanes for line, _ in lane.lines if line.kind == kind
        ]

    return {
        "depth_um": max(lengths("depth"), default=None),
        "vertical_margin_um": min(lengths("vertical margin"), default=None),
    }


def _mm(value: float) -> float:
    return round(float(value), 2)


def segments(specimen: Specimen) -> list[dict[str, Any]]:
    """All that the map draws, in mm from each strip's left end, which lies at `left_mm`."""
    return [
        {"strip": lane.number, "left_mm": _mm(lane.left), "class": run.name or "tissue"}
        | {"is_tumour": run.name in specimen.classes.tumour}
        | {"start_mm": _mm(run.start), "end_mm": _mm(run.end)}
        for lane in specimen.lanes
        for run in [*lane.tissue, *lane.tumour, *lane.other, *lane.unassessed]
    ]
