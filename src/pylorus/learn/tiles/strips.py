"""The annotated tiles of resection strips."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pylorus.core.options import PathArg
from pylorus.learn.tiles.choosing import AnnotatedTiles, Chosen
from pylorus.slides.annotations import AnnotationRules
from pylorus.slides.hiesd import find_annotations, hiesd_rules
from pylorus.slides.opened import OpenInput
from pylorus.slides.strips import find_strips
from pylorus.slides.tiling import TileGrid

_USUAL_NAMES = {
    "tumor": "tumour",
    "metaplasia": "intestinal metaplasia",
    "normal": "normal or inflamed",
}


@dataclass(frozen=True)
class StripTiles(AnnotatedTiles):
    """Adds each tile's `strip`. Strips count from 1 on a slide, and debris is 0."""

    classes: tuple[str, ...] = ()

    def rules(self, path: Path, opened: OpenInput) -> AnnotationRules:
        own = self.settings.annotations
        classes = {usual: name for usual, name in _USUAL_NAMES.items() if name in self.classes}
        classes |= {name: name for name in self.classes} | own.classes
        return hiesd_rules(path, opened.slide, AnnotationRules(classes=classes, scale=own.scale))

    def __call__(self, opened: OpenInput, grid: TileGrid) -> Chosen:
        (kept, columns), tissue = super().__call__(opened, grid), opened.tissue()
        strips = find_strips(tissue.mask, tissue.mpp)
        numbers = strips.index_at(grid.coords[kept] + grid.span / 2, opened.slide.mpp) + 1
        return kept, columns | {"strip": numbers}


def with_annotations(rows: pd.DataFrame, folder: PathArg | None) -> pd.DataFrame:
    """A table of slides and patients alone gets the files that are named after its slides."""
    if "annotation" in rows:
        return rows
    folder = folder or os.path.commonpath([slide.parent for slide in rows["slide"]])
    slides = dict(zip(rows["id"], rows["slide"], strict=True))
    return rows.assign(
        annotation=rows["id"].map(find_annotations(Path(folder).expanduser(), slides))
    )
