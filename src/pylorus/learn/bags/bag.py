"""A case's tile features, held so that memory does not grow with the tiles of the cohort."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import IO
from weakref import finalize

import numpy as np

from pylorus.core.cache import cache_folder
from pylorus.core.scratch import discard, scratch_path, writing_in
from pylorus.learn.bags.pooling import pool

_KEPT_TILES = 4096
_HALF_LIMIT = float(np.finfo(np.float16).max)


class Spool:
    """Shuffled samples of every bag, in a file in the cache that workers can read too."""

    def __init__(self, borrowed: Path | None = None) -> None:
        self._path = borrowed or scratch_path(cache_folder("spool"))
        self._borrowed = bool(borrowed)
        self._lock = Lock()

    def __reduce__(self) -> tuple[type[Spool], tuple[Path]]:
        return Spool, (self._path,)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = self._path.open("rb" if self._borrowed else "w+b")
        finalize(self, _release, file, None if self._borrowed else self._path)
        return file

    @cached_property
    def _own(self) -> Spool:
        return Spool()

    def add(self, tiles: np.ndarray) -> tuple[Spool, int]:
        """Where they went. A worker does not write in the spool that it has borrowed."""
        if self._borrowed:
            return self._own.add(tiles)
        with self._lock, writing_in(self._path.parent):
            start = self._file.seek(0, 2)
            self._file.write(np.clip(tiles, -_HALF_LIMIT, _HALF_LIMIT).astype(np.float16).tobytes())
            self._file.flush()
        return self, start

    def read(self, start: int, first: int, count: int, width: int) -> np.ndarray:
        with self._lock:
            self._file.seek(start + first * width * 2)
            return np.frombuffer(self._file.read(count * width * 2), np.float16).reshape(-1, width)


def _release(file: IO[bytes], owned: Path | None) -> None:
    with suppress(OSError):  # a full disk, which has been reported
        file.close()
    if owned:
        discard(owned)


@dataclass(frozen=True)
class Bag:
    pooled: dict[str, np.ndarray]
    #: How many of the case's tiles each of these stands for.
    weights: np.ndarray
    #: Reads the tiles again.
    whole: Callable[[], np.ndarray]
    #: A bag that is only scored has none.
    spool: Spool | None = None
    start: int = 0

    @classmethod
    def of(
        cls, tiles: np.ndarray, weights: np.ndarray, whole: Callable[[], np.ndarray], spool: Spool
    ) -> Bag:
        """The spool's tiles are drawn by their weight, so that training can treat them alike."""
        middles = (np.arange(len(tiles)) + 0.5) * weights.mean()
        drawn = np.searchsorted(weights.cumsum(), middles)
        kept = np.random.default_rng(0).permutation(drawn)[:_KEPT_TILES]
        # Equal weights, as of all tiles, then take no memory.
        weights = weights if np.ptp(weights) else np.broadcast_to(weights[0], weights.shape)
        return cls(pool(tiles, weights), weights, whole, *spool.add(tiles[kept]))

    @classmethod
    def to_score(cls, tiles: np.ndarray, weights: np.ndarray) -> Bag:
        return cls(pool(tiles, weights), weights, lambda: tiles)

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def is_sample(self) -> bool:
        return bool(self.weights.max() > 1)

    @property
    def width(self) -> int:
        return len(self.pooled["mean"])

    def kept(self) -> np.ndarray:
        """The whole sample, which stands in for the bag in choices made inside a fold."""
        return self._read(0, min(self.size, _KEPT_TILES))

    def sample(self, count: int, random: np.random.Generator) -> np.ndarray:
        """`count` random tiles; those of a small bag repeat."""
        held = min(self.size, _KEPT_TILES)
        if held < 2 * count:
            return self.kept()[np.resize(random.permutation(held), count)]
        first = int(random.integers(held))  # They lie shuffled, so any run of them will do.
        run = self._read(first, min(count, held - first))
        return run if len(run) == count else np.r_[run, self._read(0, count - len(run))]

    def _read(self, first: int, count: int) -> np.ndarray:
        assert self.spool
        return self.spool.read(self.start, first, count, self.width)
