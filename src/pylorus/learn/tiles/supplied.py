"""A `tiles` model that the user supplies, to sort a slide's tissue for some other work."""

from pathlib import Path

from pylorus.core.errors import PylorusError
from pylorus.learn.model_folder import StoredModel, stored_models


def supplied_tiles_model(path: Path, role: str) -> StoredModel:
    """`role` is what messages call it."""
    if len(found := stored_models(path, "tiles")) != 1:
        raise PylorusError(
            f"The {role} must be one `tiles` model, and {path} holds {len(found)}: name its folder."
        )
    if within := found[0].card.within:
        raise PylorusError(
            f"The {role} in {path} learnt only from {within}, so it cannot map all of a slide."
        )
    if not found[0].card.state.get("scaled", True):
        raise PylorusError(
            f"The {role} in {path} learnt from images of unknown scale, so it cannot tile slides. "
            "Train it again with --mpp."
        )
    return found[0]
