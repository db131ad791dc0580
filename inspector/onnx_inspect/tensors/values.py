"""What flows along a graph's edges, and the names of its types."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeAlias, TypeGuard

import ml_dtypes
import numpy as np
import numpy.typing as npt
from onnx import TensorProto, helper

from onnx_inspect.text import counted, shape_text

Tensor: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]
# Strings are object arrays of str. An optional is its content, or None when it is empty.
Value: TypeAlias = Tensor | list[Any] | dict[Any, Any] | None
Values: TypeAlias = Mapping[str, Value]

FLOAT16, FLOAT32, INT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.int64)
DTYPES: dict[int, DType] = {
    code: helper.tensor_dtype_to_np_dtype(code) for code in TensorProto.DataType.values() if code
}
TYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}
ONNX_NAMES = {dtype: TensorProto.DataType.Name(code).lower() for code, dtype in DTYPES.items()}
# The types that files store in less than a byte.
PACKED_BITS = {
    dtype: int(match[1])
    for dtype, name in ONNX_NAMES.items()
    if (match := re.fullmatch(r"(?:u?int|float)([246])(?:e\dm\d)?", name))
}


def stored_bytes(dtype: DType, count: int) -> int:
    return (count * PACKED_BITS.get(dtype, 8 * dtype.itemsize) + 7) // 8


@cache
def is_float(dtype: DType) -> bool:
    """NumPy's own test misses bfloat16 and the 8-bit and smaller types."""
    return "float" in dtype.name


@cache
def is_integer(dtype: DType) -> bool:
    return "int" in dtype.name


@cache
def limits_of(dtype: DType) -> Any:
    """The `finfo` or `iinfo`. NumPy's own lack bfloat16 and the smaller types."""
    limits: Any = ml_dtypes.iinfo if is_integer(dtype) else ml_dtypes.finfo
    return limits(dtype)


def is_numbers(value: Value) -> TypeGuard[Tensor]:
    """Whether it is a tensor of real numbers, and not empty."""
    return isinstance(value, np.ndarray) and value.dtype.kind not in "OUSc" and value.size > 0


@cache
def dtype_name(dtype: DType) -> str:
    return "string" if dtype.kind in "OU" else dtype.name


def describe(value: Value) -> str:
    """The type and shape of a value, as in "float32[2,3]"."""
    if isinstance(value, np.ndarray):
        return dtype_name(value.dtype) + shape_text(value.shape)
    if isinstance(value, list):
        return f"sequence of {len(value):,}"
    if isinstance(value, dict):
        return f"map of {counted(len(value), 'key')}"
    return "empty optional"


def tensors_in(value: Value) -> list[Tensor]:
    """The value itself, or the tensors of a sequence."""
    if isinstance(value, np.ndarray):
        return [value]
    if isinstance(value, list):
        return [item for item in value if isinstance(item, np.ndarray)]
    return []


def read_only(tensor: Tensor) -> Tensor:
    """A view that cannot be written to. The tensor itself stays as it was."""
    view = tensor.view()
    view.setflags(write=False)
    return view


def read_only_value(value: Value) -> Value:
    if isinstance(value, np.ndarray):
        return read_only(value) if value.flags.writeable else value
    return list(map(read_only_value, value)) if isinstance(value, list) else value


def first_index(mask: Tensor) -> tuple[int, ...]:
    """The position of the first true element."""
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))
