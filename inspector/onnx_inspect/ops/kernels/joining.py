"""Joining tensors along an axis, and splitting them again."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from onnx_inspect.ops.call import Call, Dim, InvalidNode, KernelError, Suspect
from onnx_inspect.ops.checks import axis_of, integers, name_of, reserve
from onnx_inspect.ops.kernels.operands import elements, need_sizes
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import counted, shape_text


@kernel("Concat", since=4, moves=True)
def concat(*tensors: Tensor, axis: int) -> Tensor:
    return join(tensors, axis, name_of, Dim)


def join(
    tensors: Sequence[Tensor],
    axis: int,
    name: Callable[[int], str],
    suspect: Callable[[int, int | None], Suspect],
) -> Tensor:
    """Concatenate. `name` and `suspect` say where the tensor at a position came from."""
    first = tensors[0]
    if -first.ndim <= axis < first.ndim:
        reserve([sum([tensor.size for tensor in tensors])], first.dtype)
        try:
            return np.concatenate(tensors, axis)
        except ValueError:
            pass  # The checks below find the cause.
    need_alike([tensor.ndim for tensor in tensors], tensors, None, name, suspect)
    axis = axis_of(axis, first.ndim, of=name(0))
    for other in range(first.ndim):
        if other != axis:
            need_alike([tensor.shape[other] for tensor in tensors], tensors, other, name, suspect)
    raise KernelError("the joined axis is longer than a tensor can be", suspect(0, axis))


def need_alike(
    measures: list[int],
    tensors: Sequence[Tensor],
    axis: int | None,
    name: Callable[[int], str],
    suspect: Callable[[int, int | None], Suspect],
) -> None:
    """Check that all sizes of `axis` or, without one, all ranks agree. The odd one is suspect."""
    counts = Counter(measures)
    if len(counts) == 1:
        return
    odd = measures.index(min(counts, key=counts.__getitem__))
    usual = measures.index(next(m for m, _ in counts.most_common() if m != measures[odd]))
    a, b = sorted((odd, usual))
    what = "their ranks are" if axis is None else f"axis {axis} has sizes"
    raise KernelError(
        f"cannot join {name(a)} {shape_text(tensors[a].shape)} and {name(b)} "
        f"{shape_text(tensors[b].shape)}: {what} {measures[a]} and {measures[b]}",
        suspect(odd, axis),
        suspect(usual, axis),
    )


@kernel("Split", since=2, moves=True)
def split_2(
    x: Tensor, *, call: Call, axis: int, split: list[int] | None = None
) -> tuple[Tensor, ...]:
    return _split(x, axis, split, None, len(call.outputs))


@kernel("Split", since=13, moves=True)
def split_13(
    x: Tensor, split: Tensor | None = None, *, call: Call, axis: int
) -> tuple[Tensor, ...]:
    return _split(x, axis, None if split is None else integers(split, 1), 1, len(call.outputs))


@kernel("Split", since=18, moves=True)
def split_18(
    x: Tensor, split: Tensor | None = None, *, call: Call, axis: int, num_outputs: int | None = None
) -> tuple[Tensor, ...]:
    if num_outputs is None:
        if split is None:
            call.warn("since opset 18, a Split needs the input split or the attribute num_outputs")
        return split_13(x, split, call=call, axis=axis)
    if split is not None:
        raise InvalidNode("a Split cannot have both the input split and the attribute num_outputs")
    if num_outputs != len(call.outputs):
        raise InvalidNode(
            f"num_outputs is {num_outputs}, but the node has {counted(len(call.outputs), 'output')}"
        )
    axis = axis_of(axis, x.ndim)
    part = -(-x.shape[axis] // num_outputs)
    last = x.shape[axis] - part * (num_outputs - 1)
    if last < 0:
        raise KernelError(
            f"cannot split axis {axis} of {{0}} {shape_text(x.shape)} into {num_outputs} parts "
            "of which only the last is smaller",
            Dim(0, axis),
        )
    return tuple(cut(x, axis, [part] * (num_outputs - 1) + [last], None))


def _split(
    x: Tensor, axis: int, sizes: list[int] | None, input: int | None, parts: int
) -> tuple[Tensor, ...]:
    axis = axis_of(axis, x.ndim)
    if not sizes:
        if x.shape[axis] % parts:
            raise KernelError(
                f"cannot split axis {axis} of {{0}} {shape_text(x.shape)} into {parts} equal parts",
                Dim(0, axis),
            )
        sizes = [x.shape[axis] // parts] * parts
    if len(sizes) != parts:
        raise KernelError(
            f"the sizes {shape_text(sizes)} make {counted(len(sizes), 'part')}, "
            f"but the node has {counted(parts, 'output')}",
            *elements(input),
        )
    return tuple(cut(x, axis, sizes, input))


def cut(x: Tensor, axis: int, sizes: list[int], input: int | None) -> list[Tensor]:
    """Views of consecutive parts of an axis, whose `sizes` came from `input`."""
    need_sizes(sizes, input)
    if sum(sizes) != x.shape[axis]:
        raise KernelError(
            f"the sizes {shape_text(sizes)} add up to {sum(sizes)}, but axis {axis} of "
            f"{{0}} {shape_text(x.shape)} has size {x.shape[axis]}",
            *elements(input),
            Dim(0, axis),
        )
    before = (slice(None),) * axis
    return [x[*before, start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
