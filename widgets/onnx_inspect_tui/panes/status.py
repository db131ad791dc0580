"""The top line: the model and its inputs, and where the run stands."""

from rich.text import Text

from onnx_inspect.text import counted
from onnx_inspect_tui.panes.canvas import Canvas
from onnx_inspect_tui.state import State
from onnx_inspect_tui.style import styled
from onnx_inspect_tui.task_thread import Progress

_BAR = 10


class StatusLine(Canvas):
    progress: Progress | None = None  # Of work that takes long enough to show.

    def __init__(self, state: State) -> None:
        super().__init__(id="status")
        self.state = state

    def line(self, y: int) -> Text:
        right = self._working(self.progress) if self.progress else self._position()
        room = max(self.size.width - right.cell_len - 2, 1)
        left = self._model(room)
        left.truncate(room, overflow="ellipsis", pad=True)
        return styled(left, " ", right)

    def _model(self, room: int) -> Text:
        """Its name, and those facts that fit."""
        snapshot = self.state.snapshot
        revision, feed = snapshot.job.revision, snapshot.feed
        sizes = [f"{name}={size}" for name, size in feed.dims.items()]
        facts = [
            f"revision {snapshot.position}" + "*" * snapshot.is_unexported
            if snapshot.position
            else "",
            "generated inputs" * bool(feed.generated),
            " ".join(sizes),
            counted(self.state.graph_index.node_count, "node"),
            f"opset {revision.opsets['']}" if "" in revision.opsets else "",
        ]
        line = styled(" ", (revision.source.name if revision.source else "model", "bold"))
        for fact in filter(None, facts):
            if (longer := styled(line, (f" · {fact}", "muted"))).cell_len < room:
                line = longer
        return line

    def _position(self) -> Text:
        stop, (done, total) = self.state.snapshot.stop, self.state.snapshot.progress
        faults = [finding for finding in self.state.findings.merged if finding.is_fault]
        if stop.finding:
            reason = f"stopped: {stop.finding.kind}", "fault"
        elif stop.breakpoint:
            reason = "stopped: breakpoint", "current"
        elif stop.reason == "finished":
            reason = "finished", "good"
        else:
            reason = "ready" if stop.reason == "start" else "paused", ""
        found = f"✗ {counted(len(faults), 'fault')} · " if faults and not stop.finding else ""
        return styled((found, "fault"), f"step {done:,}/{total:,} · ", reason)

    def _working(self, progress: Progress) -> Text:
        filled = min(_BAR * progress.done // progress.total, _BAR) if progress.total else 0
        bar = styled(("━" * filled, "op"), ("─" * (_BAR - filled), "rule"), " ")
        count = f"{progress.done:,}/{progress.total:,} " if progress.total else ""
        return styled(
            (f"{progress.task} ", "current"),
            count,
            bar if count else "",
            ("esc", "key"),
            " cancels",
        )
