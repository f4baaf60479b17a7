"""Scoring a case of which only some tiles were encoded, and the error that this leaves."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from pylorus.learn.bags.bag import Bag
from pylorus.learn.cases import Cases
from pylorus.learn.ensemble.evidence import Evidence
from pylorus.learn.model import TOO_FEW_TILES
from pylorus.slides.features import Features
from pylorus.stats.survey import half_samples, largest_missed_share, spread_order

if TYPE_CHECKING:
    from pylorus.learn.ensemble.model import Ensemble
    from pylorus.learn.scout.second_look import Looked

_HALVES = 12
# Student's t on that many halves is 2.2, which covered only 94% where few tiles carry the signal.
_ERRORS = 2.4
# Halves cannot show a rare, telling tile that the scout passed over. This much covered 95% in trials.
_SCOUTED_ERRORS = 3.5


class Rescored(NamedTuple):
    scores: np.ndarray
    #: Rows that vary about `scores` as much as those vary about the scores from all tiles.
    halves: np.ndarray
    margin: float
    tiles_read: int
    #: The share of the case's tissue that a focus may take, and yet escape its slide's even sample.
    could_miss: float
    too_few: bool


class _Sample(NamedTuple):
    """The encoded tiles of one slide, and how many of its tiles each stands for."""

    #: Tiles that are alike lie together in the order of this.
    likeness: np.ndarray
    values: np.ndarray
    weights: np.ndarray


def score_samples(
    model: Ensemble, read: Sequence[tuple[Features, Looked | None]], evidence: Evidence, row: int
) -> Rescored:
    """From each of a case's files, with what the scout added to it."""
    samples = [_sample(model, *each) for each in read]
    random, outcome = np.random.default_rng(0), model.target.outcome
    tiles = np.concatenate([each.values for each in samples])
    weights = np.concatenate([each.weights for each in samples])
    halves = np.hstack([_halved(each, random) for each in samples])
    bags = [Bag.to_score(tiles[own > 0], own[own > 0]) for own in (weights, *halves)]
    whole, *halved = model.linear(evidence.with_bags(row, bags))
    unread = max(0, 1 - len(weights) / weights.sum())
    scores = outcome.reported(whole + np.sqrt(unread) * (np.array([whole, *halved]) - whole))
    too_few = any(_is_less_than_validated(model, *each) for each in read)
    errors = _SCOUTED_ERRORS if any(look for _, look in read) else _ERRORS
    margin = float(outcome.reach(scores[0], scores[1:], errors).max())
    sizes = [
        (len(file.values), round(file.weights.sum())) for file, look in read if not is_whole(look)
    ]
    missed = max((largest_missed_share(*pair) * pair[1] for pair in sizes), default=0)
    return Rescored(scores[0], scores[1:], margin, len(weights), missed / weights.sum(), too_few)


def is_whole(look: Looked | None) -> bool:
    """Whether the scout's tiles were all that the sample had left."""
    return look is not None and len(look.rows) == len(look.coords)


def with_samples(
    table: pd.DataFrame,
    rescored: Mapping[int, Rescored],
    evidence: Evidence,
    cases: Cases,
    has_budget: bool,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table with those cases' scores and what was read of each case; and the halves' scores."""
    outcome, names = cases.target.outcome, cases.table["id"].tolist()
    halves = pd.DataFrame(
        [
            (names[row], *pair)
            for row, each in rescored.items()
            for pair in zip(range(_HALVES), *each.halves.T, strict=True)
        ],
        columns=["id", "half", *outcome.score_columns],
    )
    halves = halves.astype(dict.fromkeys(outcome.score_columns, float))
    if not (rescored or has_budget):
        return table, halves
    tiles = [round(bag.weights.sum()) for bag in evidence.bags]
    table = table.assign(sampling_error=0.0, tiles_read=tiles, tiles=tiles, could_miss_share=0.0)
    for row, each in rescored.items():
        table.loc[row, outcome.score_columns] = each.scores
        table.loc[row, "sampling_error"] = each.margin
        table.loc[row, "tiles_read"] = each.tiles_read
        table.loc[row, "could_miss_share"] = each.could_miss
    if too_few := [row for row, each in rescored.items() if each.too_few]:
        table[TOO_FEW_TILES] = table.index.isin(too_few)
    return table, halves


def _sample(model: Ensemble, file: Features, look: Looked | None) -> _Sample:
    """Tiles are alike by the scout's estimate, or else by lying near each other."""
    if look:
        return _Sample(
            model.tile_scorer.suspicion(look.estimate)[look.rows], look.values, look.weights
        )
    if file.coords is None or not file.is_sample:
        return _Sample(np.arange(len(file.values)), file.values, file.weights)
    return _Sample(
        spread_order(file.coords, np.random.default_rng(0))[1], file.values, file.weights
    )


def _halved(sample: _Sample, random: np.random.Generator) -> np.ndarray:
    """Weights with one of every two like tiles, counted twice.

    A tile that stands only for itself brings no error, and is in every half.
    """
    halves = np.tile(sample.weights, (_HALVES, 1))
    if len(drawn := np.flatnonzero(sample.weights > 1)) < 2:
        return halves
    kept = drawn[half_samples(sample.likeness[drawn], _HALVES, random)]
    halves[:, drawn] = 0
    np.put_along_axis(halves, kept, 2 * sample.weights[kept], axis=1)
    return halves


def _is_less_than_validated(model: Ensemble, file: Features, look: Looked | None) -> bool:
    assert model.slides and model.slides.provenance
    provenance, used = model.slides.provenance, file.origin.recipe
    if is_whole(look) or not (file.is_sample and used and used.tiles):
        return False
    validated = provenance.sampled and provenance.origin.recipe and provenance.origin.recipe.tiles
    lacks_its_scout = bool(model.scout and model.scout.guess and not look)
    return lacks_its_scout or not validated or used.tiles < validated
