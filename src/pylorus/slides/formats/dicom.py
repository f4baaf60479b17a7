"""A DICOM slide: a series of files, one or several to each level."""

import struct
import warnings
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

import openslide

from pylorus.core.errors import InputError
from pylorus.slides.formats.source import (
    Incomplete,
    Level,
    Source,
    Unsupported,
    level_scale,
    number,
)
from pylorus.slides.formats.vendor import Handles, source_of

if TYPE_CHECKING:
    from pydicom import Dataset

_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
_PER_FRAME_GROUPS = 0x52009230  # long, and only the pixels follow it
_NOT_TISSUE = {"LABEL", "OVERVIEW", "THUMBNAIL", "LOCALIZER"}
_DAMAGE = ValueError, LookupError, TypeError, AttributeError, EOFError, RuntimeError, struct.error
# Converters put both RGB and YCbCr under these labels, and only each frame says which it holds.
_UNSURE = {
    ("1.2.840.10008.1.2.4.50", "RGB"),  # JPEG
    ("1.2.840.10008.1.2.4.90", "YBR_ICT"),  # JPEG 2000
    ("1.2.840.10008.1.2.4.91", "YBR_ICT"),
}
_SCANNER_KEYS = "Manufacturer", "ManufacturerModelName", "DeviceSerialNumber"


@dataclass(frozen=True)
class _Image:
    """One level, with the header of the first of its files."""

    files: list[Path]
    header: Dataset

    @property
    def size(self) -> tuple[int, int]:
        return int(self.header.TotalPixelMatrixColumns), int(self.header.TotalPixelMatrixRows)

    @property
    def tile(self) -> tuple[int, int]:
        return int(self.header.Columns), int(self.header.Rows)

    @property
    def mpp(self) -> tuple[float, float] | None:
        try:
            measures = self.header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
            down, across = map(number, measures.PixelSpacing)
        except _DAMAGE:
            return None
        return (1000 * across, 1000 * down) if across and down else None


def open_dicom(path: Path) -> Source:
    """`path` is a folder with one slide, or any one of a slide's files."""
    from pydicom.errors import BytesLengthException

    with warnings.catch_warnings(action="ignore"):  # pydicom's, of untidy values that we never use
        try:
            return _source(_images(path))
        except (*_DAMAGE, ArithmeticError, BytesLengthException) as error:
            raise Incomplete from error


def _source(images: list[_Image]) -> Source:
    full = images[0]
    scales = {full.size: 1.0}
    for image in images[1:]:
        stated = image.mpp[0] / full.mpp[0] if image.mpp and full.mpp else None
        if scale := level_scale(full.size, image.size, image.tile, stated):
            scales[image.size] = scale
    source = _by_openslide(full) or _by_frames([i for i in images if i.size in scales])
    levels = [
        _at_scale(level, scales[level.size], full.size)
        for level in source.levels
        if level.size in scales
    ]
    scanner = " ".join(str(part) for key in _SCANNER_KEYS if (part := full.header.get(key)))
    return Source(
        sorted(levels, key=lambda level: level.downsample),
        source.close,
        mpp=full.mpp,
        scanner=source.scanner or scanner or None,
    )


def _at_scale(level: Level, scale: float, full: tuple[int, int]) -> Level:
    """OpenSlide takes a level's scale from its size, padding included."""
    width, height = (
        min(own, ceil(side / scale)) for own, side in zip(level.size, full, strict=True)
    )
    return replace(level, size=(width, height), downsample=scale)


def _by_openslide(full: _Image) -> Source | None:
    """None for the many legal kinds of DICOM that it does not read, or not reliably."""
    if (full.header.file_meta.TransferSyntaxUID, full.header.PhotometricInterpretation) in _UNSURE:
        return None
    opener = partial(openslide.OpenSlide, full.files[0])
    try:
        source = source_of(Handles(full.files[0].name, opener, openslide.OpenSlideError))
    except openslide.OpenSlideError:
        return None
    if source.levels[0].size == full.size:
        return source
    source.close()
    return None


def _by_frames(images: list[_Image]) -> Source:
    from pylorus.slides.formats.dicom_frames import frame_levels

    return Source(frame_levels([image.files for image in images]), lambda: None)


def _images(path: Path) -> list[_Image]:
    """Largest first, and never a label or overview."""
    folder = path if path.is_dir() else path.parent
    headers = {file: _header(file) for file in sorted(folder.iterdir()) if file.is_file()}
    slides = {file: header for file, header in headers.items() if header is not None}
    if not slides or not (path.is_dir() or path in slides):
        raise Unsupported("it holds no DICOM whole-slide image")
    series = {slides[file].get("SeriesInstanceUID") for file in slides if path in (file, folder)}
    if len(series) > 1:
        raise InputError(f"{path.name} holds {len(series)} DICOM slides: give each its own folder.")
    by_size: dict[tuple[int, int], dict[str, _Image]] = {}
    for file, header in slides.items():
        shows_tissue = not _NOT_TISSUE & set(header.get("ImageType") or ())
        if header.get("SeriesInstanceUID") in series and shows_tissue:
            image = _Image([file], header)
            by_size.setdefault(image.size, {}).setdefault(header.get("SOPInstanceUID"), image)
    if not by_size:
        raise Unsupported("it holds only a label or an overview", "Copy all the slide's files.")
    return [_joined(list(by_size[size].values())) for size in sorted(by_size, reverse=True)]


def _joined(parts: list[_Image]) -> _Image:
    """A large level may be split over several files, which DICOM calls a concatenation."""
    wholes = {part.header.get("ConcatenationUID") or id(part) for part in parts}
    if len(wholes) > 1:
        raise Unsupported(
            f"it holds {len(wholes)} images of one size, such as focal planes",
            "Put the files of one of them in a folder of their own.",
        )
    parts.sort(key=lambda part: part.header.get("ConcatenationFrameOffsetNumber") or 0)
    return _Image([part.files[0] for part in parts], parts[0].header)


def _header(file: Path) -> Dataset | None:
    """None unless it is a whole-slide image."""
    from pydicom.filereader import read_partial

    with file.open("rb") as stream:
        start = stream.read(1024)
        if start[128:132] != b"DICM" or _SLIDE_CLASS.encode() not in start:
            return None
        stream.seek(0)
        return read_partial(stream, lambda tag, *_: tag >= _PER_FRAME_GROUPS)
