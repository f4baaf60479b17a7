"""How long `train` will take."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import cycle, islice, takewhile
from statistics import median
from time import perf_counter
from timeit import repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from pylorus.core.options import Options
from pylorus.core.recipe import DEFAULT_TILES, Tiling, tile_budget
from pylorus.engine.encoders import DEFAULT_ENCODER, REGISTRY, encoder_names, load_encoder
from pylorus.engine.encoders.registry import Entry, short_name
from pylorus.engine.jobs import run_jobs
from pylorus.learn.scout.search import chosen_tiles

if TYPE_CHECKING:
    from pylorus.slides.inputs import Input

# Rounded from runs on two server cores.
_SCOUT_WORK = 0.15  # as `Entry.work`, with the reading of the tile
_OF_PEAK = 0.9  # what a network reaches of the speed of one large product of matrices
_START_S = 8
_STEP_S = 0.0035
_VALUES_PER_S = 3.5e8
_SAMPLED_INPUTS = 8
_TIMED_S = 2

#: A part of what `check` says: a sentence, or a table of text.
type Line = str | pd.DataFrame


def learning_time(cases: int, tiles: Sequence[int], width: int, folds: int) -> float:
    """Seconds for `auto`, nearly all of which go to four attention networks in each fold."""
    from pylorus.learn.bags.attention_settings import AttentionSettings

    settings = AttentionSettings()
    sampled = min(median(tiles), settings.tiles_per_step(0.6 * cases, width)) if tiles else 0
    if sampled < 2:
        return _START_S
    steps = 4 * (folds + 1) * settings.epochs * max(4, math.ceil(0.6 * cases / settings.batch))
    return _START_S + steps * (_STEP_S + settings.batch * sampled * width / _VALUES_PER_S)


def embedding_time(
    rows: pd.DataFrame, options: Options, measure: bool, models: int
) -> tuple[list[int], list[Line]]:
    """The encoded tiles of a few inputs from across the table, and lines on embedding them all."""
    from pylorus.slides.embedding.recipe import make_recipe
    from pylorus.slides.inputs import pixel_inputs

    sample = pixel_inputs(rows.iloc[:: math.ceil(len(rows) / _SAMPLED_INPUTS)], options)
    options = options | {
        "encoder": next(iter(encoder_names(options.get("encoder"))), DEFAULT_ENCODER)
    }
    name = short_name(str(options["encoder"]))
    if measure := measure or not name:
        tiling = make_recipe({**options, "stain": "none", "stain_reference": None}).tiling
    else:
        entry = REGISTRY[str(name)]
        sizes = {
            "size_um": options.get("tile_um", entry.tile_um),
            "size_px": options.get("tile_px", entry.tile_px or 224),
        }
        tiling = Tiling.parse(sizes, "--tile-um or --tile-px")
    found, failures = run_jobs(lambda item: _count(item, tiling), sample, "Finding tissue")
    if not found:
        return [], [f"No time can be given for embedding. {failures[0].id}: {failures[0].reason}"]
    budget = tile_budget(options, DEFAULT_TILES if "slide" in rows else None)
    workload, speed = (
        _Workload(np.array(list(found.values())), len(rows), budget, models),
        _work_per_second(),
    )
    if measure:
        rate = _tiles_per_second(sample[max(found, key=found.__getitem__)], tiling, options)
        basis = "as measured here on the encoder alone"
    else:
        rate = speed / _work(entry, options)
        basis = "as judged from this machine's CPU; --measure times the encoder itself"
    total = len(rows) * workload.tiles.mean()
    read = (
        f", of which train encodes {_rounded(workload.encoded)}" if workload.encoded < total else ""
    )
    lines: list[Line] = [
        f"Embedding with {name or 'your encoder'}: about {_rounded(total)} tiles (judged from "
        f"{len(found)} of {len(rows):,} files){read}, so {duration(workload.seconds(rate, speed))} "
        f"at {rate:,.{int(rate < 10)}f} tiles/s, {basis}. Files embedded before take no time.",
        _encoders(workload, tiling, options, speed),
    ]
    return np.minimum(workload.tiles, budget or workload.tiles).tolist(), lines


class _Workload(NamedTuple):
    tiles: np.ndarray  # of a few inputs
    inputs: int
    budget: int | None
    models: int  # each has its own scout

    @property
    def encoded(self) -> float:
        most = self.budget + self.models * chosen_tiles(self.budget) if self.budget else math.inf
        return self.inputs * float(np.minimum(self.tiles, most).mean())

    def seconds(self, rate: float, speed: float) -> float:
        scouted = self.inputs * self.tiles.mean() if self.budget else 0
        return self.encoded / rate + scouted * _SCOUT_WORK / speed


def _encoders(workload: _Workload, tiling: Tiling, options: Options, speed: float) -> pd.DataFrame:
    """Those that know pathology come first."""
    rows = []
    for name, entry in sorted(REGISTRY.items(), key=lambda e: (not e[1].saw_pathology, e[1].work)):
        more = (tiling.size_um / options.get("tile_um", entry.tile_um)) ** 2
        own = workload._replace(tiles=np.where(workload.tiles > 1, more * workload.tiles, 1))
        learnt = "pathology" if entry.saw_pathology else "photographs"
        rows.append(
            (name, learnt, duration(own.seconds(speed / _work(entry, options), speed)), entry.terms)
        )
    return pd.DataFrame(rows, columns=["Encoder", "Learnt from", "Time on this CPU", "Terms"])


def _work(entry: Entry, options: Options) -> float:
    usual = entry.tile_px or 224
    return entry.work * (options.get("tile_px", usual) / usual) ** 2


def _work_per_second() -> float:
    """Billions of multiplications."""
    matrix = np.ones((1000, 1000), np.float32)
    return _OF_PEAK / min(repeat(lambda: matrix @ matrix, number=1, repeat=8))


def _rounded(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"


def duration(seconds: float) -> str:
    if seconds < 55:
        return f"{max(10, round(seconds, -1)):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _count(item: Input, tiling: Tiling) -> int:
    from pylorus.slides.opened import OpenInput

    with OpenInput(item) as opened:
        return len(opened.plan(tiling))


def _tiles_per_second(item: Input, tiling: Tiling, options: Mapping[str, object]) -> float:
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
