"""RNN, GRU and LSTM: three cells on one driver."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Required, TypedDict, Unpack

import numpy as np

from onnx_inspect.ops.call import Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import need_rank, need_shape, one_of, reserve
from onnx_inspect.ops.kernels.activations import sigmoid
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import counted, listed, shape_text

Activation = Callable[[Tensor], Tensor]
States = tuple[Tensor, ...]


# Each function, with the defaults of the alpha and the beta that it consumes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
    "Relu": (lambda x: np.maximum(x, 0), {}),
    "Tanh": (np.tanh, {}),
    "Sigmoid": (sigmoid, {}),
    "Affine": (lambda x, a, b: a * x + b, {"a": 1.0, "b": 0.0}),
    "LeakyRelu": (lambda x, a: np.where(x < 0, a * x, x), {"a": 0.01}),
    "ThresholdedRelu": (lambda x, a: np.where(x < a, 0, x), {"a": 1.0}),
    "ScaledTanh": (lambda x, a, b: a * np.tanh(b * x), {"a": 1.0, "b": 1.0}),
    "HardSigmoid": (lambda x, a, b: np.clip(a * x + b, 0, 1), {"a": 0.2, "b": 0.5}),
    "Elu": (lambda x, a: np.where(x < 0, a * np.expm1(x), x), {"a": 1.0}),
    "Softsign": (lambda x: x / (1 + np.abs(x)), {}),
    "Softplus": (lambda x: np.logaddexp(x, 0), {}),
}
_SPELLINGS = {name.lower(): name for name in _ACTIVATIONS}


class Recurrence(TypedDict, total=False):
    """The attributes that the three operators share."""

    activation_alpha: Sequence[float]
    activation_beta: Sequence[float]
    activations: Sequence[str]
    clip: float
    direction: Required[str]
    hidden_size: int
    layout: int


class Layer(NamedTuple):
    """What a cell needs of one direction. `r` is transposed: [hidden, gates * hidden]."""

    direction: int
    r: Tensor
    r_bias: Tensor
    activations: Sequence[Activation]


# From a layer, one step's X W^T + Wb and the states, to the next states.
Cell = Callable[..., States]


@kernel("RNN", since=7)
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    **options: Unpack[Recurrence],
) -> States:
    def cell(layer: Layer, fed: Tensor, h: Tensor) -> States:
        (f,) = layer.activations
        return (f(fed + h @ layer.r + layer.r_bias),)

    return _recur(cell, 1, ["Tanh"], x, w, r, b, sequence_lens, [initial_h], options)


@kernel("GRU", since=7)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    linear_before_reset: int,
    **options: Unpack[Recurrence],
) -> States:
    def cell(layer: Layer, fed: Tensor, h: Tensor) -> States:
        (f, g), n = layer.activations, h.shape[1]
        gates = f(fed[:, : 2 * n] + h @ layer.r[:, : 2 * n] + layer.r_bias[: 2 * n])
        update, reset = gates[:, :n], gates[:, n:]
        r_h, bias_h = layer.r[:, 2 * n :], layer.r_bias[2 * n :]
        kept = reset * (h @ r_h + bias_h) if linear_before_reset else (reset * h) @ r_h + bias_h
        return ((1 - update) * g(fed[:, 2 * n :] + kept) + update * h,)

    return _recur(cell, 3, ["Sigmoid", "Tanh"], x, w, r, b, sequence_lens, [initial_h], options)


@kernel("LSTM", since=7)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    p: Tensor | None = None,
    *,
    input_forget: int,
    **options: Unpack[Recurrence],
) -> States:
    def cell(layer: Layer, fed: Tensor, h: Tensor, c: Tensor) -> States:
        (f, g, squash), n = layer.activations, h.shape[1]
        sums = (fed + h @ layer.r + layer.r_bias).reshape(len(h), 4, n).swapaxes(0, 1)
        if p is None:
            enter, leave, keep = f(sums[:3])
        else:
            peepholes = p[layer.direction].reshape(3, 1, n)
            enter, keep = f(sums[::2] + peepholes[::2] * c)
        c = (1 - enter if input_forget else keep) * c + enter * g(sums[3])
        if p is not None:
            leave = f(sums[1] + peepholes[1] * c)
        return leave * squash(c), c

    if p is not None and r.ndim == 3:
        need_shape(p, 7, [len(r), 3 * r.shape[2]])
    usual = ["Sigmoid", "Tanh", "Tanh"]
    return _recur(cell, 4, usual, x, w, r, b, sequence_lens, [initial_h, initial_c], options)


def _recur(
    cell: Cell,
    gates: int,
    usual_activations: list[str],
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    initial: list[Tensor | None],
    options: Recurrence,
) -> States:
    """Y and the last states, after `cell` has run over the sequence in each direction."""
    direction, layout = options["direction"], options.get("layout", 0)
    one_of("direction", direction, "forward", "reverse", "bidirectional")
    one_of("layout", layout, 0, 1)
    for input, tensor in enumerate((x, w, r)):
        need_rank(tensor, input, 3)
    ways, hidden = 1 + (direction == "bidirectional"), options.get("hidden_size", r.shape[2])
    steps, batch, features = x.shape[layout], x.shape[1 - layout], x.shape[2]
    width = gates * hidden
    _need_weights(x, w, r, ways, width, hidden)
    b = np.zeros((ways, 2 * width), x.dtype) if b is None else b
    need_shape(b, 3, [ways, 2 * width])
    reserve([steps, batch, width], x.dtype, Dim(0))
    y = np.zeros((steps, ways, batch, hidden), x.dtype)
    last = np.zeros((len(initial), ways, batch, hidden), x.dtype)
    for k, state in enumerate(initial):
        if state is not None:
            need_shape(state, 5 + k, [batch, ways, hidden] if layout else [ways, batch, hidden])
            last[k] = state.swapaxes(0, layout)
    shortest, longest = _length_range(lengths, steps, batch)
    rows = x.swapaxes(0, layout).reshape(steps * batch, features)
    for way, activations in enumerate(_activations(usual_activations, ways, options)):
        layer = Layer(way, r[way].T, b[way, width:], activations)
        fed = (rows @ w[way].T + b[way, :width]).reshape(steps, batch, width)
        states = tuple(last[:, way])
        for t in range(longest)[:: -1 if way or direction == "reverse" else 1]:
            new = cell(layer, fed[t], *states)
            if lengths is None or t < shortest:
                y[t, way], states = new[0], new
            else:
                running = (t < lengths)[:, None]
                np.copyto(y[t, way], new[0], where=running)
                states = tuple(np.where(running, *pair) for pair in zip(new, states, strict=True))
        last[:, way] = states
    if not shortest:
        # An empty sequence has no last output. The spec is silent, and runtimes give zeros.
        last[:, :, slice(None) if lengths is None else lengths == 0] = 0
    return (y.transpose(2, 0, 1, 3), *last.swapaxes(1, 2)) if layout else (y, *last)


def _need_weights(x: Tensor, w: Tensor, r: Tensor, ways: int, width: int, hidden: int) -> None:
    if x.shape[2] != w.shape[2]:
        raise KernelError(
            f"{{0}} {shape_text(x.shape)} has {counted(x.shape[2], 'feature')} per step, and "
            f"{{1}} {shape_text(w.shape)} takes {w.shape[2]}",
            Dim(0, 2),
            Dim(1, 2),
        )
    need_shape(w, 1, [ways, width, x.shape[2]])
    need_shape(r, 2, [ways, width, hidden])


def _length_range(lengths: Tensor | None, steps: int, batch: int) -> tuple[int, int]:
    """The lengths of the shortest and the longest sequence."""
    if lengths is None:
        return steps, steps
    need_shape(lengths, 4, [batch])
    if (outside := (lengths < 0) | (lengths > steps)).any():
        at = int(np.argmax(outside))
        raise KernelError(
            f"sequence {at} has length {lengths[at]} in {{4}}, and {{0}} holds "
            f"{counted(steps, 'step')} (valid: 0 to {steps})",
            Element(4, at),
            Dim(0),
        )
    return int(lengths.min(initial=steps)), int(lengths.max(initial=0))


def _activations(usual: list[str], ways: int, options: Recurrence) -> Iterator[list[Activation]]:
    """The activation functions of each direction, with their clipping."""
    names, each = options.get("activations") or usual * ways, len(usual)
    # RNN's own default lists both directions, even when there is only one.
    if len(names) != each * ways and (each, len(names)) != (1, 2):
        raise InvalidNode(f"activations are {listed(names)}, and there must be {each * ways}")
    supply = {
        "a": iter(options.get("activation_alpha", ())),
        "b": iter(options.get("activation_beta", ())),
    }
    functions: list[Activation] = []
    for name in names:
        name = _SPELLINGS.get(name.lower(), name)
        one_of("an activation", name, *_ACTIVATIONS)
        function, defaults = _ACTIVATIONS[name]
        if defaults:
            function = partial(function, **{k: next(supply[k], v) for k, v in defaults.items()})
        functions.append(_clipped(function, options["clip"]) if "clip" in options else function)
    return (functions[way * each : (way + 1) * each] for way in range(ways))


def _clipped(function: Activation, limit: float) -> Activation:
    if not limit > 0:
        raise InvalidNode(f"clip is {limit:g}, and must be above 0")
    return lambda x: function(x.clip(-limit, limit))
