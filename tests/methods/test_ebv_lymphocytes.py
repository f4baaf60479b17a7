"""Both EBV methods on drawn slides with planted lymphocytes: plumbing, not accuracy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from pytest import approx
from sklearn.metrics import roc_auc_score
from tiny_encoders import save_timm

import pylorus
from pylorus.core.errors import PylorusError
from pylorus.learn.tiles.gate import sort_classes
from pylorus.learn.tiles.learner import TileLearner
from pylorus.methods.ebv_tracer import EbvTracerModel
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.synthetic.histology import HISTOLOGIES
from pylorus.synthetic.slide import Region, draw_slide

pytestmark = pytest.mark.usefixtures("no_figures_in_module")

SIZE = 920, 460  # at 0.5 um per pixel
NORMAL, TUMOUR = shapely.box(0, 0, 230, 230), shapely.box(230, 0, 460, 230)
FINE_TUMOUR = replace(HISTOLOGIES["tumour"], glands=900, gland_um=11)  # alike in every tile
TOP = shapely.box(0, 0, 460, 115)
SMALL = {"tile_um": 57.5, "tile_px": 48, "precision": "float32", "stain": "none", "folds": 2}


def draw(path, positive, seed, normal=NORMAL, tumour=TUMOUR):
    """Positive patients have lymphocytes in both tissues, and most in the top half."""
    regions = [
        Region(replace(kind, lymphocytes=(rich if positive else 200)), shape & part)
        for kind, shape in ((HISTOLOGIES["stroma"], normal), (FINE_TUMOUR, tumour))
        for part, rich in ((shape, 2500), (TOP, 8000))
        if shape
    ]
    return draw_slide(path, SIZE, 0.5, regions, seed=seed)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ebv")


@pytest.fixture(scope="module")
def small(folder):
    # Random weights tell lymphocytes from tumour nuclei only with this many channels.
    save_timm(folder / "random", "test_resnet", {"channels": [32, 32, 48, 48]})
    return SMALL | {"encoder": str(folder / "random")}


@pytest.fixture(scope="module")
def cohort(folder):
    """The last two patients' status is unknown."""
    colours = {"Normal": "#00ff00", "Tumor": "#ff0000"}
    outlines = shapely.transform([NORMAL, TUMOUR], lambda um: 2 * um)
    write_geojson(folder / "drawn.json", [Objects("annotation", outlines, list(colours))], colours)
    rows = [
        (f"p{n}", draw(folder / f"s{n}.svs", n % 2, n), ("negative", "positive")[n % 2])
        for n in range(14)
    ]
    table = pd.DataFrame(rows, columns=["patient", "slide", "ebv"])
    return table.assign(ebv=table["ebv"][:12], annotation=folder / "drawn.json")


@pytest.fixture(scope="module")
def regions(folder, cohort, small):
    return pylorus.train(cohort, "ebv", folder / "run", method="ebv-regions", **small)


def aucs(run):
    rivals = run.metrics["targets"]["ebv"]["cross_validation"]["rival_scores"]
    return {name: each["auc"]["value"] for name, each in rivals.items()}


def test_regions_recover_the_signal_in_both_tissues(regions):
    assert len(aucs(regions)) == 4
    assert min(aucs(regions).values()) > 0.9
    slides = pd.read_csv(regions.output / "tables" / "ebv-ebv-regions-slides.csv")
    assert (slides["tumour_tiles"] + slides["normal_tiles"] == 32).all()
    assert slides["tumour_tiles"].tolist() == approx([16] * 12, abs=2)
    positive = slides[slides["patient"].str[1:].astype(int) % 2 == 1]
    assert positive[["correlation_tumour", "correlation_normal"]].median().min() > 0.3
    test = regions.metrics["targets"]["ebv"]["infiltration"]["normal"]["by_status"]
    assert test["medians"][1] > 5 * test["medians"][0]
    assert test["p"] < 0.01


