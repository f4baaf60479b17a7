"""Keeping a large network's weights in eight bits. It saves memory, and the arithmetic is the same."""

import gc
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pylorus.engine.cores import installed_memory
from pylorus.engine.memo import key_of, remembered
from pylorus.engine.runtime.agreement import MIN_PROBE_COSINE, agree, outputs_of, probe_tiles
from pylorus.engine.runtime.network import Network, Shape

if TYPE_CHECKING:
    import torch

EIGHT_BITS = "8-bit weights"
_ROOM = 4  # Converting takes three times the weights, and the machine has other work.
_PROBES = 12  # Each takes a large network seconds.


def is_too_large(network: Network) -> bool:
    """By the memory that there is, not by what is free, so that a cohort's slides fare alike."""
    return _ROOM * network.size > installed_memory()


def in_eight_bits(network: Network, shape: Shape) -> Network | None:
    """None if its outputs would then no longer agree with float32's."""
    key = key_of(EIGHT_BITS, network.identity, shape, MIN_PROBE_COSINE)
    if not remembered(key, partial(_agrees, network, shape)):
        return None
    return replace(network, build=partial(_build, network), key=key)


def _build(network: Network) -> torch.nn.Module:
    from pylorus.engine.runtime.rounding import round_weights

    return round_weights(network.build())


def _agrees(network: Network, shape: Shape) -> bool:
    """Judged in torch and in place, since there is no room to compile the float32 network."""
    from pylorus.engine.runtime.rounding import round_weights
    from pylorus.engine.runtime.torch_backend import TorchBackend

    backend, tiles = TorchBackend(network, shape, "cpu"), probe_tiles(shape)[:_PROBES]
    exact = outputs_of(backend, tiles, "float32")
    round_weights(backend.graph)
    agrees = agree(exact, outputs_of(backend, tiles, "float32"))
    del backend
    gc.collect()
    return agrees
