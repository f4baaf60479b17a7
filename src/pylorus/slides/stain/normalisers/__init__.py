"""One file per normaliser, named after it. Each has the members of `Normaliser`."""

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pylorus.slides.inputs import Input
    from pylorus.slides.reader import Slide

type Pixels = NDArray[np.uint8]
type Reference = dict[str, tuple[float, ...]]
type Convert = Callable[[Pixels], Pixels]
#: The pass over every pixel, which `on_device` may put off.
type Apply = Callable[..., Pixels]
type StainExample = "Pixels | str | PathLike[str] | Input"


class Normaliser(Protocol):
    # The reference when there is nothing to fit to. None marks a trained network, with no `fit`.
    STANDARD: Reference | None

    def fit(self, source: Slide | Pixels) -> Reference | None:
        """The numbers that describe one slide or image; None if it lacks tissue or a stain."""

    def prepare(self, reference: Reference, slide: Slide | None) -> Convert:
        """Do what is needed once per slide, and return what is done to each tile."""
