import io
import sys
import threading

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import dcmread
from slides.slide_files import aged, by_openslide, difference, field, shrunk, write_scn, write_svs

from pylorus.core.errors import InputError
from pylorus.slides import images
from pylorus.slides.formats.jpeg2000 import decode_jpeg2000
from pylorus.slides.images import read_image
from pylorus.slides.reader import open_slide

FIELD = field(700, 600)
LOSSY = {"codecformat": "j2k", "reversible": False, "level": 45}
CHANNELS = np.moveaxis(FIELD, 2, 0)


@pytest.mark.parametrize(
    "storage",
    [
        {"compression": "jpeg"},
        {"compression": "jpeg", "compressionargs": {"outcolorspace": "rgb"}},
        {"compression": 33005, "compressionargs": LOSSY},
        {"compression": 33003, "compressionargs": LOSSY},
        {"compression": "lzw"},
    ],
    ids=["ycbcr-jpeg", "rgb-jpeg", "rgb-jpeg2000", "ycbcr-jpeg2000", "lzw"],
)
def test_colours_are_openslides_at_every_scale(tmp_path, storage):
    pixels = FIELD[:384, :384]
    if storage["compression"] == 33003:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]
    path = write_svs(tmp_path / "a.svs", pixels, **storage)
    expected = by_openslide(path, 64, 96, 256)
    with open_slide(path) as slide:
        assert difference(slide.read(64, 96, 256, 256), expected) < 0.5
        for factor in 2, 8:
            small = slide.read(64, 96, 256, 256 // factor)
            assert small.mean((0, 1)) == pytest.approx(expected.mean((0, 1)), abs=1.5)
        assert difference(slide.read(64, 96, 256, 128), shrunk(expected, 2)) < 5


@pytest.mark.parametrize("name", ["cmu-1-small-region.svs", "tcga-cr-7395-01a-01-ts1.svs"])
def test_real_slides_equal_openslide(data, name):
    with open_slide(data / "slides" / name, fallback_mpp=0.25) as slide:
        expected = by_openslide(slide.path, 900, 1100, 500)
        assert np.array_equal(slide.read(900, 1100, 500, 500), expected)


@pytest.mark.parametrize("halvings", [1, 2, 3])
def test_reduced_jpeg2000_equals_openjpegs_own(halvings):
    stream = imagecodecs.jpeg2k_encode(FIELD[:256, :256], codecformat="j2k", reversible=False)
    image = Image.open(io.BytesIO(stream))
    image.reduce = halvings
    image.load()
    ours = decode_jpeg2000(stream, 2**halvings, ycbcr=False)
    assert np.array_equal(ours, np.asarray(image))


def test_layered_jpeg2000_is_decoded_whole():
    stream = io.BytesIO()
    Image.fromarray(FIELD[:128, :128]).save(stream, "JPEG2000", no_jp2=True, quality_layers=[9, 1])
    ours = decode_jpeg2000(stream.getvalue(), 2, ycbcr=False)
    assert np.array_equal(ours, shrunk(np.asarray(Image.open(stream)), 2))


@pytest.mark.parametrize(
    ("pixels", "storage"),
    [
        (FIELD, {"rowsperstrip": 600}),
        (FIELD, {"rowsperstrip": 7, "compression": "zlib", "predictor": True}),
        (FIELD, {"tile": (64, 128), "bigtiff": True}),
        (FIELD.astype(np.uint16) * 257, {"byteorder": ">"}),
        (CHANNELS, {"planarconfig": "separate"}),
        (CHANNELS, {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}}),
        (np.dstack([FIELD, np.full((600, 700), 255, np.uint8)]), {"tile": (64, 64)}),
    ],
    ids=["one-strip", "strips", "tiles", "16-bit", "planes", "ome-channels", "alpha"],
)
def test_tiff_without_a_pyramid(tmp_path, pixels, storage):
    tifffile.imwrite(tmp_path / "a.tif", pixels, **({"photometric": "rgb"} | storage))
    with open_slide(tmp_path / "a.tif", mpp=0.5) as slide:
        assert np.array_equal(slide.read(150, 50, 550, 550), FIELD[50:, 150:])
        assert difference(slide.thumbnail(2), shrunk(FIELD, 4)) < 0.5


