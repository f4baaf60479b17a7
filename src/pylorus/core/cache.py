"""Where reusable work is kept, and how an input is recognised again."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple

from platformdirs import user_cache_path

from pylorus.core.checksums import (
    file_checksum,
    read_checked_value,
    value_checksum,
    write_checked_value,
)
from pylorus.core.scratch import writing_in

# A file system's clock may tick this slowly, so a younger file could change and keep its stamp.
_SETTLED_AFTER_NS = 2 * 10**9
_QUICK_TO_READ_BYTES = 1 << 20


def cache_root() -> Path:
    return Path(os.environ.get("PYLORUS_CACHE") or user_cache_path("pylorus")).absolute()


def cache_folder(kind: str) -> Path:
    """Private to the user, because cached features are derived from patients."""
    folder = cache_root() / kind
    if not folder.is_dir():
        with writing_in(folder):
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(exist_ok=True)
    return folder


class Stamp(NamedTuple):
    size: int
    modified: int
    changed: int  # On Unix no program can set this back.


def stamps(path: Path) -> list[Stamp]:
    """Of a file, or of each file in a folder. Empty if it is out of reach."""
    try:
        status = path.stat()
        each = (
            [file.stat() for file in sorted(path.rglob("*"))]
            if S_ISDIR(status.st_mode)
            else [status]
        )
    except OSError:
        return []
    return [Stamp(file.st_size, file.st_mtime_ns, file.st_ctime_ns) for file in each]


def while_unchanged[Fact](
    path: Path, work_out: Callable[[Path], Fact], afresh: bool = False
) -> Fact:
    """`work_out(path)`, which reads the whole file, or its answer when the file was last read."""
    status = path.stat()
    if status.st_size < _QUICK_TO_READ_BYTES:
        return work_out(path)
    stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    key = value_checksum([work_out.__name__, str(path.resolve()), stamp])
    noted = cache_folder("facts") / f"{key[:32]}.json"
    if afresh or (fact := read_checked_value(noted)) is None:
        has_settled = time.time_ns() - status.st_ctime_ns > _SETTLED_AFTER_NS
        fact = work_out(path)
        if has_settled:
            write_checked_value(noted, fact)
    return fact


def fingerprint(path: Path) -> str:
    """Changes with any byte of a file, or of the files in a folder; survives a move or rename."""
    files = (
        [file for file in sorted(path.rglob("*")) if file.is_file()] if path.is_dir() else [path]
    )
    parts = [(file.stat().st_mtime_ns, while_unchanged(file, file_checksum)) for file in files]
    return value_checksum(parts)[:24]
