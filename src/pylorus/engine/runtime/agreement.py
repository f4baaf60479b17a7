"""Whether reduced precision gives the same answers as float32.

It is judged on a fixed set of drawn tiles, never on the user's: a slide may have too few tiles
to judge by, and no slide's features may depend on which slide came first.
"""

from contextlib import suppress

import cv2
import numpy as np

from pylorus.engine.runtime.network import Backend, Shape

# The promise is 0.99. The margin is for the worst of many real tiles, against a few drawn ones.
MIN_PROBE_COSINE = 0.993
_PROBE_PIXELS = 24 * 224 * 224
_SHORTEST_VECTOR = 32
_HAEMATOXYLIN_EOSIN = np.array([[0.65, 0.70, 0.29], [0.22, 0.80, 0.56]], dtype=np.float32)


def fastest_faithful_precision(backend: Backend, shape: Shape) -> str:
    """The first on offer in which every output of every probe tile agrees with float32."""
    tiles = probe_tiles(shape)
    exact = outputs_of(backend, tiles, "float32")
    for precision in backend.reduced:
        with suppress(RuntimeError):  # the device has no kernel for some layer in this precision
            if agree(exact, outputs_of(backend, tiles, precision)):
                return precision
    return "float32"


def outputs_of(backend: Backend, tiles: list[np.ndarray], precision: str) -> list[np.ndarray]:
    return [np.stack(output) for output in zip(*backend.run(tiles, precision), strict=True)]


def agree(exact: list[np.ndarray], reduced: list[np.ndarray]) -> bool:
    pairs = zip(exact, reduced, strict=True)
    return all(centred_cosines(*pair).min() >= MIN_PROBE_COSINE for pair in pairs)


def centred_cosines(exact: np.ndarray, reduced: np.ndarray) -> np.ndarray:
    """Per tile, after removing the mean feature: what all tiles share would hide any error."""
    mean = exact.mean(axis=0, dtype=np.float64)
    # The angle between a few class scores means little, so those are compared all at once.
    rows = len(exact) if mean.size >= _SHORTEST_VECTOR else 1
    with np.errstate(all="ignore"):
        a, b = (exact - mean).reshape(rows, -1), (reduced - mean).reshape(rows, -1)
        cosines = (a * b).sum(axis=1) / (np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1))
    return np.nan_to_num(cosines, nan=0)


def probe_tiles(shape: Shape) -> list[np.ndarray]:
    """Fields of one drawn H&E section, which differ about as much as a real slide's do."""
    height, width, channels = shape
    count = min(24, max(4, _PROBE_PIXELS // (height * width)))
    random = np.random.default_rng(0)
    return [_draw(random, height, width)[..., np.arange(channels) % 3] for _ in range(count)]


def _draw(random: np.random.Generator, height: int, width: int) -> np.ndarray:
    def texture(across: float, down: float) -> np.ndarray:
        size = (2 + int(height / down), 2 + int(width / across))
        coarse = random.standard_normal(size, dtype=np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    nuclei = np.zeros((height, width), np.uint8)
    for _ in range(1 + int(height * width / random.uniform(250, 2500))):
        centre = int(random.integers(width)), int(random.integers(height))
        axes = int(random.integers(4, 10)), int(random.integers(3, 6))
        angle, depth = random.uniform(0, 180), random.uniform(120, 255)
        cv2.ellipse(nuclei, centre, axes, angle, 0, 360, (depth,), -1, cv2.LINE_AA)
    tissue = np.clip(3 * (texture(45, 45) + random.uniform(0.3, 2)), 0, 1)
    fibres = texture(*random.uniform(3, 16, 2))
    haematoxylin = 0.15 + nuclei / 255 * (1.3 + 0.3 * texture(2, 2))
    eosin = random.uniform(0.4, 0.7) * (1 + 0.4 * fibres + 0.2 * texture(2, 2))
    amounts = np.dstack([haematoxylin, eosin]).clip(0) * tissue[..., None]
    light = cv2.GaussianBlur(243 * np.exp(-amounts @ _HAEMATOXYLIN_EOSIN), (0, 0), 0.7)
    return (light + random.normal(0, 1.5, light.shape)).clip(0, 255).astype(np.uint8)
