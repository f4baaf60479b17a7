"""The viewer as it is used, in Chromium. Overlays are judged from screenshots."""

import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from playwright.sync_api import expect
from results_page import BLACK, BLUE, FIRST, SECOND, YELLOW, extent, opened, seen

from pylorus.core.files import write_json
from pylorus.slides.stain import fit_stain
from pylorus.synthetic.slide import Scanner, draw_slide


@pytest.fixture
def visit(open_page, serve):
    return lambda folder, **options: opened(open_page(serve(folder).url, **options))


def without_lines(pixels):
    return cv2.medianBlur(pixels, 9)


def without_layers(page):
    page.keyboard.down(" ")
    pixels = seen(page)
    page.keyboard.up(" ")
    return pixels


def on_page(page, box):
    stage = page.locator("#stage").bounding_box()
    return stage["x"] + box[::2].mean(), stage["y"] + 55 + box[1::2].mean()


def drag(page, start, by):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*np.add(start, by), steps=2)
    page.wait_for_timeout(100)  # at rest, so that the slide does not glide on
    page.mouse.move(*np.add(start, by))
    page.mouse.up()


@pytest.mark.parametrize("density", [1, 2])
def test_overlays_stay_on_their_pixels_through_zoom_and_pan(results, visit, marks, density):
    page = visit(results, device_scale_factor=density)
    page.get_by_label("Opacity of Model's map").fill("1")
    page.keyboard.press("Escape")

    def square():
        """The map fills the black square, and the annotation's line runs along its edge."""
        found, layered = extent(without_layers(page), BLACK, 110), seen(page)
        near = np.zeros_like(layered)
        around = np.s_[found[1] - 20 : found[3] + 20, found[0] - 20 : found[2] + 20]
        near[around] = layered[around]
        assert extent(near, SECOND) == pytest.approx(np.add(found, (1, 1, -1, -1)), abs=2)
        assert extent(near, FIRST, 40) == pytest.approx(np.add(found, (-1, -1, 1, 1)), abs=2)
        return found

    whole = square()
    page.mouse.move(*on_page(page, whole))
    page.mouse.wheel(0, -400)
    expect(page.locator("#overview")).to_be_visible()
    page.mouse.move(0, 0)
    closer = square()
    assert (larger := np.ptp(closer[::2]) / np.ptp(whole[::2])) > 1.5
    assert on_page(page, closer) == pytest.approx(on_page(page, whole), abs=1.5 * larger)
    drag(page, on_page(page, closer), (-90, 25))
    page.mouse.move(0, 0)
    assert square() == pytest.approx(np.add(closer, (-90, 25, -90, 25)), abs=2)

    page.get_by_role("button", name="20×").click()
    expect(page.locator("#scale-text")).to_have_text("50 µm · 20×")
    assert np.ptp(square()[::2]) == pytest.approx(100, abs=1)  # The square is 50 µm wide.
    assert page.locator("#scale-bar").bounding_box()["width"] == pytest.approx(100)
    disc = extent(without_layers(page), BLUE, 110)
    assert extent(seen(page), YELLOW, 70) == pytest.approx(disc, abs=2)


def test_layers_hover_and_gallery(results, visit, marks):
    page = visit(results)
    bare = without_layers(page)
    square = extent(bare, BLACK, 110)
    x, y = int(square[::2].mean()), int(square[1::2].mean())
    assert seen(page)[y, x] == pytest.approx(0.45 * np.array(SECOND), abs=4)
    page.mouse.move(*on_page(page, square))
    expect(page.locator("#hover")).to_have_text(f"P(normal)0.12P({marks.odd_class})0.88")
    page.locator(".keys button", has_text=marks.odd_class).click()
    assert seen(page)[y, x].max() < 5
    page.locator("#layer-map select").select_option(label="P(normal)")
    expect(page.locator("#gallery img")).to_have_count(4)
    page.locator("#gallery button").nth(1).click()
    for key in "man":
        page.keyboard.press(key)
    expect(page.locator(".overlay img, #layer-map .ramp")).to_have_count(0)
    expect(page.locator("#gallery [aria-current], .leaflet-marks-pane path")).to_have_count(2)
    found = extent(seen(page), BLACK, 110)
    stage = page.locator("#stage").bounding_box()
    middle = stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2
    assert on_page(page, found) == pytest.approx(middle, abs=2) and np.ptp(found[::2]) > 250


