"""A tumour's invasive margin: a band of 1 mm, centred on its border with the host's tissue.

As the International Immuno-Oncology Biomarker Working Group defines it (Hendry et al., 2017).
"""

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

MARGIN_UM = 500  # on each side of the border
#: An outline that stops just short of the glass leaves a sliver, which is no host tissue.
THINNEST_HOST_UM = 100


def invasive_margin(tumour: np.ndarray, tissue: np.ndarray, cell_um: float) -> np.ndarray:
    """All three are masks over the slide. Neither glass nor what the tumour encloses borders it."""
    side = 2 * round(THINNEST_HOST_UM / cell_um / 2) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    # Closed first, so that fat and glands count as the solid tissue that they are.
    host = _changed(tissue & ~tumour, cv2.MORPH_CLOSE, disc) & ~binary_fill_holes(tumour)
    host = _changed(host, cv2.MORPH_OPEN, disc)
    step = np.ones((3, 3), np.uint8)
    border = tumour & _changed(host, cv2.MORPH_DILATE, step)
    border |= host & _changed(tumour, cv2.MORPH_DILATE, step)
    if not border.any():
        return border
    cells = cv2.distanceTransform((~border).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # The border runs between two rows of cells, half a cell from the centre of each.
    return tissue & ((cells + 0.5) * cell_um <= MARGIN_UM)


def _changed(mask: np.ndarray, operation: int, kernel: np.ndarray) -> np.ndarray:
    """Beyond the picture lies glass, which OpenCV would take for more of the mask."""
    reach = len(kernel)
    changed = cv2.morphologyEx(np.pad(mask, reach).view(np.uint8), operation, kernel)
    return changed[reach:-reach, reach:-reach].astype(bool)
