"""What the viewer says beside a picture: scales, shares, cut-offs and reasons."""

import io

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from pylorus.core.files import write_csv, write_json
from pylorus.results.inputs import write_inputs
from pylorus.viewer.cases import find_models, list_cases
from pylorus.viewer.folder import Folder
from pylorus.viewer.session import Session
from pylorus.viewer.slide_tiles import Square

CARD = {"method": "tiles", "stain": "none", "target": {"name": "ebv", "kind": "classes"}}


def listed(path):
    folder = Folder(path)
    return list_cases(folder, find_models(folder)[0])


def test_each_fold_has_its_own_cut_off_and_the_test_set_has_the_final_models(tmp_path):
    calls = {"fold": [1, 1, 2, 2, 3, "test"], "prob_pos": [0.01, 0.03, 0.08, 0.5, 0.2, 0.4]}
    calls |= {"predicted": ["neg", "pos", "neg", "pos", "neg", "pos"], "prob_neg": 0}
    rows = pd.DataFrame(
        CARD | {"target": "ebv", "id": list("abcdef"), "patient": list("abcdef")} | calls
    )
    write_csv(tmp_path / "predictions.csv", rows)
    card = CARD | {
        "target": CARD["target"] | {"classes": ["neg", "pos"]},
        "decision": {"youden": 0.3},
    }
    write_json(tmp_path / "models.json", {"models": {"m": card}})
    found = listed(tmp_path)
    expected = [(0.01, 0.03)] * 2 + [(0.08, 0.5)] * 2 + [(0.2, np.nan), (0.3, 0.3)]
    np.testing.assert_equal([case["cut_off"] for case in found["cases"]], expected)
    assert found["unit"] == "patient"


def test_a_faint_map_is_faint_beside_a_strong_one_whichever_is_opened_first(results):
    for name, most in (("a", 8.0), ("b", 0.5)):
        tiles = {"x": [0, 100, 200], "y": 0, "span": 100, "pull": [-most / 2, 0, most]}
        write_csv(results / name / "tiles.csv", pd.DataFrame(tiles))
    session = Session(Folder(results))
    faint, strong = (session.scene(number).layer(0) for number in (2, 0))
    assert faint.legend()["limits"] == strong.legend()["limits"] == pytest.approx((-8, 8), abs=0.1)
    faint, strong = (
        np.array(Image.open(io.BytesIO(each.png(Square(0, 0, 0)))).convert("RGB"))[
            50, [50, 150, 250]
        ]
        for each in (faint, strong)
    )
    assert faint.min() > 225 and strong[1].tolist() == [247] * 3
    assert strong[0].argmax() == 2 and strong[2].tolist() == [190, 25, 20]


@pytest.mark.parametrize("kind", ["tiles", "segmentation"])
def test_shares_are_of_tissue_and_not_of_the_glass_under_the_map(results, tmp_path, kind):
    """Each class has half of the map, but two thirds of the second half are glass."""
    tissue = np.full((72, 120), 7, np.uint8)
    tissue[:, :80] = 1
    Image.fromarray(tissue).save(tmp_path / "qc.png")
    table = pd.read_csv(results / "inputs.csv", dtype=str, keep_default_na=False)
    write_csv(results / "inputs.csv", table.assign(artefacts=str(tmp_path / "qc.png")))
    tiles = {"x": [0, 2400], "y": 0, "span": 2400, "prob_normal": [1, 0], "prob_tumour": [0, 1]}
    write_csv(results / "a/tiles.csv", pd.DataFrame(tiles))
    if kind == "segmentation":
        mask = np.zeros((288, 480), np.uint8)
        mask[:, 240:] = 1
        classes = {"classes": {0: "normal", 1: "tumour"}}
        tifffile.imwrite(results / "a/mask.tif", mask, tile=(512, 512), metadata=classes)
    legend = Session(Folder(results)).scene(0).layer(0).legend()
    assert [key["amount"] for key in legend["classes"]] == ["75%", "25%"]
    assert "without glass" in legend["note"]


def test_the_legend_names_the_nuclei_that_count_as_lymphocytes(results):
    model = {"classes": ["inflammatory", "long", "round"], "lymphocytes": ["inflammatory"]}
    write_json(results / "a/summary.json", {"model": model})
    scene = Session(Folder(results)).scene(0)
    nuclei = next(offer for offer in scene.offers if offer.group == "nuclei").load()
    assert nuclei.legend()["note"] == "The results count inflammatory nuclei as lymphocytes."


def test_a_file_with_no_scale_says_why_it_may_keep_its_colours(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((600, 600, 3), 200, np.uint8), tile=(256, 256))
    write_inputs(tmp_path, pd.DataFrame({"id": ["a"], "slide": [tmp_path / "a.tif"]}), {})
    write_csv(tmp_path / "summary.csv", pd.DataFrame({"id": ["a"]}))
    assert "records no scale" in Session(Folder(tmp_path)).scene(0).colour_note()


def test_a_run_whose_cache_is_gone_says_why_it_has_no_map(results, tmp_path):
    write_json(results / "models/m/model.json", CARD)
    features = pd.DataFrame({"id": ["b"], "features": [tmp_path / "cache/b.h5"]})
    write_csv(results / "tables/m-features.csv", features)
    session = Session(Folder(results))
    assert "cache may have been cleared" in session.open(2)["slide"]["hint"]
    assert "keeps no map" in session.open(3)["slide"]["hint"]
