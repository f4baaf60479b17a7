"""`segment` on drawn inputs, which prove the plumbing and not the accuracy."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
import torch
from PIL import Image
from sklearn.metrics import f1_score, precision_score, recall_score
from tiny_encoder import write_tiny_encoder
from tiny_encoders import save_timm

import pylorus
from pylorus.core.errors import PylorusError
from pylorus.engine.encoders import load_encoder
from pylorus.methods.segment.blending import blend
from pylorus.methods.segment.network import UNet
from pylorus.methods.segment.training import segmentation_loss
from pylorus.methods.segment.truth import UNKNOWN, Truth
from pylorus.slides.annotations import Region as Drawn
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.outlines import outline
from pylorus.stats.dice import overlap_scores
from pylorus.synthetic.slide import Region, draw_slide

EXACT = {"precision": "float32"}
MPP = 4
STRIP, TUMOUR = shapely.box(400, 400, 5600, 1600), shapely.box(2000, 400, 4000, 1600)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("segment")
    write_tiny_encoder(folder / "tiny")
    return folder


def train(folder, cohort, name, settings=(), **more):
    quick = {"epochs": 1, "tiles_per_epoch": 240, "batch": 4, "rate": 0.01, **dict(settings)}
    options = {"encoder": str(folder / "tiny"), "folds": 2, "tile_px": 64, **EXACT, **more}
    return pylorus.train(
        cohort, output=folder / name, method="segment", config={"segment": quick}, **options
    )


@pytest.fixture(scope="module")
def slides(folder):
    """Each has tumour that nobody marked, which must be neither learned from nor scored."""
    marked = {"Tumour": (2000, 400, 3000, 1600), "normal": (400, 400, 2000, 1600)}
    boxes = [shapely.box(*np.divide(box, MPP)) for box in marked.values()]
    drawn = folder / "drawn.geojson"
    write_geojson(
        drawn, [Objects("annotation", boxes, list(marked))], dict.fromkeys(marked, "#000000")
    )
    regions = [Region("normal", STRIP), Region("lymphoid tumour", TUMOUR)]
    paths = [draw_slide(folder / f"s{n}.svs", (1500, 500), MPP, regions, seed=n) for n in range(3)]
    return pd.DataFrame(
        {"patient": list("abc"), "slide": map(str, paths), "annotation": str(drawn)}
    )


@pytest.fixture(scope="module")
def fields(folder):
    rng, rows = np.random.default_rng(0), []
    for number in range(6):
        mask = np.zeros((90, 100), np.uint8)
        mask[10 : 15 * number, 30:75] = 255  # The first has nothing in it.
        pixels = np.where(mask[..., None], (120, 70, 150), (230, 170, 200)) + rng.integers(20)
        paths = folder / f"f{number}.png", folder / f"m{number}.png"
        for path, values in zip(paths, (pixels, mask), strict=True):
            Image.fromarray(values.astype(np.uint8)).save(path)
        rows.append((f"p{number}", *map(str, paths)))
    return pd.DataFrame(rows, columns=["patient", "image", "mask"])


def test_from_annotated_slides_to_a_lesion_map(folder, slides):
    run = train(folder, slides, "slides", test_where="patient=c", cross_validate=False)
    (held,) = run.predictions.itertuples()
    assert held.drawn_px_Tumour == pytest.approx(1000 * 1200 / 8**2, rel=0.03)
    assert run.metrics["targets"]["regions"]["test"]["classes"]["Tumour"]["dice"]["value"] > 0.95

    predicted = pylorus.predict(run, slides["slide"][2], folder / "predicted", **EXACT)
    assert predicted.predictions["area_mm2_Tumour"][0] == pytest.approx(2.4, rel=0.08)
    mask = tifffile.imread(predicted.output / "s2" / "mask.tif")
    assert mask.shape == (250, 750)
    assert (mask[:40] == 255).all()
    assert (mask[60:190, 260:490] == 1).mean() > 0.99
    assert (mask[60:190, 510:690] == 0).mean() > 0.99
    features = json.loads((predicted.output / "s2" / "regions.geojson").read_text())["features"]
    found = shapely.union_all(
        [
            shapely.transform(shapely.geometry.shape(each["geometry"]), lambda at: at * MPP)
            for each in features
            if each["properties"]["classification"]["name"] == "Tumour"
        ]
    )
    assert (found & TUMOUR).area / (found | TUMOUR).area > 0.9
    lesion = pylorus.map(predicted, folder / "maps").measurements
    assert lesion["length_mm"][0] == pytest.approx(2, abs=0.3)


def test_masks_are_scored_and_written_at_their_own_size(folder, fields, slides):
    broken = pd.DataFrame(
        {"patient": ["q"], "image": [fields["mask"][1]], "mask": [fields["image"][0]]}
    )
    Image.new("L", (40, 90)).save(narrow := folder / "narrow.png")
    cohort = pd.concat([fields, broken.assign(mask=str(narrow))])
    run = train(folder, cohort, "fields", {"tiles_per_epoch": 160})
    table = run.predictions.sort_values("id")
    assert table["drawn_px_foreground"].tolist() == [45 * max(0, 15 * n - 10) for n in range(6)]
    assert (table["drawn_px_foreground"] + table["drawn_px_background"] == 9000).all()
    scores = run.metrics["targets"]["regions"]["cross_validation"]["classes"]
    assert scores["foreground"]["dice"]["value"] > 0.85
    assert "not the shape of its" in run.excluded[0].reason

    predicted = pylorus.predict(
        run, [fields["image"][5], slides["slide"][0]], folder / "new", **EXACT
    )
    mask = tifffile.imread(predicted.output / "f5" / "mask.tif")
    assert (mask == np.asarray(Image.open(fields["mask"][5])) // 255).mean() > 0.95
    assert "images of unknown scale" in predicted.excluded[0].reason


def test_what_cannot_be_learned_is_refused(folder, slides, fields):
    one = {"annotations": {"classes": {"Tumour": "tumour", "normal": "ignore"}}}
    for cohort, settings, options, message in [
        (slides, one, {}, "Only 'tumour' is drawn"),
        (slides, {"annotations": {"scale": 0.01}}, {}, "covers none of its clean tissue"),
        (fields.drop(columns="mask"), {}, {}, "Add a 'mask' or an 'annotation'"),
        (fields, {}, {"tile_um": 100}, "needs the images' scale"),
        (fields, {}, {"tile_px": 100}, "multiple of 32"),
    ]:
        with pytest.raises(PylorusError, match=message):
            train(folder, cohort, "refused", settings, **options)


@pytest.mark.parametrize("seed", range(5))
def test_a_mask_survives_tracing_and_painting(seed):
    labels = np.random.default_rng(seed).integers(3, size=(30, 40))
    regions = [
        Drawn(shape, name) for n, name in [(1, "b"), (2, "c")] for shape in outline(labels == n)
    ]
    painted = Truth(regions, "a", (40, 30), 1).paint(7, 3, 36, 36, "abc")
    assert (painted[:27, :33] == labels[3:, 7:]).all()
    assert (painted[27:] == UNKNOWN).all() and (painted[:, 33:] == UNKNOWN).all()


def test_blending_hides_window_edges_and_holds_few_cells():
    """Each window is confidently wrong along its rim, as a network with no context is."""
    truth = np.random.default_rng(0).integers(2, size=(160, 160))
    corners, sent = [(x, y) for y, x in product((0, 3, 6), repeat=2)], []

    def windows():
        for x, y in corners:
            scores = -np.eye(2)[truth[16 * y : 16 * y + 64, 16 * x : 16 * x + 64]]
            scores[2:-2, 2:-2] *= -1
            sent.append((x, y))
            yield (x, y), scores

    labels, when = np.full_like(truth, -1), {}
    for (x, y), cell in blend(corners, windows()):
        labels[16 * y : 16 * y + 16, 16 * x : 16 * x + 16], when[x, y] = cell, len(sent)
    assert (labels == truth)[2:-2, 2:-2].all()
    assert (when[0, 0], when[3, 0], when[3, 3]) == (1, 2, 5)


def test_unlabelled_pixels_teach_nothing():
    logits = torch.linspace(-1, 1, 128).reshape(1, 2, 8, 8).requires_grad_()
    labels = torch.full((1, 8, 8), UNKNOWN)
    labels[0, :2], labels[0, 2:4] = 0, 1
    segmentation_loss(logits, labels).backward()
    assert logits.grad[..., :4, :].all() and not logits.grad[..., 4:, :].any()


def test_overlap_matches_scikit_learn():
    drawn, predicted = np.random.default_rng(0).random((2, 12, 50)) < [[[0.6]], [[0.4]]]
    counts = (drawn & predicted).sum(1), drawn.sum(1), predicted.sum(1)
    scores = overlap_scores(np.arange(12) // 3, *counts)
    for name, peer in ("dice", f1_score), ("recall", recall_score), ("precision", precision_score):
        assert scores[name].value == pytest.approx(peer(drawn.ravel(), predicted.ravel()))
        assert scores[name].low < scores[name].value < scores[name].high
    assert scores["mean_dice"].value == pytest.approx(f1_score(drawn, predicted, average="samples"))


@pytest.mark.parametrize("architecture", ["test_vit", "test_convnext", "test_efficientnet"])
def test_other_backbones(tmp_path, architecture):
    save_timm(tmp_path, architecture, {})
    network = UNet(load_encoder(tmp_path), 160, 3).eval()
    assert network(torch.zeros(1, 3, 160, 160)).shape == (1, 3, 80, 80)
