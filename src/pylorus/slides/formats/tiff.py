"""Aperio, OME and plain TIFF, read tile by tile. This is the fast path."""

import logging
import re
import struct
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import tifffile

from pylorus.slides.formats.ome import OmeImage, ome_images
from pylorus.slides.formats.source import (
    CONVERT,
    Incomplete,
    Level,
    Source,
    Unsupported,
    bits_in_use,
    level_scale,
    number,
)
from pylorus.slides.formats.tiff_colour import is_vips_jpeg2000
from pylorus.slides.formats.tiff_level import StoredTiles

_NOT_TISSUE = re.compile(r"^(label|macro|overview|thumbnail)(?![a-z])", re.I | re.MULTILINE)
_MICRONS_IN_TIFF_UNIT = {2: 25_400, 3: 10_000, 4: 1000, 5: 1}
# A damaged header surfaces as whatever its nonsense happens to break.
_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    RuntimeError,
    SyntaxError,
    struct.error,
)
_FINEST_PRINT_MPP = 20  # 1,200 dpi. Editors write such values whatever the picture shows.

# What tifffile would log of a damaged file, we raise with a remedy.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_tiff(path: Path) -> Source:
    with ExitStack() as stack:
        try:
            source = _source(stack.enter_context(tifffile.TiffFile(path)))
        except _DAMAGE as error:
            raise Incomplete from error
        stack.pop_all()
        return source


def is_whole_tiff(path: Path) -> bool:
    """Whether the file holds every image and tile that it lists."""
    try:
        with tifffile.TiffFile(path) as tiff:
            _refuse_truncated(tiff)
            ends = (np.add(page.dataoffsets, page.databytecounts) for page in tiff.pages)
            return all(end.max() <= tiff.filehandle.size for end in ends)
    except (Incomplete, *_DAMAGE):
        return False


def _source(tiff: tifffile.TiffFile) -> Source:
    _refuse_truncated(tiff)
    tiff.filehandle.set_lock(True)
    series, ome = _main_image(tiff)
    full = series.keyframe
    aperio = _aperio_fields(full.description)
    mpp = number(aperio.get("MPP"))
    return Source(
        _levels(series, ome),
        tiff.close,
        mpp=(mpp, mpp) if mpp else ome.mpp or _tag_mpp(tiff, full),
        magnification=number(aperio.get("AppMag")),
        scanner=_scanner(full, aperio),
    )


def _levels(series: tifffile.TiffPageSeries, ome: OmeImage) -> list[Level]:
    full = StoredTiles(_colour_planes(series, ome))
    pyramid = [(1.0, full)]
    # libvips 8.14 converts the colours of its smaller JPEG 2000 levels twice.
    for smaller in [] if is_vips_jpeg2000(full.page) else series.levels[1:]:
        page = smaller.keyframe
        if not _NOT_TISSUE.search(page.description):
            stored = StoredTiles(_colour_planes(smaller, ome))
            stated = page.resolution[0] and full.page.resolution[0] / page.resolution[0]
            if scale := level_scale(full.size, stored.size, stored.tile, stated):
                pyramid.append((scale, stored))
    pyramid.sort(key=lambda level: level[0])
    bits = full.page.bitspersample
    if bits > 8:
        stated = ome.bits if 8 <= ome.bits < bits else bits
        bits = bits_in_use(pyramid[-1][1].samples(), stated)
    return [stored.level(scale, bits) for scale, stored in pyramid]


def _refuse_truncated(tiff: tifffile.TiffFile) -> None:
    """tifffile stops quietly at a broken link in the chain of images."""
    file = tiff.filehandle
    if not len(tiff.pages):
        raise Incomplete
    file.seek(tiff.pages.next_page_offset or 0)
    if file.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise Incomplete


def _main_image(tiff: tifffile.TiffFile) -> tuple[tifffile.TiffPageSeries, OmeImage]:
    described = ome_images(tiff.ome_metadata)
    images = [
        (series, described[index] if index < len(described) else OmeImage())
        for index, series in enumerate(tiff.series)
        if series.keyframe.parent is tiff  # An OME-TIFF may describe other files too.
    ]
    images = [image for image in images if not _NOT_TISSUE.match(image[0].name)] or images
    main, ome = max(images, key=lambda image: np.prod(_size(image[0]), dtype=float))
    regions = [
        series
        for series, other in images
        if ome.mpp and other.mpp == ome.mpp and not _is_smaller_copy(series, main)
    ]
    if len(regions) > 1:
        raise Unsupported(
            f"it holds {len(regions)} separately scanned regions",
            "Save each as a file of its own, and list them under one patient: bfconvert -noflat "
            "-bigtiff -tilex 512 -tiley 512 -compression LZW -series NUMBER SLIDE NEW.ome.tif",
        )
    return main, ome


def _size(series: tifffile.TiffPageSeries) -> tuple[int, int]:
    return series.keyframe.imagewidth, series.keyframe.imagelength


def _is_smaller_copy(series: tifffile.TiffPageSeries, main: tifffile.TiffPageSeries) -> bool:
    """Some writers keep each level as an image, with the full image's pixel size."""
    shrink = np.divide(_size(series), _size(main))
    return bool(shrink[0] < 0.55 and np.ptp(shrink) <= 2 / min(_size(main)))


def _colour_planes(
    series: tifffile.TiffPageSeries, ome: OmeImage
) -> list[tifffile.TiffPage | tifffile.TiffFrame]:
    """The first focal plane: one page, or three where OME keeps a page for each colour."""
    sizes = dict(zip(series.axes, series.shape, strict=True))  # `sizes` changes its keys by release
    channels = sizes.get("C", 1) if series.keyframe.samplesperpixel == 1 else 1
    if channels not in (1, 3):
        raise Unsupported(f"it has {channels} channels, and a brightfield slide has three")
    step = int(np.prod([sizes[axis] for axis in series.axes.partition("C")[2].strip("YXS")]))
    planes = [series[channel * step] for channel in (ome.rgb_order if channels == 3 else (0,))]
    present = [plane for plane in planes if plane is not None]
    if len(present) < channels:
        raise Incomplete("one of its colours is missing")
    if any(plane.parent is not series.parent for plane in present):
        raise Unsupported("its colours lie in several files", CONVERT)
    return present


def _aperio_fields(description: str) -> dict[str, str]:
    fields = description.split("|")[1:] if description.startswith("Aperio") else []
    pairs = (field.partition("=") for field in fields)
    return {name.strip(): value.strip() for name, _, value in pairs}


def _tag_mpp(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> tuple[float, float] | None:
    in_microns = (tiff.imagej_metadata or {}).get("unit") in ("micron", "um", "\\u00B5m")
    unit = 1 if in_microns else _MICRONS_IN_TIFF_UNIT.get(page.resolutionunit)
    across, down = page.resolution
    if not (unit and across and down) or unit / across > _FINEST_PRINT_MPP:
        return None
    return unit / across, unit / down


def _scanner(page: tifffile.TiffPage, aperio: dict[str, str]) -> str | None:
    if page.description.startswith("Aperio"):
        parts = ["Aperio", aperio.get("ScannerType"), aperio.get("ScanScope ID")]
    else:
        parts = [page.tags.valueof("Make"), page.tags.valueof("Model")]
    return " ".join(str(part) for part in parts if part) or None
