"""onnxruntime judges the results, and its own tools make the coarse models."""

import json
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

import onnx_inspect
from dice import Dice
from onnx_inspect import InspectError
from onnx_inspect.cli import main
from onnx_inspect.model.export import to_proto
from oracle import parse, run_onnxruntime
from terminal import opened

X = {"x": Dice(1).floats(8, 32)}
NORM = """g (float[8,32] x) => (float[8,32] y) {
    [up] u = MatMul(x, w1)  [square] s = Mul(u, u)  [mean] m = ReduceMean<axes = [1]>(s)
    [root] r = Sqrt(m)  [divide] n = Div(u, r)  [down] y = MatMul(n, w2) }"""


def model_of(text, scale=1.0, **weights):
    model, dice = parse(text, 17), Dice(0)
    drawn = {name: dice.floats(32, 32) / 6 for name in ("w1", "w2", "w3")}
    drawn["w1"] *= scale
    weights = {name: value for name, value in drawn.items() if name in text} | weights
    tensors = (numpy_helper.from_array(np.float32(v), name) for name, v in weights.items())
    model.graph.initializer.extend(tensors)
    return model


def repaired(model, feed=X, name="to-float16", **options):
    session = onnx_inspect.open(model, feed)
    report = onnx_inspect.apply_passes(session, name, **options)
    result = to_proto(session.revision)
    onnx.checker.check_model(result, full_check=True)
    return result, report


def kept(report):
    return [list(region.nodes) for region in report.end.check.tradeoff.regions]


def types_of(model):
    return {tensor.name: tensor.data_type for tensor in model.graph.initializer}


def assert_close(model, result, feed=X, share=0.01):
    """In onnxruntime, and in our executor, which does not hide an overflow."""
    want = run_onnxruntime(model, feed)
    ours = onnx_inspect.open(result, feed).outputs().values()
    for got in (run_onnxruntime(result, feed), ours):
        for a, b in zip(got, want, strict=True):
            np.testing.assert_allclose(a, b, rtol=0, atol=share * np.abs(b).max())


def test_squares_that_overflow_stay_with_casts_only_at_their_border():
    model = model_of(NORM, scale=1000)
    result, report = repaired(model)
    assert kept(report) == [["square", "mean", "root"]]
    assert set(types_of(result).values()) == {TensorProto.FLOAT16}
    casts = [node.input[0] for node in result.graph.node if node.op_type == "Cast"]
    assert casts == ["x", "u", "r", "y_float16"]
    assert report.findings == ()
    assert_close(model, result)


def test_there_is_a_margin_for_larger_inputs():
    model = model_of(NORM, scale=50)
    assert onnx_inspect.open(model, X).value("s").max() < 65504
    assert_close(model, repaired(model)[0], {"x": X["x"] * 4})


def test_an_epsilon_still_guards_a_row_of_zeros():
    text = NORM.replace("[root] r = Sqrt(m)", "e = Add(m, eps)  r = Sqrt(e)  i = Reciprocal(r)")
    model = model_of(text.replace("Div(u, r)", "Mul(u, i)"), eps=1e-12)
    rows = np.float32([0, 1e-4, 1, 1, 1, 1, 1, 1])[:, None]
    assert_close(model, repaired(model)[0], {"x": X["x"] * rows}, 0.02)


@pytest.mark.parametrize(
    ("guard", "weights"),
    [
        ("d = Add(m, eps)", {"eps": np.full(32, 1e-12)}),
        ("e = Mul(eps, eps)  d = Add(m, e)", {"eps": 1e-6}),
        ("k = Shape(m)  e = ConstantOfShape<value = float[1] {1e-12}>(k)  d = Add(m, e)", {}),
        ("a = Max(m, eps)  b = Add(m, eps)  d = Mul(a, b)", {"eps": 1e-8}),
        ("a = Add(m, eps)  d = Add(a, m)", {"eps": 1e-12}),
    ],
)
def test_an_epsilon_guards_in_whatever_form(guard, weights):
    text = NORM.replace("[root] r = Sqrt(m)", f"{guard}  r = Sqrt(d)")
    model, feed = model_of(text, **weights), {"x": X["x"] * (np.arange(8) > 0)[:, None]}
    result, _ = repaired(model)
    assert set(types_of(result).values()) >= {TensorProto.FLOAT16}
    assert_close(model, result, feed)


