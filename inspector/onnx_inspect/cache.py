"""Answers about immutable things, kept for as long as the thing itself lives."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

Subject = TypeVar("Subject")
Details = TypeVarTuple("Details")
Answer = TypeVar("Answer")


def cached_while_alive(
    work: Callable[[Subject, *Details], Answer],
) -> Callable[[Subject, *Details], Answer]:
    """Like `functools.cache`, which would keep every revision and its weights alive."""
    answers: WeakKeyDictionary[Subject, dict[tuple[*Details], Answer]] = WeakKeyDictionary()

    @wraps(work)
    def answer(subject: Subject, *details: *Details) -> Answer:
        known = answers.setdefault(subject, {})
        if details not in known:
            known[details] = work(subject, *details)
        return known[details]

    return answer
