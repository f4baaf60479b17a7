import json
import os
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
from measuring import embedded
from tiny_encoders import save_tiny_encoder

import pylorus
from pylorus.core.errors import PylorusError
from pylorus.engine.encoders import load_encoder
from pylorus.engine.runtime import Runner
from pylorus.engine.runtime.agreement import centred_cosines
from pylorus.slides import inputs
from pylorus.slides import opened as reading
from pylorus.slides.embedding import embedder
from pylorus.slides.embedding.recipe import make_recipe
from pylorus.slides.features import read_features
from pylorus.slides.images import write_image
from pylorus.slides.reader import open_slide
from pylorus.slides.stain import fit_stain, tile_transform
from pylorus.synthetic.slide import draw_slide


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    encoder = save_tiny_encoder(tmp_path_factory.mktemp("tiny"))
    return {"encoder": str(encoder), "tile_px": 32, "precision": "float32", "device": "cpu"}


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    return [draw_slide(folder / f"{seed}.svs", (1400, 1100), seed=seed) for seed in (0, 1)]


@pytest.fixture
def slide(drawn, tmp_path):
    """A fresh copy, which the cache has never seen."""
    (tmp_path / "slides").mkdir()
    return shutil.copyfile(drawn[0], tmp_path / "slides" / "S-12.3.svs")


@pytest.fixture
def decodes(monkeypatch):
    calls, stream = [], reading.stream_tiles
    monkeypatch.setattr(reading, "stream_tiles", lambda *a: calls.append(1) or stream(*a))
    return calls


def by_hand(slide, features, options, stain="none"):
    with open_slide(slide) as opened:
        tiles = [opened.read(x, y, features.span, 32) for x, y in features.coords]
        if transform := tile_transform(fit_stain(stain), opened):
            tiles = [transform(tile, 0, 0) for tile in tiles]
    runner = Runner(load_encoder(options["encoder"]).network(32), options, eager=True)
    return np.stack(list(runner.map(tiles)))


def test_each_row_is_its_own_tiles_features_and_a_bad_slide_stops_nothing(
    slide, options, tmp_path, cli
):
    slide.with_name("cut.svs").write_bytes(slide.read_bytes()[:5000])
    flags = [
        part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", value)
    ]
    run = cli("embed", slide.parent, "-o", tmp_path / "out", *flags)
    assert run.status == 1 and "Embedded 1 of 2" in run.text
    assert pd.read_csv(tmp_path / "out" / "excluded.csv").id.tolist() == ["cut"]
    features = read_features(tmp_path / "out" / "S-12.3.h5")
    np.testing.assert_allclose(features.values, by_hand(slide, features, options), atol=1e-4)
    quality = pd.read_csv(tmp_path / "out" / "quality.csv").iloc[0]
    assert (quality.tiles, quality.mpp, quality.source) == (len(features.values), 0.5, str(slide))
    assert quality.tissue_mm2 == pytest.approx(np.pi / 4 * 0.85**2 * 0.7 * 0.55, rel=0.2)
    assert (tmp_path / "out" / "thumbnails" / "S-12.3.jpg").read_bytes().startswith(b"\xff\xd8")


def test_a_rerun_skips_finished_slides_even_with_a_new_fallback_mpp(
    slide, options, tmp_path, decodes
):
    pylorus.embed(slide, tmp_path, **options)
    again = pylorus.embed(tmp_path / "slides", tmp_path, mpp=0.25, **options)
    assert len(decodes) == 1 and "1 already done" in again.summary
    assert not (tmp_path / "superseded").exists()


def test_a_rerun_opens_no_slide_unless_something_has_changed(slide, options, tmp_path, monkeypatch):
    opened, output, real = [], tmp_path / "out", inputs.open_slide
    monkeypatch.setattr(inputs, "open_slide", lambda *a: opened.append(1) or real(*a))

    def opens(**more):
        opened.clear()
        assert pylorus.embed(slide, output, **options | more).files["S-12.3"].exists()
        return len(opened)

    assert [opens(), opens()] == [1, 0]
    for lost in ("thumbnails/S-12.3.jpg", "S-12.3.h5"):
        (output / lost).unlink()
        assert [opens(), opens()] == [1, 0] and (output / lost).exists()
    assert [opens(precision="auto"), opens(precision="auto")] == [1, 0]