def test_patients_of_unknown_status_are_scored_apart(regions):
    assert not regions.predictions["patient"].isin(["p12", "p13"]).any()
    unknown = pd.read_csv(regions.output / "tables" / "ebv-ebv-regions-unknown.csv")
    assert list(unknown["patient"]) == ["p12", "p13"]
    assert unknown["score_tumour"][0] < 0.5 < unknown["score_tumour"][1]
    assert "patients of unknown status" in regions.report.read_text(encoding="utf-8")


def test_patients_of_unknown_status_count_in_associations(regions, cohort, tmp_path):
    clinical = cohort[["patient"]].assign(til=np.arange(14) % 2 + np.arange(14) / 50)
    linked = pylorus.associate(regions, output=tmp_path, against="til", clinical=clinical)
    assert linked.tables["columns"]["n"].tolist() == [14]


def test_missing_tissue_and_misfit_til_maps_get_reasons_not_zeros(regions, cohort, tmp_path):
    til = np.zeros((4, 8, 3), np.uint8)
    til[:2, :, 0] = til[2:, :, 2] = 255
    Image.fromarray(til).save(tmp_path / "fits.png")
    Image.fromarray(til.swapaxes(0, 1)).save(tmp_path / "turned.png")
    sliver = shapely.box(172, 0, 230, 230)
    rows = [
        ("whole", cohort["slide"][13], tmp_path / "fits.png"),
        ("benign", draw(tmp_path / "benign.svs", False, 2, tumour=None), tmp_path / "turned.png"),
        ("sliver", draw(tmp_path / "sliver.svs", True, 3, normal=sliver), None),
    ]
    table = pd.DataFrame(rows, columns=["patient", "slide", "til_map"])
    result = pylorus.predict(regions, table, tmp_path / "out", precision="float32")
    whole, benign, sliver = result.predictions.itertuples()

    tiles = pd.read_csv(tmp_path / "out" / "s13" / "tiles.csv").query("region == 'tumour'")
    assert whole.score_tumour_infiltration == approx((tiles["y"] < 230).mean(), abs=0.01)
    (own,) = pd.read_csv(tmp_path / "out" / "s13" / "scores.csv").itertuples()
    assert own.correlation_tumour == approx(tiles["score"].corr(tiles["y"] < 230), abs=0.01)
    assert own.score_tumour == approx((tiles["score"] > 0.5).mean())

    assert np.isnan(
        [benign.score_tumour, benign.prob_positive, benign.score_normal_infiltration]
    ).all()
    assert pd.isna(benign.predicted)
    assert benign.score_normal < 0.5
    assert "No tumour tissue was found" in benign.note
    assert "4 x 8 pixels, which does not fit" in benign.note
    assert np.isnan(sliver.score_normal)
    assert "Too little normal tissue" in sliver.note
    assert "has no TIL map" in sliver.note


def test_a_supplied_gate_may_have_other_tiles_and_may_find_no_tumour(cohort, small, tmp_path):
    own = small | {"tile_um": 115, "cross_validate": False, "test_where": "patient=p3"}
    pylorus.train(cohort[:6], None, tmp_path / "gate", method="tiles", **own)
    config = {"ebv-regions": {"gate": {"model": str(tmp_path / "gate")}}}
    split = {"cross_validate": False, "test_where": "patient=p10,p11,benign", "config": config}
    bare = cohort[6:12].drop(columns="annotation")
    bare.loc[12] = "benign", draw(tmp_path / "benign.svs", False, 2, tumour=None), "negative"
    run = pylorus.train(bare, "ebv", tmp_path / "run", method="ebv-regions", **small, **split)
    scores = run.predictions.set_index("id").loc[["p10", "p11", "benign"]]
    assert list(scores["tumour_tiles"]) == approx([16, 16, 0], abs=2)
    assert list(scores["score_tumour"] > 0.5) == [False, True, False]
    assert "not in these figures: benign. No tumour tissue was found." in run.summary


