"""The coarse models come from onnxruntime's own tools, which then judge the advice."""

import json
import shlex
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

import onnx_inspect
from dice import Dice
from onnx_inspect.api.matching import compare_models
from onnx_inspect.cli import main
from onnx_inspect.numerics.channels import lost_channel
from onnx_inspect.numerics.policy import (
    MODEL,
)
from oracle import parse, run_onnxruntime

FEED = {"x": Dice(1).floats(64, 16)}
FORMS = ["dynamic", "QDQ", "QOperator"]


def model_of(text, **weights):
    model = parse(text)
    tensors = (numpy_helper.from_array(np.float32(v), name) for name, v in weights.items())
    model.graph.initializer.extend(tensors)
    return model


def network(outlier=0.0, shift=0.0):
    """An outlier in a dead row of the middle layer leaves its other weights few steps."""
    dice = Dice(0)
    w1, w2, w3 = (dice.floats(16, 16) / 4 for _ in range(3))
    w1[:, 0], w2[0, 0] = 0, outlier
    text = """g (float[64,16] x) => (float[64,16] y) {
        [first] a = MatMul(x, w1)  [bias] s = Add(a, b)  [clip] r = Relu(s)
        [middle] m = MatMul(r, w2)  [last] y = MatMul(m, w3) }"""
    return model_of(text, w1=w1, w2=w2, w3=w3, b=np.full(16, shift))


def detector():
    dice = Dice(0)
    text = """g (float[64,16] x) => (float[64,6] y) {
        [place] p = MatMul(x, wp)  [unit] u = Sigmoid(p)  [pixels] boxes = Mul(u, size)
        [classify] c = MatMul(x, wc)  [score] scores = Sigmoid(c)
        [join] y = Concat<axis = 1>(boxes, scores) }"""
    return model_of(text, wp=dice.floats(16, 4) / 8, wc=dice.floats(16, 2) / 4, size=[640] * 4)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([FEED])

    def get_next(self):
        return next(self.feeds, None)


@pytest.fixture
def quantized(tmp_path):
    def quantize(model, form, keep=()):
        source, target = tmp_path / "float.onnx", tmp_path / "int8.onnx"
        onnx.save(model, source)
        if form == "dynamic":
            quantization.quantize_dynamic(source, target, nodes_to_exclude=list(keep))
        else:
            quantization.quantize_static(
                source,
                target,
                Calibration(),
                quantization.QuantFormat[form],
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QUInt8,
                nodes_to_exclude=list(keep),
            )
        return onnx.load(target)

    return quantize


def halved(model, **options):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    with warnings.catch_warnings(action="ignore"):
        return convert_float_to_float16(copy, **options)


def versus(first, second, **tolerances):
    return compare_models(onnx_inspect.open(first, FEED), second, **tolerances)


def loss(model, coarse):
    (want,), (got,) = run_onnxruntime(model, FEED), run_onnxruntime(coarse, FEED)
    return np.linalg.norm(want - got) / np.linalg.norm(want)


@pytest.mark.parametrize("form", FORMS)
def test_keeping_the_worst_layer_mends_the_model(quantized, form):
    model = network(outlier=60)
    coarse = quantized(model, form)
    for report in (versus(model, coarse), versus(coarse, model)):
        assert (report.precision, report.keep_float32) == ("integers", ("middle",))
        assert [fault.node for fault in report.faults] == ["middle"]
    assert loss(model, quantized(model, form, report.keep_float32)) < loss(model, coarse) / 5


@pytest.mark.parametrize("form", FORMS)
def test_a_sound_quantization_is_no_fault(quantized, form):
    report = versus(network(), quantized(network(), form))
    assert report.findings == ()
    assert {"first", "middle", "last"} <= {layer.node for layer in report.layers}
    assert report.layers[0].error < 0.03


@pytest.mark.parametrize("form", FORMS[1:])
def test_a_relu_that_the_quantizer_dropped_is_no_loss(quantized, form):
    model = network(shift=-1.5)
    coarse = quantized(model, form)
    assert "Relu" not in {node.op_type for node in coarse.graph.node}
    report = versus(model, coarse)
    assert (report.layers[0].error < 0.1, report.outputs[0].lost) == (True, None)


