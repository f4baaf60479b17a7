"""A gate and two EBV models, and what they make of tiles, slides and patients."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pylorus.core.errors import InputError
from pylorus.core.result import Exclusion
from pylorus.engine.jobs import run_jobs
from pylorus.learn.cases import Cases
from pylorus.learn.method import Model
from pylorus.learn.tiles.choosing import AnyTiles, cell
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.gate import NORMAL, REGIONS, TUMOUR, Gate
from pylorus.learn.tiles.source import TileSource
from pylorus.methods._lymphocytes import LymphocyteCounter
from pylorus.slides.embedding_input import Input
from pylorus.slides.nuclei.census import open_survey
from pylorus.slides.nuclei.detector import Detector
from pylorus.slides.nuclei.infiltration import DENSITY, TIL_SHARE, Infiltration
from pylorus.slides.reader import open_slide
from pylorus.slides.tiling import TileGrid
from pylorus.stats.infiltration import tile_correlation

FEWEST_TILES = {TUMOUR: 1, NORMAL: 10}
_EVERY_TILE = AnyTiles(2**62)


@dataclass
class Slides:
    """Every tile of each slide, with its infiltration. None of it depends on a label or a fold."""

    source: TileSource
    #: None where infiltration comes from TIL maps. The two are never mixed: their units differ.
    counter: LymphocyteCounter | None
    tiles: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)

    @property
    def unit(self) -> str:
        return DENSITY if self.counter else TIL_SHARE

    def add(self, rows: pd.DataFrame) -> list[Exclusion]:
        rows = rows[~rows["id"].isin(self.tiles)]
        if rows.empty:
            return []
        tiles, failures = self.source.add(rows, _EVERY_TILE)
        records: list[Any] = rows.to_dict("records")
        source, til_maps = self.source, {row["id"]: cell(row, "tilmap") for row in records}
        by_input = {str(name): own for name, own in tiles.drop(columns="truth").groupby("input")}
        jobs = {
            name: (source.inputs[name], source.grids[name], til_maps[name]) for name in by_input
        }
        work = partial(_infiltration, self.counter.detector if self.counter else None)
        found, unknown = run_jobs(work, jobs, "Measuring infiltration", "slides", network=True)
        self.notes |= {item.id: item.reason for item in unknown}  # The EBV scores stand without it.
        for name, own in by_input.items():
            self.tiles[name] = own.assign(infiltration=found.get(name, nan))
        return failures


def _infiltration(
    detector: Detector | None, job: tuple[Input, TileGrid, Path | None]
) -> np.ndarray:
    item, grid, til_map = job
    if detector:
        with open_survey(detector, item) as survey:
            found = Infiltration.counted(survey.census(), survey.slide.size)
    elif til_map:
        with open_slide(item.path, item.mpp, item.fallback_mpp) as slide:
            found = Infiltration.imported(til_map, slide.size, slide.mpp)
    else:
        raise InputError(f"{item.id} has no TIL map, so its infiltration is unknown.")
    return found.of_tiles(grid.coords, grid.span)


@dataclass(frozen=True)
class EbvRegionsModel(Model):
    gate: Gate
    #: By region. There is none for normal tissue if either status had none to learn from.
    classifiers: Mapping[str, TileClassifier]
    slides: Slides
    counter: LymphocyteCounter

    def score_tiles(self, cases: Cases) -> pd.DataFrame:
        """Every tile, with its `region`, and that region's probability of EBV as `score`."""
        tiles = pd.concat([self.slides.tiles[name] for name in cases.rows["id"]], ignore_index=True)
        tiles = tiles.assign(region=self.gate.sort(self.slides.source, tiles), score=nan)
        for region, classifier in self.classifiers.items():
            inside = tiles["region"] == region
            tiles.loc[inside, "score"] = classifier.classify(self.slides.source, tiles[inside])[
                :, 1
            ]
        return tiles

    def predict(self, cases: Cases) -> pd.DataFrame:
        return self.by_patient(cases, self.score_tiles(cases))

    def by_patient(self, cases: Cases, tiles: pd.DataFrame) -> pd.DataFrame:
        """A patient's slides are pooled tile by tile. The tumour score is the main one."""
        own, table = dict(list(tiles.groupby("patient"))), []
        for patient, inputs in zip(cases.patients, cases.table["inputs"], strict=True):
            scores, notes = region_scores(own[patient])
            share = scores[f"score_{TUMOUR}"]
            called = dict(zip(cases.target.score_columns, (1 - share, share), strict=True))
            notes += [self.slides.notes[name] for name in inputs if name in self.slides.notes]
            table.append(called | scores | {"note": " ".join(notes) or None})
        return pd.DataFrame(table)

    def by_slide(self, tiles: pd.DataFrame) -> pd.DataFrame:
        """Each slide's own scores, and how its tiles' scores go with their infiltration."""
        table = []
        for (name, patient), own in tiles.groupby(["input", "patient"], sort=False):
            scores, notes = region_scores(own)
            for region in REGIONS:
                values = own.loc[own["region"] == region, ["score", "infiltration"]].to_numpy(float)
                scores[f"correlation_{region}"], why = tile_correlation(*values.T)
                if why and name not in self.slides.notes and np.isfinite(scores[f"score_{region}"]):
                    notes.append(f"No {region} correlation: {why}.")
            note = " ".join([*notes, self.slides.notes.get(str(name), "")]).strip()
            table.append({"id": name, "patient": patient, **scores, "note": note or None})
        return pd.DataFrame(table)

    def save(self, folder: Path) -> dict[str, Any]:
        return {
            "gate": self.gate.save(folder / "gate"),
            "regions": {name: each.save(folder / name) for name, each in self.classifiers.items()},
            "nuclei": self.counter.save(folder),
        }


def region_scores(tiles: pd.DataFrame) -> tuple[dict[str, float], list[str]]:
    """The share of each region's tiles above one half, its mean infiltration, and why not."""
    scores: dict[str, float] = {}
    notes = []
    regions, score, infiltration = (
        tiles[c].to_numpy() for c in ("region", "score", "infiltration")
    )
    for region, fewest in FEWEST_TILES.items():
        own = score[inside := regions == region]
        counted = infiltration[inside & np.isfinite(infiltration)]
        enough, modelled = len(own) >= fewest, np.isfinite(own).all()
        scores[f"score_{region}"] = (own > 0.5).mean() if enough and modelled else nan
        scores[f"score_{region}_infiltration"] = counted.mean() if enough and len(counted) else nan
        scores[f"{region}_tiles"] = len(own)
        if not len(own):
            notes.append(f"No {region} tissue was found.")
        elif not enough:
            notes.append(f"Too little {region} tissue to score: {len(own)} of {fewest} tiles.")
        elif not modelled:
            notes.append(f"The training patients had too little {region} tissue to learn from.")
    return scores, notes
