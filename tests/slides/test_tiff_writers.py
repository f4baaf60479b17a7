"""One picture, stored as each writer stores it, must come back as that picture."""

import struct
from itertools import product

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from slides.slide_files import (
    SCN,
    aged,
    as_ycbcr,
    by_openslide,
    difference,
    field,
    padded,
    retag,
    shrunk,
    squares,
    write_svs,
)

from pylorus.core.errors import InputError
from pylorus.slides.images import read_image
from pylorus.slides.reader import open_slide

FIELD = field(1024, 768)
# Smooth, so that a codec's loss and a decoder's way of shrinking are small beside a wrong colour.
PICTURE = cv2.GaussianBlur(FIELD[:96, :160], (0, 0), 3)
WRITERS = {
    "plain": {"metadata": None},
    "ome": {"ome": True},
    "bio-formats": {"ome": True, "software": "OME Bio-Formats 7.3.1"},
    "aperio": {"metadata": None, "description": "Aperio test\n|MPP = 0.5"},
}
CODECS = None, "lzw", "zlib", "jpeg", "jpeg2000", 33004, 33005, "jpegxr"
LAYOUTS = {"tiles": {"tile": (64, 64)}, "strips": {"rowsperstrip": 48}}


def shows(path, expected=PICTURE, within=2.5):
    """At full size, and at each size that is decoded directly. Gives the first."""
    with open_slide(aged(path), mpp=0.5) as slide:
        whole = slide.thumbnail(0.5)
        assert difference(whole, expected) <= within
        for factor in slide.view(1).level.reductions[1:]:
            small = slide.thumbnail(0.5 * factor)
            assert difference(small, shrunk(expected, factor)) <= within + 2
            assert small.mean((0, 1)) == pytest.approx(expected.mean((0, 1)), abs=1.5)
        assert not slide.corrupt
    return whole


def write_encoded(path, tiles, **options):
    options = {"shape": PICTURE.shape, "dtype": "u1", "tile": (64, 64), "software": "a"} | options
    tifffile.imwrite(path, iter(tiles), photometric="rgb", **options)
    return path


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("writer", WRITERS)
def test_every_mix_equals_tifffiles_decoding(tmp_path, writer, codec):
    depths = 8, 12 if codec == "jpeg" else 16
    for layout, planar, bits in product(LAYOUTS.values(), (False, True), depths):
        values = PICTURE if bits == 8 else PICTURE.astype(np.uint16) << (bits - 8)
        tifffile.imwrite(
            tmp_path / "a.tif",
            np.moveaxis(values, 2, 0) if planar else values,
            photometric="rgb",
            planarconfig="separate" if planar else "contig",
            compression=codec,
            **layout,
            **WRITERS[writer],
        )
        reference = tifffile.imread(tmp_path / "a.tif", key=0) >> (bits - 8)
        reference = np.moveaxis(reference, 0, 2) if planar else reference
        assert np.array_equal(shows(tmp_path / "a.tif"), reference), (layout, planar, bits)


@pytest.mark.parametrize("subsampling", ["444", "422", "420", "411"])
@pytest.mark.parametrize("tag", [2, 6], ids=["tagged-rgb", "tagged-ycbcr"])
@pytest.mark.parametrize("stored", ["RGB", "YCbCr"])
def test_a_jpeg_that_names_its_colours_is_believed(tmp_path, stored, tag, subsampling):
    how = {"outcolorspace": stored, "subsampling": "444" if stored == "RGB" else subsampling}
    tiles = [imagecodecs.jpeg8_encode(t, 95, **how) for t in squares(padded(PICTURE, 64), 64)]
    path = write_encoded(tmp_path / "a.ome.tif", tiles, compression="jpeg")
    whole = shows(retag(path, PhotometricInterpretation=tag))
    assert np.array_equal(whole[:64, :64], imagecodecs.jpeg8_decode(tiles[0]))


def test_aperios_tag_outweighs_a_jpegs_own_header(tmp_path):
    how = {"colorspace": "YCbCr", "outcolorspace": "YCbCr", "subsampling": "444"}  # no conversion
    tiles = [imagecodecs.jpeg8_encode(t, 95, **how) for t in squares(padded(PICTURE, 64), 64)]
    rgb = {"compressionargs": {"outcolorspace": "rgb"}, "subsampling": (1, 1)}
    path = write_encoded(tmp_path / "a.svs", tiles, compression="jpeg", **rgb, **WRITERS["aperio"])
    assert np.array_equal(shows(path)[:96, :96], by_openslide(path, 0, 0, 96))


