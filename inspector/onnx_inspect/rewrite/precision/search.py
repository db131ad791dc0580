"""The fewest parts to have in full precision, found by their measured effect on the outputs."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.progress import tick
from onnx_inspect.rewrite.precision.tradeoff import Point, weight_bytes
from onnx_inspect.rewrite.precision.trials import Score, Trial, Trials, stricter

Parts = frozenset[Node]
# Gives the model that has these parts in full precision.
Build = Callable[[Parts], Revision]

# A search ends right at its limit, so it leaves this room for inputs that it has not seen.
_SHARE_OF_TOLERANCE = 0.75
_MOST_ROUNDS = 4
# A round may read this many elements, within these numbers of runs.
_WORK, _FEWEST_RUNS, _MOST_RUNS = 6e9, 60, 600


@dataclass(frozen=True)
class Found:
    """`scores` holds the result's worst in each engine."""

    revision: Revision
    parts: Parts
    points: tuple[Point, ...]
    scores: tuple[Score, ...]


def fewest_parts(parts: Sequence[Node], build: Build, trials: Trials, work: int) -> Found:
    """`parts` is in running order, and `work` counts the elements that one run reads.

    Only the trials that failed guide the search. All of them then check its result, and the worst
    that fails joins the next round.
    """
    chosen: Parts = frozenset()
    guides: list[Trial] = []
    points: list[Point] = []
    runs = min(max(int(_WORK / max(work, 1)), _FEWEST_RUNS), _MOST_RUNS)
    for rounds_left in reversed(range(_MOST_ROUNDS + 1)):
        revision = build(chosen)
        scores = _scores(revision, trials)
        worst = max(scores, key=lambda score: score.rank)
        points.append(_point(chosen, revision, worst))
        if not worst.flaw:
            return Found(revision, chosen, tuple(points), scores)
        if not rounds_left or len(chosen) == len(parts):
            break
        guides.append(worst.trial)
        search = _Search(parts, build, trials, guides)
        chosen = search.run(runs)
        points[1:] = search.points[:-1]
    raise InspectError(f"no form was found within the tolerance: on {worst.trial}, {worst.flaw}")


def _scores(revision: Revision, trials: Trials) -> tuple[Score, ...]:
    """Once an engine has shown a flaw, the later ones can wait."""
    scores: list[Score] = []
    flawed = None
    for score in trials.everywhere(revision):
        if flawed and score.trial.engine != flawed:
            break
        flawed = score.trial.engine if score.flaw else flawed
        # Only the inputs of the worst are needed again, and those of all might not fit in memory.
        if scores and scores[-1].trial.engine == score.trial.engine:
            score = max(score, scores.pop(), key=lambda each: (not each.is_blank, each.rank))
        scores.append(score)
    return tuple(scores)


def _point(chosen: Parts, revision: Revision, score: Score) -> Point:
    return Point(len(chosen), weight_bytes(revision), score.error, not score.flaw)


class _Search:
    """It starts with all parts precise, and gives up one region of them after another.

    So it also finds parts that help only together. The region that costs the least error for each
    byte that it saves goes first, and one that costs too much is split in two.
    """

    def __init__(
        self, parts: Sequence[Node], build: Build, trials: Trials, guides: Sequence[Trial]
    ) -> None:
        self.points: list[Point] = []
        self._parts, self._build, self._trials, self._guides = parts, build, trials, guides
        self._policy = stricter(trials.policy, _SHARE_OF_TOLERANCE)
        self._all = frozenset(parts)
        self._all_bytes = weight_bytes(build(self._all))
        self._measured: dict[Parts, Point] = {}
        self._waiting: list[tuple[float, int, int, int]] = []

    def run(self, runs: int) -> Parts:
        """After so many `runs` it splits no more, and only tries the regions that it has."""
        chosen = self._all
        self._split(0, len(self._parts))
        while self._waiting:
            done = len(self._measured)
            tick(
                "Searching for the parts to keep precise",
                done,
                max(runs, done) + len(self._waiting),
            )
            *_, start, end = heapq.heappop(self._waiting)
            region = self._parts[start:end]
            if self._measure(self._all.difference(region)).is_within:
                point = self._measure(fewer := chosen.difference(region))
                if point.is_within:
                    chosen = fewer
                    self.points.append(point)
                    continue
            if done < runs:
                self._split(start, end)
        return chosen

    def _split(self, start: int, end: int) -> None:
        if end - start < 2:
            return
        middle = (start + end) // 2
        for half in ((start, middle), (middle, end)):
            alone = self._measure(self._all.difference(self._parts[slice(*half)]))
            saved = max(self._all_bytes - alone.weight_bytes, 0)
            # Errors add up as squares. A region that fails alone may still hold cheap parts.
            price = alone.error**2 / (saved + 1) if alone.is_within else 0.0
            if not alone.is_within and not saved:
                price = math.inf
            heapq.heappush(self._waiting, (price, -saved, *half))

    def _measure(self, chosen: Parts) -> Point:
        if chosen not in self._measured:
            revision = self._build(chosen)
            score = self._trials.worst(revision, self._guides, self._policy)
            self._measured[chosen] = _point(chosen, revision, score)
        return self._measured[chosen]
