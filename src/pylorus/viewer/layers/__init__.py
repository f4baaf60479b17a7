"""What is painted over a slide. A layer is read when it is first switched on."""

import io
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from pylorus.viewer.slide_tiles import Square


class Layer(ABC):
    #: As #rrggbb, for the values that `paint` gives from 1 upwards. 0 is clear.
    palette: Sequence[str]

    @abstractmethod
    def paint(self, square: Square) -> np.ndarray:
        """A byte for each pixel."""

    @abstractmethod
    def legend(self) -> dict[str, Any]:
        """`classes`, or a `ramp` with its `limits`; perhaps a `note` and a `gallery`."""

    def first_legend(self) -> dict[str, Any]:
        """Enough to show the layer at once. It is `pending` where `legend` takes seconds more."""
        return self.legend()

    def probe(self, x: float, y: float) -> dict[str, Any] | None:
        """What lies under the pointer."""
        return None

    def png(self, square: Square, hidden: Collection[int] = ()) -> bytes:
        image, file = Image.fromarray(self.paint(square)), io.BytesIO()
        image.putpalette(b"".join(bytes.fromhex(code[1:]) for code in ["#000000", *self.palette]))
        opacity = [0, *(255 * (number not in hidden) for number in range(len(self.palette)))]
        image.save(file, "PNG", compress_level=1, transparency=bytes(opacity))
        return file.getvalue()


def class_keys(colours: Mapping[str, str], amounts: Sequence[str] = ()) -> list[dict[str, str]]:
    return [
        {"name": name, "colour": colour, "amount": amounts[number] if amounts else ""}
        for number, (name, colour) in enumerate(colours.items())
    ]
