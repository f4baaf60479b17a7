"""Each input's folder of nuclei, as `nuclei` and `predict` both write it."""

import json
from dataclasses import dataclass
from functools import partial
from math import nan
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.core.errors import InputError
from pylorus.core.files import write_json
from pylorus.core.scratch import scratch_folder
from pylorus.engine.store import Store
from pylorus.learn.nuclei.census import FORMAT_VERSION, NucleusCensus
from pylorus.learn.nuclei.infiltration import Infiltration
from pylorus.learn.nuclei.tumour import AREA, Tumour
from pylorus.methods.nuclei.files import OUTLINES, TABLE, write_nuclei
from pylorus.methods.nuclei.findings import density_map
from pylorus.methods.nuclei.tumour_findings import margin_map
from pylorus.report.maps import class_colours, save_map
from pylorus.slides.backdrop import Thumbnail
from pylorus.slides.opened import OpenInput, PixelMeasure

MAP, MARGIN_MAP, _SUMMARY = "lymphocytes.png", "margin.png", "summary.json"


@dataclass(frozen=True)
class NucleiExport(PixelMeasure[dict[str, Any]]):
    """Writes `output/<id>/`, unless that is there already, and gives the input's counts."""

    census: NucleusCensus
    output: Path
    geojson: bool = True
    activity = "Finding nuclei"
    runs_network = True

    def results(self, rows: pd.DataFrame, store: Store) -> tuple[pd.DataFrame, dict[str, Path]]:
        """A row of counts and a map for each input that could be read."""
        found = store.get(self, rows)
        maps = {
            name: self.output / name / MAP
            for name in found
            if self.census.detector.rules.lymphocytes
        }
        table = pd.DataFrame(list(found.values()))
        return table.fillna({name: 0 for name in table if name.startswith(AREA)}), maps

    def take(self, opened: OpenInput) -> dict[str, Any]:
        folder = self.output / opened.item.id
        files = {_SUMMARY: True, TABLE: True, OUTLINES: self.geojson}
        files[MAP] = bool(self.census.detector.rules.lymphocytes)
        files[MARGIN_MAP] = bool(opened.item.restriction)
        present = [name for name in files if (folder / name).exists()]
        if present and _record(folder).get("key") != self.census.identity(opened):
            raise InputError(
                f"{folder} holds nuclei from another model, other settings or an earlier release, "
                "or from a slide since replaced or annotated again: delete that folder, or choose "
                "another --output."
            )
        if missing := [name for name, wanted in files.items() if wanted and name not in present]:
            self.output.mkdir(parents=True, exist_ok=True)
            with scratch_folder(self.output) as staging:
                self._write(opened, staging)
                folder.mkdir(exist_ok=True)
                for name in missing:
                    (staging / name).replace(folder / name)
        return {k: nan if cell is None else cell for k, cell in _record(folder)["summary"].items()}

    def _write(self, opened: OpenInput, folder: Path) -> None:
        slide, rules = opened.slide, self.census.detector.rules
        export = partial(write_nuclei, folder, slide, class_colours(rules.classes), self.geojson)
        self.census.write(self.census.path(opened), census := self.census.take(opened, export))
        if rules.lymphocytes:
            infiltration = Infiltration.counted(census, slide.size)
            save_map(
                folder / MAP, density_map(opened.take(Thumbnail()), infiltration, opened.item.id)
            )
        summary = census.summary(rules)
        if opened.item.restriction:
            tumour = Tumour.measured(opened, self.census, census)
            summary |= tumour.summary(rules)
            figure = margin_map(opened.take(Thumbnail()), tumour, opened.item.id)
            save_map(folder / MARGIN_MAP, figure)
        record = {
            "format_version": FORMAT_VERSION,
            "key": self.census.identity(opened),
            "mpp": slide.mpp,
        }
        record |= {"model": rules.model_dump(), "summary": summary}
        if within := opened.item.within:
            record["within"] = within.model_dump()
        write_json(folder / _SUMMARY, record)


def _record(folder: Path) -> dict[str, Any]:
    path = folder / _SUMMARY
    return json.loads(path.read_bytes()) if path.exists() else {}
