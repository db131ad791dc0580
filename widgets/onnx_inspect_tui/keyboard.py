"""The keys that have been typed and not yet handled, in order.

Textual hands each key to a widget's own queue, where a later key can overtake an earlier one that
opens a dialog or waits for the engine. Here one reader takes them all, as in a shell.
"""

import asyncio
from collections import deque

from textual.events import Key

# Stands for a click that has changed the state, so that the screen catches up with it.
CLICK = "click"


class Keyboard:
    def __init__(self) -> None:
        self.waiting: deque[Key] = deque()
        self.idle = asyncio.Event()  # Set while the reader has nothing to do.
        self._typed = asyncio.Event()

    def put(self, key: Key) -> None:
        self.waiting.append(key)
        self.idle.clear()
        self._typed.set()

    async def next(self) -> Key:
        while not self.waiting:
            self._typed.clear()
            self.idle.set()
            await self._typed.wait()
        return self.waiting.popleft()