def test_a_running_total_holds_for_more_iterations_than_were_seen():
    text = """g (float[8,32] x, int64 n) => (float[8,32] y) { a = MatMul(x, w1)
        y = Loop(n, "", a) <body = b (int64 i, bool c, float[8,32] s) => (bool d, float[8,32] t) {
            d = Identity(c)  u = Tanh(a)  t = Add(s, u) }> }"""
    model = model_of(text)
    assert_close(model, repaired(model, X | {"n": np.array(3)})[0], X | {"n": np.array(600)})


@pytest.mark.parametrize("lowest", [-3.4e38, -65504])
@pytest.mark.parametrize("clamp", ["Identity(t)", "Clip(t, lowest)"])
def test_a_mask_that_the_inputs_left_idle_still_works(lowest, clamp):
    text = """g (float[8,32] x, float[8,1] hide) => (float[8,32] y) {
        s = MatMul(x, w1)  m = Mul(hide, lowest)  t = Add(s, m)  c = CLAMP
        p = Softmax(c)  y = MatMul(p, w2) }"""
    model = model_of(text.replace("CLAMP", clamp), lowest=lowest)
    result, _ = repaired(model, X | {"hide": np.zeros((8, 1), np.float32)})
    assert_close(model, result, X | {"hide": np.eye(8, 1, dtype=np.float32)})


def test_positions_stay_exact_beyond_those_that_were_seen():
    text = """g (float[8,32] x, int64[8,1] at) => (float[8,32] y) {
        p = Cast<to = 1>(at)  a = Mul(p, speed)  c = Cos(a)  h = MatMul(x, w1)  y = Mul(h, c) }"""
    model, near = model_of(text, speed=np.linspace(0.5, 1, 32)), np.arange(8)[:, None] % 2
    assert_close(model, repaired(model, X | {"at": near})[0], X | {"at": near + 5001})


def test_a_cancellation_that_no_range_shows_is_found_by_its_effect():
    text = """g (float[8,32] x) => (float[8,32] y) {
        a = MatMul(x, w1)  [lift] b = Add(a, k)  [drop] c = Sub(b, k)  y = MatMul(c, w2) }"""
    model = model_of(text, k=2000)
    result, report = repaired(model)
    assert kept(report) == [["lift", "drop"]]
    points = report.end.check.tradeoff.points
    assert (points[0].is_within, points[-1].is_within) == (False, True)
    assert_close(model, result)


def test_bodies_and_functions_are_converted():
    text = """g (float[8,32] x, bool flag) => (float[8,32] y) {
        n = Constant<value = int64 {3}>()
        h = Loop<body = b (int64 i, bool go, float[8,32] s) => (bool on, float[8,32] t) {
            on = Identity(go)  p = MatMul(s, w1)  t = Tanh(p) }>(n, "", x)
        y = If<then_branch = a () => (float[8,32] l) { l = local.Layer(h, w2) },
               else_branch = c () => (float[8,32] r) { r = MatMul(h, w3) }>(flag) }"""
    model = model_of(text)
    layer = '<domain: "local", opset_import: ["": 17]> Layer (a, w) => (b) { b = MatMul(a, w) }'
    model.functions.append(onnx.parser.parse_function(layer))
    model.opset_import.add(domain="local", version=1)
    result, _ = repaired(model, X | {"flag": np.array(True)})
    assert set(types_of(result).values()) == {TensorProto.FLOAT16}
    for flag in (True, False):
        assert_close(model, result, X | {"flag": np.array(flag)})


def test_every_sample_of_the_data_counts(tmp_path):
    model, large = model_of(NORM), {"x": X["x"] * 1000}
    np.savez(tmp_path / "a.npz", **X)
    np.savez(tmp_path / "b.npz", **large)
    session = onnx_inspect.open(model, data=tmp_path)
    onnx_inspect.apply_passes(session, "to-float16")
    assert_close(model, to_proto(session.revision), large)


