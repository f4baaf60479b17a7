"""What `predict` leaves for each slide of `ebv-regions`."""

from pathlib import Path

import numpy as np
import pandas as pd

from pylorus.core.files import write_csv
from pylorus.learn.tiles.gate import NORMAL, REGIONS, TUMOUR
from pylorus.methods.ebv_regions.model import Slides
from pylorus.report.maps import Backdrop, class_map, heat_map, save_map
from pylorus.report.style import colour
from pylorus.slides.geojson import Objects, tile_shapes, write_geojson
from pylorus.slides.overlap import average_overlaps
from pylorus.slides.reader import open_slide

_COLOURS = {TUMOUR: colour(1), NORMAL: colour(2)}


def write_region_maps(folder: Path, slides: Slides, name: str, tiles: pd.DataFrame) -> Path:
    """Write the tiles as a table and for QuPath, and the maps. Gives the map to show first."""
    item, span = slides.source.inputs[name], slides.source.grids[name].span
    with open_slide(item.path, item.mpp, item.fallback_mpp) as slide:
        backdrop, origin = Backdrop.of(slide), slide.origin
    coords, regions = tiles[["x", "y"]].to_numpy(int), tiles["region"].to_numpy(object)
    values = {column: tiles[column].to_numpy(float) for column in ("score", "infiltration")}
    table = tiles[["x", "y"]].assign(span=span, region=regions, **values)
    write_csv(folder / "tiles.csv", table.round(5))
    shapes = Objects("tile", tile_shapes(coords, span), regions, values)
    write_geojson(folder / "tiles.geojson", [shapes], _COLOURS, origin)

    inside = {region: regions == region for region in REGIONS}
    gated = regions != ""
    shares = np.column_stack(list(inside.values()))[gated]
    labels = average_overlaps(
        coords[gated], span, shares, backdrop.shape, backdrop.size
    ).top_class()
    save_map(folder / "regions.png", class_map(backdrop, labels, _COLOURS, name))
    heats = {
        f"ebv-{region}.png": (
            np.where(own, values["score"], np.nan),
            f"EBV score, {region}",
            (0, 1),
        )
        for region, own in inside.items()
    }
    most = np.nanmax([*values["infiltration"], 0]) or 1
    heats["infiltration.png"] = values["infiltration"], slides.unit, (0, most)
    drawn = [file for file, (heat, *_) in heats.items() if np.isfinite(heat).any()]
    for file in drawn:
        save_map(folder / file, heat_map(backdrop, coords, span, *heats[file], title=name))
    return folder / [*drawn, "regions.png"][0]
