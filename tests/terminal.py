"""The debugger in a headless terminal, for tests to type at and read from."""

import asyncio
from contextlib import asynccontextmanager

from textual.events import Key, MouseScrollDown

import onnx_inspect
from onnx_inspect_tui.app import Inspector
from onnx_inspect_tui.bugs import Bug

NARROW, WIDE = (80, 24), (140, 36)
HANG = 300  # Seconds.


class Terminal:
    def __init__(self, pilot, session, bugs):
        self.pilot, self.session, self.bugs = pilot, session, bugs
        self.app, self.workspace = pilot.app, pilot.app.workspace
        self.state = self.workspace.state
        # A pilot cannot wait for an app that is closing, so quitting is only noted.
        self.has_quit, self.app.exit = False, lambda: setattr(self, "has_quit", True)

    def send(self, *keys):
        """As fast as a terminal can deliver them, without waiting for their effect."""
        for key in keys:
            self.app.post_message(Key(key, key if len(key) == 1 else None))

    async def press(self, *keys):
        self.send(*keys)
        await self.settle()

    async def answer(self, key, *texts):
        """Open a dialog, and type each text with `enter` after it."""
        await self.press(key, *(key for text in texts for key in (*text, "enter")))

    async def settle(self, rounds=3):
        """A key leads to a layout, that to a resize, and that to a new drawing."""
        for _ in range(rounds):
            await self.pilot.pause(0)
            await asyncio.wait_for(self.app.settled(), HANG)

    async def until(self, condition):
        async with asyncio.timeout(HANG):
            while not condition():
                await self.pilot.pause(0.01)

    async def click(self, words, **options):
        """On the last place where the screen shows these words."""
        lines = reversed(list(enumerate(self.lines)))
        offset = next((line.rindex(words), y) for y, line in lines if words in line)
        await self.pilot.click(offset=offset, **options)
        await self.settle()

    async def wheel_down(self, pane):
        x, y = pane.content_region.offset
        self.app.post_message(MouseScrollDown(None, x, y, 0, 0, 0, False, False, False, x, y))
        await self.settle()

    @property
    def segments(self):
        """What Textual would send to the terminal, line by line."""
        with self.app._context():
            frame = self.app.screen._compositor.render_update(True, self.app._background_screens)
        return [[segment for strip in line for segment in strip] for line in frame.strips]

    @property
    def lines(self):
        return ["".join(segment.text for segment in line).rstrip() for line in self.segments]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def status(self):
        return self.lines[0]

    @property
    def selected(self):
        return self.state.location.node.label

    @property
    def rows(self):
        return [row.heading or row.name for row in self.state.outline.rows if not row.is_note]


@asynccontextmanager
async def opened(model, inputs=None, size=WIDE, **options):
    """Fails if an unexpected error was caught and the test has not taken it out of `bugs`."""
    session, bugs = onnx_inspect.open(model, inputs, **options), []

    def listen(message):
        if isinstance(message, Bug) and message.error not in bugs:
            bugs.append(message.error)

    async with Inspector(session).run_test(size=size, message_hook=listen) as pilot:
        terminal = Terminal(pilot, session, bugs)
        await terminal.settle()
        try:
            yield terminal
        finally:
            if bugs:
                raise bugs[0]
