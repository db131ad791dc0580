"""`onnx-inspect compare`, as people and scripts read it."""

import json

import onnx
import onnxruntime as ort
import pytest

from onnx_inspect.cli import main
from oracle import parse
from samples import sample

MODEL = str(sample("transformer_block"))


def test_a_clean_report_fits_a_screen_and_says_what_was_not_checked(capsys):
    assert main(["compare", MODEL]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("OK")
    assert "the source framework was not checked" in lines[0]
    assert len(lines) <= 24


def test_json_has_the_placement_and_each_node(capsys):
    assert main(["compare", MODEL, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    ran = [node for node in report["nodes"] if node["provider"]]
    assert report["runtime"] == ort.__version__
    assert report["placement"] == {"CPUExecutionProvider": len(ran)}
    assert all(node["seconds"] >= 0 for node in ran)
    assert {"absolute", "relative", "cosine", "worst"} <= ran[0]["introduced"].keys()


def first_line(tmp_path, capsys, node):
    head = '<ir_version: 10, opset_import: ["" : 18, "private" : 1]>'
    model = parse(f"{head} g (float[2] x) => (float[2] y) {{ a = Neg(x)  [odd] y = {node} }}")
    onnx.save(model, tmp_path / "model.onnx")
    status = main(["compare", str(tmp_path / "model.onnx")])
    return status, capsys.readouterr().out.splitlines()[0]


def test_an_operator_that_nothing_executes_leaves_it_unchecked(tmp_path, capsys):
    status, line = first_line(tmp_path, capsys, "private.Mystery(a)")
    assert status == 3
    assert line.startswith("UNCHECKED: no output was compared, since nothing can execute Mystery")


def test_the_first_line_counts_the_unchecked_nodes(tmp_path, capsys):
    status, line = first_line(tmp_path, capsys, "RandomUniformLike(a)")
    assert status == 0
    assert "at 1 node, with 1 node unchecked" in line


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--provider", "cuda"], "onnxruntime-gpu"),
        (["--provider", "abacus"], "no provider 'abacus', only cpu"),
        (["--provider-option", "use_tf32"], "KEY=VALUE"),
        (["--runtime-python", "no/such/python"], "cannot start no/such/python"),
        (["--provider-library", "no/such.so"], "no/such.so is no file"),
        (["--provider-library", MODEL], "cannot load a provider from"),
        (["--timeout", "0"], "positive number"),
    ],
)
def test_a_job_that_cannot_be_done(capsys, flags, words):
    if "cuda" in flags and "CUDAExecutionProvider" in ort.get_available_providers():
        pytest.skip("this onnxruntime has CUDA")
    assert main(["compare", MODEL, *flags]) == 2
    printed = capsys.readouterr()
    assert not printed.out
    assert words in printed.err
