"""The maps that a run's final model makes from the tile features in the cache."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pylorus.core.checksums import is_intact
from pylorus.core.errors import InputError
from pylorus.slides.tile_map import TileMap
from pylorus.viewer.cases import ShownModel
from pylorus.viewer.folder import Folder
from pylorus.viewer.records import read_rows
from pylorus.viewer.sources import Viewable

if TYPE_CHECKING:
    from pylorus.learn.ensemble.model import Ensemble


class FeatureMaps:
    def __init__(self, folder: Folder, model: ShownModel) -> None:
        self.folder, self.model = folder, model
        self._table = read_rows(folder.file("tables", f"{model.name}-features.csv"))

    def recorded(self, source: Viewable, kind: str = "features") -> list[Path]:
        """Where the run left the encoder's, or the "scout"'s."""
        table = self._table
        paths = table[kind][table["id"] == source.id].dropna() if kind in table else ()
        return [Path(path) for path in paths]

    def features(self, source: Viewable, kind: str = "features") -> Path | None:
        return next((path for path in self.recorded(source, kind) if path.is_file()), None)

    def of(self, source: Viewable) -> TileMap:
        from pylorus.slides.features import read_features

        features = read_features(path := self.features(source) or self.recorded(source)[0])
        if features.coords is None:
            raise InputError(f"{path.name} does not say where its tiles lie, so there is no map.")
        fitted, rows = self._fitted, self.model.rows
        made_for = fitted.slides.provenance if fitted.slides else None
        if not (made_for and made_for.origin.matches(features.origin)):
            raise InputError(f"{path} has been replaced by other features since this run.")
        own = rows[rows["id"].isin([source.id, source.patient])]
        scores = np.nan_to_num(own[fitted.target.score_columns].astype(float).mean().to_numpy())
        scorer, glance = fitted.tile_scorer, self.features(source, "scout")
        if features.is_sample and fitted.scout and glance and is_intact(glance):
            coarse = fitted.scout.glance.read(glance)
            search = fitted.scout.search(coarse, features, scorer)
            return scorer.scouted_map(
                features, coarse.coords, search.estimate(), search.rows, scores
            )
        return scorer.map_of(features, scores)

    @cached_property
    def _fitted(self) -> Ensemble:
        from pylorus.learn.ensemble.model import Ensemble
        from pylorus.learn.model_folder import stored_models
        from pylorus.methods.base import load_model

        _, fitted = load_model(stored_models(self.folder.path / "models" / self.model.name)[0], {})
        assert isinstance(fitted, Ensemble)
        return fitted
