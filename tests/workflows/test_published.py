"""Published tile classifiers, as small random networks saved the way that their makers save them."""

import json
import re
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import openslide
import pandas as pd
import pytest
import shapely
import timm
import torch
from huggingface_hub import constants, errors
from PIL import Image
from pytest import approx
from safetensors.torch import save_file
from torchvision import transforms

import pylorus
from pylorus.report.areas import split_off_areas
from pylorus.synthetic.slide import Region, draw_slide
from pylorus.viewer.cases import list_cases
from pylorus.viewer.folder import Folder
from pylorus.viewer.session import Session

CLASSES = ["tumour", "stroma", "other"]
COLOURS = {"mean": [0.7, 0.55, 0.7], "std": [0.1, 0.15, 0.12]}
RESIZE = {"name": "Resize", "arguments": {"size": 32}}
TO_TENSOR, NORMALIZE = {"name": "ToTensor"}, {"name": "Normalize", "arguments": COLOURS}
WSINFER = {
    "spec_version": "1.0",
    "architecture": "test_resnet",
    "num_classes": 3,
    "class_names": CLASSES,
    "patch_size_pixels": 64,
    "spacing_um_px": 0.5,
    "transform": [RESIZE, TO_TENSOR, NORMALIZE],
}
TIMM = {
    "architecture": "test_resnet",
    "num_classes": 3,
    "pretrained_cfg": {"input_size": [3, 32, 32], **COLOURS},
}


def network(outputs=3):
    """Its batch norms are fitted to noise, so that its scores differ from tile to tile."""
    torch.manual_seed(0)
    model = timm.create_model("test_resnet", num_classes=outputs, zero_init_last=False)
    with torch.no_grad():
        for _ in range(20):
            model(torch.randn(4, 3, 32, 32))
    return model.eval()


def save(folder, model, config):
    folder.mkdir()
    save_file(model.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "torchscript_model.pt").write_text("This is never opened.")
    return folder


def plain_torch(model, steps, slide, tiles):
    """Logits as WSInfer gets them: OpenSlide's tiles, through torchvision's transforms."""
    prepare = transforms.Compose(
        [getattr(transforms, step["name"])(**step.get("arguments", {})) for step in steps]
    )
    with openslide.OpenSlide(slide) as opened, torch.no_grad():
        places = tiles[["x", "y", "span"]].to_numpy().tolist()
        read = [opened.read_region((x, y), 0, (span, span)) for x, y, span in places]
        return model(torch.stack([prepare(tile.convert("RGB")) for tile in read]))


def text_of(report):
    return " ".join(re.sub(r"<[^>]*>", "", report.read_text("utf-8")).split())


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    regions = [
        Region("stroma", shapely.box(64, 64, 192, 256)),
        Region("tumour", shapely.box(192, 64, 320, 256)),
    ]
    return draw_slide(tmp_path_factory.mktemp("slides") / "s.svs", (384, 320), 1, regions)


@pytest.fixture(scope="module")
def model():
    return network()


@pytest.fixture(scope="module")
def wsinfer(model, tmp_path_factory):
    return save(tmp_path_factory.mktemp("published") / "gut", model, WSINFER)


@pytest.fixture(scope="module")
def run(wsinfer, slide, tmp_path_factory):
    return pylorus.predict(wsinfer, slide, tmp_path_factory.mktemp("out"), precision="float32")


@pytest.fixture(autouse=True)
def asked(wsinfer, tmp_path, monkeypatch):
    """What is asked of a stand-in for the hub, which holds only `maker/gut`."""
    asked = []

    def download(hub_id, name):
        asked.append(name)
        if hub_id != "maker/gut":
            raise ConnectionError("no such model")
        if not (wsinfer / name).exists():
            raise errors.EntryNotFoundError(name)
        (home := tmp_path / "hub/models--maker--gut/snapshots/abc").mkdir(
            parents=True, exist_ok=True
        )
        return shutil.copy(wsinfer / name, home)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    return asked


