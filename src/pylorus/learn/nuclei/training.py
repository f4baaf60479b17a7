"""Fitting the nucleus network to labelled fields."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from pylorus.core.units import Mpp
from pylorus.engine.runtime import IMAGENET_MEAN, IMAGENET_STD
from pylorus.learn.loop.training import fit_network, seeded
from pylorus.learn.nuclei.crops import Crops
from pylorus.learn.nuclei.detector import NucleusRules
from pylorus.learn.nuclei.fields import Field
from pylorus.learn.nuclei.loss import nucleus_loss
from pylorus.learn.nuclei.model import NucleusFinder
from pylorus.learn.nuclei.network import NucleusNetwork
from pylorus.learn.nuclei.settings import NucleiSettings

_USUAL_THRESHOLD = 0.35  # until one is chosen on held-out fields


def train_finder(
    fields: Sequence[Field],
    classes: tuple[str, ...],
    settings: NucleiSettings,
    seed: int,
    options: Mapping[str, Any],
    start: NucleusFinder | None = None,
) -> NucleusFinder:
    """`start` takes the shipped model's place as the one to learn on from."""
    with seeded(seed):
        network = NucleusNetwork(len(classes), pretrained=settings.start == "imagenet")
    if settings.start == "shipped":
        start = start or NucleusFinder.find()
        network.start_from(
            start.network(), [_match(name, start.rules, settings) for name in classes]
        )
    crops = Crops(fields, Mpp(settings.mpp), settings.crop_px)

    def batches(rng: np.random.Generator) -> Iterator[list[np.ndarray]]:
        return (crops.batch(settings.batch, rng) for _ in range(settings.steps))

    fit_network(
        network,
        batches,
        _loss,
        settings.schedule,
        steps=settings.steps,
        seed=seed,
        device=options.get("device", "auto"),
        precision=options.get("precision", "auto"),
        data_key=_data_key(crops, settings),
        label="Learning nuclei",
    )
    rules = NucleusRules(
        mpp=settings.mpp,
        classes=classes,
        lymphocytes=settings.lymphocytes_among(classes),
        threshold=_USUAL_THRESHOLD,
        outlined=any(field.outlined for field in fields),
    )
    return NucleusFinder.of(network, rules)


def _match(name: str, shipped: NucleusRules, settings: NucleiSettings) -> int | None:
    """The shipped class that a user's class starts from."""
    known = shipped.lymphocytes[0] if name in settings.lymphocytes_among((name,)) else name.lower()
    return shipped.classes.index(known) if known in shipped.classes else None


def _loss(network: NucleusNetwork, pixels: torch.Tensor, *truth: torch.Tensor) -> torch.Tensor:
    mean, std = 255 * torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=pixels.device)
    return nucleus_loss(network(((pixels - mean) / std).permute(0, 3, 1, 2)), *truth)


def _data_key(crops: Crops, settings: NucleiSettings) -> str:
    digest = hashlib.sha256(settings.digest().encode())
    for field, pixels in zip(crops.fields, crops.pixels, strict=True):
        for part in (pixels, field.instances, field.centres, field.classes, field.mpp):
            digest.update(np.asarray(part).tobytes())
    return digest.hexdigest()
