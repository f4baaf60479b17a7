"""One function over many items."""

import os
import pickle
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import cloudpickle

from pylorus.core.errors import PylorusError
from pylorus.core.progress import progress
from pylorus.core.result import Exclusion
from pylorus.engine.jobs import local, workers
from pylorus.engine.jobs.parcel import WORKER_MEMORY, Failure, Parcel, outcome_of
from pylorus.engine.jobs.placement import placement

_PATIENCE_S = 600


def run_jobs[Item, Returned](
    work: Callable[[Item], Returned],
    items: Mapping[str, Item],
    label: str,
    unit: str = "inputs",
    *,
    network: bool = False,
    memory: int = 0,
    here: bool = False,
) -> tuple[dict[str, Returned], list[Exclusion]]:
    """Apply `work` to each item, by id. Gives the results, in order, and the failures.

    `work` runs in other processes, on copies: it may write files, but changes to objects are lost
    unless it is kept `here`. Work that runs a `network` is spread over the GPUs; `memory` is what
    its model takes in each worker. Only a `PylorusError` that is not about one input, or a full
    disk, stops the batch.
    """
    if not items:
        return {}, []
    with progress(label, len(items), unit) as advance:
        if here:
            outcomes = {}
            for name, item in items.items():
                outcomes[name] = _unless_fatal(outcome_of(work, item))
                advance(1)
        else:
            patience = _whole_number("PYLORUS_PATIENCE", _PATIENCE_S)
            device = placement().device if network else "cpu"
            parcel = Parcel(cloudpickle.dumps(work), device, patience, WORKER_MEMORY + memory)
            outcomes = _spread(parcel, items, advance)
    results = {name: outcomes[name] for name in items if not isinstance(outcomes[name], Failure)}
    return results, [
        Exclusion(name, outcomes[name].reason) for name in items if name not in results
    ]


def run_folds[Item, Returned](
    work: Callable[[Item], Returned], items: Mapping[str, Item], advance: Callable[[float], None]
) -> list[Returned]:
    """Jobs of which none may fail, and which leave this process only for a cluster."""
    if not placement().cluster:
        results = []
        for item in items.values():
            results.append(work(item))
            advance(1)
        return results
    parcel = Parcel(cloudpickle.dumps(work), placement().device, patience=None)
    outcomes = _spread(parcel, items, advance, all_or_none=True)
    return [outcomes[name] for name in items]


def _spread(
    parcel: Parcel,
    items: Mapping[str, Any],
    advance: Callable[[float], None],
    all_or_none: bool = False,
) -> dict[str, Any]:
    sizes = {name: _stored_bytes(item) for name, item in items.items()}
    largest_first = sorted(items, key=lambda name: -sizes[name])
    tasks = ((name, cloudpickle.dumps(items[name])) for name in largest_first)
    places = _whole_number("PYLORUS_WORKERS", None)
    if cluster := placement().cluster:
        finished = cluster.run(parcel, tasks)
    elif places == 0:
        finished = local.run_here(parcel, tasks)
    else:
        places = places or local.count_workers(list(sizes.values()), parcel.device, parcel.memory)
        finished = local.run_in_workers(parcel, tasks, min(places, len(items)))
    outcomes = {}
    try:
        with closing(finished):
            for name, packed in finished:
                outcomes[name] = outcome = _unless_fatal(pickle.loads(packed))
                if all_or_none and isinstance(outcome, Failure):
                    raise PylorusError(f"{name} failed. {outcome.reason}")
                advance(1)
    finally:
        workers.stop(parcel)
    return outcomes


def _unless_fatal(outcome: Any) -> Any:
    if isinstance(outcome, Failure) and outcome.stops_batch:
        raise PylorusError(outcome.reason)
    return outcome


def _stored_bytes(item: Any) -> int:
    """Of an input, or of a tuple that starts with one. Other items count as equal."""
    first = item[0] if isinstance(item, tuple) and item else item
    return first.stored_bytes() if hasattr(first, "stored_bytes") else 1


def _whole_number(variable: str, default: int | None) -> int | None:
    if (value := os.environ.get(variable, "")) and not value.isdecimal():
        raise PylorusError(f"{variable} must be a whole number, not '{value}'.")
    return int(value) if value else default
