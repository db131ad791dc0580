"""Healthy models from both of PyTorch's exporters raise no alarm, and show PyTorch's parameters."""

import json

import pytest

from onnx_inspect.cli import main
from terminal import opened


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("architecture", ["conv", "transformer", "lstm"])
def test_a_healthy_export(architecture, exporter, with_torch, tmp_path, monkeypatch, capsys):
    with_torch("torch_architectures.py", architecture, exporter, tmp_path)
    monkeypatch.chdir(tmp_path)

    def healthy(command):
        status = main([*command.split(), "--json"])
        report = json.loads(capsys.readouterr().out)
        assert status == 0, report["findings"]
        return report

    run = healthy("run model.onnx --sweep")
    assert run["findings"] == []
    assert sum(trial["works"] for trial in run["trials"]) > 1

    compared = healthy("compare model.onnx")
    assert compared["findings"] == []
    assert {node["status"] for node in compared["nodes"]} <= {"equal", "rounding"}

    (step,) = healthy("rewrite model.onnx -o small.onnx")["steps"]
    assert step["check"] is None or step["check"]["verdict"] in ("equal", "within rounding")

    for model in ("model.onnx", "small.onnx"):
        saved = healthy(f"compare {model} --inputs inputs.npz --expected expected.npz")["expected"]
        agreeing = {array["value"] for array in saved if array["status"] == "agrees"}
        assert agreeing > set(run["outputs"])


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
async def test_the_parameters_are_those_that_pytorch_counts(exporter, with_torch, tmp_path):
    with_torch("torch_parameters.py", exporter, tmp_path)
    async with opened(tmp_path / "model.onnx") as terminal:
        architecture = terminal.state.graph_index.main.architecture
        count = architecture.parameters.count(architecture.root.nodes)
    assert count == int((tmp_path / "count").read_text())
