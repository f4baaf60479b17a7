import json
import os

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from pytest import approx

import pylorus
from pylorus.learn.nuclei.model import SHIPPED
from pylorus.synthetic.histology import Histology
from pylorus.synthetic.slide import Region, draw_slide

PLANTED_PER_MM2 = 2000


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A slide with lymphocytes in its left half, and a blank field."""
    folder = tmp_path_factory.mktemp("nuclei")
    regions = [
        Region(Histology(lymphocytes=PLANTED_PER_MM2), shapely.box(40, 20, 240, 220)),
        Region(Histology(lymphocytes=0), shapely.box(240, 20, 440, 220)),
    ]
    draw_slide(folder / "half.svs", (1840, 920), 0.25, regions)
    Image.new("RGB", (200, 200), "white").save(folder / "blank.png")
    inputs = [folder / "half.svs", folder / "blank.png"]
    return inputs, pylorus.nuclei(inputs, folder / "out", mpp=0.5)


def test_planted_lymphocytes_are_found_where_they_lie(run):
    _, result = run
    nuclei = pd.read_csv(result.output / "half" / "nuclei.csv")
    assert list(nuclei) == ["x", "y", "area_um2", "class"]
    lymphocytes = nuclei[nuclei["class"] == "inflammatory"]
    assert len(lymphocytes) == approx(PLANTED_PER_MM2 * 0.2**2, rel=0.3)
    assert (lymphocytes["x"] * 0.25 < 245).mean() > 0.9
    assert lymphocytes["area_um2"].median() == approx(np.pi * 2.9 * 2.7, rel=0.4)

    (summary,) = result.table.itertuples()
    assert summary.nuclei == len(nuclei)
    assert summary.lymphocyte_share_by_number == approx(len(lymphocytes) / len(nuclei))
    by_area = lymphocytes["area_um2"].sum() / nuclei["area_um2"].sum()
    assert summary.lymphocyte_share_by_area == approx(by_area, rel=1e-3)


def test_outlines_match_the_table(run):
    folder = run[1].output / "half"
    nuclei = pd.read_csv(folder / "nuclei.csv")
    features = json.loads((folder / "nuclei.geojson").read_text())["features"]
    shapes = [shapely.geometry.shape(each["geometry"]) for each in features]
    assert [each["properties"]["classification"]["name"] for each in features] == list(
        nuclei["class"]
    )
    assert shapely.contains_xy(shapes, nuclei["x"], nuclei["y"]).all()
    assert shapely.area(shapes).sum() * 0.25**2 == approx(nuclei["area_um2"].sum(), rel=0.1)


def test_a_field_without_nuclei_gets_a_reason_and_no_zero(run):
    _, result = run
    assert result.exit_status == 1
    assert [each.id for each in result.excluded] == ["blank"]
    assert "No nuclei were found" in result.excluded[0].reason
    assert not (result.output / "blank").exists()


def test_a_rerun_keeps_finished_slides_and_never_passes_off_stale_ones(run, cli):
    (slide, _), first = run
    table = first.output / "half" / "nuclei.csv"
    written = table.stat().st_mtime_ns
    pd.testing.assert_frame_equal(pylorus.nuclei(slide, first.output).table, first.table)
    os.utime(slide, (0, 0))
    stale = cli("nuclei", slide, "-o", first.output)
    assert stale.status == 1
    assert "a slide since replaced" in stale.text
    assert table.stat().st_mtime_ns == written


def test_a_folder_with_no_model_is_refused(run, cli, tmp_path):
    refused = cli("nuclei", run[0][0], "--model", tmp_path, "-o", tmp_path / "out")
    assert refused.status == 2
    assert "holds no model" in refused.text


def test_the_shipped_model_is_small():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 15e6


@pytest.mark.parametrize(("field", "mpp", "size"), [(9, 0.125, "small"), (4, 0.5, "large")])
def test_real_fields_are_refused_at_half_or_twice_their_pixel_size(
    data, tmp_path, field, mpp, size
):
    Image.open(data / f"consep/images/test_{field}.jpg").crop((0, 0, 800, 800)).save(
        path := tmp_path / "field.png"
    )
    wrong = pylorus.nuclei(path, tmp_path / "wrong", mpp=mpp)
    assert wrong.table.empty
    assert f"too {size}" in wrong.excluded[0].reason
    assert "--mpp" in wrong.excluded[0].reason
    assert not (tmp_path / "wrong/field").exists()
    assert len(pylorus.nuclei(path, tmp_path / "right", mpp=0.25).table) == 1
