import base64
import io
import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnx_inspect
from dice import Dice
from onnx_inspect.api.matching import check_expected
from onnx_inspect.cli import main
from onnx_inspect.errors import InspectError
from oracle import parse

X = Dice(0).floats(2, 3, 4, 5)
NET = """g (float[2,3,4,5] x) => (float[2,3] y) <int64[2] axes = {2, 3}> {
    ["/stem/Exp"] a = Exp(x)  ["/body/body.0/Neg"] n = Neg(a)  ["/body/body.0/Sin"] b = Sin(n)
    ["/body/body.1/Tanh"] c = Tanh(b)  ["/head/ReduceMean"] y = ReduceMean<keepdims = 0>(c, axes)
}"""
NAMINGS = {
    "name": ["a", "b", "c", "y"],
    "module": ["stem", "body.0", "body.1", "head"],
    "wrapped": ["net.stem", "net.body.0", "net.body.1", "net.head"],
    "value": ["arr_0", "arr_1", "arr_2", "arr_3"],
}
NODES = ["/stem/Exp", "/body/body.0/Sin", "/body/body.1/Tanh", "/head/ReduceMean"]


def framework(naming="name", wrong=None):
    """What the stages give in float64. The `wrong` one is off by a hundredth."""
    stages = [np.exp, lambda a: np.sin(-a), np.tanh, lambda c: c.mean((2, 3))]
    value, saved = X.astype(np.float64), {}
    for number, (name, stage) in enumerate(zip(NAMINGS[naming], stages, strict=True)):
        saved[name] = value = stage(value) * (1.01 if number == wrong else 1)
    return dict(reversed(saved.items()))


def check(saved, model=NET, inputs=None, **tolerances):
    model = parse(model) if isinstance(model, str) else model
    session = onnx_inspect.open(model, {"x": X} if inputs is None else inputs)
    return check_expected(session, saved, **tolerances)


def statuses(report):
    return {array.name: array.status for array in report.arrays}


@pytest.mark.parametrize("naming", NAMINGS)
def test_right_values_agree(naming):
    report = check(framework(naming))
    assert report.findings == ()
    assert [(array.node, array.status) for array in report.arrays] == [(n, "agrees") for n in NODES]
    assert {array.matched_by for array in report.arrays} == {naming.replace("wrapped", "module")}


@pytest.mark.parametrize("wrong", range(4))
@pytest.mark.parametrize("naming", NAMINGS)
def test_the_earliest_difference_is_the_fault(naming, wrong):
    assert [fault.node for fault in check(framework(naming, wrong)).faults] == [NODES[wrong]]


def test_the_suspects_lie_after_what_agrees():
    assert check(framework(wrong=1)).faults[0].causes == ("/body/body.0/Neg", NODES[1])


@pytest.mark.parametrize("naming", NAMINGS)
def test_channels_may_be_last(naming):
    def nhwc(saved):
        return {n: v.transpose(0, 2, 3, 1) if v.ndim == 4 else v for n, v in saved.items()}

    report = check(nhwc(framework(naming)))
    assert (report.findings, report.arrays[0].layout) == ((), "saved with channels last")
    assert [fault.node for fault in check(nhwc(framework(naming, 2))).faults] == [NODES[2]]


def test_channels_may_be_first():
    model = "g (float[2,3,4,5] x) => (float[2,3,4,5] y) { y = Exp(x) }"
    (array,) = check({"out": np.exp(X).transpose(0, 3, 1, 2)}, model).arrays
    assert (array.status, array.layout) == ("agrees", "saved with channels first")


def test_an_output_that_fits_both_ways_but_agrees_only_moved_is_a_warning():
    cube = Dice(0).floats(1, 3, 3, 3)
    model = "g (float[1,3,3,3] x) => (float[1,3,3,3] y) { y = Exp(x) }"
    (warning,) = check({"y": np.exp(cube).transpose(0, 2, 3, 1)}, model, {"x": cube}).findings
    assert "missing Transpose" in warning.message


def test_an_output_that_is_nothing_like_its_array_is_found_by_shape():
    report = check({"logits": Dice(1).floats(2, 3) * 9})
    assert (report.faults[0].node, report.arrays[0].matched_by) == (NODES[3], "shape")


def test_outputs_that_are_all_wrong_are_taken_in_order():
    model = "g (float[2,3,4,5] x) => (float[] y, float[] z) { z = Exp(x)  y = Sin(x) }"
    report = check({"arr_0": X - 9, "arr_1": X - 99}, model)
    assert {array.name: array.value for array in report.having("differs")} == {
        "arr_0": "y",
        "arr_1": "z",
    }


