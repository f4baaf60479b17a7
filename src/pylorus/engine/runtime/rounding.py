"""Linear layers whose weights are stored in eight bits, and widened as they are used."""

import torch
from torch import nn

_GROUP = 64  # weights that share a scale


class RoundedLinear(nn.Module):
    levels: torch.Tensor
    scales: torch.Tensor

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        groups = layer.weight.detach().unflatten(1, (-1, _GROUP))
        scales = groups.abs().amax(dim=2, keepdim=True).clamp(min=1e-12) / 127
        self.register_buffer("levels", (groups / scales).round().to(torch.int8))
        self.register_buffer("scales", scales)
        self.bias = layer.bias

    @property
    def weight(self) -> torch.Tensor:
        # With `flatten`, OpenVINO would not see the pattern, and would widen them all at the start.
        return (self.levels.float() * self.scales).reshape(len(self.levels), -1)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return nn.functional.linear(inputs, self.weight, self.bias)


def round_weights(module: nn.Module) -> nn.Module:
    """In place, a layer at a time, so that it never holds both forms of the whole network."""
    for name, child in module.named_children():
        if type(child) is nn.Linear and child.in_features % _GROUP == 0:
            setattr(module, name, RoundedLinear(child))
        else:
            round_weights(child)
    return module
