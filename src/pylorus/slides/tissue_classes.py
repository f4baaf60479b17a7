"""Which class each point of a slide's clean tissue belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from pylorus.core.units import Mpp, area_in_mm2
from pylorus.slides.annotations.regions import IGNORE, UNCLASSIFIED, Region
from pylorus.slides.reader import Slide


def class_key(name: str) -> str:
    """One spelling for a class, so that 'tumour' finds QuPath's 'Tumor'."""
    return name.strip().casefold().replace("tumor", "tumour")


def is_of_class(name: str, wanted: str) -> bool:
    """In QuPath, 'Tumor: Positive' is a kind of 'Tumor'."""
    return class_key(wanted) in (class_key(name), class_key(name.partition(":")[0]))


@dataclass(frozen=True, eq=False)
class TissueClasses:
    names: tuple[str, ...]
    #: Over the whole slide, as its tissue mask is: a place in `names`, or -1 off the tissue.
    labels: np.ndarray
    #: The width of one of those cells.
    cell_um: float

    @classmethod
    def of(cls, names: Sequence[str], labels: np.ndarray, tissue: np.ndarray, slide: Slide) -> Self:
        """Tissue whose label is -1 is unclassified. What is marked to be ignored is no tissue."""
        keys = [*map(class_key, names), UNCLASSIFIED]
        kept = sorted(set(keys) - {IGNORE})
        places = np.array([-1 if key == IGNORE else kept.index(key) for key in keys])
        cell_um = slide.mpp * (slide.size[0] * slide.size[1] / tissue.size) ** 0.5
        return cls(tuple(kept), np.where(tissue, places[labels], -1), cell_um)

    @classmethod
    def drawn(cls, regions: Sequence[Region], tissue: np.ndarray, slide: Slide) -> Self:
        """Where regions overlap the smaller wins, as it does when tiles are labelled."""
        areas = sorted((r for r in regions if r.shape.area), key=lambda r: -r.shape.area)
        labels = np.full(tissue.shape, -1)
        xs, ys = cell_centres(tissue.shape, slide.size)
        for number, region in enumerate(areas):
            left, top, right, bottom = region.shape.bounds
            across = slice(*xs.searchsorted([left, right]))
            down = slice(*ys.searchsorted([top, bottom]))
            shapely.prepare(region.shape)
            inside = shapely.intersects_xy(region.shape, xs[None, across], ys[down, None])
            labels[down, across][inside] = number
        return cls.of([region.label for region in areas], labels, tissue, slide)

    def mask(self, wanted: str) -> np.ndarray:
        places = [place for place, name in enumerate(self.names) if is_of_class(name, wanted)]
        return np.isin(self.labels, places)

    def areas_mm2(self) -> dict[str, float]:
        """Of the classes that the slide has."""
        counts = np.bincount(self.labels[self.labels >= 0], minlength=len(self.names)).tolist()
        pairs = zip(self.names, counts, strict=True)
        return {name: area_in_mm2(count, Mpp(self.cell_um)) for name, count in pairs if count}


def cell_centres(shape: tuple[int, ...], size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The x of each column and the y of each row of a whole-slide raster, in level-0 pixels."""
    xs, ys = ((np.arange(n) + 0.5) * side / n for n, side in zip(shape[::-1], size, strict=True))
    return xs, ys
