"""A U-Net on any timm backbone."""

from typing import Any

import torch
from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoderBlock
from torch import Tensor, nn

from pylorus.core.errors import PylorusError
from pylorus.engine.encoders import Encoder

_FINEST_WIDTH = 16  # of the decoder, doubling at each coarser scale


class UNet(nn.Module):
    """Gives logits at half the input's size: a last block at full size would be the costliest."""

    def __init__(self, encoder: Encoder, size_px: int, classes: int) -> None:
        super().__init__()
        self.backbone: Any = getattr(encoder.build(size_px), "backbone", None)
        if "architecture" not in encoder.config or not hasattr(
            self.backbone, "forward_intermediates"
        ):
            raise PylorusError(
                f"'{encoder.name}' is not a timm network that gives feature maps, so it cannot "
                "be a U-Net's backbone. Choose another --encoder, such as resnet50."
            )
        with torch.no_grad():
            width, *skips = (m.shape[1] for m in self._maps(torch.zeros(1, 3, size_px, size_px)))
        blocks = []
        for depth, skip in zip(reversed(range(len(skips))), skips, strict=True):
            blocks.append(UnetDecoderBlock(width, skip, width := _FINEST_WIDTH << min(depth, 4)))
        self.decoder = nn.ModuleDict(
            {"blocks": nn.ModuleList(blocks), "head": nn.Conv2d(width, classes, 1)}
        )

    def forward(self, pixels: Tensor) -> Tensor:
        found, *skips = self._maps(pixels)
        for block, skip in zip(self.decoder["blocks"].children(), skips, strict=True):
            found = block(found, skip.shape[2], skip.shape[3], skip)
        return self.decoder["head"](found)

    def _maps(self, pixels: Tensor) -> list[Tensor]:
        """The last map at each scale, from the coarsest to half size."""
        maps = self.backbone.forward_intermediates(pixels, intermediates_only=True)
        side = int(pixels.shape[2])
        by_side = {int(each.shape[2]): each for each in maps if int(each.shape[2]) < side}
        # Transformers have no fine maps, so the picture itself stands in for those.
        for shrink in (8, 4, 2):
            if side // shrink > max(by_side):
                by_side[side // shrink] = nn.functional.avg_pool2d(pixels, shrink)
        return [by_side[key] for key in sorted(by_side)]
