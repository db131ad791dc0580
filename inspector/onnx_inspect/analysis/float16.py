"""The tensors of a float32 model that float16 could not hold."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from onnx_inspect.analysis.every_value import EveryValue
from onnx_inspect.model.graph import Graph
from onnx_inspect.ops.traits import DIVISORS
from onnx_inspect.progress import tick
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Overrides
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.values import Tensor, Value, tensors_in

Fate = Literal["overflows", "vanishes"]

# Halfway past the largest float16, and halfway to the smallest: from there on they round away.
_TO_INFINITY, _TO_ZERO = 65520.0, 2.0**-25
_PIECE = 1 << 18


@dataclass(frozen=True)
class Float16Risk:
    """`count` of the tensor's `size` elements would become infinite, or zero.

    `magnitude` is the largest of them. `node` is None for an input or an initializer. An
    `inherited` risk was already in one of the node's operands. Of many, `sample` is the worst.
    """

    name: str
    fate: Fate
    magnitude: float
    count: int
    size: int
    node: str | None = None
    op: str | None = None
    inherited: bool = False
    node_id: int | None = field(default=None, compare=False, repr=False)
    sample: str | None = None

    def __str__(self) -> str:
        place = f", in {self.sample}" if self.sample else ""
        return f"{self.count:,} of {self.size:,} elements, up to {self.magnitude:.3g}{place}"

    def to_json(self) -> dict[str, Any]:
        left_out = ("node_id",) if self.sample else ("node_id", "sample")
        return {key: value for key, value in asdict(self).items() if key not in left_out}


@dataclass(frozen=True)
class Float16Risks:
    """Overflows first, and of each fate those that begin at their node. Otherwise in running order.

    `stopped_at` names the node that could not execute, if the run ended there.
    """

    risks: tuple[Float16Risk, ...]
    checked: int
    stopped_at: str | None

    def to_json(self) -> dict[str, Any]:
        risks = [risk.to_json() for risk in self.risks]
        return {"risks": risks, "checked": self.checked, "stopped_at": self.stopped_at}


def float16_risks(job: Job, overrides: Overrides) -> Float16Risks:
    """One element is enough to overflow. Tiny elements are everywhere, so a tensor vanishes only if
    half of those that are not zero do, or if any does that is then divided by or has its log taken.
    """
    run = EveryValue(job, overrides, "Checking float16")
    worst: dict[tuple[Graph | int, str, Fate], Float16Risk] = {}
    checked, endangered = set(), set[tuple[str, Fate]]()
    for graph, step, name, value in _all_values(job, run):
        tensors = [tensor for tensor in tensors_in(value) if tensor.dtype == np.float32]
        home = step.node.id if step else graph  # A body's node counts once, at its worst.
        checked.update([(home, name)] if tensors else [])
        for fate, magnitude, count, size in _fates(tensors, graph, name):
            node = step.node if step else None
            inherited = bool(node and any((read, fate) in endangered for read in node.reads))
            place = (node.label, node.op, inherited, node.id) if node else (None, None, False, None)
            endangered.add((name, fate))
            earlier = worst.get((home, name, fate))
            if not earlier or (count, magnitude) > (earlier.count, earlier.magnitude):
                worst[home, name, fate] = Float16Risk(name, fate, magnitude, count, size, *place)
    stopped_at = run.failure.node.label if run.failure else None
    return Float16Risks(_in_order(worst.values()), len(checked), stopped_at)


def over_samples(found: Iterable[tuple[str, Float16Risks]]) -> Float16Risks:
    """Each risk as it is in the sample that shows it most. `found` has the label of each."""
    worst: dict[tuple[int | None, str, Fate], Float16Risk] = {}
    checked, stopped_at = 0, None
    for label, each in found:
        checked, stopped_at = max(checked, each.checked), stopped_at or each.stopped_at
        for risk in each.risks:
            earlier = worst.get(key := (risk.node_id, risk.name, risk.fate))
            if not earlier or (risk.count, risk.magnitude) > (earlier.count, earlier.magnitude):
                worst[key] = replace(risk, sample=label)
    return Float16Risks(_in_order(worst.values()), checked, stopped_at)


def _in_order(risks: Iterable[Float16Risk]) -> tuple[Float16Risk, ...]:
    return tuple(sorted(risks, key=lambda risk: (risk.fate != "overflows", risk.inherited)))


def _all_values(job: Job, run: EveryValue) -> Iterator[tuple[Graph, Step | None, str, Value]]:
    main = job.revision.graph
    yield from ((main, None, name, value) for name, value in run.inputs.items())
    for graph in job.revision.graphs():
        for weight in graph.initializers:
            tick("Checking weights")
            if weight.dtype == np.float32 and not (graph is main and weight.name in run.inputs):
                yield graph, None, weight.name, weight.array
    yield from ((step.scope.graph, step, name, value) for step, name, value in run)


def _fates(
    tensors: list[Tensor], graph: Graph, name: str
) -> Iterator[tuple[Fate, float, int, int]]:
    size, nonzero = sum(tensor.size for tensor in tensors), 0
    counts, largest = [0, 0], [0.0, 0.0]
    for flat in (tensor.ravel("K") for tensor in tensors):
        for start in range(0, flat.size, _PIECE):
            sizes = np.abs(flat[start : start + _PIECE])
            nonzero += int(np.count_nonzero(positive := sizes > 0))
            huge, tiny = (sizes >= _TO_INFINITY) & (sizes < np.inf), positive & (sizes <= _TO_ZERO)
            for kind, lost in enumerate((huge, tiny)):
                if count := int(np.count_nonzero(lost)):
                    counts[kind] += count
                    largest[kind] = max(largest[kind], float(sizes[lost].max()))
    if counts[0]:
        yield "overflows", largest[0], counts[0], size
    if counts[1] and (2 * counts[1] >= nonzero or _zero_hurts(graph, name)):
        yield "vanishes", largest[1], counts[1], size


def _zero_hurts(graph: Graph, name: str) -> bool:
    return any(
        (node.op, slot) in DIVISORS
        for node in graph.consumers.get(name, ())
        for slot, read in enumerate(node.inputs)
        if read == name
    )
