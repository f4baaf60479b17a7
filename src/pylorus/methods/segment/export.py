"""What `predict` leaves for an input that was segmented."""

import json
import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

from pylorus.core.files import atomic, write_text
from pylorus.core.output import FINISHED
from pylorus.core.scratch import scratch
from pylorus.core.units import area_in_mm2
from pylorus.methods.segment.segmenter import Segmenter
from pylorus.methods.segment.windows import Plan, as_windowed
from pylorus.report.maps import (
    BACKGROUND_CLASS,
    colours_on_background,
    write_map,
)
from pylorus.slides.backdrop import Thumbnail
from pylorus.slides.opened import OpenInput, PixelMeasure
from pylorus.slides.outlines import outline
from pylorus.slides.tile_map import TileMap

NOT_ASSESSED = 255
_TRACED_SIDE = 8192  # QuPath is slow with outlines finer than this


@dataclass(frozen=True)
class SegmentExport(PixelMeasure[dict[str, float]]):
    """Writes `output/<id>/`, unless an interrupted run finished it, and gives each class's extent."""

    segmenter: Segmenter = field(repr=False)
    output: Path
    activity = "Segmenting"
    runs_network = True

    def take(self, opened: OpenInput) -> dict[str, float]:
        folder = self.output / opened.item.id
        if not (record := folder / FINISHED).exists():
            extents = _export(
                self.segmenter, as_windowed(opened, self.segmenter.window.scaled), folder
            )
            write_text(record, json.dumps(extents, default=float))
        return json.loads(record.read_bytes())


def _export(segmenter: Segmenter, view: OpenInput, folder: Path) -> dict[str, float]:
    slide, classes, scaled = view.slide, segmenter.classes, segmenter.window.scaled
    plan = Plan.of(view, segmenter.window)
    folder.mkdir(parents=True, exist_ok=True)
    with scratch(folder) as on_disk:
        side, shrink = plan.cell_px, plan.cell / plan.cell_px
        width, height = (math.ceil(length / shrink - 0.5) for length in slide.size)
        # On disk, so that memory does not grow with the slide. It holds each class plus one.
        mask = np.memmap(on_disk, np.uint8, "w+", shape=(height, width))
        places, counts = [], []
        for (x, y), labels in segmenter.cells(view, plan):
            inside = labels[: max(height - y * side, 0), : max(width - x * side, 0)]
            mask[y * side : (y + 1) * side, x * side : (x + 1) * side] = inside + 1
            places.append((x * plan.cell, y * plan.cell))
            counts.append(np.bincount(labels.ravel() + 1, minlength=len(classes) + 1)[1:])
        _write_mask(folder / "mask.tif", mask, classes, slide.mpp * shrink if scaled else None)
        step = math.ceil(max(mask.shape) / _TRACED_SIDE)
        overview = mask[step // 2 :: step, step // 2 :: step].astype(np.int8) - 1
        del mask  # Windows cannot remove a file that is still mapped.

    pixels, backdrop = pd.DataFrame(counts, columns=list(classes)), view.take(Thumbnail())
    named = {name: n for n, name in enumerate(classes) if name != BACKGROUND_CLASS}
    found = TileMap(
        np.array(places),
        plan.cell,
        pixels.div(pixels.sum(axis=1), axis=0).round(4).add_prefix("prob_"),
        colours_on_background(classes),
        raster=overview,
        outlines={name: outline(overview == n, (shrink * step,) * 2) for name, n in named.items()},
    )
    write_map(folder, found, backdrop if scaled else replace(backdrop, mpp=None))
    totals = pixels.sum()
    extents = {f"share_{name}": totals[name] / totals.sum() for name in classes}
    if scaled:
        extents |= {f"area_mm2_{k}": area_in_mm2(totals[k] * shrink**2, slide.mpp) for k in classes}
    return extents


def _write_mask(path: Path, mask: np.ndarray, classes: tuple[str, ...], mpp: float | None) -> None:
    tile, (height, width) = 512, mask.shape
    tiles = (
        mask[top : top + tile, left : left + tile] - np.uint8(1)  # which wraps to NOT_ASSESSED
        for top in range(0, height, tile)
        for left in range(0, width, tile)
    )
    with atomic(path) as partial:
        tifffile.imwrite(
            partial,
            tiles,
            shape=mask.shape,
            dtype=np.uint8,
            tile=(tile, tile),
            compression="zlib",
            resolution=(1e4 / mpp,) * 2 if mpp else None,
            resolutionunit="CENTIMETER" if mpp else None,
            metadata={"classes": dict(enumerate(classes)) | {NOT_ASSESSED: "not assessed"}},
        )