def test_labels_under_another_name_stand_for_the_output():
    model = "g (float[2,3,4,5] x) => (int64[] y) { y = ArgMax<keepdims = 0>(x) }"
    assert statuses(check({"labels": X.argmax(0)}, model)) == {"labels": "agrees"}
    assert statuses(check({"labels": X.argmin(0)}, model)) == {"labels": "differs"}


def test_an_export_with_a_node_too_many_is_not_called_right():
    model = "g (float[2,3,4,5] x) => (float[] y) { a = Exp(x)  y = Softmax(a) }"
    assert "against an output ('y')" in check({"logits": np.exp(X)}, model).unchecked
    for name in ("(model)", "(model)[0]", "(model)[logits]", "arr_0", "predict", "output"):
        assert [f.op for f in check({name: np.exp(X)}, model).faults] == ["Softmax"]


TWO = "g (float[2,3,4,5] x) => (float[] e, float[] s) { e = Exp(x)  s = Sin(x) }"


@pytest.mark.parametrize("names", [("arr_0", "arr_1"), ("(model)[0]", "(model)[1]")])
def test_results_stand_for_the_outputs_in_their_order_and_shape(names):
    def faults(*arrays):
        return check(dict(zip(names, arrays, strict=True)), TWO).faults

    assert not faults(np.exp(X), np.sin(X))
    assert faults(np.sin(X), np.exp(X))
    assert faults(np.exp(X), np.sin(X)[None])
    assert faults(np.exp(X), np.moveaxis(np.sin(X), 1, -1))


def test_a_result_that_names_its_output_needs_no_order():
    assert not check({"(model)[s]": np.sin(X), "(model)[e]": np.exp(X)}, TWO).findings


def test_an_output_behind_a_saved_value_is_said_to_be_unchecked():
    model = TWO.replace("s = Sin(x)", "a = Sin(x)  s = Neg(a)")
    assert "('s')" in check({"e": np.exp(X), "scores": np.sin(X)}, model).unchecked


@pytest.mark.parametrize("name", ["y", "arr_0", "hidden"])
def test_padded_positions_are_left_out_and_real_ones_count(name):
    model = "g (float[2,3,4,5] x, int64[2,3] attention_mask) => (float[] y) { y = Exp(x) }"
    inputs = {"x": X, "attention_mask": np.array([[1, 1, 1], [1, 0, 0]])}
    saved = np.exp(X)
    saved[1, 1:] = 0
    report = check({name: saved}, model, inputs)
    assert (report.findings, report.unchecked) == ((), None)
    assert report.arrays[0].without_padding
    saved[1, 0, 0, 0] *= 1.01
    assert check({name: saved}, model, inputs).faults


@pytest.mark.parametrize(
    ("other", "nodes"),
    [
        ("float[2,5] x, float[5,4] w", "p = MatMul(x, w)  y = Tanh(p)"),  # Four classes.
        ("float[2,2] x, float[2,2] w", "p = Mul(x, w)  y = Tanh(p)"),  # A decoder's two tokens.
    ],
)
def test_an_axis_that_only_looks_like_the_masks_has_no_padding(other, nodes):
    model = f"g (int64[2,4] attention_mask, {other}) => (float[] y) {{ {nodes} }}"
    is_product = "MatMul" in nodes
    x, w = (Dice(1).floats(*s) for s in ([(2, 5), (5, 4)] if is_product else [(2, 2)] * 2))
    inputs = {"x": x, "w": w, "attention_mask": np.array([[1, 1, 1, 0]] * 2)}
    saved = np.tanh(x @ w if is_product else x * w)
    assert not check({"y": saved}, model, inputs).faults
    saved[:, -1] += 1
    assert check({"y": saved}, model, inputs).faults


ML = '<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 3]>\n'


@pytest.mark.parametrize("name", ["y", "arr_0", "probabilities"])
def test_an_array_of_probabilities_stands_for_a_zipmap(name):
    model = f"""{ML} g (float[5,3] x) => (seq(map(int64, float)) y) {{
        p = Softmax(x)  y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 8, 9]>(p) }}"""
    x = Dice(1).floats(5, 3)
    saved = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    report = check({name: saved}, model, {"x": x})
    assert (report.findings, report.unchecked) == ((), None)
    assert check({name: saved[:, ::-1]}, model, {"x": x}).faults


