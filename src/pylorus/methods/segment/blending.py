"""From overlapping windows to labels without seams, holding only the unfinished cells."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np

from pylorus.methods.segment.windows import CELLS

Place = tuple[int, int]  # x and y, counted in cells


def blend(
    corners: Iterable[Place], windows: Iterable[tuple[Place, np.ndarray]]
) -> Iterator[tuple[Place, np.ndarray]]:
    """Each cell's top class, once all the windows planned at `corners` over it have come.

    A window is height x width x classes. Its weight falls to nothing across its outer cells,
    so one window fades into the next.
    """
    steps = list(product(range(CELLS), repeat=2))
    awaited = Counter((x + across, y + down) for x, y in corners for across, down in steps)
    sums: dict[Place, np.ndarray] = {}
    for (x, y), scores in windows:
        side = len(scores) // CELLS
        inwards = np.arange(len(scores), dtype=np.float32) + 0.5
        ramp = np.minimum(np.minimum(inwards, inwards[::-1]) / side, 1)
        cells = (scores * np.outer(ramp, ramp)[..., None]).reshape(CELLS, side, CELLS, side, -1)
        for across, down in steps:
            place = x + across, y + down
            sums[place] = sums.get(place, 0) + cells[down, :, across]
            awaited[place] -= 1
            if not awaited[place]:
                yield place, sums.pop(place).argmax(-1)
    # Beside a window that could not be read.
    yield from ((place, total.argmax(-1)) for place, total in sums.items())
