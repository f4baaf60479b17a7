"""A batch's function, packed once for every process that will run it."""

import errno
import pickle
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from pylorus.core.cache import cache_root
from pylorus.core.errors import DeviceError, InputError, PylorusError
from pylorus.core.scratch import is_storage_fault, unwritable
from pylorus.engine.devices import explaining_gpu_faults

WORKER_MEMORY = 2 << 30
_NETWORK_DRIVE_LOST = (
    errno.ESTALE,
    errno.ENOTCONN,
    errno.EHOSTDOWN,
    errno.EHOSTUNREACH,
    errno.ENETDOWN,
    errno.ENETUNREACH,
    errno.ETIMEDOUT,
)


@dataclass(frozen=True)
class Failure:
    """An outcome that is not a result."""

    reason: str
    stops_batch: bool = False


class GpuFailure(Failure):
    """It stops the batch only if no other GPU can do the work."""


@dataclass(frozen=True)
class Parcel:
    work: bytes = field(repr=False)
    #: As in `--device`, for work that runs a network.
    device: str
    #: Seconds without progress after which a job counts as hung. None for no limit.
    patience: float | None
    #: What the work takes in each worker, in bytes.
    memory: int = WORKER_MEMORY
    #: Relative paths and cached work must mean the same to every worker.
    folder: Path = field(default_factory=Path.cwd)
    cache: Path = field(default_factory=cache_root)
    token: str = field(default_factory=secrets.token_hex)


def attempt(work: Callable[[Any], Any], item: bytes) -> bytes:
    """As `outcome_of`, from a pickle to a pickle."""
    packed = outcome_of(lambda item: cloudpickle.dumps(work(pickle.loads(item))), item)
    return packed if isinstance(packed, bytes) else pickle.dumps(packed)


def is_gpu_failure(packed: bytes) -> bool:
    """The name is looked for first, since a result may be slow to unpack."""
    return GpuFailure.__name__.encode() in packed and isinstance(pickle.loads(packed), GpuFailure)


def outcome_of(work: Callable[[Any], Any], item: Any) -> Any:
    """The result, or a `Failure`."""
    try:
        with explaining_gpu_faults():
            return work(item)
    except Exception as error:
        failure = _failure(error)
        return failure if failure.stops_batch else _lost_drive(error) or failure


def _failure(error: Exception) -> Failure:
    if isinstance(error, DeviceError):
        return GpuFailure(str(error), stops_batch=True)
    if isinstance(error, PylorusError):
        return Failure(str(error), stops_batch=not isinstance(error, InputError))
    if isinstance(error, MemoryError):
        return Failure("It needs more memory than there is. If it is not huge, it is damaged.")
    if isinstance(error, OSError) and is_storage_fault(error):
        place = error.filename or "the output folder or the cache"
        return Failure(str(unwritable(place, error)), stops_batch=True)
    return Failure(f"Could not be processed ({type(error).__name__}: {error}).")


def _lost_drive(error: BaseException | None) -> Failure | None:
    """A reader may have taken it for damage, so the errors behind this one are looked at too."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in _NETWORK_DRIVE_LOST:
            reason = (
                f"A network drive stopped answering ({error}). No input is at fault, and finished "
                "work is kept. Run the command again when the drive is back."
            )
            return Failure(reason, stops_batch=True)
        error = error.__context__
    return None
