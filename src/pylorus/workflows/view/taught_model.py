"""Storing the model that marks have taught."""

from pathlib import Path
from typing import Any

from pylorus.core.output import results_folder
from pylorus.learn.decision import Decision
from pylorus.learn.model_folder import ModelCard, model_name
from pylorus.learn.novelty import Appearance
from pylorus.learn.outcomes import Target
from pylorus.learn.tiles.choosing import AnyTiles
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.learner import TileLearner
from pylorus.methods.tiles import ANNOTATED, Tiles, TilesModel
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput
from pylorus.viewer.teaching.learning import Head


def save_taught(output: Path, learner: TileLearner, head: Head, slides: list[Input]) -> None:
    """An ordinary `tiles` model. The one before it moves to `earlier`."""
    classifier = TileClassifier(head.classes, learner.recipe, learner.backbone, head.linear)
    model = TilesModel(classifier, ANNOTATED, AnyTiles(learner.settings.tiles_per_class))
    with results_folder(output, ["models"]) as staging:
        folder = staging / "models" / model_name(ANNOTATED, Tiles.name, "none")
        ModelCard(
            method=Tiles.name,
            target=Target(name=ANNOTATED, classes=head.classes),
            settings=learner.settings.model_dump(mode="json"),
            decision=Decision(),
            appearance=Appearance.fit({each.id: _looks(each) for each in slides}),
            holds_patient_data=False,
            state=model.save(folder) | {"taught": head.record},
        ).write(folder)


def _looks(item: Input) -> Any:
    with OpenInput(item) as opened:
        return opened.take(Tiles.appearance)
