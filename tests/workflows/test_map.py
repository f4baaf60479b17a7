import json
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from shapely.geometry import shape

import pylorus
from pylorus.core.errors import InputError, PylorusError
from pylorus.core.files import write_csv
from pylorus.report import style
from pylorus.slides.annotations import AnnotationRules
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.lesion.classes import lesion_classes
from pylorus.slides.lesion.photograph import fit_overlay, read_landmarks
from pylorus.slides.lesion.placements import Slot, assume_layout
from pylorus.slides.lesion.section import SectionFiles, read_section
from pylorus.slides.lesion.specimen import Specimen, lay_out
from pylorus.synthetic.slide import Region, draw_slide
from pylorus.synthetic.specimen import draw_specimen, write_true_predictions

RENDER = style.render


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    """Rendering is most of a small map's time, so only the tests that look at it pay."""
    monkeypatch.setattr(style, "render", lambda figure: (b"", b""))


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return draw_specimen(tmp_path_factory.mktemp("specimen"), 6, 2, length_mm=12, seed=1)


@pytest.fixture
def rows(drawn):
    table = pd.read_csv(drawn.cohort)
    return table.assign(
        **{c: [str(drawn.cohort.parent / n) for n in table[c]] for c in ("slide", "annotation")}
    )


def lesion(maps):
    return maps.measurements.iloc[0]


def assert_true(maps, truth, within=0.5):
    strips = maps.strips
    assert list(strips.slide) == list(truth.slide)
    np.testing.assert_allclose(strips.left_margin_mm, truth.start, atol=within)
    np.testing.assert_allclose(strips.right_margin_mm, truth.length - truth.end, atol=within)
    assert lesion(maps).length_mm == pytest.approx((truth.end - truth.start).max(), abs=within)
    assert lesion(maps).width_mm == 2 * truth.start.count()


def edit_layout(folder, row, **cells):
    layout = pd.read_csv(folder / "layout.csv", dtype=str)
    layout.loc[row, list(cells)] = list(cells.values())
    layout.to_csv(folder / "layout.csv", index=False)


def boxes(folder, tissue, marks):
    """One slide of rectangles, in mm."""
    regions = [Region("normal", shapely.box(*np.multiply(box, 1000))) for box in tissue]
    slide = draw_slide(folder / "a.svs", (1400, 900), 10, regions)
    shapes = shapely.transform([mark for _, mark in marks], lambda mm: mm * 100)
    names = [name for name, _ in marks]
    write_geojson(
        folder / "a.geojson",
        [Objects("annotation", shapes, names)],
        dict.fromkeys(names, "#000000"),
    )
    return pd.DataFrame({"slide": [str(slide)], "annotation": [str(folder / "a.geojson")]})


def test_annotations_give_the_true_lesion_in_every_export(drawn, tmp_path, monkeypatch):
    monkeypatch.setattr(style, "render", RENDER)
    maps = pylorus.map(drawn.cohort, tmp_path)
    assert_true(maps, drawn.truth, within=0.3)
    found = lesion(maps)
    assert found.area_mm2 == pytest.approx(2 * (drawn.truth.end - drawn.truth.start).sum(), rel=0.1)
    assert (found.main_subtype, found.depth_um, found.vertical_margin_um) == ("tub1", 420, 310)
    assert (found.reaches_first_strip, found.reaches_last_strip) == (False, False)
    picture = (tmp_path / "figures" / "esd-1-map.svg").read_text(encoding="utf-8")
    assert all(text in picture for text in ["420 µm (strip 4)", "Cut every 2 mm", "venous"])
    features = json.loads((tmp_path / "qupath" / "ESD-1-2.geojson").read_bytes())["features"]
    named = {f["properties"]["classification"]["name"]: shape(f["geometry"]) for f in features}
    assert named["strip 3"].length * 0.008 == pytest.approx(drawn.truth.length[2], abs=0.3)
    assert named["por"].distance(named["strip 4"]) == 0


