"""One trained model under other stain normalisers. No weight changes."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path

import pandas as pd

from pylorus.core.errors import PylorusError, unknown
from pylorus.core.options import Names, Options, PathArg, split_names
from pylorus.core.recipe import Stain
from pylorus.learn.model_folder import ModelCard, StoredModel, recipe_records
from pylorus.report.external.comparison import OWN_REFERENCE
from pylorus.results.trained_on import training_inputs
from pylorus.slides.inputs import PIXEL_KINDS, Input, pixel_inputs
from pylorus.slides.stain import fit_stain, is_trained, stain_methods, suits


def refuse_ready_features(rows: pd.DataFrame) -> None:
    if "features" in rows:
        raise PylorusError(
            "--stain applies to slides, and this cohort has ready features. Drop the option, or "
            "drop the 'features' column."
        )


def under_each_stain(
    chosen: Sequence[StoredModel], stains: Names, reference: PathArg | None, options: Options
) -> list[tuple[StoredModel, StoredModel, str]]:
    """Each model, the same under one normaliser, and what that normaliser matches."""
    for name in (names := split_names(stains)) or [""]:
        if name not in stain_methods():
            raise unknown("stain normaliser", name, stain_methods())
    if len({(each.card.target.name, each.card.title) for each in chosen}) < len(chosen):
        raise PylorusError(
            "This run was trained in several stains, and --stain tries one trained model under "
            "each. Give one of the folders in its 'models' folder."
        )

    @cache
    def fitted(name: str, training: tuple[Input, ...]) -> tuple[Stain, str]:
        mpp = options.get("mpp")
        if name == "none":
            return Stain(), "none"
        if is_trained(name) or (reference is not None and suits(name, reference)):
            stain = fit_stain(name, reference=reference, fallback_mpp=mpp)
            return stain, f"{Path(reference or '').name}, from --stain-reference"
        if training:
            return fit_stain(name, training, fallback_mpp=mpp), "fitted now to the training images"
        return fit_stain(name), "a built-in standard, since the training images were not found"

    variants = []
    for each in chosen:
        own, training = _own_stain(each.card), _training_images(each, options)
        for name in sorted(names, key=own.method.__ne__):  # Its own leads the report.
            is_own = name == own.method and not (is_trained(name) and reference)
            stain, matched = (own, OWN_REFERENCE) if is_own else fitted(name, training)
            variants.append((each, each._replace(card=_restained(each.card, own, stain)), matched))
    beside = [variant for _, variant, _ in variants]
    return [(each, variant._replace(beside=beside), text) for each, variant, text in variants]


def _own_stain(card: ModelCard) -> Stain:
    """A supplied gate may have another, which it keeps."""
    if not (stains := [recipe.stain for recipe in card.recipes]):
        raise PylorusError(
            f"This '{card.method}' model reads no slides through a stain normaliser: drop --stain."
        )
    return next((stain for stain in stains[::-1] if stain.method == card.stain), stains[-1])


def _restained(card: ModelCard, own: Stain, stain: Stain) -> ModelCard:
    state = deepcopy(card.state)
    for recipe in recipe_records(state):
        if Stain.model_validate(recipe.get("stain", {})) == own:
            recipe["stain"] = stain.model_dump()
    return card.model_copy(update={"state": state, "stain": stain.method})


def _training_images(model: StoredModel, options: Options) -> tuple[Input, ...]:
    """Those that are still where they were. The new cohort never shapes its own reference."""
    rows = training_inputs(model.folder, model.card.target.name)
    if (kind := next((kind for kind in PIXEL_KINDS if kind in rows), None)) is None:
        return ()
    rows = rows[[bool(path) and Path(path).exists() for path in rows[kind]]]
    scales = rows.reindex(columns=["mpp", "fallback_mpp"]).astype(float).bfill(axis=1)["mpp"]
    rows = rows[["id", "patient"]].assign(mpp=scales, **{kind: rows[kind].map(Path)})
    return tuple(pixel_inputs(rows, {"mpp": options.get("mpp")}).values())
