"""The application. It takes each key in turn to its action."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable

from textual import events
from textual.app import App

from onnx_inspect.errors import InspectError, lack_of_memory
from onnx_inspect.progress import Cancelled
from onnx_inspect.session import Session
from onnx_inspect_tui.action import Action
from onnx_inspect_tui.actions import GROUPS
from onnx_inspect_tui.bugs import Bug, reporting_bugs
from onnx_inspect_tui.dialogs import Dismissed
from onnx_inspect_tui.key_advice import with_keys
from onnx_inspect_tui.keyboard import CLICK
from onnx_inspect_tui.style import DARK, LIGHT
from onnx_inspect_tui.workspace import Workspace


class Inspector(App[None], inherit_bindings=False):
    CSS_PATH = "inspector.tcss"
    ENABLE_COMMAND_PALETTE = False  # Ours keeps typed keys in order.
    ALLOW_SELECT = False

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.title = "onnx-inspect"
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = DARK.name
        self.workspace = Workspace(session, GROUPS)

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return DARK.variables

    async def on_mount(self) -> None:
        await self.push_screen(self.workspace)
        self.run_worker(self._serve())

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key) or event.is_forwarded:
            return await super().on_event(event)
        workspace, action = self.workspace, self._action_for(event)
        if workspace.is_busy:
            if event.key in ("escape", "ctrl+c"):
                return workspace.cancel()
            if event.key == "q" and self.screen is workspace:
                workspace.cancel()
            elif self._can_run_during_work(action):
                await self._guarded(lambda: action.command(workspace) if action else None)
                return workspace.redraw()
        return workspace.keyboard.put(event)

    async def settled(self) -> None:
        """Wait until every key so far has had its full effect."""
        workspace = self.workspace
        await workspace.keyboard.idle.wait()
        if analysis := workspace.static_analysis.task:
            await asyncio.wait([analysis])
        while drawing := workspace.tensor.drawing:
            await asyncio.wait([drawing])

    async def _serve(self) -> None:
        workspace = self.workspace
        while True:
            await self._guarded(workspace.catch_up)
            key = await workspace.keyboard.next()
            if key.key != CLICK:
                workspace.say("")
            if action := self._action_for(key):
                await self._guarded(lambda: action.command(workspace))

    def _action_for(self, key: events.Key) -> Action | None:
        pane = self.workspace.pane.id
        typed = key.character if key.is_printable and key.key != "space" else key.key
        offered = [a for a in self.workspace.actions if typed in a.keys and a.applies_in(pane)]
        return min(offered, key=lambda action: not action.only_in, default=None)

    def _can_run_during_work(self, action: Action | None) -> bool:
        is_next = self.screen is self.workspace and not self.workspace.keyboard.waiting
        return is_next and not (action and inspect.iscoroutinefunction(action.command))

    async def _guarded(self, command: Callable[[], Awaitable[None] | None]) -> None:
        """No failure of one command closes the debugger."""
        with reporting_bugs(self):
            try:
                if pending := command():
                    await pending
            except Dismissed:
                pass
            except Cancelled:
                self.workspace.say("Cancelled.")
            except (InspectError, MemoryError) as error:
                self._explain(error)

    def on_bug(self, bug: Bug) -> None:
        self._explain(bug.error)

    def _explain(self, error: Exception) -> None:
        if isinstance(error, InspectError):
            words = with_keys(str(error))
        elif isinstance(error, MemoryError):
            words = lack_of_memory(error)
        else:
            words = f"A bug in onnx-inspect stopped this: {type(error).__name__}: {error}"
        self.workspace.say(words, is_error=True)
