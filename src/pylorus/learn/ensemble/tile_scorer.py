"""What an ensemble makes of single tiles, and the maps that show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from pylorus.engine.measures import key_of_arrays
from pylorus.engine.memo import key_of
from pylorus.learn.ensemble.weighing import Member
from pylorus.learn.outcomes import Outcome
from pylorus.slides.features import Features, tile_places

if TYPE_CHECKING:
    from pylorus.slides.tile_map import TileMap


@dataclass(frozen=True)
class TileScorer:
    outcome: Outcome
    members: Sequence[Member]
    #: Whether its maps show the first head's attention, in place of each tile's contribution.
    maps_attention: bool

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        """Each tile's linear scores, were it the whole slide, and then any claims on attention."""
        scores = np.zeros((len(tiles), self._width))
        for member in self.members if len(tiles) else ():
            scores += member.weight * member.slope * member.head.tile_scores(tiles)
        return np.c_[scores, self._attention.claims(tiles)] if self.maps_attention else scores

    @property
    def key(self) -> str:
        heads = [(m.weight, m.slope, key_of_arrays(m.head.stored()[1])) for m in self.members]
        return key_of(self.outcome, heads, self.maps_attention)

    def suspicion(self, scores: np.ndarray) -> np.ndarray:
        return self.outcome.suspicion(scores[:, : self._width])

    def map_of(self, features: Features, reported: np.ndarray) -> TileMap:
        """Of one file's tiles, given the `reported` scores of its case."""
        tiles = features.values
        if self.maps_attention:
            values = self(tiles)
        else:
            values = np.zeros((len(tiles), self._width))
            for member in self.members:
                values += member.weight * member.slope * member.head.influence(tiles)
        return self._map(features, tile_places(features)[0], values, reported)

    def scouted_map(
        self,
        sample: Features,
        coords: np.ndarray,
        estimate: np.ndarray,
        encoded: np.ndarray,
        reported: np.ndarray,
    ) -> TileMap:
        """Of all a slide's tiles, from the scout's `estimate` of their scores."""
        centred = estimate - estimate.mean(axis=0)
        found = self._map(sample, coords, centred, reported, ", as the scout estimates it")
        found.values["encoded"] = np.isin(np.arange(len(coords)), encoded).astype(int)
        return found

    def _map(
        self,
        features: Features,
        coords: np.ndarray,
        scores: np.ndarray,
        reported: np.ndarray,
        source_of_scores: str = "",
    ) -> TileMap:
        from pylorus.slides.tile_map import MAP_PICTURE, Heat, TileMap

        if self.maps_attention:
            column, title = "attention", f"Attention (1 is average){source_of_scores}"
            values = softmax(scores[:, self._width :], axis=0).mean(axis=1) * len(scores)
        else:
            shown, contrast = self.outcome.contrast(reported)
            column, title = "pull", f"Contribution to the {shown} score{source_of_scores}"
            values = scores @ contrast
        low, high = np.quantile(values, [0.005, 0.995])
        source = features.source
        return TileMap(
            coords,
            tile_places(features)[1],
            pd.DataFrame({column: values}),
            titles={column: title, "encoded": "Tiles that the encoder read"},
            in_microns=features.unit == "um",
            heat=[Heat(MAP_PICTURE, title, values, (low, high))],
            beside={"quality.json": source.quality} if source else {},
            fits_slide=source is not None,
            mpp=1 if features.unit == "um" else source.mpp if source else None,
        )

    @property
    def _width(self) -> int:
        return len(self.outcome.score_columns)

    @property
    def _attention(self) -> Any:
        return self.members[0].head
