"""Opening slides to be marked, and storing the model that the marks teach."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.core.output import results_folder
from pylorus.learn.decision import Decision
from pylorus.learn.model_folder import ModelCard, model_name
from pylorus.learn.novelty import Appearance
from pylorus.learn.outcomes import Target
from pylorus.learn.tiles.choosing import AnyTiles
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.learner import TileLearner
from pylorus.learn.tiles.settings import TileSettings
from pylorus.methods.tiles import ANNOTATED, Tiles, TilesModel
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput
from pylorus.viewer.teaching.learning import Head
from pylorus.viewer.teaching.session import Teaching
from pylorus.viewer.teaching.workspace import Workspace
from pylorus.workflows.within import has_annotations


def start_teaching(
    rows: pd.DataFrame, predicted: Mapping[str, Path], output: Path, options: Any
) -> Teaching:
    workspace = Workspace(output, rows, bool(predicted) or has_annotations(rows))
    learner = partial(TileLearner.of, TileSettings(), options, 0)
    return Teaching(workspace, options, predicted, learner, partial(_save, output))


def _save(output: Path, learner: TileLearner, head: Head, slides: list[Input]) -> None:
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
