"""What the layers behind an input require of its sizes."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from onnx_inspect.inputs.tracing import Scope, Use, follow

# The slot of each convolution's weight.
_CONVOLUTIONS = {"Conv": 1, "FusedConv": 1, "ConvInteger": 1, "QLinearConv": 3, "DeformConv": 1}
_POOLS = {"MaxPool", "AveragePool", "LpPool"}
_PRODUCTS = {"MatMul", "MatMulInteger", "Gemm"}
_RECURRENT = {"LSTM", "GRU", "RNN"}
_REARRANGING = {"Reshape", "Flatten", "Transpose"}
_BINARY = {"Add", "Sub", "Mul", "Div"}
_KEEPS_AXES = _BINARY | {
    *("Identity", "Cast", "Clip", "Relu", "Tanh", "Sigmoid", "Dropout", "Pad"),
    *("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"),
    *("BatchNormalization", "InstanceNormalization", "LayerNormalization"),
}
# Past these, a size no longer shrinks with the input's.
_ENDS = _PRODUCTS | {
    *("Shape", "Size", "Resize", "Upsample", "ConvTranspose", "DepthToSpace"),
    *("GlobalAveragePool", "GlobalMaxPool"),
}


class Reach(NamedTuple):
    """For n positions at some layer, the input needs `least + stride * (n - 1)`."""

    least: int = 1
    stride: int = 1

    def input_size(self, positions: int) -> int:
        """Rounded up to the stride, so that skip connections meet."""
        return self.stride * (math.ceil(self.least / self.stride) + positions - 1)

    def joined(self, other: "Reach") -> "Reach":
        return Reach(max(self.least, other.least), max(self.stride, other.stride))


@dataclass(frozen=True)
class Geometry:
    """`widths` are the sizes that weights fix, by axis. `reach` holds for every spatial axis.

    `side` is the one size at which the convolutions' output fits a stored table or dense layer.
    """

    widths: dict[int, int]
    batch_axis: int | None
    reach: Reach
    side: int | None


@dataclass(frozen=True)
class _Features:
    """What is known of a feature map on the way."""

    reach: Reach
    channels: int = 0
    rank: int = 0
    padded: bool = False
    rearranged: bool = False


def geometry_of(scope: Scope, name: str, rank: int) -> Geometry:
    widths: dict[int, int] = {}
    batch_axis = side = None
    for use, axes in follow(scope, name, tuple(range(rank)), _axes_after):
        if use.slot == 0 and axes:
            widths = _widths(use, axes) | widths
            if use.node.op in _RECURRENT and rank == 3:
                batch_axis = axes[0 if use.integer("layout", 0) else 1]
    reach = Reach()
    for use, features in follow(scope, name, _Features(reach), _features_after):
        reach = reach.joined((_features_after(use, features) or features).reach)
        side = side or _side(use, features)
    return Geometry(widths, batch_axis, reach, side)


def likely_rank(scope: Scope, name: str) -> int:
    """For an input that declares none."""
    for use, _ in follow(scope, name, tuple[int, ...](), _axes_after):
        op = use.node.op
        if use.place in (("If", 0), ("Loop", 0), ("Loop", 1)) or op == "Range":
            return 0
        if use.slot == 0 and op in _CONVOLUTIONS and use.stored_shape(_CONVOLUTIONS[op]):
            return len(use.stored_shape(_CONVOLUTIONS[op]))
        if use.slot == 0 and (op in _POOLS or op in _RECURRENT):
            return 2 + (len(use.integers("kernel_shape")) or 1)
        if op == "Transpose" and use.integers("perm"):
            return len(use.integers("perm"))
    return 2


def _axes_after(use: Use, axes: tuple[int, ...]) -> tuple[int, ...] | None:
    """The input's axis at each position."""
    if use.node.op == "Transpose":
        order = use.integers("perm") or range(len(axes))[::-1]
        return tuple(axes[i] for i in order) if sorted(order) == sorted(axes) else None
    keeps = use.node.op in (_BINARY if use.slot else _KEEPS_AXES)
    return axes if keeps else None


