"""Layers that hand a state of fixed size from one call to the next."""

import math

import numpy as np

from onnx_inspect.ops.call import Call, Dim, InvalidNode, KernelError
from onnx_inspect.ops.checks import name_of, need_rank, need_shape, one_of, reserve
from onnx_inspect.ops.kernels.attention import merge_heads, split_heads
from onnx_inspect.ops.kernels.convolve import convolve
from onnx_inspect.ops.kernels.sliding import slide
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import shape_text


@kernel("CausalConvWithState", since=27)
def causal_conv_with_state(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    past_state: Tensor | None = None,
    *,
    activation: str,
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    one_of("activation", activation, "none", "silu", "swish")
    if dilation < 1:
        raise InvalidNode(f"dilation is {dilation}, and must be at least 1")
    need_rank(x, 0, 3)
    need_rank(w, 1, 3)
    batch, channels, length = x.shape
    need_shape(w, 1, [channels, 1, max(w.shape[2], 1)])
    if b is not None:
        need_shape(b, 2, [channels])
    state_shape = (batch, channels, (w.shape[2] - 1) * dilation)
    if past_state is None:
        reserve(state_shape, x.dtype, Dim(1, 2))
        past_state = np.zeros(state_shape, x.dtype)
    need_shape(past_state, 3, state_shape)
    history = np.concatenate([past_state, x], 2)
    window = slide(history.shape[2:], w.shape[2:], {"dilations": [dilation]}, least=0)
    z = convolve(history, w, b, window, channels)
    return z if activation == "none" else z / (1 + np.exp(-z)), history[:, :, length:].copy()


@kernel("LinearAttention", since=27, narrow=True)
def linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past_state: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    call: Call,
    q_num_heads: int,
    kv_num_heads: int,
    scale: float,
    update_rule: str,
    chunk_size: int,  # A hint that does not change results.
    v_num_heads: int = 0,
) -> tuple[Tensor, ...]:
    one_of("update_rule", update_rule, "linear", "gated", "delta", "gated_delta")
    for name, given, word in (("decay", decay, "gated"), ("beta", beta, "delta")):
        if (given is None) == (word in update_rule):
            verb = "needs the" if given is None else "takes no"
            raise InvalidNode(f"update_rule {update_rule} {verb} input {name}")
    wide = np.promote_types(query.dtype, np.float32)
    q, k, v = _heads(query, key, value, q_num_heads, kv_num_heads, v_num_heads)
    q, k, v = q.astype(wide), k.astype(wide), v.astype(wide)
    (batch, heads, steps, key_size), value_size = k.shape, v.shape[3]
    q = q.reshape(batch, heads, q.shape[1] // heads, steps, key_size)
    shape = (batch, heads, key_size, value_size)
    kept = steps if call.wants(2) else 0
    reserve([kept + 1, *shape], wide, Dim(1), Dim(2))
    state = np.zeros(shape, wide)
    if past_state is not None:
        need_shape(past_state, 3, shape)
        state[...] = past_state
    if decay is not None:
        _need_gate(decay, 4, query, heads, heads * key_size)
        decay = np.exp(split_heads(decay, 4, heads, "the head count").astype(wide))
    if beta is not None:
        _need_gate(beta, 5, query, heads, 1)
        beta = beta.astype(wide)
    y = np.empty((*q.shape[:-1], value_size), wide)
    states = np.empty(
        (batch, kept, *shape[1:]), (query if past_state is None else past_state).dtype
    )
    for t in range(steps):
        update = v[:, :, t, None]
        if decay is not None:
            state *= decay[:, :, t, :, None]
        if beta is not None:
            update = beta[:, t, :, None, None] * (update - k[:, :, t, None] @ state)
        state += k[:, :, t, :, None] * update
        y[:, :, :, t] = q[:, :, :, t] @ state
        if kept:
            states[:, t] = state
    y *= scale or 1 / math.sqrt(key_size)
    output = merge_heads(y.reshape(batch, heads * q.shape[2], steps, value_size))
    return output, state.astype(states.dtype), states


def _heads(
    query: Tensor, key: Tensor, value: Tensor, q_heads: int, k_heads: int, v_heads: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Q, K and V by head, with a key head for each value head."""
    for input, tensor in enumerate((query, key, value)):
        need_rank(tensor, input, 3)
        need_shape(tensor, input, [*query.shape[:2], max(tensor.shape[2], 1)])
    q = split_heads(query, 0, q_heads, "q_num_heads")
    k = split_heads(key, 1, k_heads, "kv_num_heads")
    v = split_heads(value, 2, v_heads or k_heads, "v_num_heads" if v_heads else "kv_num_heads")
    need_shape(key, 1, [*query.shape[:2], k_heads * q.shape[3]])
    if v_heads and q_heads != k_heads:
        raise InvalidNode(f"with v_num_heads, q_num_heads {q_heads} must equal kv_num_heads")
    if (v_heads or q_heads) % k_heads:
        name = "v_num_heads" if v_heads else "q_num_heads"
        raise InvalidNode(f"{name} {v_heads or q_heads} is no multiple of kv_num_heads {k_heads}")
    copies = v.shape[1] // k_heads
    return q.repeat(copies, 1), k.repeat(copies, 1), v


def _need_gate(gate: Tensor, input: int, query: Tensor, *widths: int) -> None:
    shapes = [(*query.shape[:2], width) for width in widths]
    if gate.shape not in shapes:
        raise KernelError(
            f"{name_of(input)} is {shape_text(gate.shape)}, and must be "
            f"{' or '.join(map(shape_text, shapes))}",
            Dim(input),
        )
