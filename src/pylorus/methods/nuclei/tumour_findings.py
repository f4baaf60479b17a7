"""The measures of each slide's tumour in a report, and the map of its margin."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pylorus.core.errors import listing
from pylorus.core.recipe import Within
from pylorus.learn.nuclei.detector import NucleusRules
from pylorus.learn.nuclei.margin import MARGIN_UM, THINNEST_HOST_UM
from pylorus.learn.nuclei.tumour import AREA, Tumour, epithelial_classes
from pylorus.methods.nuclei.findings import map_blocks, share
from pylorus.report import wording
from pylorus.report.maps import class_map
from pylorus.report.page import Block, Findings, Section, Table, Text
from pylorus.report.within import how_restricted
from pylorus.slides.backdrop import Backdrop

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's.
_ZONES = {
    "Centre": "#d55e00",
    "Margin, inner half": "#e69f00",
    "Margin, outer half": "#0072b2",
    "Other tissue": "#bfe3f7",
}


def margin_map(backdrop: Backdrop, tumour: Tumour, title: str) -> Figure:
    inside, margin = tumour.mask, tumour.margin
    zones = [inside & ~margin, inside & margin, margin, tumour.classes.labels >= 0]
    return class_map(backdrop, np.select(zones, list(range(len(zones))), -1), _ZONES, title)


def tumour_findings(
    table: pd.DataFrame, maps: Mapping[str, Path], within: Within, rules: NucleusRules
) -> Findings:
    """`table` has a row for each input, as in summary.csv."""
    if table.empty:
        return Findings()
    name = within.name
    measures = pd.DataFrame(
        {
            "Input": table["id"],
            "Share of tissue": table["share_of_tissue"].map(share),
            "Epithelial share of its nuclei": table["epithelial_share"].map(share),
            "Lymphocytes per mm² inside it": table["lymphocytes_per_mm2"].map(_whole),
            "At its margin": table["lymphocytes_per_mm2_margin"].map(_whole),
            "In its centre": table["lymphocytes_per_mm2_centre"].map(_whole),
        }
    )
    areas = table.filter(regex=f"^{AREA}").rename(columns=lambda c: c.removeprefix(AREA))
    areas = pd.concat([table["id"], table["all_tissue_mm2"], areas], axis=1).rename(
        columns={"id": "Input", "all_tissue_mm2": "All clean tissue"}
    )
    blocks: list[Block] = [
        Table(measures, _what_was_counted(rules)),
        Table(areas, "The area of each class in mm². Tissue that has no class is 'unclassified'."),
        Text(f"{how_restricted(within)} {_what_the_margin_is(name)}", "quote"),
    ]
    if len(borderless := table["id"][table["margin_mm2"] == 0]):
        text = f"There is no margin where '{name}' borders no other tissue: {listing(borderless)}."
        blocks.append(Text(text, "note"))
    caveat = (
        f"Every patch that the tissue model calls '{name}' has a margin, even a wrong one."
        if within.tissue_model
        else f"Tissue that is not annotated counts as other tissue, so outline all of the '{name}'."
    )
    blocks.append(Text(f"{caveat} Check the maps of the margin below.", "warning"))
    median = wording.percent(table["share_of_tissue"].median())
    amount = f"a median of {median}" if len(table) > 1 else median
    return Findings(
        [Section(f"Measures of '{name}'", blocks), Section("The margin", map_blocks(maps))],
        summary=f"Nuclei were counted only in the class '{name}', which is {amount} of the tissue.",
    )


def _what_the_margin_is(name: str) -> str:
    return (
        f"The margin was the tissue up to {MARGIN_UM} µm on each side of the border between '{name}' "
        "and other tissue (Hendry et al., 2017), and the centre was the rest of that class. Its "
        f"edges against glass, against tissue thinner than {THINNEST_HOST_UM} µm and against tissue "
        "that it enclosed did not count as border."
    )


def _what_was_counted(rules: NucleusRules) -> str:
    lymphocytes, epithelial = (
        " and ".join(f"'{name}'" for name in names)
        for names in (rules.lymphocytes, epithelial_classes(rules))
    )
    sentences = [
        f"The nucleus model's class {lymphocytes} stands for lymphocytes."
        if lymphocytes
        else "The nucleus model has no lymphocyte class.",
        f"Its class {epithelial} gives the epithelial share, which is not a share of malignant cells."
        if epithelial
        else "It has no epithelial class.",
        "A dash means that there was nothing to measure.",
    ]
    return " ".join(sentences)


def _whole(value: float) -> str:
    return wording.number(value, ",.0f")
