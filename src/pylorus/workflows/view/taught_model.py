"""Storing the model that marks have taught."""

from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.core.output import results_folder
from pylorus.learn.card_facts import IntendedInput
from pylorus.learn.cohort_facts import imaging_facts
from pylorus.learn.decision import Decision
from pylorus.learn.model_folder import ModelCard, model_name
from pylorus.learn.novelty import Appearance
from pylorus.learn.outcomes import Target
from pylorus.learn.tiles.choosing import AnyTiles
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.learner import TileLearner
from pylorus.methods.tiles import ANNOTATED, Tiles, TilesModel
from pylorus.report.model_card import write_model
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput
from pylorus.slides.scanners import RecordedScanner
from pylorus.viewer.teaching.learning import Head


def save_taught(
    output: Path, rows: pd.DataFrame, learner: TileLearner, head: Head, slides: list[Input]
) -> None:
    """An ordinary `tiles` model. The one before it moves to `earlier`."""
    classifier = TileClassifier(head.classes, learner.recipe, learner.backbone, head.linear)
    model = TilesModel(classifier, ANNOTATED, AnyTiles(learner.settings.tiles_per_class))
    seen = {each.id: _inspect(each) for each in slides}
    scanners = {name: scanner for name, (_, scanner) in seen.items()}
    marked = rows[rows["id"].isin(seen)]
    with results_folder(output, ["models"]) as staging:
        folder = staging / "models" / model_name(ANNOTATED, Tiles.name, "none")
        card = ModelCard(
            method=Tiles.name,
            target=Target(name=ANNOTATED, classes=head.classes),
            settings=learner.settings.model_dump(mode="json"),
            decision=Decision(),
            appearance=Appearance.fit({name: looks for name, (looks, _) in seen.items()}),
            holds_patient_data=False,
            state=model.save(folder) | {"taught": head.record},
            intended_input=IntendedInput(kinds=model.inputs, unit="tile"),
            trained_on=imaging_facts(marked, [scanners[name] for name in marked["id"]]),
        )
        write_model(folder, card)


def _inspect(item: Input) -> tuple[Any, str | None]:
    """What it looks like, and its scanner."""
    with OpenInput(item) as opened:
        scanner = opened.take(RecordedScanner()) if item.kind == "slide" else None
        return opened.take(Tiles.appearance), scanner
