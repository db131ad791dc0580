"""Checks that kernels of every family share. Each raises a KernelError in the model's terms."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from onnx_inspect.memory import free_memory
from onnx_inspect.ops.call import Dim, Element, InvalidNode, KernelError, Suspect
from onnx_inspect.tensors.values import DTYPES, DType, Tensor, dtype_name, first_index
from onnx_inspect.text import bytes_text, listed, shape_text

# Below this, asking the system for its free memory costs more than it could save.
_ALWAYS_FITS = 64 << 20
# From here on the model is at fault, and not the machine.
_NEVER_FITS = 1 << 40
# Even an empty tensor needs strides that fit in 64 bits.
_MOST_ELEMENTS = 1 << 59


def name_of(input: int) -> str:
    """The placeholder that becomes the name of an input."""
    return f"{{{input}}}"


def at_text(tensor: Tensor, index: int) -> str:
    """As in " at [0,3]" for a flat index, or nothing when the tensor has one element."""
    return f" at {shape_text(np.unravel_index(index, tensor.shape))}" if tensor.size > 1 else ""


def reserve(shape: Iterable[int], dtype: npt.DTypeLike, *suspects: Suspect) -> None:
    """Refuse a result that is too large for memory, before it is allocated."""
    sizes = [int(size) for size in shape]
    needed = math.prod(sizes) * np.dtype(dtype).itemsize
    if not needed and math.prod(filter(None, sizes)) >= _MOST_ELEMENTS:
        raise KernelError(f"the sizes {shape_text(sizes)} are too large for a tensor", *suspects)
    if needed > _ALWAYS_FITS and needed > (free := free_memory()):
        message = (
            f"the result, {dtype_name(np.dtype(dtype))}{shape_text(sizes)}, needs "
            f"{bytes_text(needed)}, and only {bytes_text(free)} of memory is free"
        )
        raise KernelError(message, *suspects) if needed >= _NEVER_FITS else MemoryError(message)


def broadcast(*tensors: Tensor) -> tuple[int, ...]:
    """The common shape of the node's leading inputs, checked to exist and to fit in memory."""
    shape = tensors[0].shape
    for tensor in tensors:
        if tensor.shape != shape[len(shape) - tensor.ndim :]:
            break
    else:
        return shape
    sizes = []
    for axis in range(-max(tensor.ndim for tensor in tensors), 0):
        size, setter = 1, 0
        for position, tensor in enumerate(tensors):
            if tensor.ndim < -axis or tensor.shape[axis] in (1, size):
                continue
            if size != 1:
                first = tensors[setter]
                raise KernelError(
                    f"{name_of(setter)} {shape_text(first.shape)} and {name_of(position)} "
                    f"{shape_text(tensor.shape)} do not broadcast: axis {axis} has sizes {size} "
                    f"and {tensor.shape[axis]}",
                    Dim(position, tensor.ndim + axis),
                    Dim(setter, first.ndim + axis),
                )
            size, setter = tensor.shape[axis], position
        sizes.append(size)
    reserve(sizes, tensors[-1].dtype, *map(Dim, range(len(tensors))))
    return tuple(sizes)


def need_broadcast_to(tensor: Tensor, input: int, shape: tuple[int, ...], of: str = "{0}") -> None:
    """Check that `tensor` broadcasts to `shape` and leaves it as it is."""
    if tensor.shape == shape[len(shape) - tensor.ndim :]:
        return
    problem = f"{name_of(input)} {shape_text(tensor.shape)} does not broadcast to {of} "
    if tensor.ndim > len(shape):
        raise KernelError(f"{problem}{shape_text(shape)}: it has more axes", Dim(input))
    for axis in range(-tensor.ndim, 0):
        if tensor.shape[axis] not in (1, shape[axis]):
            raise KernelError(
                f"{problem}{shape_text(shape)}: axis {axis} has sizes {tensor.shape[axis]} "
                f"and {shape[axis]}",
                Dim(input, tensor.ndim + axis),
                Dim(0),
            )


def axis_of(axis: int, rank: int, *suspects: Suspect, of: str = "{0}") -> int:
    """The non-negative form of an axis."""
    if not -rank <= axis < rank:
        valid = f"valid: {-rank} to {rank - 1}" if rank else "a scalar has no axes"
        raise KernelError(
            f"axis {axis} is outside {of}, which has rank {rank} ({valid})", *suspects or [Dim(0)]
        )
    return int(axis) % rank


def axes_of(axes: Iterable[int], rank: int, *suspects: Suspect, of: str = "{0}") -> list[int]:
    """The non-negative forms of axes that must not repeat."""
    given = [int(axis) for axis in axes]
    found = [axis_of(axis, rank, *suspects, of=of) for axis in given]
    if len(set(found)) < len(found):
        repeated = next(axis for axis in found if found.count(axis) > 1)
        raise KernelError(f"axes {shape_text(given)} name axis {repeated} twice", *suspects)
    return found


def need_rank(tensor: Tensor, input: int, *ranks: int) -> None:
    if tensor.ndim not in ranks:
        raise KernelError(
            f"{name_of(input)} {shape_text(tensor.shape)} has rank {tensor.ndim}, "
            f"and must have rank {' or '.join(map(str, ranks))}",
            Dim(input),
        )


def need_shape(tensor: Tensor, input: int, shape: Sequence[int]) -> None:
    need_rank(tensor, input, len(shape))
    for axis, (size, wanted) in enumerate(zip(tensor.shape, shape, strict=True)):
        if size != wanted:
            raise KernelError(
                f"{name_of(input)} is {shape_text(tensor.shape)}, and must be {shape_text(shape)}",
                Dim(input, axis),
            )


def scalar(tensor: Tensor, input: int) -> Any:
    """The Python value of an input that must hold exactly one element."""
    if tensor.size != 1:
        raise KernelError(
            f"{name_of(input)} is {shape_text(tensor.shape)}, and must hold one value", Dim(input)
        )
    return tensor.item()


def integers(tensor: Tensor, input: int) -> list[int]:
    """The values of an input that must be a list, such as a shape or axes."""
    need_rank(tensor, input, 1)
    return list(tensor.tolist())


def need_indices(indices: Tensor, input: int, size: int, axis: int) -> None:
    """Check that `indices` stay within `axis` of the first input, which has `size` entries."""
    if indices.size and (indices.min() < -size or indices.max() >= size):
        outside = (indices < -size) | (indices >= size)
        position = first_index(outside)
        where = f" at {shape_text(position)} of {name_of(input)}" if indices.size > 1 else ""
        valid = f"valid: {-size} to {size - 1}" if size else "no index is valid"
        raise KernelError(
            f"index {indices[position]}{where} is outside axis {axis} of {{0}}, "
            f"which has size {size} ({valid})",
            Element(input, int(np.argmax(outside))),
            Dim(0, axis),
        )


def one_of(attribute: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise InvalidNode(f"{attribute} is {value!r}; the choices are {listed(choices, 12)}")


def dtype_of(code: int) -> DType:
    """The dtype that an attribute such as `to` names."""
    if code not in DTYPES:
        raise InvalidNode(f"{code} is not an element type")
    return DTYPES[code]
