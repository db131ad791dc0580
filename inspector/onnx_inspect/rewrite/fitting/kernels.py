"""Asking onnxruntime what it can load."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from onnx import ValueInfoProto

from onnx_inspect.model.build import make_node
from onnx_inspect.model.cut import cut_out, empty_model
from onnx_inspect.model.editing import declaration
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import FREE_INITIALIZERS, Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.rewrite.engine.context import Context, operator_of
from onnx_inspect.runtime.client import ModelFailure, Runtime
from onnx_inspect.runtime.fallback import UNIMPLEMENTED, UNKNOWN
from onnx_inspect.tensors.values import FLOAT32
from onnx_inspect.text import listed

_ANY_OPSET = 9  # One that every onnxruntime reads.


class Probe:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._answers: dict[Hashable, str | None] = {}

    def refusal(self, model: Revision) -> ModelFailure | None:
        """Without inputs, a model that has loaded fails before it runs a node."""
        try:
            self._runtime.run(self._runtime.stage(model), {}, task="Asking onnxruntime")
        except ModelFailure as failure:
            return None if failure.how == "fails" else failure
        return None

    def newest_opset(self, most: int) -> int:
        opsets = range(most, 0, -1)
        return next((n for n in opsets if self._reads(empty_model({"": n}))), most)

    def newest_ir_version(self, most: int) -> int:
        model, versions = empty_model({"": _ANY_OPSET}), range(most, FREE_INITIALIZERS - 1, -1)
        return next((n for n in versions if self._reads(replace(model, ir_version=n))), most)

    def missing_kernel(self, node: Node, at: Context, types: Sequence[ValueType]) -> str | None:
        """One node is loaded for all that have its operator, attributes and types."""
        ports = zip(node.inputs, types, strict=True)
        kinds = {
            f"x{slot}": replace(kind, shape=None) for slot, (name, kind) in enumerate(ports) if name
        }
        if node.subgraphs or node.constant or any(kind.dtype is None for kind in kinds.values()):
            return None
        written = tuple(attribute.SerializeToString() for attribute in node.proto.attribute)
        key = (operator_of(node), written, *kinds.items())
        if key not in self._answers:
            self._answers[key] = self._ask(node, at.revision, kinds)
        return self._answers[key]

    def _ask(self, node: Node, within: Revision, kinds: dict[str, ValueType]) -> str | None:
        inputs = tuple(f"x{slot}" if name else "" for slot, name in enumerate(node.inputs))
        outputs = tuple(f"y{slot}" if name else "" for slot, name in enumerate(node.outputs))
        alone = replace(node, inputs=inputs, outputs=outputs)
        declared = [declaration(name, kind) for name, kind in kinds.items()]
        opsets = {node.domain: within.opsets.get(node.domain, 1)}
        opsets[""] = self.newest_opset(within.opsets.get("", _ANY_OPSET))
        if not (failure := self.refusal(cut_out(empty_model(opsets), [alone], declared))):
            return None
        runtime = f"onnxruntime {self._runtime.version}"
        if UNKNOWN.search(failure.detail):
            return f"{runtime} has no {operator_of(node)}"
        if UNIMPLEMENTED.search(failure.detail):
            given = listed(dict.fromkeys(kinds.values()))
            return f"{runtime} has no kernel for {operator_of(node)}" + f" on {given}" * bool(given)
        return None

    def _reads(self, header: Revision) -> bool:
        key = (header.opsets[""], header.ir_version)
        if key not in self._answers:
            node, x = make_node("Neg", ["x"], ["y"]), declaration("x", ValueType(FLOAT32))
            failure = self.refusal(cut_out(header, [node], [x], (), [ValueInfoProto(name="y")]))
            self._answers[key] = failure.detail if failure else None
        return not self._answers[key]
