"""Running a model past the nodes that cannot run, on generated values in place of their results."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.feed import make_feed
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.model.cut import cut_out
from onnx_inspect.model.editing import declaration
from onnx_inspect.model.graph import Node
from onnx_inspect.model.inference import infer_types
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.progress import tick
from onnx_inspect.rewrite.engine.draft import Draft
from onnx_inspect.rewrite.engine.proof import facts_of
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine, run_job
from onnx_inspect.run.numpy_state import computing
from onnx_inspect.run.tape import FrameKey
from onnx_inspect.shapes.size import evaluate, symbols_of
from onnx_inspect.tensors.values import FLOAT32, Value

# A guessed shape is tried on this many of the nodes that read it.
_READERS = 8
_USUAL_RANKS = (2, 4, 3, 1)
_PROBE = 7919


@computing()
def run_past(
    job: Job, wanted: Iterable[str], lost_with: Callable[[Node], Iterable[str]]
) -> tuple[list[Node], dict[str, Value]]:
    """The nodes of the main graph that were passed over, and their stand-ins with those `wanted`.

    `lost_with` names the results of such a node whose readers must be passed over too.
    """
    wanted = list(wanted)
    overrides: dict[tuple[FrameKey, str], Value] = {}
    wider = job.revision.exposing(wanted)
    machine = Machine.start(replace(job, revision=wider), overrides, recording=False)
    skipped: list[Node] = []
    lost: set[str] = set()
    for position, node in enumerate(wider.graph.order):
        tick("Checking parts", position, len(wider.graph.nodes))
        if lost.isdisjoint(node.reads) and _runs_node(machine):
            continue
        skipped.append(node)
        lost.update(lost_with(node))
        for name in filter(None, node.outputs):
            overrides[(), name] = _stand_in(job, machine, node, name)
        if not _runs_node(machine):  # The graph itself is broken here.
            skipped += wider.graph.order[position + 1 :]
            break
    return skipped, machine.read_all(wanted) | {name: v for (_, name), v in overrides.items()}


def generated(job: Job, name: str, kind: ValueType) -> Value:
    """A value of this type, for a name that the model reads."""
    part = cut_out(job.revision, (), [declaration(name, kind)])
    return make_feed(part, InputRequest(seed=job.options.seed)).values[name]


def _runs_node(machine: Machine) -> bool:
    """Execute the next node of the main graph with its bodies, or else stay in front of it."""
    length, reached = len(machine.tape), machine.reached
    with suppress(InspectError):
        while machine.advance() is not machine.failure:
            tick("Checking parts", reached, len(machine.root.schedule.nodes))
            if machine.reached > reached:
                return True
    machine.cut(length)
    return False


def _stand_in(job: Job, machine: Machine, node: Node, name: str) -> Value:
    """Of the types that the value may have, the first with which its readers get farthest."""
    readers = list(islice(_readers(machine, name), _READERS))
    reads = {read for reader in readers for read in reader.reads}
    weights = [weight for weight in job.revision.graph.initializers if weight.name in reads]
    at_hand = machine.read_all(reads - job.revision.graph.weights.keys())
    inputs = [declaration(read, _type_of(value)) for read, value in at_hand.items()]
    request = InputRequest(values=at_hand, seed=job.options.seed)
    best, farthest = None, -1
    for kind in _likely_types(
        job.revision, node, name, {**job.inputs, **machine.read_all(node.inputs)}
    ):
        probe = cut_out(job.revision, readers, [declaration(name, kind), *inputs], weights)
        with suppress(InspectError):
            values = make_feed(probe, request).values
            reached = run_job(Job(probe, values, job.options), "Checking parts").reached
            if reached > farthest:
                best, farthest = values[name], reached
        if farthest == len(readers):
            break
    return best


def _readers(machine: Machine, name: str) -> Iterator[Node]:
    """The coming nodes that need nothing but this value and those at hand."""
    made = {name}
    for node in machine.root.schedule.nodes[machine.reached + 1 :]:
        is_ready = all(read in made or machine.lookup(machine.root, read) for read in node.reads)
        if is_ready and (node.constant or not made.isdisjoint(node.reads)):
            made.update(node.outputs)
            yield node


def _likely_types(
    revision: Revision, node: Node, name: str, operands: Mapping[str, Value]
) -> Iterator[ValueType]:
    """What a rule may have relied on holds in each. The rest is guessed from the first operand."""
    stated = infer_types(revision)[revision.graph].get(name, ValueType())
    proved = _proved(revision, name, operands)
    like = _type_of(operands.get(node.inputs[0]) if node.inputs else None)
    dtype = next(d for d in (proved.dtype, stated.dtype, like.dtype, FLOAT32) if d is not None)
    shape = stated.shape
    if proved.shape is not None:
        fallback = (
            shape if shape and len(shape) == len(proved.shape) else [None] * len(proved.shape)
        )
        pairs = zip(proved.shape, fallback, strict=True)
        shape = tuple(size if isinstance(size, int) else other for size, other in pairs)
    kind = ValueType(dtype, shape, stated.containers)
    if shape is None:
        yield from [replace(kind, shape=like.shape)] if like.shape is not None else ()
        yield from (replace(kind, shape=(None,) * rank) for rank in _USUAL_RANKS)
        return
    if like.shape is not None and len(like.shape) == len(shape):
        sizes = zip(shape, like.shape, strict=True)
        yield replace(kind, shape=tuple(a if isinstance(a, int) else b for a, b in sizes))
    yield kind


def _proved(revision: Revision, name: str, values: Mapping[str, Value]) -> ValueType:
    """As the rules see it, at the sizes of these values, even if the node refuses those sizes."""
    root = Draft(revision).root
    sizes: dict[str | int, int] = {}
    for known, value in values.items():
        proved = facts_of(root, known).shape or ()
        for size, actual in zip(proved, getattr(value, "shape", ()), strict=False):
            for symbol in symbols_of(size):
                if evaluate(size, {symbol.name: _PROBE}) == _PROBE:  # It is that symbol alone.
                    sizes.setdefault(symbol.name, actual)
    facts = facts_of(root, name)
    if facts.shape is None:
        return ValueType(facts.dtype)
    return ValueType(facts.dtype, tuple(evaluate(size, sizes) for size in facts.shape))


def _type_of(value: Value) -> ValueType:
    return ValueType(value.dtype, value.shape) if isinstance(value, np.ndarray) else ValueType()
