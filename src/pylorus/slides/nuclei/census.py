"""What is kept of a slide's nuclei: totals by class, and where the lymphocytes lie."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil, nan
from pathlib import Path

import numpy as np

from pylorus.core.cache import cache_folder
from pylorus.core.checksums import atomic_with_checksum, is_intact
from pylorus.core.errors import InputError
from pylorus.core.progress import progress
from pylorus.core.recipe import TISSUE_RULE
from pylorus.engine.memo import key_of
from pylorus.slides.embedding_input import Input
from pylorus.slides.nuclei.detector import Detector, NucleusRules
from pylorus.slides.nuclei.maps import Nuclei
from pylorus.slides.nuclei.scale import ScaleCheck
from pylorus.slides.reader import Slide, open_slide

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
    """Of counts or areas by class. NaN where there are no nuclei, or no such class."""
    chosen = np.isin(rules.classes, rules.lymphocytes)
    return float(amounts[chosen].sum() / amounts.sum()) if chosen.any() and amounts.any() else nan


class Survey:
    """One input, ready to have its nuclei counted."""

    def __init__(self, detector: Detector, item: Input, slide: Slide) -> None:
        self.detector, self.item, self.slide = detector, item, slide
        source = item.fingerprint(), item.kind, slide.mpp
        self.key = key_of(FORMAT_VERSION, TISSUE_RULE, _SCALE_RULE, detector.key, *source)

    def census(self) -> Census:
        """From the cache, if this model has met this slide before."""
        if not is_intact(self._path):
            return self.run()
        with np.load(self._path) as stored:
            return Census(**{**stored, "cell_mm2": float(stored["cell_mm2"])})

    def run(self, export: Callable[[Iterable[Nuclei]], object] | None = None) -> Census:
        """Read the slide. `export` must take all the nuclei, which come a few tiles at a time."""
        mask, classes = self._mask(), len(self.detector.rules.classes)
        cell_mm2 = float(np.prod(self.slide.size) * (self.slide.mpp / 1000) ** 2 / mask.size)
        totals = np.zeros(classes, int), np.zeros(classes)
        census = Census(*totals, np.zeros(mask.shape, np.uint16), np.zeros_like(mask), cell_mm2)
        chunks = self._tallied(mask, census)
        if export:
            export(chunks)
        for _ in chunks:
            pass
        if self.detector.key:
            with atomic_with_checksum(self._path) as partial:
                np.savez_compressed(partial, **vars(census))
        return census

    @property
    def _path(self) -> Path:
        return cache_folder("nuclei") / f"{self.key}.npz"

    def _mask(self) -> np.ndarray:
        """A slide's clean tissue, or the whole of a field."""
        if self.item.kind == "slide":
            return self.item.find_tissue(self.slide).mask
        width, height = (ceil(side * self.slide.mpp / _FIELD_CELL_UM) for side in self.slide.size)
        return np.ones((height, width), bool)

    def _tallied(self, mask: np.ndarray, census: Census) -> Iterator[Nuclei]:
        rules, slide = self.detector.rules, self.slide
        is_lymphocyte = np.isin(rules.classes, rules.lymphocytes)
        to_cells = np.divide(mask.shape[::-1], slide.size)
        waiting: list[Nuclei] = []
        scale = ScaleCheck(self.detector, slide)
        with progress(self.item.id, len(self.detector.plan(slide, mask)), "tiles") as advance:
            for core in self.detector.detect(slide, mask):
                scale.see(core)
                box, found = core
                left, top, right, bottom = np.rint(box.clip(0) * np.tile(to_cells, 2)).astype(int)
                census.examined[top:bottom, left:right] = mask[top:bottom, left:right]
                np.add.at(census.counts, found.classes, 1)
                np.add.at(census.areas_um2, found.classes, found.areas * slide.mpp**2)
                cells = (found.centres[is_lymphocyte[found.classes]] * to_cells).astype(int)
                np.add.at(census.lymphocytes, tuple(cells.T[::-1]), 1)
                waiting.append(found)
                if sum(map(len, waiting)) > _CHUNK:
                    yield Nuclei.joined(waiting)
                    waiting = []
                advance(1)
        if not census.counts.any():
            raise InputError(
                f"No nuclei were found in {slide.path.name}, so it has no lymphocyte share: "
                f"check that it is in focus, is H&E, and has pixels of {slide.mpp:.3g} um (see --mpp)."
            )
        scale.require_plausible(int(census.counts.sum()), float(census.areas_um2.sum()))
        if waiting:
            yield Nuclei.joined(waiting)


@contextmanager
def open_survey(detector: Detector, item: Input) -> Iterator[Survey]:
    with open_slide(item.path, item.mpp, item.fallback_mpp) as slide:
        yield Survey(detector, item, slide)


def take_census(detector: Detector, item: Input) -> Census:
    with open_survey(detector, item) as survey:
        return survey.census()
