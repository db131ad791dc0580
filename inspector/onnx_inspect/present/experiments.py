"""The test of chunks, and the risks of float16."""

from onnx_inspect.analysis.chunks import ChunkReport
from onnx_inspect.analysis.float16 import Float16Risk, Float16Risks
from onnx_inspect.present.blocks import Blocks, Heading, Line, Row, Style, Table, ValueAt, table
from onnx_inspect.text import counted

_MOST_RISKS = 12


def describe_chunks(report: ChunkReport) -> Blocks:
    """The part that follows its findings."""
    if report.unchecked and report.faults:  # Otherwise the verdict says so.
        yield Line(f"Not compared: {report.unchecked}", "warning")
    if not report.differences:
        return
    outcome = "differ from" if report.faults else "equal"
    largest = max(found.relative for found in report.differences.values())
    yield Line(
        f"{counted(len(report.lengths), 'chunk')} along {report.dim} {outcome} the whole "
        f"(largest difference: {largest:.2g} of an output's scale)"
    )
    rows = [Row((name, str(found)), subject=name) for name, found in report.differences.items()]
    yield Table(rows, is_summed_up=True)


def describe_float16(found: Float16Risks) -> Blocks:

    overflowing = sum(risk.fate == "overflows" for risk in found.risks)
    extent = f" before {found.stopped_at} failed" if found.stopped_at else ""
    yield Heading(
        f"In float16, {overflowing:,} would overflow and {len(found.risks) - overflowing:,} would "
        f"vanish, of {counted(found.checked, 'float32 tensor')}{extent}"
    )
    # Where a risk begins is what to mend, so those come first if there is no room for all.
    risks = sorted(found.risks, key=lambda risk: risk.inherited)
    yield table(map(_risk_row, risks), most=_MOST_RISKS)


def _risk_row(risk: Float16Risk) -> Row:
    cells = risk.name, risk.op or "", risk.fate + " (inherited)" * risk.inherited, str(risk)
    style: Style = "muted" if risk.inherited else "fault" if risk.fate == "overflows" else "warning"
    subject = risk.name if risk.node_id is None else ValueAt(risk.node_id, risk.name)
    return Row(cells, style, subject)
