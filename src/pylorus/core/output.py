"""A folder of results that appears whole, and never destroys an earlier one."""

import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from pylorus.core.errors import PylorusError, listing
from pylorus.core.files import write_json
from pylorus.core.progress import note
from pylorus.core.scratch import discard, locked, scratch_path, sweep, writing_in
from pylorus.core.stored import read_stored

REPORT_FILES = ("report.html", "metrics.json", "figures", "predictions.csv", "excluded.csv")
#: Marks an input's folder as done until the results appear.
FINISHED = ".finished.json"
_MANIFEST = ".pylorus.json"
_LOCK = ".pylorus.lock"
_EARLIER = "earlier"
_UNPUBLISHED = "unpublished"


@contextmanager
def results_folder(
    output: Path, names: Iterable[str], resume: str = "", sources: Iterable[object] = ()
) -> Iterator[Path]:
    """Yield a hidden folder whose contents move into `output` on success.

    `names` are what will be written. If somebody else's file has one of them, the command is
    refused before any work. Our own earlier results move to `output/earlier/<number>`, unless
    they are among the `sources` that this command reads, when it is refused too.
    With a `resume` key, which must change whenever the results may, the hidden folder outlasts a
    failure, for the next run with that key. Otherwise what was written before a failure is kept
    in `output/unpublished/<number>`, as are results that cannot be moved into place.
    """
    names = list(names)
    uses = Counter(name.casefold() for name in (*names, _EARLIER, _UNPUBLISHED))
    if clashes := [name for name, times in uses.items() if times > 1]:
        raise PylorusError(
            f"An input is called {listing(clashes)}, a name that the results need. Rename its file."
        )
    if output.is_dir():
        _refuse_displacing(output, sources)
        _refuse_foreign_files(output, names)
        sweep(output)
    with _resumable(output, resume) if resume else _temporary(output) as staging:
        yield staging
        for folder, _, _ in os.walk(staging):
            sweep(Path(folder))  # A worker may have died there.
            Path(folder, FINISHED).unlink(missing_ok=True)
        with locked(output / _LOCK):
            _publish(_out_of_hiding(staging, output), output)


@contextmanager
def _temporary(output: Path) -> Iterator[Path]:
    staging = scratch_path(output)
    try:
        with writing_in(output):
            staging.mkdir()
            yield staging
    except Exception:
        if not any(path.is_file() for path in staging.rglob("*")):
            discard(staging)
            raise
        kept = staging
        with suppress(OSError):
            kept = _out_of_hiding(staging, output)
        note(f"What was finished before this failure is kept in {kept}.")
        raise
    except BaseException:  # Ctrl-C
        discard(staging)
        raise


@contextmanager
def _resumable(output: Path, key: str) -> Iterator[Path]:
    staging = output / f".unfinished-{key}"
    with locked(output / ".pylorus-run.lock", f"Waiting for another run to finish with {output}."):
        for other in set(output.glob(".unfinished-*")) - {staging}:
            discard(other)
        staging.mkdir(exist_ok=True)
        try:
            yield staging
        finally:
            with suppress(OSError):  # unless it is empty
                staging.rmdir()


def _ours(output: Path) -> set[str]:
    manifest = output / _MANIFEST
    listed = read_stored(manifest).get("entries", []) if manifest.exists() else []
    return {entry.name for entry in output.iterdir()} & set(listed)


def _refuse_displacing(output: Path, sources: Iterable[object]) -> None:
    folder = output.resolve()
    ours = {folder / name for name in _ours(output)}
    for path in (Path(each).resolve() for each in sources if isinstance(each, str | os.PathLike)):
        if ours and (path == folder or ours & {path, *path.parents}):
            raise PylorusError(
                f"{output} holds the results that this command reads. Choose another folder with -o."
            )


def _refuse_foreign_files(output: Path, names: Iterable[str]) -> None:
    ours = _ours(output)
    if taken := [name for name in names if name not in ours and (output / name).exists()]:
        raise PylorusError(
            f"{output} already holds {listing(taken)}, which this command would replace. "
            "Choose another folder with -o."
        )


def _out_of_hiding(staging: Path, output: Path) -> Path:
    """Hidden folders are cleared by later runs, and this one is not."""
    kept = _next_numbered(output / _UNPUBLISHED)
    kept.parent.mkdir(exist_ok=True)
    return Path(shutil.move(staging, kept))


def _publish(finished: Path, output: Path) -> None:
    """All of the results take the place of the earlier ones, or none does."""
    written = sorted(entry.name for entry in finished.iterdir())
    replaced = sorted(_ours(output) | {name for name in written if (output / name).exists()})
    earlier = _next_numbered(output / _EARLIER)
    moves = [(output / name, earlier / name) for name in replaced]
    moves += [(finished / name, output / name) for name in written]
    try:
        with ExitStack() as undo:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.rename(target)
                undo.callback(_move_back, target, source)
            write_json(output / _MANIFEST, {"entries": written})
            undo.pop_all()
    except (OSError, PylorusError) as error:
        raise PylorusError(
            f"The results are finished and are in {finished}, but could not be moved into {output} "
            f"({error}). A file there may be open in another program, such as Excel. Use them "
            "where they are, or close that file and run the command again."
        ) from error
    finally:
        for folder in (finished, finished.parent, earlier, earlier.parent):
            with suppress(OSError):  # unless it is empty
                folder.rmdir()
    if replaced:
        note(f"The results that were in {output} are now in {earlier}.")


def _move_back(moved: Path, home: Path) -> None:
    with suppress(OSError):
        if not home.exists():
            moved.rename(home)
    if moved.exists():
        note(f"{moved} belongs in {home.parent}, but could not be moved back there.")


def _next_numbered(folder: Path) -> Path:
    return next(path for n in count(1) if not (path := folder / str(n)).exists())
