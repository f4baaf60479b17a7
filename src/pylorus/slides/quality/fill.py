"""The black that converters put where nothing was scanned."""

import cv2
import numpy as np

from pylorus.slides.formats.source import BACKGROUND, Pixels
from pylorus.slides.quality.shapes import Piece, grown, opened, pieces

_BLACK, _NEARLY_BLACK = 2, 24  # JPEG leaves the second along an edge
_SMALLEST = 40  # pixels


def black_fill(thumbnail: Pixels) -> np.ndarray:
    """Ink can be as black, but it does not follow the slide's border or the edges of stored tiles."""
    brightest = _brightest(thumbnail)
    fill = np.zeros(brightest.shape, bool)
    if brightest.min() > _BLACK:
        return fill
    for piece in pieces(brightest <= _NEARLY_BLACK, _SMALLEST):
        black = (brightest[piece.window][piece.mask] <= _BLACK).mean() > 0.5
        if black and _is_ruled(piece, fill.shape):
            fill[piece.window] |= piece.mask
    return grown(fill, 2)  # The pixels along its edge are part black.


def without_black(tile: Pixels) -> Pixels:
    """For a tile of a slide that has such fill. No nucleus is both this black and this wide."""
    black = _brightest(tile) <= _BLACK
    if not black.any():
        return tile
    fill = grown(opened(black, 4), 6) & grown(_brightest(tile) <= _NEARLY_BLACK, 1)
    return np.where(fill[..., None], np.uint8(BACKGROUND), tile)


def _brightest(pixels: Pixels) -> np.ndarray:
    red, green, blue = cv2.split(pixels)
    return np.maximum(np.maximum(red, green), blue)


def _is_ruled(piece: Piece, shape: tuple[int, ...]) -> bool:
    corners = piece.outline[:, 0] + (piece.window[1].start, piece.window[0].start)
    following = np.roll(corners, 1, axis=0)
    steps = np.abs(corners - following)
    lengths = steps.max(axis=1)
    straight = (steps.min(axis=1) == 0) & (lengths >= 3)
    on_border = ((steps == 0) & ((corners == 0) | (corners + 1 == shape[::-1]))).any(axis=1)
    total = lengths.sum()
    return lengths[straight].sum() > 0.85 * total or lengths[on_border].sum() > 0.3 * total
