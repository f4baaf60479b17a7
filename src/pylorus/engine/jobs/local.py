"""A batch on this machine, with no service."""

import pickle
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import islice

from pylorus.engine.cores import allotted_cores, allotted_memory
from pylorus.engine.devices import gpu_count, gpu_memory
from pylorus.engine.jobs.parcel import WORKER_MEMORY, Parcel, attempt
from pylorus.engine.jobs.workers import run_isolated

PackedItems = Iterable[tuple[str, bytes]]
Outcomes = Generator[tuple[str, bytes]]

_WORKERS_PER_GPU = 2  # One finds tissue while the other keeps the GPU busy.
_BATCH_MEMORY = 1 << 30


def count_workers(sizes: Sequence[int], device: str, memory: int = WORKER_MEMORY) -> int:
    """As many as fit and can be kept evenly busy. The fewer there are, the more cores each has."""
    even = max(sum(sizes) // (2 * max(1, *sizes)), min(gpu_count(device), len(sizes)))
    return max(1, min(even, allotted_cores(), workers_that_fit(device, memory)))


def workers_that_fit(device: str, memory: int, share: float = 1) -> int:
    """In this `share` of the machine's memory and of its GPUs'. May be 0."""
    fitting = allotted_memory() // memory
    if gpus := gpu_count(device):
        room = gpu_memory(device)
        is_small = room is not None and room < _WORKERS_PER_GPU * (memory + _BATCH_MEMORY)
        fitting = min(fitting, gpus * (1 if is_small else _WORKERS_PER_GPU))
    return int(fitting * share)


def run_in_workers(parcel: Parcel, tasks: PackedItems, places: int) -> Outcomes:
    waiting = iter(tasks)
    running: dict[Future[bytes], str] = {}
    pool = ThreadPoolExecutor(places, "jobs")
    try:
        while True:
            for name, item in islice(waiting, 2 * places - len(running)):
                running[pool.submit(copy_context().run, run_isolated, parcel, places, item)] = name
            if not running:
                return
            # With a time limit, since Windows hears no Ctrl-C in an endless wait.
            for future in wait(running, 1, FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_here(parcel: Parcel, tasks: PackedItems) -> Outcomes:
    """On copies, as in a worker, so that where a job runs cannot change what it does."""
    work = pickle.loads(parcel.work)
    return ((name, attempt(work, item)) for name, item in tasks)
