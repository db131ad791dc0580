"""TensorFlow's BlockLSTM, which tf2onnx leaves in the default domain without a schema."""

import numpy as np

from onnx_inspect.ops.call import Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import name_of, need_rank, need_shape, reserve, scalar
from onnx_inspect.ops.kernels.activations import sigmoid
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, dtype_name, is_float, is_integer
from onnx_inspect.text import counted

_INPUTS = "seq_len_max, x, cs_prev, h_prev, w, wci, wcf, wco and b"


@kernel("BlockLSTM", domain="ai.onnx.converters.tensorflow", narrow=True)
@kernel("BlockLSTM", narrow=True)
def block_lstm(
    *inputs: Tensor | None, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: int = 0
) -> tuple[Tensor, ...]:
    """Gives i, cs, f, o, ci, co and h at every step. The defaults are TensorFlow's."""
    given = [tensor for tensor in inputs if tensor is not None]
    if not len(inputs) == len(given) == 9:
        raise InvalidNode(f"BlockLSTM takes 9 inputs ({_INPUTS}), and has {len(given)}")
    _need_types(given)
    length, dtype = _checked_length(given), given[1].dtype
    wide = np.promote_types(dtype, np.float32)
    x, cs, h, w, wci, wcf, wco, b = (tensor.astype(wide, copy=False) for tensor in given[1:])
    (steps, batch, features), cells = x.shape, cs.shape[1]
    reserve([7, steps, batch, cells], wide, Dim(1))
    history = np.zeros((7, steps, batch, cells), wide)
    fed = x[:length] @ w[:features] + b
    for t in range(length):
        i, ci, f, o = (fed[t] + h @ w[features:]).reshape(batch, 4, cells).swapaxes(0, 1)
        if use_peephole:
            i, f = i + cs * wci, f + cs * wcf
        i, ci, f = sigmoid(i), np.tanh(ci), sigmoid(f + forget_bias)
        cs = ci * i + cs * f
        if cell_clip > 0:
            cs = cs.clip(-cell_clip, cell_clip)
        o, co = sigmoid(o + cs * wco if use_peephole else o), np.tanh(cs)
        h = co * o
        history[:, t] = i, cs, f, o, ci, co, h
    return tuple(history.astype(dtype, copy=False))


def _need_types(inputs: list[Tensor]) -> None:
    length, x = inputs[:2]
    if not is_integer(length.dtype):
        raise InvalidNode(f"{{0}} is {dtype_name(length.dtype)}, and must be an integer")
    if not is_float(x.dtype):
        raise InvalidNode(f"{{1}} is {dtype_name(x.dtype)}, and must be a float")
    for input, tensor in enumerate(inputs[2:], 2):
        if tensor.dtype != x.dtype:
            raise InvalidNode(
                f"{name_of(input)} is {dtype_name(tensor.dtype)}, and must have the type of "
                f"{{1}}, {dtype_name(x.dtype)}"
            )


def _checked_length(inputs: list[Tensor]) -> int:
    """The number of steps to run, once all the shapes are known to agree."""
    need_rank(inputs[1], 1, 3)
    need_rank(inputs[2], 2, 2)
    (steps, batch, features), cells = inputs[1].shape, inputs[2].shape[1]
    shapes = [*[[batch, cells]] * 2, [features + cells, 4 * cells], *[[cells]] * 3, [4 * cells]]
    for input, shape in enumerate(shapes, 2):
        need_shape(inputs[input], input, shape)
    length = int(scalar(inputs[0], 0))
    if not 0 <= length <= steps:
        raise KernelError(
            f"{{0}} is {length}, and {{1}} holds {counted(steps, 'step')} (valid: 0 to {steps})",
            Element(0, 0),
            Dim(1, 0),
        )
    return length
