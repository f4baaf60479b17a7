"""Voxels placed in patient space. Every triple is in array order: slice, row, column."""

from dataclasses import dataclass, replace
from itertools import permutations
from typing import Self

import numpy as np
import SimpleITK as sitk

from pylorus.core.errors import InputError

MAX_VOXELS = 1024 * 1024 * 2000
Box = tuple[slice, ...]


@dataclass(frozen=True)
class Volume:
    voxels: np.ndarray
    spacing: np.ndarray  # mm
    origin: np.ndarray  # the first voxel's centre, in DICOM's left-posterior-superior mm
    axes: np.ndarray  # row i is the unit vector along which array index i grows
    # From DICOM, where known.
    frame: str = ""
    series: str = ""
    modality: str = ""
    #: A NIfTI file states its position twice. Where the two disagree, this is the other one.
    other_position: Volume | None = None

    @classmethod
    def from_itk(cls, image: sitk.Image) -> Self:
        if image.GetDimension() == 2:
            image = sitk.JoinSeries(image)
        return cls(
            sitk.GetArrayFromImage(image),
            np.array(image.GetSpacing())[::-1],
            np.array(image.GetOrigin()),
            np.reshape(image.GetDirection(), (3, 3)).T[::-1],
        )

    def to_itk(self) -> sitk.Image:
        voxels = self.voxels.view(np.uint8) if self.voxels.dtype == bool else self.voxels
        image = sitk.GetImageFromArray(voxels, isVector=False)
        image.SetSpacing(self.spacing[::-1].tolist())
        image.SetOrigin(self.origin.tolist())
        image.SetDirection(self.axes[::-1].T.ravel().tolist())
        return image

    @property
    def slice_axis(self) -> int:
        """The axis across the scanner's square pixels; head to foot where voxels are cubes."""
        unequal = np.abs(self.spacing[[1, 0, 0]] - self.spacing[[2, 2, 1]]) > 1e-3
        return int(np.argmin(2 * unequal - np.abs(self.axes[:, 2])))

    def holding(self, voxels: np.ndarray) -> Self:
        return replace(self, voxels=voxels)

    def cropped(self, box: Box) -> Self:
        corner = self.index_to_patient(np.array([part.start for part in box]))
        return replace(self, voxels=self.voxels[box], origin=corner)

    def index_to_patient(self, index: np.ndarray) -> np.ndarray:
        return self.origin + (index * self.spacing) @ self.axes

    def patient_to_index(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ np.linalg.inv(self.axes) / self.spacing

    def corners(self, beyond: float = 0) -> np.ndarray:
        """The eight corner voxels' centres in patient space, moved outwards by `beyond` voxels."""
        ends = np.indices((2, 2, 2)).reshape(3, -1).T
        return self.index_to_patient(
            ends * (np.array(self.voxels.shape[:3]) - 1 + 2 * beyond) - beyond
        )

    def upright(self) -> Self:
        """The same voxels stored as axial DICOM would store them, by swaps and flips alone."""
        wanted = self.axes[:, ::-1]
        order = list(max(permutations(range(3)), key=lambda o: np.abs(wanted[o, range(3)]).sum()))
        backwards = wanted[order, range(3)] < 0
        corner = np.zeros(3)
        corner[order] = backwards * (np.array(self.voxels.shape)[order] - 1)
        return replace(
            self,
            voxels=np.flip(self.voxels.transpose(order), tuple(np.flatnonzero(backwards))),
            spacing=self.spacing[order],
            origin=self.index_to_patient(corner),
            axes=self.axes[order] * np.where(backwards, -1, 1)[:, None],
        )

    def describe(self) -> str:
        ends = self.corners()
        spans = zip("xyz", ends.min(0), ends.max(0), strict=True)
        return (
            f"{' x '.join(map(str, self.voxels.shape[::-1]))} voxels of "
            f"{' x '.join(f'{step:.3g}' for step in self.spacing[::-1])} mm, covering "
            f"{', '.join(f'{name} {low:.0f} to {high:.0f}' for name, low, high in spans)} mm"
        )


def bounding_box(mask: np.ndarray) -> Box:
    """The tightest box around a mask that is not empty."""
    plan = np.asarray(mask.any(0))
    found = [np.flatnonzero(line) for line in (mask.any((1, 2)), plan.any(1), plan.any(0))]
    return tuple(slice(int(line[0]), int(line[-1]) + 1) for line in found)


def widened(box: Box, margin: float | np.ndarray, shape: tuple[int, ...]) -> Box:
    """A box with a margin in voxels, as far as the array reaches."""
    steps = np.broadcast_to(np.ceil(margin), 3).astype(int).tolist()
    return tuple(
        slice(max(0, part.start - step), min(size, part.stop + step))
        for part, step, size in zip(box, steps, shape, strict=True)
    )


def refuse_huge(voxels: float, what: str) -> None:
    if voxels > MAX_VOXELS:
        raise InputError(f"{what} has {voxels:,.0f} voxels; the limit is {MAX_VOXELS:,}.")
