"""Cutting out, of the old and the new model alike, what a run of the whole does not reach.

A part keeps all that leads up to it, since a rule may rely on that. One is the main graph without
the nodes that cannot run, and each of the others is the body of an If, a Loop or a Scan.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from onnx import ValueInfoProto

from onnx_inspect.errors import InspectError
from onnx_inspect.model.cut import cut_out
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.inference import infer_types
from onnx_inspect.model.types import ValueType
from onnx_inspect.rewrite.check.stand_ins import generated, run_past
from onnx_inspect.run.job import Job
from onnx_inspect.tensors.values import Value, is_float


@dataclass(frozen=True, eq=False)
class Part:
    """`names` pairs each new output with the old one. `shows` holds the old nodes that it tests."""

    label: str
    old: Job
    new: Job
    names: Mapping[str, str]
    shows: Set[int]


def parts_of(
    old: Job, new: Job, changed: Container[int | None], sought: Set[int | None], label: str
) -> Iterator[Part]:
    """The parts that hold the `sought` nodes. `changed` holds all that a match started from."""
    graph, twins = old.revision.graph, _Twins(new.revision.graph, changed)
    inside = (body for node in graph.nodes if node.id in sought for body in node.subgraphs.values())
    sought = {*sought, *(node.id for body in inside for node in body.nodes)}
    holders = [node for node in graph.order if _holds(node.subgraphs.values(), sought)]
    arguments = (name for node in holders for name in node.inputs if name in graph.defined)
    skipped, values = run_past(old, arguments, twins.lost_with)
    if any(node.id in sought for node in graph.nodes) or None in sought:
        yield _without(old, new, skipped, values, twins, label)
    for holder in holders:
        twin = twins.of(holder) or twins.copy_of(holder)
        for name, body in holder.subgraphs.items():
            if twin and name in twin.subgraphs and _holds([body], sought):
                with suppress(InspectError):  # Nothing is known of what the body takes.
                    given = list(_arguments(old, holder, body, values))
                    inner = _lifted(old, body, given), _lifted(new, twin.subgraphs[name], given)
                    yield from parts_of(*inner, changed, sought, f"{name} of {holder.label}")


class _Twins:
    """Finds the nodes and values of an old graph in the new one."""

    def __init__(self, new: Graph, changed: Container[int | None]) -> None:
        self.new, self._changed = new, changed
        self._by_id = {node.id: node for node in new.nodes}

    def of(self, node: Node) -> Node | None:
        """The same node, if no match has touched more than its names and its bodies."""
        twin = self._by_id.get(node.id)
        if not twin or node.id in self._changed or twin.made_by != node.made_by:
            return None
        return twin if len(twin.inputs) == len(node.inputs) else None

    def copy_of(self, node: Node) -> Node | None:
        """The same operator on the same operands, whatever a match did to its bodies."""
        twin = self._by_id.get(node.id) or self.new.producers.get(next(iter(node.outputs), ""))
        return twin if twin and (twin.op, twin.inputs) == (node.op, node.inputs) else None

    def results(self, node: Node) -> dict[str, str]:
        """The old name of each of a node's results that the new graph has, by its new name."""
        if twin := self.of(node):
            return {now: was for now, was in zip(twin.outputs, node.outputs, strict=False) if was}
        return {name: name for name in node.outputs if name in self.new.defined}

    def lost_with(self, node: Node) -> set[str]:
        return set(node.outputs) - {"", *self.results(node).values()}


