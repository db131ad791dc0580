"""The verdict of a comparison, its error along the run, and the nodes ranked by it."""

import heapq

import numpy as np

from onnx_inspect.tensors.statistics import shrink
from onnx_inspect.text import counted
from onnx_inspect_tui import plots
from onnx_inspect_tui.comparison import Comparison
from onnx_inspect_tui.panes.findings import finding_lines
from onnx_inspect_tui.panes.rows import Document, Line, heading
from onnx_inspect_tui.state import Place, State
from onnx_inspect_tui.style import fit, styled

_RANKED = 100
_MOST_FINDINGS = 10


class ComparePane(Document):
    def __init__(self, state: State) -> None:
        super().__init__(state, "compare")

    @property
    def sources(self) -> tuple[object, ...]:
        return (self.state.comparison,)

    def write(self) -> list[Line]:
        if not (comparison := self.state.comparison):
            self.name_it("Compare")
            return self.paragraph(
                "The model or its inputs have changed. ", ("x", "key"), " compares again."
            )
        self.name_it(f"Compared with {comparison.other}")
        faults = sum(finding.is_fault for finding in comparison.findings)
        verdict = (
            (f"✗ {counted(faults, 'fault')} found", "fault") if faults else ("✓ No fault", "good")
        )
        lines = self.paragraph(verdict)
        for finding in comparison.findings[:_MOST_FINDINGS]:
            lines += finding_lines(self, finding, titled=True)
        for label, words in comparison.facts:
            if words:
                lines += self.paragraph((f"{label} ", "muted"), words)
        return lines + self._plot(comparison) + self._ranking(comparison)

    def _plot(self, comparison: Comparison) -> list[Line]:
        series = np.array([[gap.rank[1] for gap in comparison.gaps.values()]])
        if not series.any():
            return []
        points = shrink(series, 1, 2 * plots.canvas_width(self.line_width))[0]
        plot = plots.line(points, ("first node", "last"), self.line_width - 1, 7, logarithmic=True)
        return [*heading("Along the run", f"{comparison.measure}, log scale"), *map(Line, plot)]

    def _ranking(self, comparison: Comparison) -> list[Line]:
        gaps, nodes = comparison.gaps, self.state.atlas.nodes
        apart = (node_id for node_id, gap in gaps.items() if any(gap.rank) and node_id in nodes)
        lines = [
            Line(
                styled(
                    (gaps[node_id].figure.rjust(9), gaps[node_id].style),
                    (f"  {fit(nodes[node_id].op, 14)} ", "op"),
                    fit(nodes[node_id].label, self.line_width - 27, keep_end=True),
                ),
                Place(nodes[node_id]),
            )
            for node_id in heapq.nlargest(_RANKED, apart, key=lambda node_id: gaps[node_id].rank)
        ]
        return heading("Ranked", "relative to the scale of each result") + lines if lines else []
