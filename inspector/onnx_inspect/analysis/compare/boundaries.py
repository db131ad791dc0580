"""Outputs that change with optimizations only because a value fell across a boundary.

A fusion may round 3 to 2.9999998, which a Floor, a comparison or an ArgMax turns into a whole step.
"""

from collections.abc import Collection

from onnx_inspect.analysis.compare.output_verdict import OutputCheck
from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import DECIDING
from onnx_inspect.runtime.client import OPTIMIZED, UNOPTIMIZED, ModelFailure, Runtime
from onnx_inspect.tensors.difference import difference
from onnx_inspect.tensors.values import Values


def tipped_outputs(
    runtime: Runtime, check: OutputCheck, optimized: Values, disabled: Collection[str]
) -> dict[str, Node]:
    """For each such output, the node whose inputs differ by rounding and whose results by more."""
    job = check.job
    graph = job.revision.graph
    deciding = {node for node in graph.nodes if node.op in DECIDING}
    if not deciding:
        return {}
    watched = {name for node in deciding for name in (*node.inputs, *node.outputs)}
    model = runtime.stage(
        job.revision.exposing(name for name in graph.producers if name in watched)
    )
    try:
        before = runtime.run(model, job.inputs, UNOPTIMIZED).values
        after = runtime.run(model, job.inputs, OPTIMIZED, disabled).values
    except ModelFailure:
        return {}

    def only_rounds(name: str) -> bool:
        return check.is_slight(name, before.get(name), after.get(name))

    def tips(node: Node) -> bool:
        moved = [n for n in node.inputs if not difference(before.get(n), after.get(n)).is_zero]
        is_nudged = bool(moved) and all(map(only_rounds, moved))
        return is_nudged and not all(map(only_rounds, node.outputs))

    tipped: dict[str, Node] = {}
    for node in graph.order:
        cause = next((tipped[name] for name in node.reads if name in tipped), None)
        if cause := cause or (node if node in deciding and tips(node) else None):
            tipped.update(dict.fromkeys(filter(None, node.outputs), cause))
    # Watching a value can stop a fusion. An output that this changed had another cause.
    return {
        name: tipped[name]
        for name, value in optimized.items()
        if name in tipped and check.is_slight(name, value, after.get(name))
    }
