"""Comparisons by answers. onnxruntime and scipy give the right figures."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic
from scipy.special import rel_entr, softmax

import onnx_inspect as oi
from answering_models import BOXES, HALVED, PICTURE, halved, passing, with_weights, yolo
from dice import Dice
from onnx_inspect.present.two_models import describe_models
from oracle import parse, run_onnxruntime

# float16 has steps of 4 here, so a lead of 1.5 is lost, at a 4,000th of the scale.
CONFIDENT, NEAR_TIE = np.float32([[6000, 6001.5, 0]]), np.float32([[6000, 6000.1, 0]])


def stacked(tmp_path, rows):
    np.savez(tmp_path / "data.npz", x=np.float32(rows))
    return tmp_path / "data.npz"


@pytest.mark.parametrize("order", [1, -1])
def test_a_confident_change_is_a_fault_and_a_near_tie_is_not(order):
    first, second = [passing("logits"), halved()][::order]
    tie = oi.compare_models(oi.open(first, {"x": NEAR_TIE}), second)
    assert not tie.findings
    assert "1 of 1 top answer changed" in next(iter(describe_models(tie))).text
    session = oi.open(first, {"x": CONFIDENT})
    (fault,) = oi.compare_models(session, second).faults
    assert "1 confident answer of 'logits': 1 (82%) became 0" in fault.message
    assert not oi.compare_models(session, second, rtol=0.1).faults


def test_an_embedding_is_not_judged_by_its_largest_element():
    report = oi.compare_models(oi.open(passing("y"), {"x": CONFIDENT}), halved("y"))
    assert (report.findings, report.answers) == ((), {})


def test_a_label_and_probabilities_may_follow_a_near_tie():
    def model(start):
        return parse(f"""g (float[1,3] x) => (int64[1] label, float[1,3] p) {{
            {start}  p = Softmax(s)  label = ArgMax<axis = 1, keepdims = 0>(s) }}""")

    exact, coarse = model("s = Identity(x)"), model(HALVED.format("x", "s"))
    report = oi.compare_models(oi.open(exact, {"x": np.float32([[200, 200.06, 180]])}), coarse)
    assert (report.findings, report.answers["p"].shift.changed) == ((), 1)
    assert len(oi.compare_models(oi.open(exact, {"x": CONFIDENT}), coarse).faults) == 1


def test_boxes_are_matched_by_overlap():
    def against(boxes):
        return oi.compare_models(oi.open(yolo(), {"image": PICTURE}), yolo(boxes, is_half=True))

    same = against(BOXES)
    assert (same.findings, str(same.answers["y"])) == ((), "2 of 2 boxes matched, 0 new")
    moved = against([*BOXES[:2], [25, 5, 8, 8, 0.6, 0]])
    assert str(moved.answers["y"]) == "1 of 2 boxes matched, 1 new"
    assert "2 confident boxes" in moved.faults[0].message


def test_figures_and_layers_over_samples(tmp_path):
    """The side branch loses most of its own value, and hardly reaches the answers."""
    dice = Dice(0)
    side, main = dice.floats(8, 5), dice.floats(8, 5)
    side[0, 0], main[0, 0] = 300, 40
    model = with_weights(
        """g (float[1,8] x) => (float[1,5] logits) { [side] s = MatMul(x, a)  f = Mul(s, faint)
        [main] m = MatMul(x, b)  logits = Add(m, f) }""",
        a=side,
        b=main,
        faint=0.001,
    )
    rows = dice.floats(40, 1, 8)
    rows[..., 0] = 0
    onnx.save(model, tmp_path / "float.onnx")
    quantize_dynamic(tmp_path / "float.onnx", tmp_path / "int8.onnx", weight_type=QuantType.QUInt8)
    coarse = onnx.load(tmp_path / "int8.onnx")
    want, got = (
        np.array([run_onnxruntime(m, {"x": x})[0][0] for x in rows]) for m in (model, coarse)
    )
    kl = rel_entr(softmax(want, -1), softmax(got, -1)).sum(-1)
    session = oi.open(model, data=stacked(tmp_path, rows))
    report = oi.compare_models(session, coarse)
    found = report.to_json()["answers"]["logits"]
    assert (found["samples"], found["kl"]) == (40, pytest.approx(kl.mean(), rel=1e-2))
    assert found["changed"] == (want.argmax(-1) != got.argmax(-1)).sum()
    assert found["worst"] == list(session.data)[kl.argmax()].label
    first, second = report.layers
    assert (first.node, second.node, report.keep_float32) == ("main", "side", ("main",))
    assert first.error < second.error
    assert (first.effect, first.samples) == (pytest.approx(kl.mean(), rel=0.1), 40)


def test_a_fault_in_a_late_sample_is_found(tmp_path):
    session = oi.open(
        passing("y", "Abs"), data=stacked(tmp_path, [[[1, 2, 3]]] * 3 + [[[1, -2, 3]]])
    )
    report, last = oi.compare_models(session, passing("y", "Relu")), list(session.data)[-1]
    assert report.faults[0].message.endswith(f"in {last.label}")
    assert report.samples.worst.label == last.label


def test_every_sample_runs_in_onnxruntime(tmp_path):
    rows = [[[1, 2, 3]], [[3, 2, 1]], [[1, -2, 3]]]
    model = passing("logits", "Sqrt")
    report = oi.compare(oi.open(model, data=stacked(tmp_path, rows[:2])))
    found = report.to_json()["answers"]["logits"]
    assert (report.findings, found["samples"], found["changed"]) == ((), 2, 0)
    session = oi.open(model, data=stacked(tmp_path, rows))
    (fault,) = oi.compare(session).faults
    assert fault.kind == "non-finite"
    assert fault.message.endswith(list(session.data)[-1].label)
    with pytest.raises(oi.InspectError, match="saved values are those of one run"):
        oi.compare(session, expected={"logits": np.float32(rows[0])})


def test_sorted_boxes_may_change_places():
    def detector(rows, body):
        text = f"g (float[1,3,32,32] image) => (float[1,2,6] y) {{ {body} }}"
        return with_weights(text, table=[rows])

    rows = [[4, 4, 16, 16, 0.9, 1], [20, 20, 30, 30, 0.9, 0]]
    session = oi.open(detector(rows, "y = Identity(table)"), {"image": PICTURE})
    assert not oi.compare_models(session, detector(rows[::-1], HALVED.format("table", "y"))).faults
    rows[0][2] = 22  # Still a match, but more than rounding.
    assert oi.compare_models(session, detector(rows, HALVED.format("table", "y"))).faults


def test_labels_that_fit_no_output_are_told_of(tmp_path):
    (tmp_path / "labels.txt").write_text("cat\ndog\n")
    session = oi.open(passing("y"), {"x": CONFIDENT}, labels=tmp_path / "labels.txt")
    [warning] = oi.compare_models(session, halved("y")).findings
    assert "has 2 labels, and no output scores as many" in warning.message
