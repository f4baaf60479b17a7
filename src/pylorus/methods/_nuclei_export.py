"""Each input's folder of nuclei, as `nuclei` and `predict` both write it."""

import json
from functools import partial
from math import nan
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.core.errors import InputError
from pylorus.core.files import write_json
from pylorus.core.options import Options
from pylorus.core.result import Exclusion
from pylorus.core.scratch import scratch_folder
from pylorus.engine.jobs import run_jobs
from pylorus.report.maps import Backdrop, class_colours, save_map
from pylorus.report.nuclei import density_map
from pylorus.slides.embedding import pixel_inputs
from pylorus.slides.embedding_input import Input
from pylorus.slides.nuclei.census import FORMAT_VERSION, Survey, open_survey
from pylorus.slides.nuclei.detector import Detector
from pylorus.slides.nuclei.export import OUTLINES, TABLE, write_nuclei
from pylorus.slides.nuclei.infiltration import Infiltration

MAP, _SUMMARY = "lymphocytes.png", "summary.json"


def export_nuclei(
    detector: Detector, rows: pd.DataFrame, output: Path, options: Options, geojson: bool = True
) -> tuple[pd.DataFrame, dict[str, Path], list[Exclusion]]:
    """A row of counts and a map for each input that could be read, and the failures."""
    output.mkdir(parents=True, exist_ok=True)
    work = partial(_export, detector, output, geojson)
    summaries, failures = run_jobs(
        work, pixel_inputs(rows, options), "Finding nuclei", network=True
    )
    done = rows.loc[rows["id"].isin(summaries), ["id", "patient"]].reset_index(drop=True)
    maps = {name: output / name / MAP for name in summaries if detector.rules.lymphocytes}
    return done.join(pd.DataFrame(summaries.values())), maps, failures


def _export(detector: Detector, output: Path, geojson: bool, item: Input) -> dict[str, Any]:
    folder = output / item.id
    wanted = [_SUMMARY, TABLE, *[OUTLINES] * geojson, *[MAP] * bool(detector.rules.lymphocytes)]
    with open_survey(detector, item) as survey:
        present = [name for name in (_SUMMARY, TABLE, OUTLINES, MAP) if (folder / name).exists()]
        if present and _record(folder).get("key") != survey.key:
            raise InputError(
                f"{folder} holds nuclei from another model, other settings or an earlier release, "
                "or from a slide since replaced: delete that folder, or choose another --output."
            )
        if missing := [name for name in wanted if name not in present]:
            with scratch_folder(output) as staging:
                _write(survey, staging, geojson)
                folder.mkdir(exist_ok=True)
                for name in missing:
                    (staging / name).replace(folder / name)
    return {
        name: nan if cell is None else cell for name, cell in _record(folder)["summary"].items()
    }


def _write(survey: Survey, folder: Path, geojson: bool) -> None:
    slide, rules = survey.slide, survey.detector.rules
    census = survey.run(partial(write_nuclei, folder, slide, class_colours(rules.classes), geojson))
    if rules.lymphocytes:
        infiltration = Infiltration.counted(census, slide.size)
        save_map(folder / MAP, density_map(Backdrop.of(slide), infiltration, survey.item.id))
    record = {"format_version": FORMAT_VERSION, "key": survey.key, "mpp": slide.mpp}
    record |= {"model": rules.model_dump(), "summary": census.summary(rules)}
    write_json(folder / _SUMMARY, record)


def _record(folder: Path) -> dict[str, Any]:
    path = folder / _SUMMARY
    return json.loads(path.read_bytes()) if path.exists() else {}
