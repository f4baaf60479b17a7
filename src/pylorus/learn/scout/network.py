"""The scout's network: the first stages of the nucleus model's ResNet-18."""

import timm
import torch
from torch import nn

from pylorus.engine.measures import Arrays
from pylorus.learn.nuclei.network import ENCODER


class ScoutNetwork(nn.Module):
    """The mean of each channel of two stages. A third stage imitated the encoder no better."""

    def __init__(self, weights: Arrays) -> None:
        super().__init__()
        self.stages = timm.create_model(ENCODER, features_only=True, out_indices=(1, 2))
        self.stages.load_state_dict({name: torch.tensor(each) for name, each in weights.items()})

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        return torch.cat([stage.mean(dim=(2, 3)) for stage in self.stages(tiles)], dim=1)
