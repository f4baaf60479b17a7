"""Operations on boolean masks. Lengths and areas are in pixels."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Piece:
    """One connected part of a mask."""

    window: tuple[slice, slice]
    mask: np.ndarray  # within the window
    length: float  # of the smallest rectangle around it
    breadth: float
    thickness: float  # of the largest disc inside it
    outline: np.ndarray  # within the window

    @property
    def roundness(self) -> float:
        """How much of the circle around it the outline encloses."""
        _, radius = cv2.minEnclosingCircle(self.outline)
        return cv2.contourArea(self.outline) / (np.pi * max(radius, 1) ** 2)

    def filled(self) -> np.ndarray:
        return cv2.fillPoly(np.zeros(self.mask.shape, np.uint8), [self.outline], 1) > 0

    def with_margin(
        self, margin: int, shape: tuple[int, ...]
    ) -> tuple[tuple[slice, ...], np.ndarray]:
        """A wider window, within a whole of this shape, and the piece's mask in it."""
        room = [
            (min(margin, own.start), min(margin, side - own.stop))
            for own, side in zip(self.window, shape, strict=True)
        ]
        window = tuple(
            slice(own.start - before, own.stop + after)
            for own, (before, after) in zip(self.window, room, strict=True)
        )
        return window, np.pad(self.mask, room)


def pieces(mask: np.ndarray, least_area: float) -> Iterator[Piece]:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for label in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= least_area) + 1:
        x, y, width, height, _ = stats[label].tolist()
        window = slice(y, y + height), slice(x, x + width)
        own = labels[window] == label
        pixels = own.view(np.uint8)
        outline = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0]
        breadth, length = sorted(cv2.minAreaRect(outline)[1])
        depth = float(cv2.distanceTransform(np.pad(pixels, 1), cv2.DIST_L2, 3).max())
        yield Piece(window, own, length + 1, breadth + 1, 2 * depth - 1, outline)


def without_specks(mask: np.ndarray, least_area: float) -> np.ndarray:
    if not mask.any():
        return mask
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return mask & (stats[:, cv2.CC_STAT_AREA] >= least_area)[np.asarray(labels, np.intp)]


def grown(mask: np.ndarray, radius: float) -> np.ndarray:
    side = 2 * round(radius) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return cv2.dilate(mask.view(np.uint8), disc).view(bool) if mask.any() else mask


def closed(mask: np.ndarray, radius: float) -> np.ndarray:
    return ~grown(~grown(mask, radius), radius)


def opened(mask: np.ndarray, radius: float) -> np.ndarray:
    return grown(~grown(~mask, radius), radius)


def smoothed(values: np.ndarray, side: float) -> np.ndarray:
    """The mean over a square of about this side."""
    return cv2.blur(values, (2 * round(side / 2 - 0.49) + 1,) * 2)
