"""Cutting some nodes out of a run, as a model of their own with the values that they read."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import GraphProto, ValueInfoProto, helper

from onnx_inspect.analysis.diagnose.backtrace.follow import follow, is_input
from onnx_inspect.analysis.diagnose.backtrace.quantity import Quantity
from onnx_inspect.analysis.diagnose.causes import symbol_of
from onnx_inspect.errors import InspectError
from onnx_inspect.model.cut import cut_out
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.inference import infer_types
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import DeclaredSize, ValueType
from onnx_inspect.model.weight import Weight
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.job import Job
from onnx_inspect.run.tape import OMITTED, Cell, Frame
from onnx_inspect.tensors.values import TYPE_CODES, DType, Value, tensors_in

Claim = tuple[str, tuple[DeclaredSize, ...]]


class Cutter:
    """Makes jobs of nodes of one frame, which may be a branch, an iteration or a function call.

    What the nodes read from outside is an initializer if it was stored, and else an input.
    """

    def __init__(self, debugger: Debugger, frame: Frame, claim: Claim | None) -> None:
        self._debugger, self._frame, self._claim = debugger, frame, claim
        self._revision = debugger.job.revision
        self._declared = {} if frame.caller else frame.graph.declared
        self._cut_shapes: dict[Cell, list[DeclaredSize]] = {}

    def job(self, nodes: Sequence[Node]) -> Job | None:
        """None if they read a value that cannot be had."""
        kept = set(nodes)
        graph = Graph(
            GraphProto(name=self._frame.graph.proto.name or "reduced"),
            tuple(self._named(node) for node in self._frame.graph.nodes if node in kept),
            (),
            (),
        )
        inputs: dict[str, ValueInfoProto] = {}
        weights: list[Weight] = []
        values: dict[str, Value] = {}
        # A node may define again what an input or an initializer does.
        redefined = [name for name in graph.producers if self._is_given(name)]
        for name in (*graph.captures, *redefined):
            if not self._frame.home(name):
                continue  # It was dangling before.
            if not (cell := self._cell(name)):
                return None
            if weight := self._stored(name, cell):
                weights.append(weight)
                if self._is_overridable(name):
                    inputs[name] = self._declared[name]
            elif info := self._input(name, cell):
                inputs[name], values[name] = info, self._debugger.read(cell)
            else:
                return None
        declared = replace(graph, value_info=tuple(self._declared.values()))
        within = replace(self._revision, graph=declared, opsets=self._frame.opsets, source=None)
        cut = partial(cut_out, within, graph.nodes, inputs.values(), weights)
        return Job(cut(self._outputs(cut(()))), values, self._debugger.job.options)

    def _named(self, node: Node) -> Node:
        """A node without a name gets its label, since its index is about to change."""
        bindings = self._frame.bindings
        inputs = tuple("" if bindings.get(name) is OMITTED else name for name in node.inputs)
        return replace(node, name=node.label, inputs=inputs)

    def _is_given(self, name: str) -> bool:
        graph = self._frame.graph
        return name in graph.weights or name in graph.input_names

    def _is_overridable(self, name: str) -> bool:
        return name in self._declared and name in self._frame.graph.input_names

    def _cell(self, name: str) -> Cell | None:
        """Past a node that failed there are no values, and zeros stand in."""
        if cell := self._debugger.machine.lookup(self._frame, name):
            return cell
        with suppress(InspectError):
            return self._debugger.cell(name, self._frame.graph.producers.get(name))
        types = infer_types(self._revision).get(self._frame.graph, {})
        known = types.get(name, ValueType())
        shape = [size if isinstance(size, int) else 1 for size in known.shape or ()]
        return Cell(name, np.zeros(shape, np.float32 if known.dtype is None else known.dtype))

    def _stored(self, name: str, cell: Cell) -> Weight | None:
        if is_input(self._debugger, cell):
            return None
        for scope in self._frame.scopes():
            if name in scope.graph.weights and name not in scope.bindings:
                return scope.graph.weights[name]
        if cell.is_constant:
            return Weight.of(name, np.asarray(self._debugger.read(cell)))
        return None

    def _input(self, name: str, cell: Cell) -> ValueInfoProto | None:
        if is_input(self._debugger, cell):
            return ValueInfoProto(name=name, type=self._revision.graph.declared[cell.name].type)
        if cell.shape is None:
            return _like(name, self._debugger.read(cell))
        if cell not in self._cut_shapes:
            sizes = enumerate(cell.shape or ())
            self._cut_shapes[cell] = [
                self._size(Quantity(cell, "size", a), size) for a, size in sizes
            ]
        dtype = np.asarray(self._debugger.read(cell)).dtype
        return _tensor_info(name, dtype, self._cut_shapes[cell])

    def _size(self, quantity: Quantity, size: int) -> DeclaredSize:
        """A size that was free stays free, or the fault would turn into a wrong declaration."""
        for origin in follow(self._debugger, quantity).origins:
            if symbol := symbol_of(self._debugger, origin.quantity):
                return symbol if origin.is_same else None
        return size

    def _outputs(self, part: Revision) -> list[ValueInfoProto]:
        """The values that nothing reads, those that were outputs, and the one in question."""
        graph, inferred = part.graph, infer_types(part)[part.graph]
        kept = {*self._frame.graph.output_names, *([self._claim[0]] if self._claim else [])}
        names = (name for name in graph.producers if name not in graph.consumers or name in kept)
        return [self._output(name, inferred) for name in names]

    def _output(self, name: str, inferred: Mapping[str, ValueType]) -> ValueInfoProto:
        cell, known = self._frame.bindings.get(name), inferred.get(name, ValueType())
        value = self._debugger.read(cell) if cell else None
        if self._claim and self._claim[0] == name:
            return _tensor_info(name, np.asarray(value).dtype, self._claim[1])
        if info := self._declared.get(name) or _like(name, value):
            return info
        if known.dtype is None or known.containers:
            return ValueInfoProto(name=name)
        return _tensor_info(name, known.dtype, known.shape and [None] * len(known.shape))


def _like(name: str, value: Value) -> ValueInfoProto | None:
    """The type and rank of a tensor, or of a sequence of them."""
    if isinstance(value, np.ndarray):
        return _tensor_info(name, value.dtype, [None] * value.ndim)
    if items := tensors_in(value):
        return helper.make_tensor_sequence_value_info(name, TYPE_CODES[items[0].dtype], None)
    return None


def _tensor_info(name: str, dtype: DType, shape: Any) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TYPE_CODES[dtype], shape)
