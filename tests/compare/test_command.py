"""`onnx-inspect compare`, as people and scripts read it."""

import json

import onnxruntime as ort
import pytest

from onnx_inspect.cli import main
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


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--provider", "cuda"], "onnxruntime-gpu"),
        (["--provider", "abacus"], "no provider 'abacus', only cpu"),
        (["--provider-option", "use_tf32"], "KEY=VALUE"),
        (["--runtime-python", "no/such/python"], "cannot start no/such/python"),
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
