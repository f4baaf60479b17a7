"""Batched inference in torch: for GPUs, and for networks that are not worth compiling."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch

from pylorus.core.errors import DeviceError
from pylorus.engine.devices import true_float32
from pylorus.engine.runtime.graph import PixelGraph
from pylorus.engine.runtime.network import Network, Outputs, Recolouring, Shape

_GPU_BATCH_PIXELS = 128 * 224 * 224
_CPU_BATCH_PIXELS = 8 * 224 * 224


class TorchBackend:
    def __init__(self, network: Network, shape: Shape, device: str) -> None:
        self.device = torch.device(device)
        self.cuda = self.device.type == "cuda"
        name = torch.cuda.get_device_name(self.device) if self.cuda else device
        self.hardware = f"{name}, torch {torch.__version__}"
        self.reduced = [] if device == "cpu" else ["float16"]
        self.graph = PixelGraph(network).to(self.device)
        pixels = _CPU_BATCH_PIXELS if device == "cpu" else _GPU_BATCH_PIXELS
        self.batch_size = max(1, pixels // (shape[0] * shape[1]))

    def run(self, tiles: Iterable[np.ndarray], precision: str) -> Iterator[Outputs]:
        remaining = iter(tiles)
        running: list[tuple[torch.Tensor, ...]] = []
        # A GPU works on one batch while the next is gathered; fetching its results waits for it.
        while batch := list(islice(remaining, self.batch_size)):
            pixels = torch.empty(
                (len(batch), *batch[0].shape), dtype=torch.uint8, pin_memory=self.cuda
            )
            np.stack([getattr(tile, "pixels", tile) for tile in batch], out=pixels.numpy())
            finished = _fetch(running)
            running = self._launch(pixels, batch, precision)
            yield from finished
        yield from _fetch(running)

    def _launch(
        self, pixels: torch.Tensor, tiles: Sequence[object], precision: str
    ) -> list[tuple[torch.Tensor, ...]]:
        while True:
            parts = (
                slice(at, at + self.batch_size) for at in range(0, len(tiles), self.batch_size)
            )
            try:
                return [self._forward(pixels[part], tiles[part], precision) for part in parts]
            except RuntimeError as error:
                if "out of memory" not in str(error):  # MPS has no error class for it
                    raise
                if self.batch_size == 1:
                    raise DeviceError(
                        f"Not even one tile fits in the memory of {self.device}: use --device cpu."
                    ) from None
                self.batch_size //= 2

    @torch.no_grad()
    def _forward(
        self, pixels: torch.Tensor, tiles: Sequence[object], precision: str
    ) -> tuple[torch.Tensor, ...]:
        with true_float32():
            pixels = _recoloured(pixels.to(self.device, non_blocking=self.cuda), tiles)
            with torch.autocast(self.device.type, torch.float16, enabled=precision != "float32"):
                return self.graph(pixels)


def _recoloured(pixels: torch.Tensor, tiles: Sequence[object]) -> torch.Tensor:
    """In float32 and rounded to 8 bits, as on a CPU. `pixels` stays as it is, for another try."""
    waiting = {row: tile for row, tile in enumerate(tiles) if isinstance(tile, Recolouring)}
    for change in dict.fromkeys(tile.change for tile in waiting.values()):
        own = {row: tile.numbers for row, tile in waiting.items() if tile.change == change}
        rows = torch.tensor(list(own), device=pixels.device)
        numbers = torch.from_numpy(np.array(list(own.values()), np.float32)).to(pixels.device)
        changed = change(pixels[rows], numbers).round().clamp(0, 255).byte()
        pixels = pixels.index_put((rows,), changed)
    return pixels


def _fetch(batches: list[tuple[torch.Tensor, ...]]) -> list[Outputs]:
    arrays = [[output.cpu().numpy() for output in batch] for batch in batches]
    return [outputs for batch in arrays for outputs in zip(*batch, strict=True)]
