"""Ink that has a colour which tissue can have too: purple, red, and thin black over tissue.

Stains differ so much between laboratories that colour cannot decide. What does is that ink is a film
on the coverslip. Over glass it has no grain. Over tissue it is a stroke of even width, which adds one
density to all that lies beneath and leaves the grain as it is around.
"""

from typing import NamedTuple

import cv2
import numpy as np

from pylorus.slides.images import resampled
from pylorus.slides.quality.shapes import (
    Piece,
    grown,
    opened,
    pieces,
    smoothed,
)

_CELL_UM = 24  # shapes are judged at this scale
_GRAIN_WINDOW_UM = 72
_SMOOTHEST_TISSUE = 0.014  # grain over density, at 8 um per pixel. Real tissue has over 0.03.
_STROKE_WIDTH_UM = 180, 1500
_SHORTEST_STROKE_UM = 1000
_STROKE_DENSITIES = 0.45, 0.65, 0.9, 1.2, 1.6, 2.2  # above the surroundings; each is tried
_EDGE_UM = 50
_BESIDE_UM = 220
_WIDEST_DOT_UM = 3000
_SMALLEST_DOT_UM, _SMALLEST_LUMP_UM = 100, 500
_RED_GAP_UM = 400  # a dry pen skips


class Seen(NamedTuple):
    """A thumbnail, as these rules use it."""

    density: np.ndarray  # height x width x RGB
    grain: np.ndarray  # how far each pixel's density is from that of its neighbours
    smooth: np.ndarray  # where there is less grain than any tissue of this density has
    mpp: float

    @classmethod
    def of(cls, density: np.ndarray, mpp: float) -> Seen:
        grain = cv2.absdiff(density, cv2.blur(density, (3, 3)))
        side = max(3, _GRAIN_WINDOW_UM / mpp)
        amount, strength = (
            smoothed(cv2.transform(values, np.ones((1, 3))), side) for values in (grain, density)
        )
        return cls(density, grain, amount < _SMOOTHEST_TISSUE * (8 / mpp) ** 0.5 * strength, mpp)


def smooth_ink(seen: Seen, solid: np.ndarray) -> np.ndarray:
    """Strong purple or pink with no grain, and with glass beside it. `solid` is all that is stained."""
    red, green, blue = cv2.split(seen.density)
    strong = solid & ((green > 1) | ((green > 0.45) & (red > 0.35 * green) & (red > blue)))
    ink = np.zeros_like(solid)
    # The edge of a mark, which is a step, counts as grain.
    edge = max(2, (_GRAIN_WINDOW_UM / 2 + _EDGE_UM) / seen.mpp)
    for piece in pieces(strong & seen.smooth, (_SMALLEST_DOT_UM / seen.mpp) ** 2):
        window, core = piece.with_margin(round(3 * edge), ink.shape)
        mark = grown(core, edge)
        beside = grown(mark, edge) & ~mark
        narrow = piece.thickness * seen.mpp < _WIDEST_DOT_UM
        if narrow and (beside & ~solid[window]).sum() > 0.4 * beside.sum():
            ink[window] |= mark & solid[window]
    return ink


def red_ink(seen: Seen, on_glass: np.ndarray, over_tissue: np.ndarray) -> np.ndarray:
    """Of what is as red as ink, the part that is not blood or bright collagen.

    Ink leads in from the glass, in a line. Those lie within the tissue, or form a sheet or a lump.
    """
    ink, red = np.zeros_like(on_glass), on_glass | over_tissue
    if not on_glass.any():
        return ink
    for piece in pieces(grown(red, _RED_GAP_UM / 2 / seen.mpp), 1):
        own = piece.mask & red[piece.window]
        if not on_glass[piece.window][own].any():
            continue
        width_um = piece.thickness * seen.mpp - _RED_GAP_UM
        sheet = width_um > _STROKE_WIDTH_UM[1] and on_glass[piece.window][own].mean() < 0.3
        lump = width_um > _SMALLEST_LUMP_UM and piece.mask.sum() < 1.8 * piece.thickness**2
        if not (sheet or lump) or seen.smooth[piece.window][own].mean() > 0.1:
            ink[piece.window] |= own
    return ink