def test_the_models_colour_is_compared_with_the_original(results, visit, tmp_path):
    draw_slide(tmp_path / "data/slides/a.svs", (960, 720), scanner=Scanner(density=(1.5, 0.7, 0.6)))
    shutil.rmtree(results / "a")
    (tmp_path / "data/drawn/a.geojson").unlink()
    stain = fit_stain("reinhard-slide").model_dump()
    card = {"method": "tiles", "stain": "none", "target": {"name": "ebv", "kind": "classes"}}
    write_json(results / "models.json", {"models": {"m": card | {"state": {"stain": stain}}}})
    page = visit(results)
    original = seen(page).astype(int)
    page.get_by_role("button", name="Normalised").click()
    expect(page.locator("#colour-note")).to_contain_text("by reinhard-slide")
    normalised = seen(page).astype(int)
    page.get_by_role("button", name="Compare").click()
    left, right = np.s_[60:, 100:280], np.s_[60:, 300:480]
    both = seen(page)
    assert np.abs(normalised - original)[right].mean() > 8
    assert np.abs(both - original)[left].mean() < 1 and np.abs(both - normalised)[right].mean() < 1


def test_cases_are_sorted_filtered_and_stepped_through(results, visit, marks):
    page = visit(results)
    names, current = page.locator(".case b"), page.locator("#case-name")
    expect(names).to_have_text(["007", "NA", marks.odd_id, "1e5", "e"])
    page.keyboard.press("ArrowRight")
    expect(page.locator("#sources [aria-pressed=true]")).to_have_text("a2")
    page.get_by_label("Sort by").select_option("error")
    expect(names).to_have_text(["NA", marks.odd_id, "1e5", "007", "e"])
    page.get_by_label("Right or wrong").select_option("Wrong")
    page.keyboard.press("j")
    page.keyboard.press("ArrowDown")
    expect(current).to_have_text(marks.odd_id)
    assert page.locator("img[src=x]").count() == 0
    page.get_by_label("Right or wrong").select_option("")
    for label, value, shown in (
        ("Truth", "neg", ["NA", "1e5"]),
        ("Site", "Y", ["NA", "1e5"]),
        ("Quality flag", "unusual", ["1e5"]),
    ):
        page.get_by_label(label, exact=True).select_option(value)
        expect(names).to_have_text(shown)
        page.get_by_label(label, exact=True).select_option("")
    page.get_by_label("Lowest score").fill("0.5")
    expect(names).to_have_text(["NA", "007"])
    page.keyboard.press("Escape")
    page.keyboard.type("/a2\n")
    expect(current).to_have_text("007")
    page.keyboard.press("k")
    page.reload()
    expect(current).to_have_text("007")


def test_predictions_that_have_lost_their_headings_say_so(results, visit):
    table = results / "predictions.csv"
    table.write_text(table.read_text().replace("prob_", "P "))
    expect(visit(results).locator("#list-warning")).to_contain_text("no column for a score")


def test_a_moved_slide_is_pointed_to(results, visit, tmp_path):
    (tmp_path / "data").rename(tmp_path / "moved")
    page = visit(results)
    expect(page.locator("#message")).to_contain_text(str(tmp_path / "data/slides/a.svs"))
    page.get_by_label("Where it is now").fill(str(tmp_path / "moved"))
    page.keyboard.press("Enter")
    expect(page.locator("#notices")).to_have_text("Found a.svs and 5 more that moved with it.")
    assert np.ptp(extent(without_layers(page), BLACK, 110)[::2]) > 15


