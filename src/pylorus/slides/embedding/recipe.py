"""The recipe that a command's options ask for."""

from collections.abc import Iterable, Mapping
from typing import Any

from pylorus.core.options import within_of
from pylorus.core.recipe import TISSUE_RULE, Recipe, Stain, Tiling
from pylorus.engine.encoders.encoder import load_encoder
from pylorus.slides.inputs import Input
from pylorus.slides.stain import fit_stain


def make_recipe(options: Mapping[str, Any], stain: Stain | None = None) -> Recipe:
    """Without a fitted `stain`, colours are matched to `--stain-reference` or to a standard."""
    sizes = {"size_um": options.get("tile_um"), "size_px": options.get("tile_px")}
    sizes = {name: size for name, size in sizes.items() if size is not None}
    Tiling.parse(sizes, "--tile-um or --tile-px")  # before any download
    stain = stain or stain_for(options)
    encoder = load_encoder(options.get("encoder"))
    usual = {"size_um": encoder.entry.tile_um, "size_px": encoder.tile_px}
    return Recipe(
        tiling=Tiling.model_validate(usual | sizes),
        tissue_rule=TISSUE_RULE,
        stain=stain,
        encoder=encoder.name,
        weights=encoder.weights,
        pooling=encoder.entry.pooling,
        within=within_of(options),
    )


def stain_for(options: Mapping[str, Any], training: Iterable[Input] = ()) -> Stain:
    """Matched to `--stain-reference`, else to the `training` inputs, else to a standard."""
    return fit_stain(
        options.get("stain", "none"),
        list(training),
        reference=options.get("stain_reference"),
        fallback_mpp=options.get("mpp"),
    )
