"""Tiles that are worth marking next, from all the slides that have been looked over."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.learn.linear import Scaler
from pylorus.viewer.teaching.learning import Estimate
from pylorus.viewer.teaching.slide import TaughtSlide, TaughtTiles

_PLACES, _CANDIDATES = 12, 600
_APART = 3  # tiles

type Place = dict[str, Any]


def least_sure(slides: Sequence[TaughtSlide], estimate: Estimate) -> list[Place]:
    def margins(tiles: TaughtTiles) -> np.ndarray:
        ranked = np.sort(estimate.chances(tiles), axis=1)
        return ranked[:, -1] - ranked[:, -2]

    return _lowest(slides, margins, varied=True)


def most_like(slides: Sequence[TaughtSlide], shown: TaughtSlide, x: float, y: float) -> list[Place]:
    """By distance in the scout's features, scaled as they vary on the slide that is shown."""
    if not (shown.tiles and len(rows := shown.tiles.within((x, y, x + 1, y + 1)))):
        raise PylorusError("No tissue has been found there. Click on tissue.")
    if not len((coarse := shown.tiles.coarse).among(rows)):
        raise PylorusError("That place has not been looked over yet. Try again in a moment.")
    scaler = Scaler.fit(coarse.values.astype(np.float32), floor=0.1)
    wanted = scaler(coarse.of(rows[:1]))

    def distances(tiles: TaughtTiles) -> np.ndarray:
        found, known = np.full(len(tiles.grid), np.nan), tiles.coarse
        found[known.rows] = np.linalg.norm(scaler(known.of(known.rows)) - wanted, axis=1)
        return found

    return _lowest(slides, distances)


def _lowest(
    slides: Sequence[TaughtSlide],
    measure: Callable[[TaughtTiles], np.ndarray],
    varied: bool = False,
) -> list[Place]:
    """Unmarked tiles that lie apart. Each slide offers its best before any offers its next.

    If `varied`, each also rules out the tiles that look most like it.
    """
    found = []
    for slide in slides:
        if not ((tiles := slide.tiles) and len(tiles.coarse.rows)):
            continue
        # A tile that is mostly glass is doubtful for no good reason.
        is_open = pd.isna(tiles.truth) & (tiles.areas_mm2 >= np.median(tiles.areas_mm2) / 2)
        values, coords, span = (
            np.where(is_open, measure(tiles), np.nan),
            tiles.grid.coords,
            tiles.grid.span,
        )
        ranked = tiles.coarse.among(np.argsort(values)[: np.isfinite(values).sum()])[:_CANDIDATES]
        for turn in range(_PLACES):
            if len(ranked):
                best = ranked[0]
                found.append(
                    (turn, values[best], {"source": slide.number, "box": [*coords[best], span]})
                )
                kept = np.abs(coords[ranked] - coords[best]).max(axis=1) >= _APART * span
                if varied:
                    looks = tiles.coarse.of(ranked).astype(np.float32)
                    unlike = np.linalg.norm(looks - looks[0], axis=1)
                    kept &= unlike > np.quantile(unlike, 0.1)
                ranked = ranked[kept]
    return [place for *_, place in sorted(found, key=lambda each: each[:2])[:_PLACES]]
