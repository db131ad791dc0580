import json

import onnx
import pytest

from onnx_inspect.cli import main
from oracle import parse
from rewriting import assert_same_results
from samples import sample

NET = "g (float[9] x) => (float[9] y) { a = Identity(x)  [size] b = Abs(a)  y = Neg(b) }"
RULES = """
from onnx_inspect.rewrite.engine.rule import rule

@rule("drop-abs", "Abs", summary="Wrongly drop Abs.")
def drop_abs(node, at):
    print("noise")
    return at.replace(node, node.inputs[0])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(NET), "in.onnx")
    (tmp_path / "mine.py").write_text(RULES)


def rewrite(capsys, *args):
    status = main(["rewrite", *map(str, args)])
    printed = capsys.readouterr()
    return status, json.loads(printed.out) if "--json" in args else printed.out + printed.err


def ops(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def test_simplify_is_the_default(capsys):
    status, text = rewrite(capsys, "in.onnx", "-o", "out.onnx")
    assert (status, ops("out.onnx")) == (0, ["Abs", "Neg"])
    assert text.splitlines() == [
        "OK: 3 to 2 nodes",
        "simplify: 1 match; equal (on 11 sets of inputs)",
        "Wrote out.onnx",
    ]


@pytest.mark.parametrize("name", ["conv_net", "transformer_block", "control_flow"])
def test_healthy_samples_keep_their_results(capsys, name):
    status, report = rewrite(capsys, sample(name), "-o", "out.onnx", "--json")
    assert (status, report["findings"], report["written"]) == (0, [], ["out.onnx"])
    assert_same_results(onnx.load(sample(name)), onnx.load("out.onnx"))


def test_a_wrong_pass_is_a_mismatch_and_is_written_only_by_force(capsys, tmp_path):
    args = ("in.onnx", "-o", "out.onnx", "--rules", "mine.py", "--passes", "simplify,drop-abs")
    status, report = rewrite(capsys, *args, "--json")
    assert (status, report["written"]) == (1, [])
    assert [(f["kind"], f["node"]) for f in report["findings"]] == [("mismatch", "size")]
    assert [step["check"]["verdict"] for step in report["steps"]] == ["equal", "different"]
    assert not (tmp_path / "out.onnx").exists()
    assert rewrite(capsys, *args, "--force")[0] == 1
    assert ops("out.onnx") == ["Neg"]
    status, text = rewrite(capsys, *args, "--no-check")
    assert (status, "unchecked" in text) == (0, True)


def test_the_list_has_ones_own_passes(capsys):
    _, report = rewrite(capsys, "in.onnx", "--list", "--rules", "mine.py", "--json")
    counts = {info["name"]: info["matches"] for info in report["passes"]}
    assert (counts["remove-identity"], counts["drop-abs"]) == (1, 1)
    assert "convert-opset=OPSET" in rewrite(capsys, "in.onnx", "--list")[1]


def test_the_matches_of_a_named_pass_are_shown(capsys):
    args = ("in.onnx", "--list", "--passes", "remove-identity")
    assert rewrite(capsys, *args)[1].splitlines() == [
        "OK: 1 match",
        "remove-identity at Identity#0",
        "  - a = Identity(x)",
        "  + b = Abs(x)",
    ]
    (info,) = rewrite(capsys, *args, "--json")[1]["passes"]
    assert info["changes"] == [
        {"node": "Identity#0", "before": ["a = Identity(x)"], "after": ["b = Abs(x)"]}
    ]


def test_a_saved_recipe_is_replayed_over_the_source(capsys):
    rewrite(capsys, "in.onnx", "-o", "out.onnx", "--save-recipe", "steps.json")
    assert rewrite(capsys, "in.onnx", "-o", "in.onnx", "--recipe", "steps.json")[0] == 0
    assert onnx.load("in.onnx") == onnx.load("out.onnx")
    _, text = rewrite(capsys, "in.onnx", "-o", "out.onnx", "--recipe", "steps.json")
    assert "step 1 (simplify) no longer matches" in text


def test_a_fault_that_the_passes_leave_is_reported(capsys):
    status, report = rewrite(
        capsys, sample("repeated_name"), "-o", "out.onnx", "--passes", "sort-nodes", "--json"
    )
    assert (status, report["findings"][0]["fix"]) == (1, "unique-names")
    assert rewrite(capsys, "out.onnx", "-o", "out.onnx", "--passes", "unique-names")[0] == 0


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "-o OUT"),
        (["-o", "out.onnx", "--passes", "simplfy"], "did you mean simplify?"),
        (["-o", "out.onnx", "--passes", ","], "no pass is named"),
        (["-o", "out.onnx", "--passes", "simplify", "--recipe", "r.json"], "not both"),
        (["-o", "out.onnx", "--recipe", "r.json"], "cannot read r.json"),
        (["-o", "out.onnx", "--rules", "none.py"], "cannot load none.py"),
        (["-o", "out.onnx", "--save-recipe", "in.onnx"], "is the model itself"),
        (["-o", "out.onnx", "--save-recipe", "out.onnx"], "both the recipe and the new model"),
    ],
)
def test_wrong_usage_writes_nothing(capsys, tmp_path, args, message):
    status, text = rewrite(capsys, "in.onnx", *args)
    assert (status, message in text) == (2, True)
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("args", [["-o", "x.json"], ["-o", "out.onnx", "--save-recipe", "x.json"]])
def test_the_inputs_are_never_written_over(capsys, tmp_path, args):
    inputs = json.dumps({"x": list(range(9))})
    (tmp_path / "x.json").write_text(inputs)
    status, text = rewrite(capsys, "in.onnx", "--inputs", "x.json", *args)
    assert (tmp_path / "x.json").read_text() == inputs
    assert (status, "is what this run reads" in text) == (2, True)


def test_a_model_that_could_not_be_checked_is_written_and_said_to_be(capsys):
    status, text = rewrite(capsys, "in.onnx", "-o", "out.onnx", "--no-check")
    assert (status, ops("out.onnx")) == (0, ["Abs", "Neg"])
    assert text.startswith("UNCHECKED: simplify was not checked")


@pytest.mark.parametrize(
    ("effect", "status", "start"),
    [
        ("repairs", 2, "never declined size: no"),
        ("lowers", 2, "declined"),
        ("keeps", 0, "DECLINED"),
    ],
)
def test_a_pass_that_declines_never_says_ok(capsys, tmp_path, effect, status, start):
    (tmp_path / "never.py").write_text(
        "import onnx_inspect as oi\n"
        f"@oi.rule('never', 'Abs', effect='{effect}')\n"
        "def never(node, at): raise oi.Declined('no')\n"
    )
    found, text = rewrite(capsys, "in.onnx", "-o", "o.onnx", "--rules=never.py", "--passes=never")
    assert (found, (tmp_path / "o.onnx").exists()) == (status, not status)
    assert start in text.splitlines()[0]
