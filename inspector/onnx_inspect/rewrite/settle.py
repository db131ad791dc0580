"""Answering a repair's questions with the readings that reproduce the framework's results."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from onnx_inspect.errors import InspectError
from onnx_inspect.model.revision import Revision
from onnx_inspect.progress import tick
from onnx_inspect.rewrite.action import ApplyPass
from onnx_inspect.rewrite.engine.question import AS_IT_IS, Question, Readings, Unsettled
from onnx_inspect.rewrite.passes import Pass, find_pass

_MOST_TRIES = 128
# How many numbers are tried together when nothing but the results hints at them.
_MOST_OPTIONAL = 3
_TOO_SMALL = (
    "the expected results do not tell, so save them again with every dimension larger than it "
    "was traced, and odd if it may be"
)
Shortfall = Callable[[Revision], str | None]


def settled(
    action: ApplyPass,
    revision: Revision,
    passes: Mapping[str, Pass],
    shortfall: Shortfall,
    dims: Mapping[str, int],
) -> ApplyPass:
    """The action with the only readings that leave no `shortfall` at the sizes `dims`."""
    if not find_pass(passes, action.name)[0].asking or action.node is not None:
        return action
    return replace(action, readings=_Settler(action, revision, passes, shortfall, dims).readings())


class _Settler:
    def __init__(
        self,
        action: ApplyPass,
        revision: Revision,
        passes: Mapping[str, Pass],
        shortfall: Shortfall,
        dims: Mapping[str, int],
    ) -> None:
        self.action, self.revision, self.passes = action, revision, passes
        self.repair, self.shortfall = find_pass(passes, action.name)[0], shortfall
        self.dims = dims
        self.refusals: list[InspectError] = []
        self.asked: dict[str, Question] = {}
        self.tried: dict[frozenset[tuple[str, str]], str | None] = {}

    def readings(self) -> Readings:
        """An optional question is taken up only if the others do not suffice."""
        level = list(self._completed(self.action.readings))
        for _ in range(_MOST_OPTIONAL + 1):
            if fitting := [readings for readings in level if not self._flaw(readings)]:
                return self._only(fitting)
            wider = (more for readings in level for more in self._widened(readings))
            level = list({frozenset(readings.items()): readings for readings in wider}.values())
        raise self._failure("no reading of its sizes reproduces the expected results")

    def _questions(self, readings: Readings, is_thorough: bool) -> list[Question]:
        found = self.repair.questions(self.revision, readings, is_thorough)
        self.asked |= {question.key: question for question in found}
        return list(found)

    def _completed(self, readings: Readings) -> Iterator[Readings]:
        """Every way to answer the questions that need an answer."""
        question = next((q for q in self._questions(readings, False) if not q.is_optional), None)
        if not question:
            self._flaw(readings)  # It counts the tries.
            yield readings
            return
        if readings.get(question.key) != self.action.readings.get(question.key):
            return  # Another reading rules out the one that was tried here.
        is_larger = [self.dims.get(dim, 0) > size for dim, size in question.traced.items()]
        if len(question.readings) < 2 and not (is_larger and all(is_larger)):
            raise Unsettled(self.action.name, question, _TOO_SMALL)  # No rival would show it up.
        for reading in question.readings:
            yield from self._completed({**readings, question.key: reading})

    def _widened(self, readings: Readings) -> Iterator[Readings]:
        for question in self._questions(readings, True):
            for reading in question.readings if question.key not in readings else ():
                if reading != AS_IT_IS:
                    yield from self._completed({**readings, question.key: reading})

    def _flaw(self, readings: Readings) -> str | None:
        if (key := frozenset(readings.items())) not in self.tried:
            if len(self.tried) == _MOST_TRIES:
                raise self._failure(f"it gave up after {_MOST_TRIES} readings of its sizes")
            tick("Trying readings", len(self.tried), _MOST_TRIES)
            try:
                done = replace(self.action, readings=readings).perform(self.revision, self.passes)
                self.tried[key] = self.shortfall(done.revision)
            except InspectError as refusal:
                self.tried[key] = str(refusal)
                self.refusals.append(refusal)
        return self.tried[key]

    def _only(self, fitting: list[Readings]) -> Readings:
        first, *others = fitting
        if not others:
            return first
        key = next(k for k in {**first, **others[0]} if first.get(k) != others[0].get(k))
        raise Unsettled(self.action.name, self.asked[key], _TOO_SMALL)

    def _failure(self, what: str) -> InspectError:
        if self.refusals and len(self.refusals) == len(self.tried):
            return self.refusals[0]
        flaw = next(iter(self.tried.values()), None)
        detail = f" (with the first, {flaw})" if flaw else ""
        return InspectError(
            f"{self.action.name} declined: {what}{detail}; compare --expected finds where the "
            "model departs from them"
        )
