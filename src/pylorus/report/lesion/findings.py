"""A specimen's part of the report, and its strips and classes for QuPath."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from pylorus.report.lesion.map import map_figure
from pylorus.report.lesion.overlay import overlay_figure
from pylorus.report.lesion.pictures import slide_picture, straightened
from pylorus.report.lesion.sheet import lesion_colours
from pylorus.report.lesion.text import (
    assumptions,
    headline,
    involved_margins,
    margin_statement,
    statements,
)
from pylorus.report.page import Block, Findings, Image, Plot, Section, Table, Text
from pylorus.report.style import MUTED
from pylorus.report.wording import number
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.lesion.doubts import not_assessed
from pylorus.slides.lesion.measures import Measures, measure_lane
from pylorus.slides.lesion.photograph import Overlay
from pylorus.slides.lesion.specimen import Specimen
from pylorus.slides.outlines import outline
from pylorus.slides.strips import CELL_MM

_HEADINGS = {
    "strip": "Strip",
    "slide": "Slide",
    "strip_length_mm": "Length, mm",
    "tumour_mm": "Tumour, mm",
    "left_margin_mm": "To left end, mm",
    "right_margin_mm": "To right end, mm",
    "subtypes": "Types",
    "depth_um": "Depth, µm",
    "vertical_margin_um": "Vertical margin, µm",
}


def lesion_findings(
    specimen: Specimen, measures: Measures, doubts: Sequence[str], overlay: Overlay | None
) -> Findings:
    name, colours = specimen.name, lesion_colours(specimen.classes)
    unassessed = not_assessed(specimen, measures)
    measured = statements(specimen, measures)
    notes = [
        *measured,
        ("Assumed", assumptions(specimen)),
        ("Not assessed", "; ".join(unassessed) + "."),
        *(("Check", doubt) for doubt in doubts),
    ]
    caption = (
        "Numbers on a strip are the millimetres from tumour to its ends. Arrows show its direction."
    )
    is_settled = measures.horizontal_margin == "free" and not involved_margins(specimen, measures)
    margin = margin_statement(specimen, measures)
    blocks: list[Block] = [Text(margin, "body" if is_settled else "warning")] if margin else []
    blocks += [Text(f"Check: {doubt}", "warning") for doubt in doubts]
    blocks += [
        Table(pd.DataFrame(measured, columns=["Measure", "Result"])),
        Plot(f"{name}-map", map_figure(specimen, measures, notes), caption),
    ]
    if overlay:
        blocks.append(Plot(f"{name}-overlay", overlay_figure(specimen, measures, overlay)))
    strips = pd.DataFrame([measure_lane(lane) for lane in specimen.lanes]).dropna(axis=1, how="all")
    for column in strips.filter(like="_mm"):
        strips[column] = [number(value, ".1f") for value in strips[column]]
    blocks += [
        Table(strips.rename(columns=_HEADINGS), "Strip by strip.", most=len(strips)),
        Image(
            straightened(specimen, colours),
            "The strips straightened. A tumour that jumps from side to side suggests one to reverse.",
            wide=True,
        ),
        *(
            Image(
                slide_picture(specimen, section, colours), f"{section.files.id}: strips and pieces."
            )
            for section in specimen.sections
        ),
    ]
    numbers = asdict(measures) | {"not_assessed": unassessed, "to_check": doubts}
    checks = f"; {len(doubts)} to check" if doubts else ""
    summary = f"{name}: {headline(specimen, measures)}{checks}."
    return Findings([Section(name, blocks)], {"specimens": {name: numbers}}, summary)


def write_qupath(folder: Path, specimen: Specimen) -> None:
    """For each slide: the classes on its strips, and each strip's axis with its measurements."""
    colours = lesion_colours(specimen.classes)
    for section in specimen.sections:
        per_mm = 1000 / section.mpp
        groups, axis_colours = [], {}
        used = np.zeros(section.found.shape, bool)
        for lane in specimen.lanes:
            numbers = {k: [v] for k, v in measure_lane(lane).items() if isinstance(v, int | float)}
            for strip in (part.strip for part in lane.parts if part.section is section):
                axis = shapely.LineString(np.concatenate([p.axis for p in strip.pieces]) * per_mm)
                axis_colours[label := f"strip {lane.number}"] = MUTED
                groups.append(Objects("annotation", [axis], [label], numbers))
                for piece in strip.pieces:
                    used[piece.cells] = True
        for name in specimen.classes.names:
            shapes = outline(section.shows([name]) & used, (CELL_MM * per_mm,) * 2)
            groups.append(Objects("annotation", shapes, [name] * len(shapes)))
        write_geojson(
            folder / f"{section.files.id}.geojson", groups, axis_colours | colours, section.origin
        )
