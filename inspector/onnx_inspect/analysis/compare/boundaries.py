"""Outputs that change with optimizations only because a value fell across a boundary.

A fusion may round 3 to 2.9999998, which a Floor, a comparison or an ArgMax turns into a whole step.
Such a node's result is pinned, so that all behind it can still be checked.
"""

import itertools
from collections.abc import Collection
from dataclasses import replace

from onnx import helper

from onnx_inspect.analysis.compare.output_verdict import OutputCheck
from onnx_inspect.model.cut import cut_out, typed
from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import DECIDING
from onnx_inspect.run.job import Job
from onnx_inspect.runtime.client import OPTIMIZED, UNOPTIMIZED, ModelFailure, Runtime
from onnx_inspect.tensors.difference import difference
from onnx_inspect.tensors.values import Values


def pin_boundaries(
    runtime: Runtime, check: OutputCheck, optimized: Values, disabled: Collection[str]
) -> tuple[Job, list[Node]]:
    """The nodes that tip, and a job that is fed their unoptimized results in their place."""
    job = check.job
    pinned: list[Node] = []
    while deciding := [node for node in job.revision.graph.order if node.op in DECIDING]:
        watched = {name for node in deciding for name in (*node.inputs, *node.outputs)}
        computed = job.revision.graph.producers
        model = runtime.stage(job.revision.exposing(name for name in computed if name in watched))
        try:
            before = runtime.run(model, job.inputs, UNOPTIMIZED).values
            after = runtime.run(model, job.inputs, OPTIMIZED, disabled).values
        except ModelFailure:
            break
        tipping = [node for node in deciding if _tips(node, check, before, after)]
        # Watching a value can stop a fusion. An output that this changed had another cause.
        is_disturbed = not pinned and check.changed(after, optimized)
        if not tipping or is_disturbed:
            break
        job = _pinned(job, tipping, before)
        pinned += tipping
    return job, pinned


def _tips(node: Node, check: OutputCheck, before: Values, after: Values) -> bool:
    """Whether its inputs differ by rounding, and its results by more."""

    def only_rounds(name: str) -> bool:
        return check.is_slight(name, before.get(name), after.get(name))

    moved = [n for n in node.inputs if not difference(before.get(n), after.get(n)).is_zero]
    is_nudged = bool(moved) and all(map(only_rounds, moved))
    return is_nudged and not all(map(only_rounds, node.outputs))


def _pinned(job: Job, nodes: Collection[Node], values: Values) -> Job:
    graph = job.revision.graph
    feed = {name: values[name] for node in nodes for name in node.outputs if name in values}
    inputs = (*graph.inputs, *itertools.starmap(helper.make_value_info, typed(feed).items()))
    rest = (node for node in graph.nodes if node not in nodes)
    revision = cut_out(job.revision, rest, inputs, graph.initializers, graph.outputs)
    return replace(job, revision=revision, inputs={**job.inputs, **feed})
