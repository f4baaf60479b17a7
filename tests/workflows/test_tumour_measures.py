"""The measures of a tumour, against shapes and lymphocytes that were planted."""

import numpy as np
import pandas as pd
import shapely
from drawn_regions import annotate
from pytest import approx

import pylorus
from pylorus.learn.nuclei.margin import invasive_margin
from pylorus.synthetic.histology import Histology
from pylorus.synthetic.slide import Region, draw_slide

CELL_UM = 8
XS, YS = np.meshgrid(*[(np.arange(500) + 0.5) * CELL_UM] * 2)
RADIUS = np.hypot(XS - 2000, YS - 2000)


def margin_mm2(tumour, tissue):
    return invasive_margin(tumour, tissue, CELL_UM).sum() * (CELL_UM / 1000) ** 2


def test_a_round_tumour_has_a_ring_of_one_millimetre_whatever_it_encloses():
    ring = approx(np.pi * (1.7**2 - 0.7**2), rel=0.015)
    assert margin_mm2(RADIUS < 1200, RADIUS < 1900) == ring
    assert margin_mm2((RADIUS < 1200) & (RADIUS > 300), RADIUS < 1900) == ring


def test_neither_glass_nor_a_sliver_beside_it_makes_a_margin():
    tissue = (abs(XS - 2000) < 1800) & (abs(YS - 2000) < 1000)
    assert margin_mm2(tissue, tissue) == 0
    assert margin_mm2(RADIUS < 1150, RADIUS < 1200) == 0
    assert margin_mm2(tissue & (XS < 2000), tissue) == approx(1 * 2, rel=0.015)


def band(left, right):
    return shapely.box(left + 96, 96, right + 96, 256)


def test_a_strip_with_planted_lymphocytes_is_measured_zone_by_zone(tmp_path):
    """From the left: 300 um of centre, the margin's two halves, and 200 um beyond it."""
    planted = {(0, 300): 500, (300, 800): 2000, (800, 1300): 4000, (1300, 1500): 9000}
    regions = [Region(Histology(lymphocytes=n), band(*at)) for at, n in planted.items()]
    draw_slide(tmp_path / "slides/strip.svs", (3392, 704), 0.5, regions)
    drawn = {"Tumor": shapely.box(0, 0, 1792, 704), "Stroma": shapely.box(1792, 0, 2792, 704)}
    annotate(tmp_path / "slides/strip.geojson", drawn)

    result = pylorus.nuclei(tmp_path / "slides", tmp_path / "out", within="tumour", geojson=False)
    (found,) = pd.read_csv(result.output / "summary.csv").itertuples()
    assert found.area_mm2_tumour == approx(0.8 * 0.16, rel=0.08)
    assert found.area_mm2_stroma == approx(0.5 * 0.16, rel=0.08)
    assert found.area_mm2_unclassified == approx(0.2 * 0.16, rel=0.08)
    assert found.share_of_tissue == approx(0.8 / 1.5, abs=0.02)
    assert found.margin_mm2 == approx(0.16, rel=0.08)
    assert found.lymphocytes_per_mm2 == approx((3 * 500 + 5 * 2000) / 8, rel=0.2)
    assert found.lymphocytes_per_mm2_margin == approx(3000, rel=0.2)
    assert found.lymphocytes_per_mm2_centre == approx(500, rel=0.5)

    nuclei = pd.read_csv(result.output / "strip/nuclei.csv")
    assert len(nuclei) == found.nuclei and nuclei["x"].max() <= 1792 + CELL_UM
    assert found.epithelial_share == approx((nuclei["class"] == "epithelial").mean())
    report = (result.output / "report.html").read_text("utf-8")
    assert "500 µm on each side" in report and "stands for lymphocytes" in report

    annotate(tmp_path / "slides/strip.geojson", {"Tumor": drawn["Stroma"]})
    again = pylorus.nuclei(tmp_path / "slides", result.output, within="tumour", geojson=False)
    assert again.table.empty and "annotated again" in again.excluded[0].reason
