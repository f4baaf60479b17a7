"""What is kept of a slide's nuclei: totals by class, and where the lymphocytes lie."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, nan
from pathlib import Path
from typing import Any, Self

import numpy as np

from pylorus.core.cache import cache_folder
from pylorus.core.errors import InputError
from pylorus.core.recipe import TISSUE_RULE
from pylorus.engine.measures import Arrays
from pylorus.engine.memo import key_of
from pylorus.learn.nuclei.detector import Core, Detector, NucleusRules
from pylorus.learn.nuclei.maps import Nuclei
from pylorus.learn.nuclei.scale import ScaleCheck
from pylorus.slides.opened import CachedPixelMeasure, OpenInput
from pylorus.slides.reader import Slide

FORMAT_VERSION = 1
_SCALE_RULE = 1  # In the key, so that no count is reused that has not passed the check of scale.
_FIELD_CELL_UM = 8
_CHUNK = 5000  # nuclei handed on at once


@dataclass(frozen=True)
class Census:
    """Both rasters cover the whole slide."""

    counts: np.ndarray  # by class
    areas_um2: np.ndarray  # by class; NaN from a model that learnt from points alone
    lymphocytes: np.ndarray  # how many lie in each cell
    examined: np.ndarray  # the cells of clean tissue that could be read
    cell_mm2: float

    @classmethod
    def empty(cls, slide: Slide, mask: np.ndarray, rules: NucleusRules) -> Self:
        cell_mm2 = float(np.prod(slide.size) * (slide.mpp / 1000) ** 2 / mask.size)
        totals = np.zeros(len(rules.classes), int), np.zeros(len(rules.classes))
        return cls(*totals, np.zeros(mask.shape, np.uint16), np.zeros_like(mask), cell_mm2)

    def add(self, core: Core, slide: Slide, mask: np.ndarray, rules: NucleusRules) -> None:
        (box, found), to_cells = core, np.divide(mask.shape[::-1], slide.size)
        left, top, right, bottom = np.rint(box.clip(0) * np.tile(to_cells, 2)).astype(int)
        self.examined[top:bottom, left:right] = mask[top:bottom, left:right]
        np.add.at(self.counts, found.classes, 1)
        np.add.at(self.areas_um2, found.classes, found.areas * slide.mpp**2)
        is_lymphocyte = np.isin(rules.classes, rules.lymphocytes)
        cells = (found.centres[is_lymphocyte[found.classes]] * to_cells).astype(int)
        np.add.at(self.lymphocytes, tuple(cells.T[::-1]), 1)

    def summary(self, rules: NucleusRules) -> dict[str, float | str]:
        area = float(self.examined.sum() * self.cell_mm2)
        by_number = lymphocyte_share(self.counts, rules)
        reasons = {
            "The model has no lymphocyte class.": not rules.lymphocytes,
            "The model learnt from points, so it gives no areas.": not rules.outlined,
        }
        return {
            "tissue_mm2": area,
            "nuclei": int(self.counts.sum()),
            **{f"n_{name}": int(n) for name, n in zip(rules.classes, self.counts, strict=True)},
            "lymphocytes_per_mm2": by_number * float(self.counts.sum()) / area,
            "lymphocyte_share_by_number": by_number,
            "lymphocyte_share_by_area": lymphocyte_share(self.areas_um2, rules),
            "note": " ".join(reason for reason, holds in reasons.items() if holds),
        }


def lymphocyte_share(amounts: np.ndarray, rules: NucleusRules) -> float:
    return share_of(rules.lymphocytes, amounts, rules)


def share_of(classes: Sequence[str], amounts: np.ndarray, rules: NucleusRules) -> float:
    """Of counts or areas by class. NaN where there are no nuclei, or no such class."""
    chosen = np.isin(rules.classes, classes)
    return float(amounts[chosen].sum() / amounts.sum()) if chosen.any() and amounts.any() else nan


@dataclass(frozen=True)
class NucleusCensus(CachedPixelMeasure[Census]):
    detector: Detector
    rule: str = TISSUE_RULE
    folder = "nuclei"
    compressible = True
    activity = "Finding nuclei"
    runs_network = True

    @cached_property
    def key(self) -> str:
        return key_of(NucleusCensus, self.detector.key, self.rule)

    def identity(self, opened: OpenInput) -> str:
        """Of one input's nuclei. A folder of exported nuclei records it."""
        source = opened.fingerprint, opened.item.kind, opened.slide.mpp
        return key_of(FORMAT_VERSION, self.rule, _SCALE_RULE, self.detector.key, *source)

    def path(self, opened: OpenInput) -> Path:
        return cache_folder(self.folder) / f"{self.identity(opened)}.npz"

    def pack(self, value: Census) -> Arrays:
        return vars(value)

    def unpack(self, arrays: Any) -> Census:
        return Census(**{**arrays, "cell_mm2": float(arrays["cell_mm2"])})

    def take(
        self, opened: OpenInput, export: Callable[[Iterable[Nuclei]], object] | None = None
    ) -> Census:
        """`export` must take all the nuclei, which come a few tiles at a time."""
        census = Census.empty(opened.slide, mask := self._mask(opened), self.detector.rules)
        chunks = self._tallied(opened, mask, census)
        if export:
            export(chunks)
        for _ in chunks:
            pass
        return census

    def under(self, opened: OpenInput, mask: np.ndarray) -> Census:
        """Of a further part of a slide that `take` has checked. It may well have no nuclei."""
        census = Census.empty(opened.slide, mask, self.detector.rules)
        for core in self.detector.detect(opened, mask) if mask.any() else ():
            census.add(core, opened.slide, mask, self.detector.rules)
        return census

    def _mask(self, opened: OpenInput) -> np.ndarray:
        """A slide's clean tissue, or the whole of a field."""
        if opened.item.kind == "slide" or opened.item.restriction:
            return opened.for_model(True, self.rule).tissue(self.rule).mask
        width, height = (
            ceil(side * opened.slide.mpp / _FIELD_CELL_UM) for side in opened.slide.size
        )
        return np.ones((height, width), bool)

    def _tallied(self, opened: OpenInput, mask: np.ndarray, census: Census) -> Iterator[Nuclei]:
        slide = opened.slide
        waiting: list[Nuclei] = []
        scale = ScaleCheck(self.detector, slide)
        for core in self.detector.detect(opened, mask):
            scale.see(core)
            census.add(core, slide, mask, self.detector.rules)
            waiting.append(core.nuclei)
            if sum(map(len, waiting)) > _CHUNK:
                yield Nuclei.joined(waiting)
                waiting = []
        if not census.counts.any():
            raise InputError(
                f"No nuclei were found in {slide.path.name}, so it has no lymphocyte share: "
                f"check that it is in focus, is H&E, and has pixels of {slide.mpp:.3g} um (see --mpp)."
            )
        scale.require_plausible(int(census.counts.sum()), float(census.areas_um2.sum()))
        if waiting:
            yield Nuclei.joined(waiting)
