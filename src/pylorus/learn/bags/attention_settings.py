"""The attention network's settings, apart from it so that reading them needs no torch."""

from pydantic import Field

from pylorus.core.settings import Frozen


class AttentionSettings(Frozen):
    hidden: int = Field(default=64, ge=2, le=4096)
    dropout: float = Field(default=0.25, ge=0, lt=1)
    tiles: int | None = Field(default=None, ge=1, le=4096)  # drawn from each bag at each step
    batch: int = Field(default=32, ge=2, le=4096)
    epochs: int = Field(default=15, ge=1, le=10_000)
    rate: float = Field(default=2e-3, gt=0)
    decay: float = Field(default=0.05, ge=0)

    def tiles_per_step(self, cases: float, width: int) -> int:
        """A large cohort of wide features takes many slow steps, and so can do with fewer in each."""
        return self.tiles or (128 if cases * width > 500_000 else 256)
