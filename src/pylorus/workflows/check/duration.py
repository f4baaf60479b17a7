"""How long `train` will take."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import cycle, islice, takewhile
from statistics import median
from time import perf_counter
from typing import TYPE_CHECKING

import pandas as pd

from pylorus.core.options import Options
from pylorus.core.recipe import Tiling
from pylorus.engine.jobs import run_jobs

if TYPE_CHECKING:
    from pylorus.slides.inputs import Input

# Rounded from runs on two server cores.
_TILES_PER_S = 100
_START_S = 8
_STEP_S = 0.0035
_VALUES_PER_S = 2e8
_SAMPLED_INPUTS = 8
_TIMED_S = 2


def learning_time(cases: int, tiles: Sequence[int], width: int, folds: int) -> float:
    """Seconds for `auto`, nearly all of which go to four attention networks in each fold."""
    from pylorus.learn.bags.attention_settings import AttentionSettings

    settings = AttentionSettings()
    sampled = min(median(tiles), settings.tiles) if tiles else 0
    if sampled < 2:
        return _START_S
    steps = 4 * (folds + 1) * settings.epochs * max(4, math.ceil(0.6 * cases / settings.batch))
    return _START_S + steps * (_STEP_S + settings.batch * sampled * width / _VALUES_PER_S)


def embedding_time(rows: pd.DataFrame, options: Options, measure: bool) -> tuple[list[int], str]:
    """The tiles of a few inputs from across the table, and a sentence on embedding them all."""
    from pylorus.slides.embedding.recipe import make_recipe
    from pylorus.slides.inputs import pixel_inputs

    sample = pixel_inputs(rows.iloc[:: math.ceil(len(rows) / _SAMPLED_INPUTS)], options)
    if measure:
        tiling = make_recipe({**options, "stain": "none", "stain_reference": None}).tiling
    else:
        sizes = {"size_um": options.get("tile_um"), "size_px": options.get("tile_px")}
        given = {name: size for name, size in sizes.items() if size is not None}
        tiling = Tiling.parse(given, "--tile-um or --tile-px")
    counts, failures = run_jobs(lambda item: _count(item, tiling), sample, "Finding tissue")
    if not counts:
        return [], f"No time can be given for embedding. {failures[0].id}: {failures[0].reason}"
    total = len(rows) * sum(counts.values()) / len(counts)
    if measure:
        rate = _tiles_per_second(sample[max(counts, key=counts.__getitem__)], tiling, options)
        basis = "as measured here on the encoder alone"
    else:
        rate, basis = _TILES_PER_S, "as on two recent cores; --measure times this machine"
    return list(counts.values()), (
        f"Embedding: about {float(f'{total:.2g}'):,.0f} tiles (judged from {len(counts)} of "
        f"{len(rows):,} files), so {duration(total / rate)} at {rate:,.0f} tiles/s, {basis}. "
        "Files embedded before take no time."
    )


def duration(seconds: float) -> str:
    if seconds < 55:
        return f"{max(10, round(seconds, -1)):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _count(item: Input, tiling: Tiling) -> int:
    from pylorus.slides.opened import OpenInput

    with OpenInput(item) as opened:
        return len(opened.plan(tiling))


def _tiles_per_second(item: Input, tiling: Tiling, options: Mapping[str, object]) -> float:
    from pylorus.engine.encoders import load_encoder
    from pylorus.engine.runtime import Runner
    from pylorus.slides.opened import OpenInput

    with (
        OpenInput(item) as opened,
        closing(opened.tiles(opened.plan(tiling))) as stream,
    ):
        tiles = [tile.pixels for tile in islice(stream, 8)]
    runner = Runner(
        load_encoder(str(options.get("encoder") or "")).network(tiling.size_px), options
    )
    list(runner.map(tiles))  # compiles the network
    start = perf_counter()
    in_time = takewhile(lambda _: perf_counter() - start < _TIMED_S, cycle(tiles))
    return sum(1 for _ in runner.map(in_time)) / (perf_counter() - start)
