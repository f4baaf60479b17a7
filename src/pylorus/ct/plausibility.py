"""Whether a scan is CT in Hounsfield units (HU), and whether its outline can be a lesion's.

Most files do not state their units. But in HU, fat and air are negative and soft tissue is near 40.
"""

import numpy as np

from pylorus.core.errors import InputError
from pylorus.ct.lesion import Lesion

_OTHER_MODALITIES = {"MR": "MR", "PT": "PET", "NM": "nuclear medicine", "US": "ultrasound"}
_SAMPLE_SIDE = 64  # voxels looked at along each axis, at least
_FAT_HU, _BRIGHTEST_LESION_HU, _BONE_HU = -30, 200, 400
_WIDEST_WITHOUT_FAT_MM = 100
_LARGEST_LESION_ML = 5000
_ORIGINAL = "Give the original DICOM series, or convert it again without"


def require_lesion_on_ct(lesion: Lesion, scan_name: str, mask_name: str) -> None:
    """Refuse what a CT model would score as if it were a tumour in HU."""
    largest = np.moveaxis(lesion.mask, lesion.slice_axis, 0)[lesion.key_slices[1]]
    if largest[np.ix_([0, -1], [0, -1])].all():
        raise InputError(
            f"The outline in {mask_name} reaches every corner of the picture and covers "
            f"{lesion.mask.mean():.0%} of the scan. Give a mask that is 0 everywhere but in the "
            "lesion, on a scan that shows the tissue around it."
        )
    if lesion.volume_ml > _LARGEST_LESION_ML:
        raise InputError(
            f"The outline in {mask_name} holds {lesion.volume_ml / 1000:.1f} litres, more like a "
            "body than a lesion. Give the lesion's outline, or choose it with --label."
        )
    if reason := why_not_hounsfield(lesion):
        raise InputError(f"{scan_name} {reason}")


def why_not_hounsfield(lesion: Lesion) -> str:
    """The cause and the remedy, to follow the scan's name; "" for a scan that can be in HU."""
    ct = lesion.ct
    if modality := _OTHER_MODALITIES.get(ct.modality):
        return f"is {modality}, not CT. Give the patient's CT series."
    inside = ct.voxels[lesion.box][lesion.mask[lesion.box]]
    every = tuple(slice(None, None, max(1, side // _SAMPLE_SIDE)) for side in ct.voxels.shape)
    sample = ct.voxels[every].astype(float).ravel()
    low, high = min(sample.min(), inside.min()), max(sample.max(), inside.max())
    middle = float(np.median(inside))
    found = f"is not in Hounsfield units: its values run from {low:.4g} to {high:.5g}"

    def share(start: float, end: float) -> float:
        return float(((sample >= start) & (sample < end)).mean())

    if low == 0 and inside.min() == inside.max() and (sample == sample.round()).all():
        return (
            f"is a mask, not a scan: it is {middle:g} all through the outline. Put the scan in "
            "the 'ct' column and its outline in the 'mask' column."
        )
    if share(-20, 20) > 0.99:
        return f"{found}, as after scaling to 0-1 or to z-scores. {_ORIGINAL} normalising."
    if ct.voxels.dtype.itemsize == 1 or (low >= 0 and high <= 255 and (low < 1 or high > 254)):
        return f"{found}, as in an 8-bit picture. {_ORIGINAL} a window, in 16 bits."
    # Bone grows rarer with density, so a peak near 1000 is soft tissue.
    if middle > 150 and share(850, 1200) > max(0.05, 2 * share(300, 650)):
        return (
            f"{found}, and much of it lies near 1000, as when DICOM's rescale intercept is left "
            "out. If it is CT, subtract that offset (usually 1024), or give the DICOM series."
        )
    padding = float((sample == low).mean())
    if middle < -900 or (middle < -700 and share(low, -1100) - padding > 0.1):
        return (
            f"has a median of {middle:.0f} inside the outline, which in Hounsfield units is air. "
            "Check that the outline lies on the lesion, and that 1024 was not subtracted twice."
        )
    if share(low, _FAT_HU) > 0.01:
        return ""
    # A tight crop of a solid organ has no fat or air either.
    is_tight = np.median(ct.voxels.shape * ct.spacing) <= _WIDEST_WITHOUT_FAT_MM
    is_soft = middle <= _BRIGHTEST_LESION_HU and share(low, _BONE_HU) > 0.95
    is_clipped = low == 0 and padding > 0.02
    if is_tight and is_soft and not is_clipped:
        return ""
    return (
        f"{found}, without the negative values of fat and air. It may be MR, or CT that was "
        "windowed or offset by 1024. Give the original CT, uncropped or with a wider margin."
    )
