"""Placing a specimen's map on a photograph, from pairs of landmarks."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from pylorus.cohort.columns import find_column, try_numbers
from pylorus.cohort.table import read_text
from pylorus.core.errors import InputError, PylorusError, listing
from pylorus.core.options import PathArg, TableArg
from pylorus.slides.images import load_image, rgb_of
from pylorus.slides.lesion.layout import respelling
from pylorus.slides.lesion.specimen import Specimen

_SHOWN_PX = 2000


@dataclass(frozen=True)
class Overlay:
    photo: np.ndarray  # perhaps reduced: coordinates stay those of `size`
    size: tuple[int, int]
    matrix: np.ndarray
    landmarks: np.ndarray
    fit: str
    error_mm: float | None  # None where the fit has no landmark to spare

    def to_photo(self, points: np.ndarray) -> np.ndarray:
        return _projected(self.matrix, points)


def read_landmarks(source: TableArg, photo: PathArg | None, specimens: list[str]) -> pd.DataFrame:
    """Columns specimen, photo, strip, along, x and y. The first two may be left out."""
    table = read_text(source).rename(columns=str.casefold)
    table = table.rename(columns={find_column(table, n): n for n in ("strip", "along", "x", "y")})
    marks = pd.DataFrame({name: try_numbers(table[name]) for name in ("strip", "x", "y")})
    marks["along"] = table["along"].str.casefold().str.removesuffix("mm").str.strip()
    if "specimen" not in table and len(specimens) > 1:
        raise PylorusError(
            "There are several specimens, so the landmarks need a 'specimen' column."
        )
    marks["specimen"] = table.get("specimen", specimens[0])
    marks["specimen"] = marks["specimen"].map(respelling(specimens), na_action="ignore")
    if strangers := set(marks["specimen"].dropna()) - set(specimens):
        raise PylorusError(
            f"The landmarks name {listing(strangers)}. The specimens are: {listing(specimens)}."
        )
    if photo is None and "photo" not in table:
        raise PylorusError("Pass --photo, or give the landmarks a 'photo' column.")
    base = Path() if isinstance(source, pd.DataFrame) else Path(source).expanduser().parent
    marks["photo"] = (
        Path(photo).expanduser()
        if photo
        else [cell and base / cell.replace("\\", "/") for cell in table["photo"]]
    )
    unclear = try_numbers(marks["along"]).isna() & ~marks["along"].isin(["left", "right", "middle"])
    if len(faults := np.argwhere(marks.isna().assign(along=unclear).to_numpy())):
        row, name = faults[0, 0], marks.columns[faults[0, 1]]
        raise PylorusError(
            f"In row {row + 2} of the landmarks, '{name}' is '{table[name].iloc[row] or ''}'. Every "
            "landmark needs all its cells: 'strip', 'x' and 'y' are numbers, and 'along' is left, "
            "middle, right or the millimetres from the strip's left end."
        )
    return marks


def fit_overlay(specimen: Specimen, marks: pd.DataFrame) -> Overlay:
    """The freest of perspective, affine and similarity that the landmarks can fix."""
    from PIL.ImageOps import exif_transpose

    on_map = np.array([_on_map(specimen, row.strip, row.along) for row in marks.itertuples()])
    on_photo = marks[["x", "y"]].to_numpy(float)
    if marks["photo"].nunique() > 1:
        raise InputError("Its landmarks name several photographs. Give each specimen one.")
    with load_image(Path(marks["photo"].iloc[0])) as stored:
        image = exif_transpose(stored)  # landmarks are picked on the photograph as it is shown
    size = image.size
    if (on_photo < 0).any() or (on_photo > size).any():
        raise InputError(f"A landmark lies outside the photograph of {size[0]} x {size[1]} pixels.")
    image.thumbnail((_SHOWN_PX, _SHOWN_PX))
    directions = min(_directions(on_map), _directions(on_photo))
    if not directions:
        raise InputError("An overlay needs at least two landmarks, in different places.")
    fit, needed, matrix = "similarity", 2, _similarity(on_map, on_photo)
    if directions == 2:
        affine = np.linalg.lstsq(np.column_stack([on_map, np.ones(len(on_map))]), on_photo)[0]
        fit, needed, matrix = "affine", 3, np.vstack([affine.T, [0, 0, 1]])
        if (perspective := _perspective(specimen, on_map, on_photo)) is not None:
            fit, needed, matrix = "perspective", 4, perspective
    misses = np.hypot(*(_projected(np.linalg.inv(matrix), on_photo) - on_map).T)
    error = float(misses.max()) if len(on_map) > needed else None
    return Overlay(rgb_of(image), size, matrix, on_photo, fit, error)


def _on_map(specimen: Specimen, strip: float, along: str) -> tuple[float, float]:
    lane = next((lane for lane in specimen.lanes if lane.number == strip and lane.parts), None)
    if lane is None:
        raise InputError(f"A landmark is on strip {strip:g}, which is not on the map.")
    named = {"left": 0, "middle": lane.length / 2, "right": lane.length}
    distance = named[along] if along in named else try_numbers(pd.Series([along]))[0]
    if not -1 <= distance <= lane.length + 1:
        raise InputError(
            f"A landmark is {along} mm along strip {strip:g}, of {lane.length:.1f} mm."
        )
    return lane.left + distance, specimen.y(lane)


def _directions(points: np.ndarray) -> int:
    """0 for one place, 1 for points nearly in a line, else 2."""
    spreads = np.linalg.svd(points - points.mean(0), compute_uv=False)
    return int(np.sum(spreads > max(1e-6, 0.05 * spreads[0])))


def _similarity(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    turn, shift = np.polyfit(source @ (1, 1j), target @ (1, 1j), 1)
    return np.array(
        [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]]
    )


def _perspective(specimen: Specimen, source: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """None unless four landmarks are well spread and the whole specimen stays in view."""
    if len(source) < 4 or any(_directions(np.delete(source, i, 0)) < 2 for i in range(len(source))):
        return None
    matrix = cv2.findHomography(source, target)[0]
    if matrix is None:
        return None
    height = len(specimen.lanes) * specimen.interval
    depths = np.array([[x, y, 1] for x in (0, specimen.length) for y in (0, height)]) @ matrix[2]
    return matrix if depths.min() > depths.max() / 4 else None


def _projected(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    moved = np.column_stack([points, np.ones(len(points))]) @ matrix.T
    return moved[:, :2] / moved[:, 2:]
