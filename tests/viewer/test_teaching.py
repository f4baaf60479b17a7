"""Teaching a tile classifier in the viewer, on drawn slides: through its server, and in Chromium."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
import shapely
from playwright.sync_api import expect
from tiny_encoders import save_tiny_encoder
from viewer_client import Client

import pylorus
from pylorus.learn.tiles.gate import Gate
from pylorus.slides.annotations import read_annotations
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.reader import open_slide
from pylorus.synthetic.slide import Region, draw_slide

expect.set_options(timeout=60_000)
pytestmark = pytest.mark.usefixtures("no_figures_in_module")
# In microns, of which a pixel is a half. The tumour is 40% of the tissue.
TISSUE, TUMOUR = shapely.box(128, 128, 1408, 1152), shapely.box(896, 128, 1408, 1152)
IN_NORMAL, IN_TUMOUR = [(600, 700), (1200, 1800)], [(2200, 700), (2400, 1800)]
ODD = "=<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    for seed, name in enumerate("abc"):
        regions = [Region("normal", TISSUE), Region("tumour", TUMOUR)]
        draw_slide(folder / f"{name}.svs", (3072, 2560), 0.5, regions, seed=seed)
    return folder


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return {
        "encoder": str(save_tiny_encoder(tmp_path_factory.mktemp("tiny"))),
        "tile_px": 32,
        "tile_um": 64,
    }


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work"


@pytest.fixture
def teach(slides, small, work):
    with ExitStack() as stack:

        def start(inputs=slides, output=work):
            stack.close()
            return Client(stack.enter_context(pylorus.view(inputs, output, browser=False, **small)))

        yield start


def dab(api, name, point, source=0, radius=200):
    stroke = {"tool": "brush", "points": [point], "radius": radius}
    return api(f"sources/{source}/draw", {"name": name, "stroke": stroke})


def mark_both(api, source=0):
    for name, points in (("normal", IN_NORMAL), ("tumour", IN_TUMOUR)):
        for point in points:
            dab(api, name, point, source, radius=300)


def settled(api, source=0, saying=""):
    """Its state once there is nothing left to do."""
    deadline = time.monotonic() + 120
    while True:
        found = api(f"sources/{source}/state?box=0,0,9999,9999&version=-1&marks=")
        assert not found["problem"] and time.monotonic() < deadline
        if (
            found["map"]
            and found["validation"]
            and not found["activity"]
            and saying in found["saved"]
        ):
            return found
        time.sleep(0.2)


def save(api):
    api("sources/0/save", {"source": 0})
    return settled(api, saying="is saved")


def marked(work, slides, name="a"):
    """Each class's area in pixels, as training reads it."""
    with open_slide(slides / f"{name}.svs") as slide:
        regions = read_annotations(work / "labels" / f"{name}.geojson", slide)
    return (
        pd.Series([r.shape.area for r in regions])
        .groupby([r.label for r in regions])
        .sum()
        .to_dict()
    )


