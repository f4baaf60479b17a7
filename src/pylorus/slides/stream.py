"""The one stream of tiles, decoded in threads a little ahead of whoever consumes it."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from pylorus.engine.cores import allotted_cores
from pylorus.slides.formats.source import Pixels
from pylorus.slides.pyramid import Cutout
from pylorus.slides.quality.fill import without_black
from pylorus.slides.reader import Slide
from pylorus.slides.tiling import TileGrid

_PIXELS_PER_TASK = 1 << 19

Transform = Callable[[Pixels, int, int], Pixels]


class Tile(NamedTuple):
    index: int  # type: ignore[assignment]  # its row in the grid's coords
    x: int
    y: int
    pixels: Pixels


def stream_tiles(
    slide: Slide, grid: TileGrid, transform: Transform | None = None, workers: int | None = None
) -> Iterator[Tile]:
    """In the grid's order, skipping tiles that touch a corrupt stored tile (`slide.corrupt`).

    `transform(pixels, x, y)` runs in the reading threads. By default there is one of those to
    each core, up to sixteen; they sleep whenever they are ahead.
    """
    workers = workers or min(16, allotted_cores())
    view = slide.view(grid.span / grid.size)
    planned = enumerate(view.cutouts(grid.boxes))
    per_task = max(1, _PIXELS_PER_TASK // grid.size**2)

    def read(task: list[tuple[int, Cutout]]) -> list[Tile]:
        tiles = []
        for index, cutout in task:
            pixels = cutout.render((grid.size, grid.size))
            if not cutout.corrupt:
                pixels = without_black(pixels) if grid.black_fill else pixels
                x, y = grid.coords[index].tolist()
                tiles.append(Tile(index, x, y, transform(pixels, x, y) if transform else pixels))
        return tiles

    delivered = 0
    ahead: deque[Future[list[Tile]]] = deque()
    pool = ThreadPoolExecutor(workers, "tiles")
    try:
        while True:
            while len(ahead) < workers + 2 and (task := list(islice(planned, per_task))):
                ahead.append(pool.submit(read, task))
            if not ahead:
                break
            tiles = ahead.popleft().result()
            delivered += len(tiles)
            yield from tiles
    finally:
        pool.shutdown(cancel_futures=True)
    slide.refuse_if_changed()
    if delivered < len(grid):
        slide.refuse_if_corrupt(delivered * grid.span**2, grid.boxes)
