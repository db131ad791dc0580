"""Tensors that a model stores, decoded once and only when needed."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from onnx_inspect.errors import InspectError
from onnx_inspect.model.external import DataFiles
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.wire import LARGE
from onnx_inspect.tensors.values import DTYPES, PACKED_BITS, TYPE_CODES, DType, Tensor, read_only
from onnx_inspect.text import shape_text


@dataclass(frozen=True, eq=False)
class Weight:
    """An initializer or a tensor attribute. `name` overrides the proto's, so renaming is free."""

    name: str
    proto: TensorProto | SparseTensorProto
    files: DataFiles | None = None
    raw: memoryview | None = None  # The raw data, where it is kept out of the proto.

    @classmethod
    def of(cls, name: str, array: Tensor) -> "Weight":
        if array.nbytes < LARGE or array.dtype.kind not in "biuf" or array.dtype in PACKED_BITS:
            return cls(name, numpy_helper.from_array(array, name))
        proto = TensorProto(name=name or None, data_type=TYPE_CODES[array.dtype], dims=array.shape)
        return cls(name, proto, raw=array.flatten().view(np.uint8).data.toreadonly())

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.proto.dims)

    @property
    def size(self) -> int:
        return math.prod(self.proto.dims)

    @property
    def type_code(self) -> int:
        return self._elements.data_type

    @property
    def dtype(self) -> DType:
        code = self.type_code
        if code not in DTYPES:
            raise InspectError(f"the tensor '{self.name}' has the unknown element type {code}")
        return DTYPES[code]

    @property
    def type(self) -> ValueType:
        return ValueType(self.dtype, self.shape)

    @property
    def is_external(self) -> bool:
        return self._elements.data_location == TensorProto.EXTERNAL

    @cached_property
    def array(self) -> Tensor:
        """The values, dense and read-only."""
        try:
            if isinstance(self.proto, SparseTensorProto):
                return read_only(self._densify(self.proto))
            return read_only(self._decode(self.proto))
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise InspectError(
                f"the tensor '{self.name}' does not hold the {self.dtype}{shape_text(self.shape)} "
                f"values that it declares ({error}); the file is damaged, so export it again"
            ) from error

    @cached_property
    def digest(self) -> bytes:
        """Of the type, the shape and the bits, since 0 equals -0 and a NaN equals nothing."""
        digest = hashlib.sha256(str(self.type).encode())
        if self.dtype == object:
            digest.update(repr(self.array.tolist()).encode())
        else:
            digest.update(self.array.ravel().view(np.uint8).data)
        return digest.digest()

    def to_proto(self) -> TensorProto | SparseTensorProto:
        """The tensor as the file has it. External data stays a reference."""
        if self.raw is None or isinstance(self.proto, SparseTensorProto):
            return self.proto
        whole = TensorProto(raw_data=bytes(self.raw))
        whole.MergeFrom(self.proto)
        return whole

    def locate_data(self) -> None:
        """Check that external data is there, and hold on to it."""
        proto = self.proto
        for part in (
            (proto.values, proto.indices) if isinstance(proto, SparseTensorProto) else (proto,)
        ):
            if self.files and part.data_location == TensorProto.EXTERNAL:
                self.files.locate(part)

    @property
    def _elements(self) -> TensorProto:
        return self.proto.values if isinstance(self.proto, SparseTensorProto) else self.proto

    def _decode(self, proto: TensorProto) -> Tensor:
        if min(proto.dims, default=0) < 0:
            raise ValueError("a size is negative")
        stored = self.raw
        if proto.data_location == TensorProto.EXTERNAL:
            if self.files is None:
                raise InspectError(f"'{self.name}' is in a data file; open the model by its path")
            stored = self.files.bytes_of(proto)
        if stored is None:
            return numpy_helper.to_array(proto)
        dtype = DTYPES[proto.data_type]
        if dtype in PACKED_BITS:
            packed = TensorProto(data_type=proto.data_type, dims=proto.dims, raw_data=bytes(stored))
            return numpy_helper.to_array(packed)
        return np.frombuffer(stored, dtype, math.prod(proto.dims)).reshape(proto.dims)

    def _densify(self, proto: SparseTensorProto) -> Tensor:
        values, indices = self._decode(proto.values), self._decode(proto.indices)
        dense = np.zeros(self.shape, values.dtype)
        if values.dtype == object:
            dense.fill("")
        if indices.ndim == 1:
            dense.flat[indices] = values
        else:
            dense[tuple(indices.T)] = values
        return dense
