"""DequantizePacked: the block formats of GGUF. Each decoder takes one block of bytes a row."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
from onnx import TensorProto

from onnx_inspect.ops.call import Dim, InvalidNode, KernelError
from onnx_inspect.ops.checks import dtype_of, need_rank, one_of, reserve
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import shape_text

Decoder = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Format:
    elements: int
    bytes: int
    decode: Decoder


_FORMATS: dict[str, Format] = {}
_IQ4_LEVELS = np.array(
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], np.int8
)
# Twice the values of float4e2m1. The scales are halved to match.
_FP4_LEVELS = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], np.int8)


@kernel("DequantizePacked", since=29)
def dequantize_packed(x: Tensor, *, format: str, shape: list[int], output_dtype: int) -> Tensor:
    one_of("format", format, *_FORMATS)
    floats = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BFLOAT16
    one_of("output_dtype", output_dtype, *floats)
    need_rank(x, 0, 1)
    layout, dtype = _FORMATS[format], dtype_of(output_dtype)
    if not shape or min(shape) < 0 or shape[-1] % layout.elements:
        raise InvalidNode(
            f"shape is {shape_text(shape)}, and must be sizes that end in a multiple of "
            f"{layout.elements}, the elements in a block of {format}"
        )
    blocks = math.prod(shape) // layout.elements
    if x.size != blocks * layout.bytes:
        raise KernelError(
            f"{shape_text(shape)} in {format} takes {blocks * layout.bytes} bytes, "
            f"and {{0}} has {x.size}",
            Dim(0, 0),
        )
    reserve(shape, dtype)
    if not blocks:
        return np.empty(shape, dtype)
    decoded = layout.decode(np.ascontiguousarray(x).reshape(blocks, layout.bytes))
    return decoded.reshape(shape).astype(dtype, copy=False)


def _format(name: str, elements: int, size: int) -> Callable[[Decoder], Decoder]:
    def register(decode: Decoder) -> Decoder:
        _FORMATS[f"gguf:{name}"] = Format(elements, size, decode)
        return decode

    return register


def _half(blocks: Tensor, at: int) -> Tensor:
    return np.asarray(blocks[:, at : at + 2].view("<f2"), np.float32)


def _fields(data: Tensor, bits: int, run: int = 1) -> Tensor:
    """Small unsigned numbers: the lowest bits of `run` bytes, then their next bits, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields = (data.reshape(len(data), -1, 1, run) >> shifts) & ((1 << bits) - 1)
    return np.asarray(fields.reshape(len(data), -1), np.int8)


def _scaled(codes: Tensor, scales: Tensor, offsets: Tensor | None = None) -> Tensor:
    """codes * scales - offsets, where each scale serves an equal run of a block's codes."""
    runs: Tensor = codes.reshape(*scales.shape, -1) * scales[..., None]
    return runs if offsets is None else runs - offsets[..., None]


def _five_bits(data: Tensor) -> Tensor:
    return np.asarray(_fields(data[:, 4:], 4, 16) + 16 * _fields(data[:, :4], 1))


_format("q1_0", 128, 18)(lambda b: _half(b, 0) * (2 * _fields(b[:, 2:], 1) - 1))
_format("q2_0", 64, 18)(lambda b: _half(b, 0) * (_fields(b[:, 2:], 2) - 1))
_format("q4_0", 32, 18)(lambda b: _half(b, 0) * (_fields(b[:, 2:], 4, 16) - 8))
_format("q4_1", 32, 20)(lambda b: _half(b, 0) * _fields(b[:, 4:], 4, 16) + _half(b, 2))
_format("q5_0", 32, 22)(lambda b: _half(b, 0) * (_five_bits(b[:, 2:]) - 16))
_format("q5_1", 32, 24)(lambda b: _half(b, 0) * _five_bits(b[:, 4:]) + _half(b, 2))
_format("q8_0", 32, 34)(lambda b: _half(b, 0) * b[:, 2:].view(np.int8))
_format("q8_1", 32, 36)(lambda b: _half(b, 0) * b[:, 4:].view(np.int8))
_format("q8_k", 256, 292)(lambda b: b[:, :4].view("<f4") * b[:, 4:260].view(np.int8))
_format("tq2_0", 256, 66)(lambda b: _half(b, 64) * (_fields(b[:, :64], 2, 32) - 1))
_format("iq4_nl", 32, 18)(lambda b: _half(b, 0) * _IQ4_LEVELS[_fields(b[:, 2:], 4, 16)])


