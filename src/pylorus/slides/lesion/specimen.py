"""A specimen put back together: its strips straightened and laid side by side.

On the map, x runs along the strips from the leftmost end and y down from the first strip, in mm.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pylorus.core.errors import InputError, listing
from pylorus.slides.lesion.classes import Classes
from pylorus.slides.lesion.placements import MOST_STRIPS, Placement, Slot
from pylorus.slides.lesion.section import UNASSESSED, Line, Section
from pylorus.slides.strips import CELL_MM, Piece, Strip

_SLICE_MM = 0.1
_LINE_REACH_MM = 1.0


class Run(NamedTuple):
    """A stretch of a strip, in mm from its left end."""

    name: str
    start: float
    end: float


class Part(NamedTuple):
    """The share of a lane that is on one slide."""

    placement: Placement
    section: Section
    strip: Strip
    start: float


@dataclass(frozen=True)
class Lane:
    """One numbered strip. With no `parts`, it is missing."""

    number: int
    parts: Sequence[Part] = ()
    left: float = 0
    tumour: Sequence[Run] = ()  # wherever the class lies at any depth, so two may overlap
    other: Sequence[Run] = ()  # the commonest of the remaining classes
    unassessed: Sequence[Run] = ()
    tumour_cells: Counter[str] = field(default_factory=Counter)  # area on the cut face
    lines: Sequence[tuple[Line, float]] = ()

    @property
    def length(self) -> float:
        return self.parts[-1].start + self.parts[-1].strip.length if self.parts else 0

    @property
    def tissue(self) -> list[Run]:
        spans = ((part.start, span) for part in self.parts for span in part.strip.spans)
        return merged([Run("", at + start, at + end) for at, (start, end) in spans])

    @property
    def slides(self) -> str:
        return " + ".join(dict.fromkeys(part.placement.slide for part in self.parts))


@dataclass(frozen=True)
class Specimen:
    name: str
    slots: Sequence[Slot]
    lanes: Sequence[Lane]
    classes: Classes
    interval: float
    corrected: bool
    unplaced: Sequence[str] = ()  # lost slides that may belong to any specimen

    @property
    def sections(self) -> list[Section]:
        return [slot.section for slot in self.slots if slot.section]

    @property
    def length(self) -> float:
        return max(lane.left + lane.length for lane in self.lanes)

    def spare_pieces(self, section: Section) -> list[Piece]:
        """The slide's tissue that is in no strip."""
        parts = [part for lane in self.lanes for part in lane.parts if part.section is section]
        used = {number for part in parts for number in part.placement.pieces}
        return [piece for piece in section.found.pieces if piece.number not in used]

    def y(self, lane: Lane) -> float:
        """The middle of the lane."""
        return (lane.number - self.lanes[0].number + 0.5) * self.interval


def lay_out(slots: Sequence[Slot], layout: Sequence[Placement], classes: Classes) -> list[Lane]:
    numbers = [row.strip for row in layout]
    if max(numbers) - min(numbers) >= MOST_STRIPS:
        raise InputError(
            f"Its strips run from {min(numbers)} to {max(numbers)}, and a specimen may have "
            f"{MOST_STRIPS}. Check the 'strip' and 'specimen' columns."
        )
    for (slide, piece), uses in Counter((r.slide, p) for r in layout for p in r.pieces).items():
        if uses > 1:
            raise InputError(f"The layout uses piece {piece} of {slide} twice: remove one.")
    sections = {slot.id: slot.section for slot in slots}
    lanes = [
        _lane(number, _parts([row for row in layout if row.strip == number], sections), classes)
        for number in range(min(numbers), max(numbers) + 1)
    ]
    if not any(lane.parts for lane in lanes):
        raise InputError("None of its slides could be placed.")
    leftmost = min(lane.left for lane in lanes if lane.parts)
    return [replace(lane, left=lane.left - leftmost) if lane.parts else lane for lane in lanes]


def merged(runs: Sequence[Run], within: float = 0) -> list[Run]:
    """Runs that overlap, or nearly do, as one."""
    joined: list[Run] = []
    for run in sorted(runs, key=lambda run: run.start):
        if joined and run.start <= joined[-1].end + within:
            joined[-1] = joined[-1]._replace(end=max(run.end, joined[-1].end))
        else:
            joined.append(run)
    return joined


