"""Where a slide has clean tissue, and what was left out."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pylorus.core.errors import InputError
from pylorus.core.options import PathArg
from pylorus.core.recipe import FIRST_TISSUE_RULE, TISSUE_RULE
from pylorus.core.units import Mpp, area_in_mm2
from pylorus.slides.formats.source import BACKGROUND, Pixels
from pylorus.slides.quality.colour import mark_colours
from pylorus.slides.quality.fill import black_fill
from pylorus.slides.quality.focus import find_blur
from pylorus.slides.quality.marks import ARTEFACTS, Mark, read_grandqc
from pylorus.slides.reader import Slide

_MPP = 8
_MOST_PIXELS = 4_000_000


@dataclass(frozen=True, eq=False)
class TissueMarks(ABC):
    """Maps that cover the whole slide, from level-0 (0, 0), at `mpp` microns per pixel."""

    marks: NDArray[np.uint8]  # a `Mark` for each pixel
    mpp: Mpp
    black_fill: bool  # whether the file shows black where nothing was scanned

    @property
    @abstractmethod
    def solid(self) -> np.ndarray:
        """The mask errs outwards, which suits tiling but would swell a biopsy's area by a tenth."""

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        """Clean tissue."""
        return self.marks == Mark.TISSUE

    @property
    def area_mm2(self) -> float:
        return area_in_mm2(int(self.mask.sum()), self.mpp)

    @property
    def shares(self) -> dict[str, float]:
        """Each artefact's share of all that is not glass."""
        counts = np.bincount(self.marks.ravel(), minlength=Mark.GLASS + 1)
        total = max(1, counts[: Mark.GLASS].sum())
        return {mark.name.lower(): float(counts[mark] / total) for mark in ARTEFACTS}


@dataclass(frozen=True, eq=False)
class Tissue(TissueMarks):
    thumbnail: Pixels

    @cached_property
    def solid(self) -> np.ndarray:
        mask, green = self.mask, self.thumbnail[..., 1]
        glass = green[self.marks == Mark.GLASS]
        if not glass.size or not mask.any():
            return mask
        inner = cv2.erode(mask.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
        halfway = (np.median(glass) + np.median(green[mask])) / 2
        return inner | (mask & (green <= halfway))


@dataclass(frozen=True, eq=False)
class KeptTissue(TissueMarks):
    """As the cache holds it, without the thumbnail."""

    without_rim: np.ndarray

    @property
    def solid(self) -> np.ndarray:
        return self.without_rim


def find_tissue(slide: Slide, artefacts: PathArg | None = None, rule: str = TISSUE_RULE) -> Tissue:
    """`artefacts` is a GrandQC mask of the slide, to use in place of our own rules.

    `rule` is a stored recipe's `tissue_rule`.
    """
    coarsest = slide.mpp * (slide.size[0] * slide.size[1] / _MOST_PIXELS) ** 0.5
    mpp = Mpp(max(_MPP, coarsest, slide.mpp))
    thumbnail = slide.thumbnail(mpp)
    size = thumbnail.shape[1], thumbnail.shape[0]
    fill = black_fill(thumbnail) & (rule != FIRST_TISSUE_RULE)
    thumbnail[fill] = BACKGROUND
    if artefacts is not None:
        marks = read_grandqc(Path(artefacts), slide.size, size)
    else:
        marks = mark_colours(thumbnail, mpp, rule=rule)
        marks[find_blur(slide, marks == Mark.TISSUE)] = Mark.BLUR
    marks[slide.unscanned(*size) | fill] = Mark.GLASS
    tissue = Tissue(marks, mpp, bool(fill.any()), thumbnail)
    slide.refuse_if_changed()
    slide.refuse_if_corrupt(tissue.area_mm2 / area_in_mm2(1, slide.mpp))
    if not tissue.mask.any():
        if np.ptp(thumbnail, axis=2).max() <= 2 and np.ptp(thumbnail) > 50:
            raise InputError(
                f"{slide.path.name} is a greyscale picture, which is not supported: tissue is found "
                "and analysed by the colours of H&E. Export it again in RGB colour."
            )
        found = [
            f"{name.replace('_', ' ')} {share:.0%}"
            for name, share in tissue.shares.items()
            if share
        ]
        only = f", only artefacts ({', '.join(found)})" if found else ""
        raise InputError(
            f"No tissue was found on {slide.path.name}{only}: check that it is sharp H&E, "
            "or give a GrandQC mask in an 'artefacts' column."
        )
    return tissue
