"""How long and how fast a network learns. Free of torch, so that settings are quick to import."""

import math
from typing import Literal

from pydantic import Field

from pylorus.core.settings import Frozen


class Schedule(Frozen):
    epochs: int = Field(default=10, ge=1, le=100_000)
    optimiser: Literal["adam", "adamw", "sgd"] = "adamw"
    rate: float = Field(default=1e-3, gt=0)
    decay: float = Field(default=0, ge=0)
    momentum: float = Field(default=0.9, ge=0, lt=1)  # Adam's first beta
    cosine: bool = True
    floor: float = Field(default=0, ge=0, le=1)  # the share of the rate at the cosine's end
    warmup: float = Field(default=0, ge=0, lt=1)  # the share of all steps spent rising to it
    clip: float | None = Field(default=None, gt=0)  # the largest gradient norm
    patience: int | None = Field(default=None, ge=1)

    def rate_at(self, step: int, steps: int) -> float:
        """The learning rate for the zero-based `step` of `steps`."""
        rising = int(self.warmup * steps)
        if step < rising:
            return self.rate * (step + 1) / rising
        if not self.cosine:
            return self.rate
        left = (1 + math.cos(math.pi * min(1, (step - rising) / (steps - rising)))) / 2
        return self.rate * (self.floor + (1 - self.floor) * left)
