"""The types and sizes that onnx's own inference gives for one node."""

from functools import lru_cache

from onnx import AttributeProto, NodeProto, TensorProto, TypeProto, helper, shape_inference

from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.schema import Schema
from onnx_inspect.shapes.facts import Facts
from onnx_inspect.shapes.operands import Operands
from onnx_inspect.shapes.size import Formula, Size, unknown
from onnx_inspect.tensors.values import TYPE_CODES

# An input as onnx is shown it: its type, and its tensor if that is a small constant.
_Input = tuple[ValueType, bytes | None] | None

# Where onnx's sizes can differ from those of a run: with any attributes, or with one of these.
_DOUBTFUL: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("Attention", "DFT", "Einsum", "MaxUnpool", "Resize", "STFT", "Upsample"), ()),
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), ("ceil_mode", "auto_pad")),
    "ConvTranspose": ("auto_pad", "output_shape"),
}


def infer_with_onnx(x: Operands, schema: Schema) -> list[Facts] | None:
    """The facts of each output, or None where onnx finds the node wrong."""
    node = x.node
    labels: dict[Formula, str] = {}

    def label(size: Size) -> int | str:
        return size if isinstance(size, int) else labels.setdefault(size, f"s{len(labels)}")

    def shown(facts: Facts) -> _Input:
        shape = None if facts.shape is None else tuple(map(label, facts.shape))
        return ValueType(facts.dtype, shape), facts.serialized

    inputs = tuple(shown(f) if n else None for n, f in zip(node.inputs, x.inputs, strict=True))
    attributes = tuple(attribute.SerializeToString() for attribute in node.proto.attribute)
    kinds = _infer(schema, attributes, inputs, tuple(map(bool, node.outputs)))
    if kinds is None:
        return None
    formulas: dict[object, Size] = {label: formula for formula, label in labels.items()}
    is_doubtful = _is_doubtful(x)

    def proved(size: int | str | None) -> Size:
        if is_doubtful or (size == 0 and labels):  # Careless code reads a symbol as 0.
            return unknown()
        return size if isinstance(size, int) else formulas.get(size) or unknown()

    return [Facts(k.dtype, None if k.shape is None else tuple(map(proved, k.shape))) for k in kinds]


def _is_doubtful(x: Operands) -> bool:
    if x.likely or (names := _DOUBTFUL.get(x.node.op)) is None:
        return False
    given = (x.node.attributes.get(name, 0) for name in names)
    return not names or any(value not in (0, "NOTSET", "VALID") for value in given)


@lru_cache(maxsize=4096)  # The layers of a model repeat.
def _infer(
    schema: Schema,
    attributes: tuple[bytes, ...],
    inputs: tuple[_Input, ...],
    outputs: tuple[bool, ...],
) -> tuple[ValueType, ...] | None:
    node = NodeProto(
        op_type=schema.onnx.name,
        domain=schema.onnx.domain,
        input=[f"x{i}" if given else "" for i, given in enumerate(inputs)],
        output=[f"y{i}" if wanted else "" for i, wanted in enumerate(outputs)],
        attribute=map(AttributeProto.FromString, attributes),
    )
    types, data = {}, {}
    for name, given in zip(node.input, inputs, strict=True):
        kind, tensor = given or (ValueType(), None)
        if kind.dtype is not None:
            types[name] = helper.make_tensor_type_proto(TYPE_CODES[kind.dtype], kind.shape)
        elif name:
            return (ValueType(),) * len(outputs)
        if tensor is not None:
            data[name] = TensorProto.FromString(tensor)
    try:
        found = shape_inference.infer_node_outputs(schema.onnx, node, types, data)
    except Exception:  # Broken nodes raise errors of many kinds.
        return None
    kinds = (ValueType.of(found.get(name, TypeProto())) for name in node.output)
    return tuple(ValueType() if kind.containers else kind for kind in kinds)
