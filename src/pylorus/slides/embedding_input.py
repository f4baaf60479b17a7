"""A slide or a plain image, opened as tiles for an encoder."""

import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pylorus.core.cache import Stamp, fingerprint, stamps
from pylorus.core.errors import InputError
from pylorus.core.recipe import TISSUE_RULE, Stain, Tiling
from pylorus.core.units import Microns, span_in_pixels
from pylorus.slides.images import read_image, resize
from pylorus.slides.quality.marks import Mark
from pylorus.slides.reader import Slide, open_slide
from pylorus.slides.stain import tile_transform
from pylorus.slides.stream import Tile, Transform, stream_tiles
from pylorus.slides.tiling import TileGrid, plan_tiles
from pylorus.slides.tissue import Tissue, find_tissue

#: Starts every fingerprint. Raise it when some file is read as other pixels than before.
READER_VERSION = "2:"
MAX_UNSCALED_SIDE = 4096
_ONE_TILE = 1.25  # an image up to this many tiles wide is itself a tile


@dataclass(frozen=True)
class Input:
    id: str
    kind: str  # "slide" or "image"
    path: Path
    mpp: float | None = None
    fallback_mpp: float | None = None
    artefacts: Path | None = None  # a GrandQC mask
    core: tuple[Path, str] | None = None  # on a microarray: an annotation file and a region in it

    def fingerprint(self) -> str:
        """Of all that decides which pixels are read."""
        paths = self._paths()
        if missing := [path for path in paths if not path.exists()]:
            raise InputError(f"{missing[0]} is missing: check the path.")
        region = self.core[1] if self.core else ""
        return READER_VERSION + "+".join(map(fingerprint, paths)) + region

    def stamps(self) -> list[Stamp]:
        """Far cheaper than the fingerprint, but changed by a move too."""
        return [each for path in self._paths() for each in stamps(path)]

    def stored_bytes(self) -> int:
        return sum(stamp.size for stamp in self.stamps())

    def _paths(self) -> list[Path]:
        mirax = self.path.suffix.lower() == ".mrxs" and self.path.with_suffix("").is_dir()
        pixels = self.path.with_suffix("") if mirax else self.path
        return [pixels, *filter(None, [self.artefacts, self.core and self.core[0]])]

    def find_tissue(self, slide: Slide, rule: str = TISSUE_RULE) -> Tissue:
        """On a microarray only this row's, since the other cores are other patients'."""
        tissue = find_tissue(slide, self.artefacts, rule)
        return _within_core(tissue, slide, *self.core) if self.core else tissue


class OpenInput:
    """`slide` is None for an image of unknown scale, which is tiled in its own pixels."""

    def __init__(self, item: Input, slide: Slide | None) -> None:
        self.item, self.slide = item, slide
        self.mpp = slide.mpp if slide else None
        self.size = slide.size if slide else (0, 0)
        self.tissue: Tissue | None = None  # found by `plan`, unless the image is used whole
        self._image: np.ndarray | None = None
        self._transforms: dict[tuple[str, bool], Transform | None] = {}

    @cached_property
    def fingerprint(self) -> str:
        return self.item.fingerprint()

    def stain_transform(self, stain: Stain, on_device: bool) -> Transform | None:
        """Fitted to the slide once."""
        if (key := (stain.digest(), on_device)) not in self._transforms:
            self._transforms[key] = tile_transform(stain, self.slide, on_device)
        return self._transforms[key]

    def plan(self, tiling: Tiling, rule: str = TISSUE_RULE) -> TileGrid:
        if self.slide is None:
            return self._plan_unscaled(tiling.size_px)
        span = span_in_pixels(Microns(tiling.size_um), self.slide.mpp)
        if self.item.kind == "image" and max(self.size) <= _ONE_TILE * span:
            return TileGrid(np.zeros((1, 2), np.int64), span, tiling.size_px, span)
        self.tissue = self.tissue or self.item.find_tissue(self.slide, rule)
        return plan_tiles(self.slide, self.tissue, tiling)

    def tiles(self, grid: TileGrid, transform: Transform) -> Generator[Tile, None, None]:
        if self.slide:
            yield from stream_tiles(self.slide, grid, transform)
            return
        assert self._image is not None
        for index, (x, y) in enumerate(grid.coords.tolist()):
            square = self._image[y : y + grid.span, x : x + grid.span]
            yield Tile(index, x, y, transform(resize(square, (grid.size, grid.size)), x, y))

    def _plan_unscaled(self, size_px: int) -> TileGrid:
        """Squares that cover the image, as near to its own resolution as whole squares allow."""
        self._image = read_image(self.item.path)
        height, width = self._image.shape[:2]
        self.size = width, height
        if max(self.size) > MAX_UNSCALED_SIDE:
            raise InputError(
                f"{self.item.path.name} is {width:,} x {height:,} pixels, too large to be one "
                "field, and records no pixel size: add an 'mpp' column or pass --mpp."
            )
        span = min(self.size) // max(1, round(min(self.size) / size_px))
        xs, ys = (
            np.linspace(0, side - span, math.ceil(side / span - 0.1)).astype(np.int64)
            for side in self.size
        )
        return TileGrid(np.array([(x, y) for y in ys for x in xs]), span, size_px, span)


@contextmanager
def open_input(item: Input) -> Iterator[OpenInput]:
    if item.kind == "image" and item.mpp is None and item.fallback_mpp is None and not item.core:
        yield OpenInput(item, None)
    else:
        with open_slide(item.path, item.mpp, item.fallback_mpp) as slide:
            yield OpenInput(item, slide)


def _within_core(tissue: Tissue, slide: Slide, annotation: Path, region: str) -> Tissue:
    import shapely

    from pylorus.slides.annotations import read_core

    core = read_core(annotation, slide, region)
    shapely.prepare(core)
    ys, xs = (
        (np.arange(count) + 0.5) * side / count
        for count, side in zip(tissue.marks.shape, slide.size[::-1], strict=True)
    )
    inside = shapely.contains_xy(core, xs[None, :], ys[:, None])
    return replace(tissue, marks=np.where(inside, tissue.marks, Mark.GLASS).astype(np.uint8))
