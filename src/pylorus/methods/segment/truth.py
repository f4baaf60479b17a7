"""What was drawn on an input, kept as outlines and painted one square at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np
import shapely

from pylorus.core.errors import InputError, PylorusError, listing
from pylorus.methods.segment.settings import SegmentSettings
from pylorus.methods.segment.windows import as_windowed
from pylorus.report.maps import BACKGROUND_CLASS
from pylorus.slides.annotations import NoAnnotations, Region, read_annotations
from pylorus.slides.annotations.regions import IGNORE
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput, PixelMeasure
from pylorus.slides.reader import Slide

UNKNOWN = -1
MOST_CLASSES = 32
# A binary mask's one value or colour is no name.
_FOREGROUND, _NAMELESS = "foreground", ("1", "255", "#ffffff")


@dataclass(frozen=True)
class Truth:
    regions: list[Region]  # the largest first, so that one drawn inside another wins
    rest: str  # the class of all else
    size: tuple[int, int]
    mpp: float

    @classmethod
    def read(cls, item: Input, slide: Slide, settings: SegmentSettings) -> Self:
        """A `mask` gives every pixel a class, and an `annotation` only those that it covers."""
        mask, core, rules = item.mask, item.region, settings.annotations
        path = mask or item.annotation
        assert path is not None
        zero = rules.classes.get("0") or rules.classes.get("#000000") or BACKGROUND_CLASS
        rest = settings.unannotated or (zero if mask else IGNORE)
        # On a microarray, what lies outside this patient's regions is another patient's.
        rest = IGNORE if core else rest
        try:
            regions = read_annotations(path, slide, rules, core)
        except NoAnnotations:
            regions = []
        areas = sorted((r for r in regions if r.shape.area), key=lambda r: -r.shape.area)
        truth = cls(areas, rest, slide.size, slide.mpp)
        if not truth.names:
            raise InputError(f"{path.name} marks no area with a class.")
        return truth

    @property
    def names(self) -> set[str]:
        return {self.rest, *(region.label for region in self.regions)} - {IGNORE}

    def renamed(self, names: Mapping[str, str]) -> Self:
        regions = [replace(r, label=names.get(r.label, r.label)) for r in self.regions]
        return replace(self, regions=regions, rest=names.get(self.rest, self.rest))

    def paint(self, x: int, y: int, span: int, size: int, classes: Sequence[str]) -> np.ndarray:
        """The class at each pixel's centre, as its place in `classes`, or UNKNOWN."""
        numbers = {name: number for number, name in enumerate(classes)}
        # OpenCV fills an outline's own pixels too. At twice the size, none of those is a centre.
        doubled = np.full((2 * size, 2 * size), numbers.get(self.rest, UNKNOWN), np.int16)
        scale = 2 * size / span
        for near in np.sort(self._tree.query(shapely.box(x, y, x + span, y + span))):
            rings = [
                np.rint((ring - (x, y)) * scale).astype(np.int32) for ring in self._rings[near]
            ]
            cv2.fillPoly(doubled, rings, numbers.get(self.regions[near].label, UNKNOWN))
        doubled[max(0, round((self.size[1] - y) * scale)) :] = UNKNOWN
        doubled[:, max(0, round((self.size[0] - x) * scale)) :] = UNKNOWN
        return np.ascontiguousarray(doubled[1::2, 1::2])

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree([region.shape for region in self.regions])

    @cached_property
    def _rings(self) -> list[list[np.ndarray]]:
        each = (shapely.get_rings(shapely.get_parts(region.shape)) for region in self.regions)
        return [[shapely.get_coordinates(ring) for ring in rings] for rings in each]


@dataclass(frozen=True)
class AnnotatedRegions(PixelMeasure[Truth]):
    settings: SegmentSettings
    scaled: bool
    activity = "Reading labels"

    def take(self, opened: OpenInput) -> Truth:
        return Truth.read(opened.item, as_windowed(opened, self.scaled).slide, self.settings)


def class_names(truths: Iterable[Truth]) -> dict[str, str]:
    """Each drawn label's class, in the classes' order. Letter case does not make classes."""
    found = {name for truth in truths for name in truth.names}
    spellings = {BACKGROUND_CLASS: BACKGROUND_CLASS}
    ordered = sorted(
        found, key=lambda name: (name.casefold() != BACKGROUND_CLASS, name.casefold(), name)
    )
    names = {name: spellings.setdefault(name.casefold(), name) for name in ordered}
    classes = sorted(set(names.values()))
    if len(classes) < 2:
        raise PylorusError(
            f"Only '{classes[0]}' is drawn, so there is nothing to tell it from. If it was drawn "
            f'everywhere that it occurs, set unannotated = "{BACKGROUND_CLASS}" under [segment] in --config.'
        )
    if len(classes) > MOST_CLASSES:
        raise PylorusError(
            f"There are {len(classes)} classes ({listing(classes)}), and the limit is {MOST_CLASSES}. "
            "Group them under [segment.annotations.classes] in --config."
        )
    if ordered[0] == BACKGROUND_CLASS and len(found) == 2 and ordered[1] in _NAMELESS:
        names[ordered[1]] = _FOREGROUND
    return names


def known_names(classes: Sequence[str]) -> dict[str, str]:
    """As `class_names`, for a stored model, which keeps only its classes."""
    is_binary = tuple(classes) == (BACKGROUND_CLASS, _FOREGROUND)
    return {name: name for name in classes} | dict.fromkeys(
        _NAMELESS if is_binary else (), _FOREGROUND
    )
