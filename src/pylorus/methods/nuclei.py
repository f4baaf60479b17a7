"""Find and classify nuclei, learning from outlines or points: after HoVer-Net (Graham 2019)."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.options import Options
from pylorus.core.result import Exclusion
from pylorus.engine.jobs import run_jobs
from pylorus.learn.cases import Cases, Target
from pylorus.learn.loop_batches import hold_out_patients
from pylorus.learn.method import Fit, Model
from pylorus.learn.nuclei.labels import Labelled, class_names, read_labelled
from pylorus.learn.nuclei.model import NucleusFinder
from pylorus.learn.nuclei.scoring import calibrated, find_all, outline_quality, paired
from pylorus.learn.nuclei.settings import NucleiSettings
from pylorus.learn.targets import Request
from pylorus.learn.validation import TEST_FOLD, Validation
from pylorus.methods._nuclei_export import export_nuclei
from pylorus.methods.base import Applied, Method, Setup
from pylorus.report.nuclei import accuracy_findings
from pylorus.report.page import Findings
from pylorus.slides.embedding import pixel_inputs
from pylorus.slides.embedding_input import Input
from pylorus.slides.nuclei.census import take_census
from pylorus.slides.nuclei.detector import require_resolution
from pylorus.slides.reader import open_slide

_ONE_CLASS = ("nucleus",)


@dataclass(frozen=True)
class NucleusModel(Model):
    finder: NucleusFinder
    options: Options

    def predict(self, cases: Cases) -> pd.DataFrame:
        detector = self.finder.detector(self.options)
        items = pixel_inputs(cases.rows, self.options)
        censuses = (take_census(detector, items[name]) for name in cases.table["id"])
        return pd.DataFrame(census.summary(detector.rules) for census in censuses)

    def save(self, folder: Path) -> dict[str, Any]:
        return self.finder.save(folder)


class Nuclei(Method[NucleiSettings]):
    name = "nuclei"
    settings_type = NucleiSettings
    inputs = ("image", "slide")
    kinds = ("regions",)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if setup.options.get("stain", "none") != "none":
            raise PylorusError("Nucleus models learn stains by augmentation: leave out --stain.")
        self._labelled: dict[Path, Labelled] = {}

    def tasks(self, rows: pd.DataFrame, request: Request) -> tuple[list[Cases], list[Exclusion]]:
        sources = rows.reindex(columns=["mask", "annotation", "typemap"]).astype(object)
        sources = sources.where(sources.notna(), None).itertuples(index=False)
        items = pixel_inputs(rows, self.setup.options)
        jobs = {
            name: (items[name], mask or annotation, typemap)
            for name, (mask, annotation, typemap) in zip(rows["id"], sources, strict=True)
            if mask or annotation
        }
        read, excluded = run_jobs(partial(_read, self.settings), jobs, "Reading labels")
        excluded += [
            Exclusion(name, "No labelled nuclei.", False) for name in items if name not in jobs
        ]
        if not any(len(each.field.classes) for each in read.values()):
            raise PylorusError(
                "No field has labelled nuclei: give each a `mask` (an instance map) or an "
                f"`annotation` (points or outlines). {listing((e.reason for e in excluded), 1)}"
            )
        self._labelled |= {items[name].path: each for name, each in read.items()}
        classes = class_names(name for each in read.values() for name in each.names)
        found = Target(name=self.name, kind="regions", classes=classes or _ONE_CLASS)
        target = request.known.get(self.name, found)
        for name in self.settings.lymphocytes or ():
            if name not in target.classes:
                raise unknown("class of nuclei", name, target.classes)
        return [Cases.per_row(target, rows[rows["id"].isin(read)])], excluded

    def fit(self, cases: Cases) -> Fit:
        from pylorus.learn.nuclei.training import train_finder

        classes, options = cases.target.classes, self.setup.options
        held = hold_out_patients(cases.patients, np.zeros(len(cases)), self.setup.seed)
        fields = [self._labelled[item.path].among(classes) for item in self._items(cases)]
        training = [field for field, out in zip(fields, held, strict=True) if not out]
        finder = train_finder(training, classes, self.settings, self.setup.seed, options)
        if held.any():
            finder = calibrated(finder, [fields[at] for at in np.flatnonzero(held)], options)
        return Fit(NucleusModel(finder, options))

    def held_out(self, model: Model, cases: Cases) -> pd.DataFrame:
        assert isinstance(model, NucleusModel)
        detector, classes = (
            model.finder.detector(model.options, few_fields=True),
            cases.target.classes,
        )
        rows = []
        for item in self._items(cases):
            field = self._labelled[item.path].among(classes)
            found = find_all(detector, field)
            counts = paired(field, found, len(classes)).ravel()
            totals = {"labelled": len(field.classes), "found": len(found)}
            pairs = dict(zip(_pair_columns(classes), counts, strict=True))
            rows.append(totals | {"panoptic_quality": outline_quality(field, found)} | pairs)
        return pd.DataFrame(rows)

    def findings(self, validation: Validation) -> Findings:
        classes, everything = validation.cases.target.classes, validation.predictions
        findings = Findings()
        for is_test, rows in everything.groupby(everything["fold"] == TEST_FOLD):
            side = len(classes) + 2
            counts = rows[_pair_columns(classes)].to_numpy().reshape(-1, side, side)
            title = "Nuclei in the test fields" if is_test else "Nuclei in cross-validation"
            pq = rows["panoptic_quality"].to_numpy()
            part = accuracy_findings(title, rows["patient"].to_numpy(), counts, pq, classes)
            metrics = {"test" if is_test else "cross_validation": part.metrics}
            findings += Findings(part.sections, metrics, part.summary)
        return findings

    def load(self, folder: Path, target: Target, state: dict[str, Any]) -> Model:
        return NucleusModel(NucleusFinder.load(folder, state), self.setup.options)

    def describe(self, model: Model) -> str:
        assert isinstance(model, NucleusModel)
        settings = self.settings
        start = {
            "shipped": "weights learnt from the CoNSeP training fields and BRCA-M2C",
            "imagenet": "an encoder pretrained on ImageNet",
        }[settings.start]
        return (
            f"Nuclei were found at {settings.mpp:g} µm per pixel by a network after HoVer-Net, on "
            "the first three stages of ResNet-18, that predicts centre, foreground, horizontal, "
            f"vertical and class maps. Starting from {start}, it was trained for "
            f"{settings.epochs * settings.steps:,} steps of {settings.batch} crops with AdamW. The "
            f"centre threshold ({model.finder.rules.threshold:g} in the final model) was chosen on "
            "training patients who were kept from the network, where there were enough."
        )

    def apply(self, model: Model, target: Target, rows: pd.DataFrame, output: Path) -> Applied:
        assert isinstance(model, NucleusModel)
        detector = model.finder.detector(model.options)
        table, maps, failures = export_nuclei(detector, rows, output, model.options)
        return Applied(table, failures, maps)

    def _items(self, cases: Cases) -> list[Input]:
        items = pixel_inputs(cases.rows, self.setup.options)
        return [items[name] for name in cases.table["id"]]


def _read(settings: NucleiSettings, job: tuple[Input, Path, Path | None]) -> Labelled:
    item, labels, typemap = job
    with open_slide(item.path, item.mpp, item.fallback_mpp) as image:
        require_resolution(image, settings.mpp)
        return read_labelled(image, labels, settings.renames, typemap)


def _pair_columns(classes: tuple[str, ...]) -> list[str]:
    names = [*classes, "(unclassified)", "(none)"]
    return [f"{true} found as {found}" for true in names for found in names]


METHOD = Nuclei
