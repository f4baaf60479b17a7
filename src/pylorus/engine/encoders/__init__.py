"""Pretrained networks that turn a tile into a feature vector."""

from pylorus.engine.encoders.encoder import (
    Encoder,
    encoder_for,
    encoder_names,
    load_encoder,
    stored_encoder,
)
from pylorus.engine.encoders.registry import DEFAULT_ENCODER, REGISTRY

__all__ = [
    "DEFAULT_ENCODER",
    "REGISTRY",
    "Encoder",
    "encoder_for",
    "encoder_names",
    "load_encoder",
    "stored_encoder",
]
