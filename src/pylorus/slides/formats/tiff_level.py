"""The tiles or strips of one TIFF image, as a level."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from tifffile import TiffFrame, TiffPage

from pylorus.slides.formats.jpeg import decode_jpeg
from pylorus.slides.formats.jpeg2000 import decode_jpeg2000
from pylorus.slides.formats.source import (
    CONVERT,
    CorruptTile,
    Incomplete,
    Level,
    Pixels,
    Unsupported,
)
from pylorus.slides.formats.tiff_colour import (
    JPEG,
    JPEG_2000,
    coding_of,
    is_planar,
    refuse_unreadable,
    to_rgb,
)
from pylorus.slides.images import MAX_PIXELS

_RAW_BAND_ROWS = 64
_SAMPLED_TILES = 32


def tiff_level(planes: Sequence[TiffPage | TiffFrame], full_size: tuple[int, int]) -> Level:
    """An unpadded 8-bit image of one of our own files, which follow no scanner's conventions."""
    stored = StoredTiles(planes)
    return stored.level(max(full_size) / max(stored.size), bits=8)


class StoredTiles:
    def __init__(self, planes: Sequence[TiffPage | TiffFrame]) -> None:
        page = planes[0].keyframe
        assert page is not None
        self.page: TiffPage = page
        refuse_unreadable(page)
        self.size = page.imagewidth, page.imagelength
        self.tile = (
            (page.tilewidth, page.tilelength)
            if page.is_tiled
            else (page.imagewidth, min(page.rowsperstrip, page.imagelength))
        )
        self.raw = page.is_final and not page.is_tiled and not is_planar(page)
        self.offsets, self.lengths = self._index(planes)
        if self.tile[0] * self.tile[1] > MAX_PIXELS:
            reason = f"it is compressed in one piece of over {MAX_PIXELS:,} pixels"
            raise Unsupported(reason, CONVERT)
        if (self.offsets + self.lengths).max() > page.parent.filehandle.size:
            raise Incomplete
        self._coding = coding_of(page)
        self._whole_jpeg = page.compression in JPEG + JPEG_2000 and len(self.offsets) == 1
        if page.compression not in JPEG + JPEG_2000:
            try:
                page.decode(None, 0)
            except NotImplementedError as error:
                raise Unsupported(str(error), CONVERT) from error

    def level(self, downsample: float, bits: int) -> Level:
        """`bits` is how many of each value's bits are in use."""
        ycbcr = self._coding.ycbcr and not self._whole_jpeg

        def decode(column: int, row: int, reduction: int) -> Pixels | None:
            values = self._values(column, row, reduction)
            return None if values is None else to_rgb(values, self.page, bits, ycbcr)

        unscanned = (self.lengths == 0).any(axis=0)
        # Shrinking while decoding would mix transparent pixels, or a palette's numbers.
        plain = (self.page.samplesperpixel, self.page.bitspersample) == (3, 8)
        scalable = self._whole_jpeg and self.page.is_tiled and plain
        return Level(
            self.size,
            downsample,
            self.tile,
            decode,
            (1, 2, 4, 8) if scalable else (1,),
            unscanned if unscanned.any() else None,
        )

    def samples(self) -> Iterator[np.ndarray]:
        """The colour values of the fullest tile, and of others spread over the image."""
        lengths = self.lengths[0]
        spread = np.linspace(0, lengths.size - 1, _SAMPLED_TILES).astype(int).tolist()
        for index in dict.fromkeys([int(lengths.argmax()), *spread]):
            row, column = divmod(index, lengths.shape[1])
            with suppress(CorruptTile):
                if (values := self._values(column, row, 1)) is not None:
                    yield values[..., :3]

    def _index(self, planes: Sequence[TiffPage | TiffFrame]) -> tuple[np.ndarray, np.ndarray]:
        """Where each piece lies in the file, as colour planes x rows x columns of one focal plane."""
        page = self.page
        if self.raw:
            # Uncompressed rows can be cut anywhere, even if the file calls them one strip.
            self.tile = page.imagewidth, _RAW_BAND_ROWS
            total = page.nbytes // page.imagedepth
            band = total // page.imagelength * _RAW_BAND_ROWS
            starts = np.arange(0, total, band)
            offsets = np.array([plane.dataoffsets[0] + starts for plane in planes])
            lengths = np.array([np.minimum(band, total - starts)] * len(planes))
        else:
            offsets = np.array([plane.dataoffsets for plane in planes], np.int64)
            lengths = np.array([plane.databytecounts for plane in planes], np.int64)
        rows, columns = -(-page.imagelength // self.tile[1]), -(-page.imagewidth // self.tile[0])
        depth = 1 if self.raw else -(-page.imagedepth // page.tiledepth)
        shape = len(planes) * (page.samplesperpixel if is_planar(page) else 1), depth, rows, columns
        if not 0 < offsets.size == lengths.size == np.prod(shape):
            raise Incomplete
        return offsets.reshape(shape)[:, 0], lengths.reshape(shape)[:, 0]

    def _values(self, column: int, row: int, reduction: int) -> np.ndarray | None:
        pieces = [self._read(plane, row, column) for plane in range(len(self.offsets))]
        if not all(pieces):
            return None
        index = row * self.offsets.shape[2] + column
        try:
            planes = [self._decompress(piece, index, reduction) for piece in pieces]
            values = np.atleast_3d(planes[0]) if len(planes) == 1 else np.dstack(planes)
        except (ValueError, RuntimeError) as error:
            raise CorruptTile from error
        if values.dtype.kind != "u" or values.dtype.itemsize > 2 or values.shape[2] > 4:
            raise CorruptTile
        width, height = (-(-side // reduction) for side in self.tile)
        return values[:height, :width]

    def _read(self, plane: int, row: int, column: int) -> bytes:
        file = self.page.parent.filehandle
        with file.lock:
            file.seek(int(self.offsets[plane, row, column]))
            return file.read(int(self.lengths[plane, row, column]))

    def _decompress(self, data: bytes, index: int, reduction: int) -> np.ndarray:
        page = self.page
        if self.raw:
            values = np.frombuffer(data, np.dtype(page.dtype).newbyteorder(page.parent.byteorder))
            return values.reshape(-1, page.imagewidth, page.samplesperpixel)
        if page.compression in JPEG:
            return decode_jpeg(data, reduction, *self._coding, tables=page.jpegtables)
        if page.compression in JPEG_2000:
            return decode_jpeg2000(data, reduction, *self._coding)
        pixels = page.decode(data, index)[0]
        assert pixels is not None
        return pixels[0]
