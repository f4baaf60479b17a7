"""Small facts that are slow to work out, kept in the cache so that later runs start quickly."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pylorus.core.cache import cache_folder
from pylorus.core.checksums import read_checked_value, write_checked_value


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def recall(key: str) -> Any:
    """The stored fact, or None if it is missing or damaged."""
    return read_checked_value(_path(key))


def remember(key: str, fact: object) -> None:
    write_checked_value(_path(key), fact)


def remembered[Fact](key: str, work_out: Callable[[], Fact]) -> Fact:
    if (fact := recall(key)) is None:
        remember(key, fact := work_out())
    return fact


def _path(key: str) -> Path:
    return cache_folder("facts") / f"{key}.json"