def test_embed_and_train_share_their_work_both_ways(slide, options, tmp_path, decodes):
    made = pylorus.embed(slide, tmp_path / "a", **options)
    assert embedded(slide, made.recipe, options).samefile(made.files["S-12.3"])
    assert len(decodes) == 1
    shutil.rmtree(tmp_path / "a")
    cached = embedded(slide, made.recipe, options)
    renamed = slide.rename(tmp_path / "new.svs")
    copy = read_features(pylorus.embed(renamed, tmp_path / "b", **options).files["new"])
    assert len(decodes) == 2 and (copy.values == read_features(cached).values).all()
    assert copy.source.path == str(renamed) and (tmp_path / "b" / "thumbnails" / "new.jpg").exists()


def test_other_settings_are_refused_showing_both(slide, options, tmp_path):
    before = (
        path := pylorus.embed(slide, tmp_path / "out", **options).files["S-12.3"]
    ).read_bytes()
    with pytest.raises(PylorusError, match=r"There: .* 128 um.*\n.*Now: .* 64 um"):
        pylorus.embed(slide, tmp_path / "out", tile_um=64, **options)
    assert path.read_bytes() == before


def test_a_replaced_slide_is_embedded_again_and_the_old_features_kept(
    slide, drawn, options, tmp_path, capsys
):
    path = pylorus.embed(slide, tmp_path / "out", **options).files["S-12.3"]
    before = path.read_bytes()
    shutil.copyfile(drawn[1], slide)
    pylorus.embed(slide, tmp_path / "out", **options)
    features = read_features(path)
    np.testing.assert_allclose(features.values, by_hand(slide, features, options), atol=1e-4)
    assert (tmp_path / "out" / "superseded" / "S-12.3.h5.1").read_bytes() == before
    assert "its input has changed" in capsys.readouterr().err
    slide.write_bytes(b"broken")
    assert pylorus.embed(slide, tmp_path / "out", **options).exit_status == 1 and not path.exists()


def zero_some_features(path):
    with h5py.File(path) as file:
        at = file["features"].id.get_chunk_info(0).byte_offset
    status = path.stat()
    with path.open("r+b") as stream:
        stream.seek(at)
        stream.write(bytes(512))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_damaged_features_are_made_again(slide, options, tmp_path):
    def through_the_cache():
        return embedded(slide, make_recipe(options), options)

    def in_a_folder():
        return pylorus.embed(slide, tmp_path / "out", **options).files["S-12.3"]

    for make in (through_the_cache, in_a_folder):
        expected = read_features(path := make()).values
        zero_some_features(path)
        assert (read_features(make()).values == expected).all()


@pytest.mark.parametrize("rule", ["", "an earlier one"])
def test_features_of_the_first_release_are_made_again(slide, options, tmp_path, capsys, rule):
    path = pylorus.embed(slide, tmp_path / "out", **options).files["S-12.3"]
    expected = read_features(path).values
    with h5py.File(path, "r+") as file:
        recipe, source = (json.loads(file.attrs[name]) for name in ("recipe", "source"))
        file.attrs["recipe"] = json.dumps(recipe | {"tissue_rule": rule or recipe["tissue_rule"]})
        file.attrs["source"] = json.dumps(source | {"fingerprint": "0" * 24})
        file["features"][:] = 1
        del file.attrs["checksum"]
    shutil.copy(path, path.with_name("other.h5"))
    pylorus.embed(slide, tmp_path / "out", **options)
    assert (read_features(path).values == expected).all()
    assert (read_features(tmp_path / "out/superseded/S-12.3.h5.1").values == 1).all()
    said = capsys.readouterr().err
    assert "reads slides differently" in said and "Embed these again too: other." in said


def test_a_namesake_and_another_tools_file_are_left_alone(slide, drawn, options, tmp_path):
    pylorus.embed(slide, tmp_path / "out", **options)
    with h5py.File(tmp_path / "out" / "0.h5", "w") as file:
        file["features"] = [[1.0]]
    namesake = shutil.copyfile(drawn[1], tmp_path / slide.name)
    reasons = [
        item.reason
        for item in pylorus.embed([namesake, drawn[0]], tmp_path / "out", **options).excluded
    ]
    assert "has the same id" in reasons[0] and "another tool" in reasons[1]
    assert pd.read_csv(tmp_path / "out" / "quality.csv").source.tolist() == [str(slide)]


