"""Histotype, tumour subtype and kind of metaplasia in the strips of an endoscopic resection.

After the baselines of the HiESD data set (First Affiliated Hospital of Xi'an Jiaotong University).

1. Tiles take the class of the annotation that covers them, and each class belongs to a histotype.
2. One tile classifier tells the histotypes apart. Others divide tumour into its subtypes, and
   intestinal metaplasia into complete and incomplete.
3. A new slide is mapped by histotype, and then by kind within each. `pylorus map` lays the
   strips of a specimen side by side.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import Field, model_validator

from pylorus.core.errors import PylorusError, listing
from pylorus.core.files import safe_name
from pylorus.engine.store import Need, Store
from pylorus.learn.cases import Cases
from pylorus.learn.model import Model, Prediction
from pylorus.learn.model_folder import StoredModel
from pylorus.learn.outcomes import Target
from pylorus.learn.targets import Request, Tasks
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.nested_map import NestedMap
from pylorus.learn.tiles.sample import TileSample, annotated_tiles
from pylorus.learn.tiles.settings import TileSettings
from pylorus.learn.tiles.slide_map import probability_table
from pylorus.learn.tiles.strips import StripTiles, with_annotations
from pylorus.learn.validation import Validation
from pylorus.methods.base import Account, Testable
from pylorus.methods.tiles import Tiles, TilesModel, tile_cases, without_annotation
from pylorus.report.esd import strip_findings
from pylorus.report.maps import class_colours
from pylorus.slides.lesion.classes import SUBTYPES
from pylorus.slides.tile_map import TileMap

HISTOTYPE = "histotype"
_GROUPS = {
    "tumour": SUBTYPES,
    "intestinal metaplasia": ("complete metaplasia", "incomplete metaplasia"),
    "normal or inflamed": ("normal gland", "chronic gastritis", "atrophic gastritis"),
    "lymphoid nodule": ("lymphoid follicle",),
    "other": ("others",),
}
_TASKS = {"subtype": "tumour", "metaplasia": "intestinal metaplasia"}


class EsdSettings(TileSettings):
    tile_um: float | None = Field(default=256, gt=0)
    # A histotype -> the annotated classes in it. Its own name may be annotated too, and has no subtype.
    groups: dict[str, tuple[str, ...]] = _GROUPS
    # A further task -> the histotype whose classes it tells apart.
    tasks: dict[str, str] = _TASKS

    @model_validator(mode="before")
    @classmethod
    def _defaults_that_follow(cls, values: dict[str, Any]) -> dict[str, Any]:
        tuned = {"encoder": "resnet50"} if values.get("train", "head") != "head" else {}
        groups = groups if isinstance(groups := values.get("groups"), dict) else _GROUPS
        return tuned | {"tasks": {k: v for k, v in _TASKS.items() if v in groups}} | values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [name for group, own in self.groups.items() for name in {group, *own}]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"'{twice[0]}' is in two groups")
        divided = list(self.tasks.values())
        if HISTOTYPE in self.tasks or len(set(divided) & set(self.groups)) < len(divided):
            raise ValueError(
                f"each of the tasks needs a group of its own, and no name '{HISTOTYPE}'"
            )
        if self.unannotated and self.unannotated not in names:
            raise ValueError(f"unannotated is '{self.unannotated}', which is in none of the groups")
        return self

    @property
    def histotypes(self) -> dict[str, str]:
        """Of each class that may be annotated."""
        return {name: group for group, own in self.groups.items() for name in (group, *own)}


class Esd(Tiles[EsdSettings]):
    name = "esd"
    settings_type = EsdSettings
    inputs = ("slide",)
    takes_within = False

    def sample(self, cases: Cases | None = None) -> TileSample:
        return self.learner.sample(
            StripTiles(self.settings, self.seed, tuple(self.settings.histotypes))
        )

    def tasks(self, rows: pd.DataFrame, request: Request, store: Store) -> Tasks:
        """A target for the histotype, and one for each that is divided. Their plan lists rare classes."""
        if request.columns:
            raise PylorusError("`esd` learns from annotations: leave out --target and --time.")
        rows = with_annotations(rows, self.options.get("files"))
        histotypes = self.settings.histotypes
        found, excluded = annotated_tiles(self.sample(), rows, store)
        tiles = found.table.assign(
            drawn=found.table["truth"], truth=found.table["truth"].map(histotypes)
        )
        if unplaced := sorted(set(tiles["drawn"]) - set(histotypes)):
            raise PylorusError(
                f"These annotated classes are in no histotype: {listing(unplaced)}. Add them "
                'under [esd.groups], or map them to "ignore" under [esd.annotations.classes].'
            )
        targets, rare = [cases.target for cases in request.training.values()], dict[str, int]()
        if not targets:
            targets, rare = self._targets(tiles, request.folds)
        tasks = [
            tile_cases(
                target,
                tiles if target.name == HISTOTYPE else tiles.assign(truth=tiles["drawn"]),
                rows,
            )
            for target in targets
        ]
        return [
            replace(cases, plan=rare) for cases in tasks if cases
        ], excluded + without_annotation(rows)

    def _targets(self, tiles: pd.DataFrame, folds: int) -> tuple[list[Target], dict[str, int]]:
        """Each with the classes that enough patients have; and the patients of each class too rare."""
        groups, targets, rare = self.settings.groups, [], dict[str, int]()
        wanted = {HISTOTYPE: ("truth", tuple(groups))}
        wanted |= {task: ("drawn", groups[group]) for task, group in self.settings.tasks.items()}
        for task, (column, names) in wanted.items():
            patients = (
                tiles.groupby(column)["patient"].nunique().reindex(names).dropna().astype(int)
            )
            classes = tuple(patients.index[patients >= folds])
            rare |= {str(name): count for name, count in patients[patients < folds].items()}
            if task == HISTOTYPE and (len(classes) < 2 or next(iter(groups)) in rare):
                counts = listing(f"{name} in {number}" for name, number in patients.items())
                raise PylorusError(
                    f"`esd` needs '{next(iter(groups))}' and another histotype in {folds} patients "
                    f"each, and has {counts}. Lower --folds or annotate more patients. If only "
                    'lesions were annotated, set unannotated = "normal or inflamed" under [esd].'
                )
            if len(classes) > 1:
                # Of two classes the positive one comes last, and tumour is the first histotype.
                turned = task == HISTOTYPE and len(classes) == 2
                targets.append(Target(name=task, classes=classes[::-1] if turned else classes))
        return targets, rare

    def account(self, model: TilesModel, validation: Validation, store: Store) -> Account:
        account, cases = super().account(model, validation, store), validation.cases
        if cases.target.name != HISTOTYPE:
            return account
        return replace(account, findings=strip_findings(cases.table, cases.plan))

    def load(self, stored: StoredModel) -> Model:
        """The models of a run map each slide together, and once."""
        family = {
            card.target.name: TileClassifier.load(folder, card.state, self.options)
            for folder, card, _ in stored.beside or [stored]
            if (card.method, card.stain) == (self.name, stored.card.stain)
        }
        if HISTOTYPE not in family:
            name = stored.card.target.name
            raise PylorusError(
                f"The model of {name} only divides what the model of {HISTOTYPE} finds. "
                f"Give the whole run, with no --target or with --target {HISTOTYPE},{name}."
            )
        tasks = {task: group for task, group in self.settings.tasks.items() if task in family}
        measure = NestedMap(
            family[HISTOTYPE], {group: family[task] for task, group in tasks.items()}
        )
        return EsdModel(
            measure,
            {task: family[task].classes for task in (HISTOTYPE, *tasks)},
            self.settings.histotypes,
        )

    def testable(self, stored: StoredModel, model: Any, rows: pd.DataFrame) -> Testable:
        """Each task was validated alone, and not joined as for a map."""
        alone: Any = super().load(stored)
        return super().testable(stored, alone, rows)


@dataclass(frozen=True)
class EsdModel(Model):
    """It gives the areas of its target's classes. The histotype's model gives the map too."""

    measure: NestedMap
    #: The classes of each task, in the order of the map's scores.
    tasks: Mapping[str, Sequence[str]]
    histotypes: Mapping[str, str]
    scores_each_input = True

    def needs(self, cases: Cases) -> list[Need]:
        return [Need(self.measure, cases.rows)]

    def predict(self, cases: Cases, store: Store) -> Prediction:
        found = store.get(self.measure, cases.rows)
        areas = pd.DataFrame([each.kinds.areas_mm2() for each in found.values()])
        is_histotype = cases.target.name == HISTOTYPE
        areas = areas.T.groupby(self.histotypes).sum().T if is_histotype else areas

        def map_of(name: str) -> TileMap:
            kinds, scores = found[name]
            tables = {}
            for (task, classes), own in zip(self.tasks.items(), scores, strict=True):
                tiles = TileMap(kinds.coords, kinds.span, probability_table(own, classes))
                tables[f"tasks/{safe_name(task)}.csv"] = tiles.table.dropna()
            return kinds.tile_map(class_colours(kinds.classes), tables)

        table = areas.reindex(columns=cases.target.classes).add_prefix("area_mm2_")
        return Prediction(table, map_of=map_of if is_histotype else None)

    def save(self, folder: Path) -> dict[str, Any]:
        raise NotImplementedError(
            "It is joined at loading, from models that were saved one by one."
        )


METHOD = Esd
