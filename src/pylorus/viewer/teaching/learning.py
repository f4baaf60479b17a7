"""From marked tiles to a map. The scout answers at once, and the encoder corrects it as it reads."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from pylorus.learn.linear import Linear, Scaler
from pylorus.learn.model import cross_fit
from pylorus.learn.tiles.learner import TileLearner
from pylorus.viewer.teaching.slide import TaughtSlide, TaughtTiles

_SUREST = 0.02  # The scout imitates no probability nearer than this to 0 or 1.
_QUICK_EXAMPLES = (
    2000  # of each class, so that a stroke is answered as soon on any number of slides
)
_FOLDS = 5


class Examples(NamedTuple):
    values: np.ndarray
    #: For each tile: `truth`, and its `slide` and `patient`.
    table: pd.DataFrame

    @classmethod
    def of(cls, slides: Sequence[TaughtSlide], kind: str, most: int | None = None) -> Self:
        """The marked tiles whose features of this `kind`, "coarse" or "fine", are known."""
        values, table = [], list[tuple[str, str, str]]()
        for slide in slides:
            for name, rows in slide.tiles.examples.items() if slide.tiles else ():
                known = getattr(slide.tiles, kind)
                if len(rows := known.among(rows[:most])):
                    values.append(known.of(rows))
                    table += [(name, slide.item.id, slide.patient)] * len(rows)
        stacked = np.concatenate(values, dtype=np.float32) if values else np.empty((0, 0))
        return cls(stacked, pd.DataFrame(table, columns=["truth", "slide", "patient"]))

    def classes(self, order: Sequence[str]) -> tuple[str, ...]:
        shown = set(self.table["truth"])
        return tuple(name for name in order if name in shown)

    def labels(self, classes: Sequence[str]) -> np.ndarray:
        return pd.Index(classes).get_indexer(self.table["truth"])


@dataclass(frozen=True)
class Head:
    """The model itself: a `tiles` head on the encoder's features."""

    classes: tuple[str, ...]
    linear: Linear
    #: How many tiles, slides and patients it learnt from, and how it did on held-out patients.
    record: dict[str, Any]

    @classmethod
    def fit(
        cls,
        learner: TileLearner,
        examples: Examples,
        classes: tuple[str, ...],
        unscored: Collection[str],
    ) -> Self:
        """Slides that a model labelled are `unscored`, since agreeing with a model is no accuracy."""
        table, labels = examples.table, examples.labels(classes)
        counts = {
            "tiles": len(table),
            "slides": table["slide"].nunique(),
            "patients": table["patient"].nunique(),
        }
        held_out = _held_out(learner, examples, classes, ~table["slide"].isin(unscored).to_numpy())
        return cls(classes, learner.fit_head(examples.values, labels), counts | held_out)


def _held_out(
    learner: TileLearner, examples: Examples, classes: tuple[str, ...], may_score: np.ndarray
) -> dict[str, Any]:
    """The share of each class's tiles that a head taught without their patient calls rightly.

    Marks that a model made are not learnt from here either: that model may have seen the patient.
    """
    values, labels = examples.values[may_score], examples.labels(classes)[may_score]
    patient = pd.factorize(examples.table["patient"][may_score])[0]

    def fit(kept: np.ndarray) -> Linear | None:
        has_all = len(set(labels[kept])) == len(classes)
        return learner.fit_head(values[kept], labels[kept]) if has_all else None

    folds = [patient % _FOLDS == fold for fold in range(_FOLDS)]
    _, logits = cross_fit(folds, len(classes), fit, lambda head, held: head(values[held]))
    scored = np.isfinite(logits).all(axis=1)
    right = pd.Series(logits.argmax(axis=1) == labels)[scored].groupby(labels[scored]).mean()
    return {
        "held_out_patients": len(set(patient[scored])),
        "held_out_correct": {classes[label]: float(share) for label, share in right.items()},
    }


@dataclass(frozen=True)
class Estimate:
    classes: tuple[str, ...]
    scout: Linear
    head: Head | None

    @classmethod
    def fit(
        cls,
        slides: Sequence[TaughtSlide],
        shown: TaughtSlide,
        order: Sequence[str],
        head: Head | None,
    ) -> Self | None:
        """None until two classes are marked. The scout learns the marks, and imitates the head."""
        from sklearn.linear_model import Ridge

        others = [
            each for each in slides if each is not shown and each.tiles and each.tiles.examples
        ]
        quota = max(10, _QUICK_EXAMPLES // max(1, len(others)))
        parts = [Examples.of([shown], "coarse"), Examples.of(others, "coarse", quota)]
        if not (parts := [each for each in parts if len(each.values)]):
            return None
        examples = Examples(
            np.concatenate([p.values for p in parts]), pd.concat(p.table for p in parts)
        )
        if len(classes := examples.classes(order)) < 2:
            return None
        labels, values = examples.labels(classes), examples.values
        chances = np.eye(len(classes))[labels]
        weights = len(labels) / len(classes) / np.bincount(labels)[labels]
        head = head if head and head.classes == classes else None
        if head and (tiles := shown.tiles):
            fine = tiles.fine
            rows = tiles.coarse.among(fine.rows[pd.isna(tiles.truth[fine.rows])])
            if len(rows):
                values = np.r_[values, tiles.coarse.of(rows)]
                chances = np.r_[chances, softmax(head.linear(fine.of(rows)), axis=1)]
                weights = np.r_[weights, np.ones(len(rows))]
        scaler = Scaler.fit(values, floor=0.1)
        ridge = Ridge(10 + 0.01 * len(values)).fit(
            scaler(values), np.log(chances + _SUREST), weights
        )
        return cls(
            classes, Linear(ridge.coef_.T.astype(np.float32), ridge.intercept_).after(scaler), head
        )

    def chances(self, tiles: TaughtTiles) -> np.ndarray:
        """Tiles x classes, and NaN for a tile that is not yet read. A marked tile is as marked."""
        chances, coarse, fine = (
            np.full((len(tiles.grid), len(self.classes)), np.nan),
            tiles.coarse,
            tiles.fine,
        )
        for known, linear in ((coarse, self.scout), (fine, self.head and self.head.linear)):
            if linear and len(known.rows):
                scores = known.values.astype(np.float32, copy=False) @ linear.weights.astype(
                    np.float32
                )
                chances[known.rows] = softmax(
                    scores[known.places[known.rows]] + linear.offsets, axis=1
                )
        marked = pd.Index(self.classes).get_indexer(tiles.truth)
        chances[marked >= 0] = np.eye(len(self.classes))[marked[marked >= 0]]
        return chances