def _widths(use: Use, axes: tuple[int, ...]) -> dict[int, int]:
    op = use.node.op
    weight = use.stored_shape(_CONVOLUTIONS.get(op, 1))
    if op in _CONVOLUTIONS and len(weight) == len(axes) > 2:
        return {axes[1]: weight[1] * max(use.integer("group", 1), 1)}
    if op in ("ConvTranspose", "BatchNormalization") and weight and len(axes) > 1:
        return {axes[1]: weight[0]}
    if op in _RECURRENT and weight:
        return {axes[-1]: weight[-1]}
    if inner := _inner_size(use):
        return {axes[0 if use.integer("transA", 0) else -1]: inner}
    return {}


def _inner_size(use: Use) -> int:
    weight = use.stored_shape(1) if use.node.op in _PRODUCTS and use.slot == 0 else ()
    return weight[bool(use.integer("transB", 0))] if len(weight) == 2 else 0


def _features_after(use: Use, features: _Features) -> _Features | None:
    op = use.node.op
    if op in _ENDS or op.startswith("Reduce") or use.place in (("Reshape", 1), ("Expand", 1)):
        return None
    if op in _CONVOLUTIONS or op in _POOLS or op == "STFT":
        return _slid(use, features) if use.slot == 0 else None
    if op == "Pad":
        return replace(features, padded=True)
    if op in _REARRANGING:
        return replace(features, rearranged=True)
    # Patches are merged by strided slices, after which a dense layer says nothing of the size.
    is_merging = op == "Slice" and (use.number(4) or 1) > 1
    if is_merging or (op == "Concat" and not features.rearranged):
        return replace(features, channels=0)
    return features


def _slid(use: Use, features: _Features) -> _Features:
    """Past a sliding window. The axis that needs the most stands for all."""
    op, channels = use.node.op, features.channels
    kernel, strides = use.integers("kernel_shape"), use.integers("strides")
    if op in _CONVOLUTIONS:
        weight = use.stored_shape(_CONVOLUTIONS[op])
        kernel, channels = kernel or list(weight[2:]), weight[0] if weight else 0
    elif op == "STFT":
        kernel = list(use.stored_shape(2)) or [int(use.number(3) or 1)]
        strides, channels = [int(use.number(1) or 1)], 0
    dilations, pads = use.integers("dilations"), use.integers("pads")
    spans = [
        (size - 1) * max(dilations[axis : axis + 1], default=1) + 1 - sum(pads[axis :: len(kernel)])
        for axis, size in enumerate(kernel)
    ]
    is_padded = features.padded or "SAME" in str(use.node.attributes.get("auto_pad"))
    span = 1 if is_padded else max([1, *spans])
    least, stride = features.reach
    reach = Reach(least + stride * (span - 1), stride * max([1, *strides]))
    return _Features(reach, channels, len(kernel))


def _table_shape(use: Use, slot: int) -> tuple[int, ...]:
    """Of a stored operand, or of stored rows of a stored table, as CLIP takes its positions."""
    scope, name = use.scope.origin(use.operand(slot))
    producer = scope.graph.producers.get(name)
    if producer and producer.op == "Gather":
        lookup = Use(scope, producer, 0)
        table, rows = lookup.stored_shape(0), lookup.stored_shape(1)
        return (*rows, *table[1:]) if table and rows else ()
    return use.stored_shape(slot)


def _side(use: Use, features: _Features) -> int | None:
    if not (features.rearranged and features.channels and features.rank):
        return None
    counts: list[float] = [_inner_size(use) / features.channels]
    if use.node.op == "Add" and use.slot < 2:
        table = _table_shape(use, 1 - use.slot)
        if len(table) >= 2 and table[-1] == features.channels:
            counts = [table[-2] - tokens for tokens in (0, 1, 2)]  # Class and distillation tokens.
    for count in counts:
        positions = round(max(count, 0) ** (1 / features.rank))
        if positions > 1 and positions**features.rank == count:
            return features.reach.input_size(positions)
    return None
