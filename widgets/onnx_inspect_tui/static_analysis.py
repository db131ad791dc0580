"""Finding out, in the background, what can be known of a model without running it."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from onnx_inspect.api.overview import static_facts
from onnx_inspect.api.snapshot import Snapshot
from onnx_inspect_tui.bugs import reporting_bugs
from onnx_inspect_tui.task_thread import TaskThread

if TYPE_CHECKING:
    from onnx_inspect_tui.workspace import Workspace


class StaticAnalysis:
    def __init__(self, workspace: "Workspace") -> None:
        self.task: asyncio.Task[None] | None = None
        self._workspace, self._thread = workspace, TaskThread("static analysis")
        self._job: object = None

    def follow(self, snapshot: Snapshot) -> None:
        if snapshot.job is not self._job:
            self._stop()
            self._job, self.task = snapshot.job, asyncio.create_task(self._analyze(snapshot))

    def close(self) -> None:
        self._stop()
        self._thread.close()

    def _stop(self) -> None:
        self._thread.cancel()
        if self.task:
            self.task.cancel()

    async def _analyze(self, snapshot: Snapshot) -> None:
        workspace, state = self._workspace, self._workspace.state
        stages = static_facts(snapshot.job)
        await workspace.wait_for_refresh()  # The first frame comes first.
        with reporting_bugs(workspace):
            while facts := await self._thread.submit(lambda: next(stages, None)):
                state.types, state.fed_types = facts.types, facts.fed
                state.findings = replace(state.findings, invalid=facts.invalid)
                workspace.redraw()
