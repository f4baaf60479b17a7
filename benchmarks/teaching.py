"""Teaching in a real browser: python benchmarks/teaching.py DATA WORK

Ten dabs of the brush for each class, on a slide of over 15,000 tiles pieced together from real fields.
The saved model is then scored by `predict` on such a slide from other patients. WORK must be new.
"""

import argparse
import os
import shelve
import shutil
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from budget_accuracy import remember_outputs
from pieced_slides import SPAN, Fields
from playwright.sync_api import expect, sync_playwright
from scipy.ndimage import distance_transform_edt
from sklearn.metrics import roc_auc_score

import pylorus

TILES, MARKS = 15_800, 10
ON_SCREEN = """async ([x, y]) => {
    const { map, point } = await import("./slide-map.js");
    const at = map.latLngToContainerPoint(point(x, y));
    const corner = map.getContainer().getBoundingClientRect();
    return [at.x + corner.left, at.y + corner.top];
}"""
# From the lifting of the brush to the frame in which the map has the server's answer.
REDRAWN = """() => { window.redrawn = new Promise((done) => addEventListener("pointerup", ({ timeStamp }) =>
    new MutationObserver(async () => {
        await document.querySelector(".live-map")?.decode().catch(() => {});
        requestAnimationFrame(() => done((performance.now() - timeStamp) / 1000));
    }).observe(document.getElementById("classes"), { childList: true }), { once: true })); }"""


def places_to_mark(fields, layout, patch, random) -> list[tuple[int, np.ndarray]]:
    """The middles of ten patches of each class, taken in turn."""
    middles: dict[bool, list] = {False: [], True: []}
    for number in random.permutation(patch.max() + 1):
        at = np.unravel_index(distance_transform_edt(patch == number).argmax(), patch.shape)
        middles[bool(fields.is_cancer(layout[at]))].append((np.array(at[::-1]) + 0.5) * SPAN)
    return [(kind, middles[kind][turn]) for turn in range(MARKS) for kind in (False, True)]


def teach(slide: Path, work: Path, places, true_share: float) -> None:
    command = [
        sys.executable,
        "-u",
        "-m",
        "pylorus",
        "view",
        slide,
        "-o",
        work / "taught",
        "--no-browser",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        page, start = browser.new_page(viewport={"width": 1440, "height": 860}), perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(next(line for line in server.stdout if "http" in line).strip())
                listening = perf_counter() - start
                page.wait_for_selector(".leaflet-tile-loaded")
                shown = perf_counter() - start
                print(f"The server answers at {listening:.1f} s, and tissue shows at {shown:.1f} s")
                _mark(page, places, start, true_share, work)
            finally:
                server.terminate()


def _mark(page, places, start: float, true_share: float, work: Path) -> None:
    def report(what: str) -> None:
        share = page.locator("#areas .amount").last.inner_text()
        print(
            f"{what} at {perf_counter() - start:.1f} s: {share} tumour, of a true {true_share:.1%}"
        )

    def dab(is_cancer: bool, place: np.ndarray) -> None:
        page.keyboard.press("2" if is_cancer else "1")
        page.evaluate(REDRAWN)
        page.mouse.click(*page.evaluate(ON_SCREEN, place.tolist()))

    for place in places[:2]:
        dab(*place)
    page.wait_for_selector(".live-map", timeout=120_000)
    report("The first map of the whole slide")
    seconds = []
    for place in places[2:]:
        dab(*place)
        seconds.append(page.evaluate("window.redrawn"))
        page.wait_for_timeout(700)
    print(f"A stroke redraws it in {np.median(seconds):.2f} s, and at most {max(seconds):.2f} s")
    expect(page.locator("#activity")).to_contain_text("high power", timeout=300_000)
    report("The scout has read every tile")
    page.click("#save")
    expect(page.locator("#saved")).to_contain_text("is saved", timeout=300_000)
    report("The model is saved")
    page.click("#least-sure")
    page.wait_for_timeout(25_000)
    report("Refined")
    page.screenshot(path=work / "page.png")


def score(fields, layout, work: Path) -> None:
    os.environ["PYLORUS_WORKERS"] = "0"
    with shelve.open(work / "outputs") as shelf:
        remember_outputs(shelf)
        found = pylorus.predict(
            work / "taught", fields.write(work / "other.svs", layout), work / "out"
        )
    tiles = pd.read_csv(work / "out/other/tiles.csv")
    truth = fields.is_cancer(layout[tiles["y"] // SPAN, tiles["x"] // SPAN])
    area = found.predictions["area_mm2_tumour"].item() / (truth.sum() * 0.128**2)
    print(
        f"On {len(tiles):,} tiles of other patients: AUC {roc_auc_score(truth, tiles['prob_tumour']):.3f}; "
        f"the tumour's area is {area - 1:+.1%} from the truth"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--develop", action="store_true", help="leave the last third unseen")
    arguments = parser.parse_args()
    work, fields, random = (
        arguments.work,
        Fields(arguments.data),
        np.random.default_rng(arguments.seed),
    )
    work.mkdir(parents=True)
    layout, patch = fields.patchwork(fields.thirds[0], TILES, random)
    slide = fields.write(work / "slide.svs", layout)
    teach(
        slide,
        work,
        places_to_mark(fields, layout, patch, random),
        fields.is_cancer(layout).sum() / TILES,
    )
    score(
        fields,
        fields.patchwork(fields.thirds[1 if arguments.develop else 2], TILES, random, 1)[0],
        work,
    )


if __name__ == "__main__":
    main()
