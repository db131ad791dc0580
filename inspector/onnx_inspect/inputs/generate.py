"""Values that a model can take, for the inputs that were not given."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto, TypeProto

from onnx_inspect.inputs.conventions import Input
from onnx_inspect.inputs.convert import map_item
from onnx_inspect.inputs.dataflow import after_arranging
from onnx_inspect.inputs.demands import Demands, size_at
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.sizes import Shape
from onnx_inspect.inputs.uses import Use, inferred_shape, origin
from onnx_inspect.model.types import DeclaredSize
from onnx_inspect.ops.traits import SAFE_VALUES, slot_of
from onnx_inspect.tensors.values import DType, Tensor, Value, is_integer

Drawn = tuple[Any, str]  # What broadcasts to the tensor, and words for it.
Known = dict[tuple[str, bool], Demands]  # Shared among the inputs of one feed.

SEQUENCE_ITEMS = 2
_SAMPLE_RATE = 16_000
_WORDS = ("the", "quick", "brown", "fox", "jumps")


@dataclass(frozen=True)
class Generator:
    """`shapes` holds those of all inputs, given ones too."""

    dimensions: Dimensions
    sizes: Mapping[str, int]
    shapes: Mapping[str, Shape]
    seed: int

    def value(self, name: str, declared: TypeProto, known: Known) -> tuple[Value, str]:
        """An input's value, and what it holds in words. It does not depend on other values."""
        rng = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        draw = _Draw(self, self.dimensions.inputs[name], self.shapes[name], rng, known)
        return _wrapped(declared, draw)

    def size(self, axis: DeclaredSize) -> int | None:
        return self.sizes.get(axis) if isinstance(axis, str) else axis

    def operand_shape(self, use: Use, slot: int) -> tuple[int | None, ...]:
        if stored := use.stored_shape(slot):
            return stored
        scope, name = origin(use.scope, use.operand(slot))
        if scope is self.dimensions.scope and name in self.shapes:
            return self.shapes[name]
        return tuple(map(self.size, inferred_shape(scope, name) or ()))


def _wrapped(declared: TypeProto, draw: "_Draw") -> tuple[Value, str]:
    match declared.WhichOneof("value"):
        case "optional_type":
            return _wrapped(declared.optional_type.elem_type, draw)
        case "sequence_type":
            items = [
                _wrapped(declared.sequence_type.elem_type, draw) for _ in range(SEQUENCE_ITEMS)
            ]
            return [item for item, _ in items], items[0][1]
        case "map_type":
            keys = draw.keys(declared.map_type.key_type == TensorProto.STRING)
            items = [_wrapped(declared.map_type.value_type, draw) for _ in keys]
            return dict(zip(keys, (map_item(v) for v, _ in items), strict=True)), items[0][1]
    drawn, words = draw.tensor()
    if not isinstance(drawn, np.ndarray) or drawn.shape != draw.shape:
        drawn = np.broadcast_to(drawn, draw.shape).copy()
    return drawn.astype(draw.dtype, copy=False), words


