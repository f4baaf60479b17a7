"""Random training crops, with the maps that the network should predict for them."""

from collections.abc import Sequence

import cv2
import numpy as np

from pylorus.core.units import Mpp
from pylorus.learn.nuclei.fields import UNCLASSIFIED, Field, pixels_at
from pylorus.learn.nuclei.maps import OFFSET_UNIT_PX

_OUTLINED_SHARE = 0.7  # of crops, where there are both outlines and points
_NEAR_A_NUCLEUS = 0.6  # the other crops fall anywhere, so that empty tissue is seen too
_ZOOM, _STRETCH = 0.17, 0.1  # the largest changes, as logarithms
_SPREAD_PER_RADIUS, _SPREAD_PX = 0.45, (1.75, 3.5)  # the bump that marks a centre
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)


class Crops:
    """Draws turned, zoomed and restained crops from fields held in memory."""

    def __init__(self, fields: Sequence[Field], mpp: Mpp, size: int) -> None:
        self.fields, self.mpp, self.size = fields, mpp, size
        self.pixels = [pixels_at(field, mpp) for field in fields]
        self.grid = np.stack(np.meshgrid(np.arange(size), np.arange(size))).astype(np.float32)
        # A field counts for more the more nuclei it has, and a rare class for more than its share.
        everyone = np.concatenate([field.classes for field in fields]) - UNCLASSIFIED
        rarity = 1 / np.sqrt(np.maximum(np.bincount(everyone), 1))
        self.appeal = [rarity[field.classes - UNCLASSIFIED] for field in fields]
        chance = np.sqrt([appeal.sum() + rarity.min() for appeal in self.appeal])
        outlined = np.array([field.outlined for field in fields])
        for kind, share in ((outlined, _OUTLINED_SHARE), (~outlined, 1 - _OUTLINED_SHARE)):
            if kind.any():
                chance[kind] *= share / chance[kind].sum()
        self.chance = chance / chance.sum()

    def batch(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Pixels, centre bumps, foreground, offsets, classes, and whether outlines are known."""
        drawn = [self._crop(at, rng) for at in rng.choice(len(self.fields), count, p=self.chance)]
        return [np.stack(part) for part in zip(*drawn, strict=True)]

    def _crop(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        field, pixels, shape = self.fields[index], self.pixels[index], (self.size, self.size)
        linear = _distortion(rng) * field.mpp / self.mpp
        shift = self.size / 2 - linear @ self._middle(index, rng)
        to_crop = np.c_[linear, shift]
        ratio = np.divide(field.instances.shape, pixels.shape[:2])[::-1]
        from_pixels = np.c_[linear * ratio, linear @ (ratio - 1) / 2 + shift]
        crop = cv2.warpAffine(
            pixels, from_pixels, shape, flags=cv2.INTER_CUBIC, borderValue=(255, 255, 255)
        )
        owner: np.ndarray = cv2.warpAffine(field.instances, to_crop, shape, flags=cv2.INTER_NEAREST)

        inside = owner > 0
        nucleus: np.ndarray = owner[inside] - 1
        offsets = np.zeros_like(self.grid)
        offsets[:, inside] = (field.centres @ linear.T + shift)[nucleus].T - self.grid[:, inside]
        radii = field.radii[nucleus] * np.sqrt(abs(np.linalg.det(linear)))
        spread = np.clip(_SPREAD_PER_RADIUS * radii, *_SPREAD_PX)
        bumps = np.zeros(shape, np.float32)
        bumps[inside] = np.exp(-(offsets[:, inside] ** 2).sum(0) / (2 * spread**2))
        classes = np.full(shape, UNCLASSIFIED)
        classes[inside] = field.classes[nucleus]
        outlined = np.array(field.outlined)
        return _restain(crop, rng), bumps, inside, offsets / OFFSET_UNIT_PX, classes, outlined

    def _middle(self, index: int, rng: np.random.Generator) -> np.ndarray:
        field, appeal = self.fields[index], self.appeal[index]
        extent = np.array(field.instances.shape[::-1])
        half = self.size / 2 * self.mpp / field.mpp
        middle = rng.uniform(0, extent)
        if len(appeal) and rng.random() < _NEAR_A_NUCLEUS:
            middle = rng.choice(field.centres, p=appeal / appeal.sum()) + rng.uniform(
                -half, half, 2
            )
        # Crops overhang a little, which teaches the network the cut nuclei at an image's edge.
        rim = np.minimum(0.7 * half, extent / 2)
        return np.clip(middle, rim, extent - rim)


def _distortion(rng: np.random.Generator) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.integers(4) * np.pi / 2
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    zoom, stretch = rng.triangular(-1, 0, 1, 2) * (_ZOOM, _STRETCH)
    return turn * np.exp([zoom + stretch, zoom - stretch]) * (1, rng.choice((-1, 1)))


def _restain(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another laboratory's stains, and another scanner's focus and contrast."""
    strength = rng.random()
    gains = np.exp(strength * (rng.uniform(-0.35, 0.35, 3) + rng.uniform(-0.3, 0.3)))
    hues = _STAINS + strength * rng.normal(0, 0.05, (3, 3))
    mixing = np.linalg.inv(_STAINS) * gains @ hues
    curve = _DENSITY ** np.float32(np.exp(strength * rng.uniform(-0.25, 0.25)))
    haze = strength * rng.uniform(-0.03, 0.08, 3)
    image: np.ndarray = (
        256 * cv2.exp(-cv2.transform(cv2.LUT(pixels, curve), np.c_[mixing.T, haze])) - 1
    )
    if rng.random() < 0.4:
        blurred = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.5, 1.1))
        image += np.float32(rng.uniform(-0.7, 1)) * (blurred - image)
    if rng.random() < 0.2:
        image += np.float32(rng.uniform(1, 6)) * rng.standard_normal(image.shape, np.float32)
    return np.clip(image + 0.5, 0, 255).astype(np.uint8)
