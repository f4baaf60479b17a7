"""Telling a published classifier from a run, and applying it as a `tiles` model."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from pylorus.core.errors import PylorusError
from pylorus.core.options import Options, PathArg
from pylorus.core.recipe import TISSUE_RULE, Recipe
from pylorus.engine.encoders.encoder import is_hub_id, local_name
from pylorus.engine.encoders.hub import CONFIGS, hub_folder
from pylorus.engine.encoders.published import Published, load_published
from pylorus.learn.card_facts import IntendedInput
from pylorus.learn.decision import Decision
from pylorus.learn.linear import Linear
from pylorus.learn.model import Model
from pylorus.learn.model_folder import CARD, PUBLISHED, ModelCard, StoredModel
from pylorus.learn.outcomes import Target
from pylorus.methods.base import Method, Setup

_NOT_ITS_OPTIONS = ("method", "target", "encoder", "tile_px", "stain", "stain_reference")


def is_published(run: PathArg) -> bool:
    """Otherwise it is a folder of our own. A name that is neither is refused."""
    folder = Path(run).expanduser()
    if folder.exists():
        is_ours = (folder / CARD).is_file() or any(folder.glob(f"models/*/{CARD}"))
        return not is_ours and (folder / CONFIGS[0]).is_file()
    # A folder's name may be private, so a likely slip of the hand is not sent to the hub.
    if isinstance(run, str) and is_hub_id(run) and not folder.parent.exists():
        return True
    beside = [each.name for each in folder.parent.glob("*/")]
    close = get_close_matches(folder.name, beside, n=1)
    hint = (
        f"Did you mean {folder.with_name(close[0])}?"
        if close
        else "Give the folder that `pylorus train` wrote, or a published classifier's folder or hub id."
    )
    raise PylorusError(f"There is no folder {run}. {hint}")


def read_published(run: PathArg, given: Mapping[str, Any]) -> Published:
    """From its folder, or else from the hub. `given` holds the user's options."""
    if unusable := [name for name in _NOT_ITS_OPTIONS if given.get(name) is not None]:
        raise PylorusError(
            f"'{unusable[0]}' does not apply to {run}, which is taken to be a published classifier."
        )
    if (folder := Path(run).expanduser().resolve()).exists():
        return load_published(local_name(folder), folder, given.get("tile_um"))
    try:
        folder = hub_folder(str(run))
    except PylorusError as error:
        raise PylorusError(
            f"There is no folder {run}, so it was taken for a hub id. {error}"
        ) from None
    return load_published(str(run), folder, given.get("tile_um"))


def as_tiles_model(published: Published, options: Options) -> tuple[StoredModel, Method, Model]:
    """With the card that `models.json` keeps of it."""
    from pylorus.learn.tiles.backbone import Backbone
    from pylorus.learn.tiles.choosing import AnyTiles
    from pylorus.learn.tiles.classifier import TileClassifier
    from pylorus.methods.tiles import Tiles, TilesModel

    encoder, classes = published.encoder, published.classes
    recipe = Recipe(
        tiling=published.tiling,
        tissue_rule=TISSUE_RULE,
        encoder=encoder.name,
        weights=encoder.weights,
        pooling=encoder.entry.pooling,
    )
    # Its logits pass through. A single one is set against zero, whose softmax is its sigmoid.
    head = Linear(np.eye(len(classes))[-published.outputs :], np.zeros(len(classes)))
    backbone = Backbone(encoder, recipe.tiling.size_px, options, depths=False)
    method: Tiles = Tiles(Setup(options))
    choose = AnyTiles(method.settings.tiles_per_class)
    model = TilesModel(TileClassifier(classes, recipe, backbone, head), "unknown", choose)
    card = ModelCard(
        method=PUBLISHED,
        target=Target(name=published.name, classes=classes),
        intended_input=IntendedInput(kinds=model.inputs, unit="tile"),
        settings={},
        decision=Decision(),
        holds_patient_data=False,
        state={
            "format": published.format,
            "checksum": encoder.checksum,
            "recipe": recipe.model_dump(),
        },
    )
    return StoredModel(encoder.weights_file.parent, card), method, model
