"""Training StainGAN between two unpaired sets of tiles, and StainNet as its pupil."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from pylorus.core.recipe import Stain
from pylorus.learn.loop.schedule import Schedule
from pylorus.learn.loop.training import fit_network, seeded
from pylorus.slides.stain.networks import Generator, StainNet, recolour, to_signed, weights_of

_CROP_PX, _BATCH = 64, 8
_STEPS_PER_EPOCH = 50
_CYCLE_WEIGHT, _IDENTITY_WEIGHT, _MOMENT_WEIGHT = 10, 5, 50
_TAUGHT_TILES, _TAUGHT_PIXELS = 128, 4096  # from each set, and in each batch


def train_normalisers(
    source: np.ndarray, target: np.ndarray, steps: int, seed: int = 0, **hardware: Any
) -> tuple[Stain, Stain]:
    """`staingan` and `stainnet`, from two stacks of uint8 tiles."""
    per_epoch = min(steps, _STEPS_PER_EPOCH)
    epochs = round(steps / per_epoch)
    with seeded(seed):
        cycle_gan, pupil = _CycleGan(), StainNet()

    def crops(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
        return ((_crops(source, rng), _crops(target, rng)) for _ in range(per_epoch))

    digest = hashlib.sha256(source.data)
    digest.update(target.data)
    fit_network(
        cycle_gan,
        crops,
        {"generators": _CycleGan.generator_loss, "critics": _CycleGan.critic_loss},
        Schedule(epochs=epochs, optimiser="adam", rate=2e-3, momentum=0.5),
        steps=per_epoch,
        seed=seed,
        data_key=digest.hexdigest(),
        label="StainGAN",
        **hardware,
    )
    teacher = cycle_gan.generators["to_target"]

    # The pupil sees both sets, since a model's own training slides will also pass through it.
    tiles = [tile for side in (source, target) for tile in side[:: len(side) // _TAUGHT_TILES + 1]]
    before = np.reshape(tiles, (-1, 1, 3))
    after = np.reshape([recolour(teacher, tile) for tile in tiles], (-1, 1, 3))

    def pairs(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
        for chosen in rng.integers(len(before), size=(per_epoch, 1, _TAUGHT_PIXELS)):
            yield before[chosen], after[chosen]

    fit_network(
        pupil,
        pairs,
        lambda network, given, wanted: l1_loss(network(to_signed(given)), to_signed(wanted)),
        Schedule(epochs=epochs, optimiser="adam", rate=5e-3),
        steps=per_epoch,
        seed=seed,
        label="StainNet",
        **hardware,
    )
    return (
        Stain(method="staingan", reference=weights_of(teacher)),
        Stain(method="stainnet", reference=weights_of(pupil)),
    )


class _CycleGan(nn.Module):
    """Zhu et al. 2017, with least-squares critics. The generators' step comes first."""

    def __init__(self) -> None:
        super().__init__()
        self.generators = nn.ModuleDict({"to_target": Generator(), "to_source": Generator()})
        self.critics = nn.ModuleDict({"to_target": _critic(), "to_source": _critic()})
        self.forged: dict[str, Tensor] = {}

    def generator_loss(self, source: Tensor, target: Tensor) -> Tensor:
        losses = []
        ways = (
            ("to_target", "to_source", source, target),
            ("to_source", "to_target", target, source),
        )
        for there, back, pixels, native_pixels in ways:
            given, native = to_signed(pixels), to_signed(native_pixels)
            forged, kept = self.generators[there](torch.cat([given, native])).chunk(2)
            self.forged[there] = forged.detach()
            losses += [
                _squared_error(self.critics[there](forged), 1),
                _CYCLE_WEIGHT * l1_loss(self.generators[back](forged), given),
                _IDENTITY_WEIGHT * l1_loss(kept, native),
                _MOMENT_WEIGHT * (_moments(forged) - _moments(native)).square().mean(),
            ]
        return torch.stack(losses).sum()

    def critic_loss(self, source: Tensor, target: Tensor) -> Tensor:
        losses = []
        for way, native in ("to_target", target), ("to_source", source):
            real, forged = self.critics[way](
                torch.cat([to_signed(native), self.forged[way]])
            ).chunk(2)
            losses += [_squared_error(real, 1), _squared_error(forged, 0)]
        return torch.stack(losses).sum() / 2


def _critic() -> nn.Module:
    """Judges 22 px patches: enough for colour and grain, too little to tell tissues apart."""
    layers: list[nn.Module] = []
    for inputs, outputs in (3, 16), (16, 32), (32, 64):
        layers += [nn.Conv2d(inputs, outputs, 4, 2), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(64, 1, 1))


def _moments(images: Tensor) -> Tensor:
    """Matching each channel's mean and spread stops a short training from swinging in hue."""
    return torch.cat(torch.std_mean(images.float(), (0, 2, 3)))


def _squared_error(scores: Tensor, wanted: float) -> Tensor:
    return (scores.float() - wanted).square().mean()


def _crops(tiles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side = min(_CROP_PX, tiles.shape[1])
    room = tiles.shape[1] - side + 1
    places = rng.integers([len(tiles), room, room, 4], size=(_BATCH, 4))
    return np.stack([np.rot90(tiles[i, y : y + side, x : x + side], k) for i, y, x, k in places])
