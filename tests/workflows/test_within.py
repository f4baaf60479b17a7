"""`--within` on drawn slides, whose left half is stroma and whose right half is tumour."""

import shutil

import pandas as pd
import pytest
import shapely
from drawn_regions import annotate
from feature_cohort import feature_cohort
from pytest import approx
from tiny_encoders import save_tiny_encoder

import pylorus
from pylorus.core.errors import PylorusError
from pylorus.core.recipe import Recipe, Tiling
from pylorus.learn.model_folder import ModelCard
from pylorus.slides.features import read_features
from pylorus.synthetic.slide import Region, draw_slide

pytestmark = pytest.mark.usefixtures("no_figures_in_module")

NORMAL, TUMOUR = shapely.box(64, 64, 320, 448), shapely.box(320, 64, 576, 448)
TUMOUR_TILES = {(x, y) for x in range(320, 576, 64) for y in range(64, 448, 64)}
EXACT = {"precision": "float32"}
QUICK = {"config": {"auto": {"use_attention": False}}, "folds": 2}


def places(path):
    return set(map(tuple, read_features(path).coords.tolist()))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("within")


@pytest.fixture(scope="module")
def small(folder):
    return {
        "encoder": str(save_tiny_encoder(folder / "tiny")),
        "tile_um": 64,
        "tile_px": 32,
    } | EXACT


@pytest.fixture(scope="module")
def cohort(folder):
    rows = []
    for n in range(8):
        regions = [Region("stroma", NORMAL), Region(("tumour", "lymphoid tumour")[n % 2], TUMOUR)]
        slide = draw_slide(folder / f"slides/s{n}.svs", (640, 512), 1, regions, seed=n)
        drawn = annotate(folder / f"slides/s{n}.geojson", {"Normal": NORMAL, "Tumor": TUMOUR})
        rows.append((f"p{n}", str(slide), str(drawn), ("negative", "positive")[n % 2]))
    return pd.DataFrame(rows, columns=["patient", "slide", "annotation", "ebv"])


@pytest.fixture(scope="module")
def tissue(folder, cohort, small):
    return pylorus.train(cohort, None, folder / "tissue", method="tiles", folds=2, **small).output


@pytest.fixture(scope="module")
def calls(folder, cohort, tissue):
    """The tiles of the first slide that `predict` gives to each class."""
    done = pylorus.predict(tissue, cohort["slide"][0], folder / "calls", **EXACT)
    tiles = pd.read_csv(done.output / "s0/tiles.csv", index_col=["x", "y"])
    tiles = tiles.query("64 <= x < 576 and 64 <= y < 448")  # The rest are mostly glass.
    return {name: set(tiles.index[tiles[f"prob_{name}"] > 0.5]) for name in ("Tumor", "Normal")}


@pytest.fixture(scope="module")
def annotated(folder, cohort, small):
    return pylorus.train(cohort, "ebv", folder / "drawn", within="tumour", **QUICK, **small)


@pytest.fixture(scope="module")
def mapped(folder, cohort, small, tissue):
    """Its tissue model is deleted afterwards, so that only the copy in the run is left."""
    copy, rows = shutil.copytree(tissue, folder / "copy"), cohort.drop(columns="annotation")
    run = pylorus.train(rows, "ebv", folder / "map", within="Tumor", tissue=copy, **QUICK, **small)
    shutil.rmtree(copy)
    return run


def test_a_recipe_without_a_restriction_keeps_its_digest():
    tiling = Tiling()
    recipe = Recipe(tiling=tiling, tissue_rule="r", encoder="e", weights="w", pooling="mean")
    assert recipe.digest() == "c11e45c5ee61e091"


def test_embed_reads_one_class_and_follows_an_edited_annotation(cohort, small, tmp_path):
    slide, out = shutil.copy(cohort["slide"][0], tmp_path), tmp_path / "out"
    whole = pylorus.embed(slide, tmp_path / "whole", **small)
    assert places(whole.files["s0"]) > TUMOUR_TILES | {(64, 64)}

    annotate(tmp_path / "s0.geojson", {"Tumor": TUMOUR})
    first = pylorus.embed(slide, out, within="tumour", **small)
    assert places(out / "s0.h5") == TUMOUR_TILES
    assert read_features(out / "s0.h5").origin.recipe.within.name == "tumour"
    assert first.quality["tissue_mm2"][0] == approx(TUMOUR.area / 1e6, rel=0.05)
    assert "1 already done" in pylorus.embed(slide, out, within="Tumor", **small).summary

    # The column of tiles at x = 384 is now three eighths tumour, and so mostly other tissue.
    hole = shapely.box(512, 384, 576, 448)
    annotate(tmp_path / "s0.geojson", {"Tumor": shapely.box(424, 64, 576, 448), "Ignore*": hole})
    pylorus.embed(slide, out, within="tumour", **small)
    assert places(out / "s0.h5") == {at for at in TUMOUR_TILES if at[0] >= 448} - {(512, 384)}

    for other, within in ((out, None), (whole.output, "tumour")):
        with pytest.raises(PylorusError, match="other settings"):
            pylorus.embed(slide, other, within=within, **small)


