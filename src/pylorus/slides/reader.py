"""A slide of any format, read in level-0 pixels and microns."""

import time
from collections.abc import Callable
from contextlib import closing
from itertools import pairwise, product
from pathlib import Path
from typing import Self

import numpy as np
import openslide
import shapely

from pylorus.core.errors import InputError
from pylorus.core.options import PathArg
from pylorus.core.units import Mpp
from pylorus.slides.formats import dicom, plain, tiff, vendor
from pylorus.slides.formats.source import (
    BACKGROUND,
    CONVERT,
    Box,
    Incomplete,
    Pixels,
    Source,
    Unsupported,
)
from pylorus.slides.images import MAX_PIXELS, TIFF_SIGNATURES, resampled
from pylorus.slides.pyramid import View
from pylorus.slides.resolution import settle_mpp

MAX_SIDE = 1_000_000
MAX_SIDE_MM = 250
MAX_CORRUPT_SHARE = 0.05
_PLAIN_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".jp2")
_THUMBNAIL_BLOCK = 4096, 512  # decoded pixels held at once; low, to suit files stored in strips


class Slide:
    """`size` is (width, height). `origin` is the corner of the scanned area, QuPath's (0, 0)."""

    def __init__(self, path: Path, source: Source, mpp: Mpp) -> None:
        self.path, self.mpp = path, mpp
        self.size, self.origin, self.scanner = source.levels[0].size, source.origin, source.scanner
        self.corrupt: set[Box] = set()  # the stored tiles found undecodable so far
        self._source = source
        self._stamp = _stamp(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._source.close()

    def view(self, downsample: float) -> View:
        return View(self._source.levels, downsample, self.corrupt)

    def read(self, x: int, y: int, span: int, size: int) -> Pixels:
        """The square of `span` level-0 pixels at (x, y), as `size` x `size` RGB."""
        box = x, y, x + span, y + span
        return next(self.view(span / size).cutouts([box])).render((size, size))

    def thumbnail(self, mpp: float) -> Pixels:
        """The whole slide, from level-0 (0, 0), at `mpp` microns per pixel to the nearest pixel."""
        width, height = (max(1, round(side * self.mpp / mpp)) for side in self.size)
        across, down = self.size[0] / width, self.size[1] / height
        view = self.view(mpp / self.mpp)
        step_x, step_y = (max(1, int(side * view.downsample / across)) for side in _THUMBNAIL_BLOCK)
        rows = pairwise([*range(0, height, step_y), height])
        blocks = list(product(rows, pairwise([*range(0, width, step_x), width])))
        boxes = [(x0 * across, y0 * down, x1 * across, y1 * down) for (y0, y1), (x0, x1) in blocks]
        picture = np.empty((height, width, 3), np.uint8)
        for ((y0, y1), (x0, x1)), cutout in zip(blocks, view.cutouts(boxes), strict=True):
            picture[y0:y1, x0:x1] = cutout.render((x1 - x0, y1 - y0))
        picture[self.unscanned(width, height)] = BACKGROUND
        return picture

    def unscanned(self, width: int, height: int) -> np.ndarray:
        """Where, in a thumbnail, level 0 has no tiles, whatever coarser levels may show."""
        finest = self._source.levels[0]
        if finest.unscanned is None:
            return np.zeros((height, width), bool)
        steps = np.divide(self.size, (width, height)) / finest.tile
        return resampled(finest.unscanned, (width, height), steps)

    def refuse_if_corrupt(self, sound_pixels: float, within: np.ndarray | None = None) -> None:
        """Weigh what was lost against the tissue that was read. One stored tile is forgiven.

        Only what lies `within` some boxes counts, so that a sample is judged as all tiles would be.
        """
        boxes = np.array(list(self.corrupt)).reshape(-1, 4)
        if within is not None:
            own, theirs = shapely.STRtree(shapely.box(*within.T)).query(shapely.box(*boxes.T))
            pairs = np.stack([boxes[own], within[theirs]])
            boxes = np.c_[pairs[..., :2].max(axis=0), pairs[..., 2:].min(axis=0)]
        lost = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1).sum()
        forgiven = len(self.corrupt) == 1 and sound_pixels > 0
        if lost > MAX_CORRUPT_SHARE * (lost + sound_pixels) and not forgiven:
            raise InputError(
                f"{self.path.name} has {len(self.corrupt):,} corrupt stored tiles, over "
                f"{MAX_CORRUPT_SHARE:.0%} of its tissue: copy it again or rescan it."
            )

    def refuse_if_changed(self) -> None:
        if _stamp(self.path) != self._stamp:
            raise _still_copying(self.path)


