"""One walk over a model that keeps alive every story of its constants that still fits."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from onnx_inspect.model.graph import Graph
from onnx_inspect.ops.traits import (
    ARRANGING,
    ATTENTION,
    NORMALIZATIONS,
    PRODUCTS,
    SETTINGS,
    SOFTMAXES,
    role_of,
)
from onnx_inspect.progress import tick
from onnx_inspect.rewrite.rule import SEARCHING
from onnx_inspect.rewrite.rules.repairs.baked.readings import (
    LITERAL,
    Pairs,
    Reading,
    readings,
    resizings,
)
from onnx_inspect.rewrite.rules.repairs.baked.shapes import Conflict, Known, Operands
from onnx_inspect.rewrite.rules.repairs.baked.sizes import Equation, Size, factored, fixed, solved
from onnx_inspect.rewrite.rules.repairs.baked.steps import Key, Step, Steps, truth
from onnx_inspect.rewrite.rules.repairs.baked.stored import pattern_of

_MOST_STORIES = 200
_MOVERS = ARRANGING - {"Concat", "Expand", "Tile"} | {"Cast"}
_LAYERS = (PRODUCTS | NORMALIZATIONS) - SOFTMAXES - ATTENTION - {"Einsum"}


@dataclass(frozen=True)
class Story:
    """One reading of each step so far, and what follows from that.

    `sources` tells where each varying size is first seen. `rivals` holds, by step, the readings
    of stories that were as good as this one and came to the same.
    """

    live: Mapping[Key, Known]
    sources: Mapping[Size, tuple[Key, int]]
    chosen: Mapping[Step, tuple[Reading, Operands]] = field(default_factory=dict)
    rivals: Mapping[Step, Reading] = field(default_factory=dict)
    equations: frozenset[Equation] = frozenset()
    conflicts: tuple[Step, ...] = ()
    stale: tuple[tuple[str, int, Size], ...] = ()  # Output axes that vary, but are declared fixed.
    oddness: int = 0
    joined: Pairs = frozenset()

    @property
    def faults(self) -> tuple[int, int]:
        return len(self.conflicts), len(self.stale)

    @property
    def cost(self) -> tuple[int, int]:
        # Exporters often declare traced sizes, and hiding a size in another axis would suit those.
        return self.oddness, len({name for name, _, _ in self.stale})

    def reading(self, step: Step) -> Reading:
        return self.chosen[step][0] if step in self.chosen else LITERAL

    def beside(self, other: "Story") -> "Story":
        """With the readings of an equally good story as rivals."""
        steps = {*self.chosen, *other.chosen}
        differing = {
            s: other.reading(s) for s in steps if other.reading(s).ties != self.reading(s).ties
        }
        return replace(self, rivals={**other.rivals, **self.rivals, **differing})


class Search:
    """`operands` are those that each step had in the latest story."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.operands: dict[Step, Operands] = {}
        self._results: dict[tuple[Hashable, Operands], Operands | None] = {}
        self._pattern = cache(lambda key: pattern_of(steps.stored[key].array))

    def best(
        self,
        inputs: Mapping[Key, Known],
        symbols: Mapping[str, Size],
        only: Mapping[Step, Reading] | None = None,
    ) -> Story:
        """With `only`, those steps are read so and all others literally."""
        stories = [_seeing(Story(inputs, {}), inputs)]
        for position, step in enumerate(self.steps.all):
            tried = [[*self._continued(story, step, position, symbols, only)] for story in stories]
            fitting = [after for afters in tried for after in afters if after]
            if not fitting:
                fitting = [self._after(story, step, position, ()) for story in stories]
                if not all(tried):
                    fitting = [replace(s, conflicts=(*s.conflicts, step)) for s in fitting]
            stories = _pruned(fitting)
        best, *others = stories
        for other in others:
            best = best.beside(other) if other.cost == best.cost else best
        return best

    def _continued(
        self,
        story: Story,
        step: Step,
        position: int,
        symbols: Mapping[str, Size],
        only: Mapping[Step, Reading] | None,
    ) -> Iterator[Story | None]:
        """None where it loses sight of the shapes, which is no way to escape a conflict."""

        def known(key: Key) -> Known | None:
            return story.live.get(key) or self.steps.constants.get(key)

        if any(truth(known(condition)) == (not taken) for condition, taken in step.guards):
            yield self._after(story, step, position, ())
            return
        operands = self.operands[step] = tuple(map(known, step.inputs))
        options = (
            self._options(story, step, operands) if only is None else [only.get(step, LITERAL)]
        )
        for reading in options:
            tick(SEARCHING, position, len(self.steps.all))
            equations = story.equations | reading.equations
            if len(equations) > len(story.equations) and solved(equations) is None:
                continue
            results = self._computed(step, reading.applied(operands))
            if results is None or (stale := _against_outputs(step, results, symbols)) is None:
                continue
            if not any(results):
                yield from [] if reading.ties else [None]
                continue
            yield replace(
                self._after(story, step, position, results),
                chosen={**story.chosen, step: (reading, operands)}
                if reading.ties
                else story.chosen,
                equations=equations,
                stale=(*story.stale, *stale),
                oddness=story.oddness + reading.oddness_after(story.joined),
                joined=reading.joined_after(story.joined),
            )

    def _options(self, story: Story, step: Step, operands: Operands) -> Iterator[Reading]:
        factors = tuple(
            size for size, ((home, _), _) in story.sources.items() if home in step.scopes
        )
        yield from readings(step.node, operands, factors)
        for position, key in enumerate(step.inputs):
            if not (weight := self.steps.stored.get(key)) or not _may_resize(step, position):
                continue
            pattern = self._pattern(key)
            # Any bias repeats itself along an axis of 1, so that alone is no sign.
            is_moved = step.node.op == "Scan" or (step.node.op in _MOVERS and position == 0)
            is_filled = weight.size > 1 and not pattern.varied
            is_striking = pattern.kind != "repeat" or (is_filled and is_moved)
            if is_striking or self._computed(step, operands) is None:
                yield from resizings(position, weight.shape, pattern, factors)

    def _computed(self, step: Step, operands: Operands) -> Operands | None:
        """None at a conflict."""
        if (key := (step.kind, operands)) not in self._results:
            try:
                self._results[key] = step.compute(operands)
            except Conflict:
                self._results[key] = None
        return self._results[key]

    def _after(self, story: Story, step: Step, position: int, results: Operands) -> Story:
        made = {key: known for key, known in zip(step.outputs, results, strict=False) if known}
        last_read = self.steps.last_read
        live = {k: v for k, v in {**story.live, **made}.items() if last_read.get(k, -1) > position}
        return _seeing(replace(story, live=live), made)


