"""Putting a mask on its CT's grid, through patient space."""

from itertools import product

import numpy as np
import SimpleITK as sitk

from pylorus.core.errors import InputError
from pylorus.ct.volume import Volume, bounding_box

_MOST_OUTSIDE = 0.05
_SAMPLED = 100_000
_ROUNDING = 0.1  # of a voxel


def placed(mask: Volume, ct: Volume, name: str) -> tuple[Volume, Volume]:
    """A label image and its CT, at positions that can be trusted to be in one patient space."""
    if mask.other_position or ct.other_position:
        return _agreeing_positions(mask, ct, name)
    if _lost_position(mask, ct):
        raise InputError(
            f"{name} and its CT do not lie in the same place, and one of them seems to have been "
            f"saved without its position, voxel size or direction. The mask has "
            f"{mask.describe()}; the CT has {ct.describe()}. Export the mask again from the "
            "program that drew it or, in SimpleITK, call mask.CopyInformation(ct) before saving."
        )
    return mask, ct


def _lost_position(mask: Volume, ct: Volume) -> bool:
    """A bare array may also be mirrored or transposed, so matching sizes prove nothing."""
    ends = [
        np.array([corners.min(0), corners.max(0)])
        for corners in (mask.corners(0.5), ct.corners(0.5))
    ]
    coarser = np.maximum(*(volume.spacing @ np.abs(volume.axes) for volume in (mask, ct)))
    if (np.abs(ends[0] - ends[1]) <= coarser).all():
        return False
    at_zero = [not volume.origin.any() for volume in (mask, ct)]
    unit_steps = [bool((volume.spacing == 1).all()) for volume in (mask, ct)]
    if sorted(mask.voxels.shape) != sorted(ct.voxels.shape):
        return at_zero[0] and unit_steps[0] and not at_zero[1]
    # The origin alone was copied, or copied between RAS and LPS without the change of sign.
    copied = np.isclose(np.abs(ct.corners()), np.abs(mask.origin), atol=0.01).all(1).any()
    return any(at_zero) or unit_steps[0] != unit_steps[1] or bool(copied)


def _agreeing_positions(mask: Volume, ct: Volume, name: str) -> tuple[Volume, Volume]:
    """Programs differ in which of NIfTI's two positions they follow, and copy."""
    pairs = list(product(_positions(mask), _positions(ct)))
    for one, other in pairs:
        if (
            np.abs(
                other.patient_to_index(one.corners()) - other.patient_to_index(other.corners())
            ).max()
            < _ROUNDING
        ):
            return one, other
    if len(fitting := [pair for pair in pairs if _on_same_lattice(*pair)]) == 1:
        return fitting[0]
    raise InputError(
        f"{name if mask.other_position else f'The CT of {name}'} states two different positions "
        "(NIfTI's qform and sform), and the voxels do not show which one is meant. Check the "
        "outline on its CT in 3D Slicer or ITK-SNAP, and save both from there as NRRD."
    )


def _positions(volume: Volume) -> list[Volume]:
    other = volume.other_position
    return [volume] if other is None else [volume, other.holding(volume.voxels)]


def _on_same_lattice(mask: Volume, ct: Volume) -> bool:
    corners = ct.patient_to_index(mask.corners())
    spans = np.sort(np.ptp(corners, axis=0).round() + 1)
    whole = np.abs(corners - corners.round()).max() < _ROUNDING
    return bool(whole and (spans == np.sort(mask.voxels.shape)).all())


def paint(canvas: np.ndarray, mask: Volume, ct: Volume, name: str) -> None:
    """Set the CT's voxels whose centres lie in the mask. Flips and swaps of axes lose nothing."""
    if not mask.voxels.any():
        return
    outlined = mask.cropped(bounding_box(mask.voxels))
    shape = outlined.voxels.shape
    inside = np.flatnonzero(outlined.voxels)
    sample = np.column_stack(np.unravel_index(inside[:: 1 + len(inside) // _SAMPLED], shape))
    refuse_outside(outlined.index_to_patient(sample), ct, name, mask.describe())

    reach = ct.patient_to_index(outlined.corners(0.5))
    low = np.maximum(np.floor(reach.min(0)), 0).astype(int)
    box = tuple(map(slice, low, np.ceil(reach.max(0)).astype(int) + 1, strict=True))
    grid = ct.holding(canvas).cropped(box).to_itk()
    moved = sitk.Resample(outlined.to_itk(), grid, sitk.Transform(), sitk.sitkNearestNeighbor)
    canvas[box] |= sitk.GetArrayViewFromImage(moved) > 0


def refuse_outside(points: np.ndarray, ct: Volume, name: str, geometry: str) -> None:
    index = ct.patient_to_index(points)
    outside = ((index < -0.501) | (index > np.array(ct.voxels.shape) - 0.499)).any(1).mean()
    if outside > _MOST_OUTSIDE:
        raise InputError(
            f"{outside:.0%} of the outline in {name} lies outside its CT. The mask has {geometry}; "
            f"the CT has {ct.describe()}. Check that they belong together, and that the mask "
            "was saved with its position."
        )
