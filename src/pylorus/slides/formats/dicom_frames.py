"""Decoding a DICOM slide's frames ourselves, where OpenSlide does not."""

import os
from collections.abc import Buffer, Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import parse_basic_offsets, parse_fragments

from pylorus.slides.formats.jpeg import decode_jpeg
from pylorus.slides.formats.jpeg2000 import decode_jpeg2000
from pylorus.slides.formats.source import (
    CorruptTile,
    Incomplete,
    Level,
    Pixels,
    Unsupported,
    as_rgb,
    bits_in_use,
    from_ycbcr,
)

_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_ITEM_HEADER = 8
_JPEG_XL = "1.2.840.10008.1.2.4.110", "1.2.840.10008.1.2.4.111", "1.2.840.10008.1.2.4.112"
_PLAIN = uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian
_COLOURS = "RGB", "MONOCHROME2", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT", "XYB"
_SAMPLED_FRAMES = 32


class _Frame(NamedTuple):
    file: Path
    pieces: list[tuple[int, int]]  # where each starts and ends

    def read(self) -> bytes:
        with self.file.open("rb") as stream:
            return b"".join(stream.read(end - stream.seek(start)) for start, end in self.pieces)


def frame_levels(images: list[list[Path]]) -> list[Level]:
    """A level for each image, given as its files. The caller knows their scales."""
    return [_level(files) for files in images]


def _level(files: list[Path]) -> Level:
    headers, frames = [], []
    for file in files:
        with file.open("rb") as stream:
            headers.append(dcmread(stream, stop_before_pixels=True))
            decompress = _decompressor(headers[-1])
            frames += [_Frame(file, pieces) for pieces in _frame_pieces(stream, headers[-1])]
    header = headers[0]
    size = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows
    shape = -(-size[1] // header.Rows), -(-size[0] // header.Columns)
    numbers = _frame_numbers(headers, len(frames), shape)

    def values(number: int) -> np.ndarray:
        try:
            return decompress(frames[number].read())
        except (ValueError, RuntimeError) as error:
            raise CorruptTile from error

    def samples() -> Iterator[np.ndarray]:
        for number in range(0, len(frames), 1 + len(frames) // _SAMPLED_FRAMES):
            with suppress(CorruptTile):
                yield values(number)

    bits = bits_in_use(samples(), header.BitsStored) if header.BitsAllocated == 16 else 8

    def decode(column: int, row: int, _: int) -> Pixels | None:
        return as_rgb(values(number), bits) if (number := numbers[row, column]) >= 0 else None

    absent = numbers < 0
    tile = header.Columns, header.Rows
    return Level(size, 1, tile, decode, unscanned=absent if absent.any() else None)


def _frame_pieces(stream: BinaryIO, header: Dataset) -> list[list[tuple[int, int]]]:
    """Where each frame lies. The stream is at the pixel data."""
    syntax, count = header.file_meta.TransferSyntaxUID, int(header.get("NumberOfFrames") or 1)
    if not stream.read(8 if syntax == uid.ImplicitVRLittleEndian else 12).startswith(_PIXEL_DATA):
        raise Incomplete("it has no pixels")
    if syntax in _PLAIN:
        length = header.Rows * header.Columns * header.SamplesPerPixel * header.BitsAllocated // 8
        start = stream.tell()
        if start + count * length > stream.seek(0, os.SEEK_END):
            raise Incomplete
        return [[(start + n * length, start + (n + 1) * length)] for n in range(count)]
    listed = parse_basic_offsets(stream)
    _, items = parse_fragments(stream)
    stream.seek(items[-1] + 4)
    items.append(items[-1] + _ITEM_HEADER + int.from_bytes(stream.read(4), "little"))
    pieces = [(start + _ITEM_HEADER, end) for start, end in pairwise(items)]
    if len(pieces) < count or items[-1] > stream.seek(0, os.SEEK_END):
        raise Incomplete
    if len(pieces) == count:
        return [[piece] for piece in pieces]
    if count > 1 and len(listed) != count:
        raise Unsupported("its frames are split, with no table of where each begins")
    firsts = np.searchsorted(items, np.add(listed or [0], items[0])).tolist()
    return [pieces[first:end] for first, end in pairwise([*firsts, len(pieces)])]


def _frame_numbers(headers: Sequence[Dataset], count: int, shape: tuple[int, int]) -> np.ndarray:
    """The frame of the first focal plane at each row and column, or -1."""
    groups = [
        group for header in headers for group in header.get("PerFrameFunctionalGroupsSequence", ())
    ]
    in_order = headers[0].get("DimensionOrganizationType") == "TILED_FULL"
    if in_order or not groups or "PlanePositionSlideSequence" not in groups[0]:
        if count < shape[0] * shape[1]:
            raise Incomplete("some of its frames or files are missing")
        return np.arange(shape[0] * shape[1]).reshape(shape)
    if len(groups) != count:
        raise Incomplete
    numbers = np.full(shape, -1)
    for number, group in reversed(list(enumerate(groups))):
        place = group.PlanePositionSlideSequence[0]
        row, down = divmod(place.RowPositionInTotalImagePixelMatrix - 1, headers[0].Rows)
        column, across = divmod(place.ColumnPositionInTotalImagePixelMatrix - 1, headers[0].Columns)
        if down or across:
            raise Unsupported("its frames overlap or do not lie on a grid")
        if 0 <= row < shape[0] and 0 <= column < shape[1]:
            numbers[row, column] = number
    return numbers


def _decompressor(header: Dataset) -> Callable[[bytes], np.ndarray]:
    syntax, colours = header.file_meta.TransferSyntaxUID, header.PhotometricInterpretation
    if colours not in _COLOURS or header.BitsAllocated not in (8, 16):
        raise Unsupported(f"its pixels are {colours} of {header.BitsAllocated} bits")
    ycbcr = colours.startswith("YBR")
    if syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit):
        return lambda data: decode_jpeg(data, 1, ycbcr)
    if syntax in uid.JPEG2000TransferSyntaxes:
        return lambda data: decode_jpeg2000(data, 1, ycbcr)
    if syntax in _JPEG_XL:
        return imagecodecs.jpegxl_decode
    dtype, samples = f"<u{header.BitsAllocated // 8}", header.SamplesPerPixel

    def arranged(data: Buffer, planar: bool) -> np.ndarray:
        values = np.frombuffer(data, dtype)
        if planar:
            return np.dstack(list(values.reshape(samples, header.Rows, header.Columns)))
        return values.reshape(header.Rows, header.Columns, samples)

    def lossless(data: bytes) -> np.ndarray:
        if syntax in uid.JPEGLSTransferSyntaxes:
            return imagecodecs.jpegls_decode(data)
        if syntax == uid.RLELossless:
            return arranged(imagecodecs.dicomrle_decode(data, dtype), planar=True)
        if syntax in _PLAIN:
            return arranged(data, planar=bool(header.get("PlanarConfiguration")))
        return decode_jpeg(data, 1, ycbcr=False)

    known = *uid.JPEGLSTransferSyntaxes, uid.JPEGLossless, uid.JPEGLosslessSV1, uid.RLELossless
    if syntax not in known + _PLAIN or colours == "YBR_FULL_422":
        raise Unsupported(f"its DICOM encoding ({syntax.name}, {colours}) cannot be decoded")
    return (lambda data: from_ycbcr(lossless(data))) if ycbcr else lossless
