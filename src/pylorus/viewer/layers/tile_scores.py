"""A model's numbers for each tile, as a map of classes or of heat."""

from collections.abc import Mapping
from typing import Any, Self

import cv2
import numpy as np

from pylorus.slides.overlap import Mosaic, average_overlaps
from pylorus.slides.tile_map import TileMap
from pylorus.viewer.layers import Layer, class_keys
from pylorus.viewer.layers.shares import FindTissue, shares
from pylorus.viewer.slide_tiles import TILE_PX, Square

_SHADES = cv2.applyColorMap(np.arange(1, 256, dtype=np.uint8)[:, None], cv2.COLORMAP_VIRIDIS)
_VIRIDIS = [f"#{bgr[::-1].tobytes().hex()}" for bgr in _SHADES[:, 0]]
# Blue and red, which colour-blind readers tell apart, with white at zero.
_ENDS = np.array([(5, 80, 170), (247, 247, 247), (190, 25, 20)])
_TWO_WAY = [
    f"#{bytes(round(np.interp(shade, (0, 127, 254), channel)) for channel in _ENDS.T).hex()}"
    for shade in range(255)
]
_CONTRIBUTION = "pull"
_ZERO = "Zero is this slide's average tile: red raises its score, and blue lowers it."
_ONE_SCALE = "All cases share this colour scale."

type Limits = tuple[float, float]


def is_chance(column: str) -> bool:
    return column.startswith("prob_") or column == "score"


def limits_of(values: np.ndarray) -> Limits | None:
    """Without the few most extreme, which would leave the rest one colour."""
    known = values[np.isfinite(values)]
    return tuple(np.quantile(known, [0.005, 0.995]).tolist()) if len(known) else None


def label_of(column: str, titles: Mapping[str, str]) -> str:
    if column.startswith("prob_"):
        return f"P({column.removeprefix('prob_')})"
    return titles.get(column, column)


class Tiles(TileMap):
    """A map in level-0 pixels, with what the viewer asks of it."""

    @classmethod
    def of(cls, found: TileMap, mpp: float) -> Self:
        return cls(**vars(found.in_pixels(mpp)))

    def mosaic(self, values: np.ndarray, square: Square) -> Mosaic:
        corners = square.place(self.coords)
        span = self.span / square.step
        near = ((corners > -span - 1) & (corners < TILE_PX)).all(axis=1)
        return average_overlaps(corners[near], span, values[near], (TILE_PX,) * 2, (TILE_PX,) * 2)

    def probe(self, x: float, y: float) -> dict[str, Any] | None:
        """The mean of the tiles there, which is what is painted, and the most central of them."""
        offsets = (x, y) - self.coords
        under = np.flatnonzero(((offsets >= 0) & (offsets < self.span)).all(axis=1))
        if not len(under):
            return None
        central = under[np.abs(offsets[under] - self.span / 2).sum(axis=1).argmin()]
        means = self.values.iloc[under].select_dtypes("number").mean().dropna()
        texts = self.values.iloc[central].drop(means.index).dropna()
        rows = [
            [label_of(str(name), self.titles), value]
            for name, value in [*means.items(), *texts.items()]
        ]
        return {"box": [*self.coords[central], self.span], "values": rows, "tiles": len(under)}

    def telling(self, title: str, values: np.ndarray, most: int, sign: int = 1) -> dict[str, Any]:
        """The tiles with the highest values, no two of which overlap."""
        ranked = np.argsort(-sign * values, kind="stable")[: np.isfinite(values).sum()]
        chosen: list[int] = []
        while len(ranked) and len(chosen) < most:
            chosen.append(ranked[0])
            ranked = ranked[
                np.abs(self.coords[ranked] - self.coords[ranked[0]]).max(1) >= self.span
            ]
        tiles = [{"box": [*self.coords[at], self.span], "value": values[at]} for at in chosen]
        return {"title": title, "tiles": tiles}


class HeatLayer(Layer):
    palette = _VIRIDIS

    def __init__(
        self, tiles: Tiles, column: str, note: str = "", shared: Limits | None = None
    ) -> None:
        """`shared` are the limits that other cases' maps have too."""
        self.tiles, self.label = tiles, label_of(column, tiles.titles)
        self.values = tiles.values[column].to_numpy(float)
        notes = [note, _ONE_SCALE if shared else ""]
        low, high = (0, 1) if is_chance(column) else shared or limits_of(self.values) or (0, 1)
        if column == _CONTRIBUTION:
            high = max(-low, high) or 1
            low, self.palette = -high, _TWO_WAY
            notes.insert(0, _ZERO)
        self.limits = low, high if high > low else low + 1
        self.note = " ".join(filter(None, notes))

    def paint(self, square: Square) -> np.ndarray:
        mosaic = self.tiles.mosaic(self.values, square)
        shades = np.interp(mosaic.values[..., 0], self.limits, (1, len(self.palette)))
        return mosaic.raster(np.nan_to_num(shades).round().astype(np.uint8))

    def probe(self, x: float, y: float) -> dict[str, Any] | None:
        return self.tiles.probe(x, y)

    def legend(self) -> dict[str, Any]:
        highest = self.tiles.telling("Highest", self.values, 8)
        lowest = self.tiles.telling("Lowest", self.values, 4, sign=-1)
        ramp = {
            "ramp": [self.palette[round(at)] for at in np.linspace(0, len(self.palette) - 1, 17)],
            "limits": self.limits,
            "label": self.label,
        }
        return ramp | {"note": self.note, "span": self.tiles.span, "gallery": [highest, lowest]}


class ClassLayer(Layer):
    def __init__(
        self,
        tiles: Tiles,
        chances: np.ndarray,
        colours: Mapping[str, str],
        note: str = "",
        tissue: FindTissue | None = None,
    ) -> None:
        self.tiles, self.chances, self.colours, self.note = tiles, chances, colours, note
        self.palette, self._tissue = list(colours.values()), tissue

    def paint(self, square: Square) -> np.ndarray:
        return (self.tiles.mosaic(self.chances, square).top_class() + 1).astype(np.uint8)

    def probe(self, x: float, y: float) -> dict[str, Any] | None:
        return self.tiles.probe(x, y)

    def first_legend(self) -> dict[str, Any]:
        return self._without_shares() | {"pending": True}

    def legend(self) -> dict[str, Any]:
        amounts, of_what = shares(self._on_tissue(), self._top(), len(self.palette))
        keys, note = class_keys(self.colours, amounts), f"{self.note} {of_what}".strip()
        return self._without_shares() | {"classes": keys, "note": note}

    def _top(self) -> np.ndarray:
        return np.where(np.isfinite(self.chances).all(1), self.chances.argmax(1), -1)

    def _without_shares(self) -> dict[str, Any]:
        top = self._top()
        groups = [
            self.tiles.telling(
                f"Most surely {name}", np.where(top == n, self.chances[:, n], np.nan), 4
            )
            for n, name in enumerate(self.colours)
        ]
        gallery = [group for group in groups if group["tiles"]]
        keys = class_keys(self.colours)
        return {"classes": keys, "note": self.note, "span": self.tiles.span, "gallery": gallery}

    def _on_tissue(self) -> np.ndarray | None:
        if not (found := self._tissue and self._tissue()):
            return None
        places = self.tiles.coords, self.tiles.span
        mosaic = average_overlaps(*places, self.chances, found.mask.shape, found.size)
        return mosaic.top_class()[found.mask]
