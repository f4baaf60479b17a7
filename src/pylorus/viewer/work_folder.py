"""The folder that drawing fills. Nobody else's file in it is written over."""

from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from pylorus.core.errors import PylorusError, listing
from pylorus.core.files import write_json
from pylorus.core.scratch import writing_in
from pylorus.core.stored import read_stored

TABLE, FORMAT_VERSION = "cohort.csv", 1


class Drawing(NamedTuple):
    """One kind of work, and where it is kept."""

    #: Columns of the table: what is drawn on, the drawing's file, and how it was made.
    input: str
    column: str
    note_column: str
    folder: str
    suffix: str
    #: The file that marks a folder as holding this work.
    record: str


MARKS = Drawing("slide", "annotation", "annotation_made", "labels", ".geojson", "teaching.json")
OUTLINES = Drawing("ct", "mask", "mask_drawn", "masks", ".nrrd", ".pylorus-outlines.json")


def is_work_in_progress(folder: Path) -> bool:
    """Whether it is the output of earlier drawing, and holds no other results to show."""
    has_record = any((folder / each.record).is_file() for each in (MARKS, OUTLINES))
    return has_record and not (folder / "inputs.csv").exists()


def claim(output: Path, drawing: Drawing) -> BaseFileLock:
    """The lock is held until it is released, or until its process ends in any way."""
    if (record := output / drawing.record).exists():
        read_stored(record, FORMAT_VERSION)
    elif taken := [
        n for n in (TABLE, drawing.folder, "models", "inputs.csv") if (output / n).exists()
    ]:
        raise PylorusError(
            f"{output} already holds {listing(taken)} from other work. Choose another folder with -o."
        )
    else:
        write_json(record, {"format_version": FORMAT_VERSION})
    lock = FileLock(output / ".pylorus-view.lock", thread_local=False)
    with writing_in(output):
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise PylorusError(
                f"Another viewer is working in {output}. Use its page, or stop it first."
            ) from None
    return lock
