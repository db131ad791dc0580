"""The first value that diverges.

The second model runs again, and each value that agrees with one of the first model's is replaced by
it. So rounding never adds up, and what still differs was brought about since the last agreement.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from onnx_inspect.analysis.recording import RecordedValue, Recording, ancestry
from onnx_inspect.analysis.two_models.diff import ModelDiff
from onnx_inspect.analysis.two_models.paired_run import PairedRun, Replacement
from onnx_inspect.analysis.two_models.report import NodeChange
from onnx_inspect.findings import Finding
from onnx_inspect.model.graph import Node
from onnx_inspect.model.locate import finding_at
from onnx_inspect.model.source_lines import source_of
from onnx_inspect.numerics.judge import Agreement, judge
from onnx_inspect.numerics.policy import (
    NODE,
    rounding_of,
)
from onnx_inspect.run.job import Job
from onnx_inspect.run.tape import Cell, Step
from onnx_inspect.shapes.size import OPEN_END
from onnx_inspect.tensors.difference import Difference
from onnx_inspect.tensors.similarity import distance
from onnx_inspect.tensors.values import Tensor, Value, is_numbers
from onnx_inspect.text import listed

# Beyond a few values that fell on the other side of a rounding boundary.
GROSS = 0.02
_LONGEST_SHAPE = 8


@dataclass(frozen=True, eq=False)
class ValuePair:
    """A value of the second model, against its twin in the first."""

    place: RecordedValue
    twin: RecordedValue
    agreement: Agreement
    is_gross: bool = False
    is_shape: bool = False

    @property
    def agrees(self) -> bool:
        return not self.agreement.differs

    @property
    def difference(self) -> Difference:
        return self.agreement.difference


class Divergence:
    def __init__(self, first: Recording, job: Job, diff: ModelDiff) -> None:
        self._first, self._diff = first, diff
        self._pairs: list[ValuePair] = []
        self._second = PairedRun(first, job, diff.partners, self._observe).machine
        self._second.finish("Finding the first difference")
        self._agreed = {seen.place.cell for seen in self._pairs if seen.agrees}

    def _observe(
        self, place: RecordedValue, value: Value, partner: Step | None
    ) -> Replacement | None:
        seen = [self._pair(place, value, twin) for twin in self._twins(place, partner)[:1]]
        if place.is_main and is_numbers(value) and not (seen and seen[0].agrees):
            near = self._first.similar.near(value, within=100 * rounding_of(value))
            alike = (self._pair(place, value, twin) for twin in near)
            seen = [pair for pair in alike if pair.agrees][:1] or seen
        self._pairs += seen
        if seen and seen[0].agrees and not seen[0].difference.is_zero:
            return partial(self._first.read, seen[0].twin)
        return None

    def _twins(self, place: RecordedValue, partner: Step | None) -> list[RecordedValue]:
        if place.is_main:
            twin = self._first.main.get(self._diff.twins.get(place.name, ""))
            return [twin] if twin else []
        if not partner or not place.step:
            return []
        outputs = zip(place.step.node.outputs, partner.node.outputs, partner.outputs, strict=False)
        return [
            RecordedValue(twin, cell, partner) for name, twin, cell in outputs if name == place.name
        ]

    def _pair(self, place: RecordedValue, value: Value, twin: RecordedValue) -> ValuePair:
        reference = self._first.read(twin)
        found = judge(reference, value, NODE)
        if not found.differs or found.small:
            return ValuePair(place, twin, found)
        if not is_numbers(reference) or not is_numbers(value):
            return ValuePair(place, twin, found, is_gross=True)
        is_gross = bool(found.difference.clash) or distance(reference, value) > GROSS
        return ValuePair(place, twin, found, is_gross, _may_be_one_shape(reference, value))

    def first(self, outputs: Mapping[str, str]) -> ValuePair | None:
        """Where these outputs, given with their names in the first model, begin to differ."""
        second, ends = self._second, []
        for name, twin in outputs.items():
            if cell := second.lookup(second.root, name):
                place = RecordedValue(name, cell, cell.step)
                ends.append(self._pair(place, second.store.read(cell), self._first.main[twin]))
        if wrong := [end for end in ends if not end.agrees]:
            upstream = ancestry((end.place.cell for end in wrong), self._agreed, shapes=True)
            origins = [s for s in self._pairs if not s.agrees and s.place.cell in upstream]
            # If two shapes are not the same after all, their reader differs too.
            # No noise was measured here, so small elements count only where nothing else differs.
            candidates = [*origins, wrong[0]]
            return min(candidates, key=self._doubt)
        # The difference is the sum of steps that each pass for rounding.
        upstream = ancestry(end.place.cell for end in ends)
        slight = [s for s in self._pairs if s.place.cell in upstream and s.difference.absolute]
        return max(slight, key=lambda s: (not s.is_shape, s.difference.relative), default=None)

    def _doubt(self, seen: ValuePair) -> tuple[bool, bool]:
        return seen.is_shape or self._is_recast(seen), bool(seen.agreement.small)

    def _is_recast(self, seen: ValuePair) -> bool:
        """Whether the two differ in form for other readers, as a mask does for a fused node."""
        place, twin = seen.place, seen.twin
        if not seen.difference.clash or not place.step or not twin.step:
            return False
        readers = place.step.scope.graph.consumers.get(place.name, ())
        theirs = twin.step.scope.graph.consumers.get(twin.name, ())
        partners = ((reader, self._diff.partners.get(reader.id)) for reader in readers)
        is_read_alike = any(p and p in theirs and p.op == reader.op for reader, p in partners)
        is_output = place.name in place.step.scope.graph.output_names
        return not is_read_alike and not is_output

    def finding(self, seen: ValuePair, consequence: str) -> Finding:
        place, twin = seen.place, seen.twin
        alias = "" if place.name == twin.name else f" ('{place.name}' in the second model)"
        message = f"'{twin.name}'{alias} is the first value that diverges: {seen.agreement}"
        changes = self._changes_before(seen)
        weights = self._diff.weights_of
        causes = []
        for change in changes:
            changed = () if change.node_id is None else weights.get(change.node_id, ())
            causes += [*(weight.name for weight in changed), change.node or change.other]
        texts = list(map(_change_text, changes))
        if fused := fused_alone(seen.place, seen.twin):
            # Of the many nodes that went into it, none says more than it does itself.
            recast = {
                s.place.step.node.id for s in self._pairs if s.place.step and self._is_recast(s)
            }
            altered = [c for c in changes if c.change == "changed" and c.other_id not in recast]
            causes = [fused.label, *(change.node for change in altered)]
            texts = [fused_text(fused), *map(_change_text, altered)]
        details = {
            "causes": tuple(dict.fromkeys(causes))[:3],
            "explanation": listed(texts, 3) or None,
        }
        message = f"{message}; {consequence}"
        if not twin.step:
            return Finding("mismatch", message, **details)  # type: ignore[arg-type]
        node, path = twin.step.node, twin.step.scope.path
        return finding_at(node, "mismatch", message, path=path, source=source_of(node), **details)

    def _changes_before(self, seen: ValuePair) -> list[NodeChange]:
        """Those between the last values that agree and this one, its own first."""
        agreed_twins = {s.twin.cell for s in self._pairs if s.agrees}
        ours = _nodes(seen.place, self._agreed)
        theirs = _nodes(seen.twin, agreed_twins)
        changes = [c for c in self._diff.changes if c.other_id in ours or c.node_id in theirs]
        own = seen.place.step.node.id if seen.place.step else None
        return sorted(changes, key=lambda change: change.other_id != own)


def _may_be_one_shape(first: Tensor, second: Tensor) -> bool:
    """As [2,-1] and [2,12] may be. So may an axis from either end, and the end of a slice."""
    if second.dtype != np.int64 or second.ndim > 1 or second.size > _LONGEST_SHAPE:
        return False
    if first.shape != second.shape:
        return True
    is_open = (np.minimum(first, second) <= 0) | (np.maximum(first, second) >= OPEN_END)
    return bool((is_open | (first == second)).all())


def _nodes(place: RecordedValue, agreed: set[Cell]) -> set[int]:
    cells = ancestry([place.cell], agreed - {place.cell}, shapes=True)
    steps = [place.step, *(cell.step for cell in cells)]
    return {step.node.id for step in steps if step}


def fused_alone(place: RecordedValue, twin: RecordedValue) -> Node | None:
    """The fused node that gives the value in one model, where the other has no such node."""
    steps = [step for step in (place.step, twin.step) if step]
    fused = [step.node for step in steps if step.is_return and step.frame.is_definition]
    return fused[0] if len(fused) == 1 and len(steps) == 2 else None


def fused_text(node: Node) -> str:
    numbers = (
        f"{name} = {value:g}"
        for name, value in node.attributes.items()
        if isinstance(value, int | float)
    )
    settings = listed(numbers)
    subject = f"{node.op} {node.label}" + (settings and f", with {settings},")
    return f"{subject} stands in for nodes of the other model"


def _change_text(change: NodeChange) -> str:
    if change.change == "changed":
        return f"at {change.op} {change.node}, {'; '.join(change.details)}"
    return f"{change.op} {change.node or change.other} was {change.change}"