def _may_resize(step: Step, position: int) -> bool:
    """Not the weights of a layer, which have the sizes that they have whatever they hold."""
    op, role = step.node.op, role_of(step.node.op, position)
    if op in _LAYERS:
        return role == "state"
    return role not in SETTINGS and op != "Reshape"


def _seeing(story: Story, values: Mapping[Key, Known]) -> Story:
    sources = story.sources
    for key, known in values.items():
        for axis, size in enumerate(known.shape):
            if size.is_fixed or min(size) < 2:
                continue
            visible = [s for s, ((home, _), _) in sources.items() if _sees(key, home)]
            if not factored(size, visible):
                sources = {**sources, size: (key, axis)}
    return story if sources is story.sources else replace(story, sources=sources)


def _sees(key: Key, home: Graph) -> bool:
    return key[0] is home or key[0] in home.graphs()


def _against_outputs(
    step: Step, results: Operands, symbols: Mapping[str, Size]
) -> list[tuple[str, int, Size]] | None:
    """The stale axes among the model's outputs, or None if one contradicts its declaration."""
    main, stale = step.scopes[-1], []
    for (home, name), known in zip(step.outputs, results, strict=False):
        if known and home is main and name in main.output_names:
            declared = main.declared_type(name).shape or ()
            for axis, (promised, size) in enumerate(zip(declared, known.shape, strict=False)):
                if isinstance(promised, str) and symbols.get(promised, size) != size:
                    return None
                if isinstance(promised, int) and fixed(promised) != size:
                    stale.append((name, axis, size))
    return stale


def _pruned(stories: Sequence[Story]) -> list[Story]:
    """Of stories that have come to the same, one that assumes more must be less odd to stay."""
    if len(stories) == 1:
        return list(stories)
    groups: defaultdict[Hashable, list[Story]] = defaultdict(list)
    for story in sorted(stories, key=lambda story: (story.cost, len(story.equations))):
        group = groups[frozenset(story.live.items())]
        better = next((i for i, s in enumerate(group) if s.equations <= story.equations), None)
        if better is None:
            group.append(story)
        elif group[better].cost == story.cost:
            group[better] = group[better].beside(story)
    kept = (story for group in groups.values() for story in group)
    return sorted(kept, key=lambda story: story.cost)[:_MOST_STORIES]
