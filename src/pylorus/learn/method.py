"""What the validation loop asks of a method. Methods extend `methods.base.Method`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pylorus.learn.cases import Cases


class Model(ABC):
    #: True where the weights are training vectors, as in KNN and kernel SVMs.
    holds_patient_data: bool = False

    @abstractmethod
    def predict(self, cases: Cases) -> pd.DataFrame:
        """A row per case, in order, with the target's `score_columns`.

        Other columns go into predictions.csv: `score_<name>` gets an AUC of its own in the report,
        `unusual` and `why_unusual` come from `novelty.flagged`, and `note` says why a score is missing.
        """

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
    #: Whether the scores are probabilities already. Otherwise the loop calibrates them.
    calibrated: bool = False


class Learner(ABC):
    @abstractmethod
    def fit(self, cases: Cases) -> Fit:
        """Everything that is fitted or chosen is so here, where only training patients are seen."""

    def held_out(self, model: Model, cases: Cases) -> pd.DataFrame:
        """Score unseen cases. A method for `regions` adds each case's counts against its mask."""
        return model.predict(cases.unlabelled())

    def appearance(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        """A few numbers on what each input looks like, by id, to know one unlike the rest.

        Empty where the model watches its own inputs.
        """
        return {}


def cross_fit(
    truth: np.ndarray, inner: Sequence[np.ndarray], score: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Rows x classes: `score(held)` for each inner fold, from a fit to the other rows.

    A fold that holds every example of some class cannot be scored, and gets NaN.
    """
    classes = len(np.unique(truth))
    scores = np.full((len(truth), classes), np.nan)
    for held in inner:
        if held.any() and len(np.unique(truth[~held])) == classes:
            scores[held] = score(held)
    return scores
