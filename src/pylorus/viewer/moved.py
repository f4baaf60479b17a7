"""Where files are now, once they have left the places that the results name."""
# ruff: noqa: PTH110, PTH113

import glob
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from os.path import exists, isfile  # which, unlike Path's, say no to a folder that is shut to us
from pathlib import Path

from pylorus.cohort.ids import file_name
from pylorus.core.errors import InputError
from pylorus.core.files import write_json
from pylorus.viewer.records import read_record
from pylorus.viewer.sources import Viewable

_RECORD = "moved.json"


class Moved:
    """Kept beside the results, which are themselves never changed."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / _RECORD
        self._lock = threading.Lock()
        self._places: dict[str, str] = read_record(self._path).get("files", {})

    def files(self, source: Viewable) -> dict[str, Path]:
        """A file that is back where it was, as on a drive plugged in again, is read there.

        Another file at its old path is not it.
        """
        return {
            role: Path(self._places[str(path)])
            if str(path) in self._places and not is_same(source, role, path)
            else path
            for role, path in source.files.items()
        }

    def missing(self, source: Viewable) -> list[str]:
        """Features that are gone spoil nothing that is shown."""
        files = self.files(source).items()
        return [role for role, path in files if role != "features" and not exists(path)]

    def point(self, source: Viewable, role: str, text: str, everyone: Sequence[Viewable]) -> str:
        """Accept the file, or a folder that holds it, and find the others that went with it."""
        given = _pasted(text)
        if not given.is_absolute():
            raise InputError("Give the whole path, from the top of the drive.")
        if not exists(given):
            raise InputError(f"There is no {given} on the machine that runs the viewer.")
        old, new = source.files[role], _identified(source, role, given)
        names = Counter(map(file_name, {path for each in everyone for path in each.files.values()}))
        found = {str(old): str(new)}
        for other in everyone:
            for lost in self.missing(other):
                places = list(_moved_alike(other.files[lost], old, new))
                # By its name alone only where no other patient's file has that name.
                if names[name := file_name(other.files[lost])] == 1:
                    places.append(new.with_name(name))
                if place := next((at for at in places if is_same(other, lost, at)), None):
                    found.setdefault(str(other.files[lost]), str(place))
        more = f" and {len(found) - 1:,} more that moved with it" * (len(found) > 1)
        return f"Found {new.name}{more}. {self._keep(found)}".strip()

    def _keep(self, found: dict[str, str]) -> str:
        with self._lock:
            # Another viewer of this folder may have found files since.
            self._places = self._places | read_record(self._path).get("files", {}) | found
            try:
                write_json(self._path, {"format_version": 1, "files": self._places})
            except OSError as error:
                return f"That holds until the viewer stops: {_RECORD} cannot be written ({error.strerror})."
        return ""


def is_same(source: Viewable, role: str, path: Path) -> bool:
    """By name, and by size where that was recorded. A slide's size is as good as a name."""
    is_named = exists(path) and path.name == file_name(source.files[role])
    if size := source.number(f"{role}_bytes"):
        return (is_named or role == "slide") and isfile(path) and path.stat().st_size == size
    return is_named


def _pasted(text: str) -> Path:
    """File managers copy a path in quotes, or as an address."""
    text = text.strip().strip("\"'")
    try:
        return Path.from_uri(text) if text.startswith("file:") else Path(text).expanduser()
    except ValueError, RuntimeError:
        raise InputError(f"{text} is not a path on the machine that runs the viewer.") from None


def _identified(source: Viewable, role: str, given: Path) -> Path:
    parts = _parts(source.files[role])
    # The old path's endings, longest first, since short ones have namesakes.
    endings = (given.joinpath(*parts[start:]) for start in range(len(parts)))
    places = [place for place in endings if exists(place)]
    if found := next((at for at in [*places, given] if is_same(source, role, at)), None):
        return found
    below = (at for depth in (1, 2) for at in given.glob("*/" * depth + glob.escape(parts[-1])))
    # Only by its size, and only if nothing else there could be it.
    if (
        source.number(f"{role}_bytes")
        and len(same := [at for at in below if is_same(source, role, at)]) == 1
    ):
        return same[0]
    if given.is_dir() and not places:
        raise InputError(f"{given} does not hold {parts[-1]}. Give it, or the folder it is in.")
    wrong = [*places, given][0]
    by_size = wrong.name == parts[-1] or (role == "slide" and "slide_bytes" in source.cells)
    raise InputError(
        f"{wrong} is not the {parts[-1]} behind these results: "
        f"its {'size' if by_size else 'name'} differs."
    )


def _parts(path: Path) -> list[str]:
    """The results may come from another kind of system."""
    return [part for part in str(path).replace("\\", "/").split("/") if part not in ("", "..")]


def _moved_alike(path: Path, old: Path, new: Path) -> Iterator[Path]:
    """Where a path would be if some folder that it shares with `old` had been moved whole."""
    parts, before = _parts(path), _parts(old)
    for depth, folder in zip(range(len(before) - 1, 0, -1), new.parents, strict=False):
        if parts[:depth] == before[:depth]:
            yield folder.joinpath(*parts[depth:])
        if folder.name != before[depth - 1]:
            return
