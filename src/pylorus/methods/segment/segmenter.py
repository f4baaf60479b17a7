"""A fitted U-Net, its folder, and its pass over an input."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import cv2
import numpy as np

from pylorus.core.cache import fingerprint
from pylorus.engine.encoders import Encoder, stored_encoder
from pylorus.engine.memo import key_of
from pylorus.engine.runtime import Network, Runner
from pylorus.learn.model_folder import read_arrays, reading_model, write_arrays
from pylorus.learn.tiles.backbone import Backbone
from pylorus.methods.segment.blending import Place, blend
from pylorus.methods.segment.truth import UNKNOWN
from pylorus.methods.segment.windows import CELLS, Plan, Window
from pylorus.slides.opened import OpenInput

if TYPE_CHECKING:
    from pylorus.methods.segment.network import UNet

_ENCODER = "encoder"


@dataclass(frozen=True)
class Segmenter:
    classes: tuple[str, ...]
    window: Window
    encoder: Encoder
    build: Callable[[], UNet]
    options: Mapping[str, Any]
    key: str | None = None  # once saved, so that its compiled form can be cached
    eager: bool = False  # for too few windows to repay compiling

    @cached_property
    def runner(self) -> Runner:
        network = Network(self.build, self.encoder.mean, self.encoder.std, self.key)
        return Runner(network, self.options, eager=self.eager)

    def cells(self, view: OpenInput, plan: Plan) -> Iterator[tuple[Place, np.ndarray]]:
        """The classes of each cell that holds tissue, UNKNOWN off the tissue."""
        cell, grid = plan.cell, plan.grid

        windows = (
            ((tile.x // cell, tile.y // cell), enlarged(logits, plan.cell_px * CELLS))
            for tile, logits in view.through(self.runner, grid)
        )
        for (x, y), labels in blend((grid.coords // cell).tolist(), windows):
            if (tissue := plan.is_tissue(x * cell, y * cell, cell, plan.cell_px)).any():
                yield (x, y), np.where(tissue, labels, UNKNOWN)

    def save(self, folder: Path) -> dict[str, Any]:
        network = self.build()
        Backbone(self.encoder, self.window.size_px, {}, False, network).save_tuned(
            folder / _ENCODER
        )
        write_arrays(folder, {k: v.cpu().numpy() for k, v in network.decoder.state_dict().items()})
        return {"window": self.window.model_dump()}

    @classmethod
    def load(
        cls,
        folder: Path,
        classes: tuple[str, ...],
        state: Mapping[str, Any],
        options: Mapping[str, Any],
    ) -> Self:
        window, decoder = Window.model_validate(state["window"]), read_arrays(folder)
        encoder = stored_encoder(folder / _ENCODER)

        def build() -> Any:  # cloudpickle evaluates a nested function's annotations.
            import torch

            from pylorus.methods.segment.network import UNet

            network = UNet(encoder, window.size_px, len(classes))
            with reading_model(folder):
                network.decoder.load_state_dict({k: torch.tensor(v) for k, v in decoder.items()})
            return network

        return cls(classes, window, encoder, build, options, key_of(fingerprint(folder)))


def enlarged(logits: np.ndarray, side: int) -> np.ndarray:
    """From the network's classes x height x width to side x side x classes."""
    return np.dstack([cv2.resize(each, (side, side)) for each in logits])
