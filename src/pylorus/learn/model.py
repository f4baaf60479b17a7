"""What a fitted model is, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pylorus.engine.store import Need, Store
from pylorus.learn.cases import Cases

if TYPE_CHECKING:
    from pylorus.slides.tile_map import TileMap

#: Columns of scores, wherever a model has a tile budget.
SAMPLING_COLUMNS = ["sampling_error", "tiles_read", "tiles", "could_miss_share"]
#: A column of scores: whether less of a case was read than when its model was validated.
TOO_FEW_TILES = "too_few_tiles"


@dataclass(frozen=True)
class Prediction:
    #: A row per case, in order, with the target's `score_columns`. Other columns go into
    #: predictions.csv: `score_<name>` gets an AUC of its own in the report, `unusual` and
    #: `why_unusual` come from `novelty.flagged`, and `note` says why a score is missing.
    scores: pd.DataFrame
    #: Finer results, such as those of tiles. Validation gathers them over the folds.
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    #: The map of an input, by its id, if it has one. Each is made only when it is written.
    map_of: Callable[[str], TileMap | None] | None = None
    #: By input id: maps of pixels or nuclei, which are too large to return and are already written.
    pictures: Mapping[str, Path] = field(default_factory=dict)


class Model(ABC):
    @property
    def inputs(self) -> tuple[str, ...]:
        """The kinds of file that it reads, best first. Empty for a table of covariates."""
        return ("slide",)

    @property
    def scores_each_input(self) -> bool:
        """Whether `predict` gives a row for each input, however its training cases were grouped."""
        return False

    @property
    def holds_patient_data(self) -> bool:
        """True where the weights are training vectors, as in KNN and kernel SVMs."""
        return False

    def writing_to(self, folder: Path) -> Self:
        """For a model that writes each input's `pictures` itself, into `folder/<id>`."""
        return self

    @abstractmethod
    def needs(self, cases: Cases) -> list[Need]:
        """What `predict` will ask of the store, so that each input can be opened once for all."""

    @abstractmethod
    def predict(self, cases: Cases, store: Store) -> Prediction: ...

    @abstractmethod
    def save(self, folder: Path) -> dict[str, Any]:
        """Write weights into `folder`; return the JSON state that `Method.load` needs with them."""


@dataclass(frozen=True)
class Fit:
    model: Model
    #: Training cases x score columns, each from a model that did not learn from that patient, and
    #: NaN where there is none. Calibration, thresholds and risk groups are fixed on these.
    inner_scores: np.ndarray | None = None
    #: The cases that were held out together to give those scores.
    inner_folds: Sequence[np.ndarray] = ()
    #: Whether the scores are calibrated already. Otherwise the loop calibrates them.
    calibrated: bool = False


def cross_fit[M](
    inner: Sequence[np.ndarray],
    width: int,
    fit: Callable[[np.ndarray], M | None],
    score: Callable[[M, np.ndarray], np.ndarray],
) -> tuple[list[M], np.ndarray]:
    """The models `fit(kept)` that each leave out an inner fold, and each row's `score(model, held)`.

    Where `fit` gives None, for want of some class, the fold's `width` scores are NaN.
    """
    models, scores = [], np.full((len(inner[0]), width), np.nan)
    for held in inner:
        if held.any() and (model := fit(~held)) is not None:
            models.append(model)
            scores[held] = score(model, held)
    return models, scores
