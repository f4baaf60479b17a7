"""Work on one input that needs no label and no other patient, and so serves every fold."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from pylorus.core.cache import cache_folder
from pylorus.core.checksums import array_checksum, atomic_with_checksum, is_intact
from pylorus.core.errors import InputError
from pylorus.engine.memo import key_of

if TYPE_CHECKING:
    import pandas as pd

Arrays = Mapping[str, np.ndarray]


def key_of_arrays(arrays: Arrays) -> str:
    return key_of([(name, array_checksum(np.ravel(arrays[name]))) for name in sorted(arrays)])


class Measure[T](ABC):
    """A frozen dataclass, whose printed fields decide its result."""

    #: For the progress bar.
    activity: ClassVar[str] = "Reading"
    runs_network: ClassVar[bool] = False

    @cached_property
    def key(self) -> str:
        return key_of(self)

    @property
    def memory(self) -> int:
        """What its network takes in each worker, in bytes."""
        return 0

    @property
    def builds_on(self) -> Sequence[Measure]:
        """Measures that `take` asks for, and that the cache does not hold."""
        return ()

    @abstractmethod
    def inputs(self, rows: pd.DataFrame, options: Mapping[str, Any]) -> Mapping[str, Hashable]:
        """The input of each of a cohort's rows, by id."""

    @abstractmethod
    def open(self, item: Any) -> Opened: ...

    @abstractmethod
    def take(self, opened: Any) -> T:
        """Do the work. Others ask through `Opened.take` or a `Store`, which do it only once."""


class CachedMeasure[T](Measure[T]):
    """A measure whose results are kept on disk, for later commands too.

    This is the one cache of work on inputs. Facts about networks go through `memo`, and a file's
    checksum through `while_unchanged`, since this one's keys are made from those.
    """

    #: Its folder in the cache.
    folder: ClassVar[str] = "measures"
    #: Raise it when the same input may give another result.
    version: ClassVar[int] = 1
    compressible: ClassVar[bool] = False

    def path(self, opened: Any) -> Path:
        name = key_of(self.version, self.key, opened.identity)
        return cache_folder(self.folder) / f"{name}.npz"

    def pack(self, value: Any) -> Arrays:
        return {"value": value}

    def unpack(self, arrays: Arrays) -> Any:
        return arrays["value"]

    def read(self, path: Path) -> T:
        with np.load(path) as stored:
            return self.unpack(dict(stored))

    def write(self, path: Path, value: T) -> None:
        save: Any = np.savez_compressed if self.compressible else np.savez
        with atomic_with_checksum(path) as partial:
            save(partial, **self.pack(value))


class Opened(ABC):
    """One input while its measures are taken. Its file is opened when first needed, and once."""

    def __init__(self, uses_cache: bool = True) -> None:
        self.uses_cache = uses_cache
        #: Results and refusals, by the key of their measure.
        self.taken: dict[str, Any] = {}
        self.resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()

    @property
    @abstractmethod
    def identity(self) -> object:
        """Changes with the input's content, and with how it is read."""

    def take[T](self, measure: Measure[T]) -> T:
        if measure.key not in self.taken:
            try:
                self.taken[measure.key] = self._through_cache(measure)
            except InputError as error:
                self.taken[measure.key] = error
        if isinstance(value := self.taken[measure.key], InputError):
            raise value
        return value

    def _through_cache[T](self, measure: Measure[T]) -> T:
        if not (self.uses_cache and isinstance(measure, CachedMeasure)):
            return measure.take(self)
        if is_intact(path := measure.path(self)):
            return measure.read(path)
        measure.write(path, value := measure.take(self))
        return value
