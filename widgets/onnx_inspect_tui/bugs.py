"""A fault of our own must not close the debugger, which may hold rewrites that are not exported."""

from collections.abc import Iterator
from contextlib import contextmanager

from textual.message import Message
from textual.message_pump import MessagePump


class Bug(Message):
    def __init__(self, error: Exception) -> None:
        super().__init__()
        self.error = error


@contextmanager
def reporting_bugs(place: MessagePump) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        place.post_message(Bug(error))
