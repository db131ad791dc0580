"""Broadcasting before opset 7: of the second input only, on request, and from any axis on."""

from typing import Any

from onnx_inspect.ops.call import Call, Dim, KernelError
from onnx_inspect.ops.checks import need_broadcast_to
from onnx_inspect.ops.kernels.arithmetic import prelu
from onnx_inspect.ops.kernels.matrices import gemm
from onnx_inspect.ops.registry import built_in_kernel, kernel
from onnx_inspect.ops.traits import OLD_BROADCASTING
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import shape_text


def _from_axis(operand: Tensor, axis: int, rank: int) -> Tensor:
    """Laid out so that NumPy, which aligns the last axes, starts it at `axis`."""
    after = rank - operand.ndim - (axis + rank if axis < 0 else axis)
    if after < 0 and operand.size != 1:
        raise KernelError(f"{{1}} {shape_text(operand.shape)} cannot start at axis {axis}", Dim(1))
    return operand.reshape(operand.shape + (1,) * after)


def _binary(op: str) -> None:
    @kernel(op)
    def apply(a: Tensor, b: Tensor, *, broadcast: int, axis: int | None = None, call: Call) -> Any:
        if not broadcast and a.shape != b.shape:
            raise KernelError(
                f"{{0}} is {shape_text(a.shape)} and {{1}} is {shape_text(b.shape)}, "
                "and before opset 7 they must be alike unless broadcast=1",
                Dim(1),
                Dim(0),
            )
        if broadcast and axis is not None:
            b = _from_axis(b, axis, a.ndim)
        need_broadcast_to(b, 1, a.shape)
        newer = built_in_kernel("", op, 7)
        assert newer
        return newer.function(a, b, **({"call": call} if "call" in newer.keywords else {}))


for _op in OLD_BROADCASTING:
    _binary(_op)


@kernel("PRelu")
def old_prelu(x: Tensor, slope: Tensor) -> Tensor:
    """A vector of slopes has one for each channel."""
    return prelu(x, _from_axis(slope, 1, x.ndim) if slope.ndim == 1 < x.ndim else slope)


@kernel("Gemm")
def old_gemm(
    a: Tensor, b: Tensor, c: Tensor, *, broadcast: int, call: Call, **others: Any
) -> Tensor:
    y = gemm(a, b, c, call=call, **others)
    if not broadcast and c.shape != y.shape:
        message = f"{{2}} is {shape_text(c.shape)}, and must be {shape_text(y.shape)}"
        raise KernelError(f"{message} unless broadcast=1", Dim(2))
    return y
