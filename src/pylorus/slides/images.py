"""Plain images: tiles, fields, photographs and masks."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
from PIL import Image, UnidentifiedImageError

from pylorus.core.errors import InputError
from pylorus.core.files import write_bytes
from pylorus.core.options import PathArg
from pylorus.slides.formats.source import BACKGROUND, Pixels, as_rgb, bits_in_use

MAX_PIXELS = 260_000_000  # in colour, about 1 GB once decoded
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_DEPTH = 24  # the byte of the header that holds it
_SLIGHT = 1.3
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "JPEG2000", "GIF")
_pillow_limit = threading.Lock()


def read_image(path: PathArg) -> Pixels:
    """8-bit RGB, with anything transparent shown as background."""
    path = Path(path)
    if _first_bytes(path).startswith(TIFF_SIGNATURES):
        # A field has the colours that it would have as a slide. That reader builds on this file.
        from pylorus.slides.reader import read_whole

        return read_whole(path)
    with load_picture(path) as image:
        return rgb_of(image)


def load_picture(path: Path) -> Image.Image:
    """As `load_image`, but a PNG of 16 bits comes as 8. Pillow takes all 16 to be in use."""
    image = load_image(path)
    if image.format != "PNG" or _first_bytes(path)[_PNG_DEPTH] != 16:
        return image
    pixels = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
    return Image.fromarray(as_rgb(pixels, bits_in_use([pixels[..., :3]])))


def _first_bytes(path: Path) -> bytes:
    """Nothing if the file cannot be read, which `load_image` explains."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(_PNG_DEPTH + 1)
    return b""


def write_image(path: Path, pixels: Pixels) -> None:
    """In the format that the extension names."""
    _, encoded = cv2.imencode(path.suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    write_bytes(path, encoded.tobytes())


def load_image(path: Path) -> Image.Image:
    """The decoded image with its values as stored, which is what a mask needs."""
    try:
        with path.open("rb") as file:
            # Our limit, checked below with a remedy, stands in for Pillow's lower one.
            with _pillow_limit:
                limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
                try:
                    image = Image.open(file, formats=_FORMATS)
                finally:
                    Image.MAX_IMAGE_PIXELS = limit
            most = MAX_PIXELS * (4 if image.mode in ("1", "L", "P") else 1)
            if image.width * image.height > most:
                raise InputError(
                    f"{path.name} has {image.width:,} x {image.height:,} pixels, and a plain image "
                    f"may have {most:,}: save it as a tiled TIFF."
                )
            image.load()
            return image
    except FileNotFoundError:
        raise InputError(f"{path} is missing: check the path.") from None
    except UnidentifiedImageError:
        raise InputError(
            f"{path.name} is not in a supported format: save it as TIFF, PNG or JPEG."
        ) from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path.name} is truncated or damaged ({error}): copy it again.") from None


def rgb_of(image: Image.Image) -> Pixels:
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, (BACKGROUND,) * 3)
        image.paste(layer, mask=layer)
    elif image.mode != "RGB" and not image.mode.startswith("I;16"):
        image = image.convert("RGB")
    return as_rgb(np.array(image))


def resize(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """To (width, height), without aliasing.

    Averaging over areas costs several times more than bilinear, except for an exact half. For a
    slight shrink the two weigh nearly the same pixels.
    """
    if pixels.shape[1::-1] == size:
        return pixels
    shrink = max(pixels.shape[1] / size[0], pixels.shape[0] / size[1])
    if _SLIGHT <= shrink < 2 * _SLIGHT:
        pixels = resize(pixels, (2 * size[0], 2 * size[1]))
    method = cv2.INTER_LINEAR if shrink < _SLIGHT else cv2.INTER_AREA
    return np.asarray(cv2.resize(pixels, size, interpolation=method))


def reduced(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Smaller by a whole factor, with the size rounded up as decoders do."""
    return resize(pixels, (-(-pixels.shape[1] // factor), -(-pixels.shape[0] // factor)))


def resampled(grid: np.ndarray, size: Iterable[int], steps: Iterable[float]) -> np.ndarray:
    """The nearest values for a (width, height) picture whose pixels are `steps` cells apart."""
    columns, rows = (
        np.minimum((np.arange(count) + 0.5) * step, cells - 1).astype(int)
        for count, step, cells in zip(size, steps, grid.shape[::-1], strict=True)
    )
    return grid[rows][:, columns]
