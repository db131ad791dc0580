"""The forms of GELU."""

import math

from onnx_inspect.ops.fused.body import Body, Term
from onnx_inspect.ops.fused.registry import fused


@fused("Gelu", "BiasGelu")
def gelu(g: Body, x: Term, bias: Term | None = None) -> Term:
    z = biased(x, bias)
    return (z * (g.op("Erf", z * math.sqrt(0.5)) + 1) * 0.5).to(x.dtype)


@fused("FastGelu")
def fast_gelu(g: Body, x: Term, bias: Term | None = None) -> Term:
    z = biased(x, bias)
    inner = (z + z * z * z * 0.044715) * math.sqrt(2 / math.pi)
    return (z * (g.op("Tanh", inner) + 1) * 0.5).to(x.dtype)


@fused("QuickGelu")
def quick_gelu(g: Body, x: Term, *, alpha: float = 1.702) -> Term:
    z = x.wide()
    return (z * g.op("Sigmoid", z * alpha)).to(x.dtype)


def biased(x: Term, bias: Term | None) -> Term:
    return x.wide() + bias.wide() if bias else x.wide()
