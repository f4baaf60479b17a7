"""Where each strip lay: assumed at first, then the user's to correct."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field

from pylorus.core.settings import Frozen
from pylorus.slides.lesion.section import Section

MOST_STRIPS = 200


class Placement(Frozen):
    """One row. Rows that share a strip number lie end to end; one with no pieces is missing."""

    specimen: str
    strip: int = Field(ge=0, le=100_000)
    slide: str = ""
    pieces: tuple[int, ...] = ()
    reverse: bool = False
    offset_mm: float = Field(default=0, ge=-500, le=500)
    close_gaps: bool = False

    @property
    def tissue(self) -> tuple[str, tuple[int, ...]]:
        return self.slide, self.pieces


class Slot(NamedTuple):
    """A slide's place in its series. It has no `section` if it could not be read."""

    id: str
    first_strip: int | None
    section: Section | None


def assume_layout(specimen: str, slots: Sequence[Slot]) -> list[Placement]:
    """Slides in the table's order unless all have strip numbers; strips in reading order."""
    if all(slot.first_strip is not None for slot in slots):
        slots = sorted(slots, key=lambda slot: slot.first_strip or 0)
    placed: list[Placement] = []
    for slot in slots:
        following = placed[-1].strip + 1 if placed else 1 if slot.first_strip is None else 0
        first = max(following, slot.first_strip or 0)
        strips = slot.section.found.strips if slot.section else []
        groups = [tuple(piece.number for piece in strip.pieces) for strip in strips] or [()]
        placed += [
            Placement(specimen=specimen, strip=number, slide=slot.id, pieces=pieces)
            for number, pieces in enumerate(groups, first)
        ]
    return placed


def with_gaps(layout: Sequence[Placement]) -> list[Placement]:
    """In order, with a row for each strip that is missing, so that it can be moved but not lost."""
    numbers = {row.strip for row in layout}
    gaps = [n for n in range(min(numbers), max(numbers)) if n not in numbers]
    rows = [*layout, *(Placement(specimen=layout[0].specimen, strip=n) for n in gaps)]
    return sorted(rows, key=lambda row: row.strip)
