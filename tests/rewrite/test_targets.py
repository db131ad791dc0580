"""Fitting a model to onnxruntime, or to the opset and the operators of a file."""

import json

import numpy as np
import onnx
import pytest

import onnx_inspect
from onnx_inspect import InspectError
from onnx_inspect.analysis.compare.messages import runtime_finding
from onnx_inspect.cli import main
from onnx_inspect.model.build import make_node
from onnx_inspect.model.export import to_proto
from onnx_inspect.runtime.worker import RuntimeFailure
from oracle import assert_same, parse, run_onnxruntime
from rewriting import assert_same_results

BLOCK = """g (float[n,4] x) => (float[n,4] y) <float[4] s = {1,2,3,4}> {
    [norm] a = LayerNormalization(x, s) [act] b = HardSwish(a) [last] y = Relu(b) }"""
NORM = ["ReduceMean", "Sub", "Mul", "Add", "Sqrt", "Div"]
WHERE = "g (bool[n] c, bool[n] a, bool[n] b) => (bool[n] y) { [pick] y = Where(c, a, b) }"


@pytest.fixture
def target(tmp_path):
    def write(content):
        path = tmp_path / "a,b.json"
        path.write_text(json.dumps(content))
        return path

    return write


def fitted(model, target):
    session = onnx_inspect.open(model)
    report = onnx_inspect.apply_passes(session, [f"target={target}"])
    assert (report.findings, report.unchecked) == ((), None)
    assert not onnx_inspect.info(session, target=target).findings
    return to_proto(session.revision)


@pytest.mark.parametrize("opset", [{}, {"opset": 11}, {"opset": 21}])
@pytest.mark.parametrize("others", [["HardSigmoid", "Relu"], ["Clip"], ["Max", "Min"]])
def test_only_listed_operators_remain(target, opset, others):
    (model := parse(BLOCK)).opset_import.add(domain="ai.onnx.ml", version=3)
    result = fitted(model, target({"operators": NORM + others} | opset))
    assert {node.op_type for node in result.graph.node} <= {*NORM, *others}
    assert [entry.version for entry in result.opset_import] == [opset.get("opset", 18)]
    assert_same_results(parse(BLOCK), result)


@pytest.mark.parametrize(
    ("node", "operators"),
    [
        ("Sum(x, x, x)", "Add"),
        ("Mean(x, w)", "Add Div"),
        ("LeakyRelu<alpha=0.3>(x)", "PRelu"),
        ("LeakyRelu<alpha=0.3>(x)", "Relu Mul Add"),
        ("Sigmoid(x)", "Exp Mul Add Div"),
        ("Reciprocal(x)", "Div"),
        ("Gemm<alpha=2.0, beta=3.0, transA=1>(x, w, v)", "MatMul Transpose Mul Add"),
        ("MatMul(x, w)", "Gemm"),
        ("BatchNormalization(x, v, v, v, v)", "Sub Mul Add"),
        ("Flatten<axis=0>(x)", "Reshape"),
        ("Softmax(x)", "ReduceMax ReduceSum Sub Exp Div"),
    ],
)
def test_an_operator_is_said_with_others(target, node, operators):
    model = parse(f"""g (float[2,2] x, float[2,2] w) => (float[?,?] y) <float[2] v = {{2,3}}> {{
        y = {node} }}""")
    assert_same_results(model, fitted(model, target({"operators": operators.split()})))


def test_info_lists_what_does_not_fit_and_rewrite_what_cannot(target, tmp_path, capsys):
    onnx.save(parse(BLOCK), source := tmp_path / "in.onnx")
    path = str(target({"opset": 13, "operators": NORM}))
    assert main(["info", str(source), "--target", path, "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["valid"], report["fits"]) == (True, False)
    assert [finding["node"] for finding in report["findings"]] == [None, "norm", "act", "last"]
    assert main(["rewrite", str(source), "--target", path, "-o", str(tmp_path / "out.onnx")]) == 2
    said = capsys.readouterr().err
    assert ("norm" in said, "act (" in said, "last (" in said) == (False, True, True)
    assert not (tmp_path / "out.onnx").exists()


def test_a_recipe_holds_its_target(target, tmp_path):
    path, session = (
        target({"opset": 13, "operators": [*NORM, "Clip"]}),
        onnx_inspect.open(parse(BLOCK)),
    )
    onnx_inspect.apply_passes(session, [f"target={path}"])
    onnx_inspect.save_recipe(session, tmp_path / "recipe.json")
    path.unlink()
    again = onnx_inspect.open(parse(BLOCK))
    assert not onnx_inspect.replay_recipe(again, tmp_path / "recipe.json").findings
    assert to_proto(again.revision) == to_proto(session.revision)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({}, "needs an opset, operators or both"),
        ({"ops": []}, 'cannot have "ops"'),
        ({"opset": True}, "whole number"),
        ({"operators": "Conv"}, "list of names"),
        ({"operators": ["conv"]}, 'write "Conv"'),
    ],
)
def test_a_malformed_target_is_refused(target, content, message):
    with pytest.raises(InspectError, match=message):
        onnx_inspect.info(onnx_inspect.open(parse(BLOCK)), target=target(content))


def test_cpu_casts_where_no_value_can_change():
    text = """g (bool[3] c, bool[3] a, int16[3] x) => (bool[3] y, int16[3] z) {
        n = Not(a) y = Where(c, a, n) z = Relu(x) }"""
    c, a, x = (
        np.array([True, False, False]),
        np.array([True, True, False]),
        np.int16([-9, 0, 32767]),
    )
    model = parse(text, onnx.defs.onnx_opset_version())
    model.ir_version = onnx.IR_VERSION
    results = run_onnxruntime(fitted(model, "cpu"), {"c": c, "a": a, "x": x})
    assert_same(results, [np.where(c, a, ~a), np.maximum(x, 0)])


def test_cpu_never_rounds_to_fit():
    text = "g (double[1,1,4] x, double[1,1,1] w) => (double[1,1,4] y) { [conv] y = Conv(x, w) }"
    session = onnx_inspect.open(parse(text))
    if not (faults := onnx_inspect.compare(session).faults):
        pytest.skip("this onnxruntime has a float64 Conv")
    assert faults[0].fix is None
    with pytest.raises(InspectError, match=r"conv \(.*no kernel for Conv on float64"):
        onnx_inspect.apply_passes(session, "target=cpu")


def test_the_fix_of_a_missing_kernel_mends_it():
    session = onnx_inspect.open(parse(WHERE))
    if not (faults := onnx_inspect.compare(session).faults):
        pytest.skip("this onnxruntime has a Where for booleans")
    assert "--target cpu" in faults[0].details[-1]
    assert [f.node for f in onnx_inspect.info(session, target="cpu").faults] == ["pick"]
    onnx_inspect.apply_passes(session, faults[0].fix)
    assert not onnx_inspect.compare(session).findings


def test_a_missing_integer_convolution_says_how_to_quantize():
    failure = RuntimeFailure("refuses", "Could not find an implementation for ConvInteger(10) node")
    finding = runtime_finding(failure, make_node("ConvInteger", ["x", "w"], ["y"]))
    assert "weight_type=QuantType.QUInt8" in finding.advice
    assert finding.fix is None
