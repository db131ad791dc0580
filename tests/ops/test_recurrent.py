"""RNN, GRU, LSTM and TensorFlow's BlockLSTM."""

import numpy as np
import pytest
from scipy.special import expit

from dice import Dice
from kernel_calls import assert_fails, draw
from onnx_inspect.ops.call import Dim, Element
from oracle import assert_agrees, assert_same, run_onnxruntime, run_op, single_node

ACTIVATIONS = [
    *["Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu", "ScaledTanh"],
    *["HardSigmoid", "Elu", "Softsign", "Softplus"],
]


def random_node(op, dice):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[op]
    direction = dice.pick("forward", "reverse", "bidirectional")
    ways, (steps, batch, features, hidden) = 1 + (direction[0] == "b"), dice.ints(1, 4, 4)
    inputs = [
        dice.floats(steps, batch, features),
        dice.floats(ways, gates * hidden, features) / 3,
        dice.floats(ways, gates * hidden, hidden) / 3,
        dice.maybe(dice.floats(ways, 2 * gates * hidden) / 3),
        dice.maybe(np.int32(dice.ints(0, steps, batch))),
        dice.maybe(dice.floats(ways, batch, hidden)),
    ]
    options = {"direction": direction, "hidden_size": hidden, "outputs": 2}
    if op == "LSTM":
        inputs += map(dice.maybe, [dice.floats(ways, batch, hidden), dice.floats(ways, 3 * hidden)])
        options |= {"outputs": 3, "input_forget": dice.pick(0, 1)}
    else:
        options["clip"] = dice.maybe(0.7)
    if op == "GRU":
        options["linear_before_reset"] = dice.pick(0, 1)
    if dice.pick(False, True):
        options["activations"] = [dice.pick(*ACTIVATIONS) for _ in range(functions * ways)]
        for name in ("activation_alpha", "activation_beta"):
            options[name] = dice.rng.uniform(0.1, 1, functions * ways).tolist()
    return inputs, options


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("op", ["RNN", "GRU", "LSTM"])
def test_against_onnxruntime(op, seed):
    inputs, options = random_node(op, dice := Dice(seed))
    assert_agrees(op, *inputs, opset=dice.pick(7, 14, 22), tolerance=1e-4, **options)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("op", ["RNN", "GRU", "LSTM"])
def test_batch_first_layout(op, seed):
    inputs, options = random_node(op, Dice(seed))
    y, *states = run_onnxruntime(*single_node(op, inputs, **options))
    turned = [
        x if x is None or i not in (0, 5, 6) else x.swapaxes(0, 1) for i, x in enumerate(inputs)
    ]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_same(run_op(op, *turned, layout=1, **options), expected, 1e-4)


def test_clip_bounds_the_input_of_every_activation():
    """onnxruntime leaves the cell unclipped on its way into the last one."""
    x, w = np.full((1, 1, 1), 9.0), np.ones((1, 4, 1))
    _, h, c = run_op("LSTM", x, w, w, None, None, None, x, clip=0.5, outputs=3)
    assert c.item() == pytest.approx(expit(0.5) * (9 + np.tanh(0.5)))
    assert h.item() == pytest.approx(expit(0.5) * np.tanh(0.5))


@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_padding_after_a_sequence_is_never_read(direction):
    x, rest = draw((3, 2, 1)), [draw((1, 4, 1)), draw((1, 4, 1)), None, np.int32([3, 1])]
    clean = run_op("LSTM", x, *rest, direction=direction, outputs=3)
    x[1:, 1] = np.nan
    assert_same(run_op("LSTM", x, *rest, direction=direction, outputs=3), clean)


@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (2, 0)])
def test_empty_input(steps, batch):
    y, h = run_op("GRU", draw((steps, batch, 1)), draw((1, 3, 1)), draw((1, 3, 1)), outputs=2)
    assert (y.shape, h.shape) == ((steps, 1, batch, 1), (1, batch, 1))


@pytest.mark.parametrize(
    ("features", "rest", "options", "message", "suspect"),
    [
        (5, [], {}, "has 5 features per step, and {1} [1,4,3] takes 3", Dim(0, 2)),
        (3, [], {"direction": "bidirectional"}, "must be [2,4,3]", Dim(1, 0)),
        (3, [None, np.int32([1, 7])], {}, "(valid: 0 to 6)", Element(4, 1)),
        (3, [None, None, draw((1, 1, 1))], {}, "{5} is [1,1,1], and must be [1,2,1]", Dim(5, 1)),
        (3, [], {"activations": ["Tanh"]}, "there must be 3", None),
        (3, [], {"activations": ["Gelu"] * 3}, "'Gelu'; the choices are", None),
    ],
)
def test_failures(features, rest, options, message, suspect):
    inputs = [draw((6, 2, features)), draw((1, 4, 3)), draw((1, 4, 1)), *rest]
    assert_fails("LSTM", inputs, options, message, suspect)


def block_lstm_inputs(length):
    dice = Dice(0)
    shapes = [(4, 2, 3), (2, 2), (2, 2), (5, 8), (2,), (2,), (2,), (8,)]
    return [np.int64(length), *(dice.floats(*shape) for shape in shapes)]


@pytest.mark.parametrize("use_peephole", [0, 1])
def test_block_lstm_is_an_lstm_with_other_gate_order(use_peephole):
    _, x, cs, h, w, wci, wcf, wco, b = inputs = block_lstm_inputs(3)
    iofc = [0, 1, 6, 7, 4, 5, 2, 3]
    bias = np.concatenate([(b + np.repeat([0, 0, 0.5, 0], 2))[iofc], np.zeros(8)], dtype="f4")
    peepholes = np.concatenate([wci, wco, wcf]) * use_peephole
    w, r = w[None, :3, iofc].mT, w[None, 3:, iofc].mT
    lstm = [x, w, r, bias[None], np.int32([3, 3]), h[None], cs[None], peepholes[None]]
    y, _, last_cell = run_onnxruntime(*single_node("LSTM", lstm, hidden_size=2, outputs=3))
    options = {"forget_bias": 0.5, "cell_clip": -1.0, "use_peephole": use_peephole}
    outputs = run_op("BlockLSTM", *inputs, outputs=7, **options)
    assert_same([outputs[6], outputs[1][2]], [y[:, 0], last_cell[0]])
    assert not np.any([output[3] for output in outputs])


def test_block_lstm_clips_the_cell_and_shows_its_gates():
    inputs = block_lstm_inputs(4)
    i, cs, f, o, ci, co, h = run_op("BlockLSTM", *inputs, cell_clip=0.25, outputs=7)
    unclipped = ci * i + np.concatenate([inputs[2][None], cs[:-1]]) * f
    assert abs(unclipped).max() > 0.25
    assert_same([cs, co, h], [unclipped.clip(-0.25, 0.25), np.tanh(cs), co * o])


def test_block_lstm_failures():
    good = block_lstm_inputs(4)
    assert_fails("BlockLSTM", block_lstm_inputs(5), {}, "(valid: 0 to 4)", Element(0, 0))
    assert_fails("BlockLSTM", good[:8], {}, "takes 9 inputs", None)
    assert_fails("BlockLSTM", [*good[:8], draw(7)], {}, "must be [8]", Dim(8, 0))
    assert_fails("BlockLSTM", [*good[:8], draw(8, "f8")], {}, "{8} is float64", None)
