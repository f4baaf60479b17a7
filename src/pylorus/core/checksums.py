"""SHA-256 checksums, by which stored bytes are known to be those that were written."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pylorus.core.files import atomic, plain, write_text
from pylorus.core.progress import pulse

_CHECKSUM = "checksum"
_BLOCK_BYTES = 1 << 20
_BLOCK_ROWS = 256


def file_checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            digest.update(block)
            pulse()
    return digest.hexdigest()


def array_checksum(array: Any) -> str:
    """Of a NumPy array, or of an HDF5 dataset, which is read a few rows at a time."""
    digest = hashlib.sha256(f"{array.dtype.str} {array.shape}".encode())
    for start in range(0, len(array), _BLOCK_ROWS):
        digest.update(array[start : start + _BLOCK_ROWS].data)
    return digest.hexdigest()


def value_checksum(value: Any) -> str:
    """Of what JSON would hold, so that other line endings or spacing are not taken for damage."""
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()


def with_checksum(record: Mapping[str, Any]) -> dict[str, Any]:
    return {**record, _CHECKSUM: value_checksum(record)}


def has_checksum(record: Mapping[str, Any]) -> bool:
    return _CHECKSUM in record


def verified(record: Mapping[str, Any]) -> dict[str, Any] | None:
    """The record as it was given to `with_checksum`, or None if it has changed since."""
    content = {name: value for name, value in record.items() if name != _CHECKSUM}
    return content if record.get(_CHECKSUM) == value_checksum(content) else None


def write_checked_value(path: Path, value: object) -> None:
    write_text(path, json.dumps(with_checksum({"value": plain(value)})))


def read_checked_value(path: Path) -> Any:
    """None if it is missing or damaged."""
    try:
        return (verified(json.loads(path.read_bytes())) or {}).get("value")
    except FileNotFoundError, ValueError, AttributeError:
        return None


@contextmanager
def atomic_with_checksum(path: Path) -> Iterator[Path]:
    """As `atomic`, for a file in the cache, which is to be used only if it `is_intact`."""
    with atomic(path) as partial:
        yield partial
        write_text(_checksum_beside(path), file_checksum(partial))


def is_intact(path: Path) -> bool:
    try:
        return _checksum_beside(path).read_bytes() == file_checksum(path).encode()
    except FileNotFoundError:
        return False


def _checksum_beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")
