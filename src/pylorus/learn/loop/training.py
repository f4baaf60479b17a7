"""Fitting a network to batches, on any device, with checkpoints."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from time import monotonic
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pylorus.core.checksums import is_intact
from pylorus.core.errors import PylorusError
from pylorus.core.progress import note, progress
from pylorus.engine.devices import choose_device, explaining_gpu_faults, true_float32
from pylorus.learn.loop.batches import prefetched
from pylorus.learn.loop.checkpoint import History, State, checkpoint_path, weights_of
from pylorus.learn.loop.schedule import Schedule

Batch = Sequence[np.ndarray | Tensor]
Loss = Callable[..., Tensor]

SAVE_EVERY_S = 20
# Below this many weights, casts and threads cost a network with no convolution more than they save.
_TINY = 100_000


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Build a network under this for repeatable weights; the caller's CPU random state is kept."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


@explaining_gpu_faults()
def fit_network(
    network: nn.Module,
    batches: Callable[[np.random.Generator], Iterable[Batch]],
    loss: Loss | Mapping[str, Loss],
    schedule: Schedule,
    *,
    steps: int,
    held_out: Callable[[], Iterable[Batch]] | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    data_key: str | None = None,
    label: str = "Training",
) -> History:
    """Train `network` in place, and leave it on the CPU in evaluation mode.

    `batches(rng)` gives an epoch's `steps` batches, each a tuple of arrays. It may run in a thread,
    so it draws on `rng` alone. `loss(network, *batch)` gets them as tensors on the device. Rivals,
    as in a GAN, give `{submodule name: loss}`: each has its own optimiser and steps in turn.

    With `held_out`, the network ends with the weights that did best on those batches. With a
    `data_key`, which must change whenever the batches or the loss do, a long training resumes.
    Parts whose weights are all frozen stay in evaluation mode.
    """
    place, reduced = _hardware(device, precision)
    has_images = any(isinstance(part, nn.Conv2d) for part in network.modules())
    is_heavy = sum(w.numel() for w in network.parameters()) > _TINY or any(
        weight.ndim > 3 for weight in network.parameters()
    )
    reduced = reduced and is_heavy
    keys = (data_key, schedule.digest(), steps, seed, place.type, reduced, held_out is None)
    path = None if data_key is None else checkpoint_path(network, *keys)

    network.to(place)
    if has_images and place.type != "mps":
        network.to(memory_format=torch.channels_last)
    losses = loss if isinstance(loss, Mapping) else {"": loss}
    optimisers = [_optimiser(network.get_submodule(name), schedule, place) for name in losses]
    state = State(network, optimisers)
    if path is not None and is_intact(path):
        state.load(path)
        note(f"{label}: resuming after epoch {len(state.history.training)}.")
    history = state.history

    def delivered(source: Iterable[Batch]) -> Iterator[list[Tensor]]:
        moved = ([torch.as_tensor(part).to(place) for part in batch] for batch in source)
        return prefetched(moved) if is_heavy and place.type != "mps" else moved

    def measured(function: Loss, batch: list[Tensor]) -> Tensor:
        if not reduced:
            return function(network, *batch)
        with torch.autocast(place.type, torch.bfloat16):
            return function(network, *batch)

    def train_epoch(epoch: int, advance: Callable[[float], None]) -> float:
        # Seeding each epoch afresh makes a resumed training equal to an unbroken one.
        rng = np.random.default_rng([seed, epoch])
        torch.manual_seed(int(rng.integers(2**62)))
        _set_training(network)
        values = []
        for step, batch in enumerate(delivered(batches(rng)), epoch * steps):
            rate = schedule.rate_at(step, schedule.epochs * steps)
            for function, optimiser in zip(losses.values(), optimisers, strict=True):
                value = measured(function, batch)
                _descend(value, optimiser, rate, schedule.clip)
                values.append(value.detach())  # Reading it now would make a GPU wait.
            advance(1)
        return _mean(values, label)

    def held_out_loss(source: Iterable[Batch]) -> float:
        network.eval()
        first = next(iter(losses.values()))
        with torch.no_grad():
            return _mean([measured(first, batch) for batch in delivered(source)], label)

    saved = monotonic()
    left = range(len(history.training), schedule.epochs)
    with (
        seeded(seed),
        true_float32(precision == "float32"),
        _contiguous_images(network) if place.type == "mps" else nullcontext(),
        progress(label, len(left) * steps, "batches") as advance,
    ):
        for epoch in left:
            if epoch - history.best_epoch >= (schedule.patience or math.inf):
                break
            history.training.append(train_epoch(epoch, advance))
            if held_out is not None:
                history.held_out.append(held_out_loss(held_out()))
                if history.best_epoch == epoch + 1:
                    state.best = weights_of(network)
            if path is not None and monotonic() - saved > SAVE_EVERY_S:
                state.save(path)
                saved = monotonic()

    network.zero_grad()
    network.to("cpu").eval()
    for weight in network.parameters():
        weight.data = weight.data.contiguous()
    if state.best:
        network.load_state_dict(state.best)
    if path is not None and path.exists():
        # Kept, so that an interruption in a later fold does not repeat this one.
        State(network, [], history).save(path)
    return history


def _hardware(device: str, precision: str) -> tuple[torch.device, bool]:
    """The device, and whether it computes in bfloat16 natively and may."""
    place = torch.device(choose_device(device))
    native = {
        "cpu": torch.cpu._is_avx512_bf16_supported,
        "cuda": lambda: torch.cuda.is_bf16_supported(including_emulation=False),
    }.get(place.type, bool)()
    return place, native and precision == "auto"


@contextmanager
def _contiguous_images(network: nn.Module) -> Iterator[None]:
    """On Apple's GPUs the backward pass fails for images whose channels lie last, as tiles' do."""

    def reorder(part: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(each.contiguous() for each in inputs)

    with ExitStack() as hooks:
        for part in network.modules():
            if isinstance(part, nn.Conv2d):
                hooks.enter_context(part.register_forward_pre_hook(reorder))
        yield


def _optimiser(part: nn.Module, schedule: Schedule, place: torch.device) -> torch.optim.Optimizer:
    weights = [weight for weight in part.parameters() if weight.requires_grad]
    shared: dict[str, Any] = {"weight_decay": schedule.decay, "fused": place.type != "mps"}
    if schedule.optimiser == "sgd":
        return torch.optim.SGD(weights, schedule.rate, schedule.momentum, **shared)
    kind = torch.optim.Adam if schedule.optimiser == "adam" else torch.optim.AdamW
    return kind(weights, schedule.rate, (schedule.momentum, 0.999), **shared)


def _descend(
    loss: Tensor, optimiser: torch.optim.Optimizer, rate: float, clip: float | None
) -> None:
    (group,) = optimiser.param_groups
    group["lr"] = rate
    for weight in group["params"]:
        weight.grad = None
    loss.backward(inputs=group["params"])
    if clip is not None:
        nn.utils.clip_grad_norm_(group["params"], clip)
    optimiser.step()


def _set_training(network: nn.Module) -> None:
    network.train()
    for part in network.modules():
        if {weight.requires_grad for weight in part.parameters()} == {False}:
            part.eval()


def _mean(values: list[Tensor], label: str) -> float:
    mean = torch.stack(values).float().mean().item()
    if not math.isfinite(mean):
        raise PylorusError(f"{label} diverged: the loss is {mean}. Set a lower 'rate' in --config.")
    return mean