@dataclass(frozen=True)
class _Draw:
    """The making of one input."""

    generator: Generator
    input: Input
    shape: Shape
    rng: np.random.Generator
    known: Known

    @property
    def dtype(self) -> DType:
        return np.dtype(np.float32) if self.input.type.dtype is None else self.input.type.dtype

    @cached_property
    def demands(self) -> Demands:
        """Worked out once for all the inputs that are joined before any other use."""
        generator = self.generator
        scope = generator.dimensions.scope
        name, is_whole = after_arranging(scope, self.input.name), is_integer(self.dtype)
        shape = self.shape if name == self.input.name else ()
        demands = Demands(scope, name, is_whole, shape, generator.operand_shape)
        return self.known.setdefault((name, is_whole), demands)

    def tensor(self) -> Drawn:
        if self.dtype == object:
            words = self.demands.vocabularies.get(str, _WORDS)
            return self.rng.choice(np.array(words, object), self.shape), "random words"
        if self.input.role == "mask":
            return self._mask()
        if self.dtype == bool:
            return self._flag() if self.input.is_flag else self._booleans()
        return self._by_role() or self._indices() or self._operand() or self._numbers()

    def keys(self, are_strings: bool) -> list[Any]:
        usual = _WORDS if are_strings else range(3)
        return list(
            dict.fromkeys(self.demands.vocabularies.get(str if are_strings else int, usual))
        )

    def _mask(self) -> Drawn:
        """Nothing is masked out: ones, but for a mask that is added or that marks what to hide."""
        places = self.demands.places
        is_added = self.dtype.kind in "fV" and not places.isdisjoint([("Add", 0), ("Add", 1)])
        if is_added or self.demands.hides or (self.dtype == bool and self.input.says("padding")):
            return 0, "zeros, so nothing is masked"
        return 1, "ones"

    def _flag(self) -> Drawn:
        trains = self.input.says("training") or ("Dropout", 2) in self.demands.places
        lacks_cache = self.input.says("cache") and self.generator.dimensions.past and not self._past
        return (False, "false") if trains or lacks_cache else (True, "true")

    def _booleans(self) -> Drawn:
        drawn = np.atleast_1d(self.rng.integers(2, size=self.shape, dtype=bool))
        # Whichever way it masks, no row is masked whole.
        drawn[..., -1:], drawn[..., :1] = False, True
        return drawn.reshape(self.shape), "random booleans"

    @property
    def _past(self) -> int:
        return self.generator.size(self.generator.dimensions.past) or 0

    def _by_role(self) -> Drawn | None:
        if use := self.demands.as_lengths:
            shape = self.generator.operand_shape(use, slot_of(use.node.op, "data") or 0)
            axis = use.integer("time_axis", use.integer("layout", 0))
            length = size_at(shape, axis) or self._length()
            return length, f"the full length, {length}"
        match self.input.role:
            case "rate":
                return _SAMPLE_RATE, f"{_SAMPLE_RATE} Hz"
            case "segments":
                return 0, "zeros"
            case "offsets":
                return np.arange(self.shape[0]), "counting from 0"
            case "lengths" if self.demands.indices is None:
                length = self._past if self.input.says("past") else self._length()
                return length, f"the full length, {length}"
            case "positions":
                positions = self._past + np.arange(self.shape[-1] if self.shape else 1)
                indices = self.demands.indices
                last = None if indices is None else indices.stop - 1
                words = f"positions from {self._past}"
                return positions.clip(0, last).reshape(self.shape[-1:]), words
        return None

    def _length(self) -> int:
        """Of the input that this one is named after, as `audio` in `audio_lengths`."""
        dimensions = self.generator.dimensions
        namesake = dimensions.data_by_stem.get(self.input.measured)
        axis = (dimensions.length_axis(namesake) if namesake else None) or dimensions.sequence
        return self.generator.size(axis) or 1

    def _indices(self) -> Drawn | None:
        if (indices := self.demands.indices) is None:
            return None
        stop = min(indices.stop, self._largest + 1)
        start = min(indices.start, stop - 1)
        # Distinct where they can be, since a scatter to one place twice has no defined result.
        count = math.prod(self.shape)
        drawn = start + self.rng.choice(stop - start, self.shape, replace=count > stop - start)
        return drawn, f"random indices from {start} to {stop - 1}"

    def _operand(self) -> Drawn | None:
        for use, _ in self.demands.uses if self.demands.name == self.input.name else ():
            if use.operand(use.slot) != self.input.name:
                continue
            if (safe := SAFE_VALUES.get(use.place)) is not None:
                return safe, f"{safe}, which suits {use.node.op}"
            if len(self.shape) == 1 and self.shape[0]:
                if use.role == "axes" and use.node.op != "Squeeze":
                    return np.arange(self.shape[0]), "the first axes"
                if use.place == ("Reshape", 1):
                    return [1] * (self.shape[0] - 1) + [-1], "a shape that any tensor can take"
                if sizes := self._sizes_of_data(use):
                    return sizes, f"sizes that suit {use.node.op}"
        if categories := self.demands.vocabularies.get(int):
            return self.rng.choice(categories, self.shape), "random categories"
        return None

    def _sizes_of_data(self, use: Use) -> list[int] | None:
        """Even parts of the data for a Split, most of it for a Slice, and all for a Resize."""
        shape, (count,) = self.generator.operand_shape(use, 0), self.shape
        if use.place in (("Split", 1), ("SplitToSequence", 1)):
            whole = size_at(shape, use.integer("axis", 0)) or 0
            return [(whole + part) // count for part in range(count)]
        if use.place == ("Slice", 2):  # Past a stored start, and short of the very end.
            return [max([2, *filter(None, shape)]) - 1] * count
        if use.place in (("Resize", 3), ("CenterCropPad", 1), ("MaxUnpool", 2)):
            sizes = [size_at(shape, axis) or 1 for axis in use.integers("axes") or range(count)]
            return sizes if len(sizes) == count else None
        return None

    @property
    def _largest(self) -> int:
        """The whole number up to which the type holds them all."""
        if is_integer(self.dtype):
            return int(ml_dtypes.iinfo(self.dtype).max)  # type: ignore[no-untyped-call]
        return 2 << int(ml_dtypes.finfo(self.dtype).nmant)  # type: ignore[no-untyped-call]

    def _numbers(self) -> Drawn:
        if is_integer(self.dtype):
            is_image = self.dtype == np.uint8 and len(self.shape) > 2
            low, high = (0, 255) if is_image else (1, min(3, self._largest))
            drawn = self.rng.integers(low, high, self.shape, np.uint8, endpoint=True)
            return drawn, f"random integers from {low} to {high}"
        if self.input.role == "scale":  # Not 1, which would hide a factor that a rewrite lost.
            return self.rng.uniform(0.7, 1, self.shape), "random numbers from 0.7 to 1"
        # The smallest floats hold few values, and one of them has no sign.
        if self.demands.must_be_positive or self.dtype.itemsize == 1:
            fractions: Tensor = self.rng.random(self.shape, np.float32)
            return 0.1 + 0.8 * fractions, "random numbers from 0.1 to 0.9"
        spread = 0.1 if self.input.role in ("cache", "state", "audio") else 1
        normal: Tensor = self.rng.standard_normal(self.shape, np.float32)
        normal *= spread
        return normal, f"normal random numbers with deviation {spread}"
