"""`ebv-regions`: EBV from tumour and from normal tissue, beside lymphocytes (Zhang et al. 2021)."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.core.files import write_csv
from pylorus.core.recipe import Tiling
from pylorus.core.result import Exclusion
from pylorus.learn.cases import Cases, Target
from pylorus.learn.folds import inner_folds
from pylorus.learn.method import Fit, Model, cross_fit
from pylorus.learn.novelty import flagged
from pylorus.learn.targets import Request
from pylorus.learn.tiles.choosing import AnyTiles
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.gate import REGIONS, TUMOUR, Gate
from pylorus.learn.tiles.source import TileSource
from pylorus.learn.tiles.trainer import TileTrainer
from pylorus.learn.validation import Validation
from pylorus.methods._lymphocytes import LymphocyteCounter
from pylorus.methods._tile_methods import describe_classifier
from pylorus.methods.base import Applied, Method, Setup
from pylorus.methods.ebv_regions.gate import AnnotatedGate, SuppliedGate
from pylorus.methods.ebv_regions.maps import write_region_maps
from pylorus.methods.ebv_regions.model import EbvRegionsModel, Slides
from pylorus.methods.ebv_regions.settings import EbvRegionsSettings
from pylorus.report.ebv_regions import infiltration_findings, unknown_findings
from pylorus.report.page import Findings


class EbvRegions(Method[EbvRegionsSettings]):
    name = "ebv-regions"
    settings_type = EbvRegionsSettings
    default_stain = "macenko"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._samples: list[pd.DataFrame] = []
        self._unknown_rows: list[pd.DataFrame] = []
        self._held_out_tiles: list[pd.DataFrame] = []
        self._held_out_slides: list[pd.DataFrame] = []
        self._unknown: pd.DataFrame | None = None

    def tasks(self, rows: pd.DataFrame, request: Request) -> tuple[list[Cases], list[Exclusion]]:
        if len(request.targets) != 1 or request.time:
            raise PylorusError("'ebv-regions' takes one --target: each patient's EBV status.")
        (cases,), excluded = super().tasks(rows, request)
        if len(cases.target.classes) != 2:
            raise PylorusError("EBV status has two classes: name the positive one with --positive.")
        self._unknown_rows.append(rows[~rows["id"].isin(cases.rows["id"])])
        if request.known:
            return [cases], excluded
        settings, setup = self.settings, self.setup
        self._counter = LymphocyteCounter.of(setup, settings.nuclei_model)
        self._trainer = TileTrainer(settings, setup.options, setup.seed)
        self._slides = self._new_slides(self._trainer.recipe.tiling, self._counter, rows)
        self._gates = (
            SuppliedGate(settings, setup)
            if settings.gate.model
            else AnnotatedGate(settings, setup, cases.rows)
        )
        failures = self._gates.failures
        return [cases.without_inputs({item.id for item in failures})], excluded + failures

    def prepare(self, cases: Cases) -> list[Exclusion]:
        failures = self._slides.add(cases.rows)
        rows = cases.rows[cases.rows["id"].isin(self._slides.tiles)]
        if "fold" in cases.table and len(rows):
            choose = AnyTiles(self.settings.tiles_per_slide, self.setup.seed)
            sample, more = self._trainer.source.add(rows, choose)
            self._samples.append(sample)
            failures += more
        return failures

    def fit(self, cases: Cases) -> Fit:
        gate, trainer, classes = self._gates.fit(cases), self._trainer, cases.target.classes
        sample = pd.concat(self._samples, ignore_index=True)
        sample = sample[sample["input"].isin(cases.rows["id"])]
        sample = sample.assign(
            truth=sample["patient"].map(cases.table.set_index("patient")["truth"]),
            region=gate.sort(trainer.source, sample),
        )
        stain = trainer.stain(cases.reference_rows())
        by_region = {region: sample[sample["region"] == region] for region in REGIONS}
        fits = {
            region: trainer.fit(tiles, classes, stain)
            for region, tiles in by_region.items()
            if tiles["truth"].nunique() == 2
        }
        if TUMOUR not in fits:
            raise PylorusError(
                "In one fold the gate found no tumour in any training patient of one EBV status. "
                "Check the gate's maps with `pylorus predict`, or annotate more slides."
            )
        model, tumour = EbvRegionsModel(gate, fits, self._slides, self._counter), by_region[TUMOUR]

        def shares(held: np.ndarray) -> np.ndarray:
            others = tumour[~tumour["patient"].isin(cases.patients[held])]
            if others["truth"].nunique() < 2:
                return np.full((held.sum(), 2), np.nan)
            without = replace(model, classifiers={TUMOUR: trainer.fit(others, classes, stain)})
            return without.predict(cases.subset(held))[cases.target.score_columns].to_numpy(float)

        inner = inner_folds(cases, self.setup.seed)
        return Fit(model, cross_fit(cases.labels, inner, shares), inner)

    def held_out(self, model: Model, cases: Cases) -> pd.DataFrame:
        assert isinstance(model, EbvRegionsModel)
        tiles, fold = model.score_tiles(cases), cases.table["fold"].iloc[0]
        self._held_out_tiles.append(tiles)
        self._held_out_slides.append(model.by_slide(tiles).assign(fold=fold))
        return model.by_patient(cases, tiles)

    def tables(self, validation: Validation) -> dict[str, pd.DataFrame]:
        unknown = self._score_unknown(validation)
        tables = {"slides": pd.concat(self._held_out_slides), "unknown": unknown}
        return {name: table for name, table in tables.items() if len(table)}

    def findings(self, validation: Validation) -> Findings:
        target, unit = validation.cases.target, self._slides.unit
        slides, tiles = pd.concat(self._held_out_slides), pd.concat(self._held_out_tiles)
        findings = infiltration_findings(validation.predictions, slides, tiles, target, unit)
        return findings + unknown_findings(self._score_unknown(validation), target)

    def load(self, folder: Path, target: Target, state: dict[str, Any]) -> Model:
        options = self.setup.options
        classifiers = {
            region: TileClassifier.load(folder / region, stored, options)
            for region, stored in state["regions"].items()
        }
        counter = LymphocyteCounter.load(folder, state["nuclei"], options)
        recipe = classifiers[TUMOUR].recipe
        slides = Slides(TileSource(recipe.tiling, options, rule=recipe.tissue_rule), counter)
        gate = Gate.load(folder / "gate", state["gate"], options)
        return EbvRegionsModel(gate, classifiers, slides, counter)

    def supplied(self) -> list[str]:
        given = {
            "the gate": self.settings.gate.model,
            "the nucleus model": self.settings.nuclei_model,
        }
        return [name for name, path in given.items() if path]

    def describe(self, model: Model) -> str:
        assert isinstance(model, EbvRegionsModel)
        gate = "A tile classifier trained beforehand told tumour from normal tissue."
        if not self.settings.gate.model:
            gate = describe_classifier(model.gate.classifier, self.settings.gate)
        source = "nuclei found by a network after HoVer-Net" if model.slides.counter else "TIL maps"
        return (
            f"{gate} Two models, for tumour and for normal tiles, then learnt from each patient's "
            f"status alone. {describe_classifier(model.classifiers[TUMOUR], self.settings)} A "
            "region's score was the share of its tiles above 0.5. The tumour score was calibrated "
            "to give the probability, and under 10 normal tiles gave no normal score. "
            f"Infiltration was taken from {source}, "
            "and correlated with tile scores within each slide and region (Pearson)."
        )

    def apply(self, model: Model, target: Target, rows: pd.DataFrame, output: Path) -> Applied:
        assert isinstance(model, EbvRegionsModel)
        slides = self._new_slides(model.slides.source.tiling, model.counter, rows)
        model, failures = replace(model, slides=slides), slides.add(rows)
        cases = self.group(target, rows).without_inputs({item.id for item in failures})
        table = cases.table[["id", "patient"]]
        if not len(cases):
            return Applied(table, failures)
        tiles, pictures = model.score_tiles(cases), {}
        for name, own in tiles.groupby("input", sort=False):
            folder = output / str(name)
            write_csv(folder / "scores.csv", model.by_slide(own))
            pictures[str(name)] = write_region_maps(folder, slides, str(name), own)
        return Applied(table.join(model.by_patient(cases, tiles)), failures, pictures)

    def _new_slides(self, tiling: Tiling, counter: LymphocyteCounter, rows: pd.DataFrame) -> Slides:
        imported = "tilmap" in rows and rows["tilmap"].notna().any()
        return Slides(TileSource(tiling, self.setup.options), None if imported else counter)

    def _score_unknown(self, validation: Validation) -> pd.DataFrame:
        """The patients who have no status, by the final model. One who cannot be read gets a note."""
        if self._unknown is None:
            target, rows = validation.cases.target, pd.concat(self._unknown_rows)
            cases = self.group(target, rows)
            failed = {item.id: item.reason for item in self._slides.add(rows)}
            readable = cases.without_inputs(failed)
            table = readable.table[["patient"]]
            if len(readable):
                scores = validation.model.predict(readable)
                if known := validation.appearance:
                    looks = self.appearance(readable.rows)
                    scores = flagged(scores, known.reasons(looks, readable.table["inputs"]))
                table = table.join(validation.decision.apply(target, scores))
            lost = rows[~rows["patient"].isin(table["patient"])]
            reasons = lost[["patient"]].assign(note=lost["id"].map(failed))
            self._unknown = pd.concat([table, reasons], ignore_index=True) if len(lost) else table
        return self._unknown


METHOD = EbvRegions
