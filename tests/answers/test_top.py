"""What `run` says that a model answered."""

import json

import numpy as np
import onnx
import pytest
from scipy.special import softmax

import onnx_inspect as oi
from answering_models import LOGITS, NAMES, PICTURE, passing, yolo
from onnx_inspect.cli import main
from oracle import parse


def answers(model, inputs, **options):
    return oi.diagnose(oi.open(model, inputs, **options)).to_json()["answers"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "cat\ndog\ncrème, brûlée\n"),
        ("labels.txt", "\ufeffcat \r\n\r\ndog\r\ncrème, brûlée\r\n\r\n"),
        ("labels.json", json.dumps(NAMES)),
        ("labels.json", json.dumps({"2": NAMES[2], "0": "cat", "1": "dog"})),
        ("labels.json", json.dumps({NAMES[2]: 2, "cat": 0, "dog": 1})),
        ("labels.json", json.dumps({i: [f"n0{i}", name] for i, name in enumerate(NAMES)})),
        ("config.json", json.dumps({"hidden_size": 8, "id2label": dict(enumerate(NAMES))})),
    ],
)
def test_each_form_of_labels(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    top = answers(passing("y"), {"x": LOGITS}, labels=tmp_path / name)["y"]["top"]
    assert [(a["index"], a["label"]) for a in top] == [(2, NAMES[2]), (0, "cat"), (1, "dog")]
    assert [a["score"] for a in top] == pytest.approx(softmax(LOGITS[0])[[2, 0, 1]])


@pytest.mark.parametrize(
    ("text", "message"),
    [("[]", "no labels"), ('["a",', "not valid JSON"), ('{"hidden": 0.5}', "with id2label")],
)
def test_bad_labels(text, message, tmp_path):
    (path := tmp_path / "labels.json").write_text(text)
    with pytest.raises(oi.InspectError, match=message):
        oi.open(passing("y"), labels=path)


def test_labels_that_are_one_too_many_name_nothing(tmp_path):
    (path := tmp_path / "labels.txt").write_text("background\ncat\ndog\nbird")
    report = oi.diagnose(oi.open(passing("logits"), {"x": LOGITS}, labels=path))
    assert "has 4 labels, and no output" in report.findings[0].message
    assert report.answers["logits"].top[0].label is None


@pytest.mark.parametrize("name", ["y", "sentence_embedding", "last_hidden_state"])
def test_features_have_no_top_answer(name):
    assert answers(passing(name), {"x": LOGITS}) == {}


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_a_softmax_is_not_taken_twice(op):
    best = answers(passing("y", op), {"x": LOGITS})["y"]["top"][0]
    assert best["score"] == pytest.approx(softmax(LOGITS[0])[2])


def test_scores_that_are_not_finite_give_no_answer():
    assert answers(passing("logits"), {"x": LOGITS * np.nan})["logits"]["top"] == []


def test_the_next_token_is_that_after_the_last_real_one():
    model = parse("""g (int64[1,3] input_ids, int64[1,3] attention_mask) => (float[1,3,4] y)
        <float[4,2] table = {1,0, 0,1, -1,0, 0,-1}, float[2,4] head = {0,1,0,-1, -1,0,1,0}> {
        e = Gather(table, input_ids)  y = MatMul(e, head) }""")
    found = answers(model, {"input_ids": [[0, 1, 2]], "attention_mask": [[1, 1, 0]]})["y"]
    assert (found["top"][0]["index"], found["place"]) == (2, [0, 1])
    assert [row["index"] for row in found["top_by_row"]] == [1, 2]


def test_overlapping_boxes_are_one():
    (best, second) = answers(yolo(), {"image": PICTURE})["y"]["boxes"]
    assert (best["index"], best["box"]) == (1, (4, 4, 16, 16))
    assert (second["index"], second["score"]) == (0, pytest.approx(0.6))


def test_boxes_beside_logits_are_shares_of_the_picture():
    model = parse("""g (float[1,3,32,32] image) => (float[1,3,3] logits, float[1,3,4] pred_boxes) {
        logits = Constant<value = float[1,3,3] {0,9,0, 0,0,9, 0,0,9}>()
        pred_boxes = Constant<value = float[1,3,4] {0.5,0.5,0.25,0.5, 0,0,0,0, 0,0,0,0}>() }""")
    found = answers(model, {"image": PICTURE})
    assert list(found) == ["pred_boxes"]
    assert [(b["index"], b["box"]) for b in found["pred_boxes"]["boxes"]] == [(1, (12, 8, 20, 24))]


def test_the_command_names_each_sample(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(passing("logits"), "model.onnx")
    np.savez("data.npz", x=np.stack([LOGITS, -LOGITS]))
    (tmp_path / "labels.txt").write_text("[bold]cat\ndog\n[red]bird")
    assert main(["run", "model.onnx", "--data", "data.npz", "--labels", "labels.txt"]) == 0
    *_, first, second = capsys.readouterr().out.splitlines()
    assert (first.split()[-1], second.split()[-1]) == ("[red]bird", "dog")


def test_softmax_and_topk_in_expressions():
    session = oi.open(passing("y"), {"x": LOGITS})
    values, indices = oi.evaluate(session, "topk(softmax(y), 2)")
    assert indices.tolist() == [[2, 0]]
    assert values == pytest.approx(softmax(LOGITS, -1)[:, [2, 0]])


def test_the_classes_of_boxes_may_be_an_output_of_their_own():
    model = parse("""g (float[1,3,32,32] image) => (float[1,1,5] dets, int64[1,1] labels) {
        dets = Constant<value = float[1,1,5] {4,4,16,16,0.9}>()
        labels = Constant<value = int64[1,1] {7}>() }""")
    (box,) = answers(model, {"image": PICTURE})["dets"]["boxes"]
    assert (box["index"], box["box"]) == (7, (4, 4, 16, 16))


def test_a_softmax_over_the_batch_gives_no_answers():
    model = parse("g (float[2,3] x) => (float[2,3] y) { y = Softmax<axis = 0>(x) }")
    assert answers(model, {"x": np.float32([[1, 2, 3], [0, 0, 0]])}) == {}