def test_a_float_node_is_not_charged_with_what_it_reads(quantized):
    text = """g (float[64,16] x) => (float[64,16] y) <int64[1] row = {3}> {
        [look] e = Gather(table, row)  [sum] y = Add(x, e) }"""
    model = model_of(text, table=Dice(0).floats(8, 16))
    assert [layer.node for layer in versus(model, quantized(model, "dynamic")).layers] == ["look"]


@pytest.mark.parametrize("form", FORMS[1:])
def test_scores_that_became_zero_beside_coordinates(quantized, form):
    model = detector()
    coarse = quantized(model, form)
    assert not run_onnxruntime(coarse, FEED)[0][:, 4:].any()
    assert loss(model, coarse) < 0.02
    report = versus(model, coarse)
    (fault,) = report.findings
    assert (fault.node, report.keep_float32) == ("join", ("join",))
    assert "2 channels of axis 1 (4 and 5) became all zero" in fault.message
    assert versus(model, coarse, rtol=0.1).faults
    assert versus(model, quantized(model, form, report.keep_float32)).findings == ()


def test_channels_that_are_small_by_chance_are_not_lost():
    dice = Dice(0)
    logits = dice.floats(4, 5000)
    assert not lost_channel(logits, logits + dice.floats(4, 5000) / 20, MODEL)
    chances = np.tile(np.float32([0.998, 0.001, 0.001]), (8, 1))
    assert not lost_channel(chances, np.round(chances * 255) / 255, MODEL)


def test_a_rare_class_that_rounds_to_zero_is_not_lost():
    rows = np.tile(np.float32([300, 200, 0.8, 0.001]), (8, 1))
    assert not lost_channel(rows, rows * np.float32([1, 1, 1, 0]), MODEL)
    assert lost_channel(rows, rows * np.float32([1, 1, 0, 0]), MODEL).channels == (2, 3)


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_float16_rounding_is_no_fault(keep_io_types):
    report = versus(network(), halved(network(), keep_io_types=keep_io_types))
    assert (report.findings, report.precision) == ((), "float16")
    assert 1e-4 < report.layers[0].error < 2e-3
    assert all(weight.retyped for weight in report.weights)


def test_the_node_that_overflows_float16_is_kept():
    text = """g (float[64,16] x) => (float[64,16] y) {
        [grow] a = Mul(x, k)  [square] s = Mul(a, a)  [root] y = Sqrt(s) }"""
    model = model_of(text, k=300)
    report = versus(model, halved(model, keep_io_types=True))
    assert (report.faults[0].node, report.keep_float32[0]) == ("square", "square")
    assert "overflows" in report.faults[0].explanation


def test_a_weight_that_the_converter_clipped_is_named():
    model = model_of("g (float[64,16] x) => (float[64,16] y) { [norm] y = Div(x, k) }", k=1e6)
    (fault,) = versus(model, halved(model, keep_io_types=True, max_finite_val=1e4)).faults
    assert "'k' differs: 1000000 against 10000" in fault.explanation
    assert "fold or rescale" in fault.advice


def test_the_command_that_the_advice_gives_mends_the_model(quantized, tmp_path, capsys):
    quantized(network(outlier=60), "QDQ")
    np.savez(tmp_path / "inputs.npz", **FEED)
    paths = [str(tmp_path / name) for name in ("float.onnx", "int8.onnx", "inputs.npz")]
    command = ["compare", *paths[:2], "--inputs", paths[2]]
    capsys.readouterr()
    assert main(command) == 1
    assert "--passes restore-precision" in " ".join(capsys.readouterr().out.split())
    main([*command, "--json"])
    advice = json.loads(capsys.readouterr().out)["findings"][0]["advice"]
    repair, mended = shlex.split(advice.partition(" OUT")[0])[2:], str(tmp_path / "mended.onnx")
    assert main([*repair, mended, *command[3:]]) == 0
    assert main(["compare", paths[0], mended, *command[3:]]) == 0
    capsys.readouterr()
    assert main([*command, "--rtol", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["layers"][0]["node"] == "middle"
