"""The models that `validate` tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pylorus.core.errors import PylorusError
from pylorus.core.options import Names, Options, PathArg
from pylorus.learn.model import Model
from pylorus.learn.model_folder import StoredModel, model_name
from pylorus.learn.outcomes import Target
from pylorus.methods.base import Method, load_model
from pylorus.results.development import Development, place_in_run
from pylorus.workflows.predict.choosing import choose_models
from pylorus.workflows.validate.stains import under_each_stain


@dataclass(frozen=True)
class FrozenModel:
    stored: StoredModel
    method: Method
    model: Model
    development: Development
    #: Its name in the report. The stain is named only where a target's stains differ.
    label: str
    #: With `--stain`: what its normaliser matched, in words.
    reference: str = ""

    @property
    def target(self) -> Target:
        return self.stored.card.target

    @property
    def name(self) -> str:
        return model_name(self.target.name, self.stored.card.title, self.stored.card.stain)


def in_the_runs_order(run: Path, methods: Names | None, targets: Names | None) -> list[StoredModel]:
    """So that the model which led the run's report leads this one."""
    return sorted(choose_models(run, methods, targets), key=place_in_run)


def frozen_models(
    chosen: Sequence[StoredModel], stains: Names | None, reference: PathArg | None, options: Options
) -> list[FrozenModel]:
    if stains is None and reference is not None:
        raise PylorusError("--stain-reference needs --stain to say which normaliser to use.")
    variants = (
        [(each, each, "") for each in chosen]
        if stains is None
        else under_each_stain(chosen, stains, reference, options)
    )
    models = []
    for original, variant, matched in variants:
        card, development = variant.card, Development.of(original)
        used = {each.card.stain for _, each, _ in variants if each.card.target == card.target}
        label = f"{card.title} / {card.stain}" if len(used) > 1 else card.title
        models.append(
            FrozenModel(variant, *load_model(variant, options), development, label, matched)
        )
    return models
