"""Models of format 1 kept their heads in two layouts: one for slides, and one for CT."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pylorus.cohort.covariates import CovariateEncoder
from pylorus.engine.measures import Arrays
from pylorus.learn.model_folder import arrays_under

Layout = tuple[dict[str, Any], dict[str, np.ndarray]]

# Its transformers were MONAI's, whose layers had these names.
_LAYERS = {
    "body.patch_embedding.patch_embeddings": "embed",
    "body.patch_embedding.position_embeddings": "places",
    "body.": "",
    "out_proj": "proj",
    "mlp.linear": "mlp.fc",
}
_BLOCKS = {"slide": ("mean", "spread")}


def from_format_1(state: Mapping[str, Any], arrays: Arrays) -> Layout:
    return _of_slides(state, arrays) if "heads" in state else _of_ct(state["parts"], arrays)


def _of_slides(state: Mapping[str, Any], arrays: Arrays) -> Layout:
    predictors = {}
    if state["features"]:
        predictors["slides"] = {"provenance": state["features"], "optional": False}
    if CovariateEncoder.model_validate(state["covariates"]).columns:
        predictors["covariates"] = state["covariates"]
    moved = {name.replace("novelty/", "slides/"): values for name, values in arrays.items()}
    members = []
    for number, part in enumerate(state["heads"]):
        head = part["head"]
        if head["kind"] == "pooled":
            head = head | {"kind": "linear", "estimator": "ridge", "arcsinh": False}
        elif head["kind"] == "classifier":
            moved[f"{number}/scale"] = 1 / moved.pop(f"{number}/spread")
        members.append(part | {"head": head, "centre": 0})
    offsets = sum(part["weight"] * np.array(part["offsets"]) for part in state["heads"])
    return {"predictors": predictors, "members": members, "offsets": offsets}, moved


def _of_ct(parts: Mapping[str, Any], arrays: Arrays) -> Layout:
    predictors: dict[str, Any] = {}
    members, moved = [], dict[str, np.ndarray]()
    for number, (name, state) in enumerate(parts.items()):
        own = arrays_under(name, arrays)
        moved |= {f"{number}/{_renamed(k)}": v for k, v in own.items() if "cross_attn" not in k}
        head = {"kind": "linear", "estimator": state.get("model", "ridge")}
        head |= {"blocks": _BLOCKS.get(name, [name]), "arcsinh": "tamed" in own}
        if name == "transformer":
            predictors["cubes"], head = {"cube": state["settings"]["cube"]}, {"kind": name} | state
        elif name == "slide":
            predictors["slides"] = {"provenance": state, "optional": True}
        else:
            predictors[name] = {key: value for key, value in state.items() if key != "model"}
        slope, centre = (arrays[f"stack/{key}"][number] for key in ("slopes", "centres"))
        members.append({"head": head, "weight": 1, "slope": slope, "centre": centre})
    return {"predictors": predictors, "members": members, "offsets": arrays["stack/offsets"]}, moved


def _renamed(name: str) -> str:
    for old, new in _LAYERS.items():
        name = name.replace(old, new)
    return name
