"""One method with each of several encoders, as a single model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pylorus.engine.store import Need, Store
from pylorus.learn.blend import BLEND, Blend, load_blend
from pylorus.learn.cases import Cases
from pylorus.learn.model import Fit, Model
from pylorus.learn.model_folder import StoredModel
from pylorus.learn.validation import Validation
from pylorus.methods.base import Account, Method


class Blended(Method[Any]):
    """It bears the name and the settings of its parts, and is loaded through their method."""

    parts: Sequence[Method]

    def __init__(self, parts: Sequence[Method]) -> None:
        first = parts[0]
        setup = replace(first.setup, variant=BLEND)
        vars(self).update(parts=parts, name=first.name, settings=first.settings, setup=setup)

    def needs(self, training: Cases, cases: Cases, store: Store) -> list[Need]:
        return [need for part in self.parts for need in part.needs(training, cases, store)]

    def fit(self, cases: Cases, store: Store) -> Fit:
        fits = [part.fit(cases, store) for part in self.parts]
        model = Blend(cases.target.outcome, [fit.model for fit in fits])
        return Fit(model, model.blended([fit.inner_scores for fit in fits]), fits[0].inner_folds)

    def account(self, model: Blend, validation: Validation, store: Store) -> Account:
        return Account(
            f"The models of the {len(self.parts)} encoders shared their folds. Their blend was the "
            "unweighted mean of their linear scores."
        )

    def load(self, stored: StoredModel) -> Model:
        return load_blend(stored, self.parts[0].load)
