"""Writing our feature files, a block at a time so that memory does not grow with the slide."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pylorus.core.errors import InputError
from pylorus.core.files import atomic, legible
from pylorus.core.recipe import Recipe
from pylorus.slides.features import (
    CHECKSUM,
    FORMAT_VERSION,
    MadeFrom,
    content_checksum,
    magnification,
)

_BLOCK_ROWS = 256
_CHUNK_ROWS = 16


class FeatureWriter:
    """`add` each tile, then `finish`."""

    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._pending: list[np.ndarray] = []
        self._coords: list[tuple[int, int]] = []

    def __len__(self) -> int:
        return len(self._coords)

    def add(self, x: int, y: int, vector: np.ndarray) -> None:
        if len(self._pending) == _BLOCK_ROWS:
            self._flush()
        self._coords.append((x, y))
        self._pending.append(vector)

    def finish(self, recipe: Recipe, source: MadeFrom) -> None:
        self._flush()
        self._file["coords"] = np.array(self._coords, dtype=np.int64)
        _label(self._file, recipe, source)
        self._file.attrs[CHECKSUM] = content_checksum(self._file)

    def _flush(self) -> None:
        block, self._pending = np.stack(self._pending), []
        if not np.isfinite(block).all():
            raise InputError("The encoder gave NaN or infinite features. Try --precision float32.")
        width = block.shape[1]
        if "features" not in self._file:
            chunks = (min(len(block), _CHUNK_ROWS), width)
            self._file.create_dataset(
                "features", (0, width), np.float32, maxshape=(None, width), chunks=chunks
            )
        features = self._file["features"]
        features.resize(len(self), axis=0)
        features[-len(block) :] = block


@contextmanager
def feature_writer(path: Path) -> Iterator[FeatureWriter]:
    with atomic(path) as partial, _hdf5(partial, "w") as file:
        yield FeatureWriter(file)


def copy_features(original: Path, path: Path, recipe: Recipe, source: MadeFrom) -> None:
    """The same features, labelled for an input that may since have been moved or renamed."""
    with atomic(path) as partial:
        shutil.copyfile(original, partial)
        with _hdf5(partial, "r+") as file:
            _label(file, recipe, source)


class _Stream(io.FileIO):
    """Keeps its first error from HDF5, which may only print it and go on to leave a hole."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        rest = whole = memoryview(content).cast("B")
        with self._watched():
            while rest:
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._watched():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = self.error or error


@contextmanager
def _hdf5(path: Path, mode: str) -> Iterator[h5py.File]:
    with _Stream(path, mode[0] + "+") as stream:
        try:
            with h5py.File(stream, mode) as file:
                yield file
            os.fsync(stream)  # or a node's crash could leave the name without the data
        finally:
            if stream.error:
                raise stream.error


def _label(file: h5py.File, recipe: Recipe, source: MadeFrom) -> None:
    source = source.model_copy(update={"path": legible(source.path)})
    file.attrs["pylorus_format"] = FORMAT_VERSION
    file.attrs["recipe"] = recipe.model_dump_json()
    file.attrs["source"] = source.model_dump_json()
    # The rest is for TRIDENT, which thinks in magnifications.
    file["features"].attrs["encoder"] = recipe.encoder
    tiling = recipe.tiling
    trident = file["coords"].attrs
    trident["name"] = Path(source.path).stem
    trident["patch_size"] = tiling.size_px
    trident["patch_size_level0"] = source.span
    trident["overlap"] = round(tiling.overlap * tiling.size_px)
    trident["level0_width"], trident["level0_height"] = source.size
    if source.mpp:
        trident["level0_magnification"] = magnification(source.mpp)
        trident["target_magnification"] = magnification(source.mpp * source.span / tiling.size_px)