@_format("q2_k", 256, 84)
def _q2_k(b: Tensor) -> Tensor:
    scales, offsets = b[:, :16] & 15, b[:, :16] >> 4
    return _scaled(_fields(b[:, 16:80], 2, 32), _half(b, 80) * scales, _half(b, 82) * offsets)


@_format("q3_k", 256, 110)
def _q3_k(b: Tensor) -> Tensor:
    codes = _fields(b[:, 32:96], 2, 32) + 4 * _fields(b[:, :32], 1, 32) - 4
    scales = _fields(b[:, 96:104], 4, 8) + 16 * _fields(b[:, 104:108], 2, 4) - 32
    return _scaled(codes, _half(b, 108) * scales)


@_format("q4_k", 256, 144)
def _q4_k(b: Tensor) -> Tensor:
    return _with_six_bit_scales(_fields(b[:, 16:], 4, 32), b)


@_format("q5_k", 256, 176)
def _q5_k(b: Tensor) -> Tensor:
    return _with_six_bit_scales(_fields(b[:, 48:], 4, 32) + 16 * _fields(b[:, 16:48], 1, 32), b)


def _with_six_bit_scales(codes: Tensor, b: Tensor) -> Tensor:
    """Four scales and four offsets have a byte each, whose top bits complete four more of each."""
    first = b[:, 4:12] & 63
    last = _fields(b[:, 12:16], 4, 4) + 16 * (b[:, 4:12] >> 6)
    scales, offsets = np.hstack([first[:, :4], last[:, :4]]), np.hstack([first[:, 4:], last[:, 4:]])
    return _scaled(codes, _half(b, 0) * scales, _half(b, 2) * offsets)


@_format("q6_k", 256, 210)
def _q6_k(b: Tensor) -> Tensor:
    codes = _fields(b[:, :128], 4, 64) + 16 * _fields(b[:, 128:192], 2, 32) - 32
    return _scaled(codes, _half(b, 208) * b[:, 192:208].view(np.int8))


@_format("iq4_xs", 256, 136)
def _iq4_xs(b: Tensor) -> Tensor:
    scales = _fields(b[:, 4:8], 4) + 16 * _fields(b[:, 2:4], 2) - 32
    return _scaled(_IQ4_LEVELS[_fields(b[:, 8:], 4, 16)], _half(b, 0) * scales)


@_format("tq1_0", 256, 54)
def _tq1_0(b: Tensor) -> Tensor:
    """A byte is a base-3 fraction: multiplying by 3 brings its next digit to the top."""
    runs = ((b[:, :32], 5), (b[:, 32:48], 5), (b[:, 48:52], 4))
    fractions = np.hstack([run * 3**digit for run, digits in runs for digit in range(digits)])
    return _scaled((fractions.astype(np.int16) * 3 >> 8) - 1, _half(b, 52))


@_format("mxfp4", 32, 17)
def _mxfp4(b: Tensor) -> Tensor:
    scales = np.ldexp(np.float32(1), b[:, :1].astype(np.int32) - 128)
    return _scaled(_FP4_LEVELS[_fields(b[:, 1:], 4, 16)], scales)


@_format("nvfp4", 64, 36)
def _nvfp4(b: Tensor) -> Tensor:
    """The scales are float8e4m3 with no sign. Its NaN stands for 0, or with the top bit for 480."""
    scales = (b[:, :4] & 127).view(ml_dtypes.float8_e4m3fn).astype(np.float32)
    scales[b[:, :4] == 127], scales[b[:, :4] == 255] = 0, 480
    return _scaled(_FP4_LEVELS[_fields(b[:, 4:], 4, 8)], scales / 2)


