"""Everything that has been found wrong, faults first."""

from dataclasses import replace

from onnx_inspect.api.precision import repair_of
from onnx_inspect.findings import Finding
from onnx_inspect.text import counted
from onnx_inspect_tui.key_advice import with_keys
from onnx_inspect_tui.panes.rows import Document, Line
from onnx_inspect_tui.state import State
from onnx_inspect_tui.style import styled

_MOST = 200


def finding_lines(pane: Document, finding: Finding, *, titled: bool = False) -> list[Line]:
    """With a title, as in a list; without, as at its own node."""
    mark, style = ("✗", "fault") if finding.is_fault else ("!", "warning")
    if titled:
        lines = pane.paragraph((f"{mark} {finding.title}", style), subject=finding)
        lines += pane.paragraph(finding.message, indent=2)
    else:
        lines = pane.paragraph((f"{mark} {finding.kind}: ", style), finding.message)
    indent = 2 * titled
    told = replace(finding, advice=with_keys(finding.advice or ""), fix=None)
    details = (detail.partition(" ") for detail in told.details[1:])
    lines += pane.facts(((label, words) for label, _, words in details), indent)
    if repair := repair_of(finding):
        lines += pane.paragraph(
            ("Fix: ", "muted"), ("f", "key"), f" applies {repair}", indent=indent
        )
    return [*lines, Line(styled())]


def keys_for(finding: Finding) -> list[tuple[str, str]]:
    """The keys that act on a finding."""
    keys = [("g", "go to the cause")] * bool(finding.causes)
    return keys + [("f", "fix it")] * bool(repair_of(finding))


class FindingsPane(Document):
    def __init__(self, state: State) -> None:
        super().__init__(state, "findings")

    def write(self) -> list[Line]:
        found = self.state.findings.merged
        faults = sum(finding.is_fault for finding in found)
        counts = f"{counted(faults, 'fault')}, {counted(len(found) - faults, 'warning')}"
        self.name_it("Findings", counts)
        if not found:
            has_finished = self.state.snapshot.stop.reason == "finished"
            return self.paragraph("Nothing found" + ("." if has_finished else " so far."))
        lines = [line for f in found[:_MOST] for line in finding_lines(self, f, titled=True)]
        return lines + self.more(len(found) - _MOST)
