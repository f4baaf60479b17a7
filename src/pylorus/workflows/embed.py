"""Slides to tile features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Unpack

import pandas as pd

from pylorus.cohort.inputs import read_inputs
from pylorus.cohort.shards import Shard
from pylorus.core.errors import PylorusError, listing
from pylorus.core.files import write_csv
from pylorus.core.options import PathArg, SlideOptions, TableArg, refuse_unknown
from pylorus.core.progress import note
from pylorus.core.recipe import Recipe, tile_budget
from pylorus.core.result import Result, write_excluded
from pylorus.engine.jobs import clustered, run_jobs
from pylorus.slides.embedding.embedder import Embedder
from pylorus.slides.embedding.folder import FeatureFolder
from pylorus.slides.embedding.index import FeatureIndex, request_for
from pylorus.slides.embedding.recipe import make_recipe
from pylorus.slides.inputs import PIXEL_KINDS, pixel_inputs
from pylorus.workflows.within import require_class, restricted, with_annotations


@dataclass(frozen=True, kw_only=True, repr=False)
class EmbedResult(Result):
    files: dict[str, Path]  # by id
    quality: pd.DataFrame  # a row for each of those files
    recipe: Recipe


@clustered
def embed(
    inputs: TableArg | Sequence[TableArg],
    output: PathArg = "pylorus-embed",
    *,
    tiles: int | str = "all",
    within: str | None = None,
    tissue: PathArg | Result | None = None,
    shard: str | None = None,
    **options: Unpack[SlideOptions],
) -> EmbedResult:
    """Write `<output>/<id>.h5` for each slide or image. A rerun skips those that are finished.

    With a number of `tiles`, only an even sample of that many is encoded of each slide.
    `within` names the one class of tissue to read. It is found by each slide's annotation, or by
    the map of `tissue`, a run of `train(method="tiles")`.
    """
    start = monotonic()
    refuse_unknown(options, SlideOptions)
    budget = tile_budget({"tiles": tiles})
    part, folder = Shard.parse(shard), FeatureFolder(Path(output).expanduser())
    tables = part.within(folder.path)
    _refuse_other_results(folder.path)
    options = restricted(options, within, tissue)
    cohort = with_annotations(read_inputs(inputs, options, PIXEL_KINDS), inputs, options)
    require_class(cohort.rows, options)
    cohort = part.of(cohort)
    items, recipe = pixel_inputs(cohort.rows, options), make_recipe(options).with_tiles(budget)
    embedder = Embedder.of(recipe, options)
    with folder.claimed(recipe):
        index = FeatureIndex(folder, part, items if part.parts > 1 else None)
        index.refuse_other_recipes(recipe)
        requests = {
            name: request_for(item, recipe, embedder.precision) for name, item in items.items()
        }
        left = {k: item for k, item in items.items() if not index.is_finished(k, requests[k])}
        work = partial(folder.embed, embedder, recipe)
        done, failures = run_jobs(work, left, "Embedding", network=True, memory=embedder.memory)
        if left:
            index.note_finished({name: each.key for name, each in done.items()}, requests)
    if part.parts == 1 and (outdated := index.outdated()):
        note(
            f"{folder.path} also holds features from an earlier release of Pylorus, which misread "
            f"some kinds of slide. Embed these again too: {listing(outdated)}."
        )
    names = [name for name in items if name in done or name not in left]
    excluded = (*cohort.excluded, *failures)
    # Every file in the folder is listed, so embedding a few more loses no rows.
    write_csv(tables / "quality.csv", quality := index.quality())
    write_excluded(tables, excluded)
    quality = quality[quality["id"].isin(names)].reset_index(drop=True)
    reused = len(names) - sum(each.encoded for each in done.values())
    only = f"The tiles are only of {recipe.within}.\n" if recipe.within else ""
    summary = (
        f"Embedded {len(names):,} of {len(names) + len(excluded):,} inputs"
        f"{f' ({reused:,} already done)' if reused else ''}: {quality['tiles'].sum():,} tiles "
        f"with {recipe.encoder}, in {monotonic() - start:.1f} s.\n{only}"
        f"Features, thumbnails and quality.csv are in {folder.path}"
    )
    return EmbedResult(
        summary=summary,
        output=folder.path,
        excluded=excluded,
        files={name: folder.file(name) for name in names},
        quality=quality,
        recipe=recipe,
    )


def _refuse_other_results(path: Path) -> None:
    if path.is_file():
        raise PylorusError(f"{path} is a file. Give a folder for the features with -o.")
    taken = [name for name in ("excluded.csv", "quality.csv") if (path / name).exists()]
    quality = path / "quality.csv"  # written first, so it marks the folder as ours
    if quality.exists() and b"corrupt_tiles" in quality.read_bytes().partition(b"\n")[0]:
        return
    if taken:
        raise PylorusError(
            f"{path} holds {taken[0]} from other work, which this command would replace. "
            "Choose another folder with -o."
        )
