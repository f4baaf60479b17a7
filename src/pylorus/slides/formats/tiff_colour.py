"""What a TIFF's stored values mean as colour. A writer's convention holds for its files only."""

from typing import NamedTuple

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffPage

from pylorus.slides.formats.source import (
    BACKGROUND,
    CONVERT,
    Pixels,
    Unsupported,
    as_rgb,
    from_ycbcr,
)

JPEG = COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY
JPEG_2000 = (
    COMPRESSION.APERIO_JP2000_YCBC,
    COMPRESSION.APERIO_JP2000_RGB,
    COMPRESSION.JPEG_2000_LOSSY,
    COMPRESSION.JPEG2000,
)
_SAMPLES: dict[int, tuple[int, ...]] = {
    PHOTOMETRIC.MINISWHITE: (1,),
    PHOTOMETRIC.MINISBLACK: (1, 2, 3, 4),
    PHOTOMETRIC.RGB: (3, 4),
    PHOTOMETRIC.PALETTE: (1,),
    PHOTOMETRIC.SEPARATED: (4,),
    PHOTOMETRIC.YCBCR: (3,),
}


class Coding(NamedTuple):
    ycbcr: bool
    binding: bool = False  # whether this holds whatever a compressed tile says of itself


def coding_of(page: TiffPage) -> Coding:
    first = page.parent.pages.first
    tagged = page.photometric == PHOTOMETRIC.YCBCR
    if first.description.startswith("Aperio"):
        if page.compression in JPEG_2000:
            return Coding(page.compression == COMPRESSION.APERIO_JP2000_YCBC, binding=True)
        return Coding(tagged, binding=True)
    if is_vips_jpeg2000(page):
        return Coding(True, binding=True)  # although it is tagged RGB
    # Bio-Formats tags all JPEG as YCbCr, even separate planes of red, green and blue.
    by_bio_formats = first.is_ome or "Bio-Formats" in first.software
    return Coding(tagged and not (by_bio_formats and is_planar(page)))


def is_vips_jpeg2000(page: TiffPage) -> bool:
    """Of the writers that use this compression code, libvips alone does not name itself."""
    unnamed = not page.parent.pages.first.software and "Orientation" in page.tags
    return unnamed and page.compression == COMPRESSION.JPEG_2000_LOSSY


def is_planar(page: TiffPage) -> bool:
    return page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1


def to_rgb(values: np.ndarray, page: TiffPage, bits: int, ycbcr: bool) -> Pixels:
    """`ycbcr` is whether the values are still so after decompression."""
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        deep = page.colormap.max() > 255
        palette = (page.colormap.T >> 8 * deep).astype(np.uint8)
        return palette.take(values[..., 0], axis=0, mode="clip")
    if page.photometric == PHOTOMETRIC.SEPARATED:
        inks, black = as_rgb(values[..., :3], bits), as_rgb(values[..., 3], bits)
        return ((BACKGROUND - inks).astype(np.uint16) * (BACKGROUND - black) // 255).astype("u1")
    if tuple(page.extrasamples) == (EXTRASAMPLE.UNSPECIFIED,):
        values = values[..., : page.samplesperpixel - 1]
    pixels = as_rgb(values, bits, premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return BACKGROUND - pixels
    return from_ycbcr(pixels) if ycbcr else pixels


def refuse_unreadable(page: TiffPage) -> None:
    if page.compression not in TIFF.DECOMPRESSORS or page.compression == COMPRESSION.OJPEG:
        reason = f"its compression (TIFF code {int(page.compression)}) cannot be decoded"
        raise Unsupported(reason, CONVERT)
    if page.dtype not in (np.uint8, np.uint16) or page.bitspersample not in range(8, 17):
        raise Unsupported(f"its values are {page.dtype} of {page.bitspersample} bits")
    if page.samplesperpixel not in _SAMPLES.get(page.photometric, ()):
        raise Unsupported(
            f"its colours ({page.samplesperpixel} channels, TIFF code {int(page.photometric)}) "
            "are not RGB"
        )
    whole_jpeg = page.compression in JPEG + JPEG_2000 and not is_planar(page)
    if coding_of(page).ycbcr and not whole_jpeg and page.subsampling not in (None, (1, 1)):
        raise Unsupported("its colours are subsampled YCbCr outside JPEG")
