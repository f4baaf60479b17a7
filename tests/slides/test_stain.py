import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from skimage.color import lab2rgb, rgb2lab

from pylorus.core.errors import PylorusError
from pylorus.core.recipe import Stain, Tiling
from pylorus.slides.images import read_image, write_image
from pylorus.slides.inputs import Input
from pylorus.slides.quality.marks import Mark
from pylorus.slides.reader import open_slide
from pylorus.slides.stain import fit_stain, is_trained, normalise, stain_methods, tile_transform
from pylorus.slides.stain.augment import augment_stain
from pylorus.slides.stain.density import STANDARD_STAINS, estimate_stains
from pylorus.slides.stain.lab_kernel import change_in_lab
from pylorus.slides.stain.tiles import sample_tiles
from pylorus.synthetic.slide import Scanner, draw_slide

CLASSICAL = [name for name in stain_methods()[1:] if not is_trained(name)]


def stained(haematoxylin, eosin, vectors=STANDARD_STAINS.vectors, noise=0):
    """Pixels that each hold one stain or both, up to the given amounts."""
    rng = np.random.default_rng(0)
    amounts = rng.uniform(-0.3, 1, (96, 96, 2)).clip(0) * (haematoxylin, eosin)
    light = 240 * np.exp(-amounts @ vectors.T) - 1 + rng.normal(0, noise, (96, 96, 3))
    return light.clip(0, 255).round().astype(np.uint8)


def difference(one, other):
    return np.abs(one.astype(float) - other).mean()


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    looks = {"usual": Scanner(), "pale": Scanner(density=(0.8, 0.7, 0.75))}
    return [draw_slide(folder / f"{name}.svs", scanner=look) for name, look in looks.items()]


@pytest.mark.parametrize("method", ["macenko", "reinhard"])
def test_agrees_with_torchstain_on_real_tiles(data, method):
    from torchstain.base import normalizers

    target = read_image(data / "thumbnails" / "template1.png")
    peer = getattr(normalizers, f"{method.title()}Normalizer")(backend="numpy")
    peer.fit(target)
    stain = fit_stain(method, [target])
    for path in sorted(data.glob("crc-tiles/[LMNST]*.png"))[::2]:
        tile = read_image(path)
        theirs = peer.normalize(tile)
        assert (
            difference(normalise(tile, stain), theirs[0] if method == "macenko" else theirs) < 2.5
        )


def test_known_stains_are_recovered():
    vectors = np.array([[0.65, 0.70, 0.29], [0.30, 0.85, 0.43]]).T
    found = estimate_stains(stained(1.5, 1, vectors))
    assert found.vectors == pytest.approx(vectors, abs=0.01)
    assert found.strengths == pytest.approx([1.5, 1], abs=0.05)


def test_the_lab_kernel_matches_scikit_image():
    colours = np.random.default_rng(0).integers(0, 256, (50, 50, 3), np.uint8)
    gain, offset = np.array([0.8, 0.6, 0.7]), np.array([12, 5, -4])
    expected = 255 * lab2rgb(rgb2lab(colours) * gain + offset)
    assert np.abs(change_in_lab(colours, gain, offset) - expected).max() < 1.5


@pytest.mark.parametrize("method", CLASSICAL)
def test_two_scans_of_one_slide_are_brought_together(scans, method):
    stain = fit_stain(method, scans[:1])
    before, after = [], []
    for path in scans:
        with open_slide(path) as slide:
            before.append(slide.read(1000, 800, 256, 224))
            after.append(tile_transform(stain, slide)(before[-1], 1000, 800))
    assert difference(*after) < 0.5 * difference(*before)


@pytest.mark.parametrize("method", CLASSICAL)
def test_blank_and_one_stain_images_are_left_alone(method):
    speck = np.full((96, 96, 3), 238, np.uint8)
    speck[:6, :6] = stained(2, 1)[:6, :6]
    flat = [np.full((96, 96, 3), level, np.uint8) for level in (0, 128, 240, 255)]
    for tile in [*flat, speck, stained(1.5, 0, noise=2), stained(0, 1.5, noise=2)]:
        assert np.array_equal(normalise(tile, method), tile)


