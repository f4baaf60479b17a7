"""`esd` on a drawn copy of the HiESD layout, which proves the plumbing and not the accuracy."""

import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from tiny_encoder import write_tiny_encoder

import pylorus
from pylorus.core.errors import PylorusError
from pylorus.learn.tiles.nested_map import divide
from pylorus.methods.esd import EsdSettings
from pylorus.report import style
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.images import write_image
from pylorus.synthetic.histology import Histology
from pylorus.synthetic.slide import Region, draw_slide

MPP, SIZE = 4, (2048, 1280)
# HiESD's colour for each, and a cytoplasm by which even a random network can tell it.
KINDS = {
    "normal gland": ("#8A2BE2", (238, 190, 215)),
    "tub1": ("#8B0000", (150, 90, 170)),
    "tub2": ("#FF00FF", (125, 70, 150)),
    "pap": ("#800080", (150, 90, 170)),
    "complete metaplasia": ("#008000", (228, 125, 160)),
    "incomplete metaplasia": ("#FFFF00", (215, 95, 135)),
}
SMALL = {"method": "esd", "tile_px": 64, "folds": 2, "precision": "float32"}


def stretches(number):
    """Two strips, in microns. The lesion is on the first: 2.048 mm of tub1, then 1.024 of tub2."""
    first = {"normal gland": (512, 2048), "tub1": (2048, 4096), "tub2": (4096, 5120)}
    second = {"complete metaplasia": (512, 3072), "incomplete metaplasia": (3072, 5632)}
    boxes = [(kind, (a, 512, b, 1536)) for kind, (a, b) in first.items()]
    boxes += [(kind, (a, 3584, b, 4608)) for kind, (a, b) in second.items()]
    last = "pap" if number == 3 else "normal gland"
    return [*boxes, ("normal gland", (5120, 512, 7680, 1536)), (last, (5632, 3584, 7680, 4608))]


