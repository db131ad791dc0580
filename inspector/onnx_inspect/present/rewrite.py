"""Steps that were taken, and passes that could be."""

from onnx_inspect.model.save import note_on_leftovers
from onnx_inspect.present.blocks import Blocks, Findings, Line, Style, notes, table, verdict
from onnx_inspect.present.precision import describe_tradeoff
from onnx_inspect.rewrite.history import Entry
from onnx_inspect.rewrite.pass_list import PassList
from onnx_inspect.rewrite.steps import RewriteReport
from onnx_inspect.text import counted, listed

_STYLES: dict[str, Style] = {"equal": "good", "within rounding": "good", "unchecked": "warning"}


def describe_export(report: RewriteReport) -> Blocks:
    """Of steps whose model was to be written."""

    yield from _steps(report)
    if report.written:
        yield Line(f"Wrote {listed(report.written)}")
        yield from notes([note_on_leftovers(report.written)])
    else:
        yield Line("Nothing was written; --force writes the model all the same.")
    yield Findings(report.findings)


def describe_steps(report: RewriteReport) -> Blocks:
    yield from _steps(report)
    yield Findings(report.findings)


def _steps(report: RewriteReport) -> Blocks:
    change = size_change(report.start, report.end)
    is_changed = any(step.applied for step in report.steps)
    if report.declined and not report.faults and not report.unchecked:
        places = counted(report.declined, "place was", "places were")
        yield Line(f"DECLINED: {places} left unchanged; {change}", "warning")
    else:
        yield verdict(report, change if is_changed else "nothing matched")
    for step in report.steps:
        yield from describe_step(step)


def size_change(start: Entry, end: Entry) -> str:
    """A Constant that becomes a weight saves no work, so the count without them stands beside."""
    before, after = start.revision.node_count, end.revision.node_count
    change = f"{before:,} to {counted(after, 'node')}"
    if (before, after) == (start.nodes, end.nodes):
        return change
    return f"{change} ({start.nodes:,} to {end.nodes:,} without Constants)"


def style_of(step: Entry) -> Style:
    """An edit by hand may give other results without being a fault."""
    if not step.check:
        return ""
    if step.check.failure:
        return "fault"
    return "warning" if step.check.unchecked else _STYLES.get(step.check.verdict, "")


def describe_step(step: Entry) -> Blocks:
    if step.has_failed:
        yield Line(f"{step.title}: cannot be done", "fault")
        return
    if not step.check:
        yield Line(f"{step.title}: no match")
        return
    matches = counted(len(step.applied), "match", "matches")
    yield Line(
        f"{step.title}: {matches}; {step.check.verdict} ({step.check.summary})", style_of(step)
    )
    if len(step.counts) > 1:
        counts = (f"{name} {count:,}" for name, count in step.counts.items())
        yield Line(listed(counts, 12), "muted", indent=2)
    for number, reading in step.readings.items():
        yield Line(f"{number} → {reading}", "muted", indent=2)
    if step.check.tradeoff:
        yield from describe_tradeoff(step.check.tradeoff)
    if step.check.unchecked:
        yield Line(f"unchecked: {listed(map(str, step.check.unchecked), 3)}", "warning", indent=2)


def describe_matches(report: PassList) -> Blocks:
    total = sum(info.count or 0 for info in report.passes)
    yield verdict(report, counted(total, "match", "matches"))
    for info in report.passes:
        for match in info.matches:
            yield Line(f"{match.rule} at {match.label}")
            yield from (Line(f"- {text}", "removed", indent=2) for text in match.before)
            yield from (Line(f"+ {text}", "added", indent=2) for text in match.after)
        for miss in info.near_misses:
            yield Line(f"{miss.rule} declined {miss.label}: {miss.reason}", "muted")


def describe_passes(report: PassList) -> Blocks:
    matching = sum(bool(info.count) for info in report.passes if info.name != "simplify")
    yield verdict(report, f"{counted(matching, 'pass matches', 'passes match')}")
    rows = (
        (
            "  " * info.in_simplify + info.name + (f"={info.argument}" if info.argument else ""),
            "" if info.count is None else f"{info.count:,}",
            f"{len(info.near_misses):,}" if info.near_misses else "",
            info.summary,
        )
        for info in report.passes
    )
    yield table(rows, ("pass", "matches", "declined", "what it does"))
