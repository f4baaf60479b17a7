"""Fitting the U-Net."""

from collections.abc import Mapping
from typing import Any

import shapely
import torch
from torch import Tensor, nn

from pylorus.engine.encoders import Encoder
from pylorus.engine.memo import key_of
from pylorus.engine.runtime import Network
from pylorus.engine.runtime.graph import PixelGraph
from pylorus.learn.loop.training import fit_network, seeded
from pylorus.methods.segment.examples import Batches, LabelledWindows
from pylorus.methods.segment.network import UNet
from pylorus.methods.segment.truth import UNKNOWN


def train_unet(batches: Batches, encoder: Encoder, seed: int, options: Mapping[str, Any]) -> UNet:
    """For a fixed number of steps, so that no patient is spent on choosing when to stop."""
    settings, window = batches.settings, batches.window
    with seeded(seed):
        network = UNet(encoder, window.size_px, len(batches.classes))
    inputs = [_identity(each) for each in batches.inputs]
    fit_network(
        PixelGraph(Network(lambda: network, encoder.mean, encoder.std)),
        batches,
        lambda graph, pixels, labels: segmentation_loss(graph(pixels)[0], labels),
        settings,
        steps=-(-settings.tiles_per_epoch // settings.batch),
        seed=seed,
        device=options.get("device", "auto"),
        precision=options.get("precision", "auto"),
        data_key=key_of(inputs, window.digest(), batches.classes),
        label="Learning to segment",
    )
    return network


def segmentation_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy plus soft Dice over the batch. Unlabelled pixels add nothing to either."""
    logits = nn.functional.interpolate(logits, labels.shape[1:], mode="bilinear")
    logs = logits.contiguous().log_softmax(1)
    classes = torch.arange(logits.shape[1], device=labels.device)[:, None, None]
    truth, known = (labels[:, None] == classes).float(), (labels[:, None] != UNKNOWN).float()
    chances, pixels = logs.exp() * known, (0, 2, 3)
    dice = (2 * (chances * truth).sum(pixels) + 1) / ((chances + truth).sum(pixels) + 1)
    return -(logs * truth).sum() / known.sum().clamp(min=1) + 1 - dice.mean()


def _identity(each: LabelledWindows) -> str:
    drawn = [(region.label, shapely.to_wkb(region.shape)) for region in each.truth.regions]
    return key_of(each.item.fingerprint(), each.span, each.coords.tobytes(), each.truth.rest, drawn)