@pytest.mark.parametrize("slides_at_hand", [True, False])
def test_predictions_give_it_too_and_say_what_the_model_cannot_see(drawn, tmp_path, slides_at_hand):
    folder = write_true_predictions(drawn, tmp_path / "predicted")
    if not slides_at_hand:
        pd.read_csv(folder / "inputs.csv").assign(slide="gone.svs").to_csv(folder / "inputs.csv")
    assert_true(pylorus.map(folder, tmp_path / "maps"), drawn.truth)
    numbers = json.loads((tmp_path / "maps" / "metrics.json").read_bytes())["specimens"]["ESD-1"]
    assert "no class (tub2, pap, por, sig, muc)" in " ".join(numbers["not_assessed"])


@pytest.mark.parametrize("scale", ["mpp", "fallback_mpp"])
def test_one_models_maps_are_found_among_several_and_two_are_refused(tmp_path, scale):
    tiles = pd.DataFrame([(x, y, 250) for x in range(0, 8000, 250) for y in range(0, 1000, 250)])
    tiles = tiles.set_axis(["x", "y", "span"], axis=1).assign(prob_background=0.5)
    write_csv(tmp_path / "p/esd/a/tiles.csv", tiles.assign(prob_tumour=(tiles.x < 3000) * 1.0))
    write_csv(tmp_path / "p/inputs.csv", pd.DataFrame({"id": ["a"], scale: [1]}))
    assert lesion(pylorus.map(tmp_path / "p", tmp_path / "m")).length_mm == pytest.approx(
        3, abs=0.1
    )
    shutil.copytree(tmp_path / "p/esd", tmp_path / "p/segment")
    with pytest.raises(PylorusError, match=r"several models \(esd, segment\)"):
        pylorus.map(tmp_path / "p", tmp_path / "m")


def test_corrections_are_drawn_kept_and_never_applied_to_other_slides(rows, tmp_path):
    first = pylorus.map(rows, tmp_path)
    edit_layout(tmp_path, 2, reverse="Yes", offset_mm="6,5")
    for _ in range(2):
        again = pylorus.map(rows, tmp_path, interval=3)
    assert again.strips.left_margin_mm[2] == first.strips.right_margin_mm[2]
    assert lesion(again).extent_mm > lesion(first).extent_mm + 5
    assert (lesion(again).width_mm, lesion(again).foci) == (1.5 * lesion(first).width_mm, 1)
    with pytest.raises(PylorusError, match="changed since the layout was corrected"):
        pylorus.map(rows[:2], tmp_path)
    assert "6.5" in (tmp_path / "layout.csv").read_text()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"pieces": "9"}, "piece 9 of a, which has 1 to 2"),
        ({"pieces": "2"}, "uses piece 2 of a twice"),
        ({"pieces": "one"}, "write pieces as 2 or 2\\+3"),
        ({"reverse": "perhaps"}, "row 2 of the layout: reverse"),
        ({"slide": "b"}, "names the slide 'b'"),
        ({"specimen": "b"}, "The specimens are: a"),
        ({"strip": "900"}, "may have 200"),
    ],
)
def test_a_wrong_layout_says_what_is_wrong(tmp_path, cells, message):
    rows = boxes(tmp_path, [(1, 1, 9, 2), (1, 4, 9, 5)], [])
    layout = pd.DataFrame(
        {"specimen": "a", "strip": ["1", "2"], "slide": "a", "pieces": ["1", "2"]}
    )
    layout = layout.assign(reverse="no", offset_mm="0", close_gaps="no")
    layout.loc[0, list(cells)] = list(cells.values())
    with pytest.raises(PylorusError, match=message):
        pylorus.map(rows, tmp_path / "maps", layout=layout)


def test_a_slide_left_out_of_the_series_leaves_a_gap(rows, tmp_path):
    maps = pylorus.map(rows.drop(1)[::-1], tmp_path / "numbered")
    assert list(maps.strips.slide.isna()) == [False, False, True, True, False, False]
    assert "No tissue was found for strips 3, 4" in lesion(maps).to_check
    maps = pylorus.map(rows.drop(1).drop(columns="strip"), tmp_path / "unnumbered")
    assert "ESD-1-3 follows ESD-1-1: a slide may be missing" in lesion(maps).to_check


