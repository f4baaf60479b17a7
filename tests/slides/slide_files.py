"""Small slides in the formats under test, written by other libraries than our reader's."""

import os
from itertools import product

import cv2
import numpy as np
import openslide
import tifffile

from pylorus.synthetic.histology import HISTOLOGIES, draw_texture

SCN = """<?xml version="1.0"?>
<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
<collection sizeX="1000000" sizeY="800000"><barcode>eA==</barcode>
<image><creationDate>2020-01-01T00:00:00Z</creationDate><device model="SCN400" version="1"/>
<pixels sizeX="{0}" sizeY="{1}"><dimension sizeX="{0}" sizeY="{1}" r="0" ifd="0"/></pixels>
<view sizeX="{2}" sizeY="{3}" offsetX="256000" offsetY="128000"/>
<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>
<illuminationSettings><numericalAperture>0.4</numericalAperture>
<illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>
</image></collection></scn>"""


def field(width=720, height=720):
    """Drawn tumour at 0.5 um per pixel, from edge to edge."""
    texture = draw_texture(HISTOLOGIES["tumour"], 0.5, np.random.default_rng(0))
    return np.tile(texture, (-(-height // 720), -(-width // 720), 1))[:height, :width].copy()


def shrunk(pixels, factor):
    size = int(pixels.shape[1] / factor), int(pixels.shape[0] / factor)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def write_svs(path, pixels, fields="MPP = 0.5|AppMag = 20", factors=(), label=None, **storage):
    storage = {"tile": (128, 128), "compression": "jpeg", "photometric": "rgb"} | storage
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, description=f"Aperio test\n|{fields}", metadata=None, **storage)
        tiff.write(shrunk(pixels, 32), description="Aperio test", metadata=None)
        for factor in factors:
            tiff.write(shrunk(pixels, factor), description="Aperio test", metadata=None, **storage)
        if label is not None:
            tiff.write(label, description="Aperio test\nlabel 1x1", metadata=None, **storage)
    return path


def write_scn(path, pixels):
    """A Leica slide whose scanned area starts at (512, 256) of a 2000 x 1600 frame."""
    height, width = pixels.shape[:2]
    tifffile.imwrite(
        path,
        pixels,
        tile=(128, 128),
        compression="jpeg",
        description=SCN.format(width, height, width * 500, height * 500),
        resolution=(20_000, 20_000),
        resolutionunit="CENTIMETER",
        metadata=None,
    )
    return path


def corrupt(path, tiles, page=0, kept=0.5):
    with tifffile.TiffFile(path) as tiff:
        offsets, lengths = tiff.pages[page].dataoffsets, tiff.pages[page].databytecounts
    with path.open("r+b") as file:
        for tile in tiles:
            start = int(lengths[tile] * kept)
            file.seek(offsets[tile] + start)
            file.write(bytes(lengths[tile] - start))
    return path


def by_openslide(path, x, y, span):
    with openslide.OpenSlide(path) as slide:
        return np.asarray(slide.read_region((x, y), 0, (span, span)))[..., :3]


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def aged(path):
    """So that the reader does not wait to see whether the file is still growing."""
    os.utime(path, (0, 0))
    return path


def retag(path, page=0, **values):
    """Change tags, or with a function their values, to what another writer would have put."""
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in values.items():
            tag = tiff.pages[page].aspage().tags[name]
            tag.overwrite(value(tag.value) if callable(value) else value)
    return aged(path)


def as_ycbcr(pixels):
    return np.ascontiguousarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]])


def squares(pixels, side):
    """Row by row."""
    corners = product(range(0, pixels.shape[0], side), range(0, pixels.shape[1], side))
    return [pixels[y : y + side, x : x + side].copy() for y, x in corners]


def padded(pixels, side):
    return np.pad(pixels, [(0, -length % side) for length in pixels.shape[:2]] + [(0, 0)])
