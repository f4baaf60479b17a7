"""One model's results on new inputs, and the writing of its maps."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pylorus.core.progress import note
from pylorus.core.result import Exclusion
from pylorus.engine.jobs.batch import run_jobs
from pylorus.engine.store import Need, Store
from pylorus.learn.cases import Cases
from pylorus.learn.model import Prediction

_MAPS_AT_ONCE = 64
_WORTH_A_WORKER = 8  # maps; a worker takes a second to start


class Applied(NamedTuple):
    #: Those that could be read.
    cases: Cases
    prediction: Prediction
    failures: list[Exclusion]


def thumbnail_need(cases: Cases) -> Need:
    from pylorus.slides.backdrop import Thumbnail

    return Need(Thumbnail(), cases.rows.drop(columns="image", errors="ignore"), optional=True)


def write_maps(folder: Path, cases: Cases, prediction: Prediction, store: Store) -> dict[str, Path]:
    """Into `folder/<id>`. Gives the picture to show for each."""
    pictures, names = dict(prediction.pictures), list(cases.rows["id"])
    if prediction.map_of is None:
        return pictures
    few = len(names) < _WORTH_A_WORKER
    for start in range(0, len(names), _MAPS_AT_ONCE):
        some = {name: name for name in names[start : start + _MAPS_AT_ONCE]}
        made, unmade = run_jobs(prediction.map_of, some, "Making maps", here=True)
        jobs = {
            name: (folder / name, each, _slide(name, each, cases, store))
            for name, each in made.items()
            if each
        }
        written, unwritten = run_jobs(_write, jobs, "Drawing maps", here=few)
        pictures |= written
        for item in unmade + unwritten:  # The prediction stands without it.
            note(f"{item.id} has no map. {item.reason}")
    return pictures


def _slide(name: str, found: Any, cases: Cases, store: Store) -> Any:
    """A file of features may know a pixel size that its slide does not record."""
    thumbnail, rows, *_ = thumbnail_need(replace(cases, rows=cases.rows.loc[[name]]))
    assert thumbnail
    own = store.get(thumbnail, rows).get(name)
    return own or store.get(thumbnail, rows.assign(mpp=found.mpp)).get(name)


def _write(job: tuple[Path, Any, Any]) -> Path:
    from pylorus.report.maps import write_map

    return write_map(*job)
