"""What ITK does not report of a NIfTI-1 file."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from struct import unpack_from

import numpy as np

from pylorus.core.errors import InputError

_HEADER_BYTES = 348
_RAS_TO_LPS = np.diag([-1, -1, 1])
_MM_PER_UNIT = {1: 1000, 3: 0.001}  # metres and microns


def require_length(path: Path, expected_bytes: float) -> None:
    """ITK reads a half-copied file without a word, and makes up the missing voxels."""
    try:
        with _unpacked(path) as stream:
            length = stream.seek(0, 2)
    except EOFError, zlib.error, gzip.BadGzipFile:
        length = 0
    if length < expected_bytes:
        raise InputError(f"{path.name} is incomplete or damaged: copy it again.")


def stated_positions(path: Path) -> list[np.ndarray]:
    """The qform and the sform, from x, y, z indices to LPS mm, where the file has both."""
    from scipy.spatial.transform import Rotation

    with _unpacked(path) as stream:
        header = stream.read(_HEADER_BYTES)
    order = "<" if unpack_from("<i", header) == (_HEADER_BYTES,) else ">"
    if min(unpack_from(f"{order}2h", header, 252)) <= 0:
        return []
    handedness, *spacing = unpack_from(f"{order}4f", header, 76)
    turn, offset, sform = np.split(np.array(unpack_from(f"{order}18f", header, 256)), [3, 6])
    rotation = Rotation.from_quat([*turn, np.sqrt(max(0, 1 - turn @ turn))]).as_matrix()
    qform = np.c_[rotation * np.abs(spacing) * [1, 1, -1 if handedness < 0 else 1], offset]
    unit = _MM_PER_UNIT.get(header[123] & 7, 1)
    return [unit * _RAS_TO_LPS @ form for form in (qform, sform.reshape(3, 4))]


@contextmanager
def _unpacked(path: Path) -> Iterator[BufferedIOBase]:
    """By content, as ITK does: browsers unpack a download and leave its name."""
    with path.open("rb") as file:
        yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