@pytest.mark.parametrize("method", CLASSICAL)
def test_on_a_slide_glass_stays_white_and_eosin_stays_pink(scans, method):
    with open_slide(scans[1]) as slide:
        transform = tile_transform(fit_stain(method, scans[:1]), slide)
        edge = np.full((96, 96, 3), 243, np.uint8)
        edge[:10] = slide.read(1000, 800, 96, 96)[:10]
    glass = transform(edge, 0, 0)[10:].astype(int)
    assert np.abs(glass - 243).max() <= 6
    red, green, _ = -np.log(transform(stained(0, 1, noise=2), 0, 0).mean((0, 1)) / 240)
    assert red / green < 0.45  # eosin is 0.27 and haematoxylin 0.78


@given(arrays(np.uint8, st.tuples(st.integers(1, 40), st.integers(1, 40), st.just(3))))
def test_any_image_gives_an_image_and_is_not_changed(pixels):
    kept = pixels.copy()
    for method in CLASSICAL:
        result = normalise(pixels[::-1], method)
        assert (result.shape, result.dtype) == (pixels.shape, np.uint8)
    assert np.array_equal(pixels, kept)


def test_tiles_to_learn_from_avoid_what_a_grandqc_mask_rules_out(scans, tmp_path):
    mask = np.ones((96, 120), np.uint8)
    Image.fromarray(mask).save(tmp_path / "clean.png")
    mask[:, 60:] = Mark.PEN
    Image.fromarray(mask).save(tmp_path / "marked.png")
    clean, marked = (
        len(
            sample_tiles(
                Tiling(size_px=32), 999, 0, Input("a", "slide", scans[0], artefacts=path)
            ).tiles
        )
        for path in (tmp_path / "clean.png", tmp_path / "marked.png")
    )
    assert marked == pytest.approx(clean / 2, rel=0.25)


def test_the_reference_is_a_median_that_skips_what_cannot_be_used(tmp_path):
    write_image(tmp_path / "middle.png", stained(1.5, 1))
    sources = [stained(1, 0.8), tmp_path / "middle.png", stained(3, 2), stained(0, 0), "gone.svs"]
    stain = fit_stain("macenko", sources)
    assert stain.reference["strengths"] == pytest.approx([1.5, 1], abs=0.1)
    assert Stain.model_validate_json(stain.model_dump_json()) == stain
    chosen = fit_stain("macenko", sources[:1], reference=tmp_path / "middle.png")
    assert chosen == fit_stain("macenko", [stained(1.5, 1)])


def test_augmentation_varies_tissue_but_not_glass():
    tile = cv2.vconcat([stained(1.5, 1), stained(0, 0)])
    first, again, other = (augment_stain(tile, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert 2 < difference(first[:96], other[:96]) < 30
    assert difference(first[96:], tile[96:]) <= 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_stain("macenco"), "Did you mean 'macenko'"),
        (lambda: fit_stain("stainnet"), "Run `pylorus stain"),
        (lambda: fit_stain("none", reference="a.png"), "needs --stain"),
        (lambda: fit_stain("macenko", reference="a.png"), "a.png is missing"),
        (lambda: fit_stain("macenko", [stained(0, 0)]), "both haematoxylin and eosin"),
        (lambda: normalise(np.zeros((8, 8, 4), np.uint8)), "uint8 RGB"),
        (lambda: normalise(stained(1, 1), Stain(method="reinhard")), "incomplete"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(PylorusError, match=message):
        call()


def test_no_normaliser_imports_nothing_heavy():
    script = (
        "import sys; from pylorus.slides.stain import *;"
        "assert tile_transform(fit_stain('none')) is None;"
        "assert not {'cv2', 'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
