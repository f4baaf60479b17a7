"""Files made by an earlier Pylorus (see stored/make.py) must always open and predict the same."""

import json
import pickle
import re
import shutil
import socket
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
from stored.make import BOXES

import pylorus
from pylorus.core.errors import InputError, PylorusError
from pylorus.engine.encoders import load_encoder
from pylorus.learn.model_folder import ModelCard
from pylorus.methods.base import method_names
from pylorus.slides.features import read_features
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.images import read_image
from pylorus.slides.stain import fit_stain, normalise

STORED = Path(__file__).with_name("stored")
MODELS = sorted(path.stem for path in STORED.glob("*.zip") if path.stem != "stain")
MEASURES = {"rtol": 1e-4, "atol": 1e-5}
# Decoders differ by a grey level between machines, which can tip a pixel or a nucleus.
PIXELS = {"rtol": 0.02, "atol": 0.005}
# NumPy rounds otherwise with AVX-512, which moves the stains that are estimated from each tile.
RESTAINED = {"rtol": 0.02, "atol": 0.015}


@pytest.fixture(autouse=True)
def offline(monkeypatch, no_figures):
    attempts = []

    def refuse(*arguments):
        attempts.append(arguments)
        raise OSError("offline")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert not attempts


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Into the working folder, where a relative path can be mistaken for a hub id."""
    monkeypatch.chdir(shutil.copytree(STORED / "inputs", tmp_path, dirs_exist_ok=True))

    def first_model(kind):
        shutil.unpack_archive(STORED / f"{kind}.zip", tmp_path)
        return min(Path().glob("models/*"), default=None)

    return first_model


def predict(run=".", **options):
    return pylorus.predict(run, "cohort.csv", "out", precision="float32", **options)


def edit(path, **values):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | values))


@pytest.mark.parametrize("kind", MODELS)
def test_a_frozen_model_predicts_the_same(unpack, kind):
    unpack(kind)
    predicted = predict(encoder="./encoder")
    assert not predicted.excluded
    assert "were not recorded, because it was saved before" in predicted.report.read_text("utf-8")
    within = PIXELS if {"slide", "image"} & set(pd.read_csv("cohort.csv")) else MEASURES
    within = RESTAINED if kind == "ebv-tracer" else within
    assert len(pd.read_csv("expected/predictions.csv"))
    for path in Path("expected").rglob("*.csv"):
        expected, found = pd.read_csv(path), pd.read_csv("out" / path.relative_to("expected"))
        pd.testing.assert_frame_equal(found[expected.columns], expected, **within)


@pytest.mark.parametrize("kind", ["auto", "auto-survival", "ebv-tracer", "esd", "segment"])
def test_a_frozen_model_is_validated(unpack, kind):
    unpack(kind)
    shapes = [shapely.box(*np.multiply(box, 2)) for box in BOXES.values()]
    drawn = [Objects("annotation", shapes, list(BOXES))]
    write_geojson(Path("drawn.geojson"), drawn, dict.fromkeys(BOXES, "#000000"))
    expected, rows = pd.read_csv("expected/predictions.csv"), pd.read_csv("cohort.csv")
    truth = expected["predicted"][0] if "predicted" in expected else None
    rows = rows.assign(grade=truth, ebv=truth, days=100, died=1, annotation="drawn.geojson")
    named = {"event": "died"} if kind == "auto-survival" else {}
    result = pylorus.validate(".", rows, "out", encoder="./encoder", precision="float32", **named)
    assert not result.excluded and "development cohort is not recorded" in result.summary
    if kind in ("esd", "segment"):
        assert len(result.predictions) and set(result.predictions["fold"]) == {"test"}
    else:
        scores = expected.filter(regex="^(prob_|risk$)")
        pd.testing.assert_frame_equal(result.predictions[scores.columns], scores, **RESTAINED)


def test_every_method_is_frozen_small_and_with_no_path_or_patient():
    files = {path: path.read_bytes() for path in (STORED / "inputs").rglob("*.*")}
    for path in STORED.glob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            files |= {path / name: archive.read(name) for name in archive.namelist()}
    cards = [json.loads(content) for path, content in files.items() if path.name == "model.json"]
    assert {card["method"] for card in cards} == set(method_names())
    private = re.compile(rb"/(tmp|home|root|work|Users|var)/|patient-\d|tests/stored")
    assert not [path for path, content in files.items() if private.search(content)]
    assert sum(path.stat().st_size for path in STORED.rglob("*.*")) < 4_000_000


def test_the_frozen_features_are_those_that_the_slide_gives_today(unpack):
    frozen = read_features(Path("new.h5"))
    sizes = {"tile_um": frozen.origin.tile_um, "tile_px": frozen.origin.tile_px}
    pylorus.embed("new.svs", "again", encoder="./encoder", precision="float32", **sizes)
    again = read_features(Path("again/new.h5"))
    assert again.origin.matches(frozen.origin)
    assert frozen.coords.tolist() == again.coords.tolist()
    assert np.abs(again.values - frozen.values).max() < 0.02 * np.abs(frozen.values).max()


@pytest.mark.parametrize("method", ["staingan", "stainnet"])
def test_a_frozen_normaliser_gives_the_same_colours(unpack, method):
    unpack("stain")
    tile, expected = read_image("tile.png")[:48, :48], read_image(f"{method}.png").astype(int)
    assert np.abs(normalise(tile, fit_stain(method, reference=".")) - expected).max() <= 1
    assert np.abs(tile - expected).max() > 4


def test_newer_formats_are_refused(unpack):
    def refused(call):
        with pytest.raises(PylorusError, match=r"written by a newer Pylorus.*[Uu]pgrade"):
            call()

    unpack("stain")
    model = unpack("attention")
    edit(predict().output / "metrics.json", format_version=2)
    refused(lambda: pylorus.evaluate("out", truth="patient", score="prob_positive", output="e"))
    refused(lambda: pylorus.associate("out", score="prob_positive", output="a"))
    refused(lambda: pylorus.map("out", "m"))
    edit(model / "model.json", format_version=99, method="of the future")
    refused(predict)
    edit(Path("stainnet.json"), format_version=2, stain=None)
    refused(lambda: fit_stain("stainnet", reference="."))
    with h5py.File("new.h5", "r+") as file:
        file.attrs["pylorus_format"] = 2
    refused(lambda: read_features(Path("new.h5")))


def test_a_card_keeps_no_folder_of_its_settings(unpack, tmp_path):
    card = ModelCard.read(unpack("attention"))
    settings = {"encoder": "timm/resnet18", "gate": {"model": str(tmp_path / "Kim" / "run")}}
    card.model_copy(update={"settings": settings}).write(tmp_path)
    assert ModelCard.read(tmp_path).settings == settings | {"gate": {"model": "run"}}


class Planted:
    """Leaves a file behind if it is ever unpickled."""

    def __reduce__(self):
        return open, ("ran", "w")


@pytest.mark.parametrize(
    ("kind", "replaced", "planted"),
    [
        ("attention", "weights.safetensors", "weights.safetensors"),
        ("tiles-tuned", "encoder/model.safetensors", "encoder/model.safetensors"),
        ("tiles-tuned", "encoder/model.safetensors", "encoder/pytorch_model.bin"),
        ("segment", "encoder/model.safetensors", "encoder/pytorch_model.bin"),
    ],
)
def test_a_pickle_in_a_model_is_never_run(unpack, kind, replaced, planted):
    model = unpack(kind)
    (model / replaced).unlink()
    (model / planted).write_bytes(pickle.dumps(Planted(), 2))
    with pytest.raises(PylorusError, match=r"damaged|cannot be loaded"):
        predict()
    assert not Path("ran").exists()


def test_a_pickle_among_features_is_never_run(unpack):
    Path("planted.pt").write_bytes(pickle.dumps(Planted(), 2))
    with pytest.raises(InputError, match="not one plain tensor"):
        read_features(Path("planted.pt"))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "setting",
    [
        {"model_args": {"checkpoint_path": "other.pth"}},
        {"model_args": {"pretrained_cfg_overlay": {"source": "hf-hub", "hf_hub_id": "a/b"}}},
        {"vision_config": {"_attn_implementation_internal": "a/kernel"}},
        {"backbone": "a/b"},
    ],
)
def test_an_encoder_cannot_ask_for_more_files(unpack, setting):
    edit(Path("encoder/config.json"), **setting)
    with pytest.raises(PylorusError, match="could fetch or run something"):
        load_encoder("./encoder").build()


def test_a_model_cannot_choose_a_download(unpack):
    card = unpack("tiles") / "model.json"
    state = json.loads(card.read_bytes())["state"]
    state["recipe"] |= {"encoder": "stranger/network", "weights": "unseen"}
    edit(card, state=state)
    with pytest.raises(PylorusError, match="pass --encoder stranger/network to download"):
        predict()


def test_a_lost_network_is_not_looked_for_on_the_hub(unpack):
    model = unpack("tiles-tuned").rename("shared")
    shutil.rmtree(model / "encoder")
    with pytest.raises(PylorusError, match="is missing or damaged"):
        predict("shared")


def test_a_stored_filter_is_only_ever_a_filter(unpack):
    card = unpack("ct-lasso") / "model.json"
    card.write_text(card.read_text().replace('"Square"', '"__init__"'))
    with pytest.raises(PylorusError, match="no image type '__init__'"):
        predict()


@pytest.mark.parametrize("way", ["link", "raw", "virtual"])
def test_features_cannot_point_at_other_files(unpack, way):
    with h5py.File("pointer.h5", "w") as file:
        if way == "link":
            file["features"] = h5py.ExternalLink("new.h5", "features")
        elif way == "raw":
            file.create_dataset("features", (4, 4), "u1", external=[("tile.png", 0, 16)])
        else:
            layout = h5py.VirtualLayout((4, 4), "f4")
            layout[:] = h5py.VirtualSource("new.h5", "features", (4, 4))
            file.create_virtual_dataset("features", layout)
    with pytest.raises(InputError, match="points to data in other files"):
        read_features(Path("pointer.h5"))
