"""`tiles` and `ebv-tracer` on drawn slides, which prove the plumbing and not the accuracy."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
from tiny_encoders import save_tiny_encoder

import pylorus
from pylorus.core.errors import PylorusError
from pylorus.core.recipe import TISSUE_RULE, Stain, Tiling
from pylorus.learn.tiles.ebv_labels import CLASSES
from pylorus.learn.tiles.slide_map import SlideMap
from pylorus.methods.ebv_tracer import ebv_scores
from pylorus.slides.annotations import Region as Drawn
from pylorus.slides.annotations import class_shares, read_annotations
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.images import write_image
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput
from pylorus.slides.reader import open_slide
from pylorus.slides.stain.networks import StainNet, weights_of
from pylorus.slides.stain.trained import write_trained
from pylorus.synthetic.slide import Region, blob, draw_slide

pytestmark = pytest.mark.usefixtures("no_figures_in_module")

EXACT = {"precision": "float32"}
SMALL = {"tile_um": 64, "tile_px": 32, "folds": 2, **EXACT}
NORMAL, TUMOUR = shapely.box(64, 64, 320, 448), shapely.box(320, 64, 576, 448)


def annotate(path, shapes):
    objects = Objects("annotation", list(shapes.values()), list(shapes))
    write_geojson(path, [objects], dict.fromkeys(shapes, "#000000"))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tiles")


@pytest.fixture(scope="module")
def encoder(folder):
    return str(save_tiny_encoder(folder / "tiny"))


@pytest.fixture(scope="module")
def cohort(folder):
    rows = []
    for number in range(8):
        regions = [Region("stroma", NORMAL), Region(("tumour", "lymphoid")[number % 2], TUMOUR)]
        slide = draw_slide(folder / f"s{number}.svs", (640, 512), 1, regions, seed=number)
        drawn = annotate(folder / f"s{number}.geojson", {"Normal": NORMAL, "Tumor": TUMOUR})
        rows.append((f"p{number}", str(slide), str(drawn), ("negative", "positive")[number % 2]))
    return pd.DataFrame(rows, columns=["patient", "slide", "annotation", "ebv"])


@pytest.fixture(scope="module")
def tracer(folder, cohort, encoder):
    config = {"ebv-tracer": {"train": "head", "fusion": False}}
    settings = {"method": "ebv-tracer", "encoder": encoder, "stain": "two-stage", **SMALL}
    return pylorus.train(cohort, "ebv", folder / "tracer", config=config, **settings)


def test_ebv_tracer_reports_three_scores_and_its_tiles(tracer):
    numbers = tracer.metrics["targets"]["ebv"]["cross_validation"]
    assert [score["auc"]["value"] for score in numbers["rival_scores"].values()] == [1] * 3
    (tiles,) = numbers["tiles"].values()
    assert list(tiles) == list(CLASSES)
    assert min(each["f1"]["value"] for each in tiles.values()) > 0.55  # Guessing gives 0.28.


def test_ebv_tracer_predicts_scores_maps_and_regions(tracer, cohort, tmp_path):
    benign = draw_slide(tmp_path / "b.svs", (640, 512), 1, [Region("stroma", NORMAL)], seed=1)
    blank = draw_slide(tmp_path / "blank.svs", (640, 512), 1, [])
    result = pylorus.predict(tracer, [cohort.slide[1], benign, blank], tmp_path / "out", **EXACT)
    scores = result.predictions.set_index("id")
    assert scores.score_ebv_per_tissue["s1"] == pytest.approx(0.5, rel=0.1)
    assert scores.score_ebv_area_mm2["s1"] == pytest.approx(TUMOUR.area / 1e6, rel=0.1)
    assert scores.score_ebv_per_tissue["b"] < 0.02
    assert [item.id for item in result.excluded] == ["blank"]

    with open_slide(cohort.slide[1]) as slide:
        regions = read_annotations(tmp_path / "out/s1/regions.geojson", slide)
    found = shapely.union_all([each.shape for each in regions if each.label == CLASSES[2]])
    assert (found & TUMOUR).area / (found | TUMOUR).area > 0.85
    tiles = pd.read_csv(tmp_path / "out/s1/tiles.csv")
    assert list(tiles) == ["x", "y", "span", *(f"prob_{name}" for name in CLASSES)]


def test_a_microarray_is_scored_core_by_core(tracer, cohort, tmp_path):
    cores = annotate(tmp_path / "cores.geojson", {"A-1": NORMAL, "A-2": TUMOUR})
    rows = {"patient": ["a", "b"], "slide": cohort.slide[1], "annotation": str(cores)}
    table = pd.DataFrame(rows | {"region": ["A-1", "A-2"]})
    scores = pylorus.predict(tracer, table, tmp_path / "out", **EXACT).predictions
    assert scores.score_ebv_per_tissue.tolist() == pytest.approx([0, 1], abs=0.1)
    assert scores.tissue_mm2.tolist() == pytest.approx([NORMAL.area / 1e6] * 2, rel=0.05)


def test_no_tumour_is_no_score_rather_than_zero():
    scores = ebv_scores(dict(zip(CLASSES, (2, 0, 0), strict=True)))
    assert scores["score_ebv_per_tissue"] == 0
    assert np.isnan(scores["score_ebv_per_tumour"])


@pytest.fixture(scope="module")
def known_areas(folder):
    tissue = blob(2500, 2000, 2100, 1600, 1)
    positive, negative = (
        tissue & blob(1500, 1900, 900, 1000, 2),
        tissue & blob(3600, 2100, 800, 900, 3),
    )
    shapes = dict(zip(CLASSES, (tissue - positive - negative, negative, positive), strict=True))
    regions = map(Region, ("normal", "tumour", "lymphoid"), shapes.values(), strict=True)
    path = draw_slide(folder / "known.svs", (2500, 2000), 2, list(regions))
    with OpenInput(Input("known", "slide", path)) as opened:
        yield opened, shapes


@pytest.mark.parametrize("overlap", [0, 0.1, 0.25, 0.33, 0.5, 0.75, 0.9])
def test_a_correct_classifier_gives_the_true_scores_at_any_overlap(known_areas, overlap):
    opened, shapes = known_areas
    grid = opened.plan(Tiling(size_um=256, overlap=overlap))
    drawn = [Drawn(shape, name) for name, shape in shapes.items()]
    truth = class_shares(drawn, CLASSES, grid.coords * opened.mpp, 256).argmax(1)
    found = SlideMap.of(CLASSES, grid, np.eye(3)[truth], opened, TISSUE_RULE)
    expected = ebv_scores({name: shape.area / 1e6 for name, shape in shapes.items()})
    assert ebv_scores(found.areas_mm2()) == pytest.approx(expected, rel=0.05)


def test_a_fine_tuned_model_needs_only_its_own_folder(cohort, encoder, tmp_path):
    own = shutil.copytree(encoder, tmp_path / "encoder")
    rows = cohort[cohort.ebv == "positive"].copy()
    rows.loc[7, "annotation"] = str(
        annotate(tmp_path / "far.json", {"Tumor": shapely.box(700, 0, 900, 9)})
    )
    config = {"tiles": {"train": "all", "epochs": 8, "rate": 0.01, "batch": 16}}
    run = pylorus.train(rows, None, tmp_path / "run", encoder=str(own), config=config, **SMALL)
    assert (run.predictions.truth == run.predictions.predicted).mean() > 0.9
    assert [(item.id, "outside the slide" in item.reason) for item in run.excluded] == [
        ("s7", True)
    ]
    shutil.rmtree(own)
    (areas,) = pylorus.predict(
        run, cohort.slide[7], tmp_path / "out", **EXACT
    ).predictions.itertuples()
    assert areas.area_mm2_Tumor == pytest.approx(TUMOUR.area / 1e6, rel=0.1)


def test_images_of_unknown_scale_train_a_model_that_refuses_slides(cohort, encoder, tmp_path):
    rows = []
    for patient, path in zip(cohort.patient[1::2], cohort.slide[1::2], strict=True):
        with open_slide(path) as slide:
            for kind, x in [("normal", 100), ("normal", 200), ("tumour", 350), ("tumour", 450)]:
                write_image(image := tmp_path / f"{patient}-{x}.png", slide.read(x, 200, 64, 32))
                rows.append({"patient": patient, "image": str(image), "kind": kind})
    settings = {"method": "tiles", "encoder": encoder, "config": {"tiles": {"copies": 1}}, **SMALL}
    run = pylorus.train(pd.DataFrame(rows), "kind", tmp_path / "run", **settings)
    assert (run.predictions.truth == run.predictions.predicted).all()
    result = pylorus.predict(
        run, [rows[0]["image"], rows[3]["image"], cohort.slide[0]], tmp_path / "out", **EXACT
    )
    assert result.predictions.predicted.tolist() == ["normal", "tumour"]
    assert "unknown scale" in result.excluded[0].reason
    card = json.loads((run.models["kind-tiles"] / "model.json").read_bytes())
    assert card["state"]["scaled"] is False


@pytest.mark.parametrize(
    ("drawn", "target", "message"),
    [
        ({"Tumor": TUMOUR}, "ebv", "No benign tissue is annotated"),
        ({"Normal": NORMAL, "Tumor": TUMOUR}, None, "Name the column of each patient's EBV status"),
        ({"Normal": NORMAL, "EBV+": TUMOUR}, "ebv", "have EBV-positive tumour annotated: p0"),
        ({"Necrosis": TUMOUR}, "ebv", "unknown classes: Necrosis"),
        ({"Tumor": shapely.box(1, 1, 9, 7)}, "ebv", r"set annotations.scale \(perhaps to 64\)"),
    ],
)
def test_unusable_annotations_are_explained(cohort, encoder, tmp_path, drawn, target, message):
    rows = cohort[:2].assign(annotation=str(annotate(tmp_path / "a.geojson", drawn)))
    with pytest.raises(PylorusError, match=message):
        pylorus.train(rows, target, tmp_path / "run", method="ebv-tracer", encoder=encoder, **SMALL)


def test_slides_with_only_patient_labels_get_one_call_for_each_patient(cohort, encoder, tmp_path):
    rows = cohort.drop(columns="annotation")
    run = pylorus.train(rows, "ebv", tmp_path / "run", method="tiles", encoder=encoder, **SMALL)
    by_truth = run.predictions.groupby("truth").prob_positive
    assert by_truth.min()["positive"] > by_truth.max()["negative"]
    new = pylorus.predict(
        run, rows[1:6:2].assign(patient=["a", "a", "b"]), tmp_path / "out", **EXACT
    )
    assert new.predictions.id.tolist() == ["a", "b"]
    areas = new.predictions.filter(like="area_mm2").sum(axis=1) * 1e6 / (NORMAL | TUMOUR).area
    assert areas.tolist() == pytest.approx([2, 1], rel=0.05)


def test_drawn_status_needs_no_target_and_tests_on_another_cohort(cohort, encoder, tmp_path):
    drawn = {
        status: str(annotate(tmp_path / f"{status}.json", {"stroma": NORMAL, name: TUMOUR}))
        for status, name in (("positive", "EBV+"), ("negative", "ebv negative"))
    }
    rows = cohort.assign(annotation=cohort.ebv.map(drawn)).drop(columns="ebv")
    config = {"ebv-tracer": {"train": "head", "overlap": 0, "fusion": False}}
    settings = {"method": "ebv-tracer", "encoder": encoder, "config": config, **SMALL}
    run = pylorus.train(
        rows[:6], None, tmp_path / "run", test=rows[6:], cross_validate=False, **settings
    )
    assert run.predictions.truth.tolist() == ["negative", "positive"]
    assert run.predictions.score_ebv_per_tissue.tolist() == pytest.approx([0, 0.5], abs=0.15)


def test_trained_and_classical_normalisers_are_compared_in_one_call(cohort, encoder, tmp_path):
    write_trained(tmp_path / "learnt", Stain(method="stainnet", reference=weights_of(StainNet())))
    stains = {"stain": "none,macenko,stainnet", "stain_reference": tmp_path / "learnt"}
    run = pylorus.train(cohort[:4], None, tmp_path / "run", encoder=encoder, **stains, **SMALL)
    scores = run.predictions.pivot(index="id", columns="stain", values="prob_Tumor")
    # An untrained StainNet changes nothing.
    assert scores["stainnet"].tolist() == pytest.approx(scores["none"].tolist(), abs=0.02)
    assert (scores["macenko"] - scores["none"]).abs().max() > 0.05