@cache
def _codebook(name: str) -> Tensor:
    """The vectors that the IQ formats index. They are ggml's: see gguf_codebooks.LICENSE."""
    with np.load(Path(__file__).with_name("gguf_codebooks.npz")) as codebooks:
        return np.asarray(codebooks[name])


def _signed_vectors(codebook: str, indices: Tensor, signs: Tensor, scales: Tensor) -> Tensor:
    """Each byte of `signs` negates any of eight values."""
    values = _scaled(_codebook(codebook)[indices], scales).reshape(len(signs), -1)
    return np.where(_fields(signs, 1), -values, values)


def _with_parity(seven_bits: Tensor) -> Tensor:
    """The eighth sign is not stored: it makes the number of minus signs even."""
    return np.asarray(seven_bits | (np.bitwise_count(seven_bits) % 2) << 7, np.uint8)


def _four_fields(words: Tensor, bits: int) -> Tensor:
    return np.asarray(words[..., None] >> bits * np.arange(4) & (1 << bits) - 1)


def _odd(codes: Tensor) -> Tensor:
    return np.asarray(2 * codes + 1, np.float32)


@_format("iq2_xxs", 256, 66)
def _iq2_xxs(b: Tensor) -> Tensor:
    indices, words = b[:, 2:].reshape(-1, 8, 8)[..., :4], b[:, 2:].view("<u4")[:, 1::2]
    signs = _with_parity(_four_fields(words, 7))
    return _signed_vectors("iq2xxs", indices, signs, _half(b, 0) * _odd(words >> 28) / 8)


@_format("iq2_xs", 256, 74)
def _iq2_xs(b: Tensor) -> Tensor:
    words, scales = b[:, 2:66].view("<u2"), _half(b, 0) * _odd(_fields(b[:, 66:], 4)) / 8
    return _signed_vectors("iq2xs", words & 511, _with_parity(words >> 9), scales)


@_format("iq2_s", 256, 82)
def _iq2_s(b: Tensor) -> Tensor:
    indices = b[:, 2:34] + np.int16(256) * _fields(b[:, 66:74], 2)
    scales = _half(b, 0) * _odd(_fields(b[:, 74:], 4)) / 8
    return _signed_vectors("iq2s", indices, b[:, 34:66], scales)


@_format("iq3_xxs", 256, 98)
def _iq3_xxs(b: Tensor) -> Tensor:
    words = b[:, 66:].view("<u4")
    scales = _half(b, 0) * _odd(words >> 28) / 4
    return _signed_vectors("iq3xxs", b[:, 2:66], _with_parity(_four_fields(words, 7)), scales)


@_format("iq3_s", 256, 110)
def _iq3_s(b: Tensor) -> Tensor:
    scales = _half(b, 0) * _odd(_fields(b[:, 106:], 4))
    indices = b[:, 2:66] + np.int16(256) * _fields(b[:, 66:74], 1)
    return _signed_vectors("iq3s", indices, b[:, 74:106], scales)


@_format("iq1_s", 256, 50)
def _iq1_s(b: Tensor) -> Tensor:
    words = b[:, 34:].view("<u2")
    indices = b[:, 2:34].reshape(-1, 8, 4) + 256 * _four_fields(words, 3)
    return _shifted_vectors(indices, words[..., None] >> 15, _half(b, 0) * _odd(words >> 12 & 7))


@_format("iq1_m", 256, 56)
def _iq1_m(b: Tensor) -> Tensor:
    """The block's own float16 scale is spread over the top four bits of four words."""
    high, words = _fields(b[:, 32:48], 4), b[:, 48:].view("<u2")
    scale = ((words >> 12) @ 16 ** np.arange(4)).astype(np.uint16).view(np.float16)
    scales = scale[:, None] * _odd(_four_fields(words, 3)).reshape(-1, 16)
    return _shifted_vectors(b[:, :32] + np.int16(256) * (high & 7), high >> 3, scales)


def _shifted_vectors(indices: Tensor, down: Tensor, scales: Tensor) -> Tensor:
    shifts = np.where(down, np.float32(-0.125), np.float32(0.125))
    return _scaled(_codebook("iq1s")[indices] + shifts[..., None], scales)
