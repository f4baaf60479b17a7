import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pylorus.core.errors import PylorusError
from pylorus.engine.runtime import Network, Runner
from pylorus.engine.runtime.agreement import (
    centred_cosines,
    fastest_faithful_precision,
    probe_tiles,
)
from pylorus.engine.runtime.openvino_backend import OpenVinoBackend
from pylorus.engine.runtime.quiet_openvino import import_openvino
from pylorus.engine.runtime.rounding import round_weights
from pylorus.engine.runtime.torch_backend import TorchBackend

SHAPE = (32, 32, 3)
EXACT = {"device": "cpu", "precision": "float32"}
MEAN, STD = (0.7, 0.5, 0.6), (0.2, 0.3, 0.1)
TILES = list(np.random.default_rng(0).integers(0, 256, (21, *SHAPE), np.uint8))


class MapAndVector(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.convolution = torch.nn.Conv2d(3, 4, 3)

    def forward(self, tiles):
        dense = self.convolution(tiles)
        return dense, dense.amax((2, 3))


def by_hand(tile):
    scaled = torch.tensor((tile / 255 - MEAN) / STD).float().permute(2, 0, 1)
    return [output[0].detach().numpy() for output in MapAndVector()(scaled[None])]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYLORUS_CACHE", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("eager", [False, True])
def test_outputs_match_torch_in_order_across_shapes_and_leave_no_cache(eager, cache):
    tiles = [*TILES, TILES[0][:20], TILES[1]]
    runner = Runner(Network(MapAndVector, MEAN, STD), EXACT, eager=eager)
    for tile, outputs in zip(tiles, runner.map_outputs(tiles), strict=True):
        for output, expected in zip(outputs, by_hand(tile), strict=True):
            np.testing.assert_allclose(output, expected, atol=1e-4)
    assert not list(cache.rglob("*.*"))


def test_a_stream_is_read_only_a_little_ahead_and_keeps_its_tiles():
    stream = (SimpleNamespace(index=n, pixels=TILES[n % 21]) for n in range(100_000))
    pairs = Runner(Network(MapAndVector, MEAN, STD), EXACT).map_tiles(stream)
    for index, (tile, output) in zip(range(30), pairs, strict=False):
        assert tile.index == index
        np.testing.assert_allclose(output, by_hand(tile.pixels)[0], atol=1e-4)
    assert next(stream).index < 1000


def test_a_cached_network_is_not_built_again_unless_its_file_is_damaged(cache):
    built = []

    def first_output():
        network = Network(lambda: built.append(1) or MapAndVector(), MEAN, STD, key="k")
        return next(Runner(network, EXACT).map(TILES))

    first = first_output()
    assert (first_output() == first).all() and len(built) == 1
    next(cache.rglob("*.xml")).write_text("<net")
    assert (first_output() == first).all() and len(built) == 2
    weights = next(cache.rglob("*.bin"))
    weights.write_bytes(bytes(200) + weights.read_bytes()[200:])
    assert (first_output() == first).all() and len(built) == 3


def test_what_openvino_cannot_convert_runs_in_torch(capsys):
    class Unusual(torch.nn.Module):
        def forward(self, tiles):
            return torch.special.bessel_j0(tiles * 0).mean((2, 3))

    assert next(Runner(Network(Unusual), EXACT).map(TILES)).tolist() == [1, 1, 1]
    assert "runs in torch" in capsys.readouterr().err


def test_the_batch_is_halved_until_it_fits():
    class Greedy(MapAndVector):
        room = 3

        def forward(self, tiles):
            if len(tiles) > self.room:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return super().forward(tiles)

    backend = TorchBackend(Network(Greedy, MEAN, STD), SHAPE, "cpu")
    vectors = [outputs[1] for outputs in backend.run(TILES, "float32")]
    np.testing.assert_allclose(vectors, [by_hand(tile)[1] for tile in TILES], atol=1e-4)
    Greedy.room = 0
    with pytest.raises(PylorusError, match="Not even one tile"):
        list(backend.run(TILES, "float32"))


@pytest.mark.parametrize(
    ("errors", "chosen"),
    [((0.01, 0.01), "fast"), ((0.5, 0.01), "slower"), ((np.nan, 0.5), "float32")],
)
def test_reduced_precision_must_agree_beyond_the_shared_mean(errors, chosen):
    random = np.random.default_rng(0)
    features = 1000 + random.normal(size=(24, 64))  # plain cosines would all exceed 0.9999
    error = {"float32": 0, "fast": errors[0], "slower": errors[1]}

    def run(tiles, precision):
        if precision == "unsupported":
            raise RuntimeError("no such kernel")
        return [(row,) for row in features + error[precision] * random.normal(size=features.shape)]

    backend = SimpleNamespace(reduced=["fast", "unsupported", "slower"], run=run)
    assert fastest_faithful_precision(backend, SHAPE) == chosen


@pytest.mark.parametrize("key", [None, "deep"])
def test_exact_first_layers_bring_bfloat16_closer(key):
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3 if n == 0 else 16, 16, 3) for n in range(10)]
    module = torch.nn.Sequential(*(part for layer in layers for part in (layer, torch.nn.ReLU())))
    for layer in layers:
        torch.nn.init.kaiming_normal_(layer.weight)
    backend = OpenVinoBackend(Network(lambda: module, key=key), SHAPE)
    if not backend.reduced:
        pytest.skip("this CPU has no bfloat16")
    exact, plain, mixed = (
        np.stack([outputs[0] for outputs in backend.run(probe_tiles(SHAPE), precision)])
        for precision in ("float32", *backend.reduced)
    )
    assert (
        0
        < 1 - centred_cosines(exact, mixed).mean()
        < 0.8 * (1 - centred_cosines(exact, plain).mean())
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "no device 'gpu'"),
        ({"device": "cuda:99"}, "finds no device 'cuda:99'"),
        ({"precision": "float23"}, "Did you mean 'float32'"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(PylorusError, match=message):
        Runner(Network(MapAndVector), options)


def test_importing_openvino_never_reaches_its_telemetry(tmp_path):
    """A stand-in hides the real package, so nothing could be sent even if this failed."""
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('telemetry was imported')")
    script = (
        "import sys; from pylorus.engine.runtime.quiet_openvino import import_openvino;"
        "assert import_openvino().convert_model; assert 'openvino_telemetry' not in sys.modules"
    )
    home = tmp_path / "home"
    home.mkdir()
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "HOME": str(home)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert not list(home.iterdir())


def test_eight_bit_weights_stay_so_when_compiled():
    def build():
        return round_weights(torch.nn.Sequential(torch.nn.Flatten(2), torch.nn.Linear(256, 128)))

    graph = OpenVinoBackend(Network(build), (16, 16, 3)).graph
    compiled = import_openvino().Core().compile_model(graph, "CPU").get_runtime_model()
    weights = [op for op in compiled.get_ops() if op.get_rt_info()["layerType"] == "Const"]
    largest = max(weights, key=lambda op: np.prod(op.get_output_partial_shape(0).get_max_shape()))
    assert largest.get_output_element_type(0).bitwidth == 8
