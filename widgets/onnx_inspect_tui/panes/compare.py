"""The report of a comparison, and a plot of its error along the run."""

from collections.abc import Sequence

import numpy as np

from onnx_inspect.present.blocks import Block, Table
from onnx_inspect_tui import plots
from onnx_inspect_tui.comparison import Comparison
from onnx_inspect_tui.panes.report import report_lines
from onnx_inspect_tui.panes.rows import Document, Line, heading
from onnx_inspect_tui.state import State
from onnx_inspect_tui.style import styled

_LONG = 10  # Rows.
_MOST_ROWS = 100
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
        self.name_it(
            f"Compared with {comparison.other}", "O opens the worst sample" * bool(comparison.worst)
        )
        summary, long_tables = _split(comparison.blocks)
        return [
            *report_lines(self, summary, most_findings=_MOST_FINDINGS),
            *self._plot(comparison),
            *[Line(styled())] * bool(long_tables),
            *report_lines(self, long_tables, _MOST_ROWS),
        ]

    def _plot(self, comparison: Comparison) -> list[Line]:
        series = np.array([difference.rank[1] for difference in comparison.differences.values()])
        if np.count_nonzero(series) < 2:
            return []
        plot = plots.line(series, ("first node", "last"), self.line_width - 1, 7, logarithmic=True)
        return [*heading("Along the run", f"{comparison.measure}, log scale"), *map(Line, plot)]


def _split(blocks: Sequence[Block]) -> tuple[list[Block], list[Block]]:
    """Long tables go last, each with its title, so that they bury no note."""
    summary: list[Block] = []
    long_tables: list[Block] = []
    for block in blocks:
        if isinstance(block, Table) and len(block.rows) > _LONG and block.left_out:
            long_tables += [summary.pop(), block]
        else:
            summary.append(block)
    return summary, long_tables
