"""Nuclei in reports: the lymphocyte density map, a cohort's counts, and a model's accuracy."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pylorus.learn.nuclei.infiltration import Infiltration
from pylorus.report import wording
from pylorus.report.maps import heat_map
from pylorus.report.page import Block, Cards, Findings, Image, Section, Table, Text
from pylorus.slides.backdrop import Backdrop

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CELL_UM, _MOST_CELLS = 100, 500  # the map's squares, and how many fit along the slide
_LEAST_TISSUE = 0.2  # of a square; a sliver's density is mostly noise
_MOST_MAPS = 12
_SHIPPED_LIMITS = (
    "The shipped model learnt from colon and breast and has not been validated on stomach or "
    "oesophagus. What it counts as lymphocytes is its inflammatory class, which takes in other "
    "immune cells too. Check its outlines on your own slides in QuPath."
)


def density_map(backdrop: Backdrop, infiltration: Infiltration, title: str) -> Figure:
    assert backdrop.mpp
    span = max(_CELL_UM / backdrop.mpp, max(backdrop.size) / _MOST_CELLS)
    corners = np.meshgrid(*(np.arange(0, side, span) for side in backdrop.size))
    coords = np.column_stack([axis.ravel() for axis in corners])
    values = infiltration.of_tiles(coords, span, _LEAST_TISSUE)
    limits = 0, float(np.nanmax([*values, 1]))
    return heat_map(backdrop, coords, span, values, infiltration.unit, limits, title)


def census_findings(table: pd.DataFrame, maps: Mapping[str, Path], shipped: bool) -> Findings:
    """`table` has a row for each input, as in summary.csv."""
    if table.empty:
        return Findings(summary="No input could be counted.")
    shown = pd.DataFrame(
        {
            "Input": table["id"],
            "Tissue, mm²": table["tissue_mm2"],
            "Nuclei": table["nuclei"],
            "Lymphocytes per mm²": table["lymphocytes_per_mm2"],
            "Share by number": table["lymphocyte_share_by_number"].map(share),
            "Share by area": table["lymphocyte_share_by_area"].map(share),
        }
    )
    where = f" of the class '{table['within'].iloc[0]}'" if "within" in table else ""
    blocks: list[Block] = [
        Table(shown, f"Lymphocytes' share is of all nuclei on clean tissue{where}.")
    ]
    blocks += [Text(note, "note") for note in table["note"].unique() if note]
    blocks += [Text(_SHIPPED_LIMITS, "warning")] if shipped else []
    sections = [Section("Counts", blocks)]
    if maps:
        sections.append(Section("Lymphocyte density", map_blocks(maps)))
    nuclei = int(table["nuclei"].sum())
    return Findings(sections, summary=f"{nuclei:,} nuclei in {wording.count(len(table), 'input')}.")


def accuracy_findings(
    title: str, patients: np.ndarray, counts: np.ndarray, pq: np.ndarray, classes: Sequence[str]
) -> Findings:
    """Each field's pairing counts, in which the last class is that of unclassified nuclei."""
    from pylorus.learn.nuclei.pairing import nucleus_scores

    scores = nucleus_scores(patients, counts, pq)
    total = counts.sum(0)
    named = len(classes)
    by_class = pd.DataFrame(
        {
            "Class": classes,
            "F1": scores.by_class,
            "Labelled": total[:named].sum(1),
            **{f"Found as {name}": total[:named, at] for at, name in enumerate(classes)},
            "Missed": total[:named, -1],
            "Spurious": total[-1, :named],
        }
    )
    cards = [
        ("Detection F1", scores.detection, "centres within 3 µm"),
        ("Panoptic quality", scores.pq, "of outlines, mean over fields"),
    ]
    caption = (
        "HoVer-Net's definitions: a nucleus of the wrong class costs twice a missed or spurious "
        "one. Intervals are 95%, from resampling patients."
    )
    blocks: list[Block] = [
        Cards([(label, wording.interval(value), detail) for label, value, detail in cards]),
        Table(by_class, caption),
    ]
    metrics = {
        "detection_f1": scores.detection,
        "class_f1": dict(zip(classes, scores.by_class, strict=True)),
        "panoptic_quality": scores.pq,
        "pairing_counts": total,
    }
    summary = f"{title}: detection F1 {wording.interval(scores.detection)}."
    return Findings([Section(title, blocks)], metrics, summary)


def map_blocks(maps: Mapping[str, Path]) -> list[Block]:
    blocks: list[Block] = [Image(path) for path in list(maps.values())[:_MOST_MAPS]]
    if len(maps) > _MOST_MAPS:
        blocks.append(Text("Each input's folder has its own map.", "note"))
    return blocks


def share(value: float) -> str:
    return wording.number(value, ".1%")
