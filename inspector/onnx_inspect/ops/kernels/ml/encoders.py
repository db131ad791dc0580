"""Look-up tables between labels and numbers, and between maps and tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnx_inspect.ops.call import Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import need_rank, one_of, reserve
from onnx_inspect.ops.kernels.ml.common import (
    either,
    ml_kernel,
    need_count,
    need_features,
    need_parallel,
)
from onnx_inspect.tensors.values import Tensor, dtype_name, first_index
from onnx_inspect.text import shape_text

_CAST_TYPES = {"TO_FLOAT": np.float32, "TO_INT64": np.int64, "TO_STRING": object}


def _find(x: Tensor, keys: Tensor) -> Tensor:
    """The position of each element among the keys, or -1. NaN finds NaN; a later key wins."""
    if x.dtype.kind != keys.dtype.kind:
        raise InvalidNode(
            f"{{0}} is {dtype_name(x.dtype)}, but the keys are {dtype_name(keys.dtype)}"
        )
    table = {key if key == key else None: place for place, key in enumerate(keys.tolist())}
    places = [table.get(key if key == key else None, -1) for key in x.ravel().tolist()]
    return np.array(places, np.int64).reshape(x.shape)


def _translate(x: Tensor, keys: Tensor, values: Tensor, default: Any) -> Tensor:
    need_parallel({"the list of keys": keys, "the list of values": values})
    return np.append(values, np.asarray(default).astype(values.dtype))[_find(x, keys), ...]


@ml_kernel("CategoryMapper", moves=True)
def category_mapper(
    x: Tensor,
    *,
    default_int64: int,
    default_string: str,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[str] = (),
) -> Tensor:
    numbers, words = np.array(cats_int64s, np.int64), np.array(cats_strings, object)
    if x.dtype == object:
        return _translate(x, words, numbers, default_int64)
    return _translate(x, numbers, words, default_string)


@ml_kernel("LabelEncoder", moves=True)
def label_encoder_1(x: Tensor, *, classes_strings: Sequence[str] = (), **defaults: Any) -> Tensor:
    numbers = range(len(classes_strings))
    return category_mapper(x, cats_int64s=numbers, cats_strings=classes_strings, **defaults)


@ml_kernel("LabelEncoder", since=2, moves=True)
def label_encoder(
    x: Tensor,
    *,
    default_float: float,
    default_int64: int,
    default_string: str,
    default_tensor: Tensor | None = None,
    **tables: Any,
) -> Tensor:
    forms = "strings", "int64s", "floats", "tensor"
    keys, values = (
        either(**{f"{side}_{form}": tables.get(f"{side}_{form}") for form in forms}).ravel()
        for side in ("keys", "values")
    )
    if default_tensor is None:
        defaults = {"O": default_string, "f": default_float}
        return _translate(x, keys, values, defaults.get(values.dtype.kind, default_int64))
    need_count("default_tensor", default_tensor.ravel(), 1)
    if default_tensor.dtype != values.dtype:
        raise InvalidNode(
            f"default_tensor is {dtype_name(default_tensor.dtype)}, "
            f"but the values are {dtype_name(values.dtype)}"
        )
    return _translate(x, keys, values, default_tensor)


@ml_kernel("OneHotEncoder", moves=True)
def one_hot_encoder(
    x: Tensor, *, zeros: int, cats_int64s: Sequence[int] = (), cats_strings: Sequence[str] = ()
) -> Tensor:
    categories = either(cats_int64s=cats_int64s, cats_strings=cats_strings)
    places = _find(x if x.dtype == object else x.astype(np.int64), categories)
    if not zeros and (unknown := places < 0).any():
        position = first_index(unknown)
        raise KernelError(
            f"{x.item(position)!r} at {shape_text(position)} of {{0}} is not a known category",
            Element(0, int(np.argmax(unknown))),
        )
    reserve([*x.shape, len(categories)], np.float32, Dim(0))
    return np.asarray(places[..., np.newaxis] == np.arange(len(categories)))


@ml_kernel("ZipMap", moves=True)
def zip_map(
    x: Tensor, *, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()
) -> list[dict[Any, float]]:
    labels = either(
        classlabels_int64s=classlabels_int64s, classlabels_strings=classlabels_strings
    ).tolist()
    need_rank(x, 0, 1, 2)
    need_features(x, len(labels))
    return [dict(zip(labels, row, strict=True)) for row in np.atleast_2d(x).tolist()]


@ml_kernel("DictVectorizer", moves=True)
def dict_vectorizer(
    x: dict[Any, Any],
    *,
    int64_vocabulary: Sequence[int] = (),
    string_vocabulary: Sequence[str] = (),
) -> Tensor:
    vocabulary = either(int64_vocabulary=int64_vocabulary, string_vocabulary=string_vocabulary)
    if any(isinstance(key, str) != bool(string_vocabulary) for key in x):
        raise InvalidNode(f"the keys of {{0}} must be {dtype_name(vocabulary.dtype)}")
    sample = next(iter(x.values()), 0.0)
    # A map's plain Python floats stand for ONNX's float; NumPy scalars keep their own type.
    plain: dict[type, Any] = {float: np.float32, str: object}
    dtype = plain.get(type(sample), np.asarray(sample).dtype)
    absent = "" if isinstance(sample, str) else 0
    return np.array([[x.get(key, absent) for key in vocabulary.tolist()]], dtype)


@ml_kernel("CastMap", moves=True)
def cast_map(x: dict[int, Any], *, cast_to: str, map_form: str, max_map: int) -> Tensor:
    one_of("cast_to", cast_to, *_CAST_TYPES)
    one_of("map_form", map_form, "DENSE", "SPARSE")
    places = {key: place for place, key in enumerate(sorted(x))}
    size = len(x)
    if map_form == "SPARSE":
        places, size = {key: key for key in x}, max_map
        if outside := [key for key in x if not 0 <= key < size]:
            raise KernelError(
                f"key {outside[0]} of {{0}} is outside max_map (valid: 0 to {size - 1})", Element(0)
            )
    reserve([size], _CAST_TYPES[cast_to])
    result = np.full((1, size), "0.f" if cast_to == "TO_STRING" else 0, _CAST_TYPES[cast_to])
    for key, value in x.items():
        try:
            result[0, places[key]] = _cast_entry(value, cast_to)
        except (ValueError, OverflowError):
            raise KernelError(
                f"{value!r}, at key {key} of {{0}}, is no {result.dtype} number", Element(0)
            ) from None
    return result


def _cast_entry(value: Any, cast_to: str) -> str | float:
    if cast_to == "TO_STRING":
        return value if isinstance(value, str) else f"{value:f}"
    if cast_to == "TO_INT64" and isinstance(value, str) and value.lstrip("+-").isdecimal():
        return int(value)  # Beyond 2**53, a float would lose digits.
    return float(value) if cast_to == "TO_FLOAT" else int(float(value))