def test_from_raw_slides_to_a_model_that_predict_uses(teach, open_page, slides, work, tmp_path):
    page = open_page(teach().url)
    page.wait_for_selector(".leaflet-tile-loaded")
    on_screen = """async ([x, y]) => {
        const { map, point } = await import("./slide-map.js");
        const at = map.latLngToContainerPoint(point(x, y));
        const box = map.getContainer().getBoundingClientRect();
        return [at.x + box.left, at.y + box.top];
    }"""
    expect(page.locator("#classes button")).to_have_count(2)
    page.mouse.move(*page.evaluate(on_screen, IN_NORMAL[0]))
    page.mouse.down()
    page.mouse.move(*page.evaluate(on_screen, IN_NORMAL[1]), steps=5)
    page.mouse.up()
    page.keyboard.press("2")
    page.get_by_role("button", name="Polygon").click()
    for corner in [(2048, 512), (2560, 512), (2560, 1536), (2048, 1536)]:
        page.mouse.click(*page.evaluate(on_screen, corner))
    page.keyboard.press("Enter")
    expect(page.locator("#classes button").last).to_contain_text("32 tiles marked")
    assert marked(work, slides)["tumour"] == pytest.approx(512 * 1024, rel=0.03)

    page.keyboard.press("e")
    page.mouse.click(*page.evaluate(on_screen, (2368, 1088)))
    expect(page.locator("#classes button").last).not_to_contain_text("32 tiles")
    page.reload()
    expect(page.locator("#undo")).to_be_enabled()
    page.keyboard.press("Control+z")
    expect(page.locator("#classes button").last).to_contain_text("32 tiles marked")

    page.click("#least-sure")
    page.locator("#places .take").first.wait_for()
    page.click("#save")
    expect(page.locator("#saved")).to_contain_text("The model is saved")
    expect(page.locator("#validation")).to_contain_text("is unvalidated")
    assert float(page.locator("#areas .amount").last.inner_text()[:-1]) == pytest.approx(40, abs=4)

    found = pylorus.predict(work, slides / "c.svs", tmp_path / "maps")
    assert found.predictions["area_mm2_tumour"].item() == pytest.approx(TUMOUR.area / 1e6, rel=0.1)
    assert "of 1 patient, and is unvalidated" in found.summary


def test_a_second_tab_follows_and_a_class_name_stays_text(teach, open_page, work):
    api = teach()
    first, second = open_page(api.url), open_page(api.url)
    first.fill("#class-name", ODD)
    first.click("#add-class")
    expect(second.locator("#classes b").last).to_have_text(ODD)
    dab(api, ODD, IN_TUMOUR[0])
    expect(second.locator("#slides button").first).to_contain_text("marked")
    api.viewer.stop()
    second.mouse.click(500, 300)
    expect(second.locator("#notice")).to_contain_text("That was not saved")


def test_the_marks_train_the_same_model_and_serve_as_a_gate(teach, slides, small, work, tmp_path):
    api = teach()
    for source in range(3):
        mark_both(api, source)
    assert "Each of 3 patients was then scored" in save(api)["validation"]
    trained = pylorus.train(work / "cohort.csv", output=tmp_path / "run", folds=3, **small)
    taught = json.loads((work / "models/annotation-tiles/model.json").read_bytes())["state"][
        "taught"
    ]
    assert taught["tiles"] == len(trained.predictions)
    card = (work / "models/annotation-tiles/card.html").read_text("utf-8")
    assert "Each of 3 patients was then scored" in card and "synthetic images" in card
    right = (
        trained.predictions.eval("truth == predicted").groupby(trained.predictions["truth"]).mean()
    )
    assert taught["held_out_correct"] == pytest.approx(
        right.to_dict(), abs=0.1
    )  # `train` also calibrates
    assert Gate.supplied(work, {"tumour": (), "normal": ()}, {}).regions == {
        "tumour": "tumour",
        "normal": "normal",
    }


def test_held_out_accuracy_is_low_when_patients_marks_disagree(teach):
    """A model that had seen a patient's own marks could not be wrong on them all."""
    api = teach()
    mark_both(api, 0)
    for name, points in (("tumour", IN_NORMAL), ("normal", IN_TUMOUR)):
        for point in points:
            dab(api, name, point, 1)
    shares = re.findall(r"(\d+)% of '", save(api)["validation"])
    assert len(shares) == 2 and all(int(share) < 25 for share in shares)


def test_marks_outlast_a_killed_server(teach, slides, small, work):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in small.items()]
    command = [
        sys.executable,
        "-u",
        "-m",
        "pylorus",
        "view",
        slides,
        "-o",
        work,
        "--no-browser",
        *flags,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stdout if "http" in line).strip()
            dab(
                Client(SimpleNamespace(url=url, port=urlsplit(url).port)),
                "tumour",
                IN_TUMOUR[0],
            )
            with pytest.raises(pylorus.PylorusError, match="Another viewer is working"):
                teach()
        finally:
            server.send_signal(signal.SIGKILL)
    api = teach(work, None)
    dab(api, "normal", IN_NORMAL[0])
    assert marked(work, slides) == pytest.approx(
        dict.fromkeys(["normal", "tumour"], np.pi * 200**2), rel=0.02
    )


