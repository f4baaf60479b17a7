"""The settings of `segment`."""

from pydantic import Field

from pylorus.learn.loop.schedule import Schedule
from pylorus.slides.annotations import AnnotationRules


class SegmentSettings(Schedule):
    # --encoder, --tile-um and --tile-px take precedence over these three.
    encoder: str = "resnet50"
    tile_um: float | None = Field(default=None, gt=0, le=20_000)  # None: to suit the inputs
    tile_px: int | None = Field(default=None, ge=64, le=2048, multiple_of=32)

    annotations: AnnotationRules = AnnotationRules()
    # The class of all that is not drawn. None: "background" in a mask, "ignore" in an annotation.
    unannotated: str | None = Field(default=None, min_length=1)

    batch: int = Field(default=8, ge=2)
    tiles_per_epoch: int = Field(default=800, ge=2, le=10_000_000)
    stain_jitter: float = Field(default=0.2, ge=0, le=1)
    decay: float = Field(default=0.01, ge=0)
    warmup: float = Field(default=0.05, ge=0, lt=1)
