"""Bringing a given value to the type that the model declares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto

from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.sizes import misfit
from onnx_inspect.model.types import ValueType
from onnx_inspect.tensors.files import is_numpy_own
from onnx_inspect.tensors.values import (
    DTYPES,
    TYPE_CODES,
    DType,
    Tensor,
    Value,
    dtype_name,
    first_index,
    is_float,
    is_integer,
)
from onnx_inspect.text import shape_text


class Unfit(InspectError):
    """The message goes on from the value's name, as in "has rank 2, where..."."""


@dataclass
class Conversion:
    """Makes values of declared types. `casts` gathers the changes of dtype that this took."""

    casts: dict[tuple[str, str], None] = field(default_factory=dict)

    def value(self, given: Any, declared: TypeProto) -> Value:
        match declared.WhichOneof("value"):
            case "optional_type":
                inner = declared.optional_type.elem_type
                return None if given is None else self.value(given, inner)
            case "sequence_type":
                if not isinstance(given, list | tuple) and not getattr(given, "ndim", 0):
                    raise Unfit("is not a list, where the model takes a sequence")
                return [self.value(item, declared.sequence_type.elem_type) for item in given]
            case "map_type":
                return self._map(given, declared.map_type)
        wanted = ValueType.of(declared)
        tensor = self.tensor(given, wanted.dtype)
        is_number = isinstance(given, int | float | str)
        if is_number and wanted.shape and all(size == 1 for size in wanted.shape):
            return tensor.reshape([1] * len(wanted.shape))
        if reason := misfit(tensor.shape, wanted):
            raise Unfit(reason)
        return tensor

    def tensor(self, given: Any, dtype: DType | None) -> Tensor:
        """C-ordered and in this machine's byte order. Lists have no dtype, so cause no cast."""
        source = _array(given)
        if dtype is None:
            dtype = source.dtype if source.dtype in TYPE_CODES else DTYPES[TensorProto.STRING]
        if source.dtype.kind == "V" and is_numpy_own(source.dtype):
            # np.save writes bfloat16 and its kin as bare bytes.
            if is_numpy_own(dtype) or source.itemsize != dtype.itemsize:
                raise Unfit(f"holds raw records, where the model takes {dtype_name(dtype)}")
            source = source.view(dtype)
        if dtype.kind == "O":
            return _strings(source)
        tensor = _numbers(source, dtype)
        if is_integer(dtype) and not hasattr(given, "dtype") and _has_rounded(source):
            raise Unfit("mixes decimals with integers so large that this would round them")
        is_widened = not is_numpy_own(dtype) and np.array_equal(tensor, source, equal_nan=True)
        if hasattr(given, "dtype") and source.dtype != dtype and not is_widened:
            self.casts[dtype_name(source.dtype), dtype_name(dtype)] = None
        return tensor

    def _map(self, given: Any, declared: TypeProto.Map) -> dict[Any, Any]:
        if isinstance(given, np.ndarray) and given.dtype.names == ("key", "value"):
            given = dict(given.tolist())
        if not isinstance(given, Mapping):
            raise Unfit("has no keys, where the model takes a map")
        items = Conversion()  # onnxruntime takes any number as a map's item, so no cast counts.
        return {
            _key(key, declared.key_type): map_item(items.value(item, declared.value_type))
            for key, item in given.items()
        }


def to_tensor(given: Any, dtype: DType | None) -> Tensor:
    return Conversion().tensor(given, dtype)


def map_item(value: Value) -> Any:
    """A map holds plain scalars. A plain float stands for float32, so a double keeps its type."""
    if not isinstance(value, np.ndarray) or value.ndim:
        return value
    return value[()] if value.dtype == np.float64 else value.item()


def _key(key: Any, code: int) -> Any:
    if code == TensorProto.STRING:
        return key.decode(errors="replace") if isinstance(key, bytes) else str(key)
    try:
        return int(str(key))  # JSON's keys are always text.
    except ValueError:
        raise Unfit(f"has the key {key!r}, where the model takes integers") from None


def _array(given: Any) -> Tensor:
    try:
        array = np.asarray(given)
    except ValueError:
        raise Unfit("has rows of different lengths") from None
    if not hasattr(given, "dtype") and array.dtype.kind == "U":
        return np.array(given, object)  # NumPy would turn the numbers among them into text.
    return array.astype(array.dtype.newbyteorder("=")) if not array.dtype.isnative else array


def _has_rounded(listed: Tensor) -> bool:
    """One decimal among integers makes floats of them all."""
    return listed.dtype.kind == "f" and listed.size > 1 and bool(np.abs(listed).max() >= 2**53)


def _strings(source: Tensor) -> Tensor:
    strings = np.empty(source.shape, object)
    for index, item in enumerate(source.ravel().tolist()):
        if not isinstance(item, str | bytes):
            raise Unfit(f"holds {item!r:.40}, where the model takes strings")
        strings.flat[index] = item.decode(errors="replace") if isinstance(item, bytes) else item
    return strings


@np.errstate(all="ignore")
def _numbers(source: Tensor, dtype: DType) -> Tensor:
    """Floats may be rounded to floats. Any other change of a value is refused."""
    if source.dtype == dtype or not source.size:
        return source.astype(dtype, order="C", copy=False)
    if source.dtype.kind in "OUSTMm" or (source.dtype.kind == "c" and dtype.kind != "c"):
        items = source.ravel().tolist()
        odd = next((i for i in items if not isinstance(i, int | float)), max(items, key=_digits))
        raise Unfit(f"holds {odd!r:.40}, where the model takes {dtype_name(dtype)}")
    if not is_numpy_own(source.dtype):
        source = source.astype(np.float32)
    tensor = source.astype(dtype, order="C")
    wide = tensor if is_numpy_own(dtype) else tensor.astype(np.float32)
    if (is_float(dtype) or dtype.kind == "c") and not is_integer(source.dtype):
        changed = np.isfinite(source) != np.isfinite(wide)
    else:
        # Compared in both types, since each rounds or wraps in a way that hides some changes.
        changed = (wide != source) | (wide.real.astype(source.dtype) != source)
    if changed.any():
        index = first_index(changed)
        place = f" at {shape_text(index)}" if index else ""
        raise Unfit(f"holds {source[index]}{place}, which {dtype_name(dtype)} cannot hold")
    return tensor


def _digits(item: object) -> int:
    return len(str(item))
