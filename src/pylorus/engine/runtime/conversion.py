"""From a torch module to an OpenVINO graph, converted once and then read from the cache."""

import gc
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pylorus.core.cache import cache_folder
from pylorus.core.checksums import atomic_with_checksum, is_intact
from pylorus.core.scratch import locked, scratch_folder
from pylorus.engine.memo import key_of
from pylorus.engine.runtime.network import Network, Shape
from pylorus.engine.runtime.quiet_openvino import import_openvino

_GRAPH_VERSION = 2  # raise it when PixelGraph changes
_CONVOLUTIONS = ("Convolution", "GroupConvolution")


class NotConvertible(Exception):
    """The module runs in torch, but uses something that OpenVINO lacks."""


def openvino_graph(network: Network, shape: Shape) -> Any:
    if network.key is None:
        return _convert(network, shape)
    return _cached(network, shape, 0, lambda: _convert(network, shape))


def convolutions(graph: Any) -> int:
    return sum(op.get_type_name() in _CONVOLUTIONS for op in graph.get_ops())


def with_exact_start(graph: Any, layers: int, network: Network, shape: Shape) -> Any:
    """The same graph, with its first convolutions marked to stay in float32.

    The mark takes effect only in a graph read from a file. A release of OpenVINO that ignores it
    fails the check of agreement, so the whole network then runs in float32.
    """
    from openvino._offline_transformations import apply_moc_transformations

    def mark() -> Any:
        marked = graph.clone()
        apply_moc_transformations(marked, False)  # fuse first: fusing would drop the marks
        seen = 0
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            for op in marked.get_ordered_ops():
                seen += op.get_type_name() in _CONVOLUTIONS
                if seen <= layers and op.get_type_name() != "Constant":
                    op.get_rt_info()["precise_0"] = ""
        return marked

    if network.key is not None:
        return _cached(network, shape, layers, mark)
    ov = import_openvino()
    with TemporaryDirectory() as folder:
        path = Path(folder, "graph.xml")
        ov.save_model(mark(), path, compress_to_fp16=False)
        return ov.Core().read_model(path.read_bytes(), path.with_suffix(".bin").read_bytes())


def _cached(network: Network, shape: Shape, exact_layers: int, make: Callable[[], Any]) -> Any:
    ov = import_openvino()
    key = key_of(_GRAPH_VERSION, network.identity, shape, exact_layers, ov.__version__)
    path = cache_folder("networks") / f"{key}.xml"
    files = path, path.with_suffix(".bin")
    if all(map(is_intact, files)):
        return ov.Core().read_model(path)
    # Workers start together, and converting takes gigabytes: one does it while the rest wait.
    with locked(path.with_suffix(".lock")), scratch_folder(path.parent) as partial:
        if not all(map(is_intact, files)):
            ov.save_model(make(), partial / path.name, compress_to_fp16=False)
            gc.collect()  # The torch module is held in cycles, and compiling needs its room.
            for file in files:
                with atomic_with_checksum(file) as whole:
                    (partial / file.name).replace(whole)
    return ov.Core().read_model(path)


def _convert(network: Network, shape: Shape) -> Any:
    """Uses the PyTorch front end directly, since `convert_model` reports each conversion."""
    ov = import_openvino()
    import torch
    from openvino.frontend import FrontEndManager
    from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder

    from pylorus.engine.runtime.graph import PixelGraph

    module = PixelGraph(network).cpu()
    example = torch.zeros((1, *shape), dtype=torch.uint8)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            exported = torch.export.export(module, (example,))
            decoder = TorchFXPythonDecoder.from_exported_program(exported)
            front_end = FrontEndManager().load_by_framework("pytorch")
            source = front_end.load(decoder)
            source.set_partial_shape(source.get_inputs()[0], ov.PartialShape([1, *shape]))
            source.set_element_type(source.get_inputs()[0], ov.Type.u8)
            return front_end.convert(source)
    except Exception as error:
        raise NotConvertible from error
