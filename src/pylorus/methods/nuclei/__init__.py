"""Find and classify nuclei, learning from outlines or points: after HoVer-Net (Graham 2019)."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.result import Exclusion
from pylorus.engine.store import Need, Store
from pylorus.learn.cases import Cases
from pylorus.learn.loop.batches import hold_out_patients
from pylorus.learn.model import Fit, Model, Prediction
from pylorus.learn.model_folder import StoredModel
from pylorus.learn.nuclei.census import NucleusCensus
from pylorus.learn.nuclei.fields import Field
from pylorus.learn.nuclei.labels import NucleusLabels, class_names
from pylorus.learn.nuclei.model import NucleusFinder
from pylorus.learn.nuclei.scoring import calibrated, find_all, outline_quality, paired
from pylorus.learn.nuclei.settings import NucleiSettings
from pylorus.learn.outcomes import Target
from pylorus.learn.targets import Request, Tasks
from pylorus.learn.validation import Validation
from pylorus.methods.base import Account, Testable
from pylorus.methods.base.pixels import PixelMethod
from pylorus.methods.nuclei.export import NucleiExport
from pylorus.methods.nuclei.findings import accuracy_findings
from pylorus.report.models import EXTERNAL_TEST, by_design
from pylorus.report.page import Findings

_ONE_CLASS = ("nucleus",)


@dataclass(frozen=True)
class NucleusModel(Model):
    finder: NucleusFinder
    export: NucleiExport
    inputs = ("image", "slide")
    scores_each_input = True

    def writing_to(self, folder: Path) -> Self:
        return replace(self, export=replace(self.export, output=folder))

    def needs(self, cases: Cases) -> list[Need]:
        return [Need(self.export, cases.rows)]

    def predict(self, cases: Cases, store: Store) -> Prediction:
        counts, pictures = self.export.results(cases.rows, store)
        return Prediction(counts, pictures=pictures)

    def save(self, folder: Path) -> dict[str, Any]:
        return self.finder.save(folder)


class Nuclei(PixelMethod[NucleiSettings]):
    name = "nuclei"
    settings_type = NucleiSettings
    inputs = ("image", "slide")
    kinds = ("regions",)
    learns_stains = True

    @property
    def labels(self) -> NucleusLabels:
        return NucleusLabels(self.settings.renames, self.settings.mpp)

    def tasks(self, rows: pd.DataFrame, request: Request, store: Store) -> Tasks:
        labelled = rows.filter(items=["mask", "annotation"]).notna().any(axis=1)
        read = store.get(self.labels, rows[labelled])
        excluded = read.failures + [
            Exclusion(name, "No labelled nuclei.", False) for name in rows["id"][~labelled]
        ]
        if not any(len(each.field.classes) for each in read.values()):
            raise PylorusError(
                "No field has labelled nuclei: give each a `mask` (an instance map) or an "
                f"`annotation` (points or outlines). {listing((e.reason for e in excluded), 1)}"
            )
        classes = class_names(name for each in read.values() for name in each.names)
        target = Target(name=self.name, kind="regions", classes=classes or _ONE_CLASS)
        target = request.training[self.name].target if request.training else target
        for name in self.settings.lymphocytes or ():
            if name not in target.classes:
                raise unknown("class of nuclei", name, target.classes)
        return [Cases.per("image", target, rows[rows["id"].isin(list(read))])], excluded

    def fit(self, cases: Cases, store: Store) -> Fit:
        from pylorus.learn.nuclei.training import train_finder

        classes, options = cases.target.classes, self.options
        held = hold_out_patients(cases.patients, np.zeros(len(cases)), self.seed)
        fields = self._fields(cases, store)
        training = [field for field, out in zip(fields, held, strict=True) if not out]
        finder = train_finder(training, classes, self.settings, self.seed, options)
        if held.any():
            finder = calibrated(finder, [fields[at] for at in np.flatnonzero(held)], options)
        return Fit(self._model(finder))

    def held_out(self, model: NucleusModel, cases: Cases, store: Store) -> Prediction:
        detector = model.finder.detector(self.options, few_fields=True)
        classes = cases.target.classes
        rows = []
        for field in self._fields(cases, store):
            found = find_all(detector, field)
            counts = paired(field, found, len(classes)).ravel()
            totals = {"labelled": len(field.classes), "found": len(found)}
            pairs = dict(zip(_pair_columns(classes), counts, strict=True))
            rows.append(totals | {"panoptic_quality": outline_quality(field, found)} | pairs)
        return Prediction(pd.DataFrame(rows))

    def account(self, model: NucleusModel, validation: Validation, store: Store) -> Account:
        classes, everything = validation.cases.target.classes, validation.predictions
        findings = Findings()
        for design, rows in by_design(everything):
            side = len(classes) + 2
            counts = rows[_pair_columns(classes)].to_numpy().reshape(-1, side, side)
            title = (
                "Nuclei in the test fields"
                if design is EXTERNAL_TEST
                else f"Nuclei in {design.label}"
            )
            pq = rows["panoptic_quality"].to_numpy()
            part = accuracy_findings(title, rows["patient"].to_numpy(), counts, pq, classes)
            metrics = {design.key: part.metrics}
            findings += Findings(part.sections, metrics, part.summary)
        return Account(self._describe(model), findings)

    def load(self, stored: StoredModel) -> Model:
        return self._model(NucleusFinder.load(stored.folder, stored.card.state))

    def testable(self, stored: StoredModel, model: NucleusModel, rows: pd.DataFrame) -> Testable:
        return Testable(self, model, annotated=True)

    def test_needs(self, model: NucleusModel, cases: Cases) -> list[Need]:
        return []

    def _model(self, finder: NucleusFinder) -> NucleusModel:
        census = NucleusCensus(finder.detector(self.options))
        return NucleusModel(finder, NucleiExport(census, Path()))

    def _describe(self, model: NucleusModel) -> str:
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

    def _fields(self, cases: Cases, store: Store) -> list[Field]:
        found = store.get(self.labels, cases.rows)
        return [found[name].among(cases.target.classes) for name in cases.table["id"]]


def _pair_columns(classes: tuple[str, ...]) -> list[str]:
    names = [*classes, "(unclassified)", "(none)"]
    return [f"{true} found as {found}" for true in names for found in names]


METHOD = Nuclei
