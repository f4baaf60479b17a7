"""Kills, and growth with the cohort: python benchmarks/scale.py WORK STEP...

All inputs are drawn, and the encoder is tiny and random, so this measures Pylorus's own overhead.
WORK must be new. It needs 12 GB for `patients`, and is deleted afterwards. `kills` needs Unix.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
import psutil

import pylorus
from pylorus.engine.jobs import clustered, run_jobs
from pylorus.slides.features import read_features
from pylorus.synthetic.slide import draw_slide

TESTS = Path(__file__).parents[1] / "tests"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float  # the peak of the command and its workers together

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} CPU s, {self.gigabytes:.3f} GB"


def measured(*command: object) -> Cost:
    start, before, peak = time.perf_counter(), os.times(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.5)
    if process.returncode:
        sys.exit(f"{command} failed")
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return Cost(time.perf_counter() - start, cpu, peak / 1e9)


def command(*arguments: object) -> Cost:
    return measured(sys.executable, "-m", "pylorus", *arguments)


def tiny_encoder(work: Path) -> list[object]:
    """Its flags. It is made and converted in other processes, so that this one can fork."""
    if not (folder := work / "tiny").exists():
        make = "import pathlib, sys, tiny_encoders as t; t.save_tiny_encoder(pathlib.Path(sys.argv[1]))"
        subprocess.run([sys.executable, "-c", make, folder], cwd=TESTS, check=True)
    flags = ["--encoder", folder, "--tile-px", 32]
    command("embed", draw_slide(work / "first.svs", (720, 480)), "-o", work / "first", *flags)
    return flags


def copies(originals: list[Path], folder: Path, count: int) -> Path:
    """Each with its own time, so that none comes from the cache."""
    folder.mkdir()
    now = time.time_ns()
    for number in range(count):
        copy = shutil.copyfile(originals[number % len(originals)], folder / f"{number:05}.svs")
        os.utime(copy, ns=(now, now - 10**10 - number))
    return folder


def kills(work: Path, arguments: argparse.Namespace) -> None:
    """Each run carries on from the last, until its cohort is done and a new one begins."""
    options = {"encoder": str(tiny_encoder(work)[1]), "tile_px": 32, "tile_um": 32}
    originals = [draw_slide(work / f"{seed}.svs", (1400, 1100), seed=seed) for seed in range(3)]
    embed, chance, count, seen = pylorus.embed, random.Random(0), 18, Counter[str]()

    def start(slides: Path) -> psutil.Process:
        if not (pid := os.fork()):
            os.setpgid(0, 0)
            os._exit(embed(slides, f"{slides}-out", **options).exit_status)
        return psutil.Process(pid)

    began = time.perf_counter()
    assert start(copies(originals, work / "calm", count)).wait() == 0
    usual = time.perf_counter() - began
    expected = {path.name: read_features(path) for path in (work / "calm-out").glob("*.h5")}

    def whole(output: Path) -> dict[str, int]:
        files = {path.name: path for path in output.glob("[0-9]*.h5")}
        for name, path in files.items():
            found = read_features(path)
            assert np.array_equal(found.values, expected[name].values), path
            assert np.array_equal(found.coords, expected[name].coords), path
        for path in output.glob("thumbnails/[0-9]*.jpg"):
            assert path.read_bytes() == (work / "calm-out/thumbnails" / path.name).read_bytes()
        return {name: path.stat().st_mtime_ns for name, path in files.items()}

    while seen["kills"] < arguments.kills:
        slides = copies(originals, work / f"cohort{seen['cohorts']}", count)
        output, finished, status = Path(f"{slides}-out"), {}, None
        while status != 0:
            run = start(slides)
            with suppress(psutil.TimeoutExpired):
                status = run.wait(
                    chance.uniform(0, usual) if seen["kills"] < arguments.kills else None
                )
            if run.is_running():
                workers = run.children()
                whom = chance.choice(["the command", "everything", *["a worker"] * bool(workers)])
                victims = {"the command": [run], "a worker": workers[:1]}.get(whom, [run, *workers])
                mid_write = any(output.glob(".partial-*.h5"))
                for victim in victims:
                    victim.send_signal(signal.SIGKILL)
                status = run.wait()
                seen.update(["kills", f"of {whom}", *["while a file was open"] * mid_write])
                assert not psutil.wait_procs(workers, 30)[1], "a worker outlived its command"
            usual *= 1.1 if status else 0.85  # keeps pace with a busy machine
            assert status in (0, -signal.SIGKILL)
            assert finished.items() <= (finished := whole(output)).items(), "finished work was lost"
        assert len(finished) == len(pd.read_csv(output / "quality.csv")) == count
        assert not [*output.rglob(".partial-*"), *output.glob("superseded")]
        seen["cohorts"] += 1
    print(f"Nothing was lost, corrupted, done twice or left behind: {dict(seen)}")


def slides(work: Path, arguments: argparse.Namespace) -> None:
    flags, costs = tiny_encoder(work), []
    originals = [draw_slide(work / f"{seed}.svs", (1200, 300), seed=seed) for seed in range(10)]
    for count in arguments.slides:
        embed = "embed", copies(originals, work / str(count), count), "-o", work / f"{count}-out"
        costs.append(cost := command(*embed, *flags))
        print(f"{count:,} slides: {cost}; again: {command(*embed, *flags)}", flush=True)
    growth = np.divide(costs[-1], costs[0])
    growth[:2] *= arguments.slides[0] / arguments.slides[-1]
    print("Time a slide {:.2f}x, CPU time a slide {:.2f}x, memory {:.2f}x".format(*growth))


def patients(work: Path, arguments: argparse.Namespace) -> None:
    """In a positive patient, a twentieth of the tiles are shifted along the first feature."""
    rng, tiles, rows = np.random.default_rng(0), arguments.tiles, []
    stock = rng.standard_normal((20 * tiles, arguments.width), np.float32)
    for number in range(arguments.patients):
        values = stock[(first := rng.integers(19 * tiles)) : first + tiles].copy()
        values += 0.1 * rng.standard_normal(arguments.width, np.float32)
        values[: tiles // 20, 0] += 3 * (number % 2)
        with h5py.File(work / f"{number}.h5", "w") as file:
            file["features"] = values
        rows.append((f"P{number}", f"{number}.h5", ["negative", "positive"][number % 2]))
    pd.DataFrame(rows, columns=["patient", "features", "ebv"]).to_csv(work / "all.csv", index=False)
    stored = sum(path.stat().st_size for path in work.glob("*.h5")) / 1e9
    (config := work / "config.toml").write_text(f"auto.attention.epochs = {arguments.epochs}")
    cost = command(
        "train", work / "all.csv", "--target=ebv", "--config", config, "-o", work / "run"
    )
    print(f"{len(rows):,} patients of {tiles:,} x {arguments.width}, {stored:.1f} GB: {cost}")
    numbers = json.loads((work / "run" / "metrics.json").read_bytes())["targets"]["ebv"]
    print(f"AUC: {numbers['cross_validation']['models']['auto']['auc']['value']:.3f}")


def dask(work: Path, arguments: argparse.Namespace) -> None:
    """The command, the scheduler and Dask's worker share this process, so all three are counted."""

    @clustered
    def cost_of_empty_jobs(**options: object) -> float:
        run_jobs(abs, {"first": 0}, "Starting")
        start = time.process_time()
        run_jobs(abs, {str(number): number for number in range(1000)}, "Doing nothing")
        return time.process_time() - start

    here, there = cost_of_empty_jobs(), cost_of_empty_jobs(cluster="local")
    print(f"CPU time to hand out a job: {here:.2f} ms, or {there:.2f} ms on Dask")


def main() -> None:
    steps = {step.__name__: step for step in (kills, slides, patients, dask)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("steps", nargs="+", choices=steps)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--slides", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--patients", type=int, default=3000)
    parser.add_argument("--tiles", type=int, default=10_000)
    parser.add_argument("--width", type=int, default=72)
    parser.add_argument("--epochs", type=int, default=15, help="of the attention networks")
    arguments = parser.parse_args()
    (work := arguments.work.absolute()).mkdir(parents=True)
    os.environ["PYLORUS_CACHE"] = str(work / "cache")
    try:
        for name in arguments.steps:
            steps[name](work, arguments)
    finally:
        shutil.rmtree(work)


if __name__ == "__main__":
    main()
