"""The settings of a tile classifier. A method changes the defaults by extending them."""

from typing import Literal

from pydantic import Field

from pylorus.learn.loop.schedule import Schedule
from pylorus.slides.annotations import AnnotationRules


class TileSettings(Schedule):
    # --encoder, --tile-um and --tile-px take precedence over these three.
    encoder: str = "dinov2-small"
    tile_um: float | None = Field(default=None, gt=0)  # None: the encoder's own
    tile_px: int | None = Field(default=None, ge=16)
    overlap: float = Field(default=0, ge=0, le=0.9)
    min_tissue: float = Field(default=0.25, ge=0, le=1)

    annotations: AnnotationRules = AnnotationRules()
    unannotated: str | None = None  # a class for the tissue outside every region
    min_share: float = Field(default=0.5, gt=0, le=1)  # of a tile, for a class to label it
    tiles_per_class: int = Field(default=200, ge=1)  # the most that one input contributes

    train: Literal["head", "last", "all"] = "head"
    stain_jitter: float = Field(default=0.2, ge=0, le=1)
    shift_px: int = Field(default=0, ge=0, le=15)

    # For "head".
    penalty: float = Field(default=20, gt=0)  # L2, on standardised features
    copies: int = Field(default=0, ge=0, le=16)  # augmented copies of each tile

    # For "last" and "all".
    batch: int = Field(default=32, ge=2)
    tiles_per_epoch: int = Field(default=20_000, ge=2)  # at most
    rate: float = Field(default=3e-4, gt=0)
    decay: float = Field(default=0.05, ge=0)
    warmup: float = Field(default=0.1, ge=0, lt=1)
    patience: int | None = Field(default=3, ge=1)
