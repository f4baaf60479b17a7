"""`segment`: a class for every pixel, from a U-Net that learns from masks or annotations."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError, listing
from pylorus.core.result import Exclusion
from pylorus.engine.encoders import load_encoder
from pylorus.engine.store import Measured, Need, Store
from pylorus.learn.cases import Cases
from pylorus.learn.model import Fit, Model, Prediction
from pylorus.learn.model_folder import StoredModel
from pylorus.learn.outcomes import Target
from pylorus.learn.targets import Request, Tasks
from pylorus.learn.validation import Validation
from pylorus.methods.base import Account, Testable
from pylorus.methods.base.pixels import PixelMethod
from pylorus.methods.segment.examples import Batches, WindowSurvey
from pylorus.methods.segment.export import SegmentExport
from pylorus.methods.segment.findings import COUNTS, segmentation_findings
from pylorus.methods.segment.scoring import count_pixels, example
from pylorus.methods.segment.segmenter import Segmenter
from pylorus.methods.segment.settings import SegmentSettings
from pylorus.methods.segment.truth import AnnotatedRegions, class_names, known_names
from pylorus.methods.segment.windows import Window
from pylorus.report.maps import BACKGROUND_CLASS
from pylorus.report.models import by_design
from pylorus.report.page import Findings
from pylorus.slides.inputs import PIXEL_KINDS, all_have_a_scale, pixel_inputs
from pylorus.slides.tile_map import MAP_PICTURE
from pylorus.stats.bootstrap import ratio

_TARGET = "regions"
_WORTH_COMPILING_PX = 500 * 256**2


@dataclass(frozen=True)
class SegmentModel(Model):
    segmenter: Segmenter
    output: Path = Path()
    inputs = PIXEL_KINDS
    scores_each_input = True

    def writing_to(self, folder: Path) -> Self:
        return replace(self, output=folder)

    def needs(self, cases: Cases) -> list[Need]:
        return [Need(SegmentExport(self.segmenter, self.output), cases.rows)]

    def predict(self, cases: Cases, store: Store) -> Prediction:
        found = store.get(SegmentExport(self.segmenter, self.output), cases.rows)
        pictures = {name: self.output / name / MAP_PICTURE for name in found}
        return Prediction(pd.DataFrame(list(found.values())), pictures=pictures)

    def save(self, folder: Path) -> dict[str, Any]:
        return self.segmenter.save(folder)


class Segment(PixelMethod[SegmentSettings]):
    name = "segment"
    settings_type = SegmentSettings
    inputs = PIXEL_KINDS
    kinds = ("regions",)
    learns_stains = True

    def read_settings(self) -> SegmentSettings:
        given = {k: v for k, v in self.options.items() if k in ("encoder", "tile_um", "tile_px")}
        return SegmentSettings.parse(super().read_settings().model_dump() | given, "the options")

    def tasks(self, rows: pd.DataFrame, request: Request, store: Store) -> Tasks:
        if request.columns:
            raise PylorusError("`segment` learns what is annotated: leave out --target and --time.")
        if not (labelled := rows.filter(items=["mask", "annotation"]).notna().any(axis=1)).any():
            raise PylorusError(
                "Nothing says what to segment. Add a 'mask' or an 'annotation' column."
            )
        bare = [Exclusion(name, "No mask or annotation.", False) for name in rows["id"][~labelled]]
        rows = rows[labelled]
        survey = request.training[_TARGET].plan if request.training else self._survey(rows, store)
        truths = store.get(survey.regions, rows).values()
        annotated = {name for each in truths for name in each.renamed(survey.names).names}
        if new := annotated - set(survey.classes):
            raise PylorusError(
                f"The test cohort has classes that the training cohort lacks: {listing(new)}. "
                'Under [segment.annotations.classes], map each to a class or to "ignore".'
            )
        found = _some(store.get(survey, rows))
        target = Target(name=_TARGET, kind="regions", classes=survey.classes)
        cases = Cases.per("image", target, rows[rows["id"].isin(list(found))])
        return [replace(cases, plan=survey)], found.failures + bare

    def _survey(self, rows: pd.DataFrame, store: Store) -> WindowSurvey:
        items, settings = pixel_inputs(rows, self.options).values(), self.settings
        if not (scaled := all_have_a_scale(items)) and settings.tile_um:
            raise PylorusError("--tile-um needs the images' scale: --mpp, or an 'mpp' column.")
        truths = _some(store.get(regions := AnnotatedRegions(settings, scaled), rows)).values()
        has_slides = any(item.kind == "slide" for item in items)
        images = [] if has_slides else [(min(each.size), each.mpp) for each in truths]
        window = Window.suiting(images, scaled, settings.tile_um, settings.tile_px)
        return WindowSurvey(regions, window, class_names(truths))

    def fit(self, cases: Cases, store: Store) -> Fit:
        from pylorus.methods.segment.training import train_unet

        classes, options, window = cases.target.classes, self.options, cases.plan.window
        encoder = load_encoder(self.settings.encoder)
        batches = Batches(
            list(store.get(cases.plan, cases.rows).values()), window, classes, self.settings
        )
        network = train_unet(batches, encoder, self.seed, options)
        segmenter = Segmenter(classes, window, encoder, lambda: network, options)
        return Fit(SegmentModel(segmenter))

    def held_out(self, model: SegmentModel, cases: Cases, store: Store) -> Prediction:
        inputs, classes = list(store.get(cases.plan, cases.rows).values()), cases.target.classes
        pixels = sum(len(each.coords) for each in inputs) * cases.plan.window.size_px**2
        segmenter = replace(model.segmenter, eager=pixels < _WORTH_COMPILING_PX)
        counts = np.stack([count_pixels(segmenter, each) for each in inputs])
        agreed, drawn, predicted = counts.diagonal(0, 1, 2), counts.sum(2), counts.sum(1)
        dice = pd.DataFrame(ratio(2 * agreed, drawn + predicted), columns=list(classes))
        table = dice.drop(columns=BACKGROUND_CLASS, errors="ignore").mean(axis=1).to_frame("dice")
        examples = table.loc[_worst_middle_best(table["dice"])]
        examples["example"] = pd.Series(
            {at: example(segmenter, inputs[at]) for at in examples.index}, dtype=object
        )
        columns = {
            f"{kind}_px_{name}": values[:, number]
            for number, name in enumerate(classes)
            for kind, values in zip(COUNTS, (agreed, drawn, predicted), strict=True)
        }
        return Prediction(table.join(pd.DataFrame(columns)), {"examples": examples})

    def account(self, model: SegmentModel, validation: Validation, store: Store) -> Account:
        findings, classes = Findings(), validation.cases.target.classes
        examples = dict(by_design(validation.tables["examples"].reset_index(drop=True)))
        for design, rows in by_design(validation.predictions):
            own = examples.get(design, rows[:0].assign(example=None))
            shown = [
                (own["dice"][at], own["example"][at]) for at in _worst_middle_best(own["dice"])
            ]
            findings += segmentation_findings(rows, design, classes, shown, self.seed)
        return Account(self._describe(model), findings)

    def load(self, stored: StoredModel) -> Model:
        card, options = stored.card, self.options
        segmenter = Segmenter.load(stored.folder, card.target.classes, card.state, options)
        return SegmentModel(segmenter)

    def testable(self, stored: StoredModel, model: SegmentModel, rows: pd.DataFrame) -> Testable:
        window, names = model.segmenter.window, known_names(stored.card.target.classes)
        survey = WindowSurvey(AnnotatedRegions(self.settings, window.scaled), window, names)
        return Testable(self, model, survey, annotated=True)

    def test_needs(self, model: SegmentModel, cases: Cases) -> list[Need]:
        return []

    def _describe(self, model: SegmentModel) -> str:
        settings, segmenter, window = self.settings, model.segmenter, model.segmenter.window
        return (
            f"Pixels were classified as {', '.join(segmenter.classes)} by a U-Net on a pretrained "
            f"{segmenter.encoder.name}, in windows of {window.width_um:g} "
            f"{'µm' if window.scaled else 'image pixels'} seen at {window.size_px} px that overlapped "
            f"by a quarter and were blended. It was trained on "
            f"{settings.epochs * settings.tiles_per_epoch:,} augmented, class-balanced windows in "
            f"batches of {settings.batch} ({settings.optimiser}, rate {settings.rate:g}), with "
            "cross-entropy and Dice loss over labelled pixels only."
        )


def _some(found: Measured) -> Measured:
    if not found:
        raise PylorusError(
            f"No input could be used. {found.failures[0].id}: {found.failures[0].reason}"
        )
    return found


def _worst_middle_best(dice: pd.Series) -> list[int]:
    order = dice.dropna().sort_values().index
    return list(dict.fromkeys(order[[0, len(order) // 2, -1]])) if len(order) else []


METHOD = Segment
