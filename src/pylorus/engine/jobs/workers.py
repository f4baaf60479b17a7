"""Worker processes, in which a decoder may crash or hang and cost only its own input.

They are plain subprocesses because `multiprocessing` runs the user's script again, and because
a pool cannot say which job killed it.
"""

import atexit
import os
import pickle
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired
from threading import Condition
from time import monotonic

from pylorus.core.errors import PylorusError
from pylorus.core.progress import Bar, mirrored_bars, note
from pylorus.engine.cores import allotted_cores
from pylorus.engine.devices import gpus_to_share
from pylorus.engine.jobs.parcel import Failure, Parcel, is_gpu_failure

# Ctrl-C is for the parent, which then ends its workers.
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[2:];"
    "from pylorus.engine.jobs.serve import serve; serve(int(sys.argv[1]))"
)
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
_DYING_S = 5
_ATTEMPTS = 2  # A worker may die through no fault of its input.


class _Worker:
    def __init__(self, folder: Path, variables: dict[str, str]) -> None:
        self.setting = folder, variables
        self.loaded = ""  # the token of its last parcel
        self.heard = monotonic()
        command = [sys.executable, "-P", "-c", _START, str(os.getpid())]
        command += [str(Path(entry).absolute()) for entry in sys.path]
        self.process = Popen(
            command, stdin=PIPE, stdout=PIPE, cwd=folder, env=os.environ | variables
        )

    def run(self, parcel: Parcel, item: bytes) -> bytes | None:
        """None if the process died."""
        requests, replies = self.process.stdin, self.process.stdout
        assert requests and replies
        packed = None if self.loaded == parcel.token else parcel.work
        self.loaded = parcel.token
        with suppress(OSError, EOFError, pickle.UnpicklingError), mirrored_bars() as show:
            self.heard = monotonic()
            pickle.dump((packed, parcel.patience, item), requests)
            requests.flush()
            while not isinstance(message := pickle.load(replies), bytes):
                self.heard = monotonic()
                if isinstance(message, str):
                    note(message)
                elif isinstance(message, Bar):
                    show(message)
            return message
        return None

    def cause_of_death(self, patience: float | None) -> str:
        silence = monotonic() - self.heard
        with suppress(TimeoutExpired):
            self.process.wait(_DYING_S)
        self.end()
        status = self.process.returncode or 0
        if patience and status == 1 and silence >= 0.9 * patience:
            return (
                f"Reading it hung twice, with no progress for {patience:g} s. Copy the file again, "
                "or on slow storage raise PYLORUS_PATIENCE."
            )
        name = signal.Signals(-status).name if status < 0 else f"status {status:#x}"
        if name == "SIGKILL":
            return "Its worker was killed twice, most likely for lack of memory."
        return f"Reading it crashed twice ({name}). The file is probably damaged: copy it again."

    def end(self) -> None:
        self.process.kill()
        with suppress(TimeoutExpired):  # It may be waiting on a dead network drive.
            self.process.wait(_DYING_S)

    def close(self) -> None:
        self.end()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with suppress(OSError):
                pipe.close()


_lock = Condition()
_workers: dict[int, _Worker] = {}  # by place; kept between batches, so that imports are paid once
_busy: dict[int, str] = {}  # each place's parcel
_stopped: set[str] = set()
_failed_gpus: dict[str, set[str]] = {}  # by parcel


def run_isolated(parcel: Parcel, places: int, item: bytes, cores: int | None = None) -> bytes:
    """As `attempt`, in one of the `places` workers that share the `cores` and the GPUs."""
    gpus, cores = gpus_to_share(parcel.device), cores or allotted_cores()
    variables = dict.fromkeys(_THREADS, str(-(-cores // places)))
    variables |= {"PYLORUS_CACHE": str(parcel.cache), "PYLORUS_WORKERS": "0"}
    while True:
        with _free_place(parcel, places, gpus) as (place, gpu):
            own = {"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}
            outcome = _run_at(place, parcel, variables | own, item)
            if not is_gpu_failure(outcome) or not _leave_out(gpu, gpus, parcel):
                return outcome


def _run_at(place: int, parcel: Parcel, variables: dict[str, str], item: bytes) -> bytes:
    for _ in range(_ATTEMPTS):
        worker = _ready_worker(place, parcel, variables)
        if (answer := worker.run(parcel, item)) is None:
            outcome = pickle.dumps(Failure(worker.cause_of_death(parcel.patience)))
        elif is_gpu_failure(outcome := answer):
            worker.end()  # After one fault, CUDA fails every later call of the same process.
        else:
            break
    return outcome


def _leave_out(gpu: str, gpus: list[str], parcel: Parcel) -> bool:
    """Use this GPU no more in this batch. False if it is the last."""
    with _lock:
        failed = _failed_gpus.setdefault(parcel.token, set())
        if not set(gpus) - failed - {gpu}:
            return False
        if gpu not in failed:
            note(f"GPU {gpu} failed twice, so its inputs go to the other GPUs.")
        failed.add(gpu)
        return True


def stop(parcel: Parcel) -> None:
    """End this process's workers that are still busy with a batch."""
    with _lock:
        _stopped.add(parcel.token)
        for place, token in _busy.items():
            if token == parcel.token and place in _workers:
                _workers[place].end()


@atexit.register
def close_workers() -> None:
    while _workers:
        _workers.popitem()[1].close()


@contextmanager
def _free_place(parcel: Parcel, places: int, gpus: list[str]) -> Iterator[tuple[int, str]]:
    """Each place keeps to one GPU, so that none is given more workers than fit on it."""
    gpu_at = dict(zip(range(max(places, len(gpus))), cycle(gpus or [""])))

    def free() -> list[int]:
        failed = _failed_gpus.get(parcel.token, ())
        return [place for place, gpu in gpu_at.items() if place not in _busy and gpu not in failed]

    with _lock:
        _lock.wait_for(lambda: len(_busy) < places and free())
        place = free()[0]
        _busy[place] = parcel.token
    try:
        yield place, gpu_at[place]
    finally:
        with _lock:
            del _busy[place]
            _lock.notify_all()


def _ready_worker(place: int, parcel: Parcel, variables: dict[str, str]) -> _Worker:
    with _lock:
        if parcel.token in _stopped:
            raise PylorusError("The batch was stopped.")
        if worker := _workers.get(place):
            if worker.setting == (parcel.folder, variables) and worker.process.poll() is None:
                return worker
            worker.close()
        _workers[place] = _Worker(parcel.folder, variables)
        return _workers[place]