def test_slides_without_the_class_are_excluded_with_a_reason(cohort, small, tmp_path):
    only_normal = str(annotate(tmp_path / "normal.geojson", {"Normal": NORMAL}))
    rows = cohort[:3].assign(annotation=[only_normal, None, cohort["annotation"][2]])
    done = pylorus.embed(rows, tmp_path / "out", within="tumour", **small)
    reasons = {item.id: item.reason for item in done.excluded}
    assert list(done.files) == ["s2"]
    assert "no clean tissue of the class 'tumour'" in reasons["s0"]
    assert "normal, unclassified" in reasons["s0"]
    assert "has no annotation" in reasons["s1"]


def test_a_tissue_model_gives_each_class_its_own_tiles(cohort, small, tissue, calls, tmp_path):
    tumour, normal = (
        pylorus.embed(cohort["slide"][0], tmp_path / name, within=name, tissue=tissue, **small)
        for name in ("tumour", "normal")
    )
    assert places(tumour.files["s0"]) == calls["Tumor"] <= TUMOUR_TILES
    assert places(normal.files["s0"]) == calls["Normal"]


@pytest.mark.parametrize("command", ["embed", "nuclei", "train"])
def test_a_mistyped_class_is_refused_with_those_that_exist(cohort, tissue, cli, tmp_path, command):
    cohort.to_csv(table := tmp_path / "cohort.csv", index=False)
    words = [command, table, "-o", tmp_path / "out", *["--target", "ebv"] * (command == "train")]
    for source in ([], ["--tissue", tissue]):
        refused = cli(*words, "--within", "tumuor", *source)
        assert refused.status == 2
        assert "no class 'tumuor'. The classes are: Normal, Tumor." in " ".join(
            refused.text.split()
        )
    assert "--tissue needs --within" in cli(*words, "--tissue", tissue).text


def test_training_reads_only_the_class_and_says_so(annotated, mapped, calls):
    for run, tiles in (annotated, TUMOUR_TILES), (mapped, calls["Tumor"]):
        files = pd.read_csv(run.output / "tables/ebv-auto-features.csv")["features"]
        assert places(files[0]) == tiles
        assert ModelCard.read(run.models["ebv-auto"]).within.name == "tumour"
    drawn, by_model = (run.report.read_text("utf-8") for run in (annotated, mapped))
    assert "as outlined in each slide" in drawn and "not fitted within the folds" not in drawn
    assert "not fitted within the folds: the tissue model" in by_model


def test_a_tile_classifier_learns_within_the_class(cohort, small, tmp_path):
    extra = cohort[:1].assign(patient="p8", annotation=None, slide=str(tmp_path / "s8.svs"))
    draw_slide(tmp_path / "s8.svs", (320, 256), 1)
    rows, how = pd.concat([cohort, extra]), {"method": "tiles", "folds": 2, **small}
    run = pylorus.train(rows, "ebv", tmp_path / "run", within="tumour", **how)
    assert [(item.id, item.failed) for item in run.excluded] == [("s8", False)]
    assert ModelCard.read(run.models["ebv-tiles"]).within.name == "tumour"
    with pytest.raises(PylorusError, match="cannot map all of a slide"):
        pylorus.nuclei(cohort, tmp_path / "out", within="positive", tissue=run)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"target": "ebv", "method": "ebv-tracer"}, "finds its own regions"),
        ({"target": "ebv", "method": "auto,esd"}, "finds its own regions"),
        ({"target": "ebv", "method": "ct-size"}, "On CT, the mask"),
        ({"method": "tiles"}, "needs a --target"),
    ],
)
def test_methods_that_cannot_obey_it_refuse_it(cohort, tmp_path, asked, message):
    with pytest.raises(PylorusError, match=message):
        pylorus.train(cohort, output=tmp_path, within="tumour", **asked)


def test_ready_features_keep_their_restriction(cohort, small, tissue, tmp_path):
    inside = pylorus.embed(cohort, tmp_path / "a", within="tumour", tissue=tissue, **small).files
    drawn = pylorus.embed(cohort[:1], tmp_path / "b", within="tumour", **small).files
    rows = cohort[["patient", "ebv"]].assign(features=list(map(str, inside.values())))
    with pytest.raises(PylorusError, match="has ready features"):
        pylorus.train(rows, "ebv", tmp_path / "run", within="tumour")
    mixed = rows.assign(features=list(map(str, (inside | drawn).values())))
    with pytest.raises(PylorusError, match=r"not all of one kind.*as annotated"):
        pylorus.train(mixed, "ebv", tmp_path / "run", **QUICK)

    run = pylorus.train(rows, "ebv", tmp_path / "run", **QUICK)
    assert "not fitted within the folds: the tissue model" in run.report.read_text("utf-8")
    assert (run.models["ebv-auto"] / "tissue/model.json").is_file()


