"""A network made ready for this machine."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby
from threading import Lock
from typing import Any, Protocol

import numpy as np

from pylorus.core.errors import unknown
from pylorus.core.progress import note, unhurried
from pylorus.engine.devices import choose_device
from pylorus.engine.memo import key_of, remembered
from pylorus.engine.runtime.agreement import MIN_PROBE_COSINE, fastest_faithful_precision
from pylorus.engine.runtime.conversion import NotConvertible
from pylorus.engine.runtime.eight_bit import EIGHT_BITS, in_eight_bits, is_too_large
from pylorus.engine.runtime.network import Backend, Network, Outputs, Shape
from pylorus.engine.runtime.openvino_backend import OpenVinoBackend

PRECISIONS = ("auto", "float32")


class HasPixels(Protocol):
    @property
    def pixels(self) -> np.ndarray: ...


class Runner:
    """Maps uint8 HWC tiles to float32 outputs, lazily and in order.

    `options` may hold `device` and `precision`. Each new tile shape is compiled when first met,
    which takes seconds unless it is cached; `eager` skips that and runs plain torch, which is
    sooner done for a few tiles. The module is left in evaluation mode, on the device.
    """

    def __init__(
        self, network: Network, options: Mapping[str, Any] | None = None, *, eager: bool = False
    ) -> None:
        options = options or {}
        self.network = network
        self._options = {name: options.get(name, "auto") for name in ("device", "precision")}
        self.device = choose_device(self._options["device"])
        self._wanted = self._options["precision"]
        if self._wanted not in PRECISIONS:
            raise unknown("precision", self._wanted, PRECISIONS)
        self._eager = eager
        self._ready: dict[Shape, tuple[Backend, str]] = {}
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process chooses its own device, and compiles for it."""
        return partial(Runner, eager=self._eager), (self.network, self._options)

    @property
    def in_torch(self) -> bool:
        """Whether it runs batches in torch, and so takes a `Recolouring` in place of a tile."""
        return self.device != "cpu" or self._eager

    def map(self, tiles: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The network's first, or only, output for each tile, without a batch axis."""
        return (outputs[0] for outputs in self.map_outputs(tiles))

    def map_tiles[Tile: HasPixels](
        self, tiles: Iterable[Tile]
    ) -> Iterator[tuple[Tile, np.ndarray]]:
        """Each tile of a stream beside its first output."""
        waiting: deque[Tile] = deque()

        def pixels() -> Iterator[np.ndarray]:
            for tile in tiles:
                waiting.append(tile)
                yield tile.pixels

        return ((waiting.popleft(), output) for output in self.map(pixels()))

    def map_outputs(self, tiles: Iterable[np.ndarray]) -> Iterator[Outputs]:
        """All of the network's outputs for each tile."""
        for shape, alike in groupby(tiles, key=np.shape):
            backend, precision = self._prepare(shape)
            yield from backend.run(alike, "float32" if precision == EIGHT_BITS else precision)

    def precision(self, shape: Shape) -> str:
        """The number format in which tiles of this shape are run."""
        return self._prepare(shape)[1]

    def _prepare(self, shape: Shape) -> tuple[Backend, str]:
        with self._lock:
            if shape not in self._ready:
                with unhurried():
                    self._ready[shape] = self._make_ready(shape)
            return self._ready[shape]

    def _make_ready(self, shape: Shape) -> tuple[Backend, str]:
        may_round = self._wanted == "auto" and not self.in_torch and is_too_large(self.network)
        if may_round and (rounded := in_eight_bits(self.network, shape)):
            return self._backend(rounded, shape), EIGHT_BITS
        backend = self._backend(self.network, shape)
        return backend, self._choose_precision(backend, shape)

    def _backend(self, network: Network, shape: Shape) -> Backend:
        if not self.in_torch:
            try:
                return OpenVinoBackend(network, shape)
            except NotConvertible:
                note("OpenVINO cannot convert this network, so it runs in torch, more slowly.")
        from pylorus.engine.runtime.torch_backend import TorchBackend

        return TorchBackend(network, shape, self.device)

    def _choose_precision(self, backend: Backend, shape: Shape) -> str:
        if self._wanted == "float32" or not backend.reduced:
            return "float32"
        choose = partial(fastest_faithful_precision, backend, shape)
        if self.network.key is None:
            return choose()
        setting = backend.hardware, backend.reduced, MIN_PROBE_COSINE
        return remembered(key_of("precision", self.network.identity, shape, setting), choose)
