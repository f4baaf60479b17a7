"""A network as the runtime needs it, described without importing torch."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

if TYPE_CHECKING:
    import torch

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

type Shape = tuple[int, ...]
type Outputs = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Network:
    """`build()` gives a module from NCHW floats, (pixels / 255 - mean) / std, to tensors.

    `key` must change whenever the architecture or the weights do. With one, the compiled form is
    cached and later runs never call `build`. Leave it out for a network that was just trained.
    """

    build: Callable[[], torch.nn.Module]
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    key: str | None = None
    #: Of its weights, in bytes, where they may be too many for the machine.
    size: int = 0

    @property
    def identity(self) -> tuple[object, ...]:
        return self.key, self.mean, self.std


@dataclass(frozen=True)
class Recolouring:
    """A tile whose change of colour is left to the device, which makes it for a batch at once."""

    pixels: np.ndarray
    #: From uint8 NHWC tiles, and each one's `numbers`, to levels of 0 to 255.
    change: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    numbers: np.ndarray

    @property
    def shape(self) -> Shape:
        return self.pixels.shape


class Backend(Protocol):
    """One network on one device, for tiles of one shape."""

    hardware: str
    reduced: list[str]  # the faster precisions on offer, fastest first

    def run(self, tiles: Iterable[np.ndarray], precision: str) -> Iterator[Outputs]: ...