def test_a_specimen_is_visited_corrected_and_saved(mapped, maps, visit, no_figures):
    page = visit(maps)

    def strip(number):
        while not (box := page.locator(f"[data-strip='{number}'] .strip").bounding_box()):
            continue  # It was redrawn between being found and being measured.
        return box["x"], box["y"] + box["height"] / 2, box["width"]

    # The click lands on the line of the strip, where the focus of por was drawn.
    truth = mapped[0].truth.iloc[2]
    x, y, width = strip(3)
    page.mouse.click(x + width * (0.3 * truth["start"] + 0.7 * truth["end"]) / truth["length"], y)
    expect(page.locator("#sources [aria-pressed=true]")).to_have_text("ESD-1-2")
    expect(page.locator(".here")).to_have_attribute("r", "4.5")
    seen(page)
    centre = page.evaluate("import('./slide-map.js').then(({ map }) => map.getCenter())")
    shapes = shapely.from_geojson((mapped[0].cohort.parent / "ESD-1-2.geojson").read_text()).geoms
    depth = next(shape for shape in shapes if shape.geom_type == "LineString")
    assert depth.distance(shapely.Point(centre["lng"], centre["lat"])) * 8 < 300  # microns

    page.get_by_role("button", name="Flip").click()
    expect(page.locator("[data-strip='3']")).to_contain_text("◄")
    x, y, width = strip(3)
    drag(page, (x + 20, y), (2 * width / truth["length"], 0))
    page.get_by_label("Shift left").click()
    page.get_by_role("button", name="Undo").click()
    page.get_by_label("Move down").click()
    expect(page.locator("[data-strip='4']")).to_contain_text("◄")
    page.get_by_label("Move up").click()
    expect(page.locator("#strip-name")).to_have_text("Strip 3")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".chosen[data-strip='4']")).to_contain_text("◄")
    expect(page.locator("#specimen-margin")).to_contain_text("reaches the last strip (strip 4)")
    button = page.get_by_label("Shift right").bounding_box()
    for _ in range(5):
        with page.expect_response("**/preview"):
            page.mouse.click(button["x"] + 5, button["y"] + 5)
    expect(page.locator("#specimen-status")).to_have_text("Not saved yet.")
    assert page.get_by_label("Shift right").bounding_box() == button
    x, y, _ = strip(1)
    drag(page, (x + 20, y), (0, strip(2)[1] - y))
    assert pd.read_csv(maps / "layout.csv")["reverse"].eq("no").all()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("#specimen-status")).to_contain_text("Saved in layout.csv")
    before, after = (pd.read_csv(maps / name) for name in ("earlier/layout-1.csv", "layout.csv"))
    assert after["strip"].tolist() == [1, 2, 3, 4]
    places = ["slide", "pieces"]
    assert after[places].to_numpy().tolist() == before[places].to_numpy()[[1, 0, 3, 2]].tolist()
    assert after["reverse"].tolist() == ["no", "no", "no", "yes"]
    assert after["offset_mm"].tolist() == pytest.approx([0, 0, 0, 4.5], abs=0.11)
    expect(page.locator("#rows")).to_contain_text("margin involved")


def test_a_ct_slice_is_upright_windowed_and_outlined(scans, visit):
    page = visit(scans)
    readout = page.locator("#ct-readout")
    expect(readout).to_contain_text("Slice 9 of 12, outlined")
    pixels = seen(page)
    block, body = (extent(without_lines(pixels), (grey,) * 3, 3) for grey in (230, 38))
    per_mm = np.ptp(body[::2]) / 60
    edges = np.array([38, 8, 52, 16]) * per_mm + np.tile(body[:2], 2)
    assert block == pytest.approx(edges, abs=per_mm / 2 + 3)  # Its rim is blended.
    assert extent(pixels, (255, 200, 0), 30) == pytest.approx(edges, abs=2.5)
    cube = extent(pixels, (86, 180, 233), 12)
    assert cube[[0, 3]] == pytest.approx(np.array([30, 27]) * per_mm + body[:2], abs=2.5)
    page.mouse.move(*on_page(page, block))
    expect(readout).to_contain_text("200 HU")

    page.get_by_role("button", name="Lung").click()
    expect(readout).to_contain_text("Width 1500, level -600")
    assert seen(page)[body[3] - 20, body[0] + 60, 0] == round(255 * 1250 / 1500)
    page.keyboard.press("PageUp")
    page.keyboard.press("PageUp")
    expect(readout).to_contain_text("Slice 11 of 12\n")
    assert not (np.abs(seen(page) - np.array([255, 200, 0])).max(axis=2) < 30).any()
    page.get_by_role("button", name="Coronal").click()
    expect(readout).to_contain_text("of 40, outlined")
    pixels = seen(page)
    top = extent(without_lines(pixels), (212,) * 3, 3)[1]
    assert extent(pixels, (255, 200, 0), 30)[1::2] == pytest.approx(
        top + per_mm * np.array([6, 15]), abs=3
    )


def test_the_report_opens_with_its_pictures(maps, visit):
    page = visit(maps)
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Report").click()
    picture = opened.value.get_by_alt_text("The strips straightened")
    expect(picture).to_have_js_property("complete", True)
    assert picture.evaluate("image => image.naturalWidth") > 100
