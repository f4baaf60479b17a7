"""Work that goes wrong as decoders do. It is a module of its own so that workers can import it."""

import ctypes
import errno
import os
import re
import time
from pathlib import Path

from pylorus.core.errors import InputError, PylorusError
from pylorus.core.progress import note, pulse, unhurried


def behave(how):
    if how == "bad":
        raise InputError("It is bad.")
    if how == "fatal":
        raise PylorusError("Nothing can go on.")
    if how == "bug":
        return 1 / 0
    if how == "full":
        raise OSError(errno.ENOSPC, "No space left on device", "/data/out")
    if how == "unmounted":
        try:
            raise OSError(errno.ESTALE, "Stale file handle")
        except OSError:
            raise InputError("It is damaged.") from None
    if how == "huge":
        return bytearray(1 << 60)
    if how == "crash":
        ctypes.string_at(0)
    if how == "hang":
        re.match("(a+)+b", "a" * 99)  # spins in C, holding Python's lock
    if how == "slow":
        for _ in range(25):
            time.sleep(0.1)
            pulse()
        with unhurried():
            time.sleep(2.5)
    if how == "noisy":
        os.write(1, b"a library's chatter")
        note("A word from the worker.")
    if isinstance(how, Path) and not how.exists():
        how.touch()
        os._exit(9)
    if isinstance(how, tuple) and not how[0].exists():  # as at a SLURM job's time limit
        how[0].touch()
        os.kill(os.getppid(), 9)
    return os.getpid()


class Sized:
    def __init__(self, size):
        self.size = size

    def stored_bytes(self):
        return self.size


def started(item):
    return time.perf_counter_ns()


def allotment(item):
    time.sleep(0.2)
    return os.environ["OMP_NUM_THREADS"], os.environ.get("CUDA_VISIBLE_DEVICES")


def on_gpu(broken):
    """As CUDA does: after one fault, the process fails every later call."""
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES")
    is_fault = not broken.exists() if isinstance(broken, Path) else gpu in broken
    if is_fault or "POISONED" in os.environ:
        os.environ["POISONED"] = "1"
        if isinstance(broken, Path):
            broken.touch()
        raise RuntimeError("CUDA error: unspecified launch failure\nand five lines of advice")
    return gpu
