"""One execution of a node, which can be repeated on other values."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.model.cut import empty_model, runnable_part, typed
from onnx_inspect.model.graph import Node
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.call import Call, KernelError
from onnx_inspect.ops.operation import Operation
from onnx_inspect.ops.registry import built_in_kernel
from onnx_inspect.ops.traits import TYPE_BOUND
from onnx_inspect.run.dispatch import Dispatcher
from onnx_inspect.run.execute import execute
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.tape import Frame
from onnx_inspect.tensors.values import Value, is_float


@dataclass(frozen=True)
class Reads:
    """What some nodes read from around them: computed values, and weights."""

    feed: dict[str, Value]
    weights: tuple[Weight, ...]

    @classmethod
    def of(cls, machine: Machine, frame: Frame, names: Iterable[str]) -> "Reads":
        feed, weights = {}, []
        for name in dict.fromkeys(names):
            home = frame.home(name)
            source = home.graph.producers.get(name) if home else None
            if source and source.constant:  # As an input, it would hide the sizes that it states.
                weights.append(replace(source.constant, name=name))
            elif home and name in home.bindings:
                feed[name] = machine.store.read(home.bindings[name])
            elif home and name in home.graph.weights:
                weights.append(home.graph.weights[name])
        return cls(feed, tuple(weights))


@dataclass(frozen=True)
class NodeRun:
    machine: Machine
    frame: Frame
    node: Node

    @cached_property
    def reads(self) -> Reads:
        return Reads.of(self.machine, self.frame, self.node.reads)

    @cached_property
    def values(self) -> dict[str, Value]:
        """All that the node reads, by name."""
        return self.reads.feed | {weight.name: weight.array for weight in self.reads.weights}

    @property
    def inputs(self) -> list[Value]:
        return [self.values.get(name) for name in self.node.inputs]

    @property
    def widened(self) -> dict[str, Value]:
        return {name: _widened(value) for name, value in self.values.items()}

    @cached_property
    def operation(self) -> Operation | None:
        """Its kernel, unless it has a body or runs in the fallback."""
        job = self.machine.job
        dispatcher = Dispatcher(job.revision, job.options)
        handler, _ = dispatcher.choose(self.node, self.frame.opsets, self.inputs)
        return handler if isinstance(handler, Operation) else None

    @property
    def only_moves(self) -> bool:
        node = self.node
        kernel = built_in_kernel(node.domain, node.op, self.frame.opsets.get(node.domain, 1))
        return bool(kernel and kernel.moves)

    def alone(self, changed: Mapping[str, Value], node: Node | None = None) -> Job:
        """A job of only this node, with some values, or the node, changed."""
        job, feed = self.machine.job, self.values | dict(changed)
        part = runnable_part(
            empty_model(self.frame.opsets, job.revision), [node or self.node], typed(feed)
        )
        return Job(part, feed, job.options)

    def again(self, changed: Mapping[str, Value], node: Node | None = None) -> dict[str, Value]:
        """The outputs of that job. Empty if it fails."""
        with suppress(InspectError):
            return execute(self.alone(changed, node))
        return {}

    def in_float64(self) -> dict[str, Value]:
        """The outputs of our kernel on widened inputs, where that means the same computation."""
        node, inputs = self.node, self.inputs
        wide = [_widened(value) for value in inputs]
        is_same = all(a is b for a, b in zip(inputs, wide, strict=True))
        if self.operation and not is_same and node.op not in TYPE_BOUND:
            call = Call(node.outputs, self.frame.opsets.get(node.domain, 1))
            with suppress(KernelError):
                return dict(zip(node.outputs, self.operation.unchecked(wide, call), strict=True))
        return {}


def _widened(value: Value) -> Value:
    if isinstance(value, np.ndarray) and is_float(value.dtype):
        return value.astype(np.float64, copy=False)
    return value
