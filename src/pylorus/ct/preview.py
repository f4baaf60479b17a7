"""An outline on its slice, for a person to check."""

import cv2
import numpy as np

from pylorus.ct.lesion import Lesion

_OUTLINE = (255, 200, 0)
SOFT_TISSUE, LUNG = (-160, 240), (-1350, 150)
#: From the lowest to the highest Hounsfield unit shown.
WINDOWS = {"Soft tissue": SOFT_TISSUE, "Liver": (-15, 135), "Lung": LUNG, "Bone": (-500, 1300)}


def preview(lesion: Lesion, size: int = 320) -> np.ndarray:
    """The largest slice around the lesion as RGB, to scale and as radiologists view it."""
    lesion = lesion.upright()
    axis, index = lesion.slice_axis, lesion.key_slices[1]
    plane, mask = (np.moveaxis(a, axis, 0)[index] for a in (lesion.ct.voxels, lesion.mask))
    if axis:  # The head goes up.
        plane, mask = plane[::-1], mask[::-1]
    spacing = np.delete(lesion.ct.spacing, axis)
    inside = np.argwhere(mask)
    field_mm = max(30, 2.5 * (np.ptp(inside, axis=0) * spacing).max())
    step = field_mm / size / spacing
    start = (inside.min(0) + inside.max(0) - step * (size - 1)) / 2
    screen_to_slice = np.array([[step[1], 0, start[1]], [0, step[0], start[0]]])

    def on_screen(values: np.ndarray, interpolation: int) -> np.ndarray:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(values.astype(np.uint8), screen_to_slice, (size, size), flags=flags)

    shown = on_screen(mask, cv2.INTER_NEAREST)
    grey = np.interp(plane, suited_window(plane, mask), (0, 255))
    picture = np.dstack([on_screen(grey, cv2.INTER_LINEAR)] * 3)
    picture[cv2.dilate(shown, np.ones((3, 3), np.uint8)) > shown] = _OUTLINE
    return picture


def suited_window(plane: np.ndarray, mask: np.ndarray) -> tuple[int, int]:
    around = cv2.dilate(mask.astype(np.uint8), np.ones((7, 7), np.uint8)).astype(bool) & ~mask
    return LUNG if around.any() and np.median(plane[around]) < -400 else SOFT_TISSUE


def as_integers(voxels: np.ndarray) -> bytes:
    """Hounsfield units as a browser reads them: 16 bits each, the low byte first."""
    return np.rint(voxels.astype(np.float32)).clip(-32768, 32767).astype("<i2").tobytes()


def caption(lesion: Lesion) -> str:
    count = int(np.count_nonzero(lesion.areas))
    drawn = f"{count} {'key ' * lesion.is_partial}slice{'s' * (count > 1)}"
    spacing = " × ".join(f"{step:.3g}" for step in lesion.ct.spacing[::-1])
    mean = lesion.ct.voxels[lesion.box][lesion.mask[lesion.box]].mean()
    return f"{lesion.volume_ml:.3g} ml on {drawn}; mean {mean:.0f} HU; voxels of {spacing} mm"