@pytest.mark.parametrize("codec", ["jpeg", "jpeg2000"])
def test_edge_tiles_may_be_cut_to_the_image(tmp_path, codec):
    encode = imagecodecs.jpeg8_encode if codec == "jpeg" else imagecodecs.jpeg2k_encode
    shows(write_encoded(tmp_path / "a.tif", map(encode, squares(PICTURE, 64)), compression=codec))


@pytest.mark.parametrize("transform", [True, False])
@pytest.mark.parametrize("writer", WRITERS)
def test_code_33003_means_ycbcr_in_aperios_files_only(tmp_path, writer, transform):
    values = as_ycbcr(PICTURE) if writer == "aperio" else PICTURE
    how = {"codecformat": "j2k", "reversible": True, "mct": transform}
    tiles = [imagecodecs.jpeg2k_encode(tile, **how) for tile in squares(padded(values, 64), 64)]
    path = write_encoded(tmp_path / "a.tif", tiles, compression=33003, **WRITERS[writer])
    shows(path, within=1)


def test_jpeg2000_as_libvips_writes_it(tmp_path):
    how = {"compression": 33004, "tile": (64, 64), "software": False, "metadata": None}
    how["extratags"] = [(274, "H", 1, 1, False)]
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(as_ycbcr(PICTURE), **how)
        tiff.write(as_ycbcr(as_ycbcr(shrunk(PICTURE, 2))), subfiletype=1, **how)
    shows(tmp_path / "a.tif")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("writer", ["plain", "bio-formats"])
def test_planes_of_jpeg_tagged_ycbcr_are_rgb_from_bio_formats_only(tmp_path, writer, layout):
    values = np.moveaxis(as_ycbcr(PICTURE) if writer == "plain" else PICTURE, 2, 0)
    how = {"photometric": "rgb", "planarconfig": "separate", "compression": "jpeg"}
    tifffile.imwrite(tmp_path / "a.tif", values, **how, **LAYOUTS[layout], **WRITERS[writer])
    shows(retag(tmp_path / "a.tif", PhotometricInterpretation=6))


@pytest.mark.parametrize(
    ("bits", "stated"), [(12, 12), (12, None), (12, 16), (16, 12), (10, 10), (14, None), (8, 16)]
)
def test_values_that_use_part_of_16_bits(tmp_path, bits, stated):
    values = PICTURE.astype(np.uint16) << (bits - 8)
    facts = {"SignificantBits": stated} if stated else {}
    tifffile.imwrite(tmp_path / "a.ome.tif", values, tile=(64, 64), metadata=facts)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    for name in "a.ome.tif", "a.png":
        shows(tmp_path / name, within=0)
        assert np.array_equal(read_image(tmp_path / name), PICTURE)


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr"])
def test_other_colour_spaces(tmp_path, mode):
    image = Image.fromarray(PICTURE).convert(mode)
    image.save(tmp_path / "a.tif")
    shows(tmp_path / "a.tif", np.asarray(image.convert("RGB")), within=1)


@pytest.mark.parametrize(
    ("kind", "stored", "shown"), [("unassalpha", 100, 177), ("assocalpha", 50, 177), (0, 100, 100)]
)
def test_a_fourth_channel_means_what_the_file_says(tmp_path, kind, stored, shown):
    values = np.full((16, 16, 4), (stored, stored, stored, 128), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb", extrasamples=[kind])
    assert difference(read_image(tmp_path / "a.tif"), np.full((16, 16, 3), shown)) <= 1


@pytest.mark.parametrize("axes", ["ZCYX", "CZYX", "TCZYX"])
@pytest.mark.parametrize(
    "channels", [{"Name": ["Blue", "Green", "Red"]}, {"Color": [65535, 16711935, -16776961]}]
)
def test_ome_channels_in_their_stated_order(tmp_path, axes, channels):
    values = np.zeros((2, 3, 2, *PICTURE.shape[:2]), np.uint8)
    values[0, :, 0] = np.moveaxis(PICTURE, 2, 0)[::-1]
    values = {"TCZYX": values, "CZYX": values[0], "ZCYX": values[0].swapaxes(0, 1)}[axes]
    facts = {"axes": axes, "Channel": channels}
    tifffile.imwrite(tmp_path / "a.ome.tif", values, photometric="minisblack", metadata=facts)
    shows(tmp_path / "a.ome.tif", within=0)


@pytest.mark.parametrize("how", [{}, {"tile": (1, 64, 64), "compression": "zlib"}])
def test_the_first_of_several_focal_planes_in_one_image(tmp_path, how):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([PICTURE, 0 * PICTURE]), volumetric=True, **how)
    shows(tmp_path / "a.tif", within=0)


