"""What a map cannot vouch for, each with what would settle it."""

from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np

from pylorus.core.errors import listing
from pylorus.slides.lesion.classes import unnamed_subtypes
from pylorus.slides.lesion.measures import Measures, covered
from pylorus.slides.lesion.omissions import omissions, strips_named
from pylorus.slides.lesion.section import Section
from pylorus.slides.lesion.specimen import Lane, Specimen
from pylorus.slides.strips import CELL_MM
from pylorus.slides.strips.chains import WIDEST_BREAK_MM, Strip, gap_between

_CURLED_DEGREES = 135
_THICKEST_MM = 4.0
_CUT = "If it is two strips, draw a line of class 'cut' between them."


def to_check(specimen: Specimen) -> list[str]:
    doubts = omissions(specimen)
    doubts += _first_strips(specimen)
    doubts += _shapes(specimen)
    for section in specimen.sections:
        doubts += _left_out(specimen, section)
    return doubts


def not_assessed(specimen: Specimen, measures: Measures) -> list[str]:
    items, sections = [], specimen.sections
    if missing := [lane.number for lane in specimen.lanes if not lane.parts]:
        items.append(f"{strips_named(missing)} (missing)")
    if skipped := round(sum(covered(lane.unassessed) for lane in specimen.lanes), 1):
        why = (
            "on which the model saw no tile"
            if sections[0].files.tiles
            else "with no annotation file"
        )
        items.append(f"{skipped:.1f} mm of strip {why}")
    if predicted := [section for section in sections if section.files.tiles]:
        if unseen := unnamed_subtypes(predicted[0].classes):
            items.append(f"tumour types for which the model has no class ({', '.join(unseen)})")
    else:
        free = [section.files.id for section in sections if section.files.is_tumour_free]
        also = f" (all of {listing(free)})" if free else ""
        items.append(f"tissue outside the outlines{also}, which is taken as free of tumour")
    lines = {"depth of invasion": measures.depth_um, "vertical margin": measures.vertical_margin_um}
    items += [f"{name} (no line drawn)" for name, value in lines.items() if value is None]
    return [*items, "lymphatic and venous invasion", "ulceration", "tissue between the sections"]


def _first_strips(specimen: Specimen) -> Iterator[str]:
    if specimen.corrected:
        return
    starts = {
        lane.parts[0].placement.slide: lane.number for lane in specimen.lanes[::-1] if lane.parts
    }
    for slot in specimen.slots:
        if slot.id in starts and slot.first_strip not in (None, starts[slot.id]):
            yield (
                f"{slot.id} should start at strip {slot.first_strip}, but the slides before it "
                f"hold more strips than that allows, so it starts at {starts[slot.id]}."
            )


def _shapes(specimen: Specimen) -> Iterator[str]:
    lanes = [lane for lane in specimen.lanes if lane.parts]
    usual = np.median([part.strip.thickness for lane in lanes for part in lane.parts])

    def pieces(lane: Lane) -> list:
        return [piece for part in lane.parts for piece in part.strip.pieces]

    if touched := [lane.number for lane in lanes if any(p.was_touching for p in pieces(lane))]:
        yield f"Tissue that touched was parted into {strips_named(touched)}: check the slide's picture."
    if broken := [
        lane.number for lane in lanes if any(_is_open(part.strip) for part in lane.parts)
    ]:
        yield (
            f"Pieces were joined in {strips_named(broken)}, and the gaps count as length. "
            "Change 'pieces' or 'close_gaps' in the layout if that is wrong."
        )
    for lane in lanes:
        thickness = max(part.strip.thickness for part in lane.parts)
        if any(piece.turn_degrees > _CURLED_DEGREES for piece in pieces(lane)):
            yield f"Strip {lane.number} is curled, and was measured along its curve. {_CUT}"
        elif any(piece.is_branched() for piece in pieces(lane)):
            yield f"Strip {lane.number} forks or closes on itself, so its length is unsure. {_CUT}"
        elif thickness > min(1.6 * usual, _THICKEST_MM):
            yield f"Strip {lane.number} is {thickness:.1f} mm thick. {_CUT}"
    for one, other in combinations([] if specimen.corrected else lanes, 2):
        if one.slides == other.slides and _in_line(one.parts[0].strip, other.parts[0].strip):
            yield (
                f"Strips {one.number} and {other.number} lie end to end. If they are one, "
                "put their pieces in one row of the layout and renumber the rest."
            )


def _is_open(strip: Strip) -> bool:
    return any(start - end > CELL_MM for (_, end), (start, _) in pairwise(strip.spans))


def _in_line(one: Strip, other: Strip) -> bool:
    orders = (one, other), (other, one)
    gaps = (gap_between(a.pieces[-1], b.pieces[0], 3 * WIDEST_BREAK_MM) for a, b in orders)
    return any(gap is not None for gap in gaps)


def _left_out(specimen: Specimen, section: Section) -> Iterator[str]:
    name = section.files.id
    tumour = section.shows(specimen.classes.tumour)
    spare = specimen.spare_pieces(section)
    if large := [p.number for p in spare if p.area > 2 and not tumour[p.cells].any()]:
        yield f"Piece {listing(large)} of {name} is in no strip. Add it to the layout unless it is debris."
    placed = {id(line) for lane in specimen.lanes for line, _ in lane.lines}
    if idle := {
        line.name for line in section.lines if line.kind != "cut" and id(line) not in placed
    }:
        yield (
            f"Lines on {name} were not used ({listing(sorted(idle))}). Each must lie on a strip "
            "and be called 'depth', 'vertical margin' or 'cut'."
        )
