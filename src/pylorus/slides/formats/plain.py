"""A PNG or JPEG as a slide. These can only be decoded whole."""

from pathlib import Path

from pylorus.slides.formats.source import Level, Pixels, Source
from pylorus.slides.images import load_picture, rgb_of

_BLOCK = 512


def open_plain(path: Path) -> Source:
    image = load_picture(path)

    def decode(column: int, row: int, _: int) -> Pixels:
        x, y = column * _BLOCK, row * _BLOCK
        return rgb_of(image.crop((x, y, x + _BLOCK, y + _BLOCK)))

    return Source([Level(image.size, 1, (_BLOCK, _BLOCK), decode)], image.close)
