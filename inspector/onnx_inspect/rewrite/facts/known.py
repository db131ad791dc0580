"""What is proved of one value, and of the operands of one node."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import numpy_helper

from onnx_inspect.model.graph import Node
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.facts.sizes import Shape, Size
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
    stored: Weight | None = None

    @classmethod
    def of(cls, weight: Weight) -> "Facts":
        is_followed = weight.dtype in FOLLOWED and weight.size <= SMALL
        elements = tuple(map(int, weight.array.flat)) if is_followed else None
        return cls(weight.dtype, weight.shape, elements, weight)

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @cached_property
    def static_shape(self) -> tuple[int, ...] | None:
        return numbers(self.shape)

    @cached_property
    def array(self) -> Tensor | None:
        """The value itself, where it is small and the same in every run."""
        if self.stored:
            return self.stored.array if self.stored.size <= SMALL else None
        if (values := numbers(self.elements)) is None or self.static_shape is None:
            return None
        return np.array(values, self.dtype).reshape(self.static_shape)

    @cached_property
    def serialized(self) -> bytes | None:
        """That value as a TensorProto."""
        array = self.array
        return None if array is None else numpy_helper.from_array(array).SerializeToString()


class Unproved(Exception):
    """Something that a conclusion needs is not known."""


@dataclass(frozen=True)
class Site:
    """A node, with the facts of its inputs. Asking for what is not known raises Unproved."""

    node: Node
    opset: int
    inputs: Sequence[Facts]

    def shape(self, position: int) -> Shape:
        if (shape := self.inputs[position].shape) is None:
            raise Unproved
        return shape

    def elements(self, position: int) -> tuple[Size, ...]:
        if (elements := self.inputs[position].elements) is None:
            raise Unproved
        return elements

    def sizes(self, name: str, position: int, default: Sequence[Size] = ()) -> Sequence[Size]:
        """A list that is an attribute in old opsets and an input in new ones."""
        if any(self.node.inputs[position : position + 1]):
            return self.elements(position)
        return tuple(self.node.attributes.get(name, default))

    def integers(self, name: str, position: int, default: Sequence[int] = ()) -> Sequence[int]:
        if (values := numbers(self.sizes(name, position, default))) is None:
            raise Unproved
        return values


def numbers(sizes: Sequence[Size] | None) -> tuple[int, ...] | None:
    """The sizes, if all of them are known."""
    known = tuple(size for size in sizes or () if isinstance(size, int))
    return known if sizes is not None and len(known) == len(sizes) else None
