"""From a scan to a mask that is measured rightly: in a browser, and through the page's addresses."""

import json
from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk
from ct_files import ORIGIN, SPACING, image, save, save_series, save_structures
from playwright.sync_api import expect
from pytest import approx
from scipy.spatial.transform import Rotation

import pylorus
from pylorus.cohort.inputs import read_inputs
from pylorus.core.errors import PylorusError
from pylorus.ct.lesion import read_ct, read_lesion
from pylorus.viewer import work_table as table
from pylorus.viewer.outlining import mask_file

expect.set_options(timeout=60_000)

VOXEL_MM3 = float(np.prod(SPACING))
SHAPE = (14, 40, 48)
# Off centre on every axis, so that any mirroring misses it.
BLOCK = np.s_[2:9, 6:16, 28:40]
FEW_FEATURES = {"featureClass": {"shape": ["VoxelVolume"], "firstorder": ["Mean"]}}


def block():
    voxels = np.full(SHAPE, -100, np.int16)
    voxels[BLOCK] = 80
    return voxels


def box(index, top=6, bottom=16, left=28, right=40):
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    return {"tool": "polygon", "index": index, "points": corners}


class Desk:
    """A running page, and the requests that it would make."""

    def __init__(self, source, output, **options):
        self.server, self.output = pylorus.view(source, output, browser=False, **options), output

    def ask(self, path, body=None):
        connection = HTTPConnection("127.0.0.1", self.server.port)
        address, headers = (
            urlsplit(self.server.url).path + path,
            {"content-type": "application/json"},
        )
        connection.request("POST" if body else "GET", address, body and json.dumps(body), headers)
        with connection.getresponse() as response:
            content = response.read()
        connection.close()
        return content if "/slices/" in path else json.loads(content)

    def edit(self, *edits, case=0):
        return [self.ask(f"cases/{case}/edit", edit) for edit in edits][-1]

    def table(self):
        return pd.read_csv(self.output / "cohort.csv", dtype=str, keep_default_na=False)

    def lesion(self, case=0):
        return read_lesion(read_inputs(self.output / "cohort.csv").rows.iloc[case].to_dict(), {})

    def measure(self):
        return pylorus.radiomics(self.output / "cohort.csv", params=FEW_FEATURES)


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def started(source, output="work", **options):
            desk = Desk(source, tmp_path / output, **options)
            stack.callback(desk.server.stop)
            return desk

        yield started


@pytest.fixture
def scan(tmp_path):
    return save(tmp_path / "scan.nii.gz", block())


def oblique_series(folder):
    """Tilted, with its rows and slices stored backwards. Upright, it is `block()`."""
    turn = Rotation.from_euler("xz", (12, -17), degrees=True).as_matrix()
    across, down, normal = turn[:, 0], -turn[:, 1], -turn[:, 2]
    save_series(
        folder, block()[::-1, ::-1], ImageOrientationPatient=[*across.round(6), *down.round(6)]
    )
    for path in folder.iterdir():
        file = pydicom.dcmread(path)
        depth = file.ImagePositionPatient[2] - ORIGIN[2]
        file.ImagePositionPatient = (ORIGIN + depth * normal).round(4).tolist()
        file.save_as(path)
    return folder


class Hand:
    """Points at a slice's columns and rows, from where the picture should be on the screen."""

    def __init__(self, page):
        self.page = page
        expect(page.locator("#ct-readout")).to_contain_text("Slice")
        self.area = page.locator("#ct").bounding_box()

    def at(self, column, row):
        area = self.area
        scale = min(area["width"] / SHAPE[2], area["height"] / SHAPE[1]) / 1.02
        return (
            area["x"] + area["width"] / 2 + scale * (column - SHAPE[2] / 2),
            area["y"] + area["height"] / 2 + scale * (row - SHAPE[1] / 2),
        )

    def go_to(self, index):
        self.page.locator("#slice").fill(str(index))
        self.page.locator("#slice").blur()
        expect(self.page.locator("#ct-readout")).to_contain_text(f"Slice {index + 1} of")

    def click(self, key, *points):
        self.page.keyboard.press(key)
        for point in points:
            self.page.mouse.click(*self.at(*point))

    def drag(self, key, first, *others):
        self.page.keyboard.press(key)
        self.page.mouse.move(*self.at(*first))
        self.page.mouse.down()
        for point in others:
            self.page.mouse.move(*self.at(*point), steps=2)
        self.page.mouse.up()


