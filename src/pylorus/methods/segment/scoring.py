"""A segmenter against what was drawn."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pylorus.methods.segment.examples import LabelledWindows
from pylorus.methods.segment.segmenter import Segmenter, enlarged
from pylorus.methods.segment.truth import UNKNOWN
from pylorus.methods.segment.windows import Plan
from pylorus.slides.opened import OpenInput


class Example(NamedTuple):
    """One window of a held-out input."""

    id: str
    pixels: np.ndarray
    drawn: np.ndarray
    predicted: np.ndarray


def count_pixels(segmenter: Segmenter, each: LabelledWindows) -> np.ndarray:
    """Drawn classes x predicted classes, over the labelled pixels of clean tissue."""
    kinds = len(segmenter.classes)
    counts = np.zeros(kinds**2, np.int64)
    with OpenInput(each.item) as view:
        plan = Plan.of(view, segmenter.window)
        plan = replace(plan, grid=replace(plan.grid, coords=each.coords))
        for (x, y), predicted in segmenter.cells(view, plan):
            square = x * plan.cell, y * plan.cell, plan.cell, plan.cell_px
            drawn = each.truth.paint(*square, segmenter.classes)
            both = (drawn != UNKNOWN) & (predicted != UNKNOWN)
            counts += np.bincount(drawn[both] * kinds + predicted[both], minlength=kinds**2)
    return counts.reshape(kinds, kinds)


def example(segmenter: Segmenter, each: LabelledWindows) -> Example:
    """The window whose classes are the most mixed."""
    x, y = each.coords[np.sqrt(each.shares).sum(1).argmax()].tolist()
    square = x, y, each.span, segmenter.window.size_px
    with each.item.open_slide() as slide:
        pixels = slide.read(*square)
    (logits,) = segmenter.runner.map([pixels])
    predicted = enlarged(logits, len(pixels)).argmax(-1)
    return Example(each.item.id, pixels, each.truth.paint(*square, segmenter.classes), predicted)
