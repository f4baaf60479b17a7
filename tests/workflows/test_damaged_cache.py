import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from measuring import take_census

import pylorus
from pylorus.cohort.table import read_table
from pylorus.core.errors import PylorusError
from pylorus.learn.nuclei.model import NucleusFinder
from pylorus.slides.images import read_image, write_image
from pylorus.slides.inputs import Input
from pylorus.slides.stain.trained import read_trained, write_trained

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch, no_figures):
    monkeypatch.chdir(shutil.copytree(STORED / "inputs", tmp_path, dirs_exist_ok=True))
    monkeypatch.setenv("PYLORUS_CACHE", "cache")


def half_zero(pattern):
    paths = list(Path("cache").glob(pattern))
    assert paths
    for path in paths:
        content = path.read_bytes()
        path.write_bytes(content[: len(content) * 3 // 4].ljust(len(content), b"\0"))


def test_nuclei_are_counted_again():
    detector, item = NucleusFinder.find().detector({}), Input("a", "image", Path("tile.png"), 0.5)
    counts = take_census(detector, item).counts
    half_zero("nuclei/*.npz")
    assert (take_census(detector, item).counts == counts).all()


def test_tile_features_are_made_again():
    names = [shutil.copy("tile.png", f"{n}.png") for n in range(8)]
    for n, name in enumerate(names):
        write_image(Path(name), read_image(name)[4 * n :, 4 * n :])
    rows = pd.DataFrame({"patient": list("abcdefgh"), "image": names, "ebv": ["no", "yes"] * 4})
    how = {"method": "tiles", "folds": 2, "encoder": "./encoder", "tile_px": 32}
    expected = pylorus.train(rows, "ebv", "first", **how).predictions
    half_zero("tile-features/*.npz")
    pd.testing.assert_frame_equal(pylorus.train(rows, "ebv", "next", **how).predictions, expected)


def test_a_changed_normaliser_is_refused():
    shutil.unpack_archive(STORED / "stain.zip")
    write_trained(Path(), stain := read_trained("stainnet", "."))
    assert read_trained("stainnet", ".") == stain
    path = Path("stainnet.json")
    path.write_text(path.read_text().replace("-0.", "0.", 1))
    with pytest.raises(PylorusError, match="has changed since"):
        read_trained("stainnet", ".")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_slide_whose_name_is_not_utf8_is_mapped_and_found_again():
    shutil.unpack_archive(STORED / "tiles.zip")
    slide = Path("new.svs").rename(os.fsdecode(b"caf\xe9.svs"))
    result = pylorus.predict(".", slide, "out", encoder="./encoder")
    assert not result.excluded and Path("out/caf%E9/tiles.csv").exists()
    assert Path(read_table(Path("out/inputs.csv"))["slide"][0]).samefile(slide)