def test_rows_that_a_scaler_tips_over_a_threshold():
    x = np.float32([[0.1], [0.7], [0.7], [2.3]])
    on_threshold = float((x[1, 0] - np.float32(0.3)) * np.float32(1.7))
    model = f"""{ML} g (float[4,1] x) => (float[4,1] y) {{
        [scaler] s = ai.onnx.ml.Scaler<offset = [0.3], scale = [1.7]>(x)
        y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, nodes_treeids = [0, 0, 0],
            nodes_nodeids = [0, 1, 2], nodes_featureids = [0, 0, 0],
            nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [{on_threshold}, 0.0, 0.0],
            nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0],
            target_nodeids = [1, 2], target_ids = [0, 0], target_weights = [10.0, 11.0]>(s) }}"""
    assert not check({"arr_0": [10.0, 10, 10, 11]}, model, {"x": x}).findings
    (tipped,) = check({"arr_0": [10.0, 11, 11, 11]}, model, {"x": x}).faults
    assert "2 of 4 rows differ" in tipped.message
    assert tipped.causes == ("scaler",)
    (wrong,) = check({"arr_0": [11.0, 10, 10, 11]}, model, {"x": x}).faults
    assert "threshold" not in wrong.explanation


def test_a_run_that_fails_is_checked_as_far_as_it_got():
    model = "g (float[2,3,4,5] x) => (float[] y) <int64 i = {9}> { a = Exp(x)  y = Gather(a, i) }"
    assert statuses(check({"a": np.exp(X), "y": X}, model)) == {"a": "agrees", "y": "unmatched"}


def test_a_wrong_shape_or_a_nan_differs():
    assert "float32[2,3] against float64[3,2]" in check({"y": np.ones((3, 2))}).faults[0].message
    saved = framework()
    saved["y"][0, 0] = np.nan
    assert check(saved).faults[0].node == NODES[3]


def test_a_saved_input_that_differs_blames_no_node():
    (fault,) = check({"x": X + 1, "y": framework(wrong=0)["y"]}).faults
    assert (fault.node, fault.causes) == (None, ("x",))


def test_an_array_that_matches_nothing_is_a_warning():
    report = check(framework() | {"mask": np.ones((2, 3)), "loss": np.array([0.1, 0.2, 0.7])})
    assert [array.name for array in report.having("unmatched")] == ["mask", "loss"]
    assert [finding.severity for finding in report.findings] == ["warning"]


@pytest.mark.parametrize("with_later_values", [True, False])
def test_a_conv_that_a_batch_norm_was_folded_into_is_no_fault(with_later_values):
    model = parse("""g (float[2,3,4,5] x) => (float[2,3,4,5] y) {
        ["/first/Neg"] n = Neg(x)  ["/conv/Conv"] c = Conv(n, "onnx::Conv_7")  y = Relu(c) }""")
    weight = np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1) * 1.2
    model.graph.initializer.append(numpy_helper.from_array(weight, "onnx::Conv_7"))
    saved = {"first": -X, "conv": -X * 1.1} | ({"norm": -X * 1.2} if with_later_values else {})
    report = check(saved, model)
    assert (report.faults, statuses(report)["conv"]) == ((), "unmatched")


def test_dynamo_s_metadata_gives_module_paths():
    model = parse(NET)
    for node, path in zip(model.graph.node, ["stem", "mid", "mid", "act", "head"], strict=True):
        node.name = f"node_{node.op_type}"
        scopes = str(["", path, node.op_type.lower()])
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    (fault,) = check({"stem": np.exp(X), "mid": Dice(1).floats(*X.shape)}, model).faults
    assert fault.node == "node_Sin"


def test_a_value_in_a_loop_is_matched_to_its_iteration():
    model = """g (float[2,3,4,5] x) => (float[2,3,4,5] y) <int64 n = {3}> {
        y = Loop(n, , x) <body = body (int64 i, bool c, float[] v) => (bool d, float[] w) {
            d = Identity(c)  [twice] w = Add(v, v) }> }"""
    assert statuses(check({"w": X * 4}, model)) == {"w": "agrees"}
    (fault,) = check({"w": X * 4.01}, model).faults
    assert (fault.node, fault.path[0].iteration) == ("twice", 1)


def test_random_values_go_unchecked():
    model = """g (float[2,3,4,5] x) => (float[2,3,4,5] y) {
        a = Exp(x)  r = RandomNormalLike(x)  y = Add(a, r) }"""
    report = check({"a": np.exp(X), "y": X}, model)
    assert (report.faults, statuses(report)) == ((), {"a": "agrees", "y": "random"})


