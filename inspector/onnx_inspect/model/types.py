"""What a model declares about a value."""

import re
from dataclasses import dataclass

from onnx import TensorShapeProto, TypeProto

from onnx_inspect.tensors.values import DTYPES, DType, dtype_name
from onnx_inspect.text import shape_text

# A number, the name of a symbolic dimension, or None where nothing is known.
DeclaredSize = int | str | None


@dataclass(frozen=True)
class ValueType:
    """A tensor's type or, with `containers` such as ("optional", "sequence"), its wrapping."""

    dtype: DType | None = None
    shape: tuple[DeclaredSize, ...] | None = None
    containers: tuple[str, ...] = ()

    @classmethod
    def of(cls, proto: TypeProto, containers: tuple[str, ...] = ()) -> "ValueType":
        match proto.WhichOneof("value"):
            case "sequence_type":
                return cls.of(proto.sequence_type.elem_type, (*containers, "sequence"))
            case "optional_type":
                return cls.of(proto.optional_type.elem_type, (*containers, "optional"))
            case "map_type":
                return cls.of(proto.map_type.value_type, (*containers, "map"))
        sparse = proto.HasField("sparse_tensor_type")
        tensor = proto.sparse_tensor_type if sparse else proto.tensor_type
        shape = tuple(map(_size, tensor.shape.dim)) if tensor.HasField("shape") else None
        return cls(DTYPES.get(tensor.elem_type), shape, containers)

    def __str__(self) -> str:
        dtype = "?" if self.dtype is None else dtype_name(self.dtype)
        shape = "" if self.shape is None else shape_text(map(_shown, self.shape))
        return " of ".join((*self.containers, dtype + shape))


def _shown(size: DeclaredSize) -> DeclaredSize:
    """The names that inference makes up tell equal sizes apart, but mean nothing to people."""
    return None if isinstance(size, str) and re.search(r"\bunk__\d", size) else size


def _size(dim: TensorShapeProto.Dimension) -> DeclaredSize:
    # Exporters also write -1 and "?" for a size that they do not know.
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return dim.dim_param if dim.dim_param not in ("", "?", "-1") else None
