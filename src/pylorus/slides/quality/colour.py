"""Marks from a thumbnail's colours.

The rules use optical density, where stains and inks add and a colour's ratios do not depend on how
strong it is. Haematoxylin and eosin both absorb green most; dirt and black ink absorb evenly; blue
and green ink absorb red most; red ink absorbs more blue, and less red, than eosin does.
Thresholds are fixed, not taken from a histogram, so a slide need not hold both glass and tissue.
"""

import cv2
import numpy as np

from pylorus.core.recipe import FIRST_TISSUE_RULE, TISSUE_RULE
from pylorus.slides.formats.source import BACKGROUND, Pixels
from pylorus.slides.quality import pen
from pylorus.slides.quality.fill import black_fill
from pylorus.slides.quality.marks import Mark
from pylorus.slides.quality.shapes import Piece, closed, grown, pieces, smoothed, without_specks

_USUAL_GLASS = 245
_DARKEST_TISSUE = 1.6  # stained tissue lets more red or blue through than this density
_CELL_GROUP_UM = 24  # colours are averaged over this, so that single cells do not count
_GAP_UM = 24  # gaps up to twice this wide, such as gland lumina, belong to the tissue
_HOLE_UM2 = 20_000
_SPECK_UM2 = 5_000
_INK_UM2 = 20_000
_INK_REACH_UM = 160  # how far a faint fringe may lie from unmistakable ink
_MARGIN_UM = 24
_THINNEST_PEN_UM = 200
_LARGEST_SPOT_UM = 400
_LARGEST_BUBBLE_UM = 3000
_FOLD_WIDTH_UM = 56
_SHORTEST_FOLD_UM = 300
_THICKEST_FOLD_UM = 400
_MUCOSA_UM = 800
_SURROUNDINGS_UM = 600


def mark_colours(
    thumbnail: Pixels, mpp: float, folds: bool = True, rule: str = TISSUE_RULE
) -> np.ndarray:
    if rule != FIRST_TISSUE_RULE:
        thumbnail = np.where(black_fill(thumbnail)[..., None], np.uint8(BACKGROUND), thumbnail)
    flat = _is_flat(thumbnail)
    density = _density(thumbnail, flat)
    red, green, blue = cv2.split(smoothed(density, _CELL_GROUP_UM / mpp))
    pinkness = green - (red + blue) / 2
    stained = (pinkness > 0.01 + np.minimum(0.15 * green, 0.08)) & (red < 1.25 * green)
    stained &= (pinkness > 0.035) | ~flat  # Pale tissue has texture; tinted glass has none.
    solid = closed(stained, _GAP_UM / mpp)
    solid = ~without_specks(~solid, min(_HOLE_UM2 / mpp**2, solid.sum()))
    solid = without_specks(solid, min(_SPECK_UM2 / mpp**2, solid.size / 4))
    marks = np.where(solid, np.uint8(Mark.TISSUE), np.uint8(Mark.GLASS))
    seen = None if rule == FIRST_TISSUE_RULE else pen.Seen.of(density, mpp)
    ink = _coloured_ink(red, green, blue, stained, mpp, seen)
    shadows = [_thin_shadows(channel, mpp) for channel in (red, green, blue)]
    grey = (_is_grey([red, green, blue], 0.25, 0.82) | _is_grey(shadows, 0.8, 0.7)) & ~ink
    dirt = _sort_grey(closed(grey, _MARGIN_UM / mpp), mpp)
    if seen:
        ink |= pen.smooth_ink(seen, solid)
        ink |= pen.strokes(seen, solid, ink | (dirt == Mark.PEN))
    margin = max(1, _MARGIN_UM / mpp)
    if folds:
        marks[_folds(red, green, solid, solid & stained & ~ink & ~grey, mpp)] = Mark.FOLD
    for mark in Mark.DARK_SPOT, Mark.BUBBLE_OR_EDGE, Mark.PEN:
        marks[grown(dirt == mark, margin)] = mark
    marks[grown(ink, margin)] = Mark.PEN
    return marks


def _is_flat(thumbnail: Pixels) -> np.ndarray:
    green = cv2.extractChannel(thumbnail, 1)
    return cv2.medianBlur(cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3))), 5) <= 5


def _density(thumbnail: Pixels, flat: np.ndarray) -> np.ndarray:
    """Relative to this slide's glass, which is often tinted."""
    sample = thumbnail[::4, ::4].reshape(-1, 3).astype(float)
    darkest = sample.min(axis=1)
    pinkness = (sample[:, 0] + sample[:, 2]) / 2 - sample[:, 1]
    clear = (darkest > 160) & (darkest < BACKGROUND) & (np.ptp(sample, axis=1) < 25)
    clear &= (np.abs(pinkness) <= 8) & flat[::4, ::4].ravel()
    glass = np.median(sample[clear], axis=0) if clear.mean() > 0.02 else np.full(3, _USUAL_GLASS)
    table = np.log((glass + 1) / np.arange(1, 257)[:, None, None]).clip(0)
    return cv2.LUT(thumbnail, table.astype(np.float32))


