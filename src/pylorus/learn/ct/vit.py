"""A 3D vision transformer on the cube around a lesion."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from pylorus.learn.ct.transformers import TransformerSettings
from pylorus.learn.loop.batches import balanced_rows, in_batches
from pylorus.learn.loop.training import fit_network, seeded

_SHIFT = 0.1  # of half the cube's side


class CubeNetwork(nn.Module):
    def __init__(self, settings: TransformerSettings, classes: int) -> None:
        super().__init__()
        self.windows = settings.windows
        width, patch = settings.width, settings.patch
        self.embed = nn.Conv3d(len(settings.windows), width, patch, patch)
        self.places = nn.Parameter(torch.empty(1, (settings.cube.size // patch) ** 3, width))
        nn.init.trunc_normal_(self.places, std=0.02)
        block = partial(Block, width, settings.heads, mlp_ratio=2, norm_layer=nn.LayerNorm)
        self.blocks = nn.Sequential(*(block() for _ in range(settings.depth)))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(settings.width, classes)

    def last_layer(self, cubes: Tensor) -> Tensor:
        """The mean of the tokens, which a small cohort learns sooner than a class token."""
        channels = [(2 * cubes - low - high) / (high - low) for low, high in self.windows]
        tokens = self.embed(torch.stack(channels, 1).clamp(-1, 1)).flatten(2).transpose(1, 2)
        return self.norm(self.blocks(tokens + self.places)).mean(1)

    def forward(self, cubes: Tensor) -> Tensor:
        return self.head(self.last_layer(cubes))

    @torch.no_grad()
    def read(self, cubes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cube's class scores and last layer."""
        parts = torch.as_tensor(cubes).split(64)
        vectors = torch.cat([self.last_layer(part.float()) for part in parts])
        return self.head(vectors).double().numpy(), vectors.numpy()

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: values.numpy() for name, values in self.state_dict().items()}


def restore_network(
    settings: TransformerSettings, classes: int, arrays: Mapping[str, np.ndarray]
) -> CubeNetwork:
    with seeded(0):
        network = CubeNetwork(settings, classes)
    network.load_state_dict({name: torch.tensor(values) for name, values in arrays.items()})
    return network.eval()


def train_network(
    settings: TransformerSettings,
    cubes: np.ndarray,
    labels: np.ndarray,
    classes: int,
    seed: int,
    options: Mapping[str, Any],
    data_key: str,
) -> CubeNetwork:
    def batches(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
        for rows in in_batches(balanced_rows(labels, len(labels), rng), settings.batch):
            yield cubes[rows], _random_moves(len(rows), rng), labels[rows].astype(np.int64)

    with seeded(seed):
        network = CubeNetwork(settings, classes)
    fit_network(
        network,
        batches,
        _loss,
        settings,
        steps=len(in_batches(labels, settings.batch)),
        seed=seed,
        device=options.get("device", "auto"),
        precision=options.get("precision", "auto"),
        data_key=data_key,
        label="Training a transformer",
    )
    return network


def _random_moves(count: int, rng: np.random.Generator) -> np.ndarray:
    """Affine maps that scale, mirror, turn about the body's long axis and shift."""
    angle = rng.uniform(0, 2 * np.pi, count)
    moves = np.zeros((count, 3, 4))
    moves[:, 0, 0] = moves[:, 1, 1] = np.cos(angle)
    moves[:, 0, 1], moves[:, 1, 0], moves[:, 2, 2] = -np.sin(angle), np.sin(angle), 1
    moves *= rng.uniform(0.9, 1.1, (count, 1, 1)) * rng.choice([-1, 1], (count, 3, 1))
    moves[:, :, 3] = rng.uniform(-_SHIFT, _SHIFT, (count, 3))
    return moves.astype(np.float32)


def _loss(network: nn.Module, cubes: Tensor, moves: Tensor, labels: Tensor) -> Tensor:
    cubes = cubes[:, None].float()
    with torch.autocast(cubes.device.type, enabled=False):  # bfloat16 cannot place a voxel.
        grid = functional.affine_grid(moves, list(cubes.shape), align_corners=False)
        moved = functional.grid_sample(cubes, grid, padding_mode="border", align_corners=False)
    return functional.cross_entropy(network(moved[:, 0]), labels)