@pytest.mark.parametrize("states", ["its own scale", "the full image's scale", "nothing"])
def test_a_padded_level_is_never_stretched(tmp_path, states):
    picture = FIELD[:640, :640]
    stated = {"its own scale": 5000, "the full image's scale": 20_000, "nothing": 1}[states]
    how = {"tile": (64, 64), "resolutionunit": "CENTIMETER"}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(picture, subifds=1, resolution=(20_000, 20_000), **how)
        tiff.write(padded(shrunk(picture, 4), 64), subfiletype=1, resolution=(stated,) * 2, **how)
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert np.array_equal(slide.thumbnail(2), shrunk(picture, 4))
        assert slide.view(4).level.downsample == (4 if states == "its own scale" else 1)


def without(*tiles):
    return lambda lengths: [0 if at in tiles else length for at, length in enumerate(lengths)]


def test_tiles_absent_from_a_level_are_redrawn_there_and_above(tmp_path):
    path = write_svs(tmp_path / "a.svs", FIELD, factors=[2], compression="zlib")
    with tifffile.TiffWriter(path, append=True) as tiff:
        spoilt = shrunk(FIELD, 4)
        spoilt[:64, :128] = 0
        tiff.write(spoilt, tile=(128, 128), description="Aperio test", metadata=None)
    with open_slide(retag(path, page=2, TileByteCounts=without(0, 1))) as slide:
        for factor in 2, 4:
            assert slide.view(factor).level.downsample == factor
            assert difference(slide.thumbnail(factor / 2), shrunk(FIELD, factor)) < 0.5


def test_what_was_never_scanned_is_white_at_every_level(tmp_path):
    path = write_svs(tmp_path / "a.svs", FIELD, factors=[4], compression="zlib")
    expected = shrunk(FIELD[:512, :512], 4)
    expected[:32, 32:64] = 255
    with open_slide(retag(path, TileByteCounts=without(1))) as slide:
        assert np.array_equal(slide.read(0, 0, 512, 128), expected)


def test_a_second_scanned_region_is_not_dropped_in_silence(tmp_path):
    def write(second):
        with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
            for image in PICTURE, second:
                tiff.write(image, metadata={"PhysicalSizeX": 0.5, "Name": "macrophages"})
        return aged(tmp_path / "a.ome.tif")

    shows(write(shrunk(PICTURE, 4)), within=0)
    with pytest.raises(InputError, match=r"2 separately scanned regions.*-series"):
        open_slide(write(PICTURE[:70]))


def refusal(path):
    with pytest.raises(InputError) as caught:
        open_slide(aged(path), mpp=0.5)
    return str(caught.value)


def test_a_vsi_preview_is_not_taken_for_its_slide(tmp_path):
    tifffile.imwrite(tmp_path / "a.vsi", PICTURE)
    assert "Olympus VSI cannot be read" in refusal(tmp_path / "a.vsi")


def write_ventana(path):
    """With a stitching direction that OpenSlide does not know, as DP 200 scanners write."""
    xmp = (
        b'<EncodeInfo><SlideStitchInfo><ImageInfo AOIScanned="1" Width="64" Height="64" '
        b'NumRows="2" NumCols="3" Pos-X="0" Pos-Y="0"><TileJointInfo Direction="DOWN" '
        b'Tile1="1" Tile2="2" OverlapX="0" OverlapY="0" Confidence="1"/></ImageInfo>'
        b'</SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
    with tifffile.TiffWriter(path) as tiff:
        for name, xml in ("Label Image", b'<iScan ScanRes="0.5"/>'), ("level=0 mag=20", xmp):
            tags = [(700, "B", len(xml), xml, False)]
            tiff.write(PICTURE, tile=(64, 64), description=name, extratags=tags, metadata=None)
    return path


def write_czi(path):
    """A whole file of segments, whose directory lists no image that OpenSlide can use."""

    def segment(name, content):
        return struct.pack("<16sQQ", name, len(content), len(content)) + content

    header = struct.pack("<II44xQQ4xQ", 1, 0, 544, 0, 0).ljust(512, b"\0")
    path.write_bytes(segment(b"ZISRAWFILE", header) + segment(b"ZISRAWDIRECTORY", bytes(128)))
    return path


def write_fluorescent_scn(path):
    header = SCN.format(160, 96, 80_000, 48_000).replace("brightfield", "fluorescence")
    tifffile.imwrite(path, PICTURE, tile=(64, 64), description=header, metadata=None)
    return path


@pytest.mark.parametrize("write", [write_ventana, write_czi, write_fluorescent_scn])
def test_only_a_file_that_is_cut_short_is_called_damaged(tmp_path, write):
    path = write(tmp_path / "a.slide")
    said = refusal(path)
    assert "OpenSlide cannot read this variant" in said and "bfconvert" in said
    assert "damaged" not in said
    path.write_bytes(path.read_bytes()[:-100])
    assert "truncated or damaged" in refusal(path)