def _parts(rows: list[Placement], sections: dict[str, Section | None]) -> list[Part]:
    parts, start = [], 0.0
    for row in rows:
        if row.pieces and row.slide not in sections:
            raise InputError(
                f"The layout names the slide '{row.slide}'. It has: {listing(sections)}."
            )
        if not row.pieces or (section := sections[row.slide]) is None:
            continue
        found = {piece.number: piece for piece in section.found.pieces}
        if absent := set(row.pieces) - set(found):
            raise InputError(
                f"The layout names piece {min(absent)} of {row.slide}, which has 1 to {len(found)}."
            )
        strip = Strip.of([found[number] for number in row.pieces], row.close_gaps)
        parts.append(Part(row, section, strip.reversed() if row.reverse else strip, start))
        start += strip.length
    return parts


def _lane(number: int, parts: list[Part], classes: Classes) -> Lane:
    if not parts:
        return Lane(number)
    index = {name.casefold(): position for position, name in enumerate(classes.names)}
    places, kinds, lines = [], [], []
    for _, section, strip, start in parts:
        cells, along = strip.tissue()
        shared = np.array([*(index[name.casefold()] for name in section.classes), -2, -1])
        places.append(start + along)
        kinds.append(shared[section.labels[cells]])
        lines += [(line, start + along[cell]) for line, cell in _lines_on(section, strip)]
    along, labels = np.concatenate(places), np.concatenate(kinds)
    lane = Lane(number, parts)
    tumours = {name: along[labels == label] for label, name in enumerate(classes.tumour)}
    other, unassessed = _commonest(along, labels, classes, lane.length)
    return replace(
        lane,
        left=parts[0].placement.offset_mm - lane.length / 2,
        tumour=[run for name, at in tumours.items() for run in _runs(name, at, lane.length)],
        other=other,
        unassessed=unassessed,
        tumour_cells=Counter({name: len(at) for name, at in tumours.items()}),
        lines=lines,
    )


def _runs(name: str, along: np.ndarray, length: float) -> list[Run]:
    along = np.sort(along)
    groups = np.split(along, np.flatnonzero(np.diff(along) > _SLICE_MM) + 1) if len(along) else []
    return [
        Run(name, max(0, at[0] - CELL_MM / 2), min(length, at[-1] + CELL_MM / 2)) for at in groups
    ]


def _commonest(
    along: np.ndarray, labels: np.ndarray, classes: Classes, length: float
) -> tuple[list[Run], list[Run]]:
    """Runs of the commonest class that is not tumour, and of slices that were not assessed."""
    slices = (along / _SLICE_MM).astype(int)
    counts = np.zeros((slices.max() + 1, len(classes.names) + 2), int)
    np.add.at(counts, (slices, labels), 1)
    # The mucosa alone may be a third of the depth, and could hold the whole tumour.
    is_unassessed = counts[:, UNASSESSED] > counts.sum(1) / 3
    others = np.column_stack([np.zeros(len(counts)), counts[:, len(classes.tumour) : -2]])
    winners = np.where(is_unassessed, -1, others.argmax(1))
    other, unassessed, start = [], [], 0.0
    for winner, group in groupby(winners):
        end = min(length, start + len(list(group)) * _SLICE_MM)
        if winner > 0:
            other.append(Run(classes.other[winner - 1], start, end))
        elif winner < 0 and end - start > _SLICE_MM / 2:  # not the sliver at a strip's end
            unassessed.append(Run("not assessed", start, end))
        start = end
    return other, unassessed


def _lines_on(section: Section, strip: Strip) -> list[tuple[Line, int]]:
    """The measuring lines that are nearer this strip than any other tissue, each with a cell."""
    found = []
    for line in section.lines:
        if line.kind in (None, "cut"):
            continue
        middle = line.points.mean(0)
        away = {p.number: np.hypot(*(p.points - middle).T) for p in section.found.pieces}
        own = np.concatenate([away[piece.number] for piece in strip.pieces])
        if own.min() <= min(_LINE_REACH_MM, *(each.min() for each in away.values())):
            found.append((line, int(own.argmin())))
    return found
