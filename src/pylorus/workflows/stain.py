"""`pylorus stain`: learn to give one set of slides the colours of another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from pathlib import Path
from typing import Unpack

import numpy as np

from pylorus.cohort.inputs import read_inputs
from pylorus.core.errors import PylorusError, listing
from pylorus.core.options import PathArg, SlideOptions, TableArg, refuse_unknown
from pylorus.core.output import REPORT_FILES, results_folder
from pylorus.core.recipe import Stain, Tiling
from pylorus.core.result import Exclusion, Result, write_excluded
from pylorus.engine.jobs import clustered, run_jobs
from pylorus.report.page import write_report
from pylorus.report.stain import stain_findings
from pylorus.report.wording import count
from pylorus.slides.inputs import PIXEL_KINDS, pixel_inputs
from pylorus.slides.stain import fit_stain, is_trained, stain_methods
from pylorus.slides.stain.tiles import StainSample, normalised, sample_tiles
from pylorus.slides.stain.trained import write_trained

_MOST_SLIDES = 64
_PIXELS_PER_SET = 50_000_000  # about 1,000 tiles of 224 px
_SHOWN = 6


@dataclass(frozen=True, kw_only=True, repr=False)
class StainResult(Result):
    """Either normaliser can be passed to `pylorus.slides.stain.normalise`."""

    staingan: Stain
    stainnet: Stain


@clustered
def stain(
    source: TableArg | Sequence[TableArg],
    target: TableArg | Sequence[TableArg],
    output: PathArg,
    *,
    steps: int = 2000,
    seed: int = 0,
    **options: Unpack[SlideOptions],
) -> StainResult:
    """Train StainGAN and StainNet to make `source` look like `target`. No pairs are needed."""
    refuse_unknown(options, SlideOptions)
    if steps < 1 or seed < 0:
        raise PylorusError("--steps must be 1 or more, and --seed 0 or more.")
    sizes = {"size_um": options.get("tile_um", 128), "size_px": options.get("tile_px", 224)}
    tiling = Tiling.parse(sizes | {"min_tissue": 0.5}, "--tile-um or --tile-px")
    if tiling.size_px < 32:
        raise PylorusError("StainGAN needs --tile-px 32 or more.")
    output = Path(output).expanduser()
    with results_folder(output, [*REPORT_FILES, "staingan.json", "stainnet.json"]) as folder:
        sources, failed = _sample_set("source", source, tiling, seed, options)
        targets, also_failed = _sample_set("target", target, tiling, seed, options)
        stacks = [np.stack([t for each in side for t in each.tiles]) for side in (sources, targets)]

        from pylorus.learn.stain import train_normalisers

        hardware = {name: options.get(name, "auto") for name in ("device", "precision")}
        staingan, stainnet = train_normalisers(stacks[0], stacks[1], steps, seed, **hardware)
        write_trained(folder, staingan)
        write_trained(folder, stainnet)
        summary = (
            f"Trained StainGAN and StainNet on {count(len(stacks[0]), 'source tile')} and "
            f"{count(len(stacks[1]), 'target tile')}."
        )
        stains = [*_classical(targets, options.get("mpp")), staingan, stainnet]
        write_report(
            folder, "Stain normalisation", stain_findings(_sheet(sources, targets, stains), summary)
        )
        write_excluded(folder, failed + also_failed)
    return StainResult(
        summary=f"{summary}\nBefore and after: {output / 'report.html'}\n"
        f"To compare with them: --stain stainnet --stain-reference {output}\n"
        "They did little or harm in our measurements. For your own study, use --stain two-stage.",
        output=output,
        excluded=(*failed, *also_failed),
        staingan=staingan,
        stainnet=stainnet,
    )


def _sample_set(
    role: str,
    given: TableArg | Sequence[TableArg],
    tiling: Tiling,
    seed: int,
    options: SlideOptions,
) -> tuple[list[StainSample], list[Exclusion]]:
    cohort = read_inputs(given, options, PIXEL_KINDS)
    inputs = list(pixel_inputs(cohort.rows, options).items())
    tiles = max(_SHOWN, _PIXELS_PER_SET // tiling.size_px**2)
    most = tiles if inputs[0][1].kind == "image" else min(tiles, _MOST_SLIDES)
    chosen = dict(inputs[i] for i in np.random.default_rng(seed).permutation(len(inputs))[:most])
    work = partial(sample_tiles, tiling, ceil(tiles / len(chosen)), seed)
    samples, failed = run_jobs(work, chosen, f"Reading the {role}")
    if not samples:
        reasons = listing((item.reason for item in failed), 3)
        raise PylorusError(f"Nothing in the {role} set could be read. {reasons}")
    return list(samples.values()), [*cohort.excluded, *failed]


def _classical(targets: list[StainSample], mpp: float | None) -> list[Stain]:
    sources = [each.item for each in targets]
    stains = []
    for method in stain_methods():
        if not is_trained(method):
            try:
                stains.append(fit_stain(method, sources, fallback_mpp=mpp))
            except PylorusError:  # the networks can learn colours that are not H&E's
                continue
    return stains


def _sheet(
    sources: list[StainSample], targets: list[StainSample], stains: list[Stain]
) -> dict[str, list[np.ndarray]]:
    def few(side: list[StainSample]) -> list[StainSample]:
        return [
            StainSample(item, tiles[: ceil(_SHOWN / len(side))]) for item, tiles in side[:_SHOWN]
        ]

    rows = {
        "source" if stain.method == "none" else stain.method: [
            tile for each in few(sources) for tile in normalised(each, stain)
        ]
        for stain in stains
    }
    rows["target"] = [tile for each in few(targets) for tile in each.tiles]
    return {name: tiles[:_SHOWN] for name, tiles in rows.items()}