def test_the_papers_fine_tuning_gives_models_that_reload(cohort, small, tmp_path):
    briefly = {"epochs": 1, "batch": 16}
    config = {"ebv-regions": briefly | {"train": "last"}}
    split = {"cross_validate": False, "test_where": "patient=p4", "config": config}
    run = pylorus.train(cohort[:5], "ebv", tmp_path / "run", method="ebv-regions", **small, **split)
    assert len(list(run.output.glob("models/*/*/encoder/model.safetensors"))) == 2
    again = pylorus.predict(run, cohort["slide"][4], tmp_path / "out", precision="float32")
    assert again.predictions["score_tumour"].item() == approx(
        run.predictions["score_tumour"].item()
    )


def test_regions_without_a_gate_say_how_to_get_one(cohort, small, tmp_path):
    with pytest.raises(PylorusError, match="needs a gate"):
        pylorus.train(
            cohort.drop(columns="annotation"), "ebv", tmp_path, method="ebv-regions", **small
        )


def test_gate_classes_are_sorted_by_name_or_asked_about():
    unsaid = {"tumour": (), "normal": ()}
    found = sort_classes(["Tumor", "dense normal", "non-tumour", "abnormal", "necrosis"], unsaid)
    assert found == {"Tumor": "tumour", "dense normal": "normal", "non-tumour": "normal"}
    with pytest.raises(PylorusError, match=r"\(TUM, STRMUS\) are normal\?"):
        sort_classes(["TUM", "STRMUS"], unsaid)


@pytest.fixture(scope="module")
def tracer(folder, cohort, small):
    """The run, and for each mapping of slides, the ids that its classifier had learnt from."""
    learnt, mapped = {}, []
    fit, predict = TileLearner.fit, EbvTracerModel.measure

    def watched_fit(self, given, *rest):
        fitted = fit(self, given, *rest)
        learnt[id(fitted)] = set(given.tiles.table["patient"])
        return fitted

    def watched_predict(self, cases, store):
        mapped.append((learnt[id(self.classifier)], set(cases.patients)))
        return predict(self, cases, store)

    settings = small | {"folds": 4, "config": {"ebv-tracer": {"train": "head", "overlap": 0}}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TileLearner, "fit", watched_fit)
        patch.setattr(EbvTracerModel, "measure", watched_predict)
        run = pylorus.train(cohort[:8], "ebv", folder / "tracer", method="ebv-tracer", **settings)
    return run, mapped


def test_the_fusion_and_its_five_values_recover_the_signal(tracer):
    run, _ = tracer
    assert len(aucs(run)) == 5
    assert min(aucs(run).values()) > 0.8  # Each of the 16 pairs of patients is worth 0.06.
    assert roc_auc_score(run.predictions["truth"], run.predictions["prob_positive"]) > 0.9


def test_the_fusion_learns_from_out_of_fold_scores(tracer):
    _, mapped = tracer
    assert mapped and not any(learnt & scored for learnt, scored in mapped)


def test_a_saved_fusion_scores_new_slides_and_says_what_it_lacked(tracer, cohort, tmp_path):
    coarse = draw_slide(tmp_path / "coarse.svs", (460, 230), 1, [Region("stroma", NORMAL)])
    slides = [cohort["slide"][12], cohort["slide"][13], coarse]
    result = pylorus.predict(tracer[0], slides, tmp_path / "out", precision="float32")
    negative, positive, uncounted = result.predictions.itertuples()
    assert negative.prob_positive < 0.5 < positive.prob_positive
    counted = pylorus.nuclei(slides[1], tmp_path / "nuclei", precision="float32").table
    assert positive.score_lymphocytes_by_area == approx(counted["lymphocyte_share_by_area"][0])
    assert np.isnan(uncounted.score_lymphocytes_by_number)
    assert "too coarse" in uncounted.note


@pytest.mark.parametrize("method", ["tracer", "regions"])
def test_with_no_usable_slide_there_is_only_a_reason(method, request, tmp_path):
    run = request.getfixturevalue(method)
    blank = draw_slide(tmp_path / "blank.svs", SIZE, 0.5, [])
    result = pylorus.predict(run[0] if method == "tracer" else run, blank, tmp_path / "out")
    assert result.predictions.empty
    assert "tissue" in result.excluded[0].reason