def open_slide(path: PathArg, mpp: float | None = None, fallback_mpp: float | None = None) -> Slide:
    """`mpp` overrides what the file records; `fallback_mpp` is for a file that records nothing."""
    path = Path(path)
    source = _open_or_explain(path, _open)
    try:
        slide = Slide(path, source, settle_mpp(path.name, source, mpp, fallback_mpp))
        side = max(slide.size)
        if side > MAX_SIDE or side * slide.mpp > MAX_SIDE_MM * 1000:
            raise InputError(
                f"{path.name} is {side:,} pixels or {side * slide.mpp / 1000:,.0f} mm long. The "
                f"limits are {MAX_SIDE:,} and {MAX_SIDE_MM}: check its mpp, or split it."
            )
    except InputError:
        source.close()
        raise
    return slide


def read_whole(path: Path) -> Pixels:
    """A TIFF that is one field or tile, and so needs no scale."""
    with closing(_open_or_explain(path, tiff.open_tiff)) as source:
        width, height = source.levels[0].size
        if width * height > MAX_PIXELS:
            raise InputError(
                f"{path.name} has {width:,} x {height:,} pixels, and a plain image may have "
                f"{MAX_PIXELS:,}: give it as a slide."
            )
        cutout = next(View(source.levels[:1], 1, set()).cutouts([(0, 0, width, height)]))
        pixels = cutout.render((width, height))
    if cutout.corrupt:
        raise InputError(f"{path.name} is truncated or damaged: copy it again from its source.")
    return pixels


def _open_or_explain(path: Path, opener: Callable[[Path], Source]) -> Source:
    if not path.exists():
        raise InputError(f"{path} is missing: check the path.")
    try:
        return opener(path)
    except Incomplete as error:
        detail = f" ({error})" if str(error) else ""
        problem = f"{path.name} is truncated or damaged{detail}: copy it again from its source."
    except Unsupported as error:
        problem = error.explained(path.name)
    except OSError as error:
        problem = (
            f"{path.name} cannot be opened ({error.strerror}): check its permissions and drive."
        )
    except InputError as error:
        problem = str(error)
    raise _still_copying(path) if _is_growing(path) else InputError(problem)


def _open(path: Path) -> Source:
    if path.is_dir():
        return dicom.open_dicom(path)
    with path.open("rb") as file:
        start = file.read(132)
    if not start:
        raise Incomplete("it is empty")
    if path.suffix.lower() == ".kfb":
        return vendor.open_kfb(path)
    if path.suffix.lower() == ".vsi":
        # It is a TIFF, but of a preview: the slide lies in .ets files beside it.
        raise Unsupported("Olympus VSI cannot be read", CONVERT)
    if start[128:] == b"DICM":
        return dicom.open_dicom(path)
    if openslide.OpenSlide.detect_format(path) not in (None, "aperio", "generic-tiff"):
        return vendor.open_with_openslide(path)
    if start.startswith(TIFF_SIGNATURES):
        return tiff.open_tiff(path)
    if path.suffix.lower() in _PLAIN_SUFFIXES:
        return plain.open_plain(path)
    if path.suffix.lower() == ".mrxs":
        raise Incomplete(f"its folder '{path.stem}' must lie beside it")
    raise Unsupported("its format is not one that OpenSlide knows, nor TIFF, PNG or JPEG", CONVERT)


def _stamp(path: Path) -> list[tuple[float, int]]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [(file.stat().st_mtime, file.stat().st_size) for file in files if file.exists()]


def _is_growing(path: Path) -> bool:
    before = _stamp(path)
    if not any(time.time() - modified < 5 for modified, _ in before):
        return False
    time.sleep(0.5)
    return _stamp(path) != before


def _still_copying(path: Path) -> InputError:
    return InputError(f"{path.name} is still being copied: run again when the copy has finished.")
