"""What the methods that run their own networks on pixels share."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.core.recipe import Stain
from pylorus.core.result import Exclusion
from pylorus.core.settings import Frozen
from pylorus.engine.store import Need, Store, Training
from pylorus.learn.cases import Cases
from pylorus.learn.folds import inner_folds
from pylorus.learn.stain_reference import stain_reference
from pylorus.learn.targets import Request, Tasks, labelled_cases
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.learner import TileLearner, TrainingSet
from pylorus.learn.tiles.sample import TileSample
from pylorus.learn.tiles.settings import TileSettings
from pylorus.methods.base import Method
from pylorus.slides.appearance import ColourAndTexture

#: From some cases and a mask of those to learn from.
TrainingSets = Callable[[Cases, np.ndarray, Store], TrainingSet]


class PixelMethod[SettingsT: Frozen](Method[SettingsT]):
    appearance = ColourAndTexture()


class TileMethod[SettingsT: TileSettings](PixelMethod[SettingsT]):
    """It is built on a tile classifier."""

    @cached_property
    def learner(self) -> TileLearner:
        return TileLearner.of(self.settings, self.options, self.seed)

    def tiling_as(self, classifier: TileClassifier, **settled: object) -> Self:
        """A copy that samples tiles as a stored classifier's training did, whatever the options."""
        other = copy(self)
        learner = TileLearner(self.settings, classifier.recipe, classifier.backbone, self.seed)
        vars(other).update(learner=learner, **settled)
        return other

    def stain(self, training: Cases, store: Store) -> Stain:
        return stain_reference(self.options, training, store)

    def needs_tiles(
        self, sample: TileSample, rows: pd.DataFrame, training: Cases, store: Store
    ) -> list[Need]:
        return self.learner.needs(sample, rows, self.stain(training, store))

    def shared_trainings(
        self, cases: Cases, training_set: TrainingSets, store: Store
    ) -> Iterator[Training]:
        """On all the cases, and without each inner fold."""
        masks = [np.ones(len(cases), bool), *(~held for held in inner_folds(cases, self.seed))]
        sets = (training_set(cases, kept, store) for kept in masks)
        return (self.learner.training(each, store) for each in sets if not each.absent)

    def fit_if_possible(self, given: TrainingSet, store: Store) -> TileClassifier | None:
        return None if given.absent else self.learner.fit(given, store)

    def ebv_cases(self, rows: pd.DataFrame, request: Request) -> tuple[Cases, list[Exclusion]]:
        if len(request.targets) != 1 or request.time:
            raise PylorusError(f"'{self.name}' takes one --target: each patient's EBV status.")
        (cases,), unlabelled = labelled_cases(rows, request, self.group)
        if len(cases.target.classes) != 2:
            raise PylorusError("EBV status has two classes: name the positive one with --positive.")
        return cases, unlabelled


def leaving_out(failures: list[Exclusion], cases: Cases, unlabelled: list[Exclusion]) -> Tasks:
    failed = {item.id for item in failures}
    others = [item for item in unlabelled if item.id not in failed]
    return [cases.without_inputs(failed)], failures + others


def describe_classifier(classifier: TileClassifier, settings: TileSettings) -> str:
    recipe, tiling = classifier.recipe, classifier.recipe.tiling
    width = f"{tiling.size_um:g} µm at " if classifier.scaled else ""
    stain = f", stain-normalised ({recipe.stain.method})," if recipe.stain.method != "none" else ""
    classes = ", ".join(classifier.classes)
    opening = f"Tiles of {width}{tiling.size_px} px{stain} were classified as {classes} by"
    if settings.train == "head":
        return (
            f"{opening} class-balanced logistic regression on the output and two middle layers of a "
            f"frozen {recipe.encoder}."
        )
    part = "its last block" if settings.train == "last" else "all its layers"
    return (
        f"{opening} {recipe.encoder}, fine-tuned in {part} on augmented, class-balanced batches of "
        f"{settings.batch} ({settings.optimiser}, rate {settings.rate:g}, up to {settings.epochs} "
        "epochs), keeping the epoch that did best on held-out training patients."
    )
