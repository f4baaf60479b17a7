"""Stain normalisers on real tissue: python benchmarks/stain.py DATA {peer,scanner,ceiling,embed}

peer      agreement with torchstain, and speed against it on one core
scanner   how close each normaliser brings two scanners' EfficientNet-B0 features
ceiling   the same for StainNet, if it is taught the true colour of each pixel
embed     what each adds to `embed`
"""

import argparse
import os
import tempfile
import time
import timeit
from pathlib import Path

import cv2
import numpy as np
import tifffile

import pylorus
from pylorus.core.recipe import Tiling
from pylorus.engine.encoders import load_encoder
from pylorus.engine.runtime import Runner
from pylorus.slides.images import read_image, write_image
from pylorus.slides.inputs import Input
from pylorus.slides.reader import open_slide
from pylorus.slides.stain import fit_stain, is_trained, normalise, stain_methods
from pylorus.slides.stain.density import GLASS, remix
from pylorus.slides.stain.tiles import StainSample, normalised, sample_tiles
from pylorus.slides.stream import stream_tiles
from pylorus.slides.tiling import plan_tiles
from pylorus.slides.tissue import find_tissue

MPP = 0.5
STEPS = 1000  # half of the default, to spare time
# The strengths of haematoxylin and eosin, gamma and white balance.
SCANNERS = {
    "pale": ((0.85, 0.65), 0.85, (1.0, 0.97, 0.91)),
    "dark": ((1.35, 1.05), 1.25, (0.93, 0.98, 1.02)),
}
# Ruifrok and Johnston's stains, which are not those that any normaliser here assumes.
BASIS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]).T


def rescanned(pixels, strengths, gamma, balance):
    mixing = BASIS * (*strengths, np.mean(strengths)) @ np.linalg.inv(BASIS)
    table = 255 * (np.arange(256)[:, None, None] / 255) ** gamma * np.array(balance)
    restained = remix(pixels, mixing, GLASS, GLASS)
    return cv2.LUT(restained, table.clip(0, 255).round().astype(np.uint8))


def peer(data, _):
    import torch
    from torchstain.base.normalizers import MacenkoNormalizer, ReinhardNormalizer

    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    target = read_image(data / "thumbnails" / "template1.png")
    fields = [read_image(p)[:512, :512].copy() for p in sorted(data.glob("brca-m2c/images/*"))[::3]]
    tiles = fields + [read_image(path) for path in sorted(data.glob("crc-tiles/*.png"))]

    def milliseconds(work, pixels):
        return 1000 * min(timeit.repeat(lambda: work(pixels), number=1, repeat=10))

    for method, kind in ("macenko", MacenkoNormalizer), ("reinhard", ReinhardNormalizer):
        stain, plain, fast = fit_stain(method, [target]), kind("numpy"), kind("torch")
        plain.fit(target)
        fast.fit(torch.tensor(target).permute(2, 0, 1))
        extra = {"stains": False} if method == "macenko" else {}
        errors = []
        for tile in tiles:
            if (ours := normalise(tile, stain)) is not tile:
                theirs = plain.normalize(tile, **extra)
                errors.append(np.abs(ours - 1.0 * (theirs[0] if extra else theirs)).mean())
        print(f"{method}: {len(errors)} of {len(tiles)} tiles changed; mean error in grey levels:")
        print("  median, 95th percentile, most:", np.quantile(errors, [0.5, 0.95, 1]).round(1))
        for tile in fields[0], tiles[-1]:
            ours = milliseconds(lambda x, s=stain: normalise(x, s), tile)
            peers = [
                milliseconds(lambda x, n=normaliser, e=extra: n.normalize(x, **e), given)
                for normaliser, given in [
                    (plain, tile),
                    (fast, torch.tensor(tile).permute(2, 0, 1).contiguous()),
                ]
            ]
            print(f"  {len(tile)} px: {ours:.2f} ms; torchstain NumPy {peers[0]:.1f}, "
                  f"torch {peers[1]:.1f}; {min(peers) / ours:.1f}x")  # fmt: skip


def whole(path):
    with open_slide(path, fallback_mpp=MPP) as slide:
        return slide.thumbnail(slide.mpp)


