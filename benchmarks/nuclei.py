"""The shipped nucleus model: `python benchmarks/nuclei.py accuracy|speed|shift|memory DATA`.

DATA holds consep/ and slides/cmu-1-small-region.svs. The large slides are made by repeating the
CoNSeP training fields, so that their nuclei are real and as dense as in tissue.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from pylorus.learn.nuclei.labels import read_labelled
from pylorus.learn.nuclei.maps import Nuclei
from pylorus.learn.nuclei.model import NucleusFinder
from pylorus.learn.nuclei.pairing import nucleus_scores
from pylorus.learn.nuclei.scoring import find_all, outline_quality, paired
from pylorus.report.wording import interval
from pylorus.slides.images import read_image, resize
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput
from pylorus.slides.reader import open_slide
from pylorus.synthetic.aperio import TILE, StoredLevel, encode_tile, write_aperio

CELLULAR_FIELDS = (1, 3, 6, 7, 8, 9, 10, 13, 14, 17, 19, 20, 22, 23, 24, 18)
SHEET_PX = 16 * TILE  # four fields square; 0.92 mm2


def accuracy(data: Path, _: Path) -> None:
    """On the 14 CoNSeP test fields."""
    detector = NucleusFinder.find().detector({})
    classes, names = detector.rules.classes, [f"test_{number}" for number in range(1, 15)]
    codes = {str(code): name for code, name in enumerate(classes, 1)}
    counts, pq = [], []
    for name in names:
        instances, types = (
            data / "consep" / kind / f"{name}.png" for kind in ("instances", "types")
        )
        with open_slide(data / "consep" / "images" / f"{name}.jpg", 0.25) as image:
            field = read_labelled(image, instances, codes, types).among(classes)
        found = find_all(detector, field)
        counts.append(paired(field, found, len(classes)))
        pq.append(outline_quality(field, found))
    scores = nucleus_scores(np.array(names), np.array(counts), np.array(pq))
    shown = {"detection F1": scores.detection, **dict(zip(classes, scores.by_class, strict=True))}
    for label, estimate in (shown | {"PQ": scores.pq}).items():
        print(f"{label:14}{interval(estimate, '.3f')}")
    print("True class by found class; last, the missed and the spurious:", sum(counts), sep="\n")


def speed(data: Path, folder: Path) -> None:
    """Whole commands, after a first run of each has compiled its network."""
    commands = {"embed": ["embed", "--encoder", "resnet18"], "nuclei": ["nuclei"]}
    small, slide = data / "slides" / "cmu-1-small-region.svs", mosaic(data, folder, 4)
    seconds = {}
    for name, arguments in commands.items():
        run([*arguments, small, "-o", folder / f"{name}-first"])
        seconds[name], peak = run([*arguments, slide, "-o", folder / name])
    summary = json.loads((folder / "nuclei" / slide.stem / "summary.json").read_bytes())["summary"]
    print(f"{summary['tissue_mm2']:.1f} mm2, {summary['nuclei']:,} nuclei, {peak / 1e9:.2f} GB")
    for name, taken in seconds.items():
        print(f"{name}: {taken:.1f} s, {taken / summary['tissue_mm2']:.2f} s per mm2")
    print(f"ratio {seconds['nuclei'] / seconds['embed']:.2f}")


def shift(data: Path, folder: Path) -> None:
    detector = NucleusFinder.find().detector({})
    lymphocyte = detector.rules.classes.index(*detector.rules.lymphocytes)
    for path in (data / "slides" / "cmu-1-small-region.svs", mosaic(data, folder, 1)):
        with OpenInput(Input(path.stem, "slide", path)) as slide:
            mask, counts = slide.tissue().mask, []
            for pixels in (
                0,
                101,
                230,
                347,
                224,
            ):  # The last keeps the phase of the network's stride.
                found = Nuclei.joined(
                    [core.nuclei for core in detector.detect(slide, mask, pixels)]
                )
                counts.append([len(found), (found.classes == lymphocyte).sum()])
        for label, series in zip(("nuclei", "lymphocytes"), np.transpose(counts), strict=True):
            *others, in_phase = np.abs(series / series[0] - 1)
            print(f"{path.stem}, {label}: {series}; {max(others):.2%}, in phase {in_phase:.2%}")


def memory(data: Path, folder: Path) -> None:
    """A first run, which converts the network; then more tissue, on a slide of 50 x 50 mm."""
    for sheets, glass in ((1, 0), (2, 50)):
        slide = mosaic(data, folder, sheets, glass)
        _, peak = run(["nuclei", slide, "-o", folder / slide.stem])
        side = (sheets + glass) * SHEET_PX
        print(f"{sheets**2 * 0.92:.0f} mm2 of tissue, {side:,} pixels square: {peak / 1e9:.2f} GB")


def mosaic(data: Path, folder: Path, sheets: int, glass: int = 0) -> Path:
    """A 40x Aperio slide, `sheets` square, with `glass` more of blank slide right and below."""
    side = SHEET_PX // 4
    paths = [data / "consep" / "images" / f"train_{number}.jpg" for number in CELLULAR_FIELDS]
    fields = np.array([read_image(path)[:side, :side] for path in paths])
    sheet = fields.reshape(4, 4, side, side, 3).swapaxes(1, 2).reshape(SHEET_PX, SHEET_PX, 3)
    blank, levels = encode_tile(np.full((TILE, TILE, 3), 243, np.uint8)), []
    for across in (16, 4, 1):
        small = resize(sheet, (across * TILE,) * 2)
        tiles = {
            (y, x): encode_tile(small[y * TILE :, x * TILE :][:TILE, :TILE].copy())
            for y, x in product(range(across), repeat=2)
        }
        count = (sheets + glass) * across
        stored = [
            tiles[y % across, x % across] if max(y, x) < sheets * across else blank
            for y, x in product(range(count), repeat=2)
        ]
        levels.append(StoredLevel((count * TILE,) * 2, stored))
    path = folder / f"consep-{sheets}-{glass}.svs"
    write_aperio(path, levels, {"AppMag": 40, "MPP": 0.25})
    return path


def run(arguments: list[object]) -> tuple[float, int]:
    """A command's seconds and peak resident bytes, with its workers."""
    start, peak = time.monotonic(), 0
    command = [sys.executable, "-m", "pylorus", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = process, *process.children(recursive=True)
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{arguments[0]} failed")
    return time.monotonic() - start, peak


if __name__ == "__main__":
    measures = {each.__name__: each for each in (accuracy, speed, shift, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("data", type=Path)
    asked = parser.parse_args()
    with TemporaryDirectory() as scratch:
        os.environ["PYLORUS_CACHE"] = str(Path(scratch, "cache"))
        measures[asked.measure](asked.data, Path(scratch))
