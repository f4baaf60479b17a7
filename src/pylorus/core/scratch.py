"""Unfinished files, each named after the process that makes it, so that a dead one's are cleared."""

import errno
import os
import re
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path

import psutil

from pylorus.core.errors import PylorusError
from pylorus.core.progress import note

_NAME = re.compile(r"\.partial-([0-9a-f]{8})-(\d+)-")
# Whether another machine's process still runs cannot be known, so its files are given this long.
_ABANDONED_AFTER_S = 7 * 24 * 3600
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 1 << 16


@contextmanager
def scratch(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Yield a free hidden path in `folder`. A file or folder still there at the end is removed."""
    path = scratch_path(folder, suffix)
    try:
        with writing_in(folder):
            yield path
    finally:
        discard(path)


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    with scratch(folder) as path:
        path.mkdir()
        yield path


def scratch_path(folder: Path, suffix: str = "") -> Path:
    with writing_in(folder):
        folder.mkdir(parents=True, exist_ok=True)
    _sweep_once(folder)
    return _partial_path(folder, suffix)


def _partial_path(folder: Path, suffix: str = "") -> Path:
    return folder / f".partial-{_machine()}-{os.getpid()}-{secrets.token_hex(4)}{suffix}"


def discard(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def locked(path: Path, while_waiting: str = "") -> Iterator[None]:
    """The system frees the lock if its holder is killed."""
    from filelock import FileLock, Timeout

    _require_writable(path.parent, 0)
    lock = FileLock(path)
    with writing_in(path.parent):
        try:
            held = lock.acquire(timeout=1 if while_waiting else -1)
        except Timeout:
            note(while_waiting)
            held = lock.acquire()
        with held:
            yield


def sweep(folder: Path) -> None:
    """Remove what killed processes left unfinished."""
    with suppress(OSError):
        for name in os.listdir(folder):  # noqa: PTH208 (five times as fast in a large folder)
            if (owner := _NAME.match(name)) and _abandoned(folder / name, *owner.groups()):
                discard(folder / name)


_sweep_once = lru_cache(maxsize=64)(sweep)


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Stop the command, and not just one input, if an error comes of a full or read-only folder.

    Libraries report those in many ways, so after any error the folder itself is tried.
    """
    try:
        yield
    except PylorusError:
        raise
    except Exception as error:
        _require_writable(folder, _PROBE_BYTES)
        if isinstance(error, OSError) and is_storage_fault(error):
            raise unwritable(folder, error) from error
        raise


def _require_writable(folder: Path, size: int) -> None:
    """On Windows, `tempfile` and `filelock` take a refusal for a clash, and try again for ever."""
    probe = _partial_path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.write_bytes(os.urandom(size))
    except OSError as error:
        raise unwritable(folder, error) from error
    finally:
        discard(probe)


def is_storage_fault(error: OSError) -> bool:
    return error.errno in (*_NO_ROOM, errno.EROFS)


def unwritable(place: object, error: OSError) -> PylorusError:
    if error.errno in _NO_ROOM:
        problem = "the disk or your quota is full. Free some space and run the command again"
    elif error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        problem = "it is read-only. Choose another folder (-o, or PYLORUS_CACHE for the cache)"
    else:
        problem = str(error.strerror).lower()
    return PylorusError(f"Cannot write in {place}: {problem}. Finished results are kept.")


def _abandoned(path: Path, machine: str, pid: str) -> bool:
    try:
        if machine == _machine():
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        touched = max(each.stat().st_mtime for each in [path, *path.glob("*")])
    except psutil.NoSuchProcess:
        return True
    except OSError, psutil.Error:
        return False
    return time.time() - touched > _ABANDONED_AFTER_S


@cache
def _machine() -> str:
    """Containers on one host may share its name, but each numbers its own processes."""
    numbering = Path("/proc/self/ns/pid")
    name = f"{socket.gethostname()} {numbering.exists() and numbering.readlink()}"
    return f"{zlib.crc32(name.encode()):08x}"