def both_copies(pixels, kind, path, look, count):
    """The same tiles from an input and from its rescanned copy."""
    copies = []
    for name, image in ("first", pixels), ("second", rescanned(pixels, *look)):
        item = Input(name, kind, path.with_name(f"{path.name}-{name}.tif"), MPP)
        tifffile.imwrite(item.path, image, tile=(256, 256))
        if kind == "image":
            copies.append(sample_tiles(Tiling(), 1, 0, item))
            continue
        with open_slide(item.path, MPP) as slide:
            if name == "first":
                grid = plan_tiles(slide, find_tissue(slide), Tiling(min_tissue=0.5))
                grid = grid.select(slice(None, None, -(-len(grid) // count)))
            copies.append(StainSample(item, [tile.pixels for tile in stream_tiles(slide, grid)]))
    return copies


def scanner(data, folder):
    """Everything is fitted on one hospital's breast fields, and measured on other tissue."""
    fitted_on = sorted(data.glob("brca-m2c/images/TCGA-A7-*"))
    sets = {
        "slides": ("slide", 30, sorted(data.glob("slides/*.svs"))),
        "fields": ("slide", 4, sorted(data.glob("brca-m2c/images/TCGA-A8-*"))[:12]),
        "tiles": ("image", 1, sorted(data.glob("crc-tiles/*.png"))),
    }
    runner = Runner(load_encoder("efficientnet_b0").network(224), {})
    stains = {
        method: fit_stain(method, [Input(p.stem, "slide", p, MPP) for p in fitted_on[:18]])
        for method in stain_methods()
        if not is_trained(method)
    }
    print("Distance between the copies, as a share of that with none (and of that between tiles)")
    for name, look in SCANNERS.items():
        for number, path in enumerate(fitted_on):
            side, pixels = (
                ("target", whole(path))
                if number < 18
                else ("source", rescanned(whole(path), *look))
            )
            write_image(folder / name / side / f"{number}.png", pixels)
            with (folder / name / f"{side}.csv").open("a") as table:
                table.write(("slide\n" if number in (0, 18) else "") + f"{side}/{number}.png\n")
        start = time.process_time()
        tables = (folder / name / f"{side}.csv" for side in ("source", "target"))
        trained = pylorus.stain(*tables, folder / name / "trained", steps=STEPS, mpp=MPP)
        print(f"{name} scanner; `stain` took {time.process_time() - start:.0f} core-seconds")
        stains |= {"staingan": trained.staingan, "stainnet": trained.stainnet}
        for label, (kind, count, paths) in sets.items():
            pairs = [both_copies(whole(p), kind, folder / p.stem, look, count) for p in paths]
            cells, unchanged = [], None
            for method, stain in stains.items():
                first, second = (
                    np.stack(list(runner.map(t for each in side for t in normalised(each, stain))))
                    for side in zip(*pairs, strict=True)
                )
                apart = np.linalg.norm(first - second, axis=1).mean()
                between = np.linalg.norm(first[:, None] - first, axis=2).mean()
                unchanged = unchanged or apart
                cells.append(f"{method} {apart / unchanged:.2f} ({apart / between:.2f})")
            print(f"  {len(first)} tiles from {label}:", ", ".join(cells), flush=True)


def ceiling(data, _):
    """No unpaired training can beat one that is told the answer."""
    import torch

    from pylorus.slides.stain.networks import StainNet, recolour, to_signed

    def taught(given, wanted, steps=500):
        torch.manual_seed(0)
        network = StainNet()
        optimiser = torch.optim.Adam(network.parameters(), 5e-3)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for chosen in np.random.default_rng(0).integers(len(given), size=(steps, 1, 1, 4096)):
            before, after = (to_signed(torch.tensor(each[chosen])) for each in (given, wanted))
            optimiser.zero_grad()
            (network(before) - after).abs().mean().backward()
            optimiser.step()
            schedule.step()
        return network

    def tiles(pattern):
        return [
            cv2.resize(read_image(p)[:448, :448], (224, 224)) for p in sorted(data.glob(pattern))
        ]

    def features(pixels, network=None):
        changed = [recolour(network, tile) for tile in pixels] if network else pixels
        return np.stack(list(runner.map(changed)))

    runner = Runner(load_encoder("efficientnet_b0").network(224), {})
    true = np.reshape(tiles("brca-m2c/images/TCGA-A7-*"), (-1, 3))
    pale = rescanned(true[None], *SCANNERS["pale"])[0]
    exact, sparing = taught(pale, true), taught(np.r_[pale, true], np.r_[true, true])
    for pattern in "brca-m2c/images/TCGA-A8-*", "crc-tiles/*.png":
        first = tiles(pattern)
        second = [rescanned(tile, *SCANNERS["pale"]) for tile in first]
        none, *others = (
            np.linalg.norm(features(first, one) - features(second, other), axis=1).mean()
            for one, other in [(None, None), (None, exact), (exact, exact), (sparing, sparing)]
        )
        print(f"{len(first)} of {pattern}: the second copy alone, both, and both if it is also")
        print("  taught to leave the first alone:", (np.array(others) / none).round(2))


def embed(data, folder):
    """A pyramid of JPEG tiles, filled with copies of a real slide."""
    pixels = np.tile(
        whole(data / "slides" / "cmu-1-small-region.svs")[700:2900, 600:1700], (2, 3, 1)
    )
    path = folder / "slide.tif"
    with tifffile.TiffWriter(path) as file:
        for factor in 1, 4, 16:
            level = cv2.resize(
                pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA
            )
            file.write(level, tile=(256, 256), compression="jpeg", subfiletype=int(factor > 1))
    os.environ["PYLORUS_CACHE"] = str(folder / "cache")
    small = data / "slides" / "cmu-1-small-region.svs"
    pylorus.embed(small, folder / "compiled", encoder="resnet50", stain="two-stage")
    seconds = {}
    for run, method in enumerate(["none", "two-stage"] * 2):
        os.utime(path, (run + 1, run + 1))  # so that the features are not found in the cache
        start = time.perf_counter()
        done = pylorus.embed(path, folder / f"run{run}", encoder="resnet50", stain=method, mpp=MPP)
        seconds[method] = min(time.perf_counter() - start, seconds.get(method, np.inf))
    plain, staged = seconds.values()
    print(f"{done.quality['tiles'].sum()} tiles: none {plain:.2f} s, two-stage {staged:.2f} s")
    print(f"{staged / plain - 1:+.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["peer", "scanner", "ceiling", "embed"])
    parser.add_argument("--keep", type=Path, help="an empty folder for the files made on the way")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        globals()[given.part](given.data, given.keep or Path(scratch))
