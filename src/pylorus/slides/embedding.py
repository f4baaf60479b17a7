"""From slides and images to feature files, through the cache that all commands share."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pylorus.cohort.inputs import input_files
from pylorus.core.recipe import TISSUE_RULE, Recipe, Stain, Tiling
from pylorus.core.result import Exclusion
from pylorus.engine.encoders import load_encoder
from pylorus.engine.jobs import run_jobs
from pylorus.slides.embedding_cache import cache_path, find_features
from pylorus.slides.embedding_encode import Embedder
from pylorus.slides.embedding_input import Input, open_input
from pylorus.slides.stain import fit_stain

if TYPE_CHECKING:
    import pandas as pd

PIXEL_KINDS = ("slide", "image")


def make_recipe(options: Mapping[str, Any], training: "pd.DataFrame | None" = None) -> Recipe:
    """The recipe that the options ask for.

    Stains are matched to `--stain-reference`, else to the `training` rows, else to a standard.
    """
    sizes = {"size_um": options.get("tile_um"), "size_px": options.get("tile_px")}
    sizes = {name: size for name, size in sizes.items() if size is not None}
    Tiling.parse(sizes, "--tile-um or --tile-px")  # before any download
    inputs = [] if training is None else pixel_inputs(training, options).values()
    stain = fit_stain(
        options.get("stain", "none"),
        [(item.path, item.mpp) if item.kind == "slide" else item.path for item in inputs],
        reference=options.get("stain_reference"),
        fallback_mpp=options.get("mpp"),
    )
    encoder = load_encoder(options.get("encoder"))
    usual = {"size_um": encoder.entry.tile_um, "size_px": encoder.tile_px}
    return Recipe(
        tiling=Tiling.model_validate(usual | sizes),
        tissue_rule=TISSUE_RULE,
        stain=stain,
        encoder=encoder.name,
        weights=encoder.weights,
        pooling=encoder.entry.pooling,
    )


def embed_rows(
    rows: "pd.DataFrame", recipe: Recipe, options: Mapping[str, Any]
) -> tuple[dict[str, Path], list[Exclusion]]:
    """A feature file for each `slide` or `image` row, by id, and the rows that failed.

    Of the options, `mpp`, `device` and `precision` apply, and `encoder` may say where the
    recipe's own weights now are.
    """
    files, failures = embed_variants(rows, recipe, [recipe.stain], options)
    return {name: paths[0] for name, paths in files.items()}, failures


def embed_variants(
    rows: "pd.DataFrame", recipe: Recipe, stains: Sequence[Stain], options: Mapping[str, Any]
) -> tuple[dict[str, list[Path]], list[Exclusion]]:
    """As `embed_rows`, with a file for each stain. Every tile is still decoded only once."""
    recipes = [recipe.model_copy(update={"stain": stain}) for stain in stains]
    embedder = Embedder.of(recipe, options)
    work, items = partial(_through_cache, embedder, recipes), pixel_inputs(rows, options)
    return run_jobs(work, items, "Embedding", network=True, memory=embedder.memory)


def pixel_inputs(rows: "pd.DataFrame", options: Mapping[str, Any]) -> dict[str, Input]:
    given = rows.reindex(columns=["id", "mpp", "artefacts", "annotation", "region"]).astype(object)
    cells = given.where(given.notna(), None).itertuples(index=False)
    inputs = {}
    for row, (kind, path) in zip(cells, input_files(rows, PIXEL_KINDS), strict=True):
        mask = Path(row.artefacts) if row.artefacts else None
        core = (Path(row.annotation), row.region) if row.annotation and row.region else None
        inputs[row.id] = Input(row.id, kind, Path(path), row.mpp, options.get("mpp"), mask, core)
    return inputs


def _through_cache(embedder: Embedder, recipes: Sequence[Recipe], item: Input) -> list[Path]:
    with open_input(item) as opened:
        keys = [embedder.key(opened, recipe) for recipe in recipes]
        found = [find_features(key) for key in keys]
        missing = {
            cache_path(key): recipe
            for key, recipe, path in zip(keys, recipes, found, strict=True)
            if path is None
        }
        if missing:
            embedder.write(opened, missing)
    return [path or cache_path(key) for key, path in zip(keys, found, strict=True)]
