"""A thread that does one piece of work at a time, reports progress and can be cancelled."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, TypeVar
from weakref import WeakSet

from onnx_inspect.errors import InspectError
from onnx_inspect.progress import Cancelled, tick, watching

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    task: str = "Working"
    done: int = 0
    total: int | None = None


class TaskThread:
    """Its thread is a daemon, so that work which never ticks cannot hold up quitting."""

    def __init__(self, name: str) -> None:
        self.progress = Progress()
        self._submitted = self._cancelled = self._running = 0
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._awaited: WeakSet[asyncio.Future[Any]] = WeakSet()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[], T]) -> asyncio.Future[T]:
        future: Future[T] = Future()
        self._submitted += 1
        self._jobs.put((work, future))
        self._awaited.add(awaited := asyncio.wrap_future(future))
        return awaited

    def cancel(self) -> None:
        """All work submitted so far raises Cancelled at its next tick."""
        self._cancelled = self._submitted

    def close(self, wait: float = 0) -> None:
        self.cancel()
        for awaited in self._awaited:  # A late answer must not reach an event loop that is closed.
            awaited.cancel()
        self._jobs.put(None)
        self._thread.join(wait)

    def _serve(self) -> None:
        while job := self._jobs.get():
            work, future = job
            self._running += 1
            self.progress = Progress()
            if not future.set_running_or_notify_cancel():
                continue
            try:
                with watching(self._watch):
                    tick("Working")  # What was cancelled while it waited does not start.
                    future.set_result(work())
            except (Exception, Cancelled) as error:
                future.set_exception(error)
            except SystemExit as error:  # From an expression or a plug-in of the user's.
                future.set_exception(InspectError(f"the code called exit({error})"))

    def _watch(self, task: str, done: int, total: int | None) -> None:
        if self._running <= self._cancelled:
            raise Cancelled
        self.progress = Progress(task, done, total)
