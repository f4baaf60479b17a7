"""What an OME-TIFF's header says of each of its images."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from pylorus.slides.formats.source import number

_MICRONS_IN_UNIT = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}
_PRIMARIES = 0xFF0000, 0x00FF00, 0x0000FF
_PRIMARY_NAMES = ("r", "red"), ("g", "green"), ("b", "blue")


@dataclass(frozen=True)
class OmeImage:
    mpp: tuple[float, float] | None = None
    bits: int = 0  # how many of each value's bits are in use; 0 if it does not say
    rgb_order: tuple[int, ...] = (0, 1, 2)  # which channels are red, green and blue


def ome_images(header: str | None) -> list[OmeImage]:
    try:
        images = ElementTree.fromstring(header or "").findall("{*}Image/{*}Pixels")
    except ElementTree.ParseError:
        return []  # The pixels do not depend on it.
    return [
        OmeImage(_mpp(pixels), int(number(pixels.get("SignificantBits")) or 0), _rgb_order(pixels))
        for pixels in images
    ]


def _mpp(pixels: Element) -> tuple[float, float] | None:
    x, y = (
        (number(pixels.get(f"PhysicalSize{axis}")) or 0)
        * _MICRONS_IN_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
    )
    return (x, y or x) if x else None


def _rgb_order(pixels: Element) -> tuple[int, ...]:
    shown = [_primary(channel) for channel in pixels.findall("{*}Channel")]
    return tuple(map(shown.index, range(3))) if sorted(shown) == [0, 1, 2] else (0, 1, 2)


def _primary(channel: Element) -> int:
    """0, 1 or 2 for a channel that is named or coloured red, green or blue; otherwise -1."""
    for index, names in enumerate(_PRIMARY_NAMES):
        if channel.get("Name", "").lower() in names:
            return index
    colour = channel.get("Color", "")  # RGBA, as a signed 32-bit number
    rgb = int(colour) >> 8 & 0xFFFFFF if colour.removeprefix("-").isdecimal() else None
    return _PRIMARIES.index(rgb) if rgb in _PRIMARIES else -1
