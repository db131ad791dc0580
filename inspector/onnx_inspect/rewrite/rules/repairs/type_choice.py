"""Where operands clash, the type that is least likely to be an accident wins."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce

import numpy as np

from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.tensors.values import FLOAT32, DType, dtype_name, is_float, is_integer
from onnx_inspect.text import listed


class Firmness(IntEnum):
    SCALAR = 0
    CAST = 1  # Also all that is computed from a Cast, until it meets something firmer.
    WEIGHT = 2
    DATA = 3


@dataclass(frozen=True)
class Typed:
    dtype: DType
    firmness: Firmness
    weight: Weight | None = None


def choose(
    group: Sequence[Typed],
    allowed: set[DType],
    declared: DType | None,
    *,
    is_promised: bool,
    can_wrap: bool,
) -> Typed:
    """The one type for operands that need the same."""
    dtypes = list(dict.fromkeys(operand.dtype for operand in group))
    firmness = max(operand.firmness for operand in group)
    if len(dtypes) == 1 and dtypes[0] in allowed:
        return Typed(dtypes[0], firmness)
    if not all(is_float(dtype) or is_integer(dtype) or dtype.kind == "b" for dtype in dtypes):
        raise Declined(f"{listed(map(dtype_name, dtypes))} cannot become a type that it takes")
    if floats := [operand for operand in group if is_float(operand.dtype)]:
        dtype = _choose_float(floats, declared, is_promised)
    else:  # Narrowing could wrap a computed integer, or a result that is free to be wide.
        stated = [declared] if declared is not None and declared in dtypes else []
        computed = [operand.dtype for operand in group if not operand.weight]
        follows = computed and not (can_wrap and not (is_promised and stated))
        dtype = _widest([*computed, *stated] if follows else dtypes)
    lost = [o.dtype for o in group if o.weight and not _survives(o.weight, dtype)]
    dtype = _widest([dtype, *(other for other in lost if is_float(other) == is_float(dtype))])
    if dtype not in allowed:
        able = [other for other in allowed if is_float(other) == is_float(dtype)]
        able = [other for other in able if np.can_cast(dtype, other) and other.itemsize >= 4]
        if not able:
            raise Declined(f"it takes no type that can hold {dtype_name(dtype)}")
        dtype = min(able, key=lambda other: (other.itemsize, other.name))
    is_widened = all(o.dtype != dtype for o in group if o.firmness == firmness)
    return Typed(dtype, min(firmness, Firmness.CAST) if is_widened else firmness)


def _choose_float(group: Sequence[Typed], declared: DType | None, is_promised: bool) -> DType:
    firmness = max(operand.firmness for operand in group)
    firmest = [operand.dtype for operand in group if operand.firmness == firmness]
    eligible = [operand.dtype for operand in group] if is_promised else firmest
    if declared is not None and declared in eligible:
        return declared
    if firmness == Firmness.WEIGHT:  # A stale Cast is wider than the weights, never narrower.
        casts = [operand.dtype for operand in group if operand.firmness == Firmness.CAST]
        return min([_widest(firmest), *casts], key=lambda dtype: dtype.itemsize)
    return _widest(firmest)


def _widest(dtypes: Iterable[DType]) -> DType:
    def wider(one: DType, other: DType) -> DType:
        if one == other:
            return one
        if is_float(one):  # Neither of float16 and bfloat16 holds the other.
            sizes = {one.itemsize: one, other.itemsize: other}
            return sizes[max(sizes)] if len(sizes) == 2 else FLOAT32
        if is_float(both := np.promote_types(one, other)):
            raise Declined(f"no integer type holds both {one} and {other}")
        return both

    return reduce(wider, dtypes)


def _survives(weight: Weight, dtype: DType) -> bool:
    """Integers must stay the same. Floats may round, but not to infinity, nor all to zero."""
    if weight.dtype == dtype:
        return True
    values = weight.array
    converted = values.astype(dtype)
    if not is_float(dtype):
        return bool((converted == values).all())
    return bool((np.isinf(converted) == np.isinf(values)).all() and converted.any() == values.any())


def need_convertible(name: str, actual: DType, wanted: DType) -> None:
    is_number = is_float(actual) or is_integer(actual) or actual.kind == "b"
    if not is_number or not (is_float(wanted) or (is_integer(wanted) and not is_float(actual))):
        raise Declined(
            f"'{name}' is {dtype_name(actual)} where {dtype_name(wanted)} is declared, and a Cast "
            "would change its values"
        )
