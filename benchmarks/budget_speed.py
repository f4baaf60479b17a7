"""From slide to probability and map: python benchmarks/budget_speed.py DATA WORK --peer PYTHON

The whole `predict` command, with an empty cache of features, against LazySlide's pass over every
tile. The slide is pieced together from real fields. PYTHON has lazyslide 0.13 installed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from embed import SHAPE, rate_of, run
from pieced_slides import Fields
from safetensors.torch import save_file

import pylorus
from pylorus.engine.encoders import REGISTRY, load_encoder
from pylorus.engine.runtime import Runner
from pylorus.engine.runtime.agreement import probe_tiles
from pylorus.slides.features import read_features

MPP, FIELDS, LARGE = 0.25, 17_500, "vit_large_patch16_224"

NAMED = {"tiny": "efficientnet_b0", "small": "dinov2-small"}


def random_large_encoder(folder: Path) -> str:
    if not folder.exists():
        folder.mkdir()
        torch.manual_seed(0)
        save_file(
            timm.create_model(LARGE, num_classes=0).state_dict(), folder / "model.safetensors"
        )
        (folder / "config.json").write_text(json.dumps({"architecture": LARGE, "num_classes": 0}))
    return str(folder)


def small_cohort(fields: Fields, folder: Path) -> pd.DataFrame:
    """Only enough to make a model, which is timed and never scored."""
    random, rows = np.random.default_rng(0), []
    for number in range(8):
        layout = fields.layout(fields.thirds[0], 12, number % 2 / 2, random)
        slide = fields.write(folder / f"{number}.svs", layout, MPP)
        rows.append({"patient": number, "slide": slide, "cancer": number % 2})
    return pd.DataFrame(rows)


def lazyslide_rate(peer: str, work: Path, model: str, tiles: int) -> float:
    """Its feature extraction alone, with the better of its settings."""
    script = Path(__file__).with_name("embed_lazyslide.py")
    command = [peer, script, work, model, "--tiles", tiles, "--workers", 0, 2]
    command += ["--random"] * (model == LARGE)
    printed = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout
    return max(each["rate"] for each in json.loads(printed.splitlines()[-1]).values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--encoder", choices=["tiny", "small", "large"], default="small")
    parser.add_argument("--peer", help="without it, only Pylorus is timed")
    arguments = parser.parse_args()
    work, fields, is_large = arguments.work, Fields(arguments.data), arguments.encoder == "large"
    work.mkdir(parents=True, exist_ok=True)
    os.environ["PYLORUS_CACHE"] = str(work / "cache")
    encoder = random_large_encoder(work / "large") if is_large else NAMED[arguments.encoder]
    if not (model := work / f"run-{arguments.encoder}").exists():
        cohort = small_cohort(fields, work / "training")
        pylorus.train(cohort, "cancer", model, method="attention", encoder=encoder, folds=2)
    layout = fields.layout(fields.thirds[1], FIELDS, 0.05, np.random.default_rng(1))
    slide = fields.write(work / "slide.svs", layout, MPP)
    for kept in ("features", "scout", "tissue"):
        shutil.rmtree(work / "cache" / kept, ignore_errors=True)

    seconds, peak = run(
        sys.executable, "-m", "pylorus", "predict", model, slide, "-o", work / "out"
    )
    found = pd.read_csv(work / "out" / "predictions.csv").iloc[0]
    print(
        f"Pylorus: {seconds:.1f} s, {peak:.1f} GB; {found['tiles_read']} of {found['tiles']} tiles"
    )
    some = 32 if is_large else 256
    runner, tiles = Runner(load_encoder(encoder).network()), probe_tiles(SHAPE)[:16]
    list(runner.map(tiles[:2]))
    ours = rate_of(runner.map(tiles * (some // 16)))
    print(f"The runtime alone: {ours:.2f} tiles/s")
    if not arguments.peer:
        return
    embedded = pylorus.embed(
        slide, work / f"sample-{arguments.encoder}", encoder=encoder, tiles=256
    )
    sample = read_features(embedded.files["slide"])
    np.savez(work / "tiles.npz", coords=sample.coords, features=sample.values)
    name = LARGE if is_large else REGISTRY[encoder].hub_id.removeprefix("timm/")
    rate = lazyslide_rate(arguments.peer, work, name, some)
    print(f"LazySlide: {rate:.2f} tiles/s on {some} tiles, so {found['tiles'] / rate:,.0f} s")
    print(f"Slide to answer: {found['tiles'] / rate / seconds:.1f} times, by reading fewer tiles")
    print(f"Tile for tile: {ours / rate:.2f} times")


if __name__ == "__main__":
    main()
