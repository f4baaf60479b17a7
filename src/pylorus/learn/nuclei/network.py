"""A light HoVer-Net: the first three stages of ResNet-18 and one slim decoder."""

from collections.abc import Sequence
from typing import Self

import timm
import torch
from torch import nn
from torch.nn import functional

from pylorus.learn.nuclei.maps import CLASS_MAPS

ENCODER = "resnet18.a1_in1k"
_PIXELS = 4  # predicted together, as neighbouring channels


def _convolution(inputs: int, outputs: int, size: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class _Rise(nn.Module):
    """Double the resolution and blend in the encoder's features of that resolution."""

    def __init__(self, coarse: int, fine: int, width: int, depth: int) -> None:
        super().__init__()
        self.coarse = _convolution(coarse, width, 1)
        self.fine = nn.Conv2d(fine, width, 1)
        self.blend = nn.Sequential(*(_convolution(width, width) for _ in range(depth)))

    def forward(self, coarse: torch.Tensor, fine: torch.Tensor) -> torch.Tensor:
        risen = functional.interpolate(self.coarse(coarse), scale_factor=2)
        return self.blend(risen + self.fine(fine))


class NucleusNetwork(nn.Module):
    """Maps an image to centre, foreground, horizontal, vertical and class channels.

    The last convolution predicts four pixels at once, so none runs at full resolution.
    """

    def __init__(self, classes: int, pretrained: bool = False) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            ENCODER, pretrained=pretrained, features_only=True, out_indices=(0, 1, 2, 3)
        )
        self.decoder = nn.ModuleList(
            [_Rise(256, 128, 128, 1), _Rise(128, 64, 64, 2), _Rise(64, 64, 32, 2)]
        )
        self.head = nn.Conv2d(32, _PIXELS * (CLASS_MAPS.start + classes), 3, padding=1)
        # Centres are rare; starting there spares the first steps a large, useless gradient.
        self.head.get_parameter("bias").data[:_PIXELS] = -4

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        *finer, features = self.encoder(images)
        for rise, fine in zip(self.decoder, reversed(finer), strict=True):
            features = rise(features, fine)
        return functional.pixel_shuffle(self.head(features), 2)

    @torch.no_grad()
    def start_from(self, other: Self, classes: Sequence[int | None]) -> None:
        """Take its weights. `classes` names its counterpart, if any, for each of ours."""
        self.encoder.load_state_dict(other.encoder.state_dict())
        self.decoder.load_state_dict(other.decoder.state_dict())
        sources = [None if at is None else CLASS_MAPS.start + at for at in classes]
        for ours, theirs in zip(self.head.parameters(), other.head.parameters(), strict=True):
            for channel, source in enumerate([*range(CLASS_MAPS.start), *sources]):
                if source is not None:
                    ours.split(_PIXELS)[channel].copy_(theirs.split(_PIXELS)[source])
