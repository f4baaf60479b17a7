"""Drawn slides of a given format and size, for the other benchmarks."""

from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from pylorus.synthetic.aperio import TILE
from pylorus.synthetic.slide import draw_slide

#: Microns per pixel.
FORMATS = {"40x": 0.25, "20x": 0.5, "0.31um": 0.31, "0.59um": 0.59, "jpeg2000": 0.25}
_APERIO_JPEG2000_RGB = 33005


def draw(path: Path, kind: str, tiles: int) -> Path:
    """With about so many tiles of 128 um."""
    width = round(128 * (tiles / 0.523) ** 0.5 / FORMATS[kind])
    draw_slide(path, (width, round(0.9 * width)), FORMATS[kind], seed=tiles)
    if kind == "jpeg2000":
        _recode(path.rename(path.with_suffix(".jpeg")), path)
    return path


def _recode(source: Path, path: Path) -> None:
    stored = source.read_bytes()
    with tifffile.TiffFile(source) as old, tifffile.TiffWriter(path) as new:
        for page in old.pages:
            described = {"description": page.description, "metadata": None}
            if not page.is_tiled:
                new.write(page.asarray(), **described)
                continue

            @cache
            def recoded(offset, count, page=page):
                pixels = page.decode(
                    stored[offset : offset + count], 0, jpegtables=page.jpegtables
                )[0]
                return imagecodecs.jpeg2k_encode(pixels[0], 38, codecformat="J2K", reversible=False)

            new.write(
                map(recoded, page.dataoffsets, page.databytecounts, strict=True),
                shape=page.shape, dtype=np.uint8, tile=(TILE, TILE), photometric="rgb",
                compression=_APERIO_JPEG2000_RGB, **described,
            )  # fmt: skip
    source.unlink()
