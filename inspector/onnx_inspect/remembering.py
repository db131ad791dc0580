"""Answers about immutable things, kept for as long as the thing itself lives."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

Subject = TypeVar("Subject")
Answer = TypeVar("Answer")


def remembered(work: Callable[[Subject], Answer]) -> Callable[[Subject], Answer]:
    """Like `functools.cache`, which would keep every revision and its weights alive."""
    answers: WeakKeyDictionary[Subject, Answer] = WeakKeyDictionary()

    @wraps(work)
    def answer(subject: Subject) -> Answer:
        if subject not in answers:
            answers[subject] = work(subject)
        return answers[subject]

    return answer
