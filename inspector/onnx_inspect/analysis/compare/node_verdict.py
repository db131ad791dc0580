"""Judging one execution of a node."""

from dataclasses import dataclass
from typing import get_args

from onnx_inspect.analysis.compare.node_rounding import excuse, node_agreement
from onnx_inspect.analysis.compare.node_run import NodeRun
from onnx_inspect.analysis.compare.provider_policy import ProviderPolicy
from onnx_inspect.analysis.compare.report import Executor, NodeStatus
from onnx_inspect.analysis.compare.runtime_run import RuntimeRun
from onnx_inspect.numerics.policy import precision_of
from onnx_inspect.tensors.difference import Difference, difference
from onnx_inspect.tensors.values import Value, Values

_NOT_PRECISION = "they differ as much in float64, so precision is not the cause"


@dataclass(frozen=True)
class NodeVerdict:
    status: NodeStatus
    value: str | None = None
    introduced: Difference | None = None
    closer: Executor | None = None
    remark: str | None = None

    @property
    def rank(self) -> tuple[int, float]:
        order = get_args(NodeStatus)
        return order.index(self.status), self.introduced.relative if self.introduced else 0.0


def judge_node(
    run: NodeRun,
    ours: Values,
    theirs: Values,
    policies: ProviderPolicy,
    runtime_run: RuntimeRun,
) -> NodeVerdict:
    """The verdict on the node's worst output.

    A side output that nothing reads, such as an old Dropout's mask, changes nothing.
    """
    graph = run.frame.graph
    read = [name for name in ours if name in graph.consumers or name in graph.output_names]
    verdicts = []
    for name in read or ours:
        agreement = node_agreement(run, ours, theirs, name, policies)
        found = agreement.difference
        if not agreement.differs:
            verdicts.append(NodeVerdict("equal" if found.is_zero else "rounding", name, found))
            continue
        remark = excuse(run, ours, theirs, name, policies)
        remark = remark or _kept_precision(run, ours, name, policies, runtime_run)
        if not remark and agreement.small:
            verdicts.append(NodeVerdict("mismatch", name, found, None, agreement.detail))
            continue
        exact = None if found.clash else run.in_float64().get(name)
        if not remark and _differs_in_float64(run, name, exact, found, runtime_run):
            verdicts.append(NodeVerdict("mismatch", name, found, None, _NOT_PRECISION))
            continue
        closer = _closer(ours[name], theirs[name], exact)
        verdicts.append(
            NodeVerdict("rounding" if remark else "mismatch", name, found, closer, remark)
        )
    return max(verdicts, key=lambda verdict: verdict.rank)


def _kept_precision(
    run: NodeRun,
    ours: Values,
    name: str,
    policies: ProviderPolicy,
    runtime_run: RuntimeRun,
) -> str | None:
    """Between float16 nodes onnxruntime may pass float32, so the inputs were not the same."""
    given = precision_of(list(run.values.values()))
    if given is None or given.itemsize > 2:
        return None
    if name not in (theirs := runtime_run.of_node(run) or {}):
        return None
    differs = node_agreement(run, ours, theirs, name, policies).differs
    if not differs or excuse(run, ours, theirs, name, policies):
        return f"onnxruntime kept the {given.name} inputs in float32"
    return None


def _differs_in_float64(
    run: NodeRun, name: str, exact: Value, found: Difference, runtime_run: RuntimeRun
) -> bool:
    """Then the sides compute different things, and our kernel cannot be the judge of itself."""
    if exact is None or name not in (theirs := runtime_run.in_float64(run)):
        return False
    return difference(exact, theirs[name], same_type=False).absolute >= found.absolute / 2


def _closer(ours: Value, theirs: Value, exact: Value) -> Executor | None:
    if exact is None:
        return None
    a, b = (difference(side, exact, same_type=False).absolute for side in (ours, theirs))
    return None if a == b else "numpy" if a < b else "onnxruntime"
