"""Squares of drawn H&E that repeat without a seam."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import cv2
import numpy as np

PERIOD = 720  # pixels
GLASS = 243, 243, 243
Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Histology:
    """Counts are per square millimetre, and sizes are radii in microns."""

    glands: float = 0
    gland_um: float = 30
    lumen: float = 0.4  # as a share of the gland's radius
    nucleus_um: float = 2.6
    disorder: float = 0.05
    goblets: float = 0  # the share of gland cells that hold mucin
    cytoplasm: Colour = (206, 140, 190)
    fibroblasts: float = 900
    lymphocytes: float = 150


HISTOLOGIES = {
    "stroma": Histology(),
    "normal": Histology(glands=130, gland_um=34, cytoplasm=(226, 170, 205)),
    "metaplasia": Histology(glands=100, gland_um=40, goblets=0.35),
    "tumour": Histology(130, 42, 0.18, 4.2, 0.3, cytoplasm=(176, 112, 176)),
    "lymphoid tumour": Histology(70, 38, 0.05, 4.2, 0.3, 0, (176, 112, 176), lymphocytes=7000),
    "lymphoid": Histology(fibroblasts=200, lymphocytes=16_000),
}


def draw_texture(kind: Histology, mpp: float, rng: np.random.Generator) -> np.ndarray:
    canvas = _Canvas(mpp, rng)
    grain = rng.uniform(0, 180)
    for colour in (243, 214, 228), (222, 140, 182):
        fibres = canvas.scatter(1500)
        canvas.ellipses(fibres, (24, 1.3), rng.normal(grain, 18, len(fibres)), colour)
    spindles = canvas.scatter(kind.fibroblasts)
    canvas.ellipses(spindles, (5.5, 1.5), rng.normal(grain, 18, len(spindles)), (122, 74, 150))
    if kind.glands:
        _draw_glands(canvas, kind, rng)
    canvas.ellipses(canvas.scatter(kind.lymphocytes), (2.9, 2.7), 0, (66, 38, 116))
    smooth = cv2.blur(np.tile(canvas.pixels, (canvas.repeats, canvas.repeats, 1)), (2, 2))
    return cv2.add(smooth, _grain(), dtype=cv2.CV_8U)


def _draw_glands(canvas: _Canvas, kind: Histology, rng: np.random.Generator) -> None:
    across = max(1, round(canvas.side_um * kind.glands**0.5 / 1000))
    cells = np.array(list(product(range(across), repeat=2)), float)
    centres = (
        cells + rng.random(2) + rng.normal(0, 0.05 + kind.disorder / 2, cells.shape)
    ) / across
    centres *= canvas.side_um
    radii = kind.gland_um * rng.uniform(0.9 - kind.disorder, 1.1, (len(centres), 1))
    canvas.ellipses(centres, radii * (1, 1), 0, kind.cytoplasm, vary=0)
    turns = np.linspace(0, 2 * np.pi, round(2 * kind.gland_um / kind.nucleus_um), endpoint=False)
    spokes = radii[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])
    depth = 0.84 - np.abs(rng.normal(0, kind.disorder, (*spokes.shape[:2], 1)))
    nuclei = (centres[:, None] + spokes * depth).reshape(-1, 2)
    angles = np.tile(np.degrees(turns), len(centres))
    canvas.ellipses(nuclei, (1.4 * kind.nucleus_um, 0.85 * kind.nucleus_um), angles, (106, 62, 146))
    goblets = (centres[:, None] + spokes * 0.58).reshape(-1, 2)
    canvas.ellipses(goblets[rng.random(len(goblets)) < kind.goblets], (5, 5), 0, (228, 220, 238))
    canvas.ellipses(
        centres, radii * kind.lumen * (1, 0.7), rng.uniform(0, 180, len(centres)), GLASS
    )


class _Canvas:
    """Drawn on in microns. What leaves one side comes back on the other."""

    def __init__(self, mpp: float, rng: np.random.Generator) -> None:
        # At a coarse scale a whole period would hold a million cells, so a part of it is repeated.
        self.repeats = min(6, max(1, int(mpp / 1.3)))
        self.side = PERIOD // self.repeats
        self.mpp, self.rng, self.side_um = mpp, rng, self.side * mpp
        self.pixels = np.tile(np.array([234, 174, 204], np.uint8), (self.side, self.side, 1))

    def scatter(self, per_mm2: float) -> np.ndarray:
        return self.rng.uniform(0, self.side_um, (round(per_mm2 * (self.side_um / 1000) ** 2), 2))

    def ellipses(
        self,
        centres: np.ndarray,
        radii: np.ndarray | tuple[float, float],
        angles: np.ndarray | float,
        colour: Colour,
        vary: float = 0.15,
    ) -> None:
        count = len(centres)
        axes = np.asarray(radii) * self.rng.uniform(1 - vary, 1 + vary, (count, 2)) / self.mpp
        shades = np.array(colour) + self.rng.normal(0, 40 * vary, (count, 1))
        shapes = np.column_stack(
            [centres / self.mpp % self.side, axes, np.resize(angles, count), shades]
        )
        for x, y, long, short, angle, *shade in shapes.round().astype(int).tolist():
            for centre in product(self._wrapped(x, long + short), self._wrapped(y, long + short)):
                cv2.ellipse(self.pixels, centre, (long, short), angle, 0, 360, shade, cv2.FILLED)

    def _wrapped(self, at: int, reach: int) -> list[int]:
        side = self.side
        return [copy for copy in (at - side, at, at + side) if -reach <= copy <= side + reach]


@cache
def _grain() -> np.ndarray:
    """Fine texture, without which the tiles would be smaller and quicker than real ones."""
    noise = np.random.default_rng(0).standard_normal((PERIOD, PERIOD, 1), np.float32)
    return (noise * (5, 6, 4)).astype(np.int8)