def _coloured_ink(
    red: np.ndarray,
    green: np.ndarray,
    blue: np.ndarray,
    stained: np.ndarray,
    mpp: float,
    seen: pen.Seen | None,
) -> np.ndarray:
    """Without `seen`, red is judged by its colour alone."""

    def spread(sure: np.ndarray, likely: np.ndarray) -> np.ndarray:
        return likely & grown(without_specks(sure, _INK_UM2 / mpp**2), _INK_REACH_UM / mpp)

    deep_blue = (red > _DARKEST_TISSUE) & (red > 0.8 * green) & (blue < 0.35 * green)
    cool = spread(deep_blue | (red > 1.05 * green + 0.1), deep_blue | (red > 0.95 * green + 0.03))
    reddish = (blue - red > 0.34 * green + 0.015) & (blue > 0.62 * green)
    # Faint red ink and bright eosin look alike, so the faint counts only away from tissue.
    tissue_near, glass_near = (
        smoothed(mask.astype(np.float32), _SURROUNDINGS_UM / mpp)
        for mask in (stained & ~reddish, ~stained)
    )
    on_glass = (tissue_near < 0.1) & (glass_near > tissue_near)
    pure_red = (blue - red > 0.48 * green + 0.02) & (blue > 0.66 * green)
    over_tissue = (green > 0.75) & (blue - red > 0.41 * green) & (blue > 0.655 * green)
    if seen:
        sure = pen.red_ink(seen, (pure_red | over_tissue) & on_glass, over_tissue)
    else:
        sure = pure_red & on_glass | over_tissue
    return cool | spread(sure, reddish)


def _is_grey(density: list[np.ndarray], least: float, evenness: float) -> np.ndarray:
    red, green, blue = density
    return (green > least) & (np.minimum(red, blue) > np.minimum(evenness * green, _DARKEST_TISSUE))


def _thin_shadows(density: np.ndarray, mpp: float) -> np.ndarray:
    """What narrow things add to the density around them: over tissue, only that part is grey."""
    side = 2 * round(_THINNEST_PEN_UM / mpp / 2) + 1
    return cv2.morphologyEx(density, cv2.MORPH_TOPHAT, np.ones((side, side), np.uint8))


def _sort_grey(grey: np.ndarray, mpp: float) -> np.ndarray:
    """Black pen, dust, bubbles and coverslip edges share a colour, so their shape decides."""
    marks = np.zeros(grey.shape, np.uint8)
    for piece in pieces(grey, _SPECK_UM2 / mpp**2):
        if _is_bubble(piece, mpp):
            marks[piece.window][piece.filled()] = Mark.BUBBLE_OR_EDGE
        elif piece.length * mpp < _LARGEST_SPOT_UM:
            marks[piece.window][piece.mask] = Mark.DARK_SPOT
        else:
            thin = piece.thickness * mpp < _THINNEST_PEN_UM
            crosses = piece.length > 0.9 * min(grey.shape) and piece.length > 20 * piece.thickness
            edge = thin or (crosses and piece.length > 4 * piece.breadth)
            marks[piece.window][piece.mask] = Mark.BUBBLE_OR_EDGE if edge else Mark.PEN
    return marks


def _is_bubble(piece: Piece, mpp: float) -> bool:
    """A thin, round ring. A ring drawn around a lesion is thicker, larger and less round."""
    return (
        piece.mask.sum() / (np.pi * piece.length) * mpp < 0.6 * _THINNEST_PEN_UM
        and 5 * piece.thickness < piece.length < _LARGEST_BUBBLE_UM / mpp
        and piece.roundness > 0.8
    )


def _folds(
    red: np.ndarray, green: np.ndarray, solid: np.ndarray, tissue: np.ndarray, mpp: float
) -> np.ndarray:
    """Streaks of doubled density.

    Bands of cells are dense too, but they are bluer than their surround, or thicker, or follow the
    surface as a tumour in the mucosa does.
    """
    folds = np.zeros_like(tissue)
    if not tissue.any():
        return folds
    broad = smoothed(green, _FOLD_WIDTH_UM / mpp)
    dense = tissue & (broad > max(0.7, 1.5 * np.percentile(broad[tissue][::7], 75)))
    ordinary = tissue & ~dense
    red_around, green_around = (
        smoothed(channel * ordinary, _SURROUNDINGS_UM / mpp) for channel in (red, green)
    )
    depth = cv2.distanceTransform(solid.view(np.uint8), cv2.DIST_L2, 3)
    for piece in pieces(closed(dense, _FOLD_WIDTH_UM / mpp), _SPECK_UM2 / mpp**2):
        own_red, own_green, near_red, near_green = (
            values[piece.window][piece.mask].sum() + 1e-6
            for values in (red, green, red_around, green_around)
        )
        streak = piece.length > max(
            _SHORTEST_FOLD_UM / mpp, 4 * piece.thickness, 2.5 * piece.breadth
        )
        depths = depth[piece.window][piece.mask]
        layer = depths.max() < _MUCOSA_UM / mpp and np.ptp(depths) < 0.4 * piece.length
        cellular = own_red / own_green >= near_red / near_green + 0.08
        if streak and not (layer or cellular or piece.thickness * mpp > _THICKEST_FOLD_UM):
            folds[piece.window] |= piece.mask
    return folds & tissue
