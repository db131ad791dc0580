"""ONNX's backend interface, on our own kernels alone. The module serves as the backend too."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend import base

from onnx_inspect.errors import InspectError
from onnx_inspect.model.load import load
from onnx_inspect.model.revision import Revision
from onnx_inspect.run.execute import execute
from onnx_inspect.run.job import Job
from onnx_inspect.tensors.values import Value
from onnx_inspect.text import counted, listed

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    def __init__(self, revision: Revision) -> None:
        self._revision = revision

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Inputs are a list, a dict or one array. Outputs go by position or by name."""
        graph = self._revision.graph
        required = [info.name for info in graph.required_inputs]
        if not isinstance(inputs, Mapping):
            inputs = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            names = graph.input_names if len(inputs) == len(graph.inputs) else required
            if len(inputs) != len(names):
                raise InspectError(
                    f"the model takes {counted(len(names), 'input')}, not {len(inputs)}"
                )
            inputs = dict(zip(names, inputs, strict=True))
        if not set(required) <= set(inputs) <= set(graph.input_names):
            raise InspectError(f"the model's inputs are {listed(required)}, not {listed(inputs)}")
        outputs = execute(Job(self._revision, {name: _value(v) for name, v in inputs.items()}))
        names = graph.output_names
        named: Callable[..., tuple[Any, ...]] = base.namedtupledict("Outputs", names)
        return named(*(outputs[name] for name in names))


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise InspectError(f"the NumPy executor runs on the CPU, not on {device}")
        return BackendRep(load(model))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        read, written = (
            [onnx.ValueInfoProto(name=name) for name in names if name]
            for names in (node.input, node.output)
        )
        newest = (
            onnx.defs.onnx_opset_version() if not node.domain else onnx.defs.onnx_ml_opset_version()
        )
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))
        graph = helper.make_graph([node], "node", read, written)
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device).run(inputs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"


def _value(given: Any) -> Value:
    if isinstance(given, onnx.TensorProto):
        return numpy_helper.to_array(given)
    if isinstance(given, list):
        return list(map(_value, given))
    if given is None or isinstance(given, dict):
        return given
    tensor = np.asarray(given)
    return tensor.astype(object) if tensor.dtype.kind == "U" else tensor


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
