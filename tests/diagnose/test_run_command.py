"""`onnx-inspect run`: its reports, its files and its exit statuses."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper

from onnx_inspect.cli import main
from oracle import assert_same, parse, run_onnxruntime
from samples import sample

LOOP = """g (int64[3] ids) => (float[3] y)
    <float[4] table = {1, 2, 3, 4}, int64 n = {3}, bool yes = {1}> {
    [bag] y = Loop(n, yes) <body = b (int64 i, bool on) => (bool go, float row) {
        go = Identity(on) id = Gather(ids, i) [lookup] row = Gather(table, id) }> }"""


@pytest.fixture
def run(tmp_path, capsys):
    """Gives the exit status and stdout or, with exit status 2, stderr."""

    def run(model, *flags):
        if isinstance(model, str | onnx.ModelProto):
            proto, model = parse(model) if isinstance(model, str) else model, tmp_path / "m.onnx"
            onnx.save(proto, model)
        status = main(["run", str(model), *map(str, flags)])
        out, err = capsys.readouterr()
        if status == 2:
            assert not out
            return status, err
        return status, json.loads(out) if "--json" in flags else out

    return run


def test_report_of_a_healthy_model(run):
    text = "g (float[batch,2] x) => (float[batch,2] y) { y = Neg(x) }"
    assert run(text, "--dim", "batch=5", "--json") == (
        0,
        {
            "format": 1,
            "findings": [],
            "steps": 1,
            "finished": True,
            "inputs": {"x": "float32[5,2]"},
            "notes": {"x": "generated: normal random numbers with deviation 1"},
            "outputs": {"y": "float32[5,2]"},
            "trials": [],
            "answers": {},
        },
    )
    assert run(text)[1].startswith("OK: ran 1 step\n")


def test_report_of_a_fault_in_a_loop(run):
    status, report = run(LOOP, "--input", "ids=[0,1,6]", "--json")
    [fault] = report["findings"]
    assert (status, report["finished"], report["outputs"]) == (1, False, {})
    assert (fault["kind"], fault["severity"], fault["node"]) == ("error", "fault", "lookup")
    assert fault["path"] == [{"node": "bag", "graph": "body", "iteration": 2}]
    assert fault["causes"][0] == "ids"
    assert fault["explanation"].startswith("the 6 is element [2] of the input ids")


@pytest.mark.parametrize(
    ("body", "node", "path"),
    [
        ("[late] y = Neg(a) a = Neg(x)", "late", []),
        ("[use] y = Add(x, ghost)", "use", []),
        ("[one] y = Neg(x) [two] y = Abs(x)", "two", []),
        ("[p] a = Add(x, y) [q] y = Neg(a)", "p", []),
        ("a = Cast<to=7>(x) [sum] y = Add(x, a)", "sum", []),
        (
            """[pick] y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) },
                else_branch = e () => (float[2] b) { [idle] b = Add(x, c) }>""",
            "idle",
            [{"node": "pick", "graph": "else_branch", "iteration": None}],
        ),
    ],
)
def test_an_invalid_model_is_one_fault(run, body, node, path):
    status, report = run(f"g (float[2] x, bool c) => (float[2] y) {{ {body} }}", "--json")
    found = [(f["kind"], f["node"], f["path"]) for f in report["findings"]]
    assert (status, found) == (1, [("invalid", node, path)])


def test_a_warning_is_no_failure(run):
    status, text = run(sample("training_dropout"))
    assert status == 0
    assert "warning: suspicious at Dropout" in text


def test_the_verdict_comes_first_and_the_source_is_shown(run):
    model = parse("g (float[1] x) => (float[1] y) { [root] y = Sqrt(x) }")
    trace = 'File "net.py", line 12, in forward\n    return x.sqrt()'
    helper.set_metadata_props(model.graph.node[0], {"pkg.torch.onnx.stack_trace": trace})
    status, text = run(model, "--input", "x=[-1]")
    assert status == 1
    assert text.startswith("FAULT: 1 fault found\n\nnon-finite at Sqrt root\n")
    assert "  Source: net.py:12 `return x.sqrt()`\n" in text


def test_saved_outputs_are_onnxruntimes(run, tmp_path):
    model, inputs, saved = sample("control_flow"), tmp_path / "in.npz", tmp_path / "out.npz"
    run(model, "--save-all", inputs)
    feed = {info.name: np.load(inputs)[info.name] for info in onnx.load(model).graph.input}
    np.savez(inputs, **feed)
    assert run(model, "--inputs", inputs, "--save-outputs", saved)[0] == 0
    assert_same(list(np.load(saved).values()), run_onnxruntime(model, feed))
    before = inputs.read_bytes()
    assert run(model, "--inputs", inputs, "--save-outputs", inputs)[0] == 2
    assert inputs.read_bytes() == before


def test_a_run_that_fails_saves_no_outputs(run, tmp_path):
    assert run(sample("index_past_table"), "--save-outputs", tmp_path / "out.npz")[0] == 1
    assert not (tmp_path / "out.npz").exists()


def test_the_seed_decides_the_values(run, tmp_path):
    def output(seed):
        text = "g (float[4] x) => (float[4] y) { y = Neg(x) }"
        run(text, "--seed", seed, "--save-outputs", tmp_path / "out.npz")
        return np.load(tmp_path / "out.npz")["y"].tolist()

    assert output(1) == output(1) != output(2)


def test_the_sweep_says_which_sizes_work(run):
    text = """g (float[batch,seq] x) => (float[batch] y) <int64 i = {2}> {
        [third] y = Gather<axis=1>(x, i) }"""
    assert run(text)[0] == 0
    status, said = run(text, "--sweep")
    rows = [" ".join(line.split()) for line in said.splitlines()]
    assert status == 1
    assert "seq works at 3, 8; fails at 1, 2" in rows
    assert "several at once fails at seq=1 batch=1" in rows
    trial = {"changes": {"seq": 1}, "works": False, "skipped": None}
    fault = {"kind": "error", "node": "third"}
    assert trial | {"fault": fault} in run(text, "--sweep", "--json")[1]["trials"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--input", "idz=[1,2,3]"], "no input 'idz'. The model takes ids: int64[3]"),
        (["--input", "ids=[[1,2,3]]"], "has rank 2"),
        (["--input", "ids=[1,2,2.5]"], "2.5"),
        (["--inputs", "missing.npz"], "missing.npz"),
        (["--dim", "batch=2"], "no input has the dimension 'batch'"),
        (["--shape", "ids"], "NAME:SHAPE"),
        (["--memory", "plenty"], "not a memory size"),
        (["--max-iterations", "2"], "bag"),
        (["--carry", "y=ids"], "--carry needs --runs or --chunks"),
    ],
)
def test_a_job_that_cannot_be_done(run, flags, words):
    status, said = run(LOOP, *flags, "--json")
    assert status == 2
    assert words in said
