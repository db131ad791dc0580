"""The verdict of a comparison, its error along the run, and the nodes ranked by it."""

import heapq

import numpy as np

from onnx_inspect.text import counted
from onnx_inspect_tui import plots
from onnx_inspect_tui.comparison import Comparison
from onnx_inspect_tui.panes.findings import finding_lines
from onnx_inspect_tui.panes.rows import Document, Line, heading
from onnx_inspect_tui.state import State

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
            return self.paragraph("The model or its values have changed. x compares again.")
        self.name_it(f"Compared with {comparison.other}")
        faults = sum(finding.is_fault for finding in comparison.findings)
        verdict = (
            (f"✗ {counted(faults, 'fault')} found", "fault") if faults else ("✓ No fault", "good")
        )
        lines = self.paragraph(verdict)
        for finding in comparison.findings[:_MOST_FINDINGS]:
            lines += finding_lines(self, finding, titled=True)
        lines += self.facts(comparison.facts)
        return lines + self._plot(comparison) + self._ranking(comparison)

    def _plot(self, comparison: Comparison) -> list[Line]:
        series = np.array([gap.rank[1] for gap in comparison.gaps.values()])
        if np.count_nonzero(series) < 2:
            return []
        plot = plots.line(series, ("first node", "last"), self.line_width - 1, 7, logarithmic=True)
        return [*heading("Along the run", f"{comparison.measure}, log scale"), *map(Line, plot)]

    def _ranking(self, comparison: Comparison) -> list[Line]:
        gaps, nodes = comparison.gaps, self.state.atlas.nodes
        apart = (node_id for node_id, gap in gaps.items() if any(gap.rank) and node_id in nodes)
        worst = heapq.nlargest(_RANKED, apart, key=lambda node_id: gaps[node_id].rank)
        lines = self.ranking([(gaps[i].figure, gaps[i].style, nodes[i]) for i in worst])
        return heading("Ranked", "relative to the scale of each result") + lines if lines else []
