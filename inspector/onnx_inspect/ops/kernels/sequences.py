"""Sequences of tensors, and optional values."""

import numpy as np
from onnx import TypeProto

from onnx_inspect.ops.call import Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import axis_of, dtype_of, integers, name_of, one_of, scalar
from onnx_inspect.ops.kernels.joining import cut, join, need_alike
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, Value, dtype_name
from onnx_inspect.text import counted


@kernel("SequenceEmpty", since=11, moves=True)
def sequence_empty(*, dtype: int | None = None) -> list[Tensor]:
    if dtype is not None:
        dtype_of(dtype)
    return []


@kernel("SequenceConstruct", since=11, moves=True)
def sequence_construct(*tensors: Tensor) -> list[Tensor]:
    return list(tensors)


@kernel("SequenceLength", since=11, moves=True)
def sequence_length(sequence: list[Tensor]) -> Tensor:
    return np.array(len(sequence), np.int64)


@kernel("SequenceAt", since=11, moves=True)
def sequence_at(sequence: list[Tensor], position: Tensor) -> Tensor:
    return sequence[_position(position, 1, len(sequence), len(sequence) - 1)]


@kernel("SequenceInsert", since=11, moves=True)
def sequence_insert(
    sequence: list[Tensor], tensor: Tensor, position: Tensor | None = None
) -> list[Tensor]:
    if sequence and sequence[0].dtype != tensor.dtype:
        raise InvalidNode(
            f"{{1}} is {dtype_name(tensor.dtype)}, but {{0}} holds {dtype_name(sequence[0].dtype)}"
        )
    length = len(sequence)
    index = length if position is None else _position(position, 2, length, length)
    return [*sequence[:index], tensor, *sequence[index:]]


@kernel("SequenceErase", since=11, moves=True)
def sequence_erase(sequence: list[Tensor], position: Tensor | None = None) -> list[Tensor]:
    if not sequence:
        raise KernelError("{0} is empty, so there is nothing to erase", Dim(0))
    last = len(sequence) - 1
    index = last if position is None else _position(position, 1, len(sequence), last)
    return sequence[:index] + sequence[index + 1 :]


def _position(position: Tensor, input: int, length: int, last: int) -> int:
    index: int = scalar(position, input)
    if not -length <= index <= last:
        valid = f"valid: {-length} to {last}" if last >= 0 else "no position is valid"
        raise KernelError(
            f"position {index} from {name_of(input)} is outside {{0}}, "
            f"which holds {counted(length, 'tensor')} ({valid})",
            Element(input),
            Dim(0),
        )
    return index + length if index < 0 else index


@kernel("SplitToSequence", since=11, moves=True)
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int
) -> list[Tensor]:
    axis = axis_of(axis, x.ndim)
    if split is None:
        parts = cut(x, axis, [1] * x.shape[axis], None)
        return parts if keepdims else [part.squeeze(axis) for part in parts]
    if split.ndim:
        return cut(x, axis, integers(split, 1), 1)
    if (size := split.item()) < 1:
        raise KernelError(f"the part size {{1}} is {size}, and must be at least 1", Element(1))
    whole, rest = divmod(x.shape[axis], size)
    return cut(x, axis, [size] * whole + [rest] * (rest > 0), 1)


@kernel("ConcatFromSequence", since=11, moves=True)
def concat_from_sequence(sequence: list[Tensor], *, axis: int, new_axis: int) -> Tensor:
    one_of("new_axis", new_axis, 0, 1)
    if not sequence:
        raise KernelError("{0} is empty, so there is nothing to join", Dim(0))
    if new_axis:
        need_alike([item.ndim for item in sequence], sequence, None, _item_name, _whole_sequence)
        for other, sizes in enumerate(zip(*(item.shape for item in sequence), strict=True)):
            need_alike(list(sizes), sequence, other, _item_name, _whole_sequence)
        axis = axis_of(axis, sequence[0].ndim + 1, of="the result")
        sequence = [np.expand_dims(item, axis) for item in sequence]
    return join(sequence, axis, _item_name, _whole_sequence)


def _item_name(position: int) -> str:
    return f"item {position} of {{0}}"


def _whole_sequence(position: int, axis: int | None) -> Dim:
    return Dim(0)


@kernel("Optional", since=15, moves=True)
def optional(content: Value = None, *, type: TypeProto | None = None) -> tuple[Value]:
    if content is None and type is None:
        raise InvalidNode("an Optional needs an input or the attribute type")
    return (content,)


@kernel("OptionalHasElement", since=15, moves=True)
def optional_has_element(content: Value = None) -> Tensor:
    return np.array(content is not None)


@kernel("OptionalGetElement", since=15, moves=True)
def optional_get_element(content: Value) -> Value:
    if content is None:
        raise KernelError("{0} is an empty optional, so it has no element to get", Element(0))
    return content
