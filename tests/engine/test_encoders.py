import json
import shutil
import sys
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
from huggingface_hub import constants, errors
from safetensors.torch import load_file, save_file
from timm.layers import SwiGLUPacked
from tiny_encoders import save_timm, save_tiny_encoder

import pylorus
from pylorus.core.errors import PylorusError
from pylorus.engine.encoders import REGISTRY, encoder_for, load_encoder
from pylorus.engine.runtime import IMAGENET_MEAN, IMAGENET_STD, Runner, eight_bit
from pylorus.engine.runtime.agreement import centred_cosines, probe_tiles
from pylorus.slides.embedding.recipe import make_recipe

SMALL = {"depth": 1, "embed_dim": 24, "num_heads": 2}
SWIGLU = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
SCALED = {"init_values": 1e-5}
IMAGENET = IMAGENET_MEAN, IMAGENET_STD
OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
# Per repository: its architecture, what its config.json says, and what it leaves to the loader.
FOUNDATIONS = {
    "UNI": ("vit_large_patch16_224", {}, SCALED),
    "UNI2-h": (
        "vit_giant_patch14_224",
        {},
        {"mlp_ratio": 5.33334, "no_embed_class": True, "reg_tokens": 8, **SCALED, **SWIGLU},
    ),
    "Virchow2": (
        "vit_huge_patch14_224",
        {"global_pool": "", **SCALED},
        {"reg_tokens": 4, **SWIGLU},
    ),
    "H-optimus-0": ("vit_giant_patch14_reg4_dinov2", {}, {"img_size": 224, **SCALED}),
    "H-optimus-1": ("vit_giant_patch14_reg4_dinov2", {}, {"img_size": 224, **SCALED}),
    "H0-mini": ("vit_base_patch14_reg4_dinov2", {"img_size": 224, "global_pool": ""}, SWIGLU),
    "kaiko-small": ("vit_small_patch16_224", {}, {}),
    "lunit-dino": ("vit_small_patch16_224", {}, {}),
    "prov-gigapath": ("vit_giant_patch14_dinov2", {"img_size": 224, "patch_size": 16}, {}),
}


def tile_for(encoder):
    return np.random.default_rng(0).integers(0, 256, (encoder.tile_px,) * 2 + (3,), np.uint8)


def scaled(tile, mean, std):
    return torch.tensor((tile / 255 - mean) / std).float().permute(2, 0, 1)[None]


