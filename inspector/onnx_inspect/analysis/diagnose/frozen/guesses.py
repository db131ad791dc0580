"""What a number that tracing froze would have been at the sizes of this run."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from onnx_inspect.analysis.diagnose.backtrace.follow import copies
from onnx_inspect.analysis.diagnose.backtrace.free_axes import FreeAxis, slice_bounds
from onnx_inspect.analysis.diagnose.backtrace.quantity import Quantity, TracedStep
from onnx_inspect.analysis.diagnose.frozen.record import Record
from onnx_inspect.analysis.recording import ancestry
from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import POOLS
from onnx_inspect.rewrite.edits.nodes import set_attribute
from onnx_inspect.run.machine import Machine, Overrides
from onnx_inspect.run.tape import Cell
from onnx_inspect.shapes.size import OPEN_END
from onnx_inspect.tensors.values import Tensor, is_float, is_integer
from onnx_inspect.text import listed, shape_text


@dataclass(frozen=True)
class Guess:
    """Other `numbers` for elements of constants, and other `windows` for pools.

    `meaning` says what the new number is, and `readers` are the nodes that it changes.
    """

    meaning: str
    readers: Sequence[Node]
    numbers: Mapping[Quantity, float] = field(default_factory=dict)
    windows: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def causes(self) -> list[str]:
        return list(dict.fromkeys([*map(holder_of, self.numbers), *self.windows]))

    def words(self, record: Record) -> str:
        """As in "30 in place of the 20 in sizes"."""
        if self.windows:
            new = shape_text(next(iter(self.windows.values())))
            old = shape_text(self.readers[0].attributes["kernel_shape"])
        else:
            changes = dict.fromkeys((_number(record, q), n) for q, n in self.numbers.items())
            old, new = (listed(f"{n:.6g}" for n in side) for side in zip(*changes, strict=True))
        return f"{new} ({self.meaning}) in place of the {old} in {listed(self.causes, 3)}"

    def machine(self, record: Record) -> Machine:
        revision, values = record.job.revision, dict[str, Tensor]()
        for label, window in self.windows.items():
            revision = set_attribute(revision, label, "kernel_shape", list(window)).revision
        for quantity, number in self.numbers.items():
            cell = quantity.cell
            values.setdefault(cell.name, np.array(record.read(cell))).flat[quantity.at] = number
        overrides: Overrides = {((), name): value for name, value in values.items()}
        return Machine.start(replace(record.job, revision=revision), overrides)


def holder_of(quantity: Quantity) -> str:
    cell = quantity.cell
    return cell.step.node.label if cell.step else cell.name


def for_shape(record: Record, cell: Cell, wanted: Sequence[int]) -> Iterator[Guess]:
    """The size that a constant states, moved or scaled by as much as the value's is off."""
    shape, found = cell.shape or (), list[tuple[Quantity, int, int]]()
    readers: list[Node] = []
    for axis, size in enumerate(shape if len(shape) == len(wanted) else ()):
        trail = record.axes.trail(Quantity(cell, "size", axis))
        if size and size != wanted[axis] and (constant := _stated(record, trail[-1])):
            found.append((constant, size, wanted[axis]))
            setter = [quantity for quantity in trail if quantity.aspect == "size"][-1].cell.step
            readers += [setter.node] if setter else []
    scaled = {q: _number(record, q) * right // wrong for q, wrong, right in found}
    moved = {q: _number(record, q) + right - wrong for q, wrong, right in found}
    for numbers in [scaled, moved][: 1 + (scaled != moved)] if found else ():
        yield Guess("as the saved shape asks", readers, numbers)


def for_values(record: Record, cell: Cell) -> Iterator[Guess]:
    """The likeliest first. Layers repeat a frozen number, so equal ones change together."""
    behind = {other.step for other in ancestry([cell], shapes=True)}

    def steps(ops: Iterable[str]) -> list[TracedStep]:
        return [t for t in record.steps(ops) if t.step in behind and not t.step.frame.caller]

    searches = (
        _whole_windows(record, steps(POOLS)),
        _ends(record, steps(("Gather", "Slice"))),
        _offsets(record, steps(("Range", "Slice", "Add", "Trilu"))),
        _counts(record, steps(("Div", "Mul"))),
    )
    for search in searches:
        groups: dict[object, list[Guess]] = {}
        for key, guess in search:
            groups.setdefault(key, []).append(guess)
        yield from map(_together, groups.values())
        # An equal number elsewhere may be right, as a network's other pools are.
        yield from (group[-1] for group in groups.values() if len(group) > 1)


Keyed = Iterator[tuple[object, Guess]]


def _together(group: Sequence[Guess]) -> Guess:
    return Guess(
        group[0].meaning,
        [node for guess in group for node in guess.readers],
        {quantity: n for guess in group for quantity, n in guess.numbers.items()},
        {label: window for guess in group for label, window in guess.windows.items()},
    )


def _whole_windows(record: Record, pools: Sequence[TracedStep]) -> Keyed:
    """Each pool that has its window for a stride, and all that leave a single value."""
    for pool in pools:
        node, whole = pool.step.node, pool.shape(0)[2:]
        kernel = tuple(pool.attribute("kernel_shape", ()))
        is_free = any(record.axes.of(pool.inputs[0], axis + 2) for axis in range(len(whole)))
        if is_free and kernel != whole and not any(pool.attribute("pads", ())):
            window = tuple(size if k > 1 else 1 for size, k in zip(whole, kernel, strict=False))
            guess = Guess("all of its input", [node], windows={node.label: window})
            yield kernel, guess
            if max(pool.result[2:]) <= 2 < max(kernel):
                yield "small results", guess


def _ends(record: Record, steps: Sequence[TracedStep]) -> Keyed:
    """A last index, or the end of a Slice, along a free axis."""
    for traced in steps:
        if traced.op == "Gather":
            is_single = math.prod(traced.shape(1)) == 1
            places = [(traced.attribute("axis", 0), traced.element(1))] if is_single else []
        else:
            axes = slice_bounds(traced) if traced.has(2) else {}
            places = [(axis, traced.element(2, at)) for at, axis in enumerate(axes)]
        for axis, quantity in places:
            axis %= len(traced.shape(0))
            constant = _stated(record, quantity)
            if not constant or not 0 < (old := _number(record, constant)) < OPEN_END:
                continue
            if not (free := record.axes.of(traced.inputs[0], axis)):
                continue
            size, node = traced.shape(0)[axis], traced.step.node
            ends = {"last index": size - 1} if traced.op == "Gather" else {"end": size}
            ends["middle"] = size // 2
            for word, new in ends.items():
                if new != old:
                    guess = Guess(f"the {word} of {free.name}", [node], {constant: new})
                    yield (old, word), guess


def _offsets(record: Record, steps: Sequence[TracedStep]) -> Keyed:
    """Where positions start: at the length of a cache, if the model has one."""
    lengths = {free.name: free.size for free in _free_axes(record) if not free.is_batch}
    for traced in steps:
        if traced.op == "Slice" and not record.is_fixed(traced.inputs[0]):
            continue
        for slot in filter(traced.has, (0, 1)):
            is_number = math.prod(traced.shape(slot)) == 1 and is_integer(traced.tensor(slot).dtype)
            constant = _stated(record, traced.element(slot)) if is_number else None
            if constant and 1 < (old := _number(record, constant)) < OPEN_END:
                for name, size in lengths.items():
                    if size != old:
                        yield (old, size), Guess(name, [traced.step.node], {constant: size})


def _counts(record: Record, steps: Sequence[TracedStep]) -> Keyed:
    """A factor that is a count of elements, its root, or one over either."""
    free = [axis for axis in _free_axes(record) if axis.size > 1]
    counts = {axis.name: axis.size for axis in sorted(free, key=lambda axis: axis.is_batch)}
    for traced in steps:
        for slot in (1, 0):
            is_number = math.prod(traced.shape(slot)) == 1 and is_float(traced.tensor(slot).dtype)
            constant = _stated(record, traced.element(slot)) if is_number else None
            if not constant or not 1e-6 < (old := _number(record, constant)) < 1e6:
                continue
            if not (power := next((p for p in _POWERS if _is_count(old ** (1 / p))), None)):
                continue
            summed = _summed(traced.inputs[1 - slot])
            for name, count in (summed | counts).items():
                for each in dict.fromkeys((power, math.copysign(0.5, power))):
                    meaning = _POWERS[each].format(name)
                    guess = Guess(meaning, [traced.step.node], {constant: count**each})
                    if count**each != old:
                        yield (old, count, each), guess


_POWERS = {1.0: "{}", -1.0: "1 / {}", 0.5: "the root of {}", -0.5: "1 / the root of {}"}


def _is_count(number: float) -> bool:
    return 2 <= round(number) < 1e5 and math.isclose(number, round(number), rel_tol=1e-6)


def _summed(cell: Cell) -> dict[str, int]:
    if not cell.step or cell.step.node.op != "ReduceSum" or not math.prod(cell.shape or ()):
        return {}
    count = math.prod(cell.sources[0].shape or ()) // math.prod(cell.shape or ())
    return {"the count of the sum": count} if count else {}


def _free_axes(record: Record) -> list[FreeAxis]:
    axes = (
        record.axes.of(cell, axis)
        for cell in record.inputs
        for axis in range(len(cell.shape or ()))
    )
    return list(filter(None, axes))


def _stated(record: Record, quantity: Quantity) -> Quantity | None:
    """The element of a constant of the main graph, of which the quantity is a copy."""
    origin = copies(quantity, record.read)[-1]
    cell = origin.cell
    is_stored = not cell.step or (cell.is_constant and not cell.step.frame.caller)
    return origin if origin.aspect == "element" and is_stored and record.is_fixed(cell) else None


def _number(record: Record, quantity: Quantity) -> float:
    number: float = np.asarray(record.read(quantity.cell)).item(quantity.at)
    return number
