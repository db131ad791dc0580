"""The same node as an older opset spells it, where that opset has the same meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.call import InvalidNode, worded
from onnx_inspect.ops.schema import UNKNOWN, Schema, find_schema, first_opset, formal_at
from onnx_inspect.ops.traits import REDUCTIONS, SOFTMAXES
from onnx_inspect.rewrite.engine.context import Context, Operand
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.builders import ints, known_type, proved_size, rank_of
from onnx_inspect.shapes.size import is_natural
from onnx_inspect.tensors.values import DTYPES, ONNX_NAMES, Tensor, is_float

ONE_AXIS = SOFTMAXES | {"Hardmax"}
# The changes of meaning below are those up to here. A later version of an operator is refused.
_NEWEST_KNOWN = 29


@dataclass
class Spelling:
    """A node's inputs and attributes, defaults included, on their way to an older opset."""

    node: Node
    at: Context
    inputs: list[Operand]
    attributes: dict[str, Any]

    def name(self, slot: int) -> str:
        return "".join(self.node.inputs[slot : slot + 1])

    def take(self, slot: int, role: str) -> Tensor | None:
        """Take away an input, which must be constant if it is given."""
        if not (name := self.name(slot)):
            return None
        value = self.at.constant(name)
        if value is None and (value := self.at.facts(name).array) is None:
            raise Declined(f"it takes its {role} from '{name}', which is no constant")
        self.inputs[slot] = None
        return value

    def to_attribute(self, slot: int, name: str) -> None:
        value = self.take(slot, name)
        if value is not None and value.size:
            self.attributes[name] = value.ravel().tolist()

    def forget(self, *names: str) -> None:
        for name in names:
            self.attributes.pop(name, None)

    def refuse(self, name: str, *values: object) -> None:
        if self.attributes.get(name) in values:
            raise Declined(f"the older {self.node.op} lacks {name}={self.attributes[name]}")


Change = Callable[[Spelling], None]
_CHANGES: list[tuple[int, Sequence[str], Change]] = []


def _changed(opset: int, *ops: str) -> Callable[[Change], Change]:
    """Register how to undo what an opset changed. A new attribute at its default needs none."""

    def register(change: Change) -> Change:
        _CHANGES.append((opset, ops, change))
        _CHANGES.sort(key=lambda entry: -entry[0])
        return change

    return register


def schema_in(op: str, opset: int) -> Schema | None:
    schema = find_schema("", op, opset)
    return None if schema and schema.onnx.deprecated else schema


def respelled(node: Node, at: Context, opset: int) -> tuple[list[Operand], dict[str, Any]] | None:
    """Its inputs and changed attributes in an older opset, or None if it stays. Raises Declined."""
    if not (schemas := _schemas(node, at, opset)):
        return None
    new, old = schemas
    if node.op == "Constant":
        if node.attributes.keys() <= old.attribute_types.keys() or not node.constant:
            return None
        return [], {**dict.fromkeys(node.attributes), "value": node.constant.array}
    form = Spelling(node, at, [n or None for n in node.inputs], new.defaults | {**node.attributes})
    for since, ops, change in _CHANGES:
        if node.op in ops and old.onnx.since_version < since <= new.onnx.since_version:
            change(form)
    while form.inputs and form.inputs[-1] is None:
        form.inputs.pop()
    try:
        old.check_arity(len(form.inputs), len(node.outputs))
    except InvalidNode as error:
        raise Declined(f"in opset {opset}, {error.message}") from None
    changes = _changed_attributes(form, new, old)
    names = [value if isinstance(value, str) else value is not None for value in form.inputs]
    if not changes and names == [name or False for name in node.inputs]:
        return None
    return form.inputs, changes


