"""A slide with landmarks at known pixels, and folders of results that point at them."""

import shutil
from contextlib import ExitStack
from itertools import product
from types import SimpleNamespace

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from ct_files import image, save
from playwright.sync_api import sync_playwright
from viewer_client import Client

import pylorus
from pylorus.core.files import write_csv, write_json
from pylorus.core.result import Exclusion, write_excluded
from pylorus.learn.nuclei.maps import Nuclei
from pylorus.methods.nuclei.files import write_nuclei
from pylorus.report import style
from pylorus.results.inputs import write_inputs
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.reader import open_slide
from pylorus.synthetic.aperio import TILE, StoredLevel, encode_tile, write_aperio
from pylorus.synthetic.specimen import draw_specimen


@pytest.fixture(scope="session")
def marks():
    """A black square that is one tile of the map, and a blue disc that is one nucleus."""
    return SimpleNamespace(
        size=(4800, 2880),
        square=(2900, 1300, 3100, 1500),
        disc=(3180, 1380, 24),
        odd_id="<img src=x onerror=alert(1)>",
        odd_class="<b>tumour</b>",
    )


@pytest.fixture(scope="session")
def slide(tmp_path_factory, marks):
    pixels = np.full((*marks.size[::-1], 3), (235, 170, 205), np.uint8)
    left, top, right, bottom = marks.square
    pixels[top:bottom, left:right] = 0
    cv2.circle(pixels, marks.disc[:2], marks.disc[2], (0, 0, 255), -1)
    levels = []
    for level in (pixels, cv2.resize(pixels, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)):
        corners = product(*(range(0, side, TILE) for side in level.shape[:2]))
        tiles = [encode_tile(level[y : y + TILE, x : x + TILE].copy()) for y, x in corners]
        levels.append(StoredLevel(level.shape[1::-1], tiles))
    path = tmp_path_factory.mktemp("slide") / "a.svs"
    write_aperio(path, levels, {"AppMag": 40, "MPP": 0.25})
    return path


@pytest.fixture
def results(tmp_path, slide, marks):
    """Four patients, of whom 007 has two slides and all the layers, and one who was left out."""
    data, folder = tmp_path / "data", tmp_path / "results"
    (data / "slides").mkdir(parents=True)
    names = ["a", "a2", "b", "c", "d"]
    slides = [data / "slides" / f"{name}.svs" for name in names]
    for path in slides:
        shutil.copy(slide, path)
    drawn = Objects("annotation", [shapely.box(*marks.square)], ["drawn"])
    write_geojson(data / "drawn" / "a.geojson", [drawn], {"drawn": "#000000"})
    patients = ["007", "007", "NA", marks.odd_id, "1e5"]
    rows = pd.DataFrame({"id": names, "patient": patients, "slide": slides, "site": list("XXYXY")})
    write_inputs(folder, rows.assign(annotation=[data / "drawn" / "a.geojson", *[None] * 4]), {})
    chance = np.array([0.9, 0.7, 0.4, 0.2])
    table = {"id": patients[1:], "patient": patients[1:], "target": "ebv", "method": "tiles"}
    table |= {"stain": "none", "truth": ["pos", "neg", "pos", "neg"]}
    table |= {"predicted": ["pos", "pos", "neg", "neg"], "prob_neg": 1 - chance, "prob_pos": chance}
    write_csv(folder / "predictions.csv", pd.DataFrame(table | {"unusual": chance < 0.3}))
    write_excluded(folder, [Exclusion("e", "The slide file is missing.")])
    write_json(folder / "b" / "quality.json", {"blur_share": 0.31, "pen_share": 0.01})

    left, top, right, _ = marks.square
    tiles = {"x": [left, 300], "y": [top, 100], "span": right - left, "prob_normal": [0.12, 0.8]}
    write_csv(
        folder / "a/tiles.csv", pd.DataFrame(tiles | {f"prob_{marks.odd_class}": [0.88, 0.2]})
    )
    *centre, radius = marks.disc
    # The second lies across the corner of four squares, and is twice as wide as it is tall.
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    rays = np.array([np.full(16, radius), 20 / np.hypot(np.cos(angles) / 2, np.sin(angles))])
    centres, areas = np.array([centre, (1024, 512)], float), np.pi * np.array([radius**2, 800])
    found = Nuclei(centres, np.ones(2), np.array([1, 0]), areas, rays)
    with open_slide(slide) as opened:
        write_nuclei(folder / "a", opened, {"long": "#000000", "round": "#000000"}, True, [found])
    return folder


@pytest.fixture(scope="session")
def mapped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("specimen")
    drawn = draw_specimen(folder / "slides", 4, 2, length_mm=10, seed=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(style, "render", lambda figure: (b"", b""))
        return drawn, pylorus.map(drawn.cohort, folder / "maps")


@pytest.fixture
def maps(mapped, tmp_path):
    return shutil.copytree(mapped[1].output, tmp_path / "maps")


@pytest.fixture
def scans(tmp_path):
    """A block of 200 HU to the patient's left, front and head. The file's rows run backwards."""
    voxels = np.full((12, 40, 60), -100, np.int16)
    voxels[7:10, 24:32, 40:52] = 200
    voxels[8, 24:32, 38:40] = 200
    files = {}
    for role, values in (("ct", voxels), ("mask", voxels > 0)):
        made = image(values, spacing=(1, 1, 3))
        made.SetDirection((1, 0, 0, 0, -1, 0, 0, 0, 1))
        files[role] = [save(tmp_path / f"{role}.nrrd", made)]
    write_inputs(tmp_path / "scans", pd.DataFrame({"id": ["s"], **files}), {})
    write_csv(tmp_path / "scans/predictions.csv", pd.DataFrame({"id": ["s"], "risk": [1.5]}))
    return tmp_path / "scans"


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda folder: Client(stack.enter_context(pylorus.view(folder, browser=False)))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH: install Debian's")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def open_page(browser):
    """No page may raise an error, break its security policy or ask for another address."""
    faults, pages = [], []

    def open_at(url, **options):
        pages.append(page := browser.new_page(viewport={"width": 1200, "height": 640}, **options))
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda note: "Security" in note.text and faults.append(note.text))
        page.on("request", lambda asked: asked.url.startswith(url) or faults.append(asked.url))
        page.on("request", lambda asked: asked.headers.get("referer") and faults.append("Referer"))
        page.goto(url)
        return page

    yield open_at
    for page in pages:
        page.close()
    assert not faults
