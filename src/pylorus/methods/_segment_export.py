"""What `predict` leaves for an input that was segmented."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

from pylorus.core.files import atomic, write_csv
from pylorus.core.scratch import scratch
from pylorus.core.units import area_in_mm2
from pylorus.learn.segment.segmenter import Segmenter
from pylorus.learn.segment.truth import BACKGROUND
from pylorus.learn.segment.windows import Plan
from pylorus.methods._class_maps import PICTURE
from pylorus.report.maps import Backdrop, class_map, save_map
from pylorus.report.segment import segment_colours
from pylorus.slides.embedding_input import Input
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.outlines import outline

NOT_ASSESSED = 255
_TRACED_SIDE = 8192  # QuPath is slow with outlines finer than this


def export_segmentation(segmenter: Segmenter, output: Path, item: Input) -> dict[str, float]:
    """Write mask.tif, regions.geojson, tiles.csv and the picture; give each class's extent."""
    folder, classes, scaled = output / item.id, segmenter.classes, segmenter.window.scaled
    folder.mkdir(parents=True, exist_ok=True)
    with segmenter.window.open(item) as slide, scratch(folder) as on_disk:
        plan = Plan.of(item, slide, segmenter.window)
        side, shrink = plan.cell_px, plan.cell / plan.cell_px
        width, height = (math.ceil(length / shrink - 0.5) for length in slide.size)
        # On disk, so that memory does not grow with the slide. It holds each class plus one.
        mask = np.memmap(on_disk, np.uint8, "w+", shape=(height, width))
        places, counts = [], []
        for (x, y), labels in segmenter.cells(slide, plan):
            inside = labels[: max(height - y * side, 0), : max(width - x * side, 0)]
            mask[y * side : (y + 1) * side, x * side : (x + 1) * side] = inside + 1
            places.append((x * plan.cell, y * plan.cell, plan.cell))
            counts.append(np.bincount(labels.ravel() + 1, minlength=len(classes) + 1)[1:])
        _write_mask(folder / "mask.tif", mask, classes, slide.mpp * shrink if scaled else None)
        step = math.ceil(max(mask.shape) / _TRACED_SIDE)
        overview = mask[step // 2 :: step, step // 2 :: step].astype(np.int8) - 1
        del mask  # Windows cannot remove a file that is still mapped.
        thumbnail, origin = Backdrop.of(slide).thumbnail, slide.origin
        backdrop = Backdrop(slide.size, slide.mpp if scaled else None, thumbnail)

    colours = segment_colours(classes)
    named = {name: n for n, name in enumerate(classes) if name != BACKGROUND}
    traced = ((name, outline(overview == n, (shrink * step,) * 2)) for name, n in named.items())
    regions = (Objects("annotation", parts, [name] * len(parts)) for name, parts in traced)
    write_geojson(folder / "regions.geojson", regions, colours, origin)
    save_map(folder / PICTURE, class_map(backdrop, overview, colours, item.id))

    pixels = pd.DataFrame(counts, columns=list(classes))
    shares = pixels.div(pixels.sum(axis=1), axis=0).round(4).add_prefix("prob_")
    write_csv(folder / "tiles.csv", pd.DataFrame(places, columns=["x", "y", "span"]).join(shares))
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