def check_types(node: Node, at: Context, opset: int, types: Sequence[ValueType]) -> None:
    """Raise Declined if an older opset lacks one of `types`, for the inputs and then outputs."""
    if not (schemas := _schemas(node, at, opset)):
        return
    old, count = schemas[1], len(node.inputs)
    # Inputs that were attributes have no type there.
    inputs = list(zip(node.inputs, types, strict=False))[: old.onnx.max_input]
    outputs = list(zip(node.outputs, types[count:], strict=True))
    for formals, ports in ((old.onnx.inputs, inputs), (old.onnx.outputs, outputs)):
        for slot, (name, kind) in enumerate(ports):
            if name and (text := _type_text(kind)) and text not in formal_at(formals, slot).types:
                bare = ValueType(kind.dtype, None, kind.containers)
                raise Declined(f"in opset {opset}, {node.op} does not take {bare}")
    keys = (UNKNOWN if kind.containers or kind.dtype is None else kind.dtype for _, kind in inputs)
    try:
        old.result_types(tuple(keys), 0)
    except InvalidNode as error:
        raise Declined(f"in opset {opset}, {worded(error.message, node.inputs)}") from None


def _type_text(kind: ValueType) -> str | None:
    if kind.dtype is None or "map" in kind.containers:
        return None
    text = f"tensor({ONNX_NAMES[kind.dtype]})"
    for container in reversed(kind.containers):
        text = f"{'seq' if container == 'sequence' else container}({text})"
    return text


def _schemas(node: Node, at: Context, opset: int) -> tuple[Schema, Schema] | None:
    """The operator now and in the older opset, if they differ."""
    if node.domain or not (new := find_schema("", node.op, at.opset)):
        return None
    if (since := new.onnx.since_version) <= opset:
        return None
    if not (old := schema_in(node.op, opset)):
        first = first_opset("", node.op) or since
        raise Declined(f"{node.op} came in opset {first if first > opset else since}")
    if since > _NEWEST_KNOWN:
        raise Declined(f"this release does not know what opset {since} changed in {node.op}")
    return new, old


def _changed_attributes(form: Spelling, new: Schema, old: Schema) -> dict[str, Any]:
    given, kept = form.node.attributes, {}
    for name, value in form.attributes.items():
        if name not in old.attribute_types and not name.startswith("__"):
            if value != new.defaults.get(name):
                raise Declined(f"the older {form.node.op} lacks {name}={value}")
        elif name in given or value != old.defaults.get(name):
            kept[name] = value
    changed = {name: value for name, value in kept.items() if value != given.get(name)}
    return {**dict.fromkeys(given.keys() - kept.keys()), **changed}


@_changed(13, "ReduceSum")
@_changed(18, *(REDUCTIONS - {"ReduceSum"}))
def _reduction(form: Spelling) -> None:
    form.to_attribute(1, "axes")
    if "axes" in form.attributes:
        form.forget("noop_with_empty_axes")


@_changed(13, "Squeeze", "Unsqueeze")
def _squeeze(form: Spelling) -> None:
    form.to_attribute(1, "axes")
    if form.name(1) and "axes" not in form.attributes:
        raise Declined("its list of axes is empty")


@_changed(13, "Split")
def _split_sizes(form: Spelling) -> None:
    if form.name(1):
        form.to_attribute(1, "split")
    elif isinstance(sizes := form.inputs[-1], np.ndarray):
        form.attributes["split"], form.inputs = sizes.tolist(), form.inputs[:1]


