"""One loss for outlines and points: a map is only judged where its truth is known."""

import torch
from torch.nn import functional

from pylorus.learn.nuclei.fields import UNCLASSIFIED
from pylorus.learn.nuclei.maps import CENTRE, CLASS_MAPS, FOREGROUND, OFFSETS

_CENTRE_WEIGHT, _FOREGROUND_WEIGHT, _OFFSET_WEIGHT, _CLASS_WEIGHT = 12, 2, 1.5, 0.5
_POINT_TRUST = 0.5  # a clicked point is less exact than an outline's centroid


def nucleus_loss(
    maps: torch.Tensor,
    bumps: torch.Tensor,
    inside: torch.Tensor,
    offsets: torch.Tensor,
    classes: torch.Tensor,
    outlined: torch.Tensor,
) -> torch.Tensor:
    """Points teach centres and classes. Outlines teach foreground and offsets as well."""
    maps = maps.float().contiguous()
    outlined = outlined[:, None, None]
    trust = torch.where(outlined, 1, _POINT_TRUST)
    cross_entropy = functional.binary_cross_entropy_with_logits
    centre = cross_entropy(maps[:, CENTRE], bumps, trust)
    foreground = cross_entropy(maps[:, FOREGROUND], inside.float(), outlined.float())

    nuclear = maps.movedim(1, -1)[inside]
    shaped = outlined.expand_as(inside)[inside]
    misses = (nuclear[:, OFFSETS] - offsets.movedim(1, -1)[inside]).abs().sum(1)
    mistakes = functional.cross_entropy(
        nuclear[:, CLASS_MAPS],
        classes[inside],
        ignore_index=UNCLASSIFIED,
        reduction="none",
        label_smoothing=0.02,
    )
    # Weighting by the bump lets a small lymphocyte count nearly as much as a large tumour nucleus.
    say = (bumps * trust)[inside] + 0.1 * shaped
    return (
        _CENTRE_WEIGHT * centre
        + _FOREGROUND_WEIGHT * foreground
        + _OFFSET_WEIGHT * _mean(misses, shaped)
        + _CLASS_WEIGHT * _mean(mistakes, say)
    )


def _mean(values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
