"""Finding the fusion of a provider's own that changes a model's outputs.

A provider cannot fuse a value away that is an output. So its nodes can all be right in the run that
shows them, while the model as its users run it is wrong.
"""

from bisect import bisect_left
from dataclasses import replace

from onnx_inspect.analysis.compare.output_verdict import OutputCheck
from onnx_inspect.findings import Finding
from onnx_inspect.runtime.client import ModelFailure, Runtime
from onnx_inspect.runtime.providers import short_name
from onnx_inspect.tensors.values import Values
from onnx_inspect.text import listed


def fusion_finding(
    runtime: Runtime, check: OutputCheck, unfused: Values, output: str, change: str
) -> Finding:
    """Keeps the fusions in ever more of the model, from its start, until an output changes."""
    revision = check.job.revision
    graph = revision.graph
    inner = [
        name
        for node in graph.order
        for name in node.outputs
        if name in graph.consumers and name not in graph.output_names and not node.constant
    ]

    def is_wrong(kept: int) -> bool:
        model = runtime.stage(revision.exposing(inner[kept:]))
        values = runtime.run(model, check.job.inputs, task="Searching the fusions").values
        return check.changed(values, unfused) is not None

    provider = short_name(runtime.provider)
    message = (
        f"only the fused run of {provider} differs from its single nodes, in '{output}': {change}"
    )
    finding = Finding("runtime", message)
    try:
        first = bisect_left(range(len(inner)), True, key=is_wrong)
    except ModelFailure as failure:
        return replace(finding, explanation=f"not found, since with more outputs {failure}")
    if not first:
        explanation = (
            "it also differs with every value as an output, so it may vary from run to run"
        )
        return replace(finding, explanation=explanation)
    name = inner[first - 1]
    node = graph.producers[name]
    readers = listed((f"{reader.op} {reader.label}" for reader in graph.consumers[name]), 3)
    return replace(
        finding,
        node=node.label,
        op=node.op,
        node_id=node.id,
        explanation=f"it first goes wrong where {node.op} {node.label} may be fused with {readers}",
        advice=f"make '{name}' an output of the model, which stops that fusion, and compare again",
    )
