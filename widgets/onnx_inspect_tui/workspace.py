"""The one screen: its panes, and the services that commands use."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Label

from onnx_inspect.api.snapshot import Snapshot, SnapshotTaker
from onnx_inspect.errors import InspectError
from onnx_inspect.present.blocks import Blocks
from onnx_inspect.progress import Cancelled, watching
from onnx_inspect.session import Session
from onnx_inspect.text import printable
from onnx_inspect_tui.action import Action
from onnx_inspect_tui.dialogs import Answers, Choice, Dialog, Field, Form, Picker
from onnx_inspect_tui.graph.index import GraphIndex
from onnx_inspect_tui.graph.latest_run import frame_of
from onnx_inspect_tui.graph.outline import MOST_FIRST_ROWS, first_folds
from onnx_inspect_tui.key_advice import with_keys
from onnx_inspect_tui.keyboard import Keyboard
from onnx_inspect_tui.node_values import read_node_values, value_text, watch_text
from onnx_inspect_tui.panes.compare import ComparePane
from onnx_inspect_tui.panes.findings import FindingsPane
from onnx_inspect_tui.panes.footer import Footer
from onnx_inspect_tui.panes.graph import GraphPane
from onnx_inspect_tui.panes.help import HelpPane
from onnx_inspect_tui.panes.node import NodePane
from onnx_inspect_tui.panes.overview import OverviewPane
from onnx_inspect_tui.panes.results import ResultsPane
from onnx_inspect_tui.panes.rewrites import RewritesPane
from onnx_inspect_tui.panes.rows import Document, Fetching, Rows
from onnx_inspect_tui.panes.run import RunPane
from onnx_inspect_tui.panes.status import StatusLine
from onnx_inspect_tui.panes.tensor import TensorPane
from onnx_inspect_tui.state import State
from onnx_inspect_tui.static_analysis import StaticAnalysis
from onnx_inspect_tui.task_thread import TaskThread

T = TypeVar("T")
Pane = Rows | TensorPane

WIDE = 120
_FRAME = 6  # Lines of a wide screen that are not rows of the graph.
_PATIENCE = 0.15  # Seconds of work before its progress shows.
_EARLY_ESCAPE = 1.0  # Seconds of work before an escape that was typed ahead cancels it.


class Workspace(Screen[None], inherit_bindings=False):
    """A report, such as the findings, takes the place of the node and tensor panes."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]  # noqa: RUF012
    AUTO_FOCUS = "#graph"

    def __init__(self, session: Session, groups: Mapping[str, Sequence[Action]]) -> None:
        super().__init__()
        self.actions = [action for group in groups.values() for action in group]
        self.keyboard = Keyboard()
        self._session, self._snapshots = session, SnapshotTaker(session, value_text)
        self.state = state = State(self._snapshots.take())
        self.engine, self.static_analysis = TaskThread("engine"), StaticAnalysis(self)
        self.status, self.footer = StatusLine(state), Footer(self.actions)
        self.graph, self.run = GraphPane(state), RunPane(state)
        self.node, self.tensor = NodePane(state), TensorPane(state)
        self.findings, self.overview = FindingsPane(state), OverviewPane(state)
        self.compare, self.help = ComparePane(state), HelpPane(state, groups)
        self.rewrites, self.results = RewritesPane(state), ResultsPane(state)
        self.reports = (
            self.findings,
            self.overview,
            self.compare,
            self.help,
            self.rewrites,
            self.results,
        )
        self.report: Document | None = None
        self.is_zoomed = False
        self._left = Vertical(self.graph, self.run, id="left")
        self._details = Container(self.node, self.tensor, id="details")
        self._message = Label(id="message")
        self._values_read_for: tuple[object, ...] = ()
        self._answers: Answers = {}
        self._watched: tuple[object, ...] = ()

    def compose(self) -> ComposeResult:
        self._arrange()
        yield self.status
        yield Container(self._left, self._details, *self.reports, id="panes")
        yield self.footer
        yield self._message

    @property
    def pane(self) -> Pane:
        """The one that has the focus."""
        return self.focused if isinstance(self.focused, Pane) else self.graph

    @property
    def is_busy(self) -> bool:
        return self.status.progress is not None

    @property
    def first_rows(self) -> int:
        """About how many rows of the graph show at once, up to those of a first look."""
        width, height = self.app.size
        return min(height - _FRAME if width >= WIDE else height // 2, MOST_FIRST_ROWS)

    def focus_on(self, pane: Pane) -> None:
        """Bring a pane into view, and give it the keys."""
        if isinstance(pane, Document) and pane in self.reports:
            self.report = pane
        elif pane not in (self.graph, self.run) or self.size.width < WIDE:
            self.report = None
        self._arrange(pane)
        self.set_focus(pane, scroll_visible=False)

    def toggle(self, report: Document) -> None:
        if self.report is report:
            self.close_report()
        else:
            self.focus_on(report)

    def show_results(self, title: str, blocks: Blocks, note: str = "") -> None:
        self.results.take(title, blocks, note)
        self.focus_on(self.results)

    def close_report(self) -> None:
        self.report = None
        self.focus_on(self.graph)

    def say(self, words: str, *, is_error: bool = False) -> None:
        """It stays until the next key."""
        if words or self._message.display:
            self._message.update(Content("\n".join(map(printable, words.splitlines()))))
            self._message.set_class(is_error, "error")
            self._message.display = bool(words)

    async def work(self, task: Callable[[Session], T]) -> T:
        """Use the session on the engine's thread, then take up the state that it is left in."""
        known, job = self.state.graph_index.revision, self.state.snapshot.job
        taken: list[tuple[Snapshot, GraphIndex | None]] = []

        def take() -> None:
            with watching(None):
                snapshot = self._snapshots.take()
                revision = snapshot.job.revision
                taken.append((snapshot, None if revision is known else GraphIndex(revision)))

        def run() -> T:
            try:
                result = task(self._session)
            except BaseException:
                with suppress(InspectError):  # A changed file must not hide why a reload failed.
                    take()
                raise
            take()
            return result

        try:
            return await self.read(lambda session: run())
        finally:
            if taken:
                self.state.adopt(*taken[0])
                if self.report is self.results and self.state.snapshot.job is not job:
                    self.close_report()  # It is of another model, or of other inputs.
                self.static_analysis.follow(self.state.snapshot)

    async def read(self, task: Callable[[Session], T]) -> T:
        """As `work`, for a task that changes nothing."""
        future, started = self.engine.submit(lambda: task(self._session)), time.monotonic()
        try:
            while not (await asyncio.wait([future], timeout=_PATIENCE))[0]:
                self.status.progress = self.engine.progress
                self.status.redraw()
                waiting = self.keyboard.waiting
                is_due = time.monotonic() - started > _EARLY_ESCAPE
                if is_due and waiting and waiting[0].key in ("escape", "ctrl+c"):
                    self.cancel()
        finally:
            if self.is_busy:
                self.status.progress = None
                self.status.redraw()
        return future.result()

    def cancel(self) -> None:
        """Stop the engine's work, and drop the keys that were waiting for it."""
        self.keyboard.waiting.clear()
        self.engine.cancel()

    async def converse(self, dialog: Dialog, accept: Callable[[], Awaitable[T]]) -> T:
        """Show a dialog until `accept` takes its answer. It stays open on a complaint."""
        dialog.recall(self._answers)
        await self.app.push_screen(dialog)
        try:
            while True:
                await dialog.converse(self.keyboard)
                try:
                    result = await accept()
                except InspectError as error:
                    dialog.complain(with_keys(str(error)))
                else:
                    dialog.remember(self._answers)
                    return result
        finally:
            if self.app.is_running:
                await self.app.pop_screen()

    async def ask(
        self, title: str, accept: Callable[[str], Awaitable[T]], field: Field, hint: str = ""
    ) -> T:
        form = Form(title, {"": field}, hint)

        async def accept_text() -> T:
            if not form.answers[0]:
                raise InspectError("type something, or press esc")
            return await accept(form.answers[0])

        return await self.converse(form, accept_text)

    async def pick(self, title: str, choices: Sequence[Choice[T]], hint: str = "") -> T:
        picker = Picker(title, choices, hint)

        async def accept() -> T:
            if not picker.chosen:
                raise InspectError("nothing matches")
            return picker.chosen.value

        return await self.converse(picker, accept)

    async def catch_up(self) -> None:
        """Fetch the values that the selection calls for, and draw."""
        state = self.state
        snapshot, graph_index, location = state.snapshot, state.graph_index, state.location
        try:
            if location and self._values_read_for != (wanted := (snapshot, location)):
                self._values_read_for, body = wanted, graph_index.scope_of[location.node.id]
                frame = frame_of(snapshot, graph_index, body)
                state.node_values = await self.read(
                    lambda s: read_node_values(s, frame, body, location.node, location.port)
                )
            if state.watches and self._watched != (watched := (snapshot, *state.watches)):
                self._watched, expressions = watched, list(state.watches)
                state.watches = await self.read(
                    lambda session: {e: watch_text(session, e) for e in expressions}
                )
            if isinstance(report := self.report, Fetching) and report.is_stale:
                report.take(await self.read(report.fetch))
        except (Cancelled, Exception):
            self.close_report()  # Or the next key would start the same work again.
            raise
        finally:
            self.redraw()
            self.static_analysis.follow(state.snapshot)

    def redraw(self) -> None:
        self._arrange()
        shown: list[Pane] = [self.report] if self.report else [self.node, self.tensor]
        for pane in (self.graph, self.run, *shown):
            pane.redraw()
        self.status.redraw()
        self.footer.follow(self.pane.id)

    def on_mount(self) -> None:
        if self.first_rows < MOST_FIRST_ROWS and not self.state.outline.is_flat:
            self.state.fold(first_folds(self.state.graph_index, self.first_rows))

    def on_resize(self) -> None:
        self._arrange()

    def on_unmount(self) -> None:
        self.static_analysis.close()
        self.engine.close(wait=3)  # Long enough for it to clear up after itself.

    def _arrange(self, focused: Pane | None = None) -> None:
        pane = focused or self.pane
        is_narrow = self.has_class("-narrow")
        is_left, alone = pane in (self.graph, self.run), self.is_zoomed
        self._left.display = is_left if alone else not (self.report and is_narrow)
        self._details.display = not self.report and not (alone and is_left)
        for each in (self.node, self.tensor):
            each.display = not alone or each is pane
        for report in self.reports:
            report.display = report is self.report and not (alone and is_left)
        self.set_class(alone, "zoomed")
        state = self.state
        has_findings = bool(state.location and state.findings.at(state.location.node))
        self._details.set_class(is_left and not has_findings, "aside")
