"""A CT with one outline on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from pylorus.core.errors import InputError
from pylorus.core.options import CtOptions
from pylorus.ct.dicom import read_header, read_series
from pylorus.ct.itk_files import read_itk, volume_of
from pylorus.ct.masks import read_mask
from pylorus.ct.volume import Box, Volume, bounding_box, widened

FEWEST_VOXELS = 4
_WIDEST_STRIPE = 3  # slices from one outline to the next


@dataclass(frozen=True)
class Lesion:
    ct: Volume
    mask: np.ndarray  # on the CT's grid

    @cached_property
    def box(self) -> Box:
        return bounding_box(self.mask)

    @cached_property
    def slice_axis(self) -> int:
        return self.ct.slice_axis

    @cached_property
    def areas(self) -> np.ndarray:
        """Outlined voxels on each slice, from the first that has any to the last."""
        return np.moveaxis(self.mask[self.box], self.slice_axis, 0).sum((1, 2))

    @property
    def is_partial(self) -> bool:
        """Whether only key slices are outlined: one, up to three with a gap, or all apart."""
        gaps = np.diff(np.flatnonzero(self.areas)) > 1
        return bool(gaps.all() or (len(gaps) <= 2 and gaps.any()))

    @property
    def volume_ml(self) -> float:
        """Between key slices, the area is taken to change evenly."""
        areas, drawn = self.areas, np.flatnonzero(self.areas)
        if self.is_partial:
            areas = np.interp(np.arange(len(areas)), drawn, areas[drawn])
        return float(areas.sum() * self.ct.spacing.prod() / 1000)

    @property
    def key_slices(self) -> list[int]:
        """The first, largest and last outlined slice."""
        span = self.box[self.slice_axis]
        return [span.start, span.start + int(self.areas.argmax()), span.stop - 1]

    def on_slices(self, indices: list[int]) -> Self:
        mask = np.zeros(self.mask.shape, bool)
        where = (slice(None),) * self.slice_axis + (indices,)
        mask[where] = self.mask[where]
        return type(self)(self.ct, mask)

    def largest_slice(self) -> Self:
        return self.on_slices(self.key_slices[1:2])

    def cropped(self, box: Box) -> Self:
        return type(self)(self.ct.cropped(box), self.mask[box])

    def upright(self) -> Self:
        return type(self)(self.ct.upright(), self.ct.holding(self.mask).upright().voxels)

    def ring(self, width_mm: float) -> Self:
        """The tissue within a distance of the outline. A one-slice outline has a flat ring."""
        from scipy.ndimage import distance_transform_edt

        margin = width_mm / self.ct.spacing
        if len(self.areas) == 1:
            margin[self.slice_axis] = 0
        box = widened(self.box, margin, self.mask.shape)
        distance = distance_transform_edt(~self.mask[box], self.ct.spacing)
        mask = np.zeros(self.mask.shape, bool)
        mask[box] = (distance > 0) & (distance <= width_mm)
        refuse_small(mask[box], f"A ring of {width_mm:g} mm")
        return type(self)(self.ct, mask)


def refuse_small(mask: np.ndarray, what: str) -> None:
    if (count := np.count_nonzero(mask)) < FEWEST_VOXELS:
        raise InputError(
            f"{what} is too small to measure: it has {count} of the {FEWEST_VOXELS} voxels needed."
        )


def refuse_unmeasurable(lesion: Lesion, mask_name: str) -> None:
    refuse_small(lesion.mask[lesion.box], f"The outline in {mask_name}")
    _refuse_striped(lesion, mask_name)
    _refuse_unfilled(lesion, mask_name)


def _refuse_striped(lesion: Lesion, name: str) -> None:
    """An outline copied slice by slice from a thicker series misses slices all through."""
    if lesion.is_partial:
        return
    planes = np.moveaxis(lesion.mask[lesion.box], lesion.slice_axis, 0)
    # Between separate lesions the gap is wide, or the outlines on its two sides lie apart.
    skips = sum(
        1 < after - before <= _WIDEST_STRIPE
        and (planes[before] & planes[after]).sum() > lesion.areas[[before, after]].max() / 2
        for before, after in pairwise(np.flatnonzero(lesion.areas))
    )
    if skips > 1:
        raise InputError(
            f"The outline in {name} skips slices in {skips} places inside the lesion, as when it "
            "was drawn on a series with thicker slices. Give that series, or fill the gaps (in "
            "3D Slicer, 'Fill between slices')."
        )


def _refuse_unfilled(lesion: Lesion, name: str) -> None:
    """Key slices of which two are neighbours would pass for a whole outline of little volume."""
    drawn = np.flatnonzero(lesion.areas)
    gaps = [(before, after) for before, after in pairwise(drawn) if after - before > 1]
    if lesion.is_partial or len(gaps) < 2 or 2 * len(drawn) >= len(lesion.areas):
        return
    planes = np.moveaxis(lesion.mask[lesion.box], lesion.slice_axis, 0)
    # Three separate lesions seldom lie straight above each other.
    if all((planes[before] & planes[after]).any() for before, after in gaps):
        raise InputError(
            f"The outline in {name} is on only {len(drawn)} of the {len(lesion.areas)} slices that "
            "it spans, so its volume and shape would be wrong. Fill between the slices, or keep "
            "just the first, largest and last. Give separate lesions a mask each."
        )


def read_ct(path: Path, series: str | None = None) -> Volume:
    if path.is_dir() or read_header(path) is not None:
        return read_series(path, series)
    volume = volume_of(read_itk(path), path)
    if volume.voxels.ndim > 3:
        raise InputError(f"{path.name} is a colour image, not CT in Hounsfield units.")
    if volume.voxels.dtype.kind == "f" and not np.isfinite(volume.voxels).all():
        raise InputError(f"{path.name} has voxels that are not numbers: fill them, as with -1000.")
    return volume


def choices(row: Mapping[Any, Any], options: CtOptions) -> CtOptions:
    """A row's own `ct_series` and `mask_label` come before the options for the whole table."""
    cells = {str(key).casefold(): cell for key, cell in row.items() if isinstance(cell, str)}
    chosen = CtOptions()
    if series := cells.get("ct_series") or options.get("series"):
        chosen["series"] = str(series)
    if label := cells.get("mask_label") or options.get("label"):
        chosen["label"] = str(label)
    return chosen


def read_lesions(row: Mapping[Any, Any], options: CtOptions, *columns: str) -> list[Lesion]:
    """A cohort row's CT, read once, with the outline in each of the columns."""
    for column in ("ct", *columns):
        if not isinstance(row.get(column), Path):
            raise InputError(f"It has no file in a '{column}' column; CT needs 'ct' and 'mask'.")
        if not row[column].exists():
            raise InputError(f"{row[column]} does not exist.")
    chosen = choices(row, options)
    ct = read_ct(row["ct"], chosen.get("series"))
    lesions = [Lesion(ct, read_mask(row[column], ct, chosen.get("label"))) for column in columns]
    for column, lesion in zip(columns, lesions, strict=True):
        refuse_unmeasurable(lesion, row[column].name)
    return lesions


def read_lesion(row: Mapping[Any, Any], options: CtOptions) -> Lesion:
    return read_lesions(row, options, "mask")[0]