def test_generated_inputs_are_owned_up_to():
    (warning,) = repaired(model_of(NORM), None)[1].findings
    assert "only with generated values of 'x'" in warning.message


def test_a_tolerance_that_cannot_be_met_writes_nothing(tmp_path, capsys):
    onnx.save(model_of(NORM), source := tmp_path / "model.onnx")
    command = ["rewrite", str(source), "--passes", "to-float16", "-o", str(tmp_path / "out.onnx")]
    assert main([*command, "--rtol", "1e-7"]) == 2
    assert "found nothing smaller within the tolerance" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [source]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([X])

    def get_next(self):
        return next(self.feeds, None)


def network():
    """An outlier in a dead row of the middle layer leaves its other weights few steps."""
    dice = Dice(0)
    w1, w2 = dice.floats(32, 32) / 6, dice.floats(32, 32) / 6
    w1[:, 0], w2[0, 0] = 0, 60
    text = """g (float[8,32] x) => (float[8,32] y) { [first] a = MatMul(x, w1)  [clip] r = Relu(a)
        [middle] m = Gemm(r, w2)  [last] y = MatMul(m, w3) }"""
    return model_of(text, w1=w1, w2=w2)


def quantized(folder, form):
    source, target = folder / "float.onnx", folder / "int8.onnx"
    onnx.save(network(), source)
    unsigned = {"weight_type": quantization.QuantType.QUInt8}
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, **unsigned)
    else:
        unsigned["activation_type"] = quantization.QuantType.QUInt8
        layout = quantization.QuantFormat[form]
        quantization.quantize_static(source, target, Calibration(), layout, **unsigned)
    return target, source


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_only_the_layer_that_loses_is_put_back(tmp_path, form):
    coarse, reference = quantized(tmp_path, form)
    result, report = repaired(coarse, X, "restore-precision", reference=reference, rtol=0.04)
    # This quantizer drops the Relu, and leaves the result under the name of its operand.
    assert kept(report) == [["clip", "middle"] if form == "QOperator" else ["middle"]]
    floats = [t.name for t in result.graph.initializer if t.data_type == 1 and len(t.dims) == 2]
    assert floats == ["w2"]
    assert_close(network(), result, share=0.04)


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_a_float16_model_gets_a_whole_region_back(tmp_path, keep_io_types):
    onnx.save(model := model_of(NORM, scale=1000), reference := tmp_path / "float.onnx")
    with warnings.catch_warnings(action="ignore"):
        half = convert_float_to_float16(onnx.load(reference), keep_io_types=keep_io_types)
    onnx.save(half, tmp_path / "half.onnx")
    session = onnx_inspect.open(half, X)
    report = onnx_inspect.apply_passes(session, "sort-nodes,restore-precision", reference=reference)
    assert kept(report) == [["square", "mean", "root"]]
    (want,) = run_onnxruntime(model, X)
    np.testing.assert_allclose(session.outputs()["y"], want, atol=0.01 * np.abs(want).max())


def test_a_coarse_step_behind_a_node_that_was_left_in_float(tmp_path):
    text = """g (float[8,32] x) => (float[8,32] y) { [bend] t = Tanh(x)  STEP
        [fold] a = Abs(READ)  [last] y = MatMul(a, WEIGHT) }"""

    def filled(step, read, weight):
        return text.replace("STEP", step).replace("READ", read).replace("WEIGHT", weight)

    steps = np.rint(Dice(0).floats(32, 32) * 20).astype(np.int8)
    onnx.save(model := model_of(filled("", "t", "w"), w=steps / 2), path := tmp_path / "a.onnx")
    step = "q = QuantizeLinear(t, s, z)  r = DequantizeLinear(q, s, z)  d = DequantizeLinear(i, s)"
    coarse = model_of(filled(step, "r", "d"), s=0.5)
    coarse.graph.initializer.extend(map(numpy_helper.from_array, (steps, np.int8(0)), "iz"))
    result, report = repaired(coarse, X, "restore-precision", reference=path)
    assert kept(report) == [["bend", "fold"]]
    assert_close(model, result, share=1 / 32)