def test_an_interrupted_slide_leaves_nothing(slide, options, tmp_path, monkeypatch):
    def interrupted(*arguments, stream=reading.stream_tiles):
        yield next(stream(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(reading, "stream_tiles", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pylorus.embed(slide, tmp_path / "out", **options)
    assert not list((tmp_path / "out").iterdir())


def test_the_tables_of_other_work_are_not_replaced(slide, options, tmp_path):
    (tmp_path / "excluded.csv").write_text("id,reason")
    with pytest.raises(PylorusError, match=r"excluded\.csv from other work"):
        pylorus.embed(slide, tmp_path, **options)


def test_stain_variants_come_from_one_decode(slide, options, decodes):
    stains = [fit_stain("none"), fit_stain("reinhard")]
    recipes = [make_recipe(options, stain) for stain in stains]
    files = [embedded(slide, recipe, options, recipes) for recipe in recipes]
    assert len(decodes) == 1
    for path, stain in zip(files, stains, strict=True):
        features = read_features(path)
        assert features.origin.recipe.stain == stain
        np.testing.assert_allclose(
            features.values, by_hand(slide, features, options, stain.method), atol=1e-4
        )


def test_a_gpus_path_gives_the_same_features(slide, options, tmp_path, monkeypatch):
    """Batches in torch, with the stain matched among them, but on torch's CPU device."""
    usual = pylorus.embed(slide, tmp_path / "usual", stain="macenko", **options)
    runner = Runner(load_encoder(options["encoder"]).network(32), options, eager=True)
    monkeypatch.setattr(embedder, "_runner", lambda _: runner)
    slide.touch()
    batched = pylorus.embed(slide, tmp_path / "batched", stain="macenko", **options)
    values = (read_features(each.files["S-12.3"]).values for each in (usual, batched))
    assert centred_cosines(*values).min() > 0.999 and "already" not in batched.summary


def test_microarray_rows_get_only_their_own_core(slide, options, tmp_path):
    cores = {"A1": shapely.box(0, 0, 512, 1100), "A2": shapely.box(768, 0, 1400, 1100)}
    drawn = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": {"name": name}}
        for name, shape in cores.items()
    ]
    (tmp_path / "cores.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": drawn})
    )
    table = pd.DataFrame({"patient": ["p", "q"], "region": list(cores)})
    table = table.assign(slide=str(slide), annotation=str(tmp_path / "cores.geojson"))
    left, right = map(
        read_features, pylorus.embed(table, tmp_path / "out", **options).files.values()
    )
    assert set(left.coords[:, 0]) == {0, 256} and set(right.coords[:, 0]) == {768, 1024}


def test_images_need_no_scale_but_then_match_no_slide(slide, options, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    write_image(tmp_path / "field.png", pixels)
    write_image(tmp_path / "slide.png", np.zeros((8, 5000, 3), np.uint8))
    result = pylorus.embed(
        [slide, tmp_path / "field.png", tmp_path / "slide.png"], tmp_path / "out", **options
    )
    whole, field = map(read_features, result.files.values())
    assert field.coords.tolist() == [[x, y] for y in (0, 32) for x in (0, 32, 64)]
    assert not field.origin.matches(whole.origin) and "--mpp" in result.excluded[0].reason
    scaled = pylorus.embed(tmp_path / "field.png", tmp_path / "scaled", mpp=1.4, **options)
    tile = read_features(scaled.files["field"])
    assert len(tile.values) == 1 and tile.origin.matches(whole.origin)


def test_a_warm_run_never_imports_torch(slide, drawn, options, tmp_path):
    pylorus.embed(drawn[1], tmp_path / "first", **options)
    script = (
        f"import sys, pylorus; print(pylorus.embed({str(slide)!r}, {str(tmp_path / 'out')!r}, **{options}));"
        "assert not {'torch', 'timm', 'openvino_telemetry'} & set(sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.startswith("Embedded 1 of 1 inputs:")


def test_real_slides(data, options, tmp_path):
    result = pylorus.embed(data / "slides", tmp_path, **options)
    assert 40 <= len(read_features(result.files["cmu-1-small-region"]).values) <= 65
    assert "mpp" in {item.id: item.reason for item in result.excluded}["tcga-cr-7395-01a-01-ts1"]
