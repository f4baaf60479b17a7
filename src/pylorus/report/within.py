"""How reports say that only one class of tissue was read."""

from pylorus.core.recipe import Within


def how_restricted(within: Within) -> str:
    source = (
        f"mapped by a tile classifier that had been trained beforehand (tissue model {within.model_id})"
        if within.tissue_model
        else "outlined in each slide's annotations"
    )
    return f"Analysis was restricted to tissue of the class '{within.name}', as {source}."
