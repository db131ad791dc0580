"""Where onnxruntime ran each node, and for how long."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from onnx_inspect.analysis.compare.report import NodeComparison
from onnx_inspect.analysis.compare.runtime_run import RuntimeRun
from onnx_inspect.errors import InspectError
from onnx_inspect.runtime.providers import CPU, how_to_install, short_name


def refuse_idle_provider(provider: str, runtime_run: RuntimeRun) -> None:
    result = runtime_run.result
    busy = {*result.placed.values(), *(timing.provider for timing in result.timings)}
    if provider != CPU and not runtime_run.failure and provider not in busy:
        name = short_name(provider)
        raise InspectError(
            f"the provider {name} took no node of this model, so all would run without it: it "
            "lacks these operators, types or opsets, or is not installed in full "
            f"({how_to_install(name)})"
        )


def placed_rows(
    rows: Mapping[int, NodeComparison], runtime_run: RuntimeRun
) -> dict[int, NodeComparison]:
    """A node that fell back to the CPU only when it was cut out has not been checked."""
    seconds: dict[int, float] = {}
    for timing in runtime_run.result.timings:
        if timing.node:
            seconds[timing.node.id] = seconds.get(timing.node.id, 0.0) + timing.seconds
    placed = {}
    for node_id, row in rows.items():
        in_part = runtime_run.placed_in_parts.get(node_id)
        provider = runtime_run.result.placed.get(node_id, in_part)
        placed[node_id] = replace(row, provider=provider, seconds=seconds.get(node_id))
        if in_part == CPU != provider and row.status in ("equal", "rounding"):
            remark = "cut out of the model, it fell back to the CPU"
            placed[node_id] = replace(
                placed[node_id], status="unchecked", introduced=None, remark=remark
            )
    return placed


def placement(rows: Mapping[int, NodeComparison], runtime_run: RuntimeRun) -> dict[str, int]:
    """Counts the model's own nodes, or else those that onnxruntime made in their place."""
    own = Counter(row.provider for row in rows.values() if row.provider)
    made = Counter(t.provider for t in runtime_run.result.timings if t.provider not in own)
    return dict((own + made).most_common())