def write_annotations(folder, name, boxes):
    mask, items = np.zeros((SIZE[1] // 64 - 1, SIZE[0] // 64 - 1, 3), np.uint8), ""
    for kind, box in boxes:
        colour = KINDS[kind][0]
        left, top, right, bottom = (side // MPP // 64 for side in box)
        mask[top:bottom, left:right] = list(bytes.fromhex(colour[1:]))
        corners = enumerate([(left, top), (right, top), (right, bottom), (left, bottom)])
        points = "".join(f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, (x, y) in corners)
        items += f'<Annotation Type="Polygon" Color="{colour}">{points}</Annotation>'
    write_image(folder / "annotations" / f"{name}.png", mask)
    grey = cv2.cvtColor(mask.any(2) * np.uint8(255), cv2.COLOR_GRAY2RGB)
    write_image(folder / "thumbnails" / f"{name}.png", 243 - grey // 3)
    write_image(folder / "strips" / f"{name}_c1.png", grey)
    (folder / "xml").mkdir(exist_ok=True)
    (folder / "xml" / f"{name}.xml").write_text(f"<ASAP_Annotations>{items}</ASAP_Annotations>")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("esd")
    write_tiny_encoder(folder / "tiny")
    looks = {kind: Histology(4, 400, 0, cytoplasm=tint) for kind, (_, tint) in KINDS.items()}
    for number in range(5):
        boxes, name = stretches(number), f"{number}f3a-77c1"
        regions = [Region(looks[kind], shapely.box(*box)) for kind, box in boxes]
        place = folder / ("new" if number == 4 else "HiESD/svs")
        place.mkdir(parents=True, exist_ok=True)
        draw_slide(place / f"{name}.svs", SIZE, MPP, regions, seed=number)
        if number < 4:
            write_annotations(folder / "HiESD", name, boxes)
    return folder


TABLE = pd.DataFrame({"slide": [f"{n}f3a-77c1.svs" for n in range(4)], "patient": list("abcd")})


def train(folder, output, table=TABLE, **more):
    options = {"files": folder / "HiESD", "encoder": str(folder / "tiny"), **SMALL} | more
    return pylorus.train(table, output=output, **options)


@pytest.fixture(scope="module")
def run(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(style, "render", lambda figure: (b"<svg/>", b""))
        return train(folder, folder / "run")


def test_the_download_gives_three_tasks_on_strips(run):
    targets, tiles = run.metrics["targets"], run.predictions
    assert {name: target["classes"] for name, target in targets.items()} == {
        "histotype": ["tumour", "intestinal metaplasia", "normal or inflamed"],
        "subtype": ["tub1", "tub2"],
        "metaplasia": ["complete metaplasia", "incomplete metaplasia"],
    }
    for target in targets.values():
        assert target["cross_validation"]["models"]["esd"]["macro"]["auc"]["value"] > 0.95
    assert run.metrics["esd"] == {"strips": 8, "too_rare": {"pap": 1}}
    assert "pap (1 patient)" in run.summary
    assert set(tiles["truth"][tiles["drawn"] == "pap"]) == {"tumour"}
    assert (tiles["strip"] == np.where(tiles["y"] * MPP < 2500, 1, 2)).all()
    assert (tiles.groupby(["target", "patient"])["fold"].nunique() == 1).all()
    assert (tiles["truth"] == "tub1").sum() == 4 * 8 * 4


def test_predictions_become_a_measured_lesion(folder, run, tmp_path):
    predicted = pylorus.predict(run, folder / "new", tmp_path / "predicted", precision="float32")
    areas = predicted.predictions.filter(like="area_mm2").sum()
    assert areas["area_mm2_tub1"] == pytest.approx(2.048 * 1.024, rel=0.15)
    assert areas["area_mm2_tumour"] == pytest.approx(
        areas[["area_mm2_tub1", "area_mm2_tub2"]].sum()
    )

    tasks = predicted.output / "histotype-esd" / "4f3a-77c1" / "tasks"
    histotype, subtype = (pd.read_csv(tasks / f"{name}.csv") for name in ("histotype", "subtype"))
    tumour = histotype[histotype.filter(like="prob_").idxmax(axis=1) == "prob_tumour"]
    assert subtype[["x", "y"]].to_numpy().tolist() == tumour[["x", "y"]].to_numpy().tolist()

    maps = pylorus.map(predicted, tmp_path / "maps")
    (lesion,) = maps.measurements.itertuples()
    assert lesion.length_mm == pytest.approx(3.072, abs=0.3)
    assert (lesion.main_subtype, lesion.width_mm) == ("tub1", 2)
    assert "no class (pap, por, sig, muc)" in (maps.output / "metrics.json").read_text("utf-8")


def test_a_subtype_model_is_not_used_on_all_tissue(folder, run, tmp_path):
    with pytest.raises(PylorusError, match="only divides what the model of histotype finds"):
        pylorus.predict(run, folder / "new", tmp_path, target="subtype")


def test_masks_regrouped_and_fine_tuned(folder, run, tmp_path, no_figures):
    shutil.copytree(folder / "HiESD", tmp_path / "HiESD", ignore=shutil.ignore_patterns("xml"))
    benign = ["normal gland", "complete metaplasia", "incomplete metaplasia"]
    groups = {"cancer": ["tub1", "tub2", "pap"], "benign": benign}
    config = {"esd": {"groups": groups, "train": "all", "epochs": 1, "tiles_per_epoch": 64}}
    design = {"test_where": "patient=d", "cross_validate": False, "files": tmp_path / "HiESD"}
    masks = train(folder, tmp_path / "run", config=config, **design)
    assert list(masks.models) == ["histotype-esd"]
    assert masks.metrics["targets"]["histotype"]["classes"] == ["benign", "cancer"]
    from_xml = run.predictions.query("target == 'histotype' and patient == 'd'")
    drawn = (dict(zip(t["id"], t["drawn"], strict=True)) for t in (masks.predictions, from_xml))
    assert next(drawn) == next(drawn)


@pytest.mark.parametrize(
    ("name", "message"),
    [("Tumor", "needs 'tumour' and another histotype"), ("ulcer", "unknown classes: ulcer")],
)
def test_what_cannot_be_learned_is_refused(folder, tmp_path, name, message):
    # Blue is HiESD's chronic gastritis, but means nothing in a QuPath file.
    shapes = Objects("annotation", [shapely.box(512, 128, 1024, 384)], [name])
    write_geojson(tmp_path / "drawn.geojson", [shapes], {name: "#0000ff"})
    with pytest.raises(PylorusError, match=message):
        train(
            folder, tmp_path / "run", TABLE[:2].assign(annotation=str(tmp_path / "drawn.geojson"))
        )


def test_a_doubtful_subtype_stays_tumour():
    shares = divide(np.array([0.6, 0.3]), np.array([[0.3, 0.4, 0.3], [np.nan] * 3]))
    assert shares == pytest.approx(np.array([[0, 0.6, 0], [0.1, 0.1, 0.1]]))


def test_settings():
    assert EsdSettings.parse({"train": "all"}, "[esd]").encoder == "resnet50"
    with pytest.raises(PylorusError, match="'x' is in two groups"):
        EsdSettings.parse({"groups": {"a": ["x"], "b": ["x"]}}, "[esd]")
    with pytest.raises(PylorusError, match="needs a group of its own"):
        EsdSettings.parse({"tasks": {"grade": "dysplasia"}}, "[esd]")
