"""Scanners' own formats, through OpenSlide or a library with its interface."""

import re
import struct
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import openslide

from pylorus.core.errors import InputError
from pylorus.slides.formats.source import (
    CONVERT,
    CorruptTile,
    Incomplete,
    Level,
    Pixels,
    Source,
    Unsupported,
    number,
)
from pylorus.slides.formats.tiff import is_whole_tiff
from pylorus.slides.images import TIFF_SIGNATURES, rgb_of

_BLOCK = 512
_LIMITS = re.compile("not supported|Unsupported TIFF compression|Unrecognized image format")
_CZI_HEADER = struct.Struct("<84xQQ4xQ")  # where its directory, metadata and attachments lie
_MAKER_KEYS = ("dicom.Manufacturer", "tiff.Make", "philips.DICOM_MANUFACTURER", "openslide.vendor")
_MODEL_KEYS = (
    "dicom.ManufacturerModelName",
    "tiff.Model",
    "leica.device-model",
    "ventana.ScannerModel",
    "mirax.NONHIERLAYER_0_SECTION.SCANNER_HARDWARE_VERSION",
)
_SERIAL_KEYS = (
    "dicom.DeviceSerialNumber",
    "hamamatsu.NDP.S/N",
    "philips.DICOM_DEVICE_SERIAL_NUMBER",
)
# These record the lens, and their camera adapters then change the pixel size up to threefold.
_RECORD_THE_LENS = ("mirax", "dicom", "zeiss")


def open_with_openslide(path: Path) -> Source:
    try:
        handles = Handles(path.name, partial(openslide.OpenSlide, path), openslide.OpenSlideError)
    except openslide.OpenSlideError as error:
        if _names_a_limit(error) or _is_whole(path):
            reason = f"OpenSlide cannot read this variant of its format ({error})"
            raise Unsupported(reason, CONVERT) from error
        raise Incomplete(str(error)) from error
    return source_of(handles)


def open_kfb(path: Path) -> Source:
    try:
        import kfbslide
    except ImportError:
        raise InputError(f'{path.name} needs the KFB reader: pip install "pylorus[kfb]".') from None
    try:
        handles = Handles(
            path.name, partial(kfbslide.OpenSlide, str(path)), kfbslide.OpenSlideError
        )
    except kfbslide.OpenSlideError as error:
        raise InputError(
            f"{path.name} is either damaged or a variant of KFB that cannot be read ({error}). If "
            "the scanner's software opens it, export it from there as SVS."
        ) from error
    return source_of(handles)


def _names_a_limit(error: Exception) -> bool:
    """OpenSlide has one kind of error, so only its words tell a limit of its own from damage."""
    return bool(_LIMITS.search(str(error)))


def _is_whole(path: Path) -> bool:
    """Whether the file holds all that its own index lists, where we can read that index."""
    with path.open("rb") as file:
        start = file.read(_CZI_HEADER.size)
    if start.startswith(b"ZISRAWFILE") and len(start) == _CZI_HEADER.size:
        return _holds_czi_segments(path, _CZI_HEADER.unpack(start))
    return start.startswith(TIFF_SIGNATURES) and is_whole_tiff(path)


def _holds_czi_segments(path: Path, offsets: Iterable[int]) -> bool:
    with path.open("rb") as file:
        for offset in filter(None, offsets):
            file.seek(min(offset, path.stat().st_size))
            header = file.read(32)
            end = file.tell() + int.from_bytes(header[24:], "little")
            if not header.startswith(b"ZISRAW") or end > path.stat().st_size:
                return False
    return True


class Handles:
    """Each read has a handle to itself, because one bad tile spoils a handle for good."""

    def __init__(self, name: str, opener: Callable[[], Any], failure: type[Exception]) -> None:
        self._name, self._open, self._failure = name, opener, failure
        self.idle = [opener()]

    def decode(self, level: int, scale: float, column: int, row: int, _: int) -> Pixels:
        corner = round(column * _BLOCK * scale), round(row * _BLOCK * scale)
        try:
            slide = self.idle.pop()
        except IndexError:
            slide = self._open()
        try:
            region = slide.read_region(corner, level, (_BLOCK, _BLOCK))
        except self._failure as error:
            slide.close()
            if _names_a_limit(error):
                refusal = Unsupported(f"its pixels cannot be decoded ({error})", CONVERT)
                raise InputError(refusal.explained(self._name)) from error
            raise CorruptTile from error
        self.idle.append(slide)
        return rgb_of(region)

    def close(self) -> None:
        while self.idle:
            self.idle.pop().close()


def source_of(handles: Handles) -> Source:
    slide = handles.idle[0]
    facts = dict(slide.properties)
    shapes = zip(slide.level_dimensions, slide.level_downsamples, strict=True)
    x, y = (number(facts.get(f"openslide.mpp-{axis}")) for axis in "xy")
    nominal = facts.get("openslide.vendor") not in _RECORD_THE_LENS
    return Source(
        [
            Level(size, scale, (_BLOCK, _BLOCK), partial(handles.decode, index, scale))
            for index, (size, scale) in enumerate(shapes)
        ],
        handles.close,
        mpp=(x, y or x) if x else None,
        magnification=number(facts.get("openslide.objective-power")) if nominal else None,
        origin=(int(facts.get("openslide.bounds-x", 0)), int(facts.get("openslide.bounds-y", 0))),
        scanner=_scanner(facts),
    )


def _scanner(facts: Mapping[str, str]) -> str | None:
    parts = (
        next((facts[key] for key in keys if facts.get(key)), None)
        for keys in (_MAKER_KEYS, _MODEL_KEYS, _SERIAL_KEYS)
    )
    return " ".join(part for part in parts if part) or None
