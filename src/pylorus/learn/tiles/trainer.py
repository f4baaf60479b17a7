"""From labelled tiles to a classifier."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError, listing
from pylorus.core.recipe import Stain
from pylorus.engine.devices import choose_device
from pylorus.engine.encoders import load_encoder
from pylorus.engine.memo import key_of
from pylorus.learn.loop_batches import balanced_rows, hold_out_patients
from pylorus.learn.tiles.augment import Augmenter
from pylorus.learn.tiles.backbone import Backbone
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.settings import TileSettings
from pylorus.learn.tiles.source import TileSource
from pylorus.slides.embedding import make_recipe

_MOST_HEAD_ROWS = 60_000  # under a gigabyte of features; a linear head gains nothing from more


class TileTrainer:
    """Holds what all folds share: the tiles' places, the encoder and the stain references."""

    def __init__(
        self, settings: TileSettings, options: Mapping[str, Any], seed: int, scaled: bool = True
    ) -> None:
        self.settings, self.seed = settings, seed
        chosen = settings.model_dump(include={"encoder", "tile_um", "tile_px"}, exclude_none=True)
        self.options = {**chosen, **options}
        choose_device(options.get("device", "auto"))  # A wrong one is refused before any work.
        recipe = make_recipe(self.options)
        tiling = recipe.tiling.model_copy(
            update={"overlap": settings.overlap, "min_tissue": settings.min_tissue}
        )
        self.recipe = recipe.model_copy(update={"tiling": tiling})
        encoder = load_encoder(self.options["encoder"])
        if settings.train != "head" and "architecture" not in encoder.config:
            raise PylorusError(
                f"Only timm networks can be fine-tuned, and '{encoder.name}' is not one. "
                'Choose another --encoder, or set train = "head".'
            )
        self.backbone = Backbone(encoder, tiling.size_px, options, settings.train == "head")
        self.source = TileSource(tiling, options, scaled)
        self._stains: dict[tuple[str, ...], Stain] = {}
        self._fitted: dict[str, TileClassifier] = {}

    def stain(self, rows: pd.DataFrame) -> Stain:
        """The reference fitted to these training rows."""
        if (key := tuple(rows["id"])) not in self._stains:
            self._stains[key] = make_recipe(self.options, rows).stain
        return self._stains[key]

    def fit(self, tiles: pd.DataFrame, classes: Sequence[str], stain: Stain) -> TileClassifier:
        """`tiles` are rows from `source.add`, with each `truth` among `classes`.

        It is kept, since leaving out fold 1 within fold 2 is leaving out fold 2 within fold 1.
        """
        taught = tiles[["input", "tile", "truth"]].to_numpy().tolist()
        if (key := key_of(taught, tuple(classes), stain.digest())) not in self._fitted:
            self._fitted[key] = self._fit(tiles, classes, stain)
        return self._fitted[key]

    def _fit(self, tiles: pd.DataFrame, classes: Sequence[str], stain: Stain) -> TileClassifier:
        labels = pd.Index(classes).get_indexer(tiles["truth"])
        if absent := [name for index, name in enumerate(classes) if index not in labels]:
            raise PylorusError(
                f"No training patient of one fold has a tile of: {listing(absent)}. Annotate it "
                "in more patients, or lower --folds."
            )
        settings, backbone = self.settings, self.backbone
        if settings.train == "head":
            from pylorus.learn.tiles.head import fit_head

            head = fit_head(*self._features(tiles, labels, stain), settings.penalty)
        else:
            from pylorus.learn.tiles.tuning import fine_tune

            held = hold_out_patients(tiles["patient"].to_numpy(str), labels, self.seed)
            backbone, head = fine_tune(
                backbone, self.source, tiles, labels, held, stain, settings, self.seed
            )
        recipe = self.recipe.model_copy(update={"stain": stain})
        return TileClassifier(tuple(classes), recipe, backbone, head, self.source.scaled)

    def _features(
        self, tiles: pd.DataFrame, labels: np.ndarray, stain: Stain
    ) -> tuple[np.ndarray, np.ndarray]:
        settings, views = self.settings, 1 + self.settings.copies
        rows = np.arange(len(tiles))
        if len(rows) > (most := _MOST_HEAD_ROWS // views):
            rng = np.random.default_rng(self.seed)
            rows = np.unique(balanced_rows(labels, most, rng))
        augments = [Augmenter(settings.stain_jitter, settings.shift_px, n) for n in range(1, views)]
        features = [
            self.backbone.features(self.source, tiles.iloc[rows], stain, augment)
            for augment in (None, *augments)
        ]
        return np.vstack(features), np.tile(labels[rows], views)