def _without(
    old: Job, new: Job, skipped: list[Node], values: Mapping[str, Value], twins: _Twins, label: str
) -> Part:
    """What such a node would have read is compared, and what it would have given is fed."""
    before, after = old.revision.graph, new.revision.graph
    pairs = list(zip(after.output_names, before.output_names, strict=False))
    fed: dict[str, str] = {}
    for node in skipped:
        fed |= twins.results(node)
        if twin := twins.of(node):
            pairs += zip(twin.inputs, node.inputs, strict=True)
    gone = {name for node in skipped for name in node.outputs}
    names = {now: was for now, was in pairs if was in before.defined and was not in gone}
    kept = [node for node in before.order if node not in skipped]
    # A node that feeds only what is not compared has shown nothing, unless it feeds nothing at all.
    unseen = {*_leading_to(before, gone)} - {*_leading_to(before, names.values(), gone)}
    old_values = {name: values[name] for name in gone if name in values}
    new_values = {now: values[was] for now, was in fed.items() if was in values}
    return Part(
        label,
        _job(old, kept, old_values, names.values()),
        _job(new, _leading_to(after, names, new_values), new_values, names),
        names,
        {node.id for node in kept if node not in unseen},
    )


def _lifted(job: Job, body: Graph, arguments: list[Value]) -> Job:
    """A body as a model of its own, behind the nodes whose values it captures."""
    graph = job.revision.graph
    nodes = [*_leading_to(graph, body.captures), *body.order]
    names = (info.name for info in body.required_inputs)
    stored = (weight for weight in graph.initializers if weight.name not in body.defined)
    both = replace(
        graph,
        initializers=(*stored, *body.initializers),
        value_info=(*graph.value_info, *graph.outputs, *body.value_info, *body.outputs),
    )
    outer = replace(job, revision=replace(job.revision, graph=both))
    return _job(outer, nodes, dict(zip(names, arguments, strict=False)), body.output_names)


def _arguments(job: Job, holder: Node, body: Graph, values: Mapping[str, Value]) -> Iterator[Value]:
    """Those of a first iteration, but with floats drawn anew, since a state often starts at 0."""
    given = [values.get(name) for name in holder.inputs]
    if holder.op == "Loop":
        given[:2] = np.zeros((), np.int64), np.ones((), bool)
    first_scanned = len(given) - holder.attributes.get("num_scan_inputs", 0)
    types = infer_types(job.revision)[body]
    for position, info in enumerate(body.required_inputs):
        value = given[position] if position < len(given) else None
        kind = types.get(info.name, ValueType.of(info.type))
        if holder.op == "SequenceMap" and isinstance(value, list):
            value = value[0] if value else None
        if not isinstance(value, np.ndarray):
            yield generated(job, info.name, kind) if value is None else value
        elif position >= first_scanned:
            axes = holder.attributes.get("scan_input_axes") or [0] * len(given)
            shape = np.delete(value.shape, axes[position - first_scanned])
            yield generated(job, info.name, ValueType(value.dtype, tuple(map(int, shape))))
        elif is_float(value.dtype):
            yield generated(job, info.name, ValueType(value.dtype, value.shape))
        else:
            is_flat = holder.op == "Loop" and position < 2 and kind.shape
            yield value.reshape(1) if is_flat else value


def _job(
    whole: Job, nodes: Iterable[Node], fed: Mapping[str, Value], outputs: Iterable[str]
) -> Job:
    revision = whole.revision
    graph = revision.graph
    inputs = [info for info in graph.inputs if info.name not in fed]
    inputs += (graph.declared.get(name) or ValueInfoProto(name=name) for name in fed)
    results = [ValueInfoProto(name=name) for name in outputs]
    part = cut_out(revision, nodes, inputs, graph.initializers, results)
    return Job(part, {**whole.inputs, **fed}, whole.options)


def _leading_to(graph: Graph, names: Iterable[str], given: Container[str] = ()) -> list[Node]:
    """The nodes that these values depend on, short of those that are given, in running order."""
    needed, found = set(names), []
    for node in reversed(graph.order):
        if any(name in needed and name not in given for name in node.outputs if name):
            needed.update(node.reads)
            found.append(node)
    return found[::-1]


def _holds(bodies: Iterable[Graph], sought: Container[int | None]) -> bool:
    return any(node.id in sought for body in bodies for node in body.walk())
