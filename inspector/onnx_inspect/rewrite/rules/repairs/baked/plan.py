"""Which constants of a model to tie, and which to leave with a reason."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from onnx_inspect.inputs.layout import Layout
from onnx_inspect.inputs.sizes import solve
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.remembering import remembered
from onnx_inspect.rewrite.rules.repairs.baked.doubts import doubts
from onnx_inspect.rewrite.rules.repairs.baked.readings import LITERAL, Reading
from onnx_inspect.rewrite.rules.repairs.baked.search import Search, Story
from onnx_inspect.rewrite.rules.repairs.baked.shapes import Known, Operands
from onnx_inspect.rewrite.rules.repairs.baked.sizes import Product, Size, solved
from onnx_inspect.rewrite.rules.repairs.baked.steps import Key, Step, Steps

# Networks that halve and double their resolution work only at multiples of some power of two.
_SCALES = (1, 64)
# Large enough for any window, and short of the 512 at which models often cut a sequence.
_SMALLEST = (200, 400)


@dataclass(frozen=True)
class Plan:
    """By node id. `traced` holds the sizes of the symbolic dimensions that the ties imply."""

    ties: Mapping[int, tuple[Reading, Operands]] = field(default_factory=dict)
    refusals: Mapping[int, str] = field(default_factory=dict)
    sources: Mapping[Size, tuple[Key, int]] = field(default_factory=dict)
    traced: Mapping[str, int] = field(default_factory=dict)
    outputs: Mapping[str, Mapping[int, str | None]] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()


@remembered
def plan_ties(revision: Revision) -> Plan:
    layout = Layout(revision)
    if not layout.symbols:
        return Plan()
    search = Search(Steps(revision))
    probes = [_Probe(search, layout, scale) for scale in _SCALES]
    if any(probe.story({}).faults == (0, 0) for probe in probes):
        return Plan()
    attempts = []
    for probe in probes:
        attempts.append((story := probe.story(None), probe))
        if not story.conflicts:
            break
    story, probe = min(attempts, key=lambda attempt: len(attempt[0].conflicts))
    return _plan(probe, story)


class _Probe:
    """Sizes for a model's symbolic dimensions that are multiples of `scale`."""

    def __init__(self, search: Search, layout: Layout, scale: int) -> None:
        self.search, self.layout, self.scale = search, layout, scale
        free = [symbol for symbol in layout.symbols if symbol not in layout.ties]
        multiples = ((scale * prime for prime in _primes(least)) for least in _SMALLEST)
        first, second = (solve(layout, dict(zip(free, m, strict=False))) for m in multiples)
        self.symbols = {symbol: Size(first[symbol], second[symbol]) for symbol in layout.symbols}
        self.names = {size: symbol for symbol, size in reversed(self.symbols.items())}

    def story(self, only: Mapping[Step, Reading] | None) -> Story:
        inputs = {}
        for name, axes in self.layout.axes.items():
            kind: ValueType = self.layout.inputs[name].type
            if kind.dtype is not None and kind.shape is not None and not kind.containers:
                shape = (self.symbols[a] if isinstance(a, str) else Size(a, a) for a in axes)
                inputs[self.layout.scope.graph, name] = Known(kind.dtype, tuple(shape))
        return self.search.best(inputs, self.symbols, only)


def _primes(least: int) -> Iterator[int]:
    numbers = itertools.count(least)
    return (n for n in numbers if all(n % d for d in range(2, math.isqrt(n) + 1)))


def _plan(probe: _Probe, story: Story) -> Plan:
    ties, refusals = _needed(probe, story), {}
    for step in story.conflicts:
        refusals[step.node.id] = (
            "its shapes do not agree at other sizes, and no constant that can be tied explains that"
            "; if constant folding has cut a table to the traced size, export without it"
        )
    traced = solved([equation for tie in ties.values() for equation in tie.equations]) or {}
    if ties and _works_at_multiples(probe, ties):
        reason = "the model also works at multiples of this size, so it may be meant as it is"
        return Plan(refusals=refusals | {step.node.id: reason for step in ties})
    for step, rival in story.rivals.items() if ties else ():
        if step in ties or step not in story.chosen:
            either = (_told(probe, story, r) for r in (ties.pop(step, LITERAL), rival))
            refusals[step.node.id] = "it is ambiguous: the shapes agree if {}, and if {}".format(
                *either
            )
    clashing = {key for step in story.conflicts for key in step.inputs}
    for step in [step for step in ties if clashing.intersection(step.outputs)]:
        del ties[step]
        refusals[step.node.id] = "to tie its sizes would only move the clash to the next node"
    outputs: dict[str, dict[int, str | None]] = {}
    for name, axis, size in probe.story(ties).stale:
        if not size.is_fixed:
            outputs.setdefault(name, {})[axis] = probe.names.get(size)
    return Plan(
        {step.node.id: story.chosen[step] for step in ties},
        refusals,
        story.sources,
        {probe.names[size]: value for size, value in traced.items() if size in probe.names},
        outputs,
        tuple(doubts(probe.search, ties, traced)),
    )


def _needed(probe: _Probe, story: Story) -> dict[Step, Reading]:
    """Without the ties to a dimension that the model gives no sign of having frozen."""
    ties = {step: reading for step, (reading, _) in story.chosen.items()}
    for factor in {f for factors, _ in story.equations for f in factors}:
        fewer = {s: r for s, r in ties.items() if all(factor not in fs for fs, _ in r.equations)}
        without = probe.story(fewer)
        if set(without.conflicts) <= set(story.conflicts) and without.faults <= story.faults:
            ties = fewer
    return ties


def _works_at_multiples(probe: _Probe, ties: Mapping[Step, Reading]) -> bool:
    """As a model does that cuts a signal of any length into frames of one."""
    scale = math.lcm(*(value for tie in ties.values() for _, value in tie.equations))
    return _Probe(probe.search, probe.layout, scale * probe.scale).story({}).faults == (0, 0)


def _told(probe: _Probe, story: Story, reading: Reading) -> str:
    def named(factor: Size) -> str:
        (_, value), axis = story.sources.get(factor, ((None, "?"), 0))
        return probe.names.get(factor, f"{value}[{axis}]")

    def spelled(tie: Product) -> str:
        return "*".join([*map(named, tie.factors), *[str(tie.coefficient)] * (tie.coefficient > 1)])

    noun = "axis" if reading.pattern else "entry"
    ties = (f"{noun} {position} is {spelled(tie)}" for position, tie in reading.ties)
    return " and ".join(ties) or "it stays as it is"