def encode(encoder, eager=True):
    runner = Runner(encoder.network(), {"device": "cpu", "precision": "float32"}, eager=eager)
    return next(runner.map([tile_for(encoder)]))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in for the hub that serves one tiny model, or raises `hub.error`."""
    served, cache = save_tiny_encoder(tmp_path / "served"), tmp_path / "hub"
    state = SimpleNamespace(asked=[], error=None)

    def download(hub_id, name):
        state.asked.append((hub_id, constants.HF_HUB_DISABLE_TELEMETRY))
        if state.error or not (served / name).exists():
            raise state.error or errors.EntryNotFoundError(name)
        home = cache / f"models--{hub_id.replace('/', '--')}"
        for part in ("refs", "snapshots/abc"):
            (home / part).mkdir(parents=True, exist_ok=True)
        (home / "refs" / "main").write_text("abc")
        return shutil.copy(served / name, home / "snapshots" / "abc")

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return state


@pytest.mark.parametrize("name", FOUNDATIONS)
def test_timm_foundation_encoders_follow_their_makers_recipes(name, tmp_path):
    architecture, stated, unstated = FOUNDATIONS[name]
    model = save_timm(
        tmp_path / name,
        architecture,
        SMALL | stated,
        unstated=unstated,
        weights="pytorch_model.bin",
    )
    encoder = load_encoder(tmp_path / name)
    tile = tile_for(encoder)[16:240, 16:240] if name == "prov-gigapath" else tile_for(encoder)
    own = {"H-optimus-0": OPTIMUS, "H-optimus-1": OPTIMUS, "kaiko-small": (0.5, 0.5)}
    pixels = scaled(tile, *own.get(name, IMAGENET))
    tokens = model.forward_features(pixels)[0].detach()
    expected = torch.cat([tokens[0], tokens[5:].mean(0)]) if name == "Virchow2" else tokens[0]
    np.testing.assert_allclose(encode(encoder, name != "Virchow2"), expected, atol=1e-4)
    assert encoder.entry.tile_um / encoder.tile_px == 0.5


@pytest.mark.parametrize("name", ["phikon-v2", "midnight"])
def test_transformers_foundation_encoders_follow_their_makers_recipes(name, tmp_path, capsys):
    transformers = pytest.importorskip("transformers")
    config = transformers.Dinov2Config(hidden_size=24, num_hidden_layers=1, num_attention_heads=2)
    model = transformers.Dinov2Model(config).eval()
    model.save_pretrained(tmp_path / name)
    encoder = load_encoder(tmp_path / name)
    pixels = scaled(tile_for(encoder), *((0.5, 0.5) if name == "midnight" else IMAGENET))
    tokens = model(pixels).last_hidden_state[0].detach()
    expected = torch.cat([tokens[0], tokens[1:].mean(0)]) if name == "midnight" else tokens[0]
    np.testing.assert_allclose(encode(encoder, name != "midnight"), expected, atol=1e-4)
    assert "runs in torch" not in capsys.readouterr().err


def test_a_recipe_from_before_its_encoder_had_a_short_name_still_finds_it(tmp_path, monkeypatch):
    save_timm(folder := tmp_path / "kaiko-small", "vit_small_patch16_224", SMALL)
    with monkeypatch.context() as patch:
        patch.delitem(REGISTRY, "kaiko-small")
        recipe = make_recipe({"encoder": folder})
    assert (encoder_for(recipe, folder).mean, load_encoder(folder).mean) == (
        IMAGENET_MEAN,
        (0.5,) * 3,
    )


def test_weights_are_kept_in_eight_bits_only_where_memory_is_short_and_they_agree(
    tmp_path, monkeypatch
):
    def run(precision="auto"):
        runner = Runner(encoder.network(), {"device": "cpu", "precision": precision})
        return np.stack(list(runner.map(tiles))), runner.precision(tiles[0].shape)

    save_timm(
        tmp_path / "vit", "vit_small_patch16_224", SMALL | {"embed_dim": 128, "global_pool": "avg"}
    )
    encoder, tiles = load_encoder(tmp_path / "vit"), probe_tiles((224, 224, 3))[-8:]
    assert run()[1] != eight_bit.EIGHT_BITS
    monkeypatch.setattr(eight_bit, "installed_memory", lambda: encoder.network().size)
    (exact, asked), (rounded, chosen) = run("float32"), run()
    assert (asked, chosen) == ("float32", eight_bit.EIGHT_BITS)
    assert 0.99 < centred_cosines(exact, rounded).min() < 1 - 1e-9
    monkeypatch.setattr(eight_bit, "agree", lambda *_: False)
    monkeypatch.setenv("PYLORUS_CACHE", str(tmp_path / "cache"))
    assert run()[1] != eight_bit.EIGHT_BITS


def save_dinov2(folder, kind="Dinov2Model", **stated):
    transformers = pytest.importorskip("transformers")
    design = getattr(transformers, kind)
    design(
        design.config_class(hidden_size=24, num_hidden_layers=1, num_attention_heads=2)
    ).save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | stated))
    return folder


@pytest.mark.parametrize(
    ("kind", "stated", "evidence"),
    [
        ("Dinov2Model", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ("Dinov2WithRegistersModel", {"model_type": "dinov2"}, "register_tokens"),
        (
            "Dinov2Model",
            {"num_hidden_layers": 0, "out_features": None, "out_indices": None},
            "layer",
        ),
    ],
)
def test_a_network_that_transformers_would_change_is_refused(tmp_path, kind, stated, evidence):
    with pytest.raises(PylorusError, match=evidence):
        load_encoder(save_dinov2(tmp_path, kind, **stated)).build()


def test_a_classifiers_head_may_go_unused(tmp_path):
    assert encode(load_encoder(save_dinov2(tmp_path, "Dinov2ForImageClassification"))).size == 24


def test_midnight_is_known_by_part_of_its_folders_name_and_is_never_guessed(tmp_path):
    folder = save_dinov2(tmp_path / "weights")
    as_dinov2 = make_recipe({"encoder": folder})
    for name in ("midnight-12k", "kaiko-ai_Midnight12k"):
        found = load_encoder(folder := folder.rename(tmp_path / name))
        assert (found.name, found.mean, found.entry.pooling) == (
            "midnight",
            (0.5,) * 3,
            "class+mean",
        )
    assert encoder_for(as_dinov2, folder).mean == IMAGENET_MEAN
    assert load_encoder(save_tiny_encoder(tmp_path / "uni-project")).name == "uni-project"
    giant = save_dinov2(tmp_path / "giant", hidden_size=1536)
    with pytest.raises(PylorusError, match="If it is Midnight"):
        load_encoder(giant)


def test_conch_needs_its_makers_package_and_is_used_before_projection(tmp_path, monkeypatch):
    class Conch(torch.nn.Module):
        def encode_image(self, tiles, proj_contrast=True, normalize=True):
            assert tiles.shape[2:] == (448, 448) and not proj_contrast and not normalize
            return torch.ones(len(tiles), 512)

    (tmp_path / "CONCH").mkdir()
    torch.save({}, tmp_path / "CONCH" / "pytorch_model.bin")
    encoder = load_encoder(tmp_path / "CONCH")
    monkeypatch.setitem(sys.modules, "conch.open_clip_custom", None)
    with pytest.raises(PylorusError, match="needs another package"):
        encoder.build()
    package = SimpleNamespace(create_model_from_pretrained=lambda *_, **__: (Conch(), None))
    monkeypatch.setitem(sys.modules, "conch.open_clip_custom", package)
    assert encode(encoder).shape == (512,)


@pytest.mark.parametrize(
    ("name", "hub_id"),
    [
        ("ResNet18", REGISTRY["resnet18"].hub_id),
        ("resnet34", "timm/resnet34.a1_in1k"),
        ("hf-hub:someone/model", "someone/model"),
    ],
)
def test_the_hub_is_asked_once_and_without_telemetry(hub, name, hub_id):
    first = load_encoder(name)
    assert set(hub.asked) == {(hub_id, True)} and not constants.HF_HUB_DISABLE_TELEMETRY
    hub.asked.clear()
    assert load_encoder(name) == first and not hub.asked


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (
            errors.GatedRepoError,
            "Ask for access at https://huggingface.co/MahmoodLab/UNI, then log",
        ),
        (errors.RepositoryNotFoundError, "neither a folder nor a model"),
        (errors.LocalEntryNotFoundError, "pylorus download MahmoodLab/UNI -o DIR"),
    ],
)
def test_a_failed_download_names_the_remedy(hub, kind, message):
    hub.error = kind.__new__(kind)
    with pytest.raises(PylorusError, match=message):
        load_encoder("uni")


@pytest.mark.parametrize(
    ("name", "message"),
    [("virchow3", "Did you mean 'virchow2'"), ("./no/such", "no encoder folder")],
)
def test_an_unknown_name_is_refused_without_asking_the_hub(hub, name, message):
    with pytest.raises(PylorusError, match=message):
        load_encoder(name)
    assert not hub.asked


def test_a_downloaded_folder_is_the_same_encoder_and_is_not_overwritten(hub, tmp_path, cli):
    for _ in range(2):
        assert cli("download", "uni", "-o", tmp_path / "staged").status == 0
    assert make_recipe({"encoder": tmp_path / "staged"}) == make_recipe({"encoder": "uni"})
    refused = cli("download", save_tiny_encoder(tmp_path / "b", 1), "-o", tmp_path / "staged")
    assert refused.status == 2 and "already holds another model.safetensors" in refused.text


def test_a_downloaded_folder_that_was_copied_badly_is_refused(hub, tmp_path):
    weights = pylorus.download("uni", tmp_path / "staged").output / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-99] + bytes(99 * [1]))
    with pytest.raises(PylorusError, match="has changed since it was downloaded"):
        load_encoder(weights.parent)


def test_a_recipe_finds_moved_weights_and_refuses_changed_ones(tmp_path):
    recipe = make_recipe({"encoder": save_tiny_encoder(tmp_path / "mine", 7)})
    assert str(tmp_path) not in recipe.model_dump_json()
    assert encoder_for(recipe).weights == recipe.weights
    moved = (tmp_path / "mine").rename(tmp_path / "moved")
    with pytest.raises(PylorusError, match="came from a local folder"):
        encoder_for(recipe)
    assert encoder_for(recipe, moved).weights == recipe.weights
    save_tiny_encoder(moved, 8)
    with pytest.raises(PylorusError, match=f"with weights {recipe.weights}, but"):
        encoder_for(recipe)


def test_missing_weights_are_never_left_random(tmp_path):
    path = save_tiny_encoder(tmp_path) / "model.safetensors"
    tensors = {k: v.clone() for k, v in load_file(path).items() if "layer2.0.conv1" not in k}
    save_file(tensors, path)
    with pytest.raises(PylorusError, match=r"Missing key.*layer2"):
        load_encoder(tmp_path).build()


def test_no_code_in_a_model_folder_is_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (save_tiny_encoder(tmp_path) / "model.safetensors").unlink()
    torch.save({"weight": Payload()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(PylorusError, match="cannot be loaded"):
        load_encoder(tmp_path).build()
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(PylorusError):
        load_encoder(tmp_path).build()
    assert not (tmp_path / "ran").exists()