def test_a_lost_last_slide_is_never_called_a_free_margin(rows, tmp_path):
    rows.loc[2, "slide"] = "gone.svs"
    maps = pylorus.map(rows, tmp_path)
    assert (maps.exit_status, lesion(maps).reaches_last_strip) == (1, None)
    assert "gone could not be used" in lesion(maps).to_check


def test_no_correction_silences_a_missing_slide(rows, tmp_path):
    pylorus.map(rows.drop(1), tmp_path)
    edit_layout(tmp_path, 0, reverse="yes")
    assert "strips 3, 4: a slide is missing" in lesion(pylorus.map(rows.drop(1), tmp_path)).to_check
    edit_layout(tmp_path, 2, strip="3")
    edit_layout(tmp_path, 3, strip="4")
    maps = pylorus.map(rows.drop(1), tmp_path)
    assert "strips 3, 4 had no tissue, and the layout leaves no gap" in lesion(maps).to_check
    assert (lesion(maps).complete, lesion(maps).horizontal_margin) == (False, None)


def test_a_slide_without_annotation_is_free_of_tumour_only_on_the_users_word(rows, tmp_path):
    rows.loc[2, "annotation"] = None
    maps = pylorus.map(rows, tmp_path)
    assert (maps.exit_status, lesion(maps).reaches_last_strip) == (1, None)
    assert "ESD-1: Incomplete; at least" in maps.summary
    assert maps.strips.tumour_mm.isna().tolist() == [False] * 4 + [True] * 2
    maps = pylorus.map(rows, tmp_path, tumour_free="esd-1-3.svs")
    assert (maps.exit_status, lesion(maps).horizontal_margin) == (0, "free")
    alone = pylorus.map(rows[1:].assign(specimen=["A", "B"], strip=1), tmp_path / "alone")
    assert "B: Incomplete; tumour is not excluded" in alone.summary
    assert np.isnan(alone.measurements.area_mm2[1])


def test_settings_and_notes_outlast_a_second_run_of_the_same_specimens(tmp_path):
    marks = [("A", shapely.box(2, 1, 5, 2)), ("B: 1+", shapely.box(6, 1, 7, 2))]
    rows, folder = boxes(tmp_path, [(1, 1, 9, 2)], marks).assign(patient="007"), tmp_path / "maps"
    first = lesion(pylorus.map(rows, folder, interval=3, tumour="b"))
    layout = pd.read_csv(folder / "layout.csv")  # As a spreadsheet does, this makes 007 a number.
    layout.assign(reverse=True, note="inked").to_csv(folder / "layout.csv", index=False, sep=";")
    again = lesion(pylorus.map(rows, folder))
    assert (again.area_mm2, again.left_margin_mm) == (first.area_mm2, first.right_margin_mm)
    assert pd.read_csv(folder / "layout.csv")["note"].tolist() == ["inked"]
    assert lesion(pylorus.map(rows.assign(patient="8"), folder, tumour="a")).width_mm == 2


def test_an_involved_margin_comes_first_and_foci_are_measured_as_the_lesion_is(tmp_path):
    marks = [shapely.box(0.5, 1, 4, 2), shapely.box(3, 3, 8, 4), shapely.box(11, 7, 12, 8)]
    tissue = [(1, top, 13, top + 1) for top in (1, 3, 5, 7)]
    maps = pylorus.map(boxes(tmp_path, tissue, [("por", m) for m in marks]), tmp_path / "maps")
    first = "Margin involved in a: tumour reaches the first strip (strip 1) and the last strip"
    assert maps.summary.startswith(first)
    assert lesion(maps).horizontal_margin == "involved"
    page = maps.report.read_text("utf-8")
    assert all(text in page for text in (first, "the left end of strip 1."))
    assert f">{lesion(maps).length_mm:.1f} × 4 mm; 1." in page


