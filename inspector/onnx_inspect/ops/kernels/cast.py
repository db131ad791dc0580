"""Conversions between element types."""

from decimal import Decimal

import ml_dtypes
import numpy as np

from onnx_inspect.ops.call import Call, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import at_text, dtype_of, one_of
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import DType, Tensor, dtype_name, is_float, is_integer, limits_of

_E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)
_SPECIAL_TEXT = {"nan": "NaN", "inf": "INF", "-inf": "-INF"}


@kernel("Cast", since=6, narrow=True)
def cast(x: Tensor, *, to: int, call: Call, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _convert(x, dtype_of(to), saturate, round_mode, call)


@kernel("CastLike", since=15, narrow=True)
def cast_like(
    x: Tensor, like: Tensor, *, call: Call, saturate: int = 1, round_mode: str = "up"
) -> Tensor:
    return _convert(x, like.dtype, saturate, round_mode, call)


@kernel("BitCast", since=26, narrow=True)
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    dtype = dtype_of(to)
    if dtype.kind == "O":
        raise InvalidNode("strings have no bit pattern to cast to")
    if _bits(dtype) != _bits(x.dtype):
        raise InvalidNode(
            f"{{0}} is {x.dtype}, of {_bits(x.dtype)} bits, and {dtype} has {_bits(dtype)}"
        )
    return x.view(dtype)


def _bits(dtype: DType) -> int:
    return 8 * dtype.itemsize if dtype.kind in "bc" else int(limits_of(dtype).bits)


def _convert(x: Tensor, dtype: DType, saturate: int, round_mode: str, call: Call) -> Tensor:
    if dtype.kind == "c":
        raise InvalidNode(f"nothing can be cast to {dtype}")
    if x.dtype == dtype and not (dtype.itemsize == 1 and is_float(dtype)):
        return x
    x = _parse(x, dtype) if x.dtype.kind == "O" else native(x)
    if dtype.kind == "O":
        return np.array([_text(value) for value in x.ravel().tolist()], object).reshape(x.shape)
    if dtype == _E8M0:
        return _to_power_of_two(x.astype(float), saturate, round_mode)
    if is_float(dtype):
        return to_float(x, dtype, saturate, call.opset)
    if dtype.kind != "b" and x.dtype.kind == "f":
        _warn_if_undefined(x, dtype, call)
    return x.astype(dtype)


def native(x: Tensor) -> Tensor:
    """The same values in a type that NumPy itself computes with."""
    if x.dtype.isbuiltin == 2:  # Defined by ml_dtypes.
        return x.astype(np.float32 if is_float(x.dtype) else np.int8)
    return x


def to_float(x: Tensor, dtype: DType, saturate: int, opset: int) -> Tensor:
    """Round to a float type. Those of 8 bits can saturate, and smaller ones always do."""
    if dtype.isbuiltin == 2 and x.dtype != np.float32:
        x = _round_to_odd(x.astype(float))
    if dtype.itemsize == 1 and saturate:
        limit = float(limits_of(dtype).max)
        bounded = x.clip(-limit, limit)
        x = np.where(np.isinf(x), x, bounded) if opset < 24 and "fnuz" in dtype.name else bounded
    return x.astype(dtype, copy=False)


def _round_to_odd(x: Tensor) -> Tensor:
    """Float32 that rounds to a narrower type as float64 `x` would, with no false tie."""
    near = x.astype(np.float32)
    falsely_even = (near != x) & (near.view(np.uint32) % 2 == 0)
    toward = np.where(x > near, np.float32(np.inf), np.float32(-np.inf))
    return np.where(falsely_even & ~np.isnan(x), np.nextafter(near, toward), near)


def _to_power_of_two(x: Tensor, saturate: int, round_mode: str) -> Tensor:
    """The codes of float8e8m0: 0 is 2**-127, 254 is 2**127 and 255 is NaN."""
    one_of("round_mode", round_mode, "up", "down", "nearest")
    size = np.abs(x)
    bounded = size.clip(2.0**-127, 2.0**127)
    fraction, exponent = np.frexp(bounded)
    up = {"up": fraction > 0.5, "down": False, "nearest": fraction >= 0.75}[round_mode]
    invalid = np.isnan(x) if saturate else bounded != size
    codes = np.where(invalid, 255, exponent + 126 + up)
    return np.asarray(codes.astype(np.uint8).view(_E8M0))


def _warn_if_undefined(x: Tensor, dtype: DType, call: Call) -> None:
    limits = limits_of(dtype)
    for index in (int(x.argmin()), int(x.argmax())) if x.size else ():  # Both find a NaN first.
        if not limits.min - 1 < x.item(index) < limits.max + 1:
            call.warn(
                f"{{0}} is {x.item(index):g}{at_text(x, index)}, which {dtype} cannot hold "
                f"({limits.min} to {limits.max}), so the result differs between runtimes"
            )
            return


def _text(value: float) -> str:
    """Floats get eight significant digits, as in the spec's example and in onnxruntime."""
    text = f"{value:.8g}" if isinstance(value, float) else str(int(value))
    return _SPECIAL_TEXT.get(text, text)


def _parse(x: Tensor, dtype: DType) -> Tensor:
    """The numbers that strings spell. Integers skip float64, which would round the long ones."""
    whole = is_integer(dtype)
    numbers: list[float] = []
    for index, text in enumerate(x.flat):
        try:
            number = float(text)
            if whole:  # The float goes first, to refuse what is infinite or absurdly long.
                number = int(number) and int(Decimal(text)) % 2**64
            numbers.append(number)
        except (ValueError, OverflowError):
            raise KernelError(
                f"{{0}} is {text[:40]!r}{at_text(x, index)}, "
                f"which is not a number of type {dtype_name(dtype)}",
                Element(0, index),
            ) from None
    return np.array(numbers, np.uint64 if whole else float).reshape(x.shape)