def test_from_oblique_dicom_to_a_mask_that_radiomics_measures(start, open_page, tmp_path):
    desk = start(folder := oblique_series(tmp_path / "series"))
    hand = Hand(page := open_page(desk.server.url))
    corners = box(2)["points"]
    hand.go_to(2)
    hand.click("p", *corners, corners[0])
    hand.go_to(5)
    hand.click("g", (33, 10))
    page.get_by_label("Threshold").check()
    hand.drag("b", (26, 8), (42, 8), (42, 14), (26, 14))  # The median filter rounds the corners.
    hand.go_to(8)
    hand.click("g", (33, 10))
    page.get_by_label("Threshold").uncheck()
    hand.drag("b", (8, 30), (14, 30))
    page.get_by_label("Width").fill("10")
    page.get_by_label("Width").blur()
    hand.drag("e", (8, 30), (14, 30))
    expect(page.locator("#saving")).to_have_text("Saved")
    expect(page.locator("#legend")).to_have_text("3 slices drawn4 slices filled")
    expect(page.locator("#measures")).to_have_text("1.34 ml, mean 80 HU")

    (row,) = desk.measure().features.to_dict("records")
    assert row["original_shape_VoxelVolume"] == approx(7 * 10 * 12 * VOXEL_MM3, rel=1e-4)
    assert (row["original_firstorder_Mean"], row["mask_drawn"]) == (80, "filled between slices")
    saved, ct = sitk.ReadImage(desk.output / "masks/series.nrrd"), read_ct(folder)
    assert np.array_equal(sitk.GetArrayFromImage(saved), ct.voxels > 0)
    for fact in ("GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(saved, fact)() == approx(getattr(ct.to_itk(), fact)(), abs=1e-5)


def test_nothing_is_lost_to_a_reload_a_second_tab_or_a_change_of_slice(start, open_page, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    desk = start(save(tmp_path / f"{name}.nrrd", block()))
    hand = Hand(open_page(desk.server.url))
    expect(hand.page.locator("#case-name")).to_have_text(name)
    hand.click("p", *box(7)["points"])
    hand.go_to(3)  # with the polygon still open
    expect(hand.page.locator("#legend")).to_have_text("1 slice drawn")
    assert desk.edit(box(6))["drawn"] == [6, 7]  # as a second tab would
    hand.page.keyboard.press("Control+z")
    expect(hand.page.locator("#notice")).to_contain_text("changed in another tab")
    hand.page.reload()
    expect(hand.page.locator("#ct-readout")).to_contain_text("Slice 4 of")
    expect(hand.page.locator("#legend")).to_have_text("2 slices drawn")
    hand.page.keyboard.press("Control+z")
    expect(hand.page.locator("#legend")).to_have_text("1 slice drawn")
    assert desk.lesion().key_slices == [7, 7, 7]
    hand.page.get_by_role("button", name="Redo").click()
    expect(hand.page.locator("#legend")).to_have_text("2 slices drawn")
    desk.server.stop()
    hand.click("b", (33, 10))
    expect(hand.page.locator("#saving")).to_have_text("The last change was not made")


@pytest.mark.parametrize("order", ["RAI", "PIL"])
@pytest.mark.parametrize("spacing", [SPACING, (2.5, 0.8, 0.8), (0.8, 2.5, 0.8)])
def test_any_order_of_axes_and_any_plane_of_slices(start, tmp_path, order, spacing):
    stored = sitk.DICOMOrient(image(block(), spacing), order)
    desk = start(save(tmp_path / "scan.nrrd", stored))
    axis = desk.ask("cases/0")["axis"]
    assert spacing[2 - axis] == 2.5
    rows, columns = (part for each, part in enumerate(BLOCK) if each != axis)
    sides = rows.start, rows.stop, columns.start, columns.stop
    desk.edit(box(BLOCK[axis].start, *sides), box(BLOCK[axis].stop - 1, *sides))
    assert np.array_equal(desk.lesion().mask, sitk.GetArrayFromImage(stored) > 0)
    for each, part in enumerate(BLOCK):
        content = desk.ask(f"cases/0/slices/{each}/{part.start}")
        expected = block().take(part.start, each).ravel()
        assert np.array_equal(np.frombuffer(content, "<i2", len(expected)), expected)
        assert np.array_equal(np.frombuffer(content[-len(expected) :], "u1") > 0, expected > 0)


def test_filling_keeps_the_volume_of_a_ball_that_lies_aslant(start, tmp_path):
    z, y, x = np.indices((31, 60, 110))
    ball = (z - 15) ** 2 + (y - 30) ** 2 + (x - 10 - 3 * z) ** 2 < 12.5**2
    desk = start(save(tmp_path / "ball.nrrd", np.int16(180 * ball - 100), spacing=(1, 1, 1)))
    grow = {"tool": "grow", "threshold": (0, 200), "tolerance": 0, "reach_mm": 30}
    desk.edit(*(grow | {"index": z, "point": (10.5 + 3 * z, 30.5)} for z in (3, 15, 27)))
    mask = desk.lesion().mask
    assert mask.sum() == approx(ball.sum(), rel=0.02)
    assert (mask & ball).sum() > 0.95 * ball.sum()


def test_growing_stops_at_an_edge_and_at_its_reach(start, tmp_path):
    noisy = block() + np.random.default_rng(0).normal(0, 15, SHAPE).astype(np.int16)
    desk = start(save(tmp_path / "noisy.nrrd", noisy))
    grow = {"tool": "grow", "index": 4, "point": (33.5, 10.5), "tolerance": 40, "reach_mm": 30}
    desk.edit(grow)
    assert 110 < desk.lesion().mask[BLOCK].sum() == desk.lesion().mask.sum()
    desk.edit({"tool": "clear-all"}, grow | {"point": (12.5, 28.5), "reach_mm": 6})
    assert desk.lesion().mask.sum() * 0.8**2 == approx(np.pi * 6**2, rel=0.05)


def test_empty_slices_never_lower_a_volume_in_silence(start, scan):
    desk, whole = start(scan), 7 * 120 * VOXEL_MM3 / 1000
    state = desk.edit({"tool": "fill", "fill": False}, box(2), box(5), box(8))
    assert (state["kind"], state["volume_ml"]) == ("key slices only", approx(whole))
    assert desk.lesion().is_partial and desk.lesion().volume_ml == approx(whole)
    state = desk.edit(box(6))
    assert state["fill"] and "switched on" in state["notice"]
    assert desk.lesion().volume_ml == approx(whole)
    state = desk.edit({"tool": "fill", "fill": False})
    assert state["kind"] == desk.table()["mask_drawn"][0] == "with empty slices"
    assert "skips slices" in state["refusal"]


def test_key_slices_that_would_pass_for_a_whole_outline_are_refused(scan, tmp_path):
    mask = np.zeros(SHAPE, bool)
    mask[[0, 6, 7, 13], 6:16, 28:40] = True
    with pytest.raises(PylorusError, match="only 4 of the 14 slices"):
        read_lesion({"ct": scan, "mask": save(tmp_path / "mask.nrrd", mask)}, {})
    mask[0] = mask[0, ::-1]  # now a lesion of its own
    apart = read_lesion({"ct": scan, "mask": save(tmp_path / "mask.nrrd", mask)}, {})
    assert apart.volume_ml == approx(4 * 120 * VOXEL_MM3 / 1000)


def test_the_brush_is_round_where_pixels_are_not_square(start, tmp_path):
    desk = start(save(tmp_path / "scan.nrrd", block(), spacing=(0.5, 1, 3)))
    desk.edit({"tool": "brush", "index": 4, "points": [(24, 10), (24, 20)], "width_mm": 12})
    assert desk.lesion().box[1:] == np.s_[4:26, 12:36]
    assert desk.lesion().mask.sum() * 0.5 == approx(np.pi * 6**2 + 10 * 12, rel=0.02)


def test_a_filled_slice_is_corrected_as_it_is_seen(start, scan):
    eraser = {"tool": "eraser", "index": 4, "points": [(28.5, 6.5)], "width_mm": 0.5}
    desk = start(scan)
    assert desk.edit(box(2), box(8), eraser)["drawn"] == [2, 4, 8]
    assert desk.lesion().areas[2] == 119
    assert desk.edit({"tool": "clear", "index": 4})["drawn"] == [2, 8]
    assert desk.lesion().areas[2] == 120


@pytest.mark.parametrize("label", ["胃 GTV", "2"])
def test_a_given_mask_is_corrected_in_a_copy(start, tmp_path, label):
    (data := tmp_path / "data").mkdir()
    for name in "ab":
        save_series(data / name, block() + (name == "b"))
    outlines = {"body": [(0, 1, 30, 1, 30)], "胃 GTV": [(z, 6, 16, 28, 40) for z in (2, 3)]}
    file = pydicom.dcmread(
        save_structures(data / "a.dcm", {"body": outlines["body"], "x": outlines["胃 GTV"]})
    )
    file.SpecificCharacterSet, file.StructureSetROISequence[1].ROIName = "ISO_IR 192", "胃 GTV"
    file.save_as(data / "a.dcm")
    (data / "cohort.csv").write_text(
        "patient,ct,mask,mask2,note\n007,a,a.dcm,a.dcm,=1+1\n008,b,,,x\n"
    )
    before = {path: path.read_bytes() for path in data.rglob("*") if path.is_file()}
    desk = start(data / "cohort.csv", label=label)
    assert desk.table()["mask"].tolist() == [str(data / "a.dcm"), ""]
    assert desk.edit(box(4))["drawn"] == [2, 3, 4]
    assert desk.table()[["patient", "note", "mask"]].to_numpy().tolist() == [
        ["007", "'=1+1", "masks/a.nrrd"],
        ["008", "x", ""],
    ]
    measured = desk.measure()
    assert measured.features["original_shape_VoxelVolume"].tolist() == [approx(360 * VOXEL_MM3)]
    assert [item.id for item in measured.excluded] == ["b"]
    assert before == {path: path.read_bytes() for path in data.rglob("*") if path.is_file()}
    with pytest.raises(PylorusError, match=r"already holds cohort\.csv"):
        start(data / "cohort.csv", "data")


def test_work_goes_on_after_a_restart_and_added_labels_stay(start, scan, tmp_path):
    first = start(scan)
    with pytest.raises(PylorusError, match="Another viewer"):
        start(scan)
    first.table().assign(stage="T3", patient="P1").to_csv(first.output / "cohort.csv", index=False)
    first.edit(box(2), box(8))
    first.server.stop()
    (first.output / "cohort.csv").write_text(f"id,patient,ct,stage\nscan,P1,{scan},T3\n")  # a crash
    for source in (scan, first.output / "cohort.csv"):
        desk = start(source)
        assert desk.table()[["patient", "stage", "mask"]].to_numpy().tolist() == [
            ["P1", "T3", "masks/scan.nrrd"]
        ]
        state = desk.ask("cases/0/outline")
        assert (state["drawn"], state["filled"]) == ([2, 8], [3, 4, 5, 6, 7])
        desk.server.stop()
    (tmp_path / "other").mkdir()
    with pytest.raises(PylorusError, match="another scan called 'scan'"):
        start(save(tmp_path / "other/scan.nrrd", block()))
    desk = start(save(scan, block() + 1))
    assert "drawn on another scan" in desk.edit(box(4))["error"]


def test_a_mask_that_was_corrected_elsewhere_is_not_filled_again(start, scan):
    desk = start(scan)
    desk.edit(box(2), box(8))
    desk.server.stop()
    mask = sitk.ReadImage(path := desk.output / "masks/scan.nrrd")
    mask[3, 3, 5] = 1
    sitk.WriteImage(mask, path)
    start(scan).edit(box(9))
    assert desk.lesion().mask.sum() == 8 * 120 + 1


def test_two_lesions_on_one_scan_keep_their_own_masks(start, scan, tmp_path):
    (cohort := tmp_path / "lesions.csv").write_text(f"id,patient,ct\nx,P,{scan}\ny,P,{scan}\n")
    desk = start(cohort)
    desk.edit(box(2), box(8))
    desk.edit(box(2), box(4), case=1)
    volumes = desk.measure().features.set_index("id")["original_shape_VoxelVolume"]
    assert volumes.to_dict() == approx({"x": 840 * VOXEL_MM3, "y": 360 * VOXEL_MM3})


def test_a_failed_write_is_told_and_changes_nothing(start, scan, monkeypatch):
    def refuse(*_):
        raise PylorusError("It is locked.")

    desk = start(scan)
    with monkeypatch.context() as patch:
        patch.setattr(table, "write_csv", refuse)
        assert "not up to date" in desk.edit(box(2))["tableFault"]
        patch.setattr(mask_file, "write_nrrd", refuse)
        assert desk.edit(box(3)) == {"error": "It is locked."}
    state = desk.ask("cases/0/outline")
    assert (state["drawn"], state["tableFault"]) == ([2], "")
    assert desk.lesion().mask.sum() == 120


def test_bad_input_gets_a_reason(start, scan, tmp_path):
    (tmp_path / "broken.nrrd").write_text("not a scan")
    desk = start([scan, tmp_path / "broken.nrrd"])
    grow = {"tool": "grow", "index": 4, "point": (1, 1), "tolerance": 40, "reach_mm": 30}
    for edit, reason in [
        (box(14), "has 14 slices"),
        (box(-1), "index"),
        (box(2) | {"points": [(1, 1)] * 5001}, "at most 5000"),
        (box(2, top=1e9), "points"),
        (box(2) | {"threshold": (200, 0)}, "Swap them"),
        (box(2) | {"tool": "spray"}, "no tool 'spray'"),
        (grow | {"point": (-1, 1)}, "inside the scan"),
        (grow | {"threshold": (0, 200)}, "-100 HU, is outside"),
    ]:
        assert reason in desk.edit(edit)["error"]
    assert "could not be read" in desk.ask("cases/1")["error"]
    assert not (desk.output / "masks").exists()
    assert "too small" in desk.edit(box(2, 6, 7, 28, 30))["refusal"]
    desk.edit({"tool": "clear-all"})
    assert desk.table()["mask"].tolist() == ["", ""]