def test_a_later_mark_takes_from_an_earlier_and_an_edit_elsewhere_is_kept(teach, slides, work):
    api = teach()
    dab(api, "normal", (1000, 1000), radius=400)
    dab(api, "tumour", (1000, 1000), radius=200)
    areas = marked(work, slides)
    assert areas["normal"] == pytest.approx(3 * areas["tumour"], rel=0.01)
    in_qupath = Objects("annotation", [shapely.box(0, 0, 100, 100)], ["Stroma"])
    write_geojson(work / "labels/a.geojson", [in_qupath], {"Stroma": "#00ff00"})
    table = pd.read_csv(work / "cohort.csv").assign(ebv=["yes", "no", "no"])
    table.to_csv(work / "cohort.csv", index=False, sep=";")
    dab(api, "tumour", IN_TUMOUR[0], 1)
    state = dab(api, "tumour", IN_TUMOUR[0])
    assert (
        set(marked(work, slides)) == {"Stroma", "tumour"}
        and state["classes"][-1]["name"] == "Stroma"
    )
    teach()
    kept = pd.read_csv(work / "cohort.csv")
    assert kept["ebv"].tolist() == ["yes", "no", "no"]
    assert kept["annotation"].tolist()[:2] == ["labels/a.geojson", "labels/b.geojson"]


def test_an_annotation_is_corrected_in_a_copy(teach, slides, work, tmp_path):
    shapes = [shapely.box(256, 256, 2816, 2304), shapely.box(1792, 256, 2816, 2304)]
    write_geojson(
        own := tmp_path / "own.geojson",
        [Objects("annotation", shapes, ["Mucosa", "Tumor"])],
        dict.fromkeys(["Mucosa", "Tumor"], "#000000"),
    )
    before = own.read_bytes()
    api = teach(pd.DataFrame({"patient": ["p"], "slide": [slides / "a.svs"], "annotation": [own]}))
    assert {each["name"]: each["tiles"] for each in settled(api)["classes"]} == {
        "Mucosa": 192,
        "Tumor": 128,
    }
    api("sources/0/rename-class", {"old": "Tumor", "name": "tumour"})
    dab(api, None, (1000, 1000))
    expected = {"Mucosa": 1536 * 2048 - np.pi * 200**2, "tumour": 1024 * 2048}
    assert marked(work, slides) == pytest.approx(expected, rel=0.002) and own.read_bytes() == before


def test_predicted_regions_become_marks_only_when_accepted_and_are_never_scored(
    teach, slides, work, tmp_path
):
    mark_both(api := teach())
    save(api)
    maps = pylorus.predict(work, slides, tmp_path / "maps")
    api = teach(maps, later := tmp_path / "later")
    assert not (later / "labels").exists()
    for source in range(2):
        assert api(f"sources/{source}/accept", {"predicted": True})["can_undo"]
    area = maps.predictions["area_mm2_tumour"][0] * 4e6
    assert marked(later, slides)["tumour"] == pytest.approx(area, rel=0.01)
    assert pd.read_csv(later / "cohort.csv")["annotation_made"][0] == "partly model-labelled"
    assert "of 2 patients, and is unvalidated" in save(api)["validation"]


def test_an_accepted_map_becomes_marks_until_it_is_undone(teach, slides, work, tmp_path):
    mark_both(api := teach(slides / "a.svs"))
    settled(api)
    api("sources/0/accept", {"predicted": False})
    assert marked(work, slides)["tumour"] == pytest.approx(4 * TUMOUR.area, rel=0.1)
    api("sources/0/undo", {"source": 0})
    assert marked(work, slides)["tumour"] == pytest.approx(2 * np.pi * 300**2, rel=0.02)


