"""From the network's maps of one tile to its nuclei.

Each peak of the centre map is a nucleus, and each foreground pixel joins the peak at which its
horizontal and vertical offsets point. Every step is local, so neighbouring tiles agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

CENTRE, FOREGROUND, OFFSETS, CLASS_MAPS = 0, 1, slice(2, 4), slice(4, None)
OFFSET_UNIT_PX = 5
PEAK_GAP_PX = 3  # no two nuclei are closer than this

_SMOOTHING_PX = 1.0
_VOTE_REACH_PX = 5
_RAYS, _RAY_STEPS = 16, np.arange(0.5, 26, dtype=np.float32)
_ANGLES = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False, dtype=np.float32)
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_AROUND = np.mgrid[-2:3, -2:3].reshape(2, 1, -1)


@dataclass(frozen=True)
class Nuclei:
    """Lengths are in pixels, measured from the corner of the top left pixel."""

    centres: np.ndarray  # N x (x, y)
    strengths: np.ndarray  # the centre map's height, from 0 to 1
    classes: np.ndarray
    areas: np.ndarray  # NaN from a model that learnt from points alone
    rays: np.ndarray  # N x 16 distances from the centre to the outline

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, keep: np.ndarray) -> Self:
        return type(self)(*(part[keep] for part in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def placed(self, corner: np.ndarray, scale: float) -> Self:
        """In a frame where the tile lies at `corner` and each of its pixels is `scale` wide."""
        centres = corner + self.centres * scale
        return replace(self, centres=centres, areas=self.areas * scale**2, rays=self.rays * scale)

    def outlines(self, unknown_radius: float = 0) -> np.ndarray:
        """N x 16 x (x, y)."""
        rays = np.nan_to_num(self.rays, nan=unknown_radius)
        return self.centres[:, None] + rays[..., None] * _DIRECTIONS


def decode(maps: np.ndarray, threshold: float, outlined: bool) -> Nuclei:
    """`maps` is the network's output for one tile: channels x height x width."""
    heat = cv2.GaussianBlur(1 / (1 + cv2.exp(-maps[CENTRE])), (5, 5), _SMOOTHING_PX)
    rows, columns = _peaks(heat, threshold)
    near_rows = np.clip(rows[:, None] + _AROUND[0], 0, heat.shape[0] - 1)
    near_columns = np.clip(columns[:, None] + _AROUND[1], 0, heat.shape[1] - 1)
    weights = heat[near_rows, near_columns] ** 3
    weights /= weights.sum(1, keepdims=True)
    centres = np.stack([(near * weights).sum(1) + 0.5 for near in (near_columns, near_rows)], 1)
    classes = (maps[CLASS_MAPS][:, near_rows, near_columns] * weights).sum(2).argmax(0)

    if outlined and len(rows):
        owners = _owners(maps, (maps[FOREGROUND] > 0) | (heat > threshold), rows, columns)
        areas = np.bincount(owners.ravel())[1:].astype(float)
        rays = _rays(owners, centres)
    else:
        areas, rays = np.full(len(rows), np.nan), np.full((len(rows), _RAYS), np.nan, np.float32)
    return Nuclei(centres, heat[rows, columns], classes, areas, rays)


def _peaks(heat: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    window = np.ones((2 * PEAK_GAP_PX - 1,) * 2, np.uint8)
    rows, columns = _where((heat > threshold) & (heat == cv2.dilate(heat, window)))
    # Reduced precision makes ties. Of equal neighbours, the last one stands for them all.
    order = np.zeros_like(heat)
    order[rows, columns] = np.arange(1, len(rows) + 1)
    last = order[rows, columns] == cv2.dilate(order, window)[rows, columns]
    return rows[last], columns[last]


def _owners(
    maps: np.ndarray, inside: np.ndarray, peak_rows: np.ndarray, peak_columns: np.ndarray
) -> np.ndarray:
    """Number the pixels of each nucleus from 1, in the peaks' order."""
    elsewhere = np.ones(inside.shape, np.uint8)
    elsewhere[peak_rows, peak_columns] = 0
    distance, nearest = cv2.distanceTransformWithLabels(
        elsewhere, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    rows, columns = _where(inside)
    across, down = OFFSET_UNIT_PX * maps[OFFSETS][:, rows, columns]
    votes = _pixels(rows + down + 0.5, columns + across + 0.5, inside.shape)
    owners = np.zeros(inside.shape, np.int32)
    owners[rows, columns] = nearest.take(votes) * (distance.take(votes) <= _VOTE_REACH_PX)
    owners[peak_rows, peak_columns] = np.arange(1, len(peak_rows) + 1)
    return owners


def _rays(owners: np.ndarray, centres: np.ndarray) -> np.ndarray:
    reach = _DIRECTIONS.T[:, None, :, None] * _RAY_STEPS
    x, y = centres.T[..., None, None].astype(np.float32) + reach
    own = np.arange(1, len(centres) + 1, dtype=np.int32)[:, None, None]
    # A blank rim ends the rays that leave the tile.
    lengths = (np.pad(owners, 1).take(_pixels(y + 1, x + 1, np.add(owners.shape, 2))) == own).sum(2)
    return np.maximum(lengths, 0.5).astype(np.float32)


def _where(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def _pixels(y: np.ndarray, x: np.ndarray, shape: Sequence[int] | np.ndarray) -> np.ndarray:
    height, width = map(int, shape)
    return y.clip(0, height - 1).astype(np.int32) * width + x.clip(0, width - 1).astype(np.int32)