@_changed(18, "Split")
def _split_count(form: Spelling) -> None:
    """From opset 18 on, the last part may be smaller."""
    if not (count := form.attributes.pop("num_outputs", None)):
        return
    size = proved_size(form.at, form.name(0), form.attributes["axis"])
    if not isinstance(size, int):
        raise Declined("its parts may be of unequal size")
    if size % count:
        ends = np.minimum(np.arange(count + 1) * -(-size // count), size)
        form.inputs[1:] = [ints(np.diff(ends).tolist())]


@_changed(13, *ONE_AXIS)
def _softmax(form: Spelling) -> None:
    axis = form.attributes["axis"]
    if axis != -1 and axis != rank_of(form.at, form.name(0)) - 1:
        raise Declined(f"the older {form.node.op} runs over all the axes from its own on")


@_changed(14, "Reshape")
def _reshape(form: Spelling) -> None:
    """A 0 used to copy the input's size. With `allowzero` it cannot stand beside a -1."""
    if not form.attributes.pop("allowzero"):
        return
    sizes = form.at.facts(form.name(1)).elements
    if sizes is None or not (
        -1 in sizes
        or all(
            is_natural(size - 1) or size == proved_size(form.at, form.name(0), axis)
            for axis, size in enumerate(sizes)
        )
    ):
        raise Declined("the older Reshape lacks allowzero=1, and a size may be 0")


@_changed(12, "Dropout")
def _dropout(form: Spelling) -> None:
    if form.take(2, "training mode") or any(map(form.at.uses, filter(None, form.node.outputs[1:]))):
        raise Declined("the older Dropout has no training mode, and leaves its mask undefined")
    form.inputs[1:] = []
    form.forget("seed")


@_changed(24, "Cast", "CastLike")
@_changed(19, "Cast", "CastLike")
def _cast(form: Spelling) -> None:
    """These attributes apply to 8-bit floats, and opset 24 made infinities saturate in some."""
    dtype = DTYPES.get(form.attributes.get("to", 0))
    if dtype is None:
        dtype = known_type(form.at, form.name(1)).dtype
    if dtype is None or ("fnuz" in dtype.name and form.attributes.get("saturate")):
        raise Declined("the older Cast may not saturate an infinity")
    if "float8" not in dtype.name:
        form.forget("saturate", "round_mode")


@_changed(13, "QuantizeLinear", "DequantizeLinear")
def _quantize_per_axis(form: Spelling) -> None:
    if known_type(form.at, form.name(1)).shape not in ((), (1,)):
        raise Declined(f"the older {form.node.op} has one scale for the whole tensor")
    form.forget("axis")


@_changed(19, "QuantizeLinear")
def _quantize_saturation(form: Spelling) -> None:
    form.forget("saturate")


@_changed(21, "QuantizeLinear")
def _quantize_type(form: Spelling) -> None:
    """The zero point used to give the type."""
    if not (code := form.attributes.pop("output_dtype")) or form.name(2):
        return
    if (shape := form.at.facts(form.name(1)).static_shape) is None:
        raise Declined("the shape of its scale is not known")
    form.inputs[2:] = [np.zeros(shape, DTYPES[code])]


@_changed(23, "QuantizeLinear", "DequantizeLinear")
def _quantize_precision(form: Spelling) -> None:
    """The scale used to give the type of the numbers."""
    name = "precision" if form.node.op == "QuantizeLinear" else "output_dtype"
    dtype = known_type(form.at, form.name(1)).dtype
    if dtype is not None and form.attributes[name] in (c for c, d in DTYPES.items() if d == dtype):
        form.forget(name)


@_changed(18, "Pad")
def _pad_axes(form: Spelling) -> None:
    if (axes := form.take(3, "axes")) is not None:
        pads = form.take(1, "pads")
        assert pads is not None
        form.inputs[1] = _spread(form, pads, axes, [0, 0])


@_changed(19, "Pad")
def _pad_mode(form: Spelling) -> None:
    form.refuse("mode", "wrap")


@_changed(19, "Resize")
def _resize_mode(form: Spelling) -> None:
    form.refuse("coordinate_transformation_mode", "half_pixel_symmetric")


@_changed(18, "Resize")
def _resize_axes(form: Spelling) -> None:
    if not (axes := form.attributes.pop("axes", None)):
        return
    for slot, role, fills in ((1, "roi", [0, 1]), (2, "scales", [1])):
        if (values := form.take(slot, role)) is not None and values.size:
            form.inputs[slot] = _spread(form, values, axes, fills)
    if (sizes := form.take(3, "sizes")) is not None:
        whole = [proved_size(form.at, form.name(0), a) for a in range(_rank(form))]
        for axis, size in zip(axes, sizes.tolist(), strict=True):
            whole[axis] = size
        if not all(isinstance(size, int) for size in whole):
            raise Declined("the older Resize needs the size of every axis, and one is dynamic")
        form.inputs[3] = np.array(whole, np.int64)


@_changed(13, "Resize")
def _resize_operands(form: Spelling) -> None:
    """An empty tensor used to stand for one that is left out."""
    form.inputs += [None] * (3 - len(form.inputs))
    form.inputs[1:3] = [np.zeros(0, np.float32) if x is None else x for x in form.inputs[1:3]]


def _rank(form: Spelling) -> int:
    return rank_of(form.at, form.name(0))


def _spread(form: Spelling, values: Tensor, axes: Any, fills: list[int]) -> Tensor:
    """From rows of values for some axes, rows for all of them."""
    whole = np.repeat(np.array(fills, values.dtype)[:, None], _rank(form), 1)
    whole[:, axes] = values.reshape(len(fills), -1)
    return whole.ravel()


@_changed(18, "LpPool")
@_changed(19, "AveragePool")
def _pool(form: Spelling) -> None:
    if set(form.attributes.get("dilations", ())) <= {1}:
        form.forget("dilations")


@_changed(22, "AveragePool", "LpPool", "MaxPool")
def _last_window(form: Spelling) -> None:
    """With ceil_mode, a window that would start past the input is left out from opset 22 on."""
    attributes, kernel = form.attributes, form.attributes["kernel_shape"]
    if not attributes["ceil_mode"]:
        return
    rank = len(kernel)
    pads, dropped, gained = attributes.get("pads", [0] * 2 * rank), False, False
    for axis, width in enumerate(kernel):
        stride = attributes.get("strides", [1] * rank)[axis]
        span = (width - 1) * attributes.get("dilations", [1] * rank)[axis] + 1
        size = proved_size(form.at, form.name(0), axis + 2)
        if not isinstance(size, int):
            dropped |= stride + pads[rank + axis] > span
            gained |= stride > 1
        elif (room := size + pads[axis] + pads[rank + axis] - span) % stride:
            is_past = -(-room // stride) * stride >= size + pads[axis]
            dropped, gained = dropped or is_past, gained or not is_past
    if dropped and gained:
        raise Declined(f"the older {form.node.op} may have one more window with ceil_mode=1")
    if dropped:
        attributes["ceil_mode"] = 0


@_changed(16, "RoiAlign")
def _roi_align(form: Spelling) -> None:
    form.refuse("coordinate_transformation_mode", "half_pixel")
    form.forget("coordinate_transformation_mode")


@_changed(20, "GridSample")
def _grid_sample(form: Spelling) -> None:
    if _rank(form) != 4:
        raise Declined("the older GridSample takes only images")
    if form.attributes["mode"] in ("linear", "cubic"):
        form.attributes["mode"] = "bi" + form.attributes["mode"]


@_changed(20, "DFT")
def _dft(form: Spelling) -> None:
    axis = form.take(2, "axis")
    form.attributes["axis"] = (-2 if axis is None else int(axis.item())) % _rank(form)


@_changed(18, "ScatterElements", "ScatterND")
def _scatter_extremes(form: Spelling) -> None:
    form.refuse("reduction", "max", "min")


@_changed(29, "ScatterElements", "ScatterND")
def _scatter_reduction(form: Spelling) -> None:
    if (reduction := form.attributes["reduction"]) not in ("none", "add", "mul", "max", "min"):
        form.refuse("reduction", reduction)


@_changed(29, "GatherND", "ScatterND")
def _no_index(form: Spelling) -> None:
    if proved_size(form.at, form.name(1), -1) == 0:
        raise Declined(f"the older {form.node.op} needs an index in each row")


@_changed(29, "Gemm")
def _gemm(form: Spelling) -> None:
    if _rank(form) != 2:
        raise Declined("the older Gemm takes only matrices")
    if not form.attributes["beta"]:
        form.inputs[2:] = []


@_changed(28, "Mod")
def _mod(form: Spelling) -> None:
    dtype = known_type(form.at, form.name(0)).dtype
    if dtype is None or is_float(dtype):
        form.refuse("fmod", 0)


@_changed(29, "HammingWindow")
def _hamming(form: Spelling) -> None:
    used = [form.attributes.pop("alpha"), form.attributes.pop("beta")]
    if not np.allclose(used, [25 / 46, 21 / 46], rtol=1e-7, atol=0):
        raise Declined("the older HammingWindow has other coefficients")


@_changed(24, "Attention")
def _attention(form: Spelling) -> None:
    """From opset 24 on, a short mask is padded."""
    if form.name(3):
        keys = proved_size(form.at, form.name(1), -2)
        if form.name(4) or keys is None or proved_size(form.at, form.name(3), -1) != keys:
            raise Declined("the older Attention needs a mask as long as its keys")


@_changed(29, "LinearAttention")
def _linear_attention(form: Spelling) -> None:
    raise Declined("the older LinearAttention takes fewer layouts")
