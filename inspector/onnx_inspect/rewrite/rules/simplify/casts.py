"""Casts that can go, and those that must stay because they round or wrap."""

import ml_dtypes
import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.simplify.common import simplifies
from onnx_inspect.tensors.values import (
    DTYPES,
    TYPE_CODES,
    DType,
    dtype_name,
    is_float,
    is_integer,
    limits_of,
)

# The narrower types and strings have rules of their own for casting.
_INTEGERS = (f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8))
_PLAIN = frozenset(map(np.dtype, ("bool", *_INTEGERS, "f2", "f4", "f8", ml_dtypes.bfloat16)))


@simplifies(
    "remove-idle-casts", "Cast", summary="Remove a Cast to the type that a value already has."
)
def remove_idle_cast(node: Node, at: Context) -> Patch | None:
    """Cast<to=T>(x: T)  ->  x"""
    if (source := at.facts(node.inputs[0]).dtype) is None:
        raise Declined(f"the type of '{node.inputs[0]}' is not known")
    # An 8-bit float can saturate even in a Cast to its own type.
    is_idle = source in _PLAIN and TYPE_CODES[source] == node.attributes["to"]
    return at.replace(node, node.inputs[0]) if is_idle else None


@simplifies(
    "resolve-cast-like", "CastLike", summary="Make a CastLike a Cast where the type is known."
)
def resolve_cast_like(node: Node, at: Context) -> Patch:
    """CastLike(x, y: T)  ->  Cast<to=T>(x)"""
    source, example = node.inputs
    if (dtype := at.facts(example).dtype) is None:
        raise Declined(f"the type of '{example}' is not known")
    return at.replace(node, at.op("Cast", source, to=TYPE_CODES[dtype], **node.attributes))


@simplifies("merge-casts", "Cast", summary="Skip the first of two Casts where it loses nothing.")
def merge_casts(node: Node, at: Context) -> Patch | None:
    """Cast<to=B>(Cast<to=A>(x))  ->  Cast<to=B>(x), where A holds every value of x"""
    if not (first := at.producer(node.inputs[0], "Cast")):
        return None
    source = at.facts(first.inputs[0]).dtype
    middle, last = (DTYPES.get(cast.attributes.get("to", 0)) for cast in (first, node))
    if source is None or middle is None or last is None:
        raise Declined(f"the type of '{first.inputs[0]}' is not known")
    is_plain = _PLAIN.issuperset((source, middle, last))
    # An integer out of range wraps, but a float out of range need not.
    may_not_wrap = is_integer(source) and is_float(middle) and is_integer(last)
    if not is_plain or not _holds(middle, source) or (may_not_wrap and not _holds(last, source)):
        raise Declined(f"going through {dtype_name(middle)} can change the values")
    if source == last:
        return at.replace(node, first.inputs[0])
    return at.replace(node, *at.copy(node, first.inputs[0]))


def _holds(wide: DType, narrow: DType) -> bool:
    """NumPy calls int64 to float64 safe, though it rounds."""
    if is_integer(narrow) and is_float(wide):
        return int(np.iinfo(narrow).max).bit_length() <= int(limits_of(wide).nmant) + 1
    return np.can_cast(narrow, wide)
