"""Time every command and its Python function, on a small and a large input.

python benchmarks/commands.py DATA [--only NAME...] [--size small|large] [--busy]

A command's time is that of a whole new process. A function's is that of a later call in this one,
as in a notebook. Networks are converted beforehand, and no features are reused.
With --busy, the second time is the command's while other programs keep every core busy.
"""

import argparse
import os
import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import drawn_slides
import numpy as np
import pandas as pd

import pylorus
from pylorus.engine.cores import allotted_cores
from pylorus.synthetic.cohort import draw_cohort
from pylorus.synthetic.specimen import draw_specimen

SIZES = ("small", "large")
QUICK = {"encoder": "efficientnet_b0"}  # so that the time is not all the encoder's


class Cases:
    """Each method is named after a command, and yields (what, arguments, options) for a size."""

    def __init__(self, data, work):
        self.data, self.work = data, work

    def _slide(self, kind, tiles):
        path = self.work / "slides" / f"{kind}-{tiles}.svs"
        return path if path.exists() else drawn_slides.draw(path, kind, tiles)

    def _real(self, name):
        return self._copy(self.data / "slides" / name)

    def _copy(self, path):
        (self.work / "slides").mkdir(exist_ok=True)
        return Path(shutil.copyfile(path, self.work / "slides" / path.name))

    def _table(self, rows):
        random, path = np.random.default_rng(rows), self.work / f"table-{rows}.csv"
        ebv = random.random(rows) < 0.3
        columns = {"patient": range(rows), "ebv": ebv * 1, "score": random.normal(ebv).round(4)}
        columns |= {
            "days": random.exponential(900, rows).round(),
            "age": random.integers(30, 90, rows),
        }
        pd.DataFrame(columns).assign(died=random.integers(2, size=rows)).to_csv(path, index=False)
        return path

    @cached_property
    def _run(self):
        cohort = draw_cohort(self.work / "cohort", 8, seed=77)
        pooled = {"auto": {"use_attention": False}}
        return pylorus.train(
            cohort, "ebv", self.work / "model", folds=2, config=pooled, **QUICK
        ).output

    def check(self, large):
        rows = 100_000 if large else 1000
        yield f"{rows:,} rows", [self._table(rows)], {"target": "ebv"}

    def download(self, large):
        name = "resnet50" if large else "efficientnet_b0"
        yield f"{name}, fetched before", [name], {}

    def embed(self, large):
        if large:
            for kind in drawn_slides.FORMATS:
                yield f"{kind}, 1,000 tiles", [self._slide(kind, 1000)], QUICK
        else:
            yield "real JPEG slide", [self._real("cmu-1-small-region.svs")], QUICK
            yield (
                "real JPEG 2000 slide",
                [self._real("tcga-cr-7395-01a-01-ts1.svs")],
                {"mpp": 0.25, **QUICK},
            )

    def nuclei(self, large):
        slide = self._slide("0.31um", 250) if large else self._real("cmu-1-small-region.svs")
        yield "0.31um, 4 mm2" if large else "real JPEG slide", [slide], {}

    def stain(self, large):
        steps = 40 if large else 5
        yield f"{steps} steps", [self._slide("20x", 50), self._slide("40x", 50)], {"steps": steps}

    def radiomics(self, large):
        folder, count = self.data / "lidc", 400 if large else 5
        rows = pd.read_csv(folder / "cohort.csv").tail(count)
        rows[["ct", "mask"]] = rows[["ct", "mask"]].map(folder.joinpath)
        rows["ct"] = rows["ct"].map(self._copy)
        rows.to_csv(table := self.work / f"lesions-{count}.csv", index=False)
        yield f"{count} real lesions", [table], {}

    def train(self, large):
        if large:
            yield "tcga-stad", [self.data / "tcga-stad/cohort.csv"], {"target": "ebv"}
        else:
            yield (
                "200 rows, 2 covariates",
                [self._table(200)],
                {"target": "ebv", "covariates": "score,age"},
            )

    def predict(self, large):
        slide = self._slide("20x", 1000) if large else self._real("cmu-1-small-region.svs")
        yield "20x, 1,000 tiles" if large else "real JPEG slide", [self._run, slide], {}

    def map(self, large):
        strips = 20 if large else 4
        drawn = draw_specimen(self.work / f"specimen-{strips}", strips, 4, 28, seed=77)
        yield f"{strips} annotated strips", [drawn.cohort], {}

    def evaluate(self, large):
        rows = 20_000 if large else 200
        yield f"{rows:,} patients", [self._table(rows)], {"truth": "ebv", "score": "score"}

    def labels(self, large):
        tables = self.data / "tables"
        if large:
            yield "a real MAF", [], {"mutations": tables / "TCGA-ESCA.mc3.maf.gz"}
        else:
            yield "a real matrix", [], {"mutations": tables / "cbioportal/stad_esca_mutations.tsv"}

    def associate(self, large):
        rows, options = 20_000 if large else 200, {"time": "days", "event": "died", "adjust": "age"}
        yield f"{rows:,} patients", [self._table(rows)], {"score": "score", **options}

    def view(self, large):
        if not large:  # benchmarks/viewer.py has a large slide, in a browser
            yield "until it listens", [self._run], {}

    def demo(self, large):
        if large:
            yield "28 slides", [], {}


def as_command(name, arguments, options):
    flags = [part for key, value in options.items() for part in (f"--{key}", value)]
    words = list(map(str, [sys.executable, "-m", "pylorus", name, *arguments, *flags]))
    if name == "view":
        with subprocess.Popen([*words, "--no-browser"], stdout=subprocess.PIPE) as server:
            server.stdout.readline()
            server.kill()
    else:
        subprocess.run(words, check=True, capture_output=True)


def as_function(name, arguments, options):
    if name == "view":
        pylorus.view(*arguments, browser=False).stop()
    else:
        getattr(pylorus, name)(*arguments, **options)


def on_a_busy_machine(name, arguments, options):
    spin = [sys.executable, "-c", "while True: pass"]
    others = [subprocess.Popen(spin) for _ in range(allotted_cores())]
    try:
        as_command(name, arguments, options)
    finally:
        for other in others:
            other.kill()


def seconds(call, name, arguments, options, work):
    for slide in work.glob("slides/*"):
        os.utime(slide)  # as good as a new slide
    with TemporaryDirectory(dir=work) as folder:
        output = Path(folder, "out.csv" if name in ("radiomics", "labels") else "out")
        start = perf_counter()
        call(name, arguments, options | ({} if name in ("check", "view") else {"output": output}))
        return perf_counter() - start


def main():
    names = [name for name in vars(Cases) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--size", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--busy", action="store_true")
    asked = parser.parse_args()
    second, title = (on_a_busy_machine, "Busy") if asked.busy else (as_function, "Function")
    with TemporaryDirectory() as folder:
        work = Path(folder)
        cases = Cases(asked.data.resolve(), work)
        print(f"| Command | Input | Command, s | {title}, s |\n|---|---|---|---|")
        print(
            f"| `--help` | | {seconds(lambda *_: as_command('--help', [], {}), '', [], {}, work):.1f} | |"
        )
        for name in asked.only:
            for _, *call in list(getattr(cases, name)(False))[:1]:
                seconds(as_function, name, *call, work)
            for size in asked.size:
                for what, *call in getattr(cases, name)(size == "large"):
                    times = (seconds(way, name, *call, work) for way in (as_command, second))
                    print(
                        f"| `{name}` | {what} | {' | '.join(f'{t:.1f}' for t in times)} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
