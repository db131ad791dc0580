"""Small unsigned codes, packed bit by bit into storage words."""

import numpy as np
from onnx import TensorProto

from onnx_inspect.ops.call import Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import at_text, axis_of, dtype_of, one_of, scalar
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import DType, Tensor
from onnx_inspect.text import shape_text


@kernel("Pack", since=29)
def pack(
    x: Tensor,
    *,
    axis: int,
    output_type: int,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Tensor:
    one_of("output_type", output_type, TensorProto.UINT8, TensorProto.UINT32)
    radix, group_size, width = _layout(bits, radix, group_size)
    axis, word = axis_of(axis, x.ndim), dtype_of(output_type)
    if int(x.max(initial=0)) >= radix:
        index = int(np.argmax(x >= radix))
        raise KernelError(
            f"{{0}} is {x.item(index)}{at_text(x, index)}, which is no code "
            f"(valid: 0 to {radix - 1})",
            Element(0, index),
        )
    numbers = _grouped(x.swapaxes(axis, -1), group_size) @ radix ** np.arange(group_size)
    stream = _merged(_bits_of(numbers[..., None], width))
    return _words_of(_grouped(stream, 8 * word.itemsize), word).swapaxes(axis, -1)


@kernel("Unpack", since=29)
def unpack(
    x: Tensor,
    count: Tensor,
    *,
    axis: int,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Tensor:
    radix, group_size, width = _layout(bits, radix, group_size)
    axis, codes = axis_of(axis, x.ndim), scalar(count, 1)
    if codes < 0:
        raise KernelError(f"{{1}} is {codes}, and must not be negative", Element(1, 0))
    length = -(-codes // group_size) * width
    if x.shape[axis] != (words := -(-length // (8 * x.itemsize))):
        raise KernelError(
            f"{codes} codes fill {words} words, and axis {axis} of {{0}} {shape_text(x.shape)} "
            f"has {x.shape[axis]}",
            Element(1, 0),
            Dim(0, axis),
        )
    stream = _bits_of(x.swapaxes(axis, -1), length)
    numbers = _words_of(_grouped(_grouped(stream, width), 64)[..., 0, :], np.dtype(np.int64))
    if (top := int(numbers.max(initial=0))) >= radix**group_size:
        raise KernelError(
            f"{{0}} holds the group {top}, which is not {group_size} digits in base {radix} "
            f"(valid: 0 to {radix**group_size - 1})",
            Element(0),
        )
    digits = numbers[..., None] // radix ** np.arange(group_size) % radix
    return _merged(digits.astype(np.uint8))[..., :codes].swapaxes(axis, -1)


def _layout(bits: int | None, radix: int | None, group_size: int | None) -> tuple[int, int, int]:
    """The radix, the codes in a group, and the bits that a group takes."""
    if bits is not None and radix is None and group_size is None:
        one_of("bits", bits, *range(1, 9))
        return 1 << bits, 1, bits
    if bits is not None or radix is None or group_size is None:
        raise InvalidNode("give either bits, or both radix and group_size")
    if not (2 <= radix <= 256 and 0 < group_size < 63 and radix**group_size < 1 << 63):
        raise InvalidNode(
            f"radix is {radix} and group_size is {group_size} (valid: a radix of 2 to 256, and "
            "a positive group size that keeps radix ** group_size within int64)"
        )
    return radix, group_size, (radix**group_size - 1).bit_length()


def _grouped(x: Tensor, size: int) -> Tensor:
    """Split the last axis into groups, and fill the last group with zeros."""
    *outer, length = x.shape
    padded = np.pad(x, [(0, 0)] * len(outer) + [(0, -length % size)])
    return padded.reshape(*outer, -(-length // size), size)


def _merged(x: Tensor) -> Tensor:
    return x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])


def _bits_of(words: Tensor, count: int) -> Tensor:
    """The first bits of each row, least significant first."""
    stored = np.ascontiguousarray(words, words.dtype.newbyteorder("<"))
    return np.unpackbits(stored.view(np.uint8), -1, count, "little")


def _words_of(bits: Tensor, dtype: DType) -> Tensor:
    """The word that each row of bits spells, least significant first."""
    stored = np.ascontiguousarray(np.packbits(bits, -1, "little"))
    return stored.view(dtype.newbyteorder("<"))[..., 0].astype(dtype, copy=False)
