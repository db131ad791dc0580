"""Factors, offsets and fills that change no shape, but may come from a traced size."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.traits import (
    ATTENTION,
    BROADCASTING,
    ELEMENTWISE,
    MATMULS,
    NORMALIZATIONS,
    RESIZING,
    SHAPE_READERS,
    TOTALS,
    VIEWS,
    role_of,
)
from onnx_inspect.rewrite.rules.repairs.baked.candidates import LITERAL
from onnx_inspect.rewrite.rules.repairs.baked.derived import (
    is_derived,
    is_like_a_size,
    is_near,
    is_power,
)
from onnx_inspect.rewrite.rules.repairs.baked.doubts import Doubt, Evidence, equation
from onnx_inspect.rewrite.rules.repairs.baked.flat_graph import FlatNode, Key
from onnx_inspect.rewrite.rules.repairs.baked.overrides import Formula, Override
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import Product, product
from onnx_inspect.tensors.values import is_float

_POWERS = (1, -1, 0.5, -0.5)
_SCALING = frozenset({"Div", "Mul"})
_TAKE_NUMBERS = BROADCASTING | {"Clip", "Pad"}
# Their attributes belong to the function, as HardSigmoid's 1/6, or to the size of a head.
_OWN_NUMBERS = ATTENTION | NORMALIZATIONS | RESIZING | {"HardSigmoid", "Selu"}
_CUBE = 3  # Powers up to this one are those of norms, and of Gelu.
_KEEP_NUMBERS = VIEWS | {"Cast", "Expand", "Identity", "Tile", "Transpose"}
_SUMS = TOTALS - {"ReduceMean"}
# How far a factor may stand from the sum, the product or the Gelu that it belongs to.
_MOST_HOPS = 4
_FEW = 8


def doubtful_values(seen: Evidence) -> Iterator[Doubt]:
    return _Finder(seen).doubts()


class _Finder:
    def __init__(self, seen: Evidence) -> None:
        self.seen = seen
        self.lengths = {size for size in seen.traced.values() if size > 2}
        # The values that no input and no shape bears on, with the number that fills some of them.
        self.constants = set(seen.steps.stored)
        self.numbers = {key: _fill(w) for key, w in seen.steps.stored.items() if w.size <= _FEW}
        self.touching: defaultdict[Key, list[FlatNode]] = defaultdict(list)
        for step in seen.sound:
            given = [key for key in step.inputs if key[1]]
            is_computed = step.node.op not in SHAPE_READERS and not step.node.subgraphs
            if given and is_computed and step not in seen.ties and self.constants.issuperset(given):
                self._fold(step)
            else:
                for key in {*given, *step.outputs} - self.constants:
                    self.touching[key].append(step)

    def doubts(self) -> Iterator[Doubt]:
        for step in self.seen.sound:
            node, tie = step.node, self.seen.ties.get(step)
            fill = node.attributes.get("value") if node.op == "ConstantOfShape" else None
            if isinstance(fill, Weight):
                yield from self._of_number(step, Override("fill"), _fill(fill))
            yield from self._of_attributes(step)
            yield from self._of_first_position(step)
            result = self.seen.walk.values.get(step.outputs[0])
            if self.constants.issuperset(step.outputs) or (result and result.entries):
                continue  # It computes a constant, or a shape that later nodes have confirmed.
            for slot, key in enumerate(step.inputs):
                if self._is_setting(step, slot):
                    continue
                if tie and tie.pattern and tie.input == slot:
                    number = None if tie.pattern.varied else _fill(self.seen.steps.stored[key])
                else:
                    number = self.numbers.get(key) if node.op in _TAKE_NUMBERS else None
                yield from self._of_number(step, Override("value", slot), number)
                if number is None and node.op in _TAKE_NUMBERS and not (tie and tie.input == slot):
                    yield from self._of_list(step, key)

    def _is_setting(self, step: FlatNode, slot: int) -> bool:
        """Whether an operand is no number that the node computes with, or a usual exponent."""
        if step.node.op == "Pow":
            return abs(self.numbers.get(step.inputs[slot]) or math.inf) <= _CUBE
        return step.node.op == "Pad" and role_of("Pad", slot) != "data"

    def _of_attributes(self, step: FlatNode) -> Iterator[Doubt]:
        """As Gemm's alpha or LeakyRelu's slope, which cannot follow a size."""
        node = step.node
        for name, number in node.attributes.items() if node.op not in _OWN_NUMBERS else ():
            if not isinstance(number, float) or (node.op == "LeakyRelu" and _is_slope(number)):
                continue
            if is_power(number, self.lengths) or is_derived(number, self.lengths):
                yield Doubt(step, f"the {name} {number:g}, an attribute,", {})

    def _of_first_position(self, step: FlatNode) -> Iterator[Doubt]:
        """Behind a cache, stored positions start at the length that it had."""
        stored, tie = self.seen.steps.stored, self.seen.ties.get(step, LITERAL)
        slots = {
            each.input for each in tie.members if each.pattern and each.pattern.kind == "count"
        }
        if step.node.op == "Gather" and step.inputs[0] in stored:
            slots.add(1)
        for slot, key in enumerate(step.inputs):
            if slot in slots and key in stored and stored[key].size:
                first = stored[key].array.flat[0]
                is_untold = self.seen.traced.keys() < set(self.seen.walk.factors[step])
                if first in self.lengths or (first > 2 and is_untold and self.seen.is_frozen):
                    yield Doubt(step, f"the first position {first:g}", {})

    def _of_list(self, step: FlatNode, key: Key) -> Iterator[Doubt]:
        """As the width and the height by which boxes are divided."""
        weight, known = self.seen.steps.stored.get(key), self.seen.walk.values.get(key)
        if weight and weight.size <= _FEW:
            numbers = _numbers(weight)
        else:
            numbers = (
                list(known.elements[0])
                if key in self.constants and known and known.elements
                else []
            )
        is_open = bool(self._untold(step)) and all(map(is_like_a_size, numbers))
        for number in numbers:
            if is_open or any(is_near(number, n) or is_near(number, 1 / n) for n in self.lengths):
                yield Doubt(step, f"the {number:g} in '{key[1]}'", {})
                return

    def _fold(self, step: FlatNode) -> None:
        self.constants.update(step.outputs)
        for key in step.outputs:
            known = self.seen.walk.values.get(key)
            if known and known.elements and len(set(known.elements[0])) == 1:
                self.numbers[key] = float(known.elements[0][0])
            elif step.node.op in _KEEP_NUMBERS:
                self.numbers[key] = self.numbers.get(step.inputs[0])

    def _of_number(self, step: FlatNode, place: Override, number: float | None) -> Iterator[Doubt]:
        if not number or not math.isfinite(number):
            return
        near = self._near(step) if step.node.op in _SCALING else []
        sums = [size for other in near if (size := self._summed(step, other))]
        known: dict[str, Override] = {}
        possible: dict[str, Override] = {}
        is_optional = True
        untold = self._untold(step)
        for size in dict.fromkeys([*sums, *self._sizes(step, near), *untold]):
            traced = self.seen.when_traced(size)
            for formula, length in self._formulas(step, place, size, number, size in sums):
                is_explained = _is_of_gelu(number, near) or self._scales_scores(
                    number, length, near
                )
                if is_explained and size not in sums:
                    continue
                is_known = traced == length
                is_own = traced is None and size in (*sums, *self._axes(step))
                is_open = size in untold and abs(formula.power) == 1 and is_like_a_size(length)
                if is_known or ((is_own or is_open) and length > 1 and not formula.shift):
                    override = Override(place.kind, place.input, 0, formula, equation(size, length))
                    (known if is_known else possible)[formula.spelled(self.seen.names)] = override
                    is_mean = size in sums and abs(formula.power) == 1 and length > 2
                    is_optional &= not (is_known or is_mean or is_open)
        what = f"the {'factor' if step.node.op == 'Mul' else 'number'} {number:g}"
        if not known and is_derived(number, self.lengths):
            is_optional = _is_of_gelu(number, near) or self._scales_scores(number, 0, near)
            yield Doubt(step, what, possible, is_optional)
        elif readings := known or possible:
            yield Doubt(step, what, readings, is_optional)

    def _formulas(
        self, step: FlatNode, place: Override, size: Product, number: float, is_summed: bool
    ) -> Iterator[tuple[Formula, int]]:
        """Each way to get the number from a size, with what that size must then have been."""
        tie, sign = self.seen.ties.get(step), 1 if number > 0 else -1
        is_filled = place.kind == "fill" or bool(tie and tie.input == place.input)
        is_scale = is_filled or step.node.op in _SCALING
        operand = self.seen.walk.operands[step][place.input]
        is_whole = place.kind == "value" and operand and not is_float(operand.dtype)
        for power in _POWERS if is_scale and not is_whole else (1,):
            base = round(min(abs(number) ** (1 / power), 2**40)) if abs(number) > 1e-12 else 0
            if not base or not is_near(abs(number), base**power):
                continue
            # Small whole numbers are everywhere, so they need more of a sign.
            least = 1 if is_summed and (power, sign) == (1, 1) else 2 if is_scale else 3
            if base >= least and equation(size, base):
                yield Formula(size, power=power, sign=sign), base
            if base > 2 and (is_summed or abs(power) == 1) and equation(size, base + 1):
                yield Formula(size, shift=-1, power=power, sign=sign), base + 1
            if base > 3 and is_summed and abs(power) == 1 and equation(size, base - 1):
                yield Formula(size, shift=1, power=power, sign=sign), base - 1

    def _axes(self, step: FlatNode) -> list[Product]:
        result = self.seen.walk.values.get(step.outputs[0])
        sizes = (self.seen.product(step, size) for size in (result.shape if result else ()))
        return [size for size in sizes if size]

    def _untold(self, step: FlatNode) -> list[Product]:
        """The sizes of which no tie tells the traced value, if the step may scale by one."""
        if not self.seen.is_frozen or step.node.op not in _SCALING | {"Mod"}:
            return []
        return [Product(1, (f,)) for f in self.seen.walk.factors[step] if f not in self.seen.traced]

    def _sizes(self, step: FlatNode, near: list[FlatNode]) -> Iterator[Product]:
        """The step's own axes and counts, each size in sight, and each product of two (an area)."""
        yield from self._axes(step)
        # A product sums over an axis of its operands, as that of a Gram matrix does.
        summed = [other.inputs[0] for other in near if other.node.op in MATMULS]
        keys = [step.outputs[0], *summed] if step.node.op in _SCALING else []
        for value in filter(None, map(self.seen.walk.values.get, keys)):
            counts = product(value.shape), product(value.shape[1:])  # In all, and in a sample.
            yield from filter(None, (self.seen.product(step, count) for count in counts))
        known = [factor for factor in self.seen.walk.factors[step] if factor in self.seen.traced]
        yield from (Product(1, (factor,)) for factor in known)
        large = sorted(factor for factor in known if self.seen.traced[factor] > 1)
        yield from (Product(1, pair) for pair in itertools.combinations(large, 2))

    def _near(self, step: FlatNode) -> list[FlatNode]:
        """The steps before and after one, as far as elements only pass through."""
        found, edge = {step: None}, [step]
        for _ in range(_MOST_HOPS):
            keys = [key for each in edge for key in (*each.inputs, *each.outputs)]
            news = [new for key in keys for new in self.touching.get(key, ()) if new not in found]
            found |= dict.fromkeys(news)
            edge = [new for new in news if new.node.op in ELEMENTWISE | _KEEP_NUMBERS]
        return list(found)

    def _summed(self, step: FlatNode, other: FlatNode) -> Product | None:
        """How many elements go into each result of a sum, if that varies."""
        if other.node.op not in _SUMS:
            return None
        data, result = (
            self.seen.walk.operands[other][0],
            self.seen.walk.values.get(other.outputs[0]),
        )
        count = product(data.shape).over(product(result.shape)) if data and result else None
        return self.seen.product(step, count) if count else None

    def _scales_scores(self, number: float, traced: int, near: list[FlatNode]) -> bool:
        """Attention scales by the root of its head size, which settles it if that is another."""
        for other in near:
            data = self.seen.walk.operands[other][0] if other.node.op in MATMULS else None
            if data and data.shape and data.shape[-1].is_fixed:
                head = data.shape[-1].first
                scales = [head**power for power in (0.5, -0.5, -0.25) if head not in (0, traced)]
                if any(is_near(number, scale) for scale in scales):
                    return True
        return False


def _is_slope(number: float) -> bool:
    return any(is_near(number, usual) for usual in (0.01, 0.1, 0.2))


def _is_of_gelu(number: float, near: list[FlatNode]) -> bool:
    ops = {step.node.op for step in near}
    if "Erf" in ops:
        return any(is_near(number, part) for part in (0.5, 2**0.5, 2**-0.5))
    return number == 0.5 and {"Tanh", "Add"} <= ops


def _fill(weight: Weight) -> float | None:
    """The number, if a tensor holds only one."""
    numbers = _numbers(weight)
    return numbers[0] if len(numbers) == 1 else None


def _numbers(weight: Weight) -> list[float]:
    is_number = weight.dtype.kind in "iu" or is_float(weight.dtype)
    return np.unique(weight.array.astype(np.float64)).tolist() if is_number else []
