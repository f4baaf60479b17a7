"""40x slides pieced together from real EBHI-Seg fields, for other benchmarks."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from pylorus.slides.images import read_image
from pylorus.stats.survey import even_sample
from pylorus.synthetic.aperio import TILE, StoredLevel, encode_tile, write_aperio

SPAN = 2 * TILE  # of a field, in pixels
ALIGNED_MPP = 128 / SPAN  # at which each tile of 128 um is one field
GLASS, TURNS = -1, 4
_BENIGN = ["normal", "polyp", "low_grade_in", "serrated_adenoma"]
_BENIGN_PATIENTS, _PATCHES = 12, 60  # on one slide


def _disc(tiles: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The side of a square, its places, and those of them that are tissue."""
    side = round(2 * np.sqrt(tiles / np.pi)) + 10
    points = np.indices((side, side)).reshape(2, -1).T
    return side, points, np.hypot(*(points - side / 2).T).argsort(kind="stable")[:tiles]


class Fields:
    """A `view` is a field in one of its turns. A `layout` gives the view at each place."""

    def __init__(self, data: Path) -> None:
        self.folder = Path(data) / "ebhi"
        self.table = pd.read_csv(self.folder / "cohort.csv", dtype=str)
        patients = sorted(set(self.table["patient"]))
        #: The procedure was developed on the first two thirds. The last is only ever scored.
        self.thirds = [patients[start::3] for start in range(3)]
        self.pixels, self._stored = cache(self._pixels), cache(self._stored_tiles)

    def layout(self, patients, tiles, share, random, turns=TURNS) -> np.ndarray:
        """A disc of benign fields from several patients, with a round focus of one's cancer."""
        (benign, cancers), (side, points, inside) = self._by_patient(patients), _disc(tiles)
        chosen = random.choice(len(benign), _BENIGN_PATIENTS, replace=False)
        fields = random.choice(np.concatenate([benign[each] for each in chosen]), tiles)
        centre = points[random.choice(inside)]
        focus = np.hypot(*(points[inside] - centre).T).argsort()[: round(share * tiles)]
        fields[focus] = random.choice(cancers[random.integers(len(cancers))], len(focus))
        layout = np.full(side * side, GLASS)
        layout[inside] = TURNS * fields + random.integers(turns, size=tiles)
        return layout.reshape(side, side)

    def patchwork(self, patients, tiles, random, turns=TURNS) -> tuple[np.ndarray, np.ndarray]:
        """A disc of patches, each from one patient, of which a third are cancer; and each place's patch."""
        (benign, cancers), (side, points, inside) = self._by_patient(patients), _disc(tiles)
        each = [
            *(cancers[at] for at in random.permutation(len(cancers))[: _PATCHES // 3]),
            *(benign[at] for at in random.permutation(len(benign))[: 2 * _PATCHES // 3]),
        ]
        centres = points[inside][even_sample(points[inside], len(each))]
        patch, layout = np.full((2, side * side), GLASS)
        patch[inside] = KDTree(random.permutation(centres)).query(points[inside])[1]
        for number, fields in enumerate(each):
            count = np.sum(patch == number)
            layout[patch == number] = TURNS * random.choice(fields, count) + random.integers(
                turns, size=count
            )
        return layout.reshape(side, side), patch.reshape(side, side)

    def is_cancer(self, views: np.ndarray) -> np.ndarray:
        return (self.table["histotype"].to_numpy()[views // TURNS] == "adenocarcinoma") & (
            views != GLASS
        )

    def _by_patient(self, patients) -> list[list[pd.Index]]:
        """Their benign fields, and their cancers."""
        own = self.table[self.table["patient"].isin(patients)]
        return [
            [rows.index for _, rows in own[own["histotype"].isin(kinds)].groupby("patient")]
            for kinds in (_BENIGN, ["adenocarcinoma"])
        ]

    def write(self, path: Path, layout: np.ndarray, mpp: float = ALIGNED_MPP) -> Path:
        full = [
            self._stored(view)[half][side]
            for row in layout.tolist()
            for half in (0, 1)
            for view in row
            for side in (0, 1)
        ]
        levels = [StoredLevel(tuple(SPAN * n for n in layout.shape[::-1]), full)]
        levels += [self._reduced(layout, factor) for factor in (4, 16)]
        write_aperio(path, levels, {"AppMag": 40, "MPP": mpp})
        return path

    def _pixels(self, view: int, side: int) -> np.ndarray:
        if view == GLASS:
            return np.full((side, side, 3), 243, np.uint8)
        field = np.rot90(read_image(self.folder / self.table["image"][view // TURNS]), view % TURNS)
        how = cv2.INTER_CUBIC if side > len(field) else cv2.INTER_AREA
        return cv2.resize(np.ascontiguousarray(field), (side, side), interpolation=how)

    def _stored_tiles(self, view: int) -> list[list[bytes]]:
        halves = np.split(self._pixels(view, SPAN), 2)
        return [[encode_tile(part.copy()) for part in np.hsplit(half, 2)] for half in halves]

    def _reduced(self, layout: np.ndarray, factor: int) -> StoredLevel:
        side, tiles = SPAN // factor, []
        across = TILE // side
        padded = np.pad(layout, [(0, -n % across) for n in layout.shape], constant_values=GLASS)
        for rows in np.split(padded, len(padded) // across):
            band = np.vstack(
                [np.hstack([self.pixels(v, side) for v in row]) for row in rows.tolist()]
            )
            tiles += [encode_tile(part.copy()) for part in np.hsplit(band, band.shape[1] // TILE)]
        return StoredLevel(tuple(side * n for n in layout.shape[::-1]), tiles)