def strokes(seen: Seen, solid: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Strokes over tissue. `known` is the ink that other rules have found."""
    step = max(1, round(_CELL_UM / seen.mpp))
    cell_um = step * seen.mpp
    density, grain = (
        values[::step, ::step] for values in (smoothed(seen.density, step), seen.grain)
    )
    tissue, inked = solid[::step, ::step], known[::step, ::step]
    # Dark nuclei come and go; the palest point of each neighbourhood shows a film best.
    floor = cv2.morphologyEx(np.ascontiguousarray(density[..., 1]), cv2.MORPH_OPEN, np.ones((3, 3)))
    side = 2 * round(_STROKE_WIDTH_UM[1] / cell_um / 2) + 1
    added = cv2.morphologyEx(cv2.blur(floor, (3, 3)), cv2.MORPH_TOPHAT, np.ones((side, side)))
    found = np.zeros_like(tissue)
    edge = max(1, _EDGE_UM / cell_um)
    for least in _STROKE_DENSITIES:
        dark = opened(added > least, _STROKE_WIDTH_UM[0] / 3 / cell_um)
        for piece in pieces(dark, _STROKE_WIDTH_UM[0] * _SHORTEST_STROKE_UM / cell_um**2):
            if not _is_stroke(piece, cell_um):
                continue
            window, stroke = piece.with_margin(round(_BESIDE_UM / cell_um), found.shape)
            under, own_ink = density[window], stroke & inked[window]
            core = ~grown(~stroke, edge) & ~own_ink
            beside = grown(stroke, _BESIDE_UM / cell_um) & ~grown(stroke, 2 * edge)
            if not core.any() or not beside.any():
                continue
            if own_ink.sum() > 0.1 * stroke.sum():
                excess = np.median(under[core], axis=0) - np.median(under[own_ink], axis=0)
                is_ink = excess.min() > -0.05
            else:
                is_ink = tissue[window][beside].mean() > 0.7 and _is_film(
                    under, grain[window], core, beside & tissue[window]
                )
            if is_ink:
                found[window] |= grown(stroke, 1)
    return resampled(found, solid.shape[::-1], (1 / step, 1 / step))


def _is_stroke(piece: Piece, cell_um: float) -> bool:
    """Long, and of nearly one width all along, as no part of a section is."""
    area, width = piece.mask.sum(), piece.thickness
    if not _STROKE_WIDTH_UM[0] < width * cell_um < 1.2 * _STROKE_WIDTH_UM[1]:
        return False
    if area < max(3 * width, _SHORTEST_STROKE_UM / cell_um) * width * 0.8:
        return False
    mask = np.pad(piece.mask, 1)
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    usual_width = 2 * area / sum(cv2.arcLength(outline, True) for outline in outlines)
    return usual_width > 0.6 * width and opened(mask, 0.4 * usual_width).sum() > 0.95 * area


def _is_film(density: np.ndarray, grain: np.ndarray, under: np.ndarray, beside: np.ndarray) -> bool:
    """Whether `under` is the tissue of `beside` with one density added, and not that of a stain."""
    palest, added = np.subtract(
        *(np.percentile(density[where], (5, 50), axis=0) for where in (under, beside))
    )
    red, green, blue = added
    stain = blue < 0.6 * green and not 0.3 * green < red < 0.75 * green
    clearest = added.argmin()
    kept_grain = grain[under][:, clearest].mean() / max(grain[beside][:, clearest].mean(), 1e-3)
    even = np.abs(palest - added).max() < 0.15 * green
    return bool(green > 0.6 and added.min() > 0 and even and not stain and 0.6 < kept_grain < 1.3)
