"""A reproduction is small, and shows the same fault when it is opened again."""

import json
import shlex

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnx_inspect
from onnx_inspect.api.diagnosing import diagnose
from onnx_inspect.api.reducing import reduce
from onnx_inspect.cli import main
from oracle import parse, run_onnxruntime
from samples import sample


def first_fault(model, inputs=None):
    fault = diagnose(onnx_inspect.open(model, inputs)).faults[0]
    return fault.kind, fault.node


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("baked_length", 1),
        ("index_past_table", 1),
        ("nan_in_norm", 1),
        ("float16_overflow", 1),
        ("integer_overflow", 1),
        ("short_delay", 2),
        ("mixed_types", 1),
        ("unsorted", 2),
        ("repeated_name", 2),
        ("unknown_operator", 1),
    ],
)
def test_the_fault_of_a_sample_stays(name, nodes, tmp_path):
    report = reduce(onnx_inspect.open(sample(name)), tmp_path)
    model = tmp_path / "model.onnx"
    assert report.nodes == len(onnx.load(model).graph.node) == nodes
    for inputs in ("inputs.npz", "test_data_set_0"):
        assert first_fault(model, tmp_path / inputs) == first_fault(sample(name))


def test_onnxruntime_shows_the_reduced_nan(tmp_path):
    reduce(onnx_inspect.open(sample("nan_in_norm")), tmp_path)
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    [result] = run_onnxruntime(tmp_path / "model.onnx", dict(np.load(tmp_path / "inputs.npz")))
    assert np.isnan(result).any()


def test_a_node_comes_out_of_its_loop_with_the_values_of_its_iteration(tmp_path):
    model = parse("""g (float[1] x) => (y) <int64 n = {9}, float one = {1}> {
        last, y = Loop(n, , x) <body = b (i, on, v) => (go, w, r) {
            go = Identity(on) w = Sub(v, one) [root] r = Sqrt(w) }> }""")
    [fault] = reduce(onnx_inspect.open(model, {"x": [3.5]}), tmp_path).findings
    assert (fault.node, fault.path) == ("root", ())
    assert np.load(tmp_path / "inputs.npz")["w"].tolist() == [-0.5]


def test_large_weights_are_cropped_around_the_fault(tmp_path):
    model = parse("g (float[2,500] x) => (y) { [dense] y = MatMul(x, w) }")
    weight = np.ones((500, 600), np.float32)
    weight[400, 17] = np.nan
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    reduce(onnx_inspect.open(model), tmp_path)
    assert (tmp_path / "model.onnx").stat().st_size < weight.nbytes / 10
    assert first_fault(tmp_path / "model.onnx", tmp_path / "inputs.npz") == ("non-finite", "dense")


def test_a_fault_that_only_the_sweep_finds(tmp_path):
    model = parse("g (float[n] x) => (y) <int64 i = {2}> { a = Neg(x) [third] y = Gather(a, i) }")
    assert reduce(onnx_inspect.open(model), tmp_path, sweep=True).nodes == 1
    assert first_fault(tmp_path / "model.onnx", tmp_path / "inputs.npz") == ("error", "third")


@pytest.mark.parametrize("name", ["optimizer_fault", "runtime_mismatch", "runtime_refusal"])
def test_a_fault_of_compare_shows_under_the_command_that_is_printed(name, tmp_path, capsys):
    def faults(*args):
        main([*map(str, args), "--json"])
        found = json.loads(capsys.readouterr().out)["findings"]
        return [(f["kind"], f["node"]) for f in found if f["severity"] == "fault"]

    model = onnx.load(sample(name))
    needed, output = len(model.graph.node), model.graph.output[0]
    model.graph.node.append(helper.make_node("Neg", [output.name], ["later"]))
    output.name = "later"
    onnx.save(model, path := tmp_path / "padded.onnx")
    if not (original := faults("compare", path)):
        pytest.skip("this onnxruntime does not have the fault")
    assert main(["reduce", str(path), "-o", str(tmp_path / "a folder")]) == 0
    _, *again = shlex.split(capsys.readouterr().out.partition("See it with: ")[2])
    assert again[0] == "compare"
    assert faults(*again)[0] == original[0]
    assert len(onnx.load(again[1]).graph.node) <= needed


def test_the_json_report(tmp_path, capsys):
    assert main(["reduce", str(sample("nan_in_norm")), "-o", str(tmp_path), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [finding["kind"] for finding in report.pop("findings")] == ["non-finite"]
    assert report == {
        "format": 1,
        "folder": str(tmp_path),
        "nodes": 1,
        "original_nodes": len(onnx.load(sample("nan_in_norm")).graph.node),
        "shown_by": "run",
    }


def test_without_a_fault_nothing_is_written(tmp_path, capsys):
    assert main(["reduce", str(sample("control_flow")), "-o", str(tmp_path / "out")]) == 2
    assert "no fault to reduce" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_source_is_never_written_over(tmp_path):
    (model := tmp_path / "model.onnx").write_bytes(before := sample("nan_in_norm").read_bytes())
    assert main(["reduce", str(model), "-o", str(tmp_path)]) == 2
    assert model.read_bytes() == before
