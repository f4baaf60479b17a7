"""`--tissue`: a `tiles` model whose map says where each class of tissue lies."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pylorus.core.errors import PylorusError
from pylorus.core.recipe import Recipe, Within
from pylorus.engine.memo import key_of, recall, remember
from pylorus.learn.model_folder import TISSUE_MODEL, StoredModel, reading_model
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.slide_map import ClassMap
from pylorus.learn.tiles.supplied import supplied_tiles_model
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput
from pylorus.slides.reader import Slide
from pylorus.slides.restriction import Restriction, no_such_class
from pylorus.slides.tissue import TissueMarks
from pylorus.slides.tissue_classes import TissueClasses, is_of_class


@dataclass(frozen=True)
class MappedRestriction(Restriction):
    class_map: ClassMap = field(repr=False, compare=False)

    @classmethod
    def load(cls, name: str, path: Path, options: Mapping[str, Any]) -> Self:
        stored = supplied_tiles_model(path, "tissue model")
        if not any(is_of_class(each, name) for each in stored.card.target.classes):
            raise no_such_class(name, f"The tissue model in {path} has", stored.card.target.classes)
        within = Within(name=name, tissue_model=_digest(stored))
        class_map = ClassMap(_classifier(stored, options))
        remember(key_of("tissue model", within.tissue_model), str(stored.folder.resolve()))
        return cls(within, class_map)

    @property
    def key(self) -> str:
        """The map's own key covers the precision at which it is made."""
        return key_of(self.within.digest(), self.class_map.key)

    def classes(self, item: Input, slide: Slide, tissue: TissueMarks) -> TissueClasses:
        # The whole slide's map is cached, and serves every class and `predict` too.
        with OpenInput(replace(item, restriction=None)) as whole:
            found = whole.as_slide().take(self.class_map)
        return TissueClasses.of(found.classes, found.labels, tissue.solid, slide)

    def require_class(self, items: Iterable[Input]) -> None:
        """The model's classes were checked when it was loaded."""


def carry_tissue_model(within: Within, folder: Path) -> None:
    """Copy it into another model's folder. Ready features may name one that is not on this machine."""
    if last_seen := recall(key_of("tissue model", within.tissue_model)):
        with suppress(PylorusError):
            stored = supplied_tiles_model(Path(last_seen), "tissue model")
            if _digest(stored) == within.tissue_model:
                shutil.copytree(stored.folder, folder / TISSUE_MODEL, copy_function=shutil.copyfile)


def _digest(stored: StoredModel) -> str:
    """The same for every copy of a model, on any machine."""
    state = stored.card.state
    recipe = Recipe.model_validate(state["recipe"]).identity()
    return key_of(tuple(state["classes"]), recipe, stored.weights_checksums())[:16]


def _classifier(stored: StoredModel, options: Mapping[str, Any]) -> TileClassifier:
    """`--encoder` may name its encoder's folder, but is more often meant for another model."""
    own = {name: options[name] for name in ("device", "precision") if name in options}
    with reading_model(stored.folder):
        if "encoder" in options:
            with suppress(PylorusError):
                given = own | {"encoder": options["encoder"]}
                return TileClassifier.load(stored.folder, stored.card.state, given)
        try:
            return TileClassifier.load(stored.folder, stored.card.state, own)
        except PylorusError as error:
            raise PylorusError(
                f"The tissue model in {stored.folder} cannot be loaded. {error} An encoder's "
                "folder is remembered once `pylorus predict` has used it with that model."
            ) from None
