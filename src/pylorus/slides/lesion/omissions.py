"""The parts of a specimen that could hold tumour, and are not on its map."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from pylorus.core.errors import listing
from pylorus.slides.lesion.placements import assume_layout
from pylorus.slides.lesion.section import Section
from pylorus.slides.lesion.specimen import Specimen
from pylorus.slides.strips import CELL_MM


def omissions(specimen: Specimen) -> list[str]:
    """Each with what would settle it. While there is one, no margin is called free."""
    found = [*_slides(specimen), *_numbering(specimen)]
    if unclear := specimen.classes.unclear:
        found.append(
            f"Not counted as tumour: {listing(unclear)}. Name the tumour classes with --tumour."
        )
    for section in specimen.sections:
        found += _tumour_off_the_strips(specimen, section)
    return found


def strips_named(numbers: Sequence[int]) -> str:
    return f"strip{'s' * (len(numbers) > 1)} {listing(numbers, 12)}"


def _slides(specimen: Specimen) -> Iterator[str]:
    if failed := [slot.id for slot in specimen.slots if slot.section is None]:
        yield (
            f"{listing(failed)} could not be used, so the lesion may be larger than shown. A lost "
            "slide counts as one strip unless the 'strip' column or the layout numbers the next."
        )
    if bare := [each.files.id for each in specimen.sections if each.files.is_unassessed]:
        yield (
            f"No annotation is paired with {listing(bare)}, so the lesion may be larger than "
            "shown. Give each slide its annotation file, or name those without tumour with "
            "--tumour-free."
        )
    if specimen.unplaced:
        yield f"{listing(specimen.unplaced)} could not be used, and may belong to this specimen."


def _numbering(specimen: Specimen) -> Iterator[str]:
    """By the table as well as the layout: to move strips does not find a missing slide."""
    slots, assumed = specimen.slots, assume_layout(specimen.name, specimen.slots)
    empty = [lane.number for lane in specimen.lanes if not lane.parts]
    skipped = [n for a, b in pairwise(assumed) for n in range(a.strip + 1, b.strip)]
    if empty and all(slot.section for slot in slots):
        yield (
            f"No tissue was found for {strips_named(empty)}: a slide is missing, or two strips "
            "touch."
        )
    elif skipped and not empty:
        yield (
            f"By the table, {strips_named(skipped)} had no tissue, and the layout leaves no gap "
            "there. Unless a slide is missing, correct the table's 'strip' column."
        )
    if (first := max(assumed[0].strip, specimen.lanes[0].number)) > 1:
        yield f"The series starts at strip {first}: earlier slides may be missing."
    if all(slot.first_strip is None for slot in slots):
        for before, after in pairwise(slot.id for slot in slots):
            if _step_between(before, after) not in (None, 1):
                yield (
                    f"{after} follows {before}: a slide may be missing or out of order. "
                    "Give each slide's first strip in a 'strip' column."
                )


def _step_between(before: str, after: str) -> int | None:
    """Between two names that differ in one number alone."""
    if re.split(r"\d+", before) != re.split(r"\d+", after):
        return None
    pairs = zip(re.findall(r"\d+", before), re.findall(r"\d+", after), strict=True)
    steps = [int(second) - int(first) for first, second in pairs if first != second]
    return steps[0] if len(steps) == 1 else None


def _tumour_off_the_strips(specimen: Specimen, section: Section) -> Iterator[str]:
    name, tumour = section.files.id, section.shows(specimen.classes.tumour)
    if lost := [p.number for p in specimen.spare_pieces(section) if tumour[p.cells].any()]:
        yield f"{name} has tumour on tissue that is in no strip. Add piece {listing(lost)} to the layout."
    count, patches = cv2.connectedComponents(tumour.view(np.uint8))
    on_tissue = np.concatenate([[0], *(patches[piece.cells] for piece in section.found.pieces)])
    if len(np.unique(on_tissue)) < count:
        yield f"{name} has tumour marked where no tissue was found. That is not on the map."
    if marks := [mark for mark in section.marks if specimen.classes.is_tumour(mark.name)]:
        cells = (np.concatenate([mark.points for mark in marks]) / CELL_MM).astype(int)
        columns, rows = np.minimum(cells, np.array(tumour.shape[::-1]) - 1).T
        if not tumour[rows, columns].all():
            yield (
                f"{name} has tumour marked by a line or a point, which has no area and is not on "
                "the map. Draw a closed outline around it."
            )
