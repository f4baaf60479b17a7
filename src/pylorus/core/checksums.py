"""SHA-256 checksums, by which stored bytes are known to be those that were written."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pylorus.core.files import plain

_CHECKSUM = "checksum"


def file_checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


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
