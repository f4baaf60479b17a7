"""Time the viewer on a slide of 100,000 x 80,000 with a million nuclei.

    python benchmarks/viewer.py WORK [STEP...]

WORK keeps the drawn slide and its results. The `view` step needs chromium on PATH.
"""

import argparse
import io
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import numpy as np
import openslide
import pandas as pd
import psutil
from openslide.deepzoom import DeepZoomGenerator
from playwright.sync_api import Browser, sync_playwright

from pylorus.core.files import write_csv
from pylorus.learn.nuclei.maps import Nuclei
from pylorus.methods.nuclei.files import write_nuclei
from pylorus.results.inputs import write_inputs
from pylorus.slides.reader import open_slide
from pylorus.synthetic.slide import draw_slide
from pylorus.viewer.slide_tiles import JPEG_QUALITY, TILE_PX, Square

SIZE, NUCLEI, REPEATS = (100_000, 80_000), 1_000_000, 5
SCREEN = {"width": 1920, "height": 1080}
LOADED = """pane => document.querySelector(`.leaflet-${pane}-pane img`)
    && !document.querySelector(`.leaflet-${pane}-pane img:not(.leaflet-tile-loaded)`)"""


def draw(work: Path) -> None:
    slide, folder = draw_slide(work / "large.svs", SIZE, 0.25), work / "results"
    random = np.random.default_rng(0)
    turn, reach = random.uniform(0, 2 * np.pi, NUCLEI), 0.38 * np.sqrt(random.random(NUCLEI))
    centres = (0.5 + reach[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])) * SIZE
    radii = random.uniform(10, 18, NUCLEI)
    rays = np.broadcast_to(radii[:, None], (NUCLEI, 16))
    found = Nuclei(centres, radii, random.integers(4, size=NUCLEI), np.pi * radii**2, rays)
    chunks = (found[np.s_[start : start + 50_000]] for start in range(0, NUCLEI, 50_000))
    with open_slide(slide) as opened:
        write_nuclei(folder / "large", opened, dict.fromkeys("abcd", "#000000"), True, chunks)
    write_inputs(folder, pd.DataFrame({"id": ["large"], "slide": [slide]}), {})
    write_csv(folder / "summary.csv", pd.DataFrame({"id": ["large"], "nuclei": [NUCLEI]}))


@contextmanager
def command(work: Path) -> Iterator[tuple[str, psutil.Popen]]:
    arguments = [sys.executable, "-m", "pylorus", "view", str(work / "results"), "--no-browser"]
    process = psutil.Popen(arguments, stdout=subprocess.PIPE, text=True)
    try:
        yield next(line.strip() for line in process.stdout if "http://" in line), process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def chromium() -> Iterator[Browser]:
    """Started here, since Playwright's own would not share this process's priority."""
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile, sync_playwright() as playwright:
        flags += ["--remote-debugging-port=0", f"--user-data-dir={profile}", "about:blank"]
        process = subprocess.Popen(["chromium", *flags], stderr=subprocess.PIPE, text=True)
        try:
            address = next(line.split()[-1] for line in process.stderr if "ws://" in line)
            yield playwright.chromium.connect_over_cdp(address)
        finally:
            process.terminate()
            process.communicate()


def view(work: Path) -> None:
    """From starting the command, with a browser already running and nothing in its cache."""
    runs = []
    with chromium() as browser:
        for _ in range(REPEATS):
            page = browser.new_page(viewport=SCREEN)
            page.wait_for_timeout(2000)  # until the browser is at rest
            start = time.perf_counter()
            with command(work) as (url, process):
                times = {"address printed, s": time.perf_counter() - start}
                page.goto(url, wait_until="commit")
                for pane in ("tile", "nuclei"):
                    page.wait_for_function(LOADED, arg=pane, polling=20)
                    times[f"every {pane} square shown, s"] = time.perf_counter() - start
                runs.append(times | {"server's memory, GB": process.memory_info().rss / 1e9})
                page.screenshot(path=work / "first-view.png")
            page.close()
    print(pd.DataFrame(runs).agg(["median", "min", "max"]).T.round(2))


def tiles(work: Path) -> None:
    """One at a time: ours through HTTP, and the generator's called directly, with no server."""
    random, rows = np.random.default_rng(0), {}
    with command(work) as (url, _), openslide.OpenSlide(work / "large.svs") as slide:
        generator, address = DeepZoomGenerator(slide, TILE_PX, overlap=0), urlsplit(url)
        connection = HTTPConnection(address.netloc)

        def fetch(path: str) -> Callable[[Square], object]:
            def get(square: Square) -> object:
                connection.request("GET", address.path + "/".join(map(str, (path, *square))))
                response = connection.getresponse()
                assert response.status == 200
                return response.read()

            return get

        def theirs(square: Square) -> None:
            tile = generator.get_tile(generator.level_count - 1 - square.level, square[1:])
            tile.save(io.BytesIO(), "JPEG", quality=JPEG_QUALITY)

        ways = {"Pylorus": fetch("sources/0/tiles"), "OpenSlide": theirs}
        ways["nuclei layer"] = fetch("sources/0/layers/0")
        for way in ways.values():
            way(Square(0, 0, 0))
        for level in range(7):
            # Screenfuls of tissue. Both readers reuse stored tiles within one.
            middles = random.uniform(0.35, 0.65, (REPEATS, 2)) * SIZE // (TILE_PX << level)
            block = list(product(range(-1, 2), repeat=2))
            screens = [
                [Square(level, int(x) + i, int(y) + j) for j, i in block] for x, y in middles
            ]
            screens = screens if level < 5 else [[Square(level, i + 1, j + 1) for j, i in block]]
            rows[f"1/{2**level}"] = {
                name: median(milliseconds_each(way, screen) for screen in screens)
                for name, way in ways.items()
            }
    table = pd.DataFrame(rows).T
    print(
        "ms per tile", table.assign(ratio=table["OpenSlide"] / table["Pylorus"]).round(1), sep="\n"
    )


def milliseconds_each(work: Callable[[Square], object], squares: list[Square]) -> float:
    start = time.perf_counter()
    for square in squares:
        work(square)
    return 1000 * (time.perf_counter() - start) / len(squares)


if __name__ == "__main__":
    steps = {step.__name__: step for step in (draw, view, tiles)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("steps", nargs="*", default=list(steps), help=", ".join(steps))
    asked = parser.parse_args()
    for name in asked.steps:
        steps[name](asked.work.resolve())
