"""One slide of a specimen: its strips, and a class for each cell of their tissue."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import shapely

from pylorus.cohort.columns import numbers
from pylorus.cohort.table import read_table
from pylorus.core.errors import InputError, PylorusError
from pylorus.core.units import Mpp, area_in_mm2
from pylorus.slides.annotations import AnnotationRules, NoAnnotations, Region, read_annotations
from pylorus.slides.annotations.regions import IGNORE
from pylorus.slides.lesion.classes import line_kind
from pylorus.slides.overlap import average_overlaps
from pylorus.slides.quality.colour import mark_colours
from pylorus.slides.quality.marks import Mark
from pylorus.slides.reader import MAX_SIDE_MM, Slide, open_slide
from pylorus.slides.strips import CELL_MM, Strips, find_strips, on_grid
from pylorus.slides.tissue import Tissue, find_tissue

UNMARKED, UNASSESSED = -1, -2
_OUTLINE_MPP = 20
# A folded or blurred stretch is still part of its strip.
_TISSUE = Mark.TISSUE, Mark.FOLD, Mark.BLUR


@dataclass(frozen=True)
class SectionFiles:
    """It is no `Input`, since a section can be mapped from predictions whose slide is gone."""

    id: str
    slide: Path | None
    annotation: Path | None = None
    tiles: Path | None = None  # a model's predictions, which then give the classes
    artefacts: Path | None = None
    mpp: float | None = None
    fallback_mpp: float | None = None
    is_tumour_free: bool = False  # on the user's word, so that it needs no annotation

    @property
    def is_unassessed(self) -> bool:
        return not (self.annotation or self.tiles or self.is_tumour_free)


@dataclass(frozen=True)
class Line:
    kind: str | None
    name: str
    points: np.ndarray  # in mm

    @property
    def microns(self) -> float:
        return 1000 * shapely.LineString(self.points).length


@dataclass(frozen=True, eq=False)
class Section:
    files: SectionFiles
    mpp: float
    found: Strips
    labels: np.ndarray  # for each cell: an index into `classes`, UNMARKED or UNASSESSED
    classes: list[str]
    lines: list[Line] = field(default_factory=list)
    picture: np.ndarray | None = None  # None where the slide is no longer at hand
    origin: tuple[int, int] = (0, 0)
    marks: list[Line] = field(default_factory=list)  # points, and lines that measure nothing

    def shows(self, names: Sequence[str]) -> np.ndarray:
        """The cells of these classes, in any letter case."""
        keys = {name.casefold() for name in names}
        wanted = [name.casefold() in keys for name in self.classes]
        return np.array([*wanted, False, False])[self.labels]


def read_section(rules: AnnotationRules, files: SectionFiles) -> Section:
    if files.tiles and not (files.slide and files.slide.exists()):
        section = _from_tiles_alone(files, files.tiles)
    else:
        with open_slide(files.slide or "", files.mpp, files.fallback_mpp) as slide:
            section = _from_slide(files, slide, rules)
    if not section.found.strips:
        raise InputError(f"No tissue on {files.id} is long enough to be a strip: check its mpp.")
    return section


def _from_slide(files: SectionFiles, slide: Slide, rules: AnnotationRules) -> Section:
    try:
        regions = read_annotations(files.annotation, slide, rules) if files.annotation else []
    except NoAnnotations:
        regions = []
    drawn = [
        Line(
            line_kind(each.label, each.name),
            each.label,
            shapely.get_coordinates(part) * slide.mpp / 1000,
        )
        for each in regions
        for part in shapely.get_parts(each.shape)
        if shapely.get_dimensions(part) < 2
    ]
    lines = [line for line in drawn if len(line.points) > 1]
    marks = [] if files.tiles else [line for line in drawn if not line.kind]
    tissue = find_tissue(slide, files.artefacts) if files.artefacts else _coarse_tissue(slide)
    mask = np.isin(tissue.marks, _TISSUE).astype(np.uint8)
    cuts = [
        (line.points * 1000 / tissue.mpp).astype(np.int32) for line in lines if line.kind == "cut"
    ]
    cv2.polylines(mask, cuts, False, 0, max(1, round(3000 * CELL_MM / tissue.mpp)))
    found = find_strips(mask, tissue.mpp)
    if files.tiles:
        labels, classes = _predicted(*_read_tiles(files.tiles), found.shape, slide.mpp)
    else:
        labels, classes = _drawn(regions, found.shape, slide.mpp)
    if files.is_unassessed:
        labels[:] = UNASSESSED
    picture = on_grid(tissue.thumbnail, tissue.mpp)
    return Section(files, slide.mpp, found, labels, classes, lines, picture, slide.origin, marks)


def _coarse_tissue(slide: Slide) -> Tissue:
    """Outlines need neither the fine thumbnail that tiles do, nor a search for blur or folds."""
    mpp = Mpp(max(_OUTLINE_MPP, slide.mpp))
    thumbnail = slide.thumbnail(mpp)
    tissue = Tissue(mark_colours(thumbnail, mpp, folds=False), mpp, False, thumbnail)
    slide.refuse_if_corrupt(tissue.area_mm2 / area_in_mm2(1, slide.mpp))
    return tissue


def _from_tiles_alone(files: SectionFiles, path: Path) -> Section:
    if not (mpp := files.mpp or files.fallback_mpp):
        raise InputError(f"{files.id} has no slide at hand and no mpp in inputs.csv: pass --mpp.")
    coords, span, chances = _read_tiles(path)
    width, height = (coords.max(0) + span) * mpp / 1000
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE_MM:
        raise InputError(
            f"The tiles of {files.id} cover {width:,.0f} x {height:,.0f} mm: check its mpp."
        )
    shape = int(height / CELL_MM) + 2, int(width / CELL_MM) + 2
    labels, classes = _predicted(coords, span, chances, shape, mpp)
    return Section(files, mpp, find_strips(labels >= 0, 1000 * CELL_MM), labels, classes)


def _read_tiles(path: Path) -> tuple[np.ndarray, float, dict[str, np.ndarray]]:
    try:
        table = read_table(path)
        chances = {
            name.removeprefix("prob_"): numbers(table[name]).to_numpy()
            for name in table
            if name.startswith("prob_")
        }
        places = np.column_stack(
            [numbers(table[name]) for name in ("x", "y", "span") if name in table]
        )
    except (PylorusError, ValueError) as error:
        raise InputError(f"Its predictions cannot be read: {error} Run predict again.") from None
    if places.shape[1] < 3 or len(chances) < 2 or not np.isfinite(places).all():
        raise InputError(f"{path} needs x, y, span and a prob_ column for each class.")
    return places[:, :2], float(places[0, 2]), chances


def _predicted(
    coords: np.ndarray,
    span: float,
    chances: dict[str, np.ndarray],
    shape: tuple[int, int],
    mpp: float,
) -> tuple[np.ndarray, list[str]]:
    cell = 1000 * CELL_MM / mpp
    values = np.column_stack(list(chances.values()))
    top = average_overlaps(
        coords, span, values, shape, (shape[1] * cell, shape[0] * cell)
    ).top_class()
    return np.where(top < 0, UNASSESSED, top), list(chances)


def _drawn(
    regions: list[Region], shape: tuple[int, int], mpp: float
) -> tuple[np.ndarray, list[str]]:
    """The smaller of two overlapping regions wins. None is too small to fill a cell."""
    areas = sorted((r for r in regions if r.shape.area), key=lambda region: -region.shape.area)
    classes = list(dict.fromkeys(area.label for area in areas if area.label != IGNORE))
    labels = np.full(shape, UNMARKED, np.int16)
    for area in areas:
        rings = shapely.get_rings(shapely.get_parts(area.shape))
        corners = [shapely.get_coordinates(ring) * (mpp / 1000 / CELL_MM) for ring in rings]
        label = UNMARKED if area.label == IGNORE else classes.index(area.label)
        cv2.fillPoly(labels, [ring.astype(np.int32) for ring in corners], label)
    return labels, classes
