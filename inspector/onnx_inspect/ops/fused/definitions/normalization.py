"""Layer normalization, alone or behind a residual sum or an embedding."""

import numpy as np

from onnx_inspect.ops.call import Unsupported
from onnx_inspect.ops.fused.body import Body, Term
from onnx_inspect.ops.fused.definitions.activations import biased
from onnx_inspect.ops.fused.registry import fused
from onnx_inspect.tensors.values import FLOAT32, INT64

_INT32 = np.dtype(np.int32)


@fused("LayerNormalization", domain="")
def layer_normalization(
    g: Body,
    x: Term,
    scale: Term,
    bias: Term | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Term, Term, Term]:
    axes = _axes_from(x, axis, stash_type)
    y, mean, inverse = _standardized(g, x.wide(), axes, epsilon)
    return _affine(y, scale, bias).to(scale.dtype), mean.to(FLOAT32), inverse.to(FLOAT32)


@fused("SimplifiedLayerNormalization", domain="")
def simplified_layer_normalization(
    g: Body, x: Term, scale: Term, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Term, Term]:
    y, inverse = _over_rms(g, x.wide(), _axes_from(x, axis, stash_type), epsilon)
    return _affine(y, scale).to(scale.dtype), inverse.to(FLOAT32)


@fused("SkipLayerNormalization")
def skip_layer_normalization(
    g: Body,
    x: Term,
    skip: Term,
    gamma: Term,
    beta: Term | None = None,
    bias: Term | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Term, None, None, Term]:
    """onnxruntime leaves the outputs of the mean and the deviation unwritten."""
    total = biased(x, bias) + skip.wide()
    y, _, _ = _standardized(g, total, [-1], epsilon)
    return _affine(y, gamma, beta).to(x.dtype), None, None, total.to(x.dtype)


@fused("SkipSimplifiedLayerNormalization")
def skip_simplified_layer_normalization(
    g: Body, x: Term, skip: Term, gamma: Term, bias: Term | None = None, *, epsilon: float = 1e-12
) -> tuple[Term, None, None, Term]:
    total = biased(x, bias) + skip.wide()
    y, _ = _over_rms(g, total, [-1], epsilon)
    return _affine(y, gamma).to(x.dtype), None, None, total.to(x.dtype)


@fused("EmbedLayerNormalization")
def embed_layer_normalization(
    g: Body,
    ids: Term,
    segments: Term | None,
    word_table: Term,
    position_table: Term,
    segment_table: Term | None,
    gamma: Term,
    beta: Term,
    mask: Term | None = None,
    positions: Term | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 0,
) -> tuple[Term, Term, Term]:
    """The second output counts the ones of each row of the mask, whatever its type says."""
    total = g.op("Gather", word_table, ids).wide()
    total += g.op("Gather", position_table, positions or g.range(ids.size(1))).wide()
    if segments and segment_table:
        total += g.op("Gather", segment_table, segments).wide()
    y, _, _ = _standardized(g, total, [-1], epsilon)
    ones = g.op("Equal", mask, 1).to(INT64) if mask else ids.to(INT64) * 0
    lengths = g.along("ReduceSum", ones, [1], keepdims=0).to(_INT32)
    return _affine(y, gamma, beta).to(gamma.dtype), lengths, total.to(gamma.dtype)


def _axes_from(x: Term, axis: int, stash_type: int) -> list[int]:
    if stash_type != 1:
        raise Unsupported("its definition takes only a stash_type of float32")
    return list(range(axis if axis < 0 else axis - x.rank, 0))


def _standardized(g: Body, x: Term, axes: list[int], epsilon: float) -> tuple[Term, Term, Term]:
    mean = g.along("ReduceMean", x, axes)
    y, inverse = _over_rms(g, x - mean, axes, epsilon)
    return y, mean, inverse


def _over_rms(g: Body, x: Term, axes: list[int], epsilon: float) -> tuple[Term, Term]:
    root = g.op("Sqrt", g.along("ReduceMean", x * x, axes) + epsilon)
    return x / root, g.op("Reciprocal", root)


def _affine(x: Term, scale: Term, bias: Term | None = None) -> Term:
    scaled = x * scale.to(x.dtype)
    return scaled + bias.to(x.dtype) if bias else scaled
