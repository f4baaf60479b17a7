"""A batch on Dask. Each task hands its input to a worker process, as a local batch does."""

import hashlib
import logging
import math
import os
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, as_completed, get_client, get_worker
from distributed.comm import get_address_host

from pylorus.core.cache import cache_folder
from pylorus.core.errors import PylorusError, unknown
from pylorus.core.scratch import scratch_folder
from pylorus.engine.cores import allotted_cores
from pylorus.engine.jobs.local import Outcomes, PackedItems, count_workers, workers_that_fit
from pylorus.engine.jobs.parcel import Failure, Parcel
from pylorus.engine.jobs.slurm import NO_DASHBOARD, SlurmSettings, start_slurm
from pylorus.engine.jobs.workers import run_isolated

_MANY = [1] * 10_000
_measuring = Lock()


class Cluster:
    """Started by the first batch, so that a wrong table is refused before any job is queued."""

    def __init__(self, where: str, slurm: Any, device: str, stack: ExitStack) -> None:
        if where not in ("local", "slurm") and ":" not in str(where):
            raise unknown("cluster", str(where), ["local", "slurm", "tcp://HOST:PORT"])
        self._where, self._device, self._stack = where, device, stack
        self._slurm = SlurmSettings.given(slurm)

    def run(self, parcel: Parcel, tasks: PackedItems) -> Outcomes:
        client = self._client
        with _shared(parcel) as reference:
            names = {
                client.submit(_task, *reference, item, priority=-rank, pure=False): name
                for rank, (name, item) in enumerate(tasks)
            }
            try:
                for future in as_completed(names, loop=client.loop):
                    yield names.pop(future), _result(future)
            finally:
                if names and client.status == "running":
                    client.cancel(list(names))

    @cached_property
    def _client(self) -> Any:
        enter = self._stack.enter_context
        # Pylorus's own workers take the crashes, so a lost Dask worker is seldom a task's fault.
        enter(dask.config.set({"distributed.scheduler.allowed-failures": 10}))
        if self._where == "slurm":
            private = enter(scratch_folder(cache_folder("jobs")))
            return enter(Client(enter(start_slurm(self._slurm, private)), set_as_default=False))
        if self._where == "local":
            return enter(Client(enter(_local_cluster(self._device)), set_as_default=False))
        try:
            return enter(Client(self._where, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            raise PylorusError(f"No Dask scheduler answers at {self._where}: {error}") from None


def _local_cluster(device: str) -> Any:
    """With keys, because other people on this machine can reach its loopback too."""
    return LocalCluster(
        n_workers=1,
        threads_per_worker=count_workers(_MANY, device),
        processes=False,
        host="127.0.0.1",
        protocol="tls://",
        security=True,
        dashboard_address=NO_DASHBOARD,
        scheduler_kwargs={"dashboard": False},
        worker_dashboard_address=None,
        memory_limit=None,
        silence_logs=logging.ERROR,
    )


@contextmanager
def _shared(parcel: Parcel) -> Iterator[tuple[str, str]]:
    """Through the cache, which every worker must see anyway, and which outlives any of them."""
    with scratch_folder(cache_folder("jobs")) as folder:
        (path := folder / "parcel").write_bytes(packed := pickle.dumps(parcel))
        yield str(path), hashlib.sha256(packed).hexdigest()


def _task(path: str, digest: str, item: bytes) -> bytes:
    parcel = _parcel(Path(path), digest)
    with _measuring:
        places, cores = _allotment(parcel)
    return run_isolated(parcel, places, item, cores)


@lru_cache(maxsize=1)
def _allotment(parcel: Parcel) -> tuple[int, int]:
    """How many inputs this Dask worker has room for at once, and on how many cores."""
    worker = get_worker()
    threads, cores, share = worker.state.nthreads, allotted_cores(), 1.0
    # Dask's nanny sets this in each worker that it starts, and may start several on one machine.
    if worker.nanny and os.environ.get("OMP_NUM_THREADS") == "1":
        everyone, host = get_client().nthreads().items(), get_address_host(worker.address)
        share = threads / sum(n for address, n in everyone if get_address_host(address) == host)
        cores = math.ceil(share * allotted_cores(["SLURM_CPUS_PER_TASK"]))
    return max(1, min(threads, workers_that_fit(parcel.device, parcel.memory, share))), cores


@lru_cache(maxsize=1)
def _parcel(path: Path, digest: str) -> Parcel:
    packed = path.read_bytes() if path.exists() else b""
    if hashlib.sha256(packed).hexdigest() != digest:
        raise PylorusError(
            f"The workers cannot see {path.parents[2]}. Set PYLORUS_CACHE to shared storage."
        )
    parcel = pickle.loads(packed)
    if not parcel.folder.is_dir():
        raise PylorusError(f"The workers cannot see {parcel.folder}. Work on shared storage.")
    return parcel


def _result(future: Any) -> bytes:
    try:
        return future.result()
    except KilledWorker as error:
        reason = (
            f"{error.allowed_failures + 1} Dask workers died on it: give them more memory or time."
        )
        return pickle.dumps(Failure(reason))
    except PylorusError:
        raise
    except Exception as error:
        raise PylorusError(
            f"The Dask cluster failed ({type(error).__name__}: {error}). Finished results are kept."
        ) from None
