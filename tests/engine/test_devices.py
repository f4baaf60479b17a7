"""No GPU is used: torch's answers about one are mocked."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pylorus.core import progress
from pylorus.core.errors import PylorusError
from pylorus.engine import devices
from pylorus.engine.devices import choose_device, gpu_memory, gpus_to_share
from pylorus.engine.runtime import Network, Runner
from pylorus.learn.loop import training as loop
from pylorus.learn.loop.schedule import Schedule

V100 = SimpleNamespace(name="Tesla V100", major=7, minor=0, total_memory=16 << 30)
RTX_4090 = SimpleNamespace(name="RTX 4090", major=8, minor=9, total_memory=24 << 30)


@pytest.fixture
def install(monkeypatch):
    def cards(*present, builds="sm_75 sm_80 sm_86 sm_90 compute_90", complaint=None):
        def is_available():
            if complaint:
                warnings.warn(complaint, stacklevel=1)
            return bool(present)

        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(present))
        monkeypatch.setattr(torch.cuda, "get_device_properties", present.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", builds.split)
        devices._cuda_gpus.cache_clear()

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(progress, "_said", set())
    yield cards
    devices._cuda_gpus.cache_clear()


def test_a_gpu_that_torch_has_no_code_for_is_passed_over(install, capsys):
    install(V100)
    assert choose_device() == choose_device() == "cpu"
    assert capsys.readouterr().err.count("no code for the GPU Tesla V100") == 1
    with pytest.raises(PylorusError, match="no code for the GPU Tesla V100"):
        choose_device("cuda")
    install(V100, RTX_4090)
    assert (choose_device(), gpus_to_share("auto"), gpu_memory("auto")) == (
        "cuda:1",
        ["1"],
        24 << 30,
    )
    for builds in ("sm_70 sm_80", "sm_50 compute_60", "gfx90a"):
        install(V100, RTX_4090, builds=builds)
        assert (choose_device(), gpus_to_share("auto")) == ("cuda", ["0", "1"])


def test_an_old_driver_is_named(install, capsys):
    install(complaint="CUDA initialization: The NVIDIA driver on your system is too old. Please")
    assert choose_device() == "cpu"
    said = capsys.readouterr().err
    assert "is too old). Update its driver" in said and "The CPU is used instead" in said


class Probe(torch.nn.Conv2d):
    def __init__(self):
        super().__init__(3, 2, 3)
        self.seen = set()

    def forward(self, tiles):
        self.seen.add((torch.backends.cudnn.allow_tf32, tiles.is_contiguous()))
        return super().forward(tiles)


def fit(network, loss, **options):
    batch = (np.zeros((2, 3, 4, 4), np.float32),)
    loop.fit_network(network, lambda rng: [batch], loss, Schedule(epochs=1), steps=1, **options)


def test_float32_is_not_rounded_to_tf32():
    probe, exact = Probe(), {"device": "cpu", "precision": "float32"}
    list(Runner(Network(lambda: probe), exact, eager=True).map([np.zeros((4, 4, 3), np.uint8)]))
    fit(probe, lambda network, tiles: network(tiles).sum(), **exact)
    assert {allows_tf32 for allows_tf32, _ in probe.seen} == {False}
    assert torch.backends.cudnn.allow_tf32


def test_for_apples_gpus_images_are_put_channels_first():
    with loop._contiguous_images(probe := Probe()):
        probe(torch.zeros(2, 4, 4, 3).permute(0, 3, 1, 2))
    assert probe.seen == {(True, True)} and not probe._forward_pre_hooks


@pytest.mark.parametrize(
    ("message", "raised"),
    [("CUDA out of memory. Tried to allocate 2 GiB", PylorusError), ("a bug", RuntimeError)],
)
def test_a_gpus_fault_in_training_is_explained_and_a_bug_is_not(message, raised):
    def loss(network, tiles):
        raise RuntimeError(message)

    with pytest.raises(raised, match=message):
        fit(Probe(), loss, device="cpu")
