import cv2
import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels.encoders import RLELosslessEncoder
from slides.slide_files import aged, as_ycbcr, difference, field, padded, shrunk, squares

from pylorus.core.errors import InputError
from pylorus.slides.reader import open_slide

PICTURE = cv2.GaussianBlur(field(320, 192), (0, 0), 2)
VOLUME = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
PLAIN = uid.ExplicitVRLittleEndian


def dataset(**values):
    made = Dataset()
    made.update(values)
    return made


def jpeg(**how):
    return lambda tile: imagecodecs.jpeg8_encode(tile, 95, **how)


def jpeg2000(convert=np.asarray, **how):
    return lambda tile: imagecodecs.jpeg2k_encode(convert(tile), codecformat="j2k", **how)


def run_lengths(tile):
    facts = {"samples_per_pixel": 3, "bits_allocated": 8, "bits_stored": 8, "number_of_frames": 1}
    facts |= {"pixel_representation": 0, "planar_configuration": 0, "rows": 64, "columns": 64}
    return RLELosslessEncoder.encode(tile, photometric_interpretation="RGB", **facts)


def write(path, pixels=PICTURE, syntax=PLAIN, encode=bytes, mpp=0.5, kept=None, pieces=1, **tags):
    """A tag that is given as None is left out."""
    frames = [encode(tile) for tile in squares(padded(pixels, 64), 64)]
    frames = frames if kept is None else [frames[number] for number in kept]
    spacing = dataset(PixelMeasuresSequence=[dataset(PixelSpacing=[mpp / 1000] * 2)])
    tags = {
        "SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[path.name]),
        "SeriesInstanceUID": "1.2.3",
        "ImageType": VOLUME,
        "DimensionOrganizationType": "TILED_FULL",
        "PhotometricInterpretation": "RGB",
        "NumberOfFrames": len(frames),
        "TotalPixelMatrixColumns": pixels.shape[1],
        "TotalPixelMatrixRows": pixels.shape[0],
        "SharedFunctionalGroupsSequence": [spacing],
        **{"Rows": 64, "Columns": 64, "SamplesPerPixel": 3, "PlanarConfiguration": 0},
        **{"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0},
    } | tags
    image = dataset(**{name: value for name, value in tags.items() if value is not None})
    pixel_data = encapsulate(frames, pieces) if syntax.is_compressed else b"".join(frames)
    image.add_new("PixelData", "OB", pixel_data)
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = syntax
    image.save_as(path, enforce_file_format=True)
    return aged(path)


def seen(path, mpp=0.5):
    with open_slide(path) as slide:
        picture = slide.thumbnail(mpp)
        assert (slide.mpp, slide.corrupt) == (0.5, set())
    return picture


ENCODINGS = {
    "plain": (PLAIN, "RGB", bytes),
    "implicit": (uid.ImplicitVRLittleEndian, "RGB", bytes),
    "plain-ycbcr": (PLAIN, "YBR_FULL", lambda tile: as_ycbcr(tile).tobytes()),
    "jpeg-422": (uid.JPEGBaseline8Bit, "YBR_FULL_422", jpeg(subsampling="422")),
    "jpeg-444": (uid.JPEGBaseline8Bit, "YBR_FULL", jpeg(subsampling="444")),
    "jpeg-rgb": (uid.JPEGBaseline8Bit, "RGB", jpeg(outcolorspace="RGB")),
    "jpeg-mislabelled": (uid.JPEGBaseline8Bit, "RGB", jpeg(subsampling="420")),
    "jpeg-lossless": (uid.JPEGLosslessSV1, "RGB", jpeg(lossless=True)),
    "jpeg-ls": (uid.JPEGLSLossless, "RGB", imagecodecs.jpegls_encode),
    "jpeg2000-rgb": (uid.JPEG2000Lossless, "RGB", jpeg2000(mct=False)),
    "jpeg2000-rct": (uid.JPEG2000Lossless, "YBR_RCT", jpeg2000(mct=True)),
    "jpeg2000-ict": (uid.JPEG2000, "YBR_ICT", jpeg2000(mct=True, reversible=False, level=50)),
    "jpeg2000-from-aperio": (uid.JPEG2000, "YBR_ICT", jpeg2000(as_ycbcr, mct=False)),
    "htj2k": (uid.HTJ2KLossless, "RGB", imagecodecs.htj2k_encode),
    "rle": (uid.RLELossless, "RGB", run_lengths),
}


@pytest.mark.parametrize("image_type", [VOLUME, None], ids=["typed", "untyped"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_picture(tmp_path, encoding, image_type):
    syntax, colours, encode = ENCODINGS[encoding]
    tags = {"PhotometricInterpretation": colours, "ImageType": image_type}
    write(tmp_path / "a.dcm", PICTURE, syntax, encode, **tags)
    assert difference(seen(tmp_path), PICTURE) < 1.5


def test_planes_twelve_bits_and_split_frames(tmp_path):
    planes = {"encode": lambda tile: np.moveaxis(tile, 2, 0).tobytes(), "PlanarConfiguration": 1}
    deep = {"pixels": PICTURE.astype("<u2") << 4, "BitsAllocated": 16, "BitsStored": 12}
    split = {"syntax": uid.JPEGLSLossless, "encode": imagecodecs.jpegls_encode, "pieces": 3}
    for how in planes, deep, split:
        assert np.array_equal(seen(write(tmp_path / "a.dcm", **how)), PICTURE)


@pytest.mark.parametrize("image_type", [VOLUME, None], ids=["typed", "untyped"])
@pytest.mark.parametrize("pad", [True, False])
def test_a_levels_scale_is_the_stated_one_where_that_fits(tmp_path, image_type, pad):
    small = shrunk(PICTURE, 4)
    write(tmp_path / "0.dcm", ImageType=image_type)
    # Bio-Formats states the full image's pixel size on every level.
    level = {"pixels": padded(small, 64), "mpp": 2} if pad else {"pixels": small, "mpp": 0.5}
    write(tmp_path / "1.dcm", **level, ImageType=image_type)
    with open_slide(tmp_path / "1.dcm") as slide:
        assert slide.view(4).level.downsample == 4
        assert np.array_equal(slide.thumbnail(2), small)


@pytest.mark.parametrize("image_type", [VOLUME, None], ids=["typed", "untyped"])
def test_frames_that_were_never_scanned_are_background(tmp_path, image_type):
    kept = range(14, 0, -1)
    places = [
        dataset(
            RowPositionInTotalImagePixelMatrix=1 + number // 5 * 64,
            ColumnPositionInTotalImagePixelMatrix=1 + number % 5 * 64,
        )
        for number in kept
    ]
    write(
        tmp_path / "a.dcm",
        kept=kept,
        ImageType=image_type,
        DimensionOrganizationType="TILED_SPARSE",
        PerFrameFunctionalGroupsSequence=[dataset(PlanePositionSlideSequence=[p]) for p in places],
    )
    expected = PICTURE.copy()
    expected[:64, :64] = 255
    assert np.array_equal(seen(tmp_path), expected)


@pytest.mark.parametrize("image_type", [VOLUME, None], ids=["typed", "untyped"])
def test_a_level_in_several_files(tmp_path, image_type):
    for number, name, kept in (1, "b.dcm", range(9)), (2, "a.dcm", range(9, 15)):
        place = {"InConcatenationNumber": number, "ConcatenationFrameOffsetNumber": kept[0]}
        write(tmp_path / name, kept=kept, ImageType=image_type, ConcatenationUID="1.4", **place)
    assert np.array_equal(seen(tmp_path), PICTURE)
    (tmp_path / "a.dcm").unlink()
    with pytest.raises(InputError, match="frames or files are missing"):
        open_slide(tmp_path)


def test_a_label_is_never_read(tmp_path):
    write(tmp_path / "label.dcm", field(640, 384), ImageType=[*VOLUME[:2], "LABEL", "NONE"])
    with pytest.raises(InputError, match="only a label or an overview"):
        open_slide(tmp_path)
    write(tmp_path / "a.dcm", PICTURE, uid.JPEGLSLossless, imagecodecs.jpegls_encode)
    assert np.array_equal(seen(tmp_path / "label.dcm"), PICTURE)


def test_unsupported_and_truncated_are_told_apart(tmp_path):
    with pytest.raises(InputError, match=r"not a supported slide: its DICOM encoding \(HEVC"):
        open_slide(write(tmp_path / "a.dcm", syntax=uid.HEVCMP51))
    whole = write(tmp_path / "a.dcm", PICTURE, uid.JPEGLSLossless, imagecodecs.jpegls_encode)
    content = whole.read_bytes()
    for length in 500, len(content) // 2, len(content) - 20:
        whole.write_bytes(content[:length])
        with pytest.raises(InputError, match="truncated or damaged"):
            open_slide(aged(whole))
