"""The maps that models made of one input, or that a run's models can make at little cost."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pylorus.report.style import COLOURS
from pylorus.slides.reader import Slide
from pylorus.slides.tile_map import LEGEND_FILE, TILES_FILE, TileMap
from pylorus.viewer.cases import ShownModel
from pylorus.viewer.folder import Folder
from pylorus.viewer.layers import Layer
from pylorus.viewer.layers.feature_maps import FeatureMaps
from pylorus.viewer.layers.scales import Scales
from pylorus.viewer.layers.shares import FindTissue
from pylorus.viewer.layers.tile_scores import ClassLayer, HeatLayer, Tiles, is_chance, label_of
from pylorus.viewer.once import once
from pylorus.viewer.records import nested
from pylorus.viewer.sources import Viewable

Palette = Callable[[Sequence[str]], dict[str, str]]
_OUT_OF_FOLD = "Annotated tiles, each scored by a model that never saw this patient."
_FINAL_MODEL = "By the final model, which was trained on every case outside the test set."


class Offer(NamedTuple):
    group: str  # "map", "nuclei" or "tissue"
    name: str
    load: Callable[[], Layer]
    model: str = ""


class Setting(NamedTuple):
    """What all the maps of one input have in common."""

    folder: Folder
    source: Viewable
    slide: Slide
    tissue: FindTissue
    scales: Scales


class _Stored(NamedTuple):
    tiles: Path
    legend: Path


def stored_maps(setting: Setting, palette: Palette | None) -> Iterator[Offer]:
    folder, source = setting.folder, setting.source
    if table := _own_table(folder, source):
        yield from _of_file(setting, table, partial(_own_table, folder), "", "", palette)
    for model in ["", *folder.cards]:
        if mask := folder.file(model, source.id, "mask.tif"):
            yield Offer("map", "Segmentation", partial(_segmentation, mask, setting), model)
        elif path := folder.file(model, source.id, TILES_FILE):
            tasks = {
                f"tasks/{t.name}": f"{t.stem}: " for t in sorted(path.parent.glob("tasks/*.csv"))
            }
            for name, title in {TILES_FILE: "", **tasks}.items():
                find = partial(_predicted_table, folder, model, name)
                if table := find(source):
                    yield from _of_file(setting, table, find, model, title)


def _own_table(folder: Folder, source: Viewable) -> _Stored | None:
    path = folder.moved.files(source).get("tile_scores")
    return _Stored(path, path.with_name(LEGEND_FILE)) if path and path.is_file() else None


def _predicted_table(folder: Folder, model: str, name: str, source: Viewable) -> _Stored | None:
    """One model's maps lie in DIR/<id>; those of several, in DIR/<model>/<id>."""
    path = folder.file(model, source.id, name)
    return _Stored(path, folder.path / model / source.id / LEGEND_FILE) if path else None


def _of_file(
    setting: Setting,
    table: _Stored,
    find: Callable[[Viewable], _Stored | None],
    model: str,
    title: str,
    palette: Palette | None = None,
) -> Iterator[Offer]:
    """`find` gives the like table of another input."""
    first, mpp, scales = TileMap.read(*table, most_rows=1), setting.slide.mpp, setting.scales

    def reader(column: str, source: Viewable) -> Callable[[], np.ndarray] | None:
        other = find(source)
        return (lambda: TileMap.read(*other).values[column].to_numpy(float)) if other else None

    def heat(column: str) -> Layer:
        shared = (
            None
            if is_chance(column)
            else scales.limits(model, (title, column), partial(reader, column))
        )
        return HeatLayer(tiles(), column, shared=shared)

    labels = {name: label_of(name, first.titles) for name in first.values}
    tiles = once(lambda: Tiles.of(TileMap.read(*table), mpp))
    colours = palette or partial(with_spare_colours, dict(first.colours))
    classes = partial(_classes, tiles, colours, "", setting.tissue)
    return (o._replace(name=title + o.name) for o in _offers(labels, classes, heat, model))


def run_maps(setting: Setting, models: Sequence[ShownModel], palette: Palette) -> Iterator[Offer]:
    """A run keeps no maps, but it has its held-out tiles' scores, or its slides' features."""
    source = setting.source
    for model in models:
        rows, tiling = model.rows, next(nested(model.card, "tiling"), None)
        if (
            tiling
            and {"input", "x", "y"} <= set(rows)
            and (own := rows["input"] == source.id).any()
        ):
            chances = [f"prob_{name}" for name in model.card["target"]["classes"]]
            table = rows.loc[own, ["x", "y", *chances]].astype(float)
            span = round(tiling["size_um"] / setting.slide.mpp)
            tiles = once(partial(Tiles.of_table, table.assign(drawn=rows["truth"], span=span)))
            yield from _offers(
                {name: label_of(name, {}) for name in chances},
                partial(_classes, tiles, palette, _OUT_OF_FOLD, setting.tissue),
                partial(_held_out_heat, tiles),
                model.name,
            )
        if (maps := FeatureMaps(setting.folder, model)).features(source):
            yield Offer("map", "Heat map", partial(_of_features, setting, maps), model.name)


def _offers(
    labels: Mapping[str, str],
    classes: Callable[[], Layer],
    heat: Callable[[str], Layer],
    model: str,
) -> Iterator[Offer]:
    if any(name == "region" or name.startswith("prob_") for name in labels):
        yield Offer("map", "Classes", classes, model)
    for column, label in labels.items():
        if column != "region":
            yield Offer("map", label, partial(heat, column), model)


def _classes(tiles: Callable[[], Tiles], palette: Palette, note: str, tissue: FindTissue) -> Layer:
    chances = tiles().chances
    return ClassLayer(tiles(), chances.to_numpy(float), palette(list(chances)), note, tissue)


def _held_out_heat(tiles: Callable[[], Tiles], column: str) -> Layer:
    return HeatLayer(tiles(), column, _OUT_OF_FOLD)


def with_spare_colours(known: dict[str, str], names: Sequence[str]) -> dict[str, str]:
    """New names are added to `known`, each with the colour that is least used there."""
    for name in names:
        known.setdefault(name, min(COLOURS, key=list(known.values()).count))
    return {name: known[name] for name in names}


def _segmentation(mask: Path, setting: Setting) -> Layer:
    from pylorus.viewer.layers.segmentation import SegmentationLayer

    return SegmentationLayer(mask, setting.slide.size, setting.tissue)


def _of_features(setting: Setting, maps: FeatureMaps) -> Layer:
    def reader(source: Viewable) -> Callable[[], np.ndarray] | None:
        return (
            (lambda: maps.of(source).values.iloc[:, 0].to_numpy(float))
            if maps.features(source)
            else None
        )

    found = Tiles.of(maps.of(setting.source), setting.slide.mpp)
    shared = setting.scales.limits(maps.model.name, "features", reader)
    return HeatLayer(found, found.values.columns[0], _FINAL_MODEL, shared)