def test_ome_tiff_gives_its_scale_and_pyramid_and_not_its_label(tmp_path):
    scale = {f"PhysicalSize{axis}": 310 for axis in "XY"}
    scale |= {f"PhysicalSize{axis}Unit": "nm" for axis in "XY"}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(np.zeros((900, 900, 3), np.uint8), metadata={"Name": "label image"})
        tiff.write(FIELD, tile=(128, 128), subifds=1, metadata=scale)
        tiff.write(shrunk(FIELD, 4), tile=(128, 128), subfiletype=1)
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert (slide.size, slide.mpp) == ((700, 600), pytest.approx(0.31))
        assert slide.view(4).level.size == (175, 150)
        assert np.array_equal(slide.thumbnail(1.24), shrunk(FIELD, 4))


def test_a_label_shaped_like_a_level_is_never_read(tmp_path):
    path = write_svs(tmp_path / "a.svs", FIELD, label=np.zeros((150, 175, 3), np.uint8))
    with open_slide(path) as slide:
        assert difference(slide.thumbnail(2), shrunk(FIELD, 4)) < 4


def test_a_png_is_a_slide_with_background_where_it_is_transparent_or_ends(tmp_path):
    pixels = np.dstack([FIELD, np.full((600, 700), 255, np.uint8)])
    pixels[:, :200] = 0
    Image.fromarray(pixels).save(tmp_path / "胃.png", compress_level=0)
    expected = np.full((900, 900, 3), 255, np.uint8)
    expected[100:700, 300:800] = FIELD[:, 200:]
    with open_slide(tmp_path / "胃.png", mpp=0.5) as slide:
        assert np.array_equal(slide.read(-100, -100, 900, 900), expected)
        assert (slide.read(700, 0, 10, 10) == 255).all()
    assert np.array_equal(read_image(tmp_path / "胃.png"), expected[100:700, 100:800])


@pytest.mark.parametrize("mode", ["L", "P", "I;16", "CMYK"])
def test_images_of_any_mode_become_rgb(tmp_path, mode):
    colour = {"I;16": 90 * 257, "CMYK": (165, 165, 165, 0), "P": (90, 90, 90), "L": 90}[mode]
    Image.new(mode, (5, 4), colour).save(tmp_path / "a.tif")
    assert np.array_equal(read_image(tmp_path / "a.tif"), np.full((4, 5, 3), 90))


def test_bounds_give_the_origin_and_the_rest_is_background(tmp_path):
    with open_slide(write_scn(tmp_path / "a.scn", FIELD)) as slide:
        assert (slide.size, slide.origin, slide.mpp) == ((2000, 1600), (512, 256), 0.5)
        assert slide.scanner == "leica SCN400"
        assert difference(slide.read(512, 256, 600, 600), FIELD[:, :600]) < 4
        assert (slide.read(0, 0, 500, 50) == 255).all()


def test_a_dicom_folder_is_one_slide(data, tmp_path):
    folder = data / "slides" / "dicom-boxes"
    with open_slide(folder) as slide:
        assert slide.mpp == pytest.approx(0.499)
        assert np.array_equal(
            slide.read(0, 0, 16, 16), by_openslide(folder / "boxes_0.dcm", 0, 0, 16)
        )
    image = dcmread(folder / "boxes_0.dcm")
    for number in "12":
        image.SeriesInstanceUID = f"1.2.{number}"
        image.save_as(tmp_path / number)
    with pytest.raises(InputError, match="holds 2 DICOM slides"):
        open_slide(tmp_path)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("AppMag = 40", "records no pixel size.*'mpp' column.*40x"),
        ("MPP = 0", "records no pixel size"),
        ("MPP = 0.5|AppMag = 40", "0.5 um per pixel but a 40x objective"),
        ("MPP = 0.25|AppMag = 20", "0.25 um per pixel but a 20x objective"),
        ("MPP = 250", "250 um per pixel, which is implausible"),
    ],
)
def test_a_doubtful_scale_fails_until_the_table_settles_it(tmp_path, fields, message):
    path = write_svs(tmp_path / "a.svs", FIELD[:64, :64], fields)
    with pytest.raises(InputError, match=message):
        open_slide(path)
    with open_slide(path, mpp=0.3) as slide:
        assert slide.mpp == 0.3


