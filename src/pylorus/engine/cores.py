"""How much of this machine the process may use."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import psutil

_CONTAINER = Path("/sys/fs/cgroup")


def allotted_cores(variables: Sequence[str] = ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS")) -> int:
    """The machine's cores, less those that a scheduler, a container or the user withholds."""
    limits = [os.cpu_count() or 1, *_numbers(*variables)]
    if hasattr(psutil.Process, "cpu_affinity"):  # macOS has none
        limits.append(len(psutil.Process().cpu_affinity()))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        if quota := _container_limit(*files):
            limits.append(math.ceil(quota[0] / quota[1]))
    return max(1, min(limits))


def allotted_memory() -> int:
    """In bytes, of what is now free."""
    return min(psutil.virtual_memory().available, installed_memory())


def installed_memory() -> int:
    """In bytes, less what a scheduler or a container withholds."""
    limits = [psutil.virtual_memory().total]
    limits += [mb << 20 for mb in _numbers("SLURM_MEM_PER_NODE")]
    limits += [allotted_cores() * mb << 20 for mb in _numbers("SLURM_MEM_PER_CPU")]
    limits += _container_limit("memory.max") + _container_limit("memory/memory.limit_in_bytes")
    return min(limits)


def _numbers(*variables: str) -> list[int]:
    values = (os.environ.get(name, "") for name in variables)
    return [int(value) for value in values if value.isdecimal() and int(value)]


def _container_limit(*files: str) -> list[int]:
    """The numbers in these files of cgroups 2 or 1. Empty where there is no limit."""
    paths = [_CONTAINER / name for name in files]
    words = " ".join(path.read_text() for path in paths if path.exists()).split()
    return [int(word) for word in words] if all(map(str.isdecimal, words)) else []
