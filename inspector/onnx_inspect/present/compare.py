"""The comparison with onnxruntime."""

from collections import Counter

from onnx_inspect.analysis.compare.report import CompareReport, NodeComparison, OutputComparison
from onnx_inspect.ops.traits import CONTROL_FLOW
from onnx_inspect.present.answers import describe_changes, with_changes
from onnx_inspect.present.blocks import (
    Blocks,
    Findings,
    Heading,
    Line,
    Row,
    notes,
    table,
    verdict,
)
from onnx_inspect.present.expected import describe_arrays
from onnx_inspect.runtime.providers import CPU
from onnx_inspect.tensors.difference import Difference
from onnx_inspect.text import counted, listed

_ROWS = 4


def describe_comparison(report: CompareReport) -> Blocks:

    checked = sum(row.introduced is not None for row in report.nodes.values())
    clean = f"onnxruntime {report.runtime} agrees with NumPy at {counted(checked, 'node')}"
    source = (
        ""
        if report.expected or report.samples
        else "; the source framework was not checked (see --expected)"
    )
    if skipped := sum(row.status in ("random", "unchecked") for row in report.nodes.values()):
        clean += f", with {counted(skipped, 'node')} unchecked"
    if all(finding.kind != "optimizer" for finding in report.findings):
        clean += ", and no optimizer was found at fault"
    yield with_changes(verdict(report, clean + source), report.answers, report.samples)
    yield Findings(report.findings)
    yield from describe_changes(report.answers, report.samples)
    if report.expected:
        yield from describe_arrays(report.expected)
    yield from _errors(report)
    yield from _placement(report)
    yield from notes(report.notes)


def _errors(report: CompareReport) -> Blocks:

    if report.outputs:
        yield Heading("Outputs, as a share of their scale")
        outputs = sorted(report.outputs, key=_largest_share, reverse=True)
        yield table(
            (
                Row((o.name, *map(_share, (o.unoptimized, o.optimized, o.noise))), subject=o.name)
                for o in outputs
            ),
            ("output", "against NumPy", "when optimized", "noise floor"),
            _ROWS,
        )
    if ranked := report.ranked:
        yield Heading("Nodes that introduce the most error")
        yield table(map(_node_row, ranked), ("node", "op", "introduced", "inherited", ""), _ROWS)


def _largest_share(output: OutputComparison) -> float:
    return max((d.relative for d in (output.unoptimized, output.optimized) if d), default=0.0)


def _node_row(row: NodeComparison) -> Row:
    said = row.status if row.status == "mismatch" else row.remark or row.status
    cells = row.node, row.op, _share(row.introduced), _share(row.inherited), said
    return Row(cells, "fault" if row.status == "mismatch" else "", row.node_id)


def _share(found: Difference | None) -> str:
    if found is None:
        return "-"
    if found.clash:
        return "shape or type"
    if found.discrete and found.differing:
        return f"{found.differing:,} of {found.size:,}"
    return f"{found.relative:.2g}"


def _placement(report: CompareReport) -> Blocks:

    if not report.placement:
        return
    places = (f"{counted(count, 'node')} on {name}" for name, count in report.placement.items())
    yield Heading(f"Ran {listed(places)}")
    if left := report.left_on_cpu:
        ops = Counter(row.op for row in left).most_common()
        names = listed((row.node for row in left), 3)
        yield Line(
            f"Left on the CPU: {listed((f'{n} {op}' for op, n in ops), 6)} ({names})", indent=2
        )
    plain = (row for row in report.nodes.values() if row.op not in CONTROL_FLOW)
    timed = sorted(plain, key=lambda row: -(row.seconds or 0))
    if slowest := [f"{row.node} {row.seconds * 1e3:,.2f} ms" for row in timed[:2] if row.seconds]:
        # A GPU works on after the call that onnxruntime times has returned.
        title = "Slowest" if report.provider == CPU else "Slowest to launch"
        yield Line(f"{title}: {listed(slowest)}", indent=2)
