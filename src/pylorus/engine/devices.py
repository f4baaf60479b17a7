"""Choosing the device, without importing torch on a machine that plainly has no GPU."""

import ctypes
import os
import platform
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pylorus.core.errors import DeviceError, PylorusError, unknown
from pylorus.core.progress import note

_INSTALL = "Install a build of torch that suits it, from https://pytorch.org/get-started/locally/"
# torch raises a plain RuntimeError for most of a GPU's faults, so only the words tell them apart.
_GPU_FAULT = re.compile(
    r"CUDA \w|cuDNN \w|(CUDNN|CUBLAS)_STATUS|NVML_|NVIDIA driver|HIP (error|out of)|MPS backend"
)


class Gpus(NamedTuple):
    memory: dict[int, int]  # in bytes, by the number of each one that torch can use
    problem: str = ""  # with any that it cannot


def choose_device(wanted: str = "auto") -> str:
    """Resolve `--device` to "cpu", "mps", "cuda" or "cuda:N"."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", wanted):
        raise unknown("device", wanted, ["auto", "cpu", "cuda", "cuda:0", "mps"])
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    gpus = _cuda_gpus()
    present = [f"cuda:{index}" for index in gpus.memory]
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if wanted == "auto" or (wanted == "cuda" and gpus.memory):
        if gpus.problem:
            instead = "The other GPUs are used." if gpus.memory else "The CPU is used instead."
            note(f"{gpus.problem} {instead}", once=True)
        return "cuda" if 0 in gpus.memory else present[0]
    if wanted not in present:
        refusal = f"torch finds no device '{wanted}'. It can use: {', '.join(present)}."
        raise PylorusError(f"{refusal} {gpus.problem}".strip())
    return wanted


def gpus_to_share(wanted: str) -> list[str]:
    """The values of CUDA_VISIBLE_DEVICES to deal among workers. Empty unless any GPU will do."""
    if wanted not in ("auto", "cuda") or not choose_device(wanted).startswith("cuda"):
        return []
    allotted = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [allotted.split(",")[n] if allotted else str(n) for n in _cuda_gpus().memory]


def gpu_count(wanted: str) -> int:
    return len(gpus_to_share(wanted)) or int(choose_device(wanted) != "cpu")


def gpu_memory(wanted: str) -> int | None:
    """In bytes, of the smallest GPU that would be used. None if it has no memory of its own."""
    if not choose_device(wanted).startswith("cuda"):
        return None
    memory, number = _cuda_gpus().memory, wanted.partition(":")[2]
    return memory[int(number)] if number else min(memory.values())


@contextmanager
def explaining_gpu_faults() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not _GPU_FAULT.search(cause := str(error).strip().partition("\n")[0]):
            raise
        raise DeviceError(
            f"A GPU of {platform.node()} failed ({cause[:200]}). No input is at fault, and finished "
            "work is kept. Run the command again, on another GPU (--device cuda:N) or with "
            "--device cpu."
        ) from error


@contextmanager
def true_float32(is_wanted: bool = True) -> Iterator[None]:
    """Unless told not to, NVIDIA's GPUs round float32 to ten bits (TF32) in convolutions."""
    import torch

    libraries: list[Any] = [torch.backends.cudnn, torch.backends.cuda.matmul] if is_wanted else []
    with ExitStack() as restore:
        for library in libraries:
            restore.callback(setattr, library, "allow_tf32", library.allow_tf32)
            library.allow_tf32 = False
        yield


@cache
def _cuda_gpus() -> Gpus:
    import torch

    with (
        warnings.catch_warnings(record=True, action="always") as complaints,
        explaining_gpu_faults(),
    ):
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        cards = [torch.cuda.get_device_properties(index) for index in range(count)]
    usable = {n: card.total_memory for n, card in enumerate(cards) if _has_kernels_for(card)}
    if unsupported := [card.name for n, card in enumerate(cards) if n not in usable]:
        return Gpus(
            usable, f"This build of torch has no code for the GPU {unsupported[0]}. {_INSTALL}."
        )
    if complaints and not cards:
        cause = re.split(r"\.\s", str(complaints[0].message))[0]
        problem = f"torch cannot use this machine's GPU ({cause}). Update its driver."
        return Gpus({}, f"{problem} {_INSTALL}, if you cannot.")
    if _may_have_gpu() and sys.platform != "darwin" and not torch.backends.cuda.is_built():
        return Gpus(
            {}, f"This machine has a GPU's driver, but this torch is for CPUs only. {_INSTALL}."
        )
    return Gpus(usable)


def _has_kernels_for(card: Any) -> bool:
    """Compiled code (`sm_80`) runs within its own generation, and `compute_80` on any later one."""
    import torch

    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not builds or any(  # AMD's builds are named otherwise.
        (int(major), int(minor)) <= (card.major, card.minor)
        and (kind == "compute" or int(major) == card.major)
        for kind, major, minor in builds
    )


@cache
def _may_have_gpu() -> bool:
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's driver, which torch also calls "cuda"
    return True
