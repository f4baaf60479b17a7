"""CPU inference: each core takes whole tiles from a queue of asynchronous requests."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pylorus.engine.cores import allotted_cores
from pylorus.engine.runtime.conversion import convolutions, openvino_graph, with_exact_start
from pylorus.engine.runtime.network import Network, Outputs, Shape
from pylorus.engine.runtime.quiet_openvino import import_openvino

# Most of bfloat16's error arises in a network's first convolutions, which do little of its work.
_EXACT_LAYERS = {"bfloat16": 0, "bfloat16 from layer 6": 5, "bfloat16 from layer 21": 20}
_REQUESTS_PER_STREAM = 3  # so that no core idles while Python fetches the next tile


class OpenVinoBackend:
    def __init__(self, network: Network, shape: Shape) -> None:
        ov = import_openvino()
        self.core = ov.Core()
        self.hardware = f"{self.core.get_property('CPU', 'FULL_DEVICE_NAME')}, {ov.__version__}"
        self.network, self.shape = network, shape
        self.graph = openvino_graph(network, shape)
        native = "BF16" in self.core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        half = convolutions(self.graph) / 2
        self.reduced = [name for name, exact in _EXACT_LAYERS.items() if native and exact <= half]
        self._compiled: tuple[str, Any, list[Any]] | None = None

    def run(self, tiles: Iterable[np.ndarray], precision: str) -> Iterator[Outputs]:
        model, idle = self._compile(precision)
        most = _REQUESTS_PER_STREAM * model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        running: deque[Any] = deque()
        try:
            for tile in tiles:
                if len(running) < most:
                    request = idle.pop() if idle else model.create_infer_request()
                else:
                    request = running.popleft()
                    yield _results(request)
                request.get_input_tensor().data[0] = tile
                request.start_async()
                running.append(request)
            while running:
                outputs = _results(request := running.popleft())
                idle.append(request)
                yield outputs
        finally:
            for request in running:
                request.wait()

    def _compile(self, precision: str) -> tuple[Any, list[Any]]:
        """With its idle requests, which are kept since an input may be a single tile."""
        compiled = self._compiled
        if compiled is None or compiled[0] != precision:
            compiled = self._compiled = None  # There may be no room for both.
            graph = self.graph
            if layers := _EXACT_LAYERS.get(precision):
                graph = with_exact_start(graph, layers, self.network, self.shape)
            settings = {
                "PERFORMANCE_HINT": "THROUGHPUT",
                "INFERENCE_PRECISION_HINT": "f32" if precision == "float32" else "bf16",
                "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,  # or 8-bit weights would round the tiles too
                "INFERENCE_NUM_THREADS": allotted_cores(),
                "ENABLE_CPU_PINNING": False,  # the cores are shared with the slide reader
            }
            compiled = precision, self.core.compile_model(graph, "CPU", settings), []
            self._compiled = compiled
        return compiled[1:]


def _results(request: Any) -> Outputs:
    request.wait()
    return tuple(tensor.data[0].copy() for tensor in request.output_tensors)