def mapped_tiles(result):
    return set(pd.read_csv(result.output / "s0/tiles.csv", index_col=["x", "y"]).index)


def test_predict_follows_a_model_that_carries_its_tissue_model(mapped, cohort, calls, tmp_path):
    model = shutil.copytree(mapped.models["ebv-auto"], tmp_path / "moved")
    done = pylorus.predict(model, cohort["slide"][0], tmp_path / "out", **EXACT)
    assert mapped_tiles(done) == calls["Tumor"]
    assert done.predictions["within"].tolist() == ["tumour"]
    with pytest.raises(PylorusError, match="cannot be applied to the class 'normal'"):
        pylorus.predict(model, cohort["slide"][0], tmp_path / "out", within="normal")


def test_a_model_of_annotated_regions_needs_them_or_a_tissue_model(
    annotated, cohort, tissue, calls, small, tmp_path
):
    assert (
        mapped_tiles(pylorus.predict(annotated, cohort[:1], tmp_path / "a", **EXACT))
        == TUMOUR_TILES
    )
    bare = cohort[:1].drop(columns="annotation")
    with pytest.raises(PylorusError, match="these slides have no annotations"):
        pylorus.predict(annotated, bare, tmp_path / "b")
    done = pylorus.predict(annotated, bare, tmp_path / "b", tissue=tissue, **EXACT)
    assert mapped_tiles(done) == calls["Tumor"]
    assert "validated on annotated regions" in done.summary

    whole = pylorus.embed(bare, tmp_path / "whole", **small).files["s0"]
    (left_out,) = pylorus.predict(annotated, whole, tmp_path / "c").excluded
    assert "only within the class 'tumour'" in left_out.reason.partition("the model needs")[2]


@pytest.fixture(scope="module")
def abroad(folder, cohort):
    regions = [
        [Region("stroma", NORMAL), Region(kind, TUMOUR)] for kind in ("tumour", "lymphoid tumour")
    ]
    slides = [
        draw_slide(folder / f"abroad/a{n}.svs", (640, 512), 1, regions[n], seed=50 + n)
        for n in (0, 1)
    ]
    return cohort[:2].assign(patient=["a0", "a1"], slide=slides)


def test_validate_follows_a_model_to_its_tissue(annotated, mapped, abroad, tmp_path):
    for run, rows in ((annotated, abroad), (mapped, abroad.drop(columns="annotation"))):
        found, expected = (
            command(run, rows, tmp_path / command.__name__, **EXACT)
            for command in (pylorus.validate, pylorus.predict)
        )
        assert found.predictions["prob_positive"].equals(expected.predictions["prob_positive"])
    with pytest.raises(PylorusError, match="these slides have no annotations"):
        pylorus.validate(annotated, rows, tmp_path / "bare")


def test_validate_tries_one_model_under_each_stain(annotated, abroad, tmp_path):
    def references(result):
        models = result.metrics["targets"]["ebv"]["beside_development"]
        return [each["stain_reference"] for each in models.values()]

    plain = pylorus.validate(annotated, abroad, tmp_path, **EXACT).predictions
    result = pylorus.validate(annotated, abroad, tmp_path, stain="none,macenko,two-stage", **EXACT)
    scores = result.predictions.pivot(index="id", columns="stain", values="prob_positive")
    assert scores["none"].tolist() == plain["prob_positive"].tolist()
    assert (scores.nunique(axis=1) == 3).all()
    assert references(result) == ["as in training", *["fitted now to the training images"] * 2]
    lone = shutil.copytree(annotated.models["ebv-auto"], tmp_path / "lone")
    (said,) = references(
        pylorus.validate(lone, abroad, tmp_path / "alone", stain="macenko", **EXACT)
    )
    assert "built-in standard" in said


def test_only_a_model_that_maps_can_be_restricted_afterwards(cohort, tissue, tmp_path):
    done = pylorus.predict(tissue, cohort[:1], tmp_path / "map", within="tumour", **EXACT)
    assert mapped_tiles(done) == TUMOUR_TILES
    run = pylorus.train(feature_cohort(tmp_path), "ebv", tmp_path / "run", **QUICK)
    with pytest.raises(PylorusError, match="was not trained with --within"):
        pylorus.predict(run, cohort[:1], tmp_path / "out", within="tumour")
