"""`--within`: keeping one class of a slide's tissue, as its annotation gives it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pylorus.core.errors import InputError, PylorusError, listing
from pylorus.core.recipe import Within
from pylorus.slides.annotations import Region, read_annotations
from pylorus.slides.annotations.regions import IGNORE
from pylorus.slides.quality.marks import Mark
from pylorus.slides.reader import Slide
from pylorus.slides.tissue import Tissue, TissueMarks
from pylorus.slides.tissue_classes import TissueClasses, class_key, is_of_class

if TYPE_CHECKING:
    from pylorus.slides.inputs import Input

HOW_TO_ANNOTATE = (
    "Name each slide's file in an 'annotation' column, or pass a tissue model with --tissue."
)


@dataclass(frozen=True)
class Restriction:
    """It travels in a command's options, from which every `Input` takes it."""

    within: Within

    @property
    def key(self) -> str:
        """For the fingerprint of each input."""
        return self.within.digest()

    def classes(self, item: Input, slide: Slide, tissue: TissueMarks) -> TissueClasses:
        """Of all the slide's `tissue`."""
        return TissueClasses.drawn(_regions(item, slide), tissue.solid, slide)

    def apply(self, item: Input, slide: Slide, tissue: Tissue) -> Tissue:
        classes = self.classes(item, slide, tissue)
        if not (inside := classes.mask(self.within.name)).any():
            raise InputError(
                f"{slide.path.name} has no clean tissue of {self.within}. Its classes are: "
                f"{listing(classes.areas_mm2()) or 'none'}."
            )
        marks = np.where(tissue.mask & ~inside, np.uint8(Mark.OTHER_CLASS), tissue.marks)
        return replace(tissue, marks=marks)

    def require_class(self, items: Iterable[Input]) -> None:
        """Refuse a class that no input has, which is likelier mistyped than absent."""
        found: set[str] = set()
        if not (annotated := [item for item in items if item.annotation]):
            raise PylorusError(
                f"No slide has an annotation to show where '{self.within.name}' is. {HOW_TO_ANNOTATE}"
            )
        for item in annotated:
            # One that cannot be read is reported when its turn comes.
            with suppress(InputError), item.open_slide() as slide:
                found |= {region.label for region in _regions(item, slide) if region.shape.area}
            if any(is_of_class(name, self.within.name) for name in found - {IGNORE}):
                return
        if found:
            raise no_such_class(self.within.name, "The annotations have", found - {IGNORE})


def no_such_class(name: str, whose: str, classes: Iterable[str]) -> PylorusError:
    names = listing(sorted(classes, key=class_key), 30) or "none"
    return PylorusError(f"{whose} no class '{name}'. The classes are: {names}.")


def _regions(item: Input, slide: Slide) -> list[Region]:
    if item.annotation is None:
        raise InputError(f"{item.path.name} has no annotation. {HOW_TO_ANNOTATE}")
    return read_annotations(item.annotation, slide, region=item.region)