@pytest.mark.parametrize("mark", [shapely.LineString([(2, 1.5), (5, 1.5)]), shapely.Point(3, 1.5)])
def test_tumour_marked_without_an_outline_is_never_no_tumour(tmp_path, mark):
    maps = pylorus.map(boxes(tmp_path, [(1, 1, 9, 2)], [("Tumor", mark)]), tmp_path / "maps")
    assert "tumour is not excluded" in maps.summary
    assert "by a line or a point" in lesion(maps).to_check


def test_specimens_of_one_name_stay_with_their_patients(rows, tmp_path):
    maps = pylorus.map(rows.assign(patient=["患者1", "患者1", "$2$"], specimen="A"), tmp_path)
    assert list(maps.measurements.specimen) == ["患者1 A", "$2$ A"]


def test_margins_foci_and_tumour_off_the_strips(tmp_path):
    tissue = [(1, 1, 13, 2), (1, 4, 13, 5), (6, 7, 7, 8)]
    marks = [(0.5, 0.8, 3, 1.5), (9, 4, 10, 4.5), (6, 7, 7, 8), (11, 7, 12, 8)]
    lines = [("ruler", shapely.LineString([(5, 1), (5, 2)]))]
    rows = boxes(tmp_path, tissue, [("sig", shapely.box(*box)) for box in marks] + lines)
    found = lesion(pylorus.map(rows, tmp_path / "maps"))
    assert (found.left_margin_mm, found.foci, found.reaches_first_strip) == (0, 2, True)
    assert found.right_margin_mm == pytest.approx(3, abs=0.1)
    assert all(text in found.to_check for text in ["Add piece 3", "no tissue was found", "ruler"])


def test_fused_strips_are_pointed_out_and_a_cut_line_parts_them(tmp_path):
    tissue = [(1, 1, 13, 2), (1, 3, 13, 4), (1, 5.5, 13, 7.7)]
    maps = pylorus.map(boxes(tmp_path, tissue, []), tmp_path / "maps")
    assert "Strip 3 is 2.2 mm thick" in lesion(maps).to_check
    assert lesion(maps).length_mm == 0
    cut = [("cut", shapely.LineString([(0.5, 6.6), (13.5, 6.6)]))]
    maps = pylorus.map(boxes(tmp_path, tissue, cut), tmp_path / "maps")
    assert list(maps.strips.strip_length_mm) == pytest.approx([12] * 4, abs=0.15)


def test_unknown_classes_are_never_reported_as_no_tumour(tmp_path):
    marks = [("A", shapely.box(2, 1, 5, 2)), ("B", shapely.box(6, 1, 7, 2))]
    rows = boxes(tmp_path, [(1, 1, 9, 2)], marks)
    assert "No class was recognised" in pylorus.map(rows, tmp_path / "maps").summary
    assert lesion(pylorus.map(rows, tmp_path / "maps", tumour="a")).length_mm == pytest.approx(
        3, abs=0.1
    )
    with pytest.raises(PylorusError, match="no class 'C'"):
        pylorus.map(rows, tmp_path / "maps", tumour="C")


def test_a_colour_mask_a_few_pixels_short(cli, tmp_path):
    rows = boxes(tmp_path, [(1, 1, 13, 2)], [])
    mask = np.zeros((225 - 2, 350 - 3, 3), np.uint8)
    mask[25:50, 200:300] = 139, 0, 0
    Image.fromarray(mask).save(tmp_path / "a.png")
    rows.assign(annotation="a.png").to_csv(tmp_path / "cohort.csv", index=False)
    (tmp_path / "c.toml").write_text('[annotations.classes]\n"#8b0000" = "tub1"')
    run = cli("map", tmp_path / "cohort.csv", "--config", tmp_path / "c.toml", "-o", tmp_path / "m")
    found = pd.read_csv(tmp_path / "m" / "measurements.csv").iloc[0]
    assert (run.status, found.main_subtype) == (0, "tub1")
    assert [found.length_mm, found.right_margin_mm] == pytest.approx([4, 1], abs=0.15)


