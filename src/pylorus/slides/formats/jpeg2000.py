"""Decoding a JPEG 2000 tile without its finest wavelet levels, which hold most of the work."""

import struct

import imagecodecs
import numpy as np

from pylorus.slides.formats.source import from_ycbcr
from pylorus.slides.images import reduced

_START, _DATA = b"\xff\x4f", b"\xff\x93"
_SIZE, _CODING, _QUANTISATION, _COMMENT, _TILE_PART = 0xFF51, 0xFF52, 0xFF5C, 0xFF64, 0xFF90


def decode_jpeg2000(data: bytes, reduction: int, ycbcr: bool, binding: bool = False) -> np.ndarray:
    """`ycbcr` is the container's word. Unless `binding`, it only describes a stream that has a
    colour transform of its own, which the decoder undoes.
    """
    headers, rest = _headers(data)
    # The decoder converts subsampled colour by itself. Byte 40 is the second component's step.
    unconverted = headers.get(_SIZE, b"")[40:41] == b"\x01"
    transformed = headers.get(_CODING, b"")[4:5] == b"\x01"
    halvings = reduction.bit_length() - 1
    if halvings and _can_halve(headers, rest, halvings):
        data, reduction = _halved(headers, halvings) + rest, 1
    pixels = imagecodecs.jpeg2k_decode(data)
    if ycbcr and unconverted and (binding or not transformed) and pixels.shape[2:] == (3,):
        pixels = from_ycbcr(pixels)
    return reduced(pixels, reduction)


def _headers(data: bytes) -> tuple[dict[int, bytes], bytes]:
    """A bare codestream's main header by marker, and all that follows it."""
    headers: dict[int, bytes] = {}
    at = len(_START)
    while data.startswith(_START) and at + 4 < len(data):
        marker, length = struct.unpack_from(">HH", data, at)
        if marker == _TILE_PART:
            return headers, data[at:]
        if marker != _COMMENT:
            headers[marker] = data[at + 4 : at + 2 + length]
        at += 2 + length
    return {}, data


def _can_halve(headers: dict[int, bytes], rest: bytes, halvings: int) -> bool:
    """Whether the stream is one plain tile that stores coarse detail first, as Aperio's are."""
    if list(headers) != [_SIZE, _CODING, _QUANTISATION] or len(headers[_SIZE]) != 45:
        return False
    if headers[_CODING][9:10] != b"\0":
        return False  # The lossless wavelet's coarse levels are grainy, and too light by rounding.
    style, order, layers, _, levels = struct.unpack_from(">BBHBB", headers[_CODING].ljust(6))
    width, height, x, y, tile_width, tile_height, *_ = struct.unpack_from(">8I", headers[_SIZE], 2)
    coarse_first = order in (1, 2) or (order == 0 and layers == 1)
    one_tile = x == y == 0 and width <= tile_width and height <= tile_height
    return coarse_first and one_tile and not style and levels >= halvings and rest[12:14] == _DATA


def _halved(headers: dict[int, bytes], halvings: int) -> bytes:
    """The header of the same picture with its finest wavelet levels left off.

    imagecodecs has no option for this, and Pillow, which has, is slower and holds the GIL.
    """
    size, coding, steps = (bytearray(header) for header in headers.values())
    extents = struct.unpack_from(">6I", size, 2)
    struct.pack_into(">6I", size, 2, *(-(-extent >> halvings) for extent in extents))
    coding[5] -= halvings
    bytes_per_band = (1, 0, 2, 0)[steps[0] & 3]
    del steps[len(steps) - 3 * halvings * bytes_per_band :]
    parts = zip(headers, (size, coding, steps), strict=True)
    return _START + b"".join(struct.pack(">HH", m, len(p) + 2) + p for m, p in parts)
