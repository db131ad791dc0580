"""Fused matrix products and convolutions, against onnxruntime."""

import itertools

import numpy as np
import pytest

import onnx_inspect as oi
from dice import Dice
from fused_nodes import assert_defined, fused_model
from onnx_inspect.run.execute import execute
from onnx_inspect.run.store import Store
from oracle import parse
from rewriting import assert_same_results, rewritten

dice = Dice(0)


@pytest.mark.parametrize("flags", list(itertools.product((0, 1), repeat=4)))
def test_matmul_with_each_transpose(flags):
    def stored(x, transposed, batch_inside):
        x = x.swapaxes(-1, -2) if transposed else x
        return (x.transpose(2, 0, 1, 3) if batch_inside else x).copy()

    a, b = (
        stored(dice.floats(2, 3, 4, 5), *flags[::2]),
        stored(dice.floats(2, 3, 5, 6), *flags[1::2]),
    )
    attributes = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags, strict=True))
    assert_defined("FusedMatMul", a, b, alpha=0.25, opsets=(11,), **attributes)


def test_a_vector_is_not_transposed():
    assert_defined("FusedMatMul", dice.floats(5), dice.floats(2, 3, 5), transA=1, transB=1)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", {}),
        ("Tanh", {}),
        ("Softplus", {}),
        ("LeakyRelu", {"activation_alpha": 0.3}),
        ("HardSigmoid", {"activation_alpha": 0.3, "activation_beta": 0.4}),
        ("Selu", {"activation_alpha": 1.2, "activation_gamma": 0.7}),
    ],
)
def test_gemm(activation, parameters):
    a, b, c = dice.floats(4, 4), dice.floats(3, 4), dice.maybe(dice.floats(3))
    gemm = {"transA": dice.pick(0, 1), "transB": 1, "alpha": 0.5, "beta": 2.0}
    assert_defined("FusedGemm", a, b, c, activation=activation, **gemm, **parameters)


@pytest.mark.parametrize(
    "activation",
    [
        {},
        {"activation": "Relu"},
        {"activation": "Sigmoid"},
        {"activation": "LeakyRelu", "activation_params": [0.2]},
        {"activation": "Clip", "activation_params": [-0.5, 2.0]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ],
)
def test_convolution(activation):
    x, w = dice.floats(2, 4, 5, 5), dice.floats(6, 2, 3, 3)
    window = {"group": 2, "pads": [1, 1, 1, 1], "strides": [2, 1], "opsets": (11, 21)}
    assert_defined("FusedConv", x, w, **window, **activation)
    assert_defined(
        "FusedConv", x, w, dice.floats(6), dice.floats(2, 6, 3, 5), **window, **activation
    )


def test_a_body_does_not_spend_a_value_that_a_later_node_reads(monkeypatch):
    model = parse("""<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
        g (float[16, 16] x) => (float[16, 16] y) {
            a = Relu(x)
            b = com.microsoft.FusedMatMul<alpha = 2.0>(a, x)
            y = Add(a, b)
        }""")
    monkeypatch.setattr(Store, "_recompute", lambda *_: pytest.fail("a value was computed twice"))
    assert execute(oi.open(model, {"x": np.ones((16, 16), np.float32)}).job)["y"].min() == 33


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        (
            "FusedGemm",
            [dice.floats(2, 40), dice.floats(3, 40)],
            {"transB": 1, "activation": "Relu"},
        ),
        ("FusedMatMul", [dice.floats(2, 40), dice.floats(3, 40)], {"transB": 1}),
        (
            "MatMulNBits",
            [dice.floats(2, 40), np.zeros((3, 3, 8), np.uint8), dice.floats(3, 3)],
            {"K": 40, "N": 3, "block_size": 16},
        ),
    ],
)
def test_the_weight_fixes_the_width_of_a_generated_input(op, inputs, attributes):
    model, _ = fused_model(op, inputs, stored=(1, 2), **attributes)
    assert oi.open(model).inputs["x0"].shape[-1] == 40


def test_lowering_reaches_into_the_functions_that_hold_a_fused_node():
    imports = 'opset_import: ["" : 17, "com.microsoft" : 1, "own" : 1]'
    model = parse(f"""<ir_version: 10, {imports}>
        g (float[n, 4] x) => (float[n, 4] y) {{ h = own.Outer(x)  y = own.Plain(h) }}
        <domain: "own", {imports}> Outer (a) => (b) {{ b = own.Inner<k = 0.5>(a) }}
        <domain: "own", {imports}>
        Inner <k> (a) => (b) {{ b = com.microsoft.QuickGelu<alpha: float = @k>(a) }}
        <domain: "own", opset_import: ["" : 17]> Plain (a) => (b) {{ b = Neg(a) }}""")
    lowered = rewritten("lower-fused", model)
    assert [node.op_type for node in lowered.graph.node if node.domain] == ["Plain"]
    assert [function.name for function in lowered.functions] == ["Plain"]
    assert_same_results(model, lowered, {"x": dice.floats(3, 4)})