def test_a_reference_that_cannot_help_is_refused(tmp_path):
    coarse, reference = quantized(tmp_path, "dynamic")
    onnx.save(model_of(NORM), unrelated := tmp_path / "unrelated.onnx")
    refusals = {
        "give --reference": (coarse, None),
        "no lower precision": (reference, coarse),
        "nothing smaller than the reference": (coarse, unrelated),
    }
    for message, (model, other) in refusals.items():
        with pytest.raises(InspectError, match=message):
            repaired(model, X, "restore-precision", reference=other)
    with pytest.raises(InspectError, match="only the pass restore-precision"):
        repaired(coarse, X, "simplify", reference=reference)


def test_a_recipe_holds_the_reference_and_the_tolerance(tmp_path):
    coarse, reference = quantized(tmp_path, "dynamic")
    np.savez(inputs := tmp_path / "inputs.npz", **X)
    recipe, first, second = (tmp_path / name for name in ("recipe.json", "a.onnx", "b.onnx"))

    def rewrite(*options):
        return main(list(map(str, ["rewrite", coarse, "--inputs", inputs, *options])))

    repair = ["--passes", "restore-precision", "--reference", reference, "--rtol", 0.04]
    assert rewrite(*repair, "--save-recipe", recipe, "-o", first) == 0
    step = {"pass": "restore-precision", "rtol": 0.04, "reference": "float.onnx"}
    assert json.loads(recipe.read_text())["steps"] == [step]
    assert rewrite("--recipe", recipe, "-o", second) == 0
    assert first.read_bytes() == second.read_bytes()
    assert rewrite(*repair, "-o", reference) == 2


async def test_the_fix_of_a_comparison_on_the_screen(tmp_path):
    coarse, reference = quantized(tmp_path, "dynamic")
    async with opened(coarse, X) as terminal:
        await terminal.answer("X", "Another", str(reference), "")
        await terminal.press("f")
        assert terminal.session.history.done[0].title == "restore-precision"
        assert not onnx_inspect.compare_models(terminal.session, reference).faults


def test_a_search_that_runs_out_of_steps_keeps_what_it_has_found(tmp_path, monkeypatch):
    monkeypatch.setattr("onnx_inspect.rewrite.precision.search._MOST_RUNS", 1)
    coarse, reference = quantized(tmp_path, "dynamic")
    _, report = repaired(coarse, X, "restore-precision", reference=reference)
    assert kept(report) == [["middle", "last"]]


def test_a_lone_cheap_node_is_not_said_to_be_of_another_type():
    session = onnx_inspect.open(parse("g (float[4] x) => (float[4] y) { y = Add(x, x) }"))
    with pytest.raises(onnx_inspect.InspectError, match="none would gain more than its Casts cost"):
        onnx_inspect.apply_passes(session, "to-float16")


def overflowing(folder):
    onnx.save(model_of(NORM, scale=1000), reference := folder / "float.onnx")
    with warnings.catch_warnings(action="ignore"):
        half = convert_float_to_float16(onnx.load(reference), keep_io_types=True)
    session = onnx_inspect.open(half, X)
    onnx_inspect.apply_passes(session, "sort-nodes")
    onnx.save(to_proto(session.revision), folder / "half.onnx")
    return folder / "half.onnx", reference


def test_an_overflow_in_a_run_names_its_repair(tmp_path, capsys):
    assert main(["run", str(overflowing(tmp_path)[0])]) == 1
    assert "--passes restore-precision --reference FLOAT.onnx" in " ".join(
        capsys.readouterr().out.split()
    )


async def test_the_fix_of_an_overflow_asks_for_the_original_and_a_tolerance(tmp_path):
    half, reference = overflowing(tmp_path)
    async with opened(half, X) as terminal:
        await terminal.press("c", "f", *str(reference), "down", *"0.03", "enter")
        (step,) = terminal.session.history.done
        assert step.action.aim.tolerance.rtol == 0.03
        assert not onnx_inspect.compare_models(terminal.session, reference).faults