def test_the_marks_serve_a_lesion_map(teach, mapped, work, tmp_path):
    drawn, expected = mapped
    rows = pd.read_csv(drawn.cohort)
    for kind in ("slide", "annotation"):
        rows[kind] = [drawn.cohort.parent / name for name in rows[kind]]
    api = teach(rows)
    for source in range(len(rows)):
        dab(api, None, (1, 1), source, radius=1)
    assert pd.read_csv(work / "cohort.csv")["annotation"].str.startswith("labels/").all()
    found = pylorus.map(work / "cohort.csv", tmp_path / "maps")
    ours, theirs = (
        pd.read_csv(each.output / "measurements.csv").select_dtypes("number")
        for each in (found, expected)
    )
    pd.testing.assert_frame_equal(ours, theirs, atol=0.02, check_dtype=False)


def test_places_are_offered_from_every_slide(teach):
    mark_both(api := teach())
    settled(api)
    assert {place["source"] for place in api("sources/0/places")} == {0, 1, 2}
    alike = api("sources/0/places?x=2300&y=1300")
    assert {place["source"] for place in alike} == {0, 1, 2}
    assert all(place["box"][0] >= 1792 for place in alike)
    assert "Click on tissue" in api("sources/0/places?x=10&y=10")["error"]


@pytest.mark.parametrize(
    ("action", "body", "said"),
    [
        ("draw", {"name": "nerve", "stroke": {"tool": "brush", "points": [[1, 1]]}}, "nerve"),
        (
            "draw",
            {"name": "tumour", "stroke": {"tool": "polygon", "points": [[1, 1], [9, 9]]}},
            "encloses nothing",
        ),
        (
            "draw",
            {"name": "tumour", "stroke": {"tool": "brush", "points": [[1, 1]] * 5001}},
            "at most 5000",
        ),
        ("add-class", {"name": "Tumour"}, "is taken"),
        ("add-class", {"name": "x" * 41}, "up to 40"),
        ("undo", {"source": 0}, "nothing to undo"),
        ("accept", {"predicted": True}, "no map to accept"),
    ],
)
def test_what_cannot_be_done_is_said_and_changes_nothing(teach, work, action, body, said):
    assert said in teach()(f"sources/0/{action}", body)["error"]
    assert not (work / "labels").exists()


def test_a_folder_is_never_confused_with_other_work(teach, slides, work, tmp_path):
    dab(api := teach(), "tumour", IN_TUMOUR[0])
    assert "Erase its marks first" in api("sources/0/remove-class", {"name": "tumour"})["error"]
    assert api.fetch("/sources/0/undo", {"source": 0}).status == 403
    with pytest.raises(pylorus.PylorusError, match="already has another slide called 'a'"):
        teach(own := shutil.copy(slides / "b.svs", tmp_path / "a.svs"))
    dab(teach(own, tmp_path / "other"), "tumour", IN_TUMOUR[0])
    shutil.copy(slides / "c.svs", own)
    with pytest.raises(pylorus.PylorusError, match="its size differs"):
        teach(own, tmp_path / "other")
    (tmp_path / "cohort.csv").write_text("mine")
    with pytest.raises(pylorus.PylorusError, match="from other work"):
        teach(slides, tmp_path)
    with pytest.raises(pylorus.PylorusError, match="name a folder for your work with -o"):
        pylorus.view(slides, browser=False)


def test_a_slide_that_cannot_be_read_does_not_stop_the_others(teach, slides, tmp_path):
    (broken := tmp_path / "broken.svs").write_text("not a slide")
    api = teach([broken, slides / "a.svs"])
    assert "broken.svs" in api("sources/0")["error"]
    mark_both(api, 1)
    assert settled(api, 1)["map"]["areas"]["tumour"] == pytest.approx(TUMOUR.area / 1e6, rel=0.1)
