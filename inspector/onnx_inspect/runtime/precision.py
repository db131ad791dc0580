"""Whether a provider computes float32 in a narrower type."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from onnx_inspect.model.build import make_node
from onnx_inspect.model.cut import empty_model, runnable_part, typed
from onnx_inspect.model.weight import Weight
from onnx_inspect.runtime.client import ModelFailure, Runtime
from onnx_inspect.runtime.providers import short_name
from onnx_inspect.tensors.values import FLOAT16, FLOAT32, DType, Tensor, Value

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
# What these compute in is known, and a narrower result is a fault.
KNOWN = frozenset(("cpu", "xnnpack", "dnnl", "webgpu", "cuda"))

_NARROW = re.compile(r"(?i)(?<![a-z])(b?)(?:fp|f|float)16(?!\d)")
_OFF = ("0", "false", "")
# The bits of float32 that each type lacks. TF32 lacks the same as float16.
_LOST_BITS = {BFLOAT16: 0xFFFF, FLOAT16: 0x1FFF}
_FEWEST_WITNESSES = 4
_WIDTH = 64


@dataclass(frozen=True)
class Narrowing:
    dtype: DType
    evidence: str
    only_products: bool = False


def narrowing_of(runtime: Runtime) -> Narrowing | None:
    provider, options = short_name(runtime.provider), runtime.provider_options
    if provider in KNOWN:
        return None
    return stated_narrowing(provider, options) or _measured(runtime)


def stated_narrowing(provider: str, options: Mapping[str, str]) -> Narrowing | None:
    """By an option such as precision=FP16 or trt_fp16_enable=1, or by a device's default."""
    for key, value in options.items():
        is_file = "path" in key or "dir" in key or "prefix" in key
        named = _NARROW.search(key if is_file else f"{key} {value}")
        if named and value.lower() not in _OFF:
            return Narrowing(BFLOAT16 if named[1] else FLOAT16, f"its option {key} says")
    if _defaults_to_float16(provider, {key: value.upper() for key, value in options.items()}):
        return Narrowing(FLOAT16, "its device does by default")
    return None


def _defaults_to_float16(provider: str, options: Mapping[str, str]) -> bool:
    match provider:
        case "openvino":
            device = options.get("device_type", "")
            is_asked = options.get("precision") in ("FP32", "ACCURACY")
            return "NPU" in device or ("GPU" in device and not is_asked)
        case "qnn":
            backend = options.get("backend_type") or options.get("backend_path", "HTP")
            return "HTP" in backend and "enable_htp_fp16_precision" not in options
        case "coreml":
            return options.get("MLComputeUnits") != "CPUONLY"
        case _:
            return False


def shown_type(exact: Value, result: Value) -> DType | None:
    """The narrow type in which all of a float32 result fits, though the exact one does not.

    A wrong formula leaves no such mark, so this cannot take a fault for a narrow type.
    """
    if not isinstance(exact, np.ndarray) or not isinstance(result, np.ndarray):
        return None
    if exact.dtype != FLOAT32 or result.dtype != FLOAT32 or exact.shape != result.shape:
        return None
    for dtype, lost in _LOST_BITS.items():
        witnesses = ((exact.view(np.uint32) & lost) != 0) & (result != 0)
        if witnesses.sum() >= _FEWEST_WITNESSES and not (result.view(np.uint32) & lost).any():
            return dtype
    return None


def _measured(runtime: Runtime) -> Narrowing | None:
    """Doubles some numbers in three ways, each of which is exact in float32."""
    x = np.random.default_rng(0).uniform(1, 2, (1, _WIDTH, _WIDTH, _WIDTH)).astype(FLOAT32)
    twice = 2 * np.eye(_WIDTH, dtype=FLOAT32)
    factors = {"Mul": np.array(2, FLOAT32), "MatMul": twice, "Conv": twice[..., None, None]}
    for op, factor in factors.items():
        if dtype := shown_type(2 * x, _result(runtime, op, x, factor)):
            return Narrowing(dtype, f"a trial of {op} shows", only_products=op != "Mul")
    return None


def _result(runtime: Runtime, op: str, x: Tensor, factor: Tensor) -> Value:
    node, feed = make_node(op, ["x", "w"], ["y"]), {"x": x}
    part = runnable_part(empty_model({"": 13}), [node], typed(feed), [Weight.of("w", factor)])
    with suppress(ModelFailure):
        return runtime.run(runtime.stage(part), feed).values["y"]
    return None
