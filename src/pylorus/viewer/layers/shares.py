"""Each class's share of a slide, for a legend."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pylorus.report.wording import percent


class TissueMask(NamedTuple):
    mask: np.ndarray
    #: The level-0 width and height that it covers.
    size: tuple[int, int]


#: Gives None where tissue cannot be told from glass, as on a slide with no scale.
type FindTissue = Callable[[], TissueMask | None]


def shares(
    on_tissue: np.ndarray | None, anywhere: np.ndarray, classes: int
) -> tuple[list[str], str]:
    """The shares, and what they are of. Both arrays hold numbers of classes, or -1 for none."""
    if on_tissue is not None and (on_tissue >= 0).any():
        labels, note = on_tissue, "Shares are of all the slide's mapped tissue, without glass."
    else:
        labels, note = anywhere, "Shares are of the whole map, with any glass under it."
    counts = np.bincount(labels[labels >= 0], minlength=classes)[:classes]
    return [percent(count / max(1, counts.sum())) for count in counts], note
