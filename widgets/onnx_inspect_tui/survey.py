"""Finding out, in the background, what can be known of a model without running it."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from onnx_inspect.model.inference import infer_types
from onnx_inspect.model.revision import Revision
from onnx_inspect.ops.validity import check_validity
from onnx_inspect.shapes.likely import likely_types
from onnx_inspect_tui.bugs import reporting_bugs
from onnx_inspect_tui.worker import Worker

if TYPE_CHECKING:
    from onnx_inspect_tui.workspace import Workspace

MOST_SYMBOLIC = 20_000  # Nodes. On more, symbolic shapes would hold up the keys for many seconds.


class Surveyor:
    def __init__(self, workspace: "Workspace") -> None:
        self.task: asyncio.Task[None] | None = None
        self._workspace, self._worker = workspace, Worker("surveyor")
        self._revision: Revision | None = None

    def follow(self, revision: Revision) -> None:
        if revision is not self._revision:
            self._stop()
            self._revision, self.task = revision, asyncio.create_task(self._survey(revision))

    def close(self) -> None:
        self._stop()
        self._worker.close()

    def _stop(self) -> None:
        self._worker.cancel()
        if self.task:
            self.task.cancel()

    async def _survey(self, revision: Revision) -> None:
        """After the first frame, and the quickest things first."""
        workspace, state, learn = self._workspace, self._workspace.state, self._worker.submit
        is_huge = state.atlas.node_count > MOST_SYMBOLIC
        await workspace.wait_for_refresh()
        with reporting_bugs(workspace):
            # Without the declarations, this is the inference that the check of validity needs too.
            state.types = await learn(lambda: infer_types(revision, trust_declared=not is_huge))
            workspace.redraw()
            invalid = await learn(lambda: check_validity(revision))
            state.ledger = replace(state.ledger, invalid=invalid)
            workspace.redraw()
            if not is_huge:
                state.types = await learn(lambda: likely_types(revision))
                workspace.redraw()
