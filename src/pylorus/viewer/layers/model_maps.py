"""The maps that models made of one input, or that a run's models can make at little cost."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pylorus.core.checksums import is_intact
from pylorus.core.errors import InputError
from pylorus.report.style import COLOURS
from pylorus.slides.reader import Slide
from pylorus.slides.tile_map import LEGEND_FILE, TILES_FILE, TileMap
from pylorus.viewer.cases import ShownModel
from pylorus.viewer.folder import Folder
from pylorus.viewer.layers import Layer
from pylorus.viewer.layers.tile_scores import ClassLayer, HeatLayer, Tiles, label_of
from pylorus.viewer.once import once
from pylorus.viewer.records import nested, read_rows
from pylorus.viewer.sources import Viewable

Palette = Callable[[Sequence[str]], dict[str, str]]
_OUT_OF_FOLD = "Annotated tiles, each scored by a model that never saw this patient."
_FINAL_MODEL = "By the final model, which was trained on every case outside the test set."


class Offer(NamedTuple):
    group: str  # "map", "nuclei" or "tissue"
    name: str
    load: Callable[[], Layer]
    model: str = ""


def stored_maps(
    folder: Folder, source: Viewable, slide: Slide, palette: Palette | None
) -> Iterator[Offer]:
    """One model's maps lie in DIR/<id>; those of several, in DIR/<model>/<id>."""
    if (path := folder.moved.files(source).get("tile_scores")) and path.is_file():
        yield from _of_file(path, "", slide.mpp, palette)
    for model in ["", *folder.cards]:
        if mask := folder.file(model, source.id, "mask.tif"):
            yield Offer("map", "Segmentation", partial(_segmentation, mask, slide), model)
        elif path := folder.file(model, source.id, TILES_FILE):
            yield from _of_file(path, model, slide.mpp)
            for task in sorted(path.parent.glob("tasks/*.csv")):
                if folder.file(str(task)):
                    offers = _of_file(task, model, slide.mpp, legend=path.with_name(LEGEND_FILE))
                    yield from (o._replace(name=f"{task.stem}: {o.name}") for o in offers)


def run_maps(
    folder: Folder, models: Sequence[ShownModel], source: Viewable, slide: Slide, palette: Palette
) -> Iterator[Offer]:
    """A run keeps no maps, but it has its held-out tiles' scores, or its slides' features."""
    for model in models:
        rows, tiling = model.rows, next(nested(model.card, "tiling"), None)
        if (
            tiling
            and {"input", "x", "y"} <= set(rows)
            and (own := rows["input"] == source.id).any()
        ):
            chances = [f"prob_{name}" for name in model.card["target"]["classes"]]
            table = rows.loc[own, ["x", "y", *chances]].astype(float)
            table = table.assign(drawn=rows["truth"], span=round(tiling["size_um"] / slide.mpp))
            tiles = once(partial(Tiles.of_table, table))
            yield from _of_tiles(
                tiles,
                {name: label_of(name, {}) for name in chances},
                model.name,
                palette,
                _OUT_OF_FOLD,
            )
        if features := features_of(folder, model, source):
            load = partial(_contribution_map, folder, model, source, features, slide.mpp)
            yield Offer("map", "Heat map", load, model.name)


def features_of(
    folder: Folder, model: ShownModel, source: Viewable, kind: str = "features"
) -> Path | None:
    """The encoder's, or the "scout"'s."""
    table = read_rows(folder.file("tables", f"{model.name}-features.csv"))
    paths = table[kind][table["id"] == source.id].dropna() if kind in table else ()
    return next((Path(path) for path in paths if Path(path).is_file()), None)


def _of_file(
    path: Path, model: str, mpp: float, palette: Palette | None = None, legend: Path | None = None
) -> Iterator[Offer]:
    legend = legend or path.with_name(LEGEND_FILE)
    first = TileMap.read(path, legend, most_rows=1)
    labels = {name: label_of(name, first.titles) for name in first.values}
    tiles = once(lambda: Tiles.of(TileMap.read(path, legend), mpp))
    return _of_tiles(
        tiles, labels, model, palette or partial(with_spare_colours, dict(first.colours))
    )


def _of_tiles(
    tiles: Callable[[], Tiles],
    labels: Mapping[str, str],
    model: str,
    palette: Palette,
    note: str = "",
) -> Iterator[Offer]:
    def classes() -> Layer:
        chances = tiles().chances
        return ClassLayer(tiles(), chances.to_numpy(float), palette(list(chances)), note)

    def heat(column: str) -> Layer:
        return HeatLayer(tiles(), column, note)

    if any(name == "region" or name.startswith("prob_") for name in labels):
        yield Offer("map", "Classes", classes, model)
    for column, label in labels.items():
        if column != "region":
            yield Offer("map", label, partial(heat, column), model)


def with_spare_colours(known: dict[str, str], names: Sequence[str]) -> dict[str, str]:
    """New names are added to `known`, each with the colour that is least used there."""
    for name in names:
        known.setdefault(name, min(COLOURS, key=list(known.values()).count))
    return {name: known[name] for name in names}


def _segmentation(mask: Path, slide: Slide) -> Layer:
    from pylorus.viewer.layers.segmentation import SegmentationLayer

    return SegmentationLayer(mask, slide.size)


def _contribution_map(
    folder: Folder, model: ShownModel, source: Viewable, path: Path, mpp: float
) -> Layer:
    from pylorus.learn.ensemble.model import Ensemble
    from pylorus.learn.model_folder import stored_models
    from pylorus.methods.base import load_model
    from pylorus.slides.features import read_features

    features = read_features(path)
    if features.coords is None:
        raise InputError(f"{path.name} does not say where its tiles lie, so there is no map.")
    _, fitted = load_model(stored_models(folder.path / "models" / model.name)[0], {})
    assert isinstance(fitted, Ensemble)
    made_for = fitted.slides.provenance if fitted.slides else None
    if not (made_for and made_for.origin.matches(features.origin)):
        raise InputError(f"{path} has been replaced by other features since this run.")
    own = model.rows[model.rows["id"].isin([source.id, source.patient])]
    scores = np.nan_to_num(own[fitted.target.score_columns].astype(float).mean().to_numpy())
    scorer, glance = fitted.tile_scorer, features_of(folder, model, source, "scout")
    if features.is_sample and fitted.scout and glance and is_intact(glance):
        coarse = fitted.scout.glance.read(glance)
        search = fitted.scout.search(coarse, features, scorer)
        found = scorer.scouted_map(features, coarse.coords, search.estimate(), search.rows, scores)
    else:
        found = scorer.map_of(features, scores)
    return HeatLayer(Tiles.of(found, mpp), found.values.columns[0], _FINAL_MODEL)
