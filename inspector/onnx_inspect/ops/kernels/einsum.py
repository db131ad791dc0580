"""Einstein summation."""

import re
from collections import Counter
from typing import Any

import numpy as np

from onnx_inspect.ops.call import Call, Dim, InvalidNode, KernelError
from onnx_inspect.ops.checks import name_of, reserve
from onnx_inspect.ops.kernels.wrapping import watched
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import counted, shape_text

_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")

# A letter, or the place of an axis under the ellipsis, counted from its end.
Label = str | int


@kernel("Einsum", since=12)
def einsum(*operands: Tensor, equation: str, call: Call) -> Tensor:
    parts = _EQUATION.fullmatch(equation.replace(" ", ""))
    if not parts:
        raise InvalidNode("the equation must be terms of letters, as in 'ij,...jk->...ik'")
    terms = parts[1].split(",")
    if len(terms) != len(operands):
        raise InvalidNode(
            f"the equation {equation!r} has {counted(len(terms), 'term')} "
            f"for {counted(len(operands), 'input')}"
        )
    labels = [_labels(term, x, i) for i, (term, x) in enumerate(zip(terms, operands, strict=True))]
    sizes = _sizes(labels, operands)
    result = _result_labels(parts[2], labels)
    reserve([sizes[label] for label in result], operands[0].dtype, *map(Dim, range(len(operands))))
    number = {label: i for i, label in enumerate(sizes)}

    def compute(*operands: Tensor) -> Tensor:
        arguments: list[Any] = []
        for operand, own in zip(operands, labels, strict=True):
            arguments += [operand, [number[label] for label in own]]
        return np.asarray(np.einsum(*arguments, [number[label] for label in result], optimize=True))

    return watched(compute, "the sum of products", call, *operands)


def _labels(term: str, operand: Tensor, input: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    spare = operand.ndim - len(before + after)
    if spare < 0 or (spare and not ellipsis):
        raise KernelError(
            f"{name_of(input)} {shape_text(operand.shape)} has rank {operand.ndim}, "
            f"and its term {term!r} names {counted(len(before + after), 'axis', 'axes')}",
            Dim(input),
        )
    return [*before, *range(-spare, 0), *after]


def _sizes(labels: list[list[Label]], operands: tuple[Tensor, ...]) -> dict[Label, int]:
    """The size of each label. A size of 1 broadcasts between operands, but not along a diagonal."""
    setters: dict[Label, tuple[int, int]] = {}
    for input, (own, operand) in enumerate(zip(labels, operands, strict=True)):
        for axis, (label, size) in enumerate(zip(own, operand.shape, strict=True)):
            first = own.index(label)
            other, other_axis = (
                (input, first) if first < axis else setters.get(label, (input, axis))
            )
            known = operands[other].shape[other_axis]
            if known != size and (other == input or 1 not in (known, size)):
                what = "the ellipsis" if isinstance(label, int) else repr(label)
                raise KernelError(
                    f"{what} has size {known} on axis {other_axis} of {name_of(other)} "
                    f"{shape_text(operands[other].shape)}, and size {size} on axis {axis} of "
                    f"{name_of(input)} {shape_text(operand.shape)}",
                    Dim(input, axis),
                    Dim(other, other_axis),
                )
            if size != 1 or label not in setters:
                setters[label] = input, axis
    return {label: operands[input].shape[axis] for label, (input, axis) in setters.items()}


def _result_labels(term: str | None, labels: list[list[Label]]) -> list[Label]:
    uses = Counter(label for own in labels for label in own)
    spare = sorted(label for label in uses if isinstance(label, int))
    if term is None:
        return [*spare, *sorted(c for c, n in uses.items() if isinstance(c, str) and n == 1)]
    before, ellipsis, after = term.partition("...")
    for letter, count in Counter(before + after).items():
        if count > 1 or letter not in uses:
            problem = "twice" if count > 1 else "and no input does"
            raise InvalidNode(f"the output term {term!r} has {letter!r} {problem}")
    return [*before, *(spare if ellipsis else []), *after]
