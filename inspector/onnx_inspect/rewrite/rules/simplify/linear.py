"""Folding what stands next to a convolution or a matrix product into it."""

from dataclasses import dataclass

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.engine.context import Context, Operand
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.simplify.common import (
    MAX_GROWTH,
    needing,
    require_sole_use,
    simplifies,
    with_constant,
)
from onnx_inspect.shapes.size import broadcast
from onnx_inspect.tensors.values import Tensor, dtype_name, is_float, limits_of

# Runtimes have Gemm for these types only, though they have MatMul for integers too.
_GEMM_TYPES = frozenset(map(np.dtype, ("f2", "f4", "f8")))


@dataclass(frozen=True)
class _Layer:
    """A Conv, ConvTranspose or Gemm with constant weights. Its output has channels on axis 1."""

    node: Node
    weight: Weight
    bias: Tensor | None

    @classmethod
    def before(cls, name: str, at: Context) -> "_Layer | None":
        node = at.producer(name, "Conv", "ConvTranspose", "Gemm")
        if not node or (node.op == "Gemm" and at.opset < 7):
            return None
        if node.op == "Gemm" and not _has_matrices(node, at):
            raise Declined("the Gemm may work on more than matrices")
        weight, bias = (*node.inputs, "")[1:3]
        stored = at.weight(weight)
        if not stored or not is_float(stored.dtype) or (bias and not at.weight(bias)):
            raise Declined(f"the weights of {node.label} are not constant floats")
        require_sole_use(name, at)
        layer = cls(node, stored, at.constant(bias))
        if not layer.is_consistent:
            raise Declined(f"the weights of {node.label} do not fit together")
        return layer

    @property
    def is_consistent(self) -> bool:
        shape, groups = self.weight.shape, self.node.attributes.get("group", 1)
        if len(shape) < 2 or not self.weight.size or groups < 1 or shape[0] % groups:
            return False
        if self.bias is None or self.bias.shape == (self.channels,):
            return True
        return self.node.op == "Gemm" and self.bias.shape[-1:] in ((), (1,), (self.channels,))

    @property
    def channels(self) -> int:
        given, shape = self.node.attributes, self.weight.shape
        if self.node.op == "ConvTranspose":
            return shape[1] * int(given.get("group", 1))
        return shape[self.node.op == "Gemm" and not given.get("transB")]

    def per_channel(self, constant: Tensor) -> Tensor:
        """An operand that is broadcast over the output, as one value for each channel."""
        missing = len(self.weight.shape) - constant.ndim
        shape = (1,) * missing + constant.shape
        if missing < 0 or constant.size != shape[1] or shape[1] not in (1, self.channels):
            raise Declined("the constant is not one value for each channel")
        return np.broadcast_to(constant.ravel().astype(np.float64), self.channels)

    def followed_by(self, at: Context, scale: Tensor | None, shift: Tensor | None) -> str:
        """Build the layer that gives this one's output times `scale` plus `shift`."""
        node = self.node
        weight: Operand = node.inputs[1]
        bias = None
        if self.bias is not None:
            bias = self.bias.astype(np.float64) * node.attributes.get("beta", 1)
        if scale is not None:
            is_large = self.weight.size * self.weight.dtype.itemsize > MAX_GROWTH
            if is_large and at.uses(node.inputs[1]) > 1:
                raise Declined("the weights are shared, and too large to copy")
            factors = self._spread(scale)
            weight = self._rounded(self.weight.array * factors, factors.shape)
            bias = None if bias is None else bias * scale
        if shift is not None:
            bias = shift if bias is None else bias + shift
        stored = None if bias is None else self._rounded(bias)
        return at.copy(node, node.inputs[0], weight, stored, beta=None)[0]

    def _spread(self, scale: Tensor) -> Tensor:
        """One factor for each channel, laid out to broadcast over the weights."""
        node, shape = self.node, self.weight.shape
        if node.op == "Gemm" and not node.attributes.get("transB"):
            return scale.reshape(1, -1)
        if node.op != "ConvTranspose":
            return scale.reshape(-1, *[1] * (len(shape) - 1))
        # Its weights are [inputs, outputs of one group, ...], and the groups split the inputs.
        by_group = scale.reshape(-1, shape[1], *[1] * (len(shape) - 2))
        return np.repeat(by_group, shape[0] // len(by_group), axis=0)

    def _rounded(self, exact: Tensor, channels: tuple[int, ...] = ()) -> Tensor:
        """float16 has so little range that each of the `channels` must fit in it by itself."""
        dtype, limits = self.weight.dtype, limits_of(self.weight.dtype)
        within = tuple(axis for axis, size in enumerate(channels) if size == 1)
        largest = np.abs(exact).max(within if within and dtype == np.float16 else None, initial=0)
        fits = (float(limits.smallest_normal) <= largest) & (largest <= float(limits.max))
        if not np.all(fits | (largest == 0)):
            raise Declined(f"the new weights would be out of the range of {dtype_name(dtype)}")
        return exact.astype(dtype)


@simplifies(
    "fuse-batchnorm",
    "BatchNormalization",
    summary="Fold BatchNormalization into the Conv, ConvTranspose or Gemm before it.",
)
def fuse_batchnorm(node: Node, at: Context) -> Patch | None:
    """BatchNormalization(Conv(x, w, b))  ->  Conv(x, w * scale, b * scale + shift)"""
    if not (layer := _Layer.before(node.inputs[0], at)):
        return None
    is_old_training = at.opset < 7 and not node.attributes.get("is_test")
    if is_old_training or node.attributes.get("training_mode") or any(node.outputs[1:]):
        raise Declined("it is in training mode")
    stored = (at.constant(name) for name in node.inputs[1:])
    vectors = [
        v.astype(np.float64) for v in stored if v is not None and v.shape == (layer.channels,)
    ]
    if len(vectors) != 4:
        raise Declined("its statistics are not one constant for each channel")
    gamma, beta, mean, variance = vectors
    scale = gamma / np.sqrt(variance + at.attribute(node, "epsilon"))
    return at.replace(node, layer.followed_by(at, scale, beta - mean * scale))


@simplifies(
    "fuse-scale",
    "Mul",
    "Div",
    summary="Fold a constant factor into the Conv, ConvTranspose or Gemm before it.",
)
def fuse_scale(node: Node, at: Context) -> Patch | None:
    """Conv(x, w, b) * c  ->  Conv(x, w * c, b * c)"""
    if not (operands := with_constant(node, at)) or not (layer := _Layer.before(operands[0], at)):
        return None
    factor = layer.per_channel(operands[1])
    return at.replace(node, layer.followed_by(at, 1 / factor if node.op == "Div" else factor, None))


@simplifies(
    "fuse-bias",
    "Add",
    "Sub",
    summary="Fold a constant offset into the Conv, ConvTranspose or Gemm before it.",
)
def fuse_bias(node: Node, at: Context) -> Patch | None:
    """Conv(x, w, b) + c  ->  Conv(x, w, b + c)"""
    if not (operands := with_constant(node, at)) or not (layer := _Layer.before(operands[0], at)):
        return None
    offset = layer.per_channel(operands[1]) * (-1 if node.op == "Sub" else 1)
    if layer.bias is not None and offset.any():
        # An epsilon before a Log, or a large number added and taken away to round, is meant so.
        least = np.sqrt(float(limits_of(layer.weight.dtype).eps)) * np.abs(layer.bias).max()
        if np.abs(offset).max() < least:
            raise Declined("the offset is so small that it would vanish in the bias")
        if np.abs(layer.bias + offset).max() < least:
            raise Declined(
                "the offset cancels the bias, and the rounding between them may be meant"
            )
    return at.replace(node, layer.followed_by(at, None, offset))


@simplifies("fuse-pad", "Conv", summary="Fold a Pad with zeros into the Conv after it.")
def fuse_pad(node: Node, at: Context) -> Patch | None:
    """Conv<pads=p>(Pad(x, q))  ->  Conv<pads=p + q>(x)"""
    if not (pad := at.producer(node.inputs[0], "Pad")):
        return None
    fill = at.constant(pad.inputs[2]) if any(pad.inputs[2:3]) else pad.attributes.get("value", 0)
    if at.attribute(pad, "mode") != "constant" or fill is None or np.any(fill != 0):
        raise Declined("it pads with something other than zeros")
    if at.attribute(node, "auto_pad") not in ("NOTSET", "VALID"):
        raise Declined("the Conv chooses its own padding")
    with needing("the pads"):
        rank, operands = len(at.operands(node).shape(1)), at.operands(pad)
        axes, given = operands.integers("axes", 3, range(rank)), operands.integers("pads", 1)
    if len(given) != 2 * len(axes) or not all(-rank <= axis < rank for axis in axes):
        raise Declined("the pads do not fit the rank of the Conv")
    pads = np.zeros((2, rank), np.int64)
    pads[:, list(axes)] = np.reshape(given, (2, -1))
    if pads[:, :2].any() or pads.min() < 0:
        raise Declined("it crops, or pads the batch or the channels")
    total = (pads[:, 2:].ravel() + node.attributes.get("pads", 0)).tolist()
    fused = at.copy(node, pad.inputs[0], *node.inputs[1:], pads=total, auto_pad=None)
    return at.replace(node, *fused)


@simplifies(
    "fuse-gemm",
    "Add",
    summary="Make a Gemm of a MatMul of matrices and a constant Add, and fold Transposes into it.",
)
def fuse_gemm(node: Node, at: Context) -> Patch | None:
    """MatMul(a, b) + c  ->  Gemm(a, b, c)"""
    if not (operands := with_constant(node, at)) or at.opset < 7:
        return None
    name, bias = operands
    if not (product := at.producer(name, "MatMul")):
        return None
    shape = at.facts(name).shape
    if shape is None or any(at.facts(factor).rank != 2 for factor in product.inputs):
        raise Declined("Gemm multiplies only matrices")
    if bias.dtype not in _GEMM_TYPES:
        raise Declined(f"runtimes have no Gemm for {dtype_name(bias.dtype)}")
    if broadcast(shape, bias.shape) != shape:
        raise Declined("the constant can broadcast the product to a larger shape")
    if any(at.producer(factor, "DequantizeLinear") for factor in product.inputs):
        raise Declined("runtimes need the MatMul to see that it is quantized")
    require_sole_use(name, at)
    (bias_name,) = set(node.inputs) - {name}
    return at.replace(node, at.op("Gemm", *product.inputs, bias_name))


@simplifies("fuse-gemm", "Gemm")
def fuse_transpose_into_gemm(node: Node, at: Context) -> Patch | None:
    """Gemm(a, Transpose(b))  ->  Gemm<transB=1>(a, b)"""
    for position, flag in enumerate(("transA", "transB") if _has_matrices(node, at) else ()):
        transpose = at.producer(node.inputs[position], "Transpose")
        if transpose and transpose.attributes.get("perm", [1, 0]) == [1, 0]:
            inputs = list(node.inputs)
            inputs[position] = transpose.inputs[0]
            flipped = {flag: int(not node.attributes.get(flag))}
            return at.replace(node, *at.copy(node, *inputs, **flipped))
    return None


def _has_matrices(gemm: Node, at: Context) -> bool:
    """From opset 29 a Gemm takes other ranks too."""
    return at.opset < 29 or all(at.facts(name).rank == 2 for name in gemm.inputs[:2])
