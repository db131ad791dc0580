"""The model as a whole and, for what has run, where the time, the memory and the range go."""

import heapq
import math
from collections.abc import Callable, Mapping

import numpy as np

from onnx_inspect.analysis.overview import InfoReport
from onnx_inspect.api import overview
from onnx_inspect.model.graph import Node
from onnx_inspect.session import Session
from onnx_inspect.text import bytes_text, counted
from onnx_inspect_tui import plots
from onnx_inspect_tui.panes.rows import Fetching, Line, heading
from onnx_inspect_tui.profile import Profile, profile
from onnx_inspect_tui.state import Place, State
from onnx_inspect_tui.style import fit, styled
from onnx_inspect_tui.wording import duration, number, short_type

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
        return overview.info(session), profile(session.debugger)

    def write_fetched(self, fetched: tuple[InfoReport, Profile]) -> list[Line]:
        info, costs = fetched
        opsets = ", ".join(f"{domain} {version}" for domain, version in info.opsets.items())
        size = f"{counted(info.parameters, 'parameter')} in {bytes_text(info.weight_bytes)}"
        facts = [
            ("opsets", opsets),
            ("IR", str(info.ir_version)),
            ("producer", info.producer or ""),
        ]
        lines = self.paragraph((counted(info.nodes, "node"), "bold"), f", {size}")
        metadata = ((key, words[:_LONGEST_TEXT]) for key, words in info.metadata.items())
        lines += self.facts([*facts, *metadata])
        counts = "  ".join(f"{op}\N{MULTIPLICATION SIGN}{n:,}" for op, n in info.op_counts.items())
        ops = heading("Operators") + self.paragraph(counts)
        return lines + self._ports(info) + ops + self._run(costs)

    def _ports(self, info: InfoReport) -> list[Line]:
        main, notes = self.state.atlas.main, self.state.snapshot.feed.notes
        half, lines = self.line_width // 2, []
        for title, ports, nodes in (
            ("Inputs", [port for port in info.inputs if not port.has_default], main.inputs),
            ("Outputs", info.outputs, main.outputs),
        ):
            lines += heading(title, f"the first {_MOST_PORTS}" * (len(ports) > _MOST_PORTS))
            width = min(max((len(port.name) for port in ports), default=0), half)
            for port in ports[:_MOST_PORTS]:
                name, note = fit(port.name, width, keep_end=True), notes.get(port.name, "")
                text = styled(
                    name, "  ", (short_type(str(port.type)), "type"), (f"  {note}", "muted")
                )
                lines.append(Line(text, Place(nodes[port.name]) if port.name in nodes else None))
        return lines

    def _run(self, costs: Profile) -> list[Line]:
        if not costs:
            return heading("Time, memory and range", "come with the run: press c")
        seconds: dict[Node, float] = {}
        sizes: dict[Node, float] = {}
        peaks: dict[Node, float] = {}
        costs = tuple(cost for cost in costs if cost.node.id not in self.state.atlas.constants)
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
        return self.ranking([(word(figures[node]), "type", node) for node in top])