def test_a_wsinfer_classifier_scores_tiles_as_wsinfer_does(run, model, slide):
    tiles = pd.read_csv(run.output / "s/tiles.csv")
    assert set(tiles["span"]) == {32}  # 64 px at 0.5 microns, on a slide of 1 micron per pixel
    expected = plain_torch(model, WSINFER["transform"], slide, tiles).softmax(1).numpy()
    assert np.ptp(expected, axis=0).max() > 0.1
    assert tiles[[f"prob_{name}" for name in CLASSES]].to_numpy() == approx(expected, abs=0.001)


def test_it_gives_what_a_tiles_model_gives(run):
    written = {path.name for path in (run.output / "s").iterdir()}
    assert {"tiles.csv", "tiles.geojson", "regions.geojson", "map.png"} <= written
    row = pd.read_csv(run.output / "predictions.csv").iloc[0]
    areas = np.array([row[f"area_mm2_{name}"] for name in CLASSES])
    assert areas.sum() == approx(0.256 * 0.192, rel=0.1)
    assert [row[f"share_{name}"] for name in CLASSES] == approx(areas / areas.sum(), abs=1e-4)
    session = Session(Folder(run.output))
    listed = list_cases(session.folder, session.models[0])
    assert (session.models[0].name, listed["warning"]) == ("gut", "")
    assert listed["cases"][0]["score"] == approx(row["area_mm2_other"])


def test_the_report_says_that_it_is_neither_validated_nor_calibrated(run):
    for text in (text_of(run.report), run.summary):
        assert "did not train or validate" in text and "scores are not calibrated" in text
        assert "Training it again" not in text
    assert "Tiles of 32 µm at 32 px" in text_of(run.report)
    assert "Its makers trained it." in text_of(run.report)


def test_one_output_is_a_sigmoid_and_colours_need_not_be_normalised(slide, tmp_path):
    single = {"num_classes": 1, "class_names": ["tumour"], "transform": [TO_TENSOR]}
    config = WSINFER | single | {"patch_size_pixels": 32, "spacing_um_px": 1}
    folder = save(tmp_path / "one", model := network(1), config)
    Image.fromarray(np.full((32, 32, 3), (200, 90, 160), np.uint8)).save("field.png")
    found = pylorus.predict(folder, "field.png", "out", precision="float32")
    with torch.no_grad():
        chance = model(transforms.ToTensor()(Image.open("field.png"))[None]).sigmoid().item()
    row = found.predictions.iloc[0]
    assert [row["prob_not tumour"], row["prob_tumour"]] == approx([1 - chance, chance], abs=1e-4)
    assert "ruled_out" not in row and "training patients" not in text_of(found.report)


def test_what_timm_saves_is_read_at_the_given_width(model, slide, tmp_path, cli):
    timm.models.save_for_hf(
        model,
        tmp_path / "timm",
        safe_serialization=False,
        data_config={"input_size": (3, 32, 32), **COLOURS},
    )
    done = cli("predict", "timm", slide, "--tile-um", 32, "--precision", "float32", "-o", "out")
    assert done.status == 0, done.text
    tiles = pd.read_csv("out/s/tiles.csv")
    expected = plain_torch(model, [TO_TENSOR, NORMALIZE], slide, tiles).softmax(1).numpy()
    assert tiles[[f"prob_class_{n}" for n in range(3)]].to_numpy() == approx(expected, abs=0.001)
    assert "does not name its 3 outputs" in text_of(Path("out/report.html"))


def test_a_hub_id_fetches_only_the_configuration_and_weights(run, slide, asked):
    found = pylorus.predict("maker/gut", slide, "out", precision="float32")
    pd.testing.assert_frame_equal(found.predictions, run.predictions)
    assert asked == ["config.json", "preprocessor_config.json", "model.safetensors"]


