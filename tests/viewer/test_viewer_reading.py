"""Reading through cases in Chromium: reviews, pictures, and keeping one's place."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from results_page import BLACK, FIRST, SECOND, YELLOW, extent, opened, seen

import pylorus
from pylorus.core.files import write_csv
from pylorus.results.inputs import write_inputs

OUTLINE, INK = (255, 200, 0), (28, 37, 48)


@pytest.fixture
def unmapped(results):
    """Quicker to show."""
    shutil.rmtree(results / "a")
    return results


def picture(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save picture").click()
    with Image.open(download.value.path()) as image:
        assert image.format == "PNG"
        return np.array(image.convert("RGB"))


def has(pixels, colour):
    return (np.abs(pixels - np.array(colour)).max(axis=2) < 10).any()


def test_reviews_outlast_a_reload_and_a_second_tab(unmapped, serve, open_page, marks):
    url = serve(unmapped).url
    page, other = opened(open_page(url)), opened(open_page(url))
    page.keyboard.type(f"yw{marks.odd_id} jd")  # Within a note, keys are only letters.
    page.reload()
    note = page.get_by_label("Note")
    expect(note).to_have_value(f"{marks.odd_id} jd")
    expect(page.locator("#review-status")).to_have_text("Saved in review.csv.")
    other.get_by_label("Note").fill("Seen twice")
    expect(other.get_by_label("Note")).to_have_value(f"{marks.odd_id} jd\nSeen twice")
    expect(other.locator("#verdicts [aria-pressed=true]")).to_have_text("Agree")
    assert other.locator("img[src=x]").count() == 0

    page.get_by_label("Reviewed or not").select_option("Not reviewed")
    page.keyboard.type("jdj")
    expect(page.locator("#case-name")).to_have_text(marks.odd_id)
    page.get_by_label("Reviewed or not").select_option("Disagreed")
    expect(page.locator(".case b")).to_have_text(["NA"])


def test_a_reload_and_back_return_to_the_same_place(unmapped, serve, open_page):
    page = opened(open_page(serve(unmapped).url))
    name, scale = page.locator("#case-name"), page.locator("#scale-text")
    page.get_by_role("checkbox", name="Annotations").uncheck()
    page.get_by_label("Truth").select_option("pos")
    page.get_by_label("Sort by").select_option("error")
    page.locator("#sources button", has_text="a2").click()
    page.get_by_role("button", name="Grey").click()
    page.get_by_role("button", name="20×").click()
    expect(scale).to_have_text("50 µm · 20×")
    before = seen(page)
    page.reload()
    expect(scale).to_have_text("50 µm · 20×")
    expect(page.locator(".case b").last).to_have_text("007")
    expect(page.locator("#count")).to_have_text("2 shown, from 4 patients, and 1 left out")
    expect(page.locator("#sources [aria-pressed=true]")).to_have_text("a2")
    assert np.abs(seen(page) - before.astype(int)).mean() < 0.1
    page.keyboard.press("k")
    expect(scale).not_to_contain_text("20×")
    page.go_back()
    expect(name).to_have_text("007")
    expect(scale).to_have_text("50 µm · 20×")
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("checkbox", name="Annotations")).not_to_be_checked()


def test_a_stopped_viewer_says_so_and_its_successor_saves_the_note(unmapped, browser):
    with browser.new_page() as page:
        with pylorus.view(unmapped, browser=False) as first:
            page.goto(first.url)
            opened(page).keyboard.press("j")
            expect(page.locator("#case-name")).to_have_text("NA")
            seen(page)
        page.get_by_role("button", name="40×").click()
        expect(page.locator("#stopped")).to_contain_text(f"--port {first.port}")
        assert np.median(seen(page)) < 220  # Glass is white.
        with pylorus.view(unmapped, port=first.port, browser=False) as second:
            page.get_by_label("Note").fill("Written meanwhile")
            expect(page.locator("#review-status")).to_contain_text(
                "Not saved. The viewer has stopped"
            )
            page.goto(second.url)
            expect(page.locator("#review-status")).to_have_text("Saved in review.csv.")
    rows = pd.read_csv(unmapped / "review.csv", keep_default_na=False)
    assert rows[["id", "note"]].to_numpy().tolist() == [["NA", "Written meanwhile"]]


def test_errors_scores_tabs_and_buttons_can_be_read(tmp_path, slide, serve, open_page):
    patient, ending = "TCGA-BR-4253", "0f0e1d2c-1111-2222-3333-44445555666"
    names = [f"{patient}-01Z-00-DX{n}.{ending}{n}" for n in (1, 2)]
    inputs = {"id": [*names, "b"], "patient": [patient, patient, "b"], "slide": slide}
    write_inputs(tmp_path, pd.DataFrame(inputs), {})
    calls = {"id": [patient, "b"], "patient": [patient, "b"], "fold": 1, "truth": ["neg", "pos"]}
    calls |= {"predicted": ["pos", "neg"], "prob_neg": 0, "prob_pos": [0.9987, 0.0031]}
    write_csv(tmp_path / "predictions.csv", pd.DataFrame(calls))
    page = opened(open_page(serve(tmp_path).url))
    expect(page.locator(".case .doubt")).to_have_text(["✕ False positive", "✕ Missed positive"])
    expect(page.locator(".case .score")).to_have_text(["0.9987", "0.0031"])
    expect(page.locator("#result")).to_contain_text("lay between 0.0031 and 0.9987")
    expect(tabs := page.locator("#sources button")).to_have_text(["…DX1", "…DX2"])
    expect(tabs.last).to_be_in_viewport(ratio=1)
    assert tabs.last.evaluate("tab => tab.scrollWidth <= tab.clientWidth")

    page.get_by_role("button", name="Compare").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#colour [aria-pressed=true]:focus")).to_have_text("Normalised")
    # This slide has one flat stain.
    expect(page.locator("#colour-warning")).to_contain_text("keeps its original colours")


def test_a_picture_has_the_layers_a_true_scale_bar_and_the_legend(results, serve, open_page, marks):
    page = opened(open_page(serve(results).url))
    expect(page.locator("#layer-map")).to_contain_text("Shares are of")
    page.get_by_label("Opacity of Model's map").fill("1")
    page.get_by_role("button", name="10×").click()
    expect(page.locator("#scale-text")).to_have_text("100 µm · 10×")
    seen(page)
    width = 2 * round(page.locator("#stage").bounding_box()["width"])
    view, legend = np.hsplit(picture(page), [width])
    square = extent(view, SECOND, 10)
    # At twice the page's pixels, each is 0.5 µm. The square is 50 µm, less the line round it.
    assert square[2:] - square[:2] == pytest.approx([95, 95], abs=3)
    assert extent(view, FIRST, 10) == pytest.approx(np.add(square, (-5, -5, 5, 5)), abs=2)
    assert has(view, YELLOW) and np.ptp(extent(view[-84:-68], INK, 10)[::2]) == 200
    assert all(has(legend, colour) for colour in (FIRST, SECOND, YELLOW))

    page.locator(".keys button", has_text=marks.odd_class).click()
    page.keyboard.press("n")
    page.get_by_role("button", name="Grey").click()
    view, legend = np.hsplit(picture(page), [width])
    assert not has(legend, SECOND) and not has(legend, YELLOW) and np.ptp(view[20, 20]) <= 1
    assert extent(view, BLACK, 10) == pytest.approx(square, abs=2)


def test_a_ct_keeps_its_lesion_plane_and_window_and_is_saved(scans, serve, open_page):
    rows = pd.read_csv(scans / "inputs.csv")
    write_csv(scans / "inputs.csv", pd.concat([rows, rows.assign(id="t")]))
    write_csv(scans / "predictions.csv", pd.DataFrame({"id": ["s", "t"], "risk": [2, 1]}))
    page = opened(open_page(serve(scans).url))
    expect(readout := page.locator("#ct-readout")).to_contain_text("of 12")
    for key in ("3", "+", "Shift+ArrowRight", "Shift+ArrowUp", "+", "+"):
        page.keyboard.press(key)
    page.get_by_role("button", name="Sagittal").click()
    expect(readout).to_contain_text("of 60, outlined")
    lesion = extent(seen(page), OUTLINE, 30)
    per_mm = np.ptp(lesion[::2]) / 8
    assert per_mm > 20 and np.ptp(lesion[1::2]) / per_mm == pytest.approx(9, abs=0.2)
    page.keyboard.press("j")
    expect(page.locator("#case-name")).to_have_text("t")
    expect(page.locator("#save-picture")).to_be_enabled()
    expect(readout).to_contain_text("of 60, outlined\nWidth 1500")
    centred = extent(seen(page), OUTLINE, 30)
    assert centred[2:] - centred[:2] == pytest.approx(lesion[2:] - lesion[:2], abs=2)
    page.keyboard.press("Shift+ArrowLeft")
    assert extent(seen(page), OUTLINE, 30)[0] == pytest.approx(centred[0] + 200, abs=1)
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.down(" ")
    assert not has(seen(page), OUTLINE)
    page.keyboard.up(" ")

    width = 2 * round(page.locator("#stage").bounding_box()["width"])
    view, legend = np.hsplit(picture(page), [width])
    drawn = np.ptp(extent(view, OUTLINE, 30)[::2]) - 4  # less its line
    assert drawn == pytest.approx(2 * np.ptp(centred[::2]) - 4, abs=3) and has(legend, OUTLINE)
    bar = extent(view[-74:-70, : width // 3], (255, 255, 255), 3)
    assert np.ptp(bar[::2]) == pytest.approx(drawn * 5 / 8, abs=3)
