"""What is known of one value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import numpy_helper

from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight
from onnx_inspect.shapes.size import Shape, Size, symbol, unknown
from onnx_inspect.tensors.values import DType, Tensor

# Elements are followed through tensors of these types and at most this size, as shapes are.
FOLLOWED = frozenset(map(np.dtype, (np.int64, np.int32, np.bool_)))
SMALL = 64


@dataclass(frozen=True, eq=False)
class Facts:
    """None is for what is not known. `elements` are those of a small integer tensor, flattened."""

    dtype: DType | None = None
    shape: Shape | None = None
    elements: tuple[Size, ...] | None = None
    constant: Tensor | None = None
    # Whether the model stores it, if only in another type or order.
    is_weight: bool = False

    @classmethod
    def of(cls, weight: Weight) -> "Facts":
        if weight.size <= SMALL:
            return cls.of_array(weight.array, is_weight=True)
        return cls(weight.dtype, weight.shape, is_weight=True)

    @classmethod
    def of_array(cls, array: Tensor, *, is_weight: bool = False) -> "Facts":
        """For a small one."""
        elements = tuple(map(int, array.ravel().tolist())) if array.dtype in FOLLOWED else None
        return cls(array.dtype, array.shape, elements, array, is_weight)

    @classmethod
    def of_tensor(cls, dtype: DType | None, shape: Shape | None) -> "Facts":
        """With an unknown for each element, if it is small enough to hold sizes."""
        static = numbers(shape)
        if static is not None and min(static, default=0) < 0:
            return cls(dtype)
        if dtype not in FOLLOWED or static is None or math.prod(static) > SMALL:
            return cls(dtype, shape)
        return cls(dtype, shape, tuple(unknown(signed=True) for _ in range(math.prod(static))))

    @classmethod
    def declared(cls, kind: ValueType, *, by_name: bool) -> "Facts":
        """Without `by_name`, each free size is an unknown of its own."""
        if kind.containers:
            return cls()
        if kind.shape is None:
            return cls(kind.dtype)
        shape = (
            size if isinstance(size, int) else symbol(size) if size and by_name else unknown()
            for size in kind.shape
        )
        return cls.of_tensor(kind.dtype, tuple(shape))

    def common(self, other: "Facts") -> "Facts":
        """What holds of a value that is either of the two."""
        is_typed = self.dtype is not None and other.dtype is not None
        dtype = self.dtype if is_typed and self.dtype == other.dtype else None
        if self.shape is None or other.shape is None or self.rank != other.rank:
            return Facts(dtype)
        pairs = zip(self.shape, other.shape, strict=True)
        return Facts.of_tensor(dtype, tuple(a if a == b else unknown() for a, b in pairs))

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def type(self) -> ValueType:
        """With only the sizes that are numbers."""
        sizes = tuple(size if isinstance(size, int) else None for size in self.shape or ())
        return ValueType(self.dtype, None if self.shape is None else sizes)

    @cached_property
    def static_shape(self) -> tuple[int, ...] | None:
        return numbers(self.shape)

    @cached_property
    def array(self) -> Tensor | None:
        """The value itself, where it is small and the same in every run."""
        if self.constant is not None:
            return self.constant
        if (values := numbers(self.elements)) is None or self.static_shape is None:
            return None
        return np.array(values, self.dtype).reshape(self.static_shape)

    @cached_property
    def serialized(self) -> bytes | None:
        """That value as a TensorProto."""
        array = self.array
        return None if array is None else numpy_helper.from_array(array).SerializeToString()


def numbers(sizes: Sequence[Size] | None) -> tuple[int, ...] | None:
    """The sizes, if all of them are known."""
    known = tuple(size for size in sizes or () if isinstance(size, int))
    return known if sizes is not None and len(known) == len(sizes) else None