def test_the_fallback_scale_serves_only_files_that_record_none(tmp_path):
    tifffile.imwrite(tmp_path / "print.tif", FIELD, resolution=(72, 72))
    write_svs(tmp_path / "a.svs", FIELD[:64, :64], "MPP = 0,59|AppMag = 20|ScanScope ID = SS1")
    with open_slide(tmp_path / "print.tif", fallback_mpp=0.25) as slide:
        assert slide.mpp == 0.25
    with open_slide(tmp_path / "a.svs", fallback_mpp=0.25) as slide:
        assert (slide.mpp, slide.scanner) == (0.59, "Aperio SS1")
    with pytest.raises(InputError, match="mpp of 0 is implausible"):
        open_slide(tmp_path / "a.svs", mpp=0)


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.98])
@pytest.mark.parametrize("name", ["a.svs", "a.png"])
def test_truncated(tmp_path, name, kept):
    path = tmp_path / name
    write_svs(path, FIELD, factors=[4]) if name == "a.svs" else images.write_image(path, FIELD)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match="truncated"):
        open_slide(aged(path), mpp=0.5)


def test_missing_and_unsupported(tmp_path):
    with pytest.raises(InputError, match="is missing"):
        open_slide(tmp_path / "a.svs")
    (tmp_path / "a.svs").write_text("not a slide")
    with pytest.raises(InputError, match="not a supported slide"):
        open_slide(aged(tmp_path / "a.svs"))
    tifffile.imwrite(
        tmp_path / "b.ome.tif", np.zeros((5, 32, 32), np.uint8), metadata={"axes": "CYX"}
    )
    with pytest.raises(InputError, match="5 channels"):
        open_slide(aged(tmp_path / "b.ome.tif"))


def test_still_being_copied(tmp_path):
    whole = write_svs(tmp_path / "whole.svs", FIELD).read_bytes()
    finished = threading.Event()
    with (tmp_path / "a.svs").open("wb", buffering=0) as file:
        file.write(whole[:2000])

        def copy():
            while not finished.wait(0.02):
                file.write(whole[file.tell() :][:10])

        copier = threading.Thread(target=copy)
        copier.start()
        try:
            with pytest.raises(InputError, match="still being copied"):
                open_slide(tmp_path / "a.svs")
        finally:
            finished.set()
            copier.join()


def test_a_damaged_header_is_read_or_refused_with_a_reason(tmp_path):
    whole = write_svs(tmp_path / "a.svs", FIELD[:256, :256], factors=[4]).read_bytes()
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(150):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(4, 260, 2)] = rng.integers(0, 256, 2)
        (tmp_path / "a.svs").write_bytes(damaged.tobytes())
        try:
            with open_slide(aged(tmp_path / "a.svs"), mpp=0.5) as slide:
                assert slide.read(0, 0, 200, 100).shape == (100, 100, 3)
        except InputError:
            refused += 1
    assert refused > 20


def test_kfb_names_its_extra_and_refuses_rubbish(tmp_path, monkeypatch):
    (tmp_path / "a.kfb").write_bytes(b"rubbish" * 100)
    with pytest.raises(InputError, match="either damaged or a variant of KFB"):
        open_slide(aged(tmp_path / "a.kfb"))
    monkeypatch.setitem(sys.modules, "kfbslide", None)
    with pytest.raises(InputError, match=r"pylorus\[kfb\]"):
        open_slide(tmp_path / "a.kfb")


def test_size_limits(tmp_path, monkeypatch):
    path = write_svs(tmp_path / "a.svs", field(3000, 64))
    with pytest.raises(InputError, match="300 mm long"):
        open_slide(path, mpp=100)
    images.write_image(tmp_path / "a.png", FIELD)
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match=r"700 x 600 pixels.*tiled TIFF"):
        read_image(tmp_path / "a.png")
