"""The lymphocytes of whole patients and of tiles, for the methods that predict EBV status."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from pylorus.core.errors import InputError, PylorusError
from pylorus.engine.measures import Measure
from pylorus.engine.store import Need, Store
from pylorus.learn.cases import Cases
from pylorus.learn.nuclei.census import NucleusCensus, lymphocyte_share
from pylorus.learn.nuclei.infiltration import DENSITY, TIL_SHARE, Infiltration
from pylorus.learn.nuclei.model import NucleusFinder
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.sample import TileSample, TileSet
from pylorus.slides.opened import OpenInput, PixelMeasure

SHARES = "score_lymphocytes_by_number", "score_lymphocytes_by_area"
_FOLDER = "nuclei"


@dataclass(frozen=True, repr=False)
class LymphocyteCounter:
    """A nucleus model, which is saved with the model that uses it."""

    finder: NucleusFinder
    census: NucleusCensus

    def __repr__(self) -> str:
        return f"LymphocyteCounter({self.census.key})"

    @classmethod
    def find(cls, path: Path | None, options: Mapping[str, Any]) -> Self:
        finder = NucleusFinder.find(path)
        if not finder.rules.lymphocytes:
            raise PylorusError(
                f"The nucleus model in {path} has no lymphocyte class: train it again with "
                "`lymphocytes` set under [nuclei] in --config."
            )
        return cls(finder, NucleusCensus(finder.detector(options)))

    @classmethod
    def load(cls, folder: Path, state: Mapping[str, Any], beside: TileClassifier) -> Self:
        """It finds tissue as the classifier `beside` it does, so that this is done once."""
        finder = NucleusFinder.load(folder / _FOLDER, state)
        detector = finder.detector(beside.backbone.options)
        return cls(finder, NucleusCensus(detector, beside.recipe.tissue_rule))

    def save(self, folder: Path) -> dict[str, Any]:
        return self.finder.save(folder / _FOLDER)

    def need(self, cases: Cases) -> Need:
        return Need(_Totals(self), cases.rows, optional=True)

    def shares(self, cases: Cases, store: Store) -> pd.DataFrame:
        """Lymphocytes' share of each case's nuclei, with a `note` on any slide not counted."""
        found, rules, table = store.get(_Totals(self), cases.rows), self.finder.rules, []
        nothing = np.zeros((len(SHARES), len(rules.classes)))
        for inputs in cases.table["inputs"]:
            pooled = sum((found[name] for name in inputs if name in found), nothing)
            note = " ".join(found.reasons[name] for name in inputs if name in found.reasons)
            table.append([*(lymphocyte_share(amounts, rules) for amounts in pooled), note])
        return pd.DataFrame(table, columns=[*SHARES, "note"])


@dataclass(frozen=True)
class _Totals(PixelMeasure[np.ndarray]):
    counter: LymphocyteCounter
    activity = "Counting lymphocytes"
    runs_network = True

    def take(self, opened: OpenInput) -> np.ndarray:
        census = opened.take(self.counter.census)
        return np.array([census.counts, census.areas_um2])


@dataclass(frozen=True)
class TileInfiltration(PixelMeasure[np.ndarray]):
    sample: TileSample
    #: None where infiltration comes from TIL maps. The two are never mixed: their units differ.
    counter: LymphocyteCounter | None
    activity = "Measuring infiltration"
    runs_network = True

    @classmethod
    def of(cls, sample: TileSample, counter: LymphocyteCounter, rows: pd.DataFrame) -> Self:
        imported = "tilmap" in rows and rows["tilmap"].notna().any()
        return cls(sample, None if imported else counter)

    @property
    def unit(self) -> str:
        return DENSITY if self.counter else TIL_SHARE

    @property
    def builds_on(self) -> list[Measure]:
        return [self.sample]

    def tiles(self, rows: pd.DataFrame, store: Store) -> tuple[TileSet, Mapping[str, str]]:
        """The sample's tiles with their `infiltration`, and why it is unknown for some inputs."""
        tiles, found = TileSet.of(self.sample, rows, store), store.get(self, rows)
        values, known = np.full(len(tiles), np.nan), tiles.table["input"].isin(list(found))
        values[known] = tiles.where(known).gather(found.__getitem__).ravel()
        return tiles.assign(infiltration=values), found.reasons

    def take(self, opened: OpenInput) -> np.ndarray:
        grid = opened.take(self.sample).grid
        if self.counter:
            found = Infiltration.counted(opened.take(self.counter.census), opened.size)
        elif opened.item.tilmap:
            found = Infiltration.imported(opened.item.tilmap, opened.size, opened.slide.mpp)
        else:
            raise InputError(f"{opened.item.id} has no TIL map, so its infiltration is unknown.")
        return found.of_tiles(grid.coords, grid.span)
