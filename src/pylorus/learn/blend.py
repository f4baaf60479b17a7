"""Several models of one target, each with its own encoder, whose linear scores are averaged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pylorus.engine.store import Need, Store
from pylorus.learn.cases import Cases
from pylorus.learn.model import SAMPLING_COLUMNS, TOO_FEW_TILES, Model, Prediction
from pylorus.learn.model_folder import StoredModel
from pylorus.learn.novelty import flagged
from pylorus.learn.outcomes import Outcome

BLEND = "blend"


@dataclass(frozen=True)
class Blend(Model):
    """Its parts are calibrated, so one that knows little also counts for little."""

    outcome: Outcome
    parts: Sequence[Model]

    @property
    def inputs(self) -> tuple[str, ...]:
        """One file of features cannot serve two encoders."""
        return tuple(kind for kind in self.parts[0].inputs if kind != "features")

    @property
    def holds_patient_data(self) -> bool:
        return any(part.holds_patient_data for part in self.parts)

    def needs(self, cases: Cases) -> list[Need]:
        return [need for part in self.parts for need in part.needs(cases)]

    def blended(self, reported: Sequence[Any]) -> np.ndarray:
        linear = [self.outcome.linear(np.asarray(each, float)) for each in reported]
        return self.outcome.reported(np.mean(linear, axis=0))

    def predict(self, cases: Cases, store: Store) -> Prediction:
        """A doubt of any part is a doubt of the blend."""
        tables = [part.predict(cases, store).scores for part in self.parts]
        columns, together = self.outcome.score_columns, pd.concat(tables)
        table = pd.DataFrame(self.blended([each[columns] for each in tables]), columns=columns)
        sampling = together.filter(items=SAMPLING_COLUMNS).groupby(level=0).max()
        table[sampling.columns] = sampling
        if TOO_FEW_TILES in together:
            table[TOO_FEW_TILES] = together[TOO_FEW_TILES].eq(True).groupby(level=0).any()
        return Prediction(
            flagged(table, together["why_unusual"].groupby(level=0).first().fillna(""))
        )

    def save(self, folder: Path) -> dict[str, Any]:
        return {"parts": [part.save(folder / str(n)) for n, part in enumerate(self.parts)]}


def load_blend(stored: StoredModel, load: Callable[[StoredModel], Model]) -> Blend:
    folder, card, _ = stored
    parts = [
        load(StoredModel(folder / str(number), card.model_copy(update={"state": state})))
        for number, state in enumerate(card.state["parts"])
    ]
    return Blend(card.target.outcome, parts)
