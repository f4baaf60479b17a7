"""Maps of a slide: heat, classes or drawn regions over its thumbnail, with a scale bar."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pylorus.core.files import write_bytes
from pylorus.report import style
from pylorus.slides.backdrop import Backdrop
from pylorus.slides.overlap import average_overlaps
from pylorus.slides.tile_map import MAP_PICTURE, TileMap

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from pylorus.slides.annotations import Region

BACKGROUND_CLASS = "background"
_OVERLAY = 0.65  # opacity over a thumbnail


def class_colours(classes: Iterable[str]) -> dict[str, str]:
    return {name: style.colour(index) for index, name in enumerate(classes)}


def colours_on_background(classes: Sequence[str]) -> dict[str, str]:
    colours = class_colours(name for name in classes if name != BACKGROUND_CLASS)
    return {name: colours.get(name, "#e8e2c8") for name in classes}


def write_map(folder: Path, found: TileMap, slide: Backdrop | None) -> Path:
    """Write a slide's tables, its files for QuPath and its pictures. Gives the one to show first."""
    places, title = (found.coords, found.span), folder.name
    backdrop = slide if slide and found.fits_slide else Backdrop.around(*places, found.mpp)
    found.write(folder, backdrop.origin)
    pictures = {
        file: heat_map(backdrop, *places, values, label, limits, title)
        for file, label, values, limits in found.heat
    }
    if found.raster is not None:
        pictures[MAP_PICTURE] = class_map(backdrop, found.raster, found.colours, title)
    elif "region" in found.values:
        inside = found.chances.reindex(columns=list(found.colours), fill_value=0).to_numpy(float)
        inside = np.where(np.nansum(inside, axis=1, keepdims=True) > 0, inside, np.nan)
        regions = average_overlaps(*places, inside, backdrop.shape, backdrop.size).top_class()
        pictures["regions.png"] = class_map(backdrop, regions, found.colours, title)
    for name, figure in pictures.items():
        save_map(folder / name, figure)
    return folder / next(iter(pictures))


def heat_map(
    backdrop: Backdrop,
    coords: np.ndarray,
    span: float,
    values: np.ndarray,
    label: str,
    limits: tuple[float, float] | None = (0, 1),
    title: str = "",
) -> Figure:
    """One value for each tile, averaged where tiles overlap. No `limits` means the values' own."""
    mosaic = average_overlaps(coords, span, values, backdrop.shape, backdrop.size)
    low, high = limits or (None, None)
    with _canvas(backdrop, title) as axes:
        heat = mosaic.raster(mosaic.values[..., 0])
        image = _overlay(axes, backdrop, heat, cmap="viridis", vmin=low, vmax=high)
        bar = axes.inset_axes((1.03, 0.1, 0.025, 0.8))
        axes.figure.colorbar(image, cax=bar, label=style.short(label, 40))
    return axes.figure


def class_map(
    backdrop: Backdrop, labels: np.ndarray, colours: Mapping[str, str], title: str = ""
) -> Figure:
    """`labels` is a raster of any size over the slide: indices into `colours`, or -1 for none.

    For tiles' probabilities, that is `average_overlaps(...).top_class()`.
    """
    palette = [[*bytes.fromhex(code[1:]), 255] for code in colours.values()] + [[0, 0, 0, 0]]
    rows, columns = (
        ((np.arange(shown) + 0.5) * (side / shown)).astype(int)
        for side, shown in zip(labels.shape, backdrop.shape, strict=True)
    )
    with _canvas(backdrop, title) as axes:
        _overlay(axes, backdrop, np.array(palette, np.uint8)[labels[rows][:, columns]])
        _legend(axes, colours)
    return axes.figure


def region_map(backdrop: Backdrop, regions: Sequence[Region], title: str = "") -> Figure:
    """Annotations as they were read: areas with their holes, lines and points."""
    import shapely
    from matplotlib.collections import LineCollection, PathCollection
    from matplotlib.path import Path as Outline

    colours = class_colours(sorted({region.label for region in regions}))
    with _canvas(backdrop, title) as axes:
        for label, colour in colours.items():
            parts = shapely.get_parts([each.shape for each in regions if each.label == label])
            points, lines, areas = (parts[shapely.get_dimensions(parts) == n] for n in range(3))
            outlines = [
                Outline.make_compound_path(
                    *(Outline(np.array(ring.coords)) for ring in shapely.get_rings(area))
                )
                for area in shapely.orient_polygons(areas)
            ]
            axes.add_collection(PathCollection(outlines, fc=f"{colour}40", ec=colour, lw=1))
            axes.add_collection(LineCollection([line.coords for line in lines], color=colour))
            axes.plot(*shapely.get_coordinates(points).T, ".", color=colour, markersize=3)
        for drawn in [*axes.collections, *axes.lines]:
            drawn.set_rasterized(True)
        _legend(axes, colours)
    return axes.figure


def save_map(path: Path, figure: Figure) -> None:
    write_bytes(path, style.render_png(figure, dpi=200))


@contextmanager
def _canvas(backdrop: Backdrop, title: str) -> Iterator[Any]:
    width, height = backdrop.size
    inches = np.clip(0.75 * style.FULL * height / width, 1.6, 6.5) + 0.7
    with style.new_figure(style.FULL, inches) as figure:
        axes = figure.add_subplot()
        if backdrop.thumbnail is not None:
            axes.imshow(
                backdrop.thumbnail, extent=(0, width, height, 0), cmap="gray", vmin=0, vmax=255
            )
        yield axes
        axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal", xticks=[], yticks=[])
        axes.set_title(style.short(title, 70))
        axes.spines[:].set(visible=True, color=style.FAINT)
        _scale_bar(axes, backdrop)


def _overlay(axes: Axes, backdrop: Backdrop, pixels: np.ndarray, **colouring: Any) -> Any:
    extent = (0, backdrop.size[0], backdrop.size[1], 0)
    opacity = 1 if backdrop.thumbnail is None else _OVERLAY
    return axes.imshow(pixels, extent=extent, alpha=opacity, interpolation="nearest", **colouring)


def _legend(axes: Axes, colours: Mapping[str, str]) -> None:
    from matplotlib.patches import Patch

    patches = [Patch(color=colour) for colour in colours.values()]
    names = [style.short(name, 22) for name in colours]
    axes.legend(patches, names, loc="upper left", bbox_to_anchor=(1, 1))


def _scale_bar(axes: Axes, backdrop: Backdrop) -> None:
    """Under the map, where it hides no tissue. In pixels where their size is unknown."""
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    per_pixel = backdrop.mpp or 1
    most = backdrop.size[0] * per_pixel / 4
    power = 10.0 ** math.floor(math.log10(most))
    length = max(step * power for step in (1, 2, 5) if step * power <= most)
    metric = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    bar = AnchoredSizeBar(
        axes.transData,
        length / per_pixel,
        metric if backdrop.mpp else f"{length:,.0f} px",
        "upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=axes.transAxes,
        borderpad=0.4,
        frameon=False,
        size_vertical=max(backdrop.size) / 200,
    )
    axes.add_artist(bar).set_clip_on(False)
