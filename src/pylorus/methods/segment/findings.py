"""How well pixels were segmented: Dice and recall by class, and examples."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pylorus.methods.segment.scoring import Example
from pylorus.report import style
from pylorus.report.maps import BACKGROUND_CLASS, colours_on_background
from pylorus.report.models import Design
from pylorus.report.page import Block, Findings, Plot, Section, Table
from pylorus.report.wording import count, interval, number, percent
from pylorus.stats.dice import overlap_scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COUNTS = ("agreed", "drawn", "predicted")  # in predictions.csv, as <count>_px_<class>
_HEADINGS = {
    "dice": "Dice",
    "mean_dice": "Mean Dice per input",
    "recall": "Recall",
    "precision": "Precision",
}


def segmentation_findings(
    rows: pd.DataFrame,
    design: Design,
    classes: Sequence[str],
    examples: Sequence[tuple[float, Example]],
    seed: int,
) -> Findings:
    """`examples` are the worst, a middling and the best input, each after its `dice`."""
    patients, table = rows["patient"].to_numpy(), []
    metrics: dict[str, dict[str, Any]] = {}
    total = rows[[f"drawn_px_{name}" for name in classes]].to_numpy().sum()
    for name in classes:
        agreed, drawn, predicted = (rows[f"{kind}_px_{name}"].to_numpy() for kind in COUNTS)
        scores = overlap_scores(patients, agreed, drawn, predicted, seed)
        share, having = drawn.sum() / max(total, 1), len(set(patients[drawn > 0]))
        trivial = 2 * share / (1 + share)
        metrics[name] = scores | {"patients": having, "dice_of_marking_everything": trivial}
        table.append(
            {"Class": name, "Patients": having, "Pixels": percent(share)}
            | {heading: scores[key] for key, heading in _HEADINGS.items()}
            | {"Dice of marking everything": number(trivial)}
        )
    opening = design.phrase.format(count(len(set(patients)), "patient"))
    caption = (
        f"{opening}. Dice, recall and precision pool all labelled pixels; unannotated pixels, and "
        "a slide's glass and artefacts, are not counted. Intervals are 95%, from resampling patients."
    )
    blocks: list[Block] = [Table(pd.DataFrame(table), caption)]
    if examples:
        caption = "The worst, a middling and the best input: one window of each."
        blocks.append(Plot(f"segment-{design.key}", _examples(examples, classes), caption))
    dice = (f"{k} {interval(v['dice'])}" for k, v in metrics.items() if k != BACKGROUND_CLASS)
    return Findings(
        [Section(f"Segmentation: {design.label}", blocks)],
        {"targets": {"regions": {design.key: {"classes": metrics}}}},
        f"{opening}, Dice was: {'; '.join(dice)}.",
    )


def _examples(examples: Sequence[tuple[float, Example]], classes: Sequence[str]) -> Figure:
    from matplotlib.patches import Patch

    colours = colours_on_background(classes)
    palette = np.array([[*bytes.fromhex(code[1:]), 150] for code in colours.values()] + [[0] * 4])
    with style.new_figure(style.FULL, 2.1 * len(examples) + 0.3) as figure:
        grid = figure.subplots(len(examples), 3, squeeze=False)
        for (plain, *overlaid), (dice, each) in zip(grid, examples, strict=True):
            plain.imshow(each.pixels)
            plain.set_ylabel(f"{style.short(each.id, 24)}\nDice {number(dice)}")
            for axes, labels in zip(overlaid, (each.drawn, each.predicted), strict=True):
                axes.imshow(each.pixels.mean(2), cmap="gray", vmin=0, vmax=255)
                axes.imshow(palette[labels].astype(np.uint8), interpolation="nearest")
        for axes in grid.flat:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for axes, title in zip(grid[0], ("H&E", "Drawn", "Predicted"), strict=True):
            axes.set_title(title)
        patches = [Patch(color=colour) for colour in colours.values()]
        figure.legend(
            patches, [style.short(name, 18) for name in classes], loc="outside right upper"
        )
    return figure
