import h5py
import numpy as np
import pytest
import torch

from pylorus.core.errors import InputError, PylorusError
from pylorus.core.recipe import Recipe, Tiling
from pylorus.slides.embedding.writer import feature_writer
from pylorus.slides.features import MadeFrom, Origin, matches_checksum, read_features, shared_origin

VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)
COORDS = np.array([[0, 0], [512, 0], [0, 512]])
RECIPE = Recipe(tiling=Tiling(), tissue_rule="r", encoder="e", weights="w", pooling="model")
SOURCE = MadeFrom(
    path="病理.svs", fingerprint="f", key="k", precision="float32", size=(9, 8), span=512, mpp=0.25
)


def write(path, attributes=None, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
        for owner, values in (attributes or {}).items():
            file[owner].attrs.update(values)
    return path


@pytest.mark.parametrize("count", [1, 256, 600])
def test_our_files_read_back_and_suit_clam_and_trident(tmp_path, count):
    values = np.random.default_rng(0).random((count, 4), np.float32)
    with feature_writer(tmp_path / "a.h5") as writer:
        for index, vector in enumerate(values):
            writer.add(index, 7, vector)
        writer.finish(RECIPE, SOURCE)
    with h5py.File(tmp_path / "a.h5") as file:
        assert (file["features"][:] == values).all()
        assert file["coords"][:].tolist() == [[index, 7] for index in range(count)]
        tiling = file["coords"].attrs
        shrink = tiling["level0_magnification"] / tiling["target_magnification"]
        assert tiling["patch_size"] * shrink == pytest.approx(tiling["patch_size_level0"]) == 512
    found = read_features(tmp_path / "a.h5")
    assert (found.origin.recipe, found.source, found.span) == (RECIPE, SOURCE, 512)


def test_format_1_stays_readable(tmp_path):
    root = {
        "pylorus_format": 1,
        "recipe": '{"tiling":{"size_um":128.0,"size_px":224,"overlap":0.0,"min_tissue":0.25},'
        '"tissue_rule":"r","stain":{"method":"none","reference":{}},"encoder":"e","weights":"w",'
        '"pooling":"model"}',
        "source": '{"path":"病理.svs","fingerprint":"f","key":"k","precision":"float32",'
        '"size":[9,8],"span":512,"mpp":0.25,"scanner":null,"quality":{}}',
    }
    found = read_features(write(tmp_path / "a.h5", {"/": root}, features=VALUES, coords=COORDS))
    assert (found.origin.recipe, found.source) == (RECIPE, SOURCE)


def test_trident_files_match_across_scanners_but_not_across_tile_sizes(tmp_path):
    def read(scanned_at, target):
        tiling = {"patch_size": 256, "patch_size_level0": 256 * scanned_at // target}
        tiling |= {"target_magnification": target, "level0_magnification": scanned_at}
        attributes = {"coords": tiling, "features": {"encoder": np.bytes_("uni_v1")}}
        return read_features(write(tmp_path / "a.h5", attributes, features=VALUES, coords=COORDS))

    found = read(40, 20)
    assert str(found.origin) == "4 features from uni_v1 in TRIDENT; tiles of 128 um at 256 px"
    assert (found.span, found.unit) == (512, "px")
    assert found.origin.matches(read(20, 20).origin)
    assert not found.origin.matches(read(40, 10).origin)


def test_stamp_files_are_in_microns(tmp_path):
    root = {"extractor": "virchow2", "unit": "um", "tile_size_um": 256.0, "tile_size_px": 224}
    path = write(tmp_path / "a.h5", {"/": root}, feats=VALUES.astype(np.float16), coords=COORDS)
    found = read_features(path)
    assert found.values.dtype == np.float32 and (found.values == VALUES).all()
    assert (found.origin.encoder, found.span, found.unit) == ("virchow2", 256, "um")


def test_stamp_2_0_names_the_tile_size_otherwise(tmp_path):
    def read(size):
        root = {"extractor": "ctranspath", "unit": "um", "tile_size": size}
        return read_features(write(tmp_path / "a.h5", {"/": root}, feats=VALUES, coords=COORDS))

    assert read(224.0).span == 224 and (read(224.0).coords == COORDS).all()
    with pytest.raises(PylorusError, match=r"Most .* 256 um, but c .* 112 um"):
        shared_origin({"a": read(256.0).origin, "b": read(256.0).origin, "c": read(112.0).origin})
    of_an_earlier_model = Origin(tool="stamp", dimensions=4, encoder="ctranspath")
    assert of_an_earlier_model.matches(read(256.0).origin)
    assert not read(256.0).origin.matches(of_an_earlier_model)


def test_stamp_1_counted_224_pixels_to_a_tile(tmp_path):
    def read(coords):
        root = {"/": {"extractor": "e"}}
        return read_features(write(tmp_path / "a.h5", root, feats=VALUES, coords=coords))

    sparse = [[0, 448], [896, 0], [2240, 448]]
    assert read(sparse).coords.tolist() == [[0, 512], [1024, 0], [2560, 512]]
    assert (read(sparse).span, read(sparse).unit) == (256, "um")
    (tmp_path / "info.json").write_text('{"extractor": "e", "microns": 128, "patch_size": 224}')
    assert read(sparse).coords.tolist() == [[0, 256], [512, 0], [1280, 256]]
    assert read(COORDS).coords is None


def test_damage_to_our_files_is_refused(tmp_path):
    path, values = tmp_path / "a.h5", np.random.default_rng(0).random((300, 16), np.float32)
    with feature_writer(path) as writer:
        for index, vector in enumerate(values):
            writer.add(index + 1, 7, vector)
        writer.finish(RECIPE, SOURCE.model_copy(update={"path": "caf\udce9.svs"}))
    sound, expected = path.read_bytes(), read_features(path)
    assert expected.source.path == "caf\udce9.svs" and matches_checksum(path)
    for part in (values[150].tobytes(), expected.coords[9].tobytes(), b'"span":512'):
        at = sound.index(part) + len(part) - 1
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        with pytest.raises(InputError, match="have changed since it was written"):
            read_features(path)
        assert not matches_checksum(path)


def test_clams_two_forms_agree(tmp_path):
    torch.save(torch.tensor(VALUES), tmp_path / "a.pt")
    bare = read_features(tmp_path / "a.pt")
    full = read_features(write(tmp_path / "a.h5", features=VALUES[None], coords=COORDS[None]))
    assert (bare.values == full.values).all() and bare.origin.matches(full.origin)
    assert bare.coords is None and (full.coords == COORDS).all()


def test_real_features(data):
    found = read_features(min((data / "tcga-stad" / "features").iterdir()))
    assert found.values.shape == (32, 192) and found.coords is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"features": np.where(VALUES == 5, np.nan, VALUES)}, "NaN or infinite .* in 1 of 3 tiles"),
        ({"features": np.zeros((0, 4))}, "holds no tiles"),
        ({"features": np.zeros((2, 3, 4))}, "not tiles x features"),
        ({"coords": COORDS}, "holds no 'features' or 'feats', only: coords"),
        ({"features": VALUES, "coords": COORDS[:2]}, "features for 3 tiles but coords"),
        ({"features": VALUES, "attributes": {"/": {"pylorus_format": 2}}}, "newer Pylorus"),
    ],
)
def test_broken_contents_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_features(write(tmp_path / "a.h5", **content))


def test_broken_files_are_refused(tmp_path):
    path = tmp_path / "a.h5"
    with pytest.raises(InputError, match="There is no file"):
        read_features(path)
    path.write_bytes(write(path, features=VALUES).read_bytes()[:900])
    with pytest.raises(InputError, match="damaged, incomplete"):
        read_features(path)
    torch.save(torch.nn.Linear(1, 1), tmp_path / "a.pt")
    with pytest.raises(InputError, match="not one plain tensor"):
        read_features(tmp_path / "a.pt")
