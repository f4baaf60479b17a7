import json
import shutil
from pathlib import Path

import pytest

import pylorus
from pylorus.core.errors import PylorusError
from pylorus.learn.model_folder import ModelCard
from pylorus.learn.nuclei.model import SHIPPED, NucleusFinder

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def saved_today(tmp_path):
    def unpack(kind):
        shutil.copytree(STORED / "inputs", tmp_path, dirs_exist_ok=True)
        shutil.unpack_archive(STORED / f"{kind}.zip", tmp_path)
        folder = min(tmp_path.glob("models/*"))
        ModelCard.read(folder).write(folder)
        return folder

    return unpack


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    path.write_bytes(content)


def test_damage_to_any_file_of_a_model_is_noticed(saved_today):
    folder = saved_today("ebv-tracer")
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != "model.json"]
    assert len(files) >= 4
    for path in files:
        sound = path.read_bytes()
        for damage in (flip_a_bit, Path.unlink):
            damage(path)
            with pytest.raises(PylorusError, match="damaged or incomplete") as refusal:
                ModelCard.read(folder)
            assert path.name in str(refusal.value)
            path.write_bytes(sound)


def test_a_changed_threshold_is_noticed(saved_today):
    path = saved_today("attention") / "model.json"
    card = json.loads(path.read_bytes())
    card["decision"]["youden"] /= 2
    path.write_text(json.dumps(card))
    with pytest.raises(PylorusError, match=r"model\.json has changed"):
        ModelCard.read(path.parent)


def test_line_endings_and_added_files_are_not_damage(saved_today):
    folder = saved_today("tiles-tuned")
    card = ModelCard.read(folder)
    for path in folder.rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    (folder / "licence.txt").write_text("CC BY")
    assert ModelCard.read(folder) == card


def test_the_shipped_nucleus_model_has_checksums(tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "model")
    assert NucleusFinder.find(folder).weights
    flip_a_bit(folder / "weights.safetensors")
    with pytest.raises(PylorusError, match=r"weights\.safetensors has changed"):
        NucleusFinder.find(folder)


@pytest.mark.parametrize("step", ["load", "predict"])
def test_a_bug_is_not_blamed_on_a_sound_model(saved_today, tmp_path, monkeypatch, step):
    def bug(*arguments):
        raise KeyError("a bug")

    monkeypatch.setattr(f"pylorus.learn.ensemble.model.Ensemble.{step}", bug)
    with pytest.raises(KeyError, match="a bug"):
        pylorus.predict(saved_today("attention"), tmp_path / "cohort.csv", tmp_path / "out")
