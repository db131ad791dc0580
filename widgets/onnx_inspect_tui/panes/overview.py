"""The model as a whole and, for what has run, where the time, the memory and the range go."""

import heapq
import math
from collections.abc import Callable, Mapping

import numpy as np

from onnx_inspect.api import overview
from onnx_inspect.api.overview import InfoReport
from onnx_inspect.api.profiling import Profile, profile
from onnx_inspect.model.graph import Node
from onnx_inspect.present.info import describe_info
from onnx_inspect.session import Session
from onnx_inspect.text import bytes_text
from onnx_inspect_tui import plots
from onnx_inspect_tui.formatting import duration, number
from onnx_inspect_tui.panes.report import report_lines
from onnx_inspect_tui.panes.rows import Fetching, Line, heading
from onnx_inspect_tui.state import State
from onnx_inspect_tui.style import fit, styled

_TOP = 5
_MOST_PORTS = 60
_LONGEST_TEXT = 300


class OverviewPane(Fetching[tuple[InfoReport, Profile]]):
    def __init__(self, state: State) -> None:
        super().__init__(state, "overview")
        self.name_it("Overview")

    @property
    def depends_on(self) -> object:
        return self.state.snapshot

    def fetch(self, session: Session) -> tuple[InfoReport, Profile]:
        return overview.info(session), profile(session)

    def write_fetched(self, fetched: tuple[InfoReport, Profile]) -> list[Line]:
        info, costs = fetched
        blocks = describe_info(info, self.state.snapshot.feed.notes, most_ops=len(info.op_counts))
        lines = report_lines(self, blocks, _MOST_PORTS, most_findings=_TOP)
        if metadata := self.facts((k, text[:_LONGEST_TEXT]) for k, text in info.metadata.items()):
            lines += heading("Metadata") + metadata
        return lines + self._run(costs)

    def _run(self, costs: Profile) -> list[Line]:
        if not costs:
            return heading("Time, memory and range", "come with the run: press c")
        seconds: dict[Node, float] = {}
        sizes: dict[Node, float] = {}
        peaks: dict[Node, float] = {}
        costs = tuple(
            cost for cost in costs if cost.node.id not in self.state.graph_index.constants
        )
        for cost in costs:
            seconds[cost.node] = seconds.get(cost.node, 0) + cost.seconds
            sizes[cost.node] = max(sizes.get(cost.node, 0), cost.size)
            if cost.peak is not None and math.isfinite(cost.peak):
                peaks[cost.node] = max(peaks.get(cost.node, 0), cost.peak)
        series = np.array([cost.peak for cost in costs if cost.peak is not None])
        lines = heading("Range along the run", "largest magnitudes, log scale")
        if series.size:
            plot = plots.line(series, ("start", "now"), self.line_width - 1, 8, logarithmic=True)
            lines += map(Line, plot)
        return [
            *lines,
            *self._ranking(peaks, number),
            *heading("Most time", f"of {duration(sum(seconds.values()))} in NumPy"),
            *self._ranking(seconds, duration),
            *heading("Most memory", "for their outputs"),
            *self._ranking(sizes, bytes_text),
        ]

    def _ranking(self, figures: Mapping[Node, float], word: Callable[[float], str]) -> list[Line]:
        top = heapq.nlargest(_TOP, figures, key=figures.__getitem__)
        width = min(max((len(node.op) for node in top), default=0), self.line_width // 3)
        lines = []
        for node in top:
            figure, op = word(figures[node]).rjust(9), fit(node.op, width)
            name = fit(node.label, self.line_width - width - 13, keep_end=True)
            lines.append(Line(styled((figure, "type"), (f"  {op} ", "op"), name), node.id))
        return lines