def test_small_channels_of_an_output_are_judged_alone():
    rows = np.abs(Dice(0).floats(8, 3)) * np.float32([640, 640, 1])
    model = "g (float[8,3] x) => (float[8,3] y) <float[3] k = {1, 1, 0}> { y = Mul(x, k) }"
    (fault,) = check({"y": rows}, model, {"x": rows}, rtol=0.01).faults
    assert "became all zero" in fault.message


def test_labels_text_and_sequences():
    model = """g (float[2,3,4,5] x, string[2] s) => (int64[] i, string[2] t, seq(float[]) q) {
        i = ArgMax<keepdims = 0>(x)  t = Identity(s)  [pack] q = SequenceConstruct(x, x) }"""
    inputs = {"x": X, "s": np.array(["a", "é"])}
    saved = {"i": X.argmax(0).astype(np.int32), "t": ["a", "é"], "q[0]": X, "q[1]": X}
    assert statuses(check(saved, model, inputs)) == dict.fromkeys("itq", "agrees")
    wrong = {"i": X.argmin(0), "t": ["a", "e"], "q": [X, -X]}
    assert statuses(check(wrong, model, inputs)) == dict.fromkeys("itq", "differs")


def test_tolerances_and_narrow_types():
    assert check(framework(wrong=3), rtol=0.02).findings == ()
    assert check(framework(), atol=0).faults
    assert check({name: v.astype(np.float16) for name, v in framework().items()}).findings == ()
    assert "TF32" in check({"y": framework()["y"] * 1.0005}).faults[0].advice


@pytest.mark.parametrize(
    ("saved", "inputs", "words"),
    [
        ({}, None, "are empty"),
        ([X], None, "a dict by name, or a path, not list"),
        ({"loss": np.zeros(7)}, None, "no saved array .* its outputs are 'y'"),
        ({"y": [[1, 2], [3]]}, None, "is not an array"),
        (framework(), {}, "cannot be checked on generated inputs"),
    ],
)
def test_what_cannot_be_checked_is_refused(saved, inputs, words):
    with pytest.raises(InspectError, match=words):
        check(saved, inputs=inputs)


def write(folder, form, y):
    """The output in each form that --inputs takes."""
    path = folder / form
    match form:
        case "named.npz":
            np.savez(path, y=y)
        case "unnamed.npz":
            np.savez_compressed(path, y)
        case "alone.npy":
            np.save(path, y)
        case "plain.json":
            path.write_text(json.dumps({"y": y.tolist()}), "utf-8-sig")
        case "polygraphy.json":
            np.save(buffer := io.BytesIO(), y)
            text = base64.b64encode(buffer.getvalue()).decode()
            array = {"array": text, "polygraphy_class": "ndarray"}
            outputs = {"y": {"values": array, "polygraphy_class": "LazyArray"}}
            results = [["runner", [{"outputs": outputs, "polygraphy_class": "IterationResult"}]]]
            path.write_text(json.dumps({"lst": results, "polygraphy_class": "RunResults"}))
        case "test_data_set_0":
            path.mkdir(exist_ok=True)
            onnx.save_tensor(numpy_helper.from_array(y), path / "output_0.pb")
    return path


@pytest.mark.parametrize(
    "form",
    ["named.npz", "unnamed.npz", "alone.npy", "plain.json", "polygraphy.json", "test_data_set_0"],
)
def test_every_file_form(tmp_path, form):
    assert statuses(check(write(tmp_path, form, framework()["y"]))) == {"y": "agrees"}
    assert statuses(check(write(tmp_path, form, framework(wrong=3)["y"]))) == {"y": "differs"}


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(NET), "model.onnx")
    np.savez("inputs.npz", x=X)
    np.savez("right.npz", **framework("module"))
    np.savez("wrong.npz", **framework("module", 2))

    def compare(*flags):
        status = main(["compare", "model.onnx", "--inputs", "inputs.npz", *flags])
        return status, capsys.readouterr().out

    status, text = compare()
    assert (status, "source framework was not checked" in text) == (0, True)
    status, text = compare("--expected", "right.npz")
    assert (status, "not checked" in text, "4 agreeing" in text) == (0, False, True)
    status, text = compare("--expected", "wrong.npz", "--json")
    report = json.loads(text)
    assert (status, report["findings"][0]["node"]) == (1, NODES[2])
    assert [array["status"] for array in report["expected"]] == ["agrees"] * 2 + ["differs"] * 2
