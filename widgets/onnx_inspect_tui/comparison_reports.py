"""Each kind of report as a comparison. Import it late: it needs all of the comparing code."""

from functools import partial

from onnx_inspect.errors import InspectError
from onnx_inspect.present.compare import describe_comparison
from onnx_inspect.present.expected import describe_expected
from onnx_inspect.present.two_models import describe_models
from onnx_inspect.public import CompareReport, ExpectedReport, ModelsReport, NodeComparison
from onnx_inspect.tensors.values import Value
from onnx_inspect_tui.comparison import Comparison, NodeDifference
from onnx_inspect_tui.formatting import duration
from onnx_inspect_tui.graph.index import GraphIndex


def with_runtime(report: CompareReport) -> Comparison:
    blocks = list(describe_comparison(report))
    differences = {node_id: _node_difference(row) for node_id, row in report.nodes.items()}
    other = f"onnxruntime {report.runtime}"
    measure = "error that each node introduces"
    theirs, worst = report.runtime_value, report.samples.worst if report.samples else None
    return Comparison(other, measure, report.findings, blocks, differences, theirs, worst=worst)


def _node_difference(row: NodeComparison) -> NodeDifference:
    facts = [
        ("compared", ", ".join([row.status, *(f"in {level}" for level in reversed(row.path))])),
        ("introduced", str(row.introduced or "")),
        ("inherited", str(row.inherited or "")),
        ("closer to float64", row.closer or ""),
        ("remark", row.remark or ""),
        ("ran on", f"{row.provider} {duration(row.seconds or 0)}" if row.provider else ""),
    ]
    word = {"random": "random", "unchecked": "?"}.get(row.status, "")
    relative = row.introduced.relative if row.introduced else None
    return NodeDifference(relative, row.status == "mismatch", word, facts, row.path)


def with_expected(report: ExpectedReport, name: str) -> Comparison:
    blocks = list(describe_expected(report))
    differences = {
        array.node_id: NodeDifference(
            array.difference.relative,
            array.status == "differs",
            facts=[
                (f"against {array.name}, matched by {array.matched_by}:", str(array.difference))
            ],
            path=array.path,
        )
        for array in report.arrays
        if array.node_id is not None and array.difference
    }

    def theirs(value: str, node_id: int) -> Value:
        for array in reversed(report.arrays):
            if array.value == value and array.node_id in (node_id, None):
                return array.saved
        raise InspectError(f"no array of {name} stands for '{value}'")

    measure = "error of each saved value"
    return Comparison(name, measure, report.findings, blocks, differences, theirs)


def with_model(report: ModelsReport, name: str, graph_index: GraphIndex) -> Comparison:
    blocks = list(describe_models(report))
    losses = {layer.node: layer.error for layer in report.layers}
    changed = {change.node_id: change for change in report.nodes}
    faulty = {finding.node_id for finding in report.faults}
    differences = {}
    for node in graph_index.nodes.values():
        loss, change = losses.get(node.label), changed.get(node.id)
        word = "" if loss else change.change if change else "differs" * (node.id in faulty)
        if loss or word:
            told = [(change.change, "; ".join(change.details))] if change else []
            differences[node.id] = NodeDifference(loss, node.id in faulty, word, told)

    def read(side: int, value: str, node_id: int) -> Value:
        if not report.values or graph_index.scope_of[node_id] is not graph_index.main:
            raise InspectError("only the values of two models' main graphs are paired")
        return report.values(value)[side]

    measure, ours, theirs = "error that each layer adds", partial(read, 0), partial(read, 1)
    worst = report.samples.worst if report.samples else None
    return Comparison(name, measure, report.findings, blocks, differences, theirs, ours, worst)
