"""Decoding a JPEG tile at a half, a quarter or an eighth of its size, which is cheaper."""

import struct

import imagecodecs
import numpy as np
import simplejpeg

from pylorus.slides.images import reduced

_START, _END = b"\xff\xd8", b"\xff\xd9"
_ADOBE_HEADER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
_JFIF, _ADOBE, _SCAN = 0xE0, 0xEE, 0xDA
_LOSSY_FRAMES, _LOSSLESS_FRAME = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA), 0xC3
# Of the three components: 4:4:4, 4:2:2, 4:2:0, 4:4:0 and 4:1:1, which is all that TurboJPEG takes.
_USUAL_SAMPLING = [bytes([first, 0x11, 0x11]) for first in (0x11, 0x21, 0x22, 0x12, 0x41)]


def decode_jpeg(
    data: bytes, reduction: int, ycbcr: bool, binding: bool = False, tables: bytes | None = None
) -> np.ndarray:
    """`ycbcr` is the container's word. Unless `binding`, it yields to the stream's own.

    `tables` are those that a TIFF's tiles share. Left to guess, libjpeg takes RGB for YCbCr.
    """
    segments, body = _split(data)
    marker = next((m for m in (*_LOSSY_FRAMES, _LOSSLESS_FRAME) if m in segments), None)
    if marker is None or len(frame := segments[marker]) < 9:
        raise ValueError("the JPEG has no frame")
    bits, height, width, components = struct.unpack_from(">BHHB", frame)
    names, sampling = frame[6::3], frame[7::3]
    if components != 3 or marker == _LOSSLESS_FRAME:
        return reduced(imagecodecs.jpeg_decode(data, tables=tables), reduction)
    if len(set(sampling)) > 1:
        ycbcr = True  # Only chroma is ever subsampled.
    elif not binding:
        if segments.get(_JFIF, b"").startswith(b"JFIF"):
            ycbcr = True
        elif segments.get(_ADOBE, b"").startswith(b"Adobe"):
            ycbcr = segments[_ADOBE][11:12] != b"\0"
        elif names == b"RGB":
            ycbcr = False
    shared = _split(tables)[1].removesuffix(_END) if tables else b""
    whole = _START + _ADOBE_HEADER + bytes([ycbcr]) + shared + body
    if bits != 8 or sampling not in _USUAL_SAMPLING:
        return reduced(imagecodecs.jpeg_decode(whole), reduction)
    if min(width, height) < 8:  # Too small for a size to name one scale.
        return reduced(simplejpeg.decode_jpeg(whole), reduction)
    width, height = -(-width // reduction), -(-height // reduction)
    return simplejpeg.decode_jpeg(whole, min_width=width, min_height=height)


def _split(jpeg: bytes) -> tuple[dict[int, bytes], bytes]:
    """The header's segments by marker, and the stream less those that name a colour space."""
    if not jpeg.startswith(_START):
        raise ValueError("not a JPEG")
    segments, kept, at = {}, [], len(_START)
    while at + 4 <= len(jpeg) and jpeg[at] == 0xFF and (marker := jpeg[at + 1]) != _SCAN:
        end = at + (1 if marker == 0xFF else 2 + int.from_bytes(jpeg[at + 2 : at + 4]))
        segments[marker] = jpeg[at + 4 : end]
        if marker not in (_JFIF, _ADOBE):
            kept.append(jpeg[at:end])
        at = end
    return segments, b"".join([*kept, jpeg[at:]])