@pytest.mark.parametrize(
    ("config", "words", "message"),
    [
        (WSINFER | {"architecture": "vgg16mod"}, [], "'vgg16mod', which is not one of the timm"),
        (WSINFER | {"architecture": "test_vit"}, [], "do not fit timm's test_vit"),
        (WSINFER | {"transform": [{"name": "Scale"}]}, [], "because of its transform 'Scale'"),
        (WSINFER | {"transform": [NORMALIZE, NORMALIZE]}, [], "each at most once"),
        (WSINFER | {"transform": [RESIZE | {"arguments": {"max_size": 9}}]}, [], "'max_size'"),
        (WSINFER | {"transform": [RESIZE | {"arguments": {"size": [32, 48]}}]}, [], "square"),
        (WSINFER | {"class_names": ["a", "b", "a"]}, [], "a different name to each of its 3"),
        (WSINFER | {"spacing_um_px": 0}, [], "spacing_um_px"),
        (WSINFER, ["--tile-um", 100], "32 microns wide: leave out --tile-um"),
        (WSINFER, ["--target", "ebv"], "'target' does not apply"),
        (TIMM, [], "Pass --tile-um"),
        (TIMM, ["--tile-um", 0], "greater than 0"),
        (TIMM | {"label_names": {"0": "a", "2": "b"}}, [], "but it gives: a, b"),
        (TIMM | {"num_classes": 0}, [], "is an encoder"),
        (TIMM | {"num_classes": 1000}, [], "has 1,000 classes"),
        (TIMM | {"model_args": {"checkpoint_path": "x"}}, ["--tile-um", 32], "checkpoint_path"),
        ({"model_type": "vit"}, [], "not a tile classifier"),
    ],
)
def test_what_cannot_be_followed_is_refused(config, words, message, model, slide, tmp_path, cli):
    refused = cli("predict", save(tmp_path / "model", model, config), slide, *words, "-o", "out")
    assert (refused.status, Path("out").exists()) == (2, False)
    assert message in refused.text


def test_weights_that_are_programs_are_not_run(wsinfer, slide, tmp_path, cli):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    folder = shutil.copytree(wsinfer, tmp_path / "model")
    (folder / "model.safetensors").unlink()
    assert "TorchScript file (.pt) is a program" in cli("predict", folder, slide).text
    torch.save({"weight": Touches()}, folder / "pytorch_model.bin")
    assert "cannot be loaded as plain weights" in cli("predict", folder, slide).text
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("runs/tumor", f"Did you mean {Path('runs/tumour')}?"),
        ("runs/tumour", "holds no model"),
        ("tumour", "Give the folder that `pylorus train` wrote"),
        ("./maker/gut", "There is no folder ./maker/gut."),
        ("maker/gut/models", "There is no folder"),
    ],
)
def test_a_mistyped_folder_is_not_sent_to_the_hub(name, message, slide, asked, cli):
    Path("runs/tumour").mkdir(parents=True)
    refused = cli("predict", name, slide)
    assert (refused.status, asked) == (2, [])
    assert message in refused.text


def test_a_name_that_the_hub_lacks_is_said_to_be_no_folder_either(slide, cli):
    refused = cli("predict", "rusn/tumour", slide)
    assert refused.status == 2
    assert "There is no folder rusn/tumour, so it was taken for a hub id" in refused.text


def test_the_report_sets_slides_areas_apart_from_images_scores():
    slide = {"id": "s", "share_a": 0.996, "share_b": 0.004, "area_mm2_a": 12.45, "area_mm2_b": 0.05}
    rest, areas = split_off_areas(pd.DataFrame([slide, {"id": "i", "prob_b": 0.2}]), ["a", "b"])
    assert rest.to_dict("records") == [{"id": "i", "prob_b": 0.2}]
    assert areas.rows.to_numpy().tolist() == [["s", "12.45 (99.6%)", "0.050 (0.4%)"]]