@pytest.fixture(scope="module")
def plain_specimen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    boxes(folder, [(1, 1 + 2 * n, 11, 2 + 2 * n) for n in range(4)], [])
    slots = [Slot("a", 1, read_section(AnnotationRules(), SectionFiles("a", folder / "a.svs")))]
    classes = lesion_classes([])
    Image.new("RGB", (600, 600)).save(folder / "photo.jpg")
    lanes = lay_out(slots, assume_layout("a", slots), classes)
    return Specimen("a", slots, lanes, classes, 2, False), folder / "photo.jpg"


@pytest.mark.parametrize(
    ("count", "fit", "matrix"),
    [
        (2, "similarity", [[16, -12, 200], [12, 16, 100], [0, 0, 1]]),
        (3, "affine", [[-20, 3, 400], [2, 30, 100], [0, 0, 1]]),
        (5, "perspective", [[30, 3, 100], [2, 30, 100], [0.02, 0.03, 1]]),
    ],
)
def test_landmarks_recover_the_view(plain_specimen, count, fit, matrix):
    specimen, photo = plain_specimen
    places = np.array([[0, 1, 1], [10, 7, 1], [10, 1, 1], [0, 7, 1], [3, 3, 1], [8, 5, 1]])
    seen = places @ np.transpose(matrix)
    seen = seen[:, :2] / seen[:, 2:]
    table = pd.DataFrame({"Strip": [1, 4, 1, 4, 2], "along": ["left", "Right", "right", 0, 3]})
    table[["x", "y"]] = seen[:5]
    overlay = fit_overlay(specimen, read_landmarks(table[:count], photo, ["a"]))
    assert overlay.fit == fit
    assert overlay.to_photo(places[5:, :2]) == pytest.approx(seen[5:], abs=2)
    with pytest.raises(InputError, match="at least two landmarks"):
        fit_overlay(specimen, read_landmarks(table[:1], photo, ["a"]))


def test_landmarks_as_a_spreadsheet_saves_them_and_a_faulty_cell():
    table = pd.DataFrame({"specimen": 7, "strip": 1, "along": ["Left", "2,5 mm"], "x": 1, "y": 2})
    marks = read_landmarks(table, "p.jpg", ["007", "B"])
    assert marks[["specimen", "along"]].to_numpy().tolist() == [["007", "left"], ["007", "2,5"]]
    with pytest.raises(PylorusError, match="row 3 of the landmarks, 'x' is 'n/a'"):
        read_landmarks(table.assign(x=[1, "n/a"]), "p.jpg", ["007"])


def test_the_overlay_is_drawn_and_a_bad_one_does_not_cost_the_map(plain_specimen, tmp_path):
    rows = boxes(tmp_path, [(1, 1, 9, 2)], [("por", shapely.box(2, 1, 5, 2))])
    shutil.copy(plain_specimen[1], tmp_path)
    marks = pd.DataFrame({"strip": 1, "along": ["left", "right"], "x": [100, 500], "y": 300})
    marks.assign(photo="photo.jpg").to_csv(tmp_path / "marks.csv", index=False)
    pylorus.map(rows, tmp_path / "maps", landmarks=tmp_path / "marks.csv")
    pylorus.map(rows, tmp_path / "maps")
    assert (tmp_path / "maps" / "figures" / "a-overlay.png").exists()
    maps = pylorus.map(
        rows, tmp_path / "maps", photo=tmp_path / "photo.jpg", landmarks=marks.assign(y=900)
    )
    assert "outside the photograph" in maps.excluded[0].reason
    assert lesion(maps).main_subtype == "por"


def test_a_mucosa_that_the_model_never_saw_is_not_shown_as_normal(drawn, tmp_path):
    predicted = write_true_predictions(drawn, tmp_path / "predicted")
    for path in predicted.glob("*/tiles.csv"):
        write_csv(path, pd.read_csv(path).query("prob_tub1 < 0.5"))
    runs = pylorus.map(predicted, tmp_path / "maps").segments
    unseen = (runs.end_mm - runs.start_mm)[runs["class"] == "not assessed"].sum()
    assert unseen > 0.8 * (drawn.truth.end - drawn.truth.start).sum()
