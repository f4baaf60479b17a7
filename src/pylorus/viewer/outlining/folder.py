"""Taking the output folder, so that nobody else's file in it is written over."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from pylorus.core.errors import PylorusError, listing
from pylorus.core.files import write_json
from pylorus.core.scratch import writing_in
from pylorus.core.stored import read_stored
from pylorus.viewer.outlining.table import MASKS, TABLE

_MARKER = ".pylorus-outlines.json"
_FORMAT_VERSION = 1


def claim(output: Path) -> BaseFileLock:
    """The lock is held until it is released, or until its process ends in any way."""
    if (output / _MARKER).exists():
        read_stored(output / _MARKER, _FORMAT_VERSION)
    elif taken := [name for name in (TABLE, MASKS) if (output / name).exists()]:
        raise PylorusError(
            f"{output} already holds {listing(taken)}, which outlining would change. "
            "Choose another folder with -o."
        )
    # Also shows, before anything is drawn, that the folder can be written.
    write_json(output / _MARKER, {"format_version": _FORMAT_VERSION})
    lock = FileLock(output / ".pylorus-outlines.lock", thread_local=False)
    with writing_in(output):
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise PylorusError(
                f"Another viewer is saving outlines in {output}. Use its page, or stop it first."
            ) from None
    return lock
