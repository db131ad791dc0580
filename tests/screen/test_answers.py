"""Answers in the value pane, and the way to the worst sample."""

import numpy as np
import onnx

from answering_models import LOGITS, PICTURE, halved, passing, yolo
from terminal import opened


async def test_labels_name_an_output(tmp_path):
    (path := tmp_path / "labels.txt").write_text("cat\ndog\n[b]bird")
    async with opened(passing("y"), {"x": LOGITS}) as terminal:
        await terminal.press("6")
        assert "no output is known to hold scores" in terminal.text
        await terminal.answer(":", "name the classes", str(path))
        assert "87.6%      2  [b]bird" in terminal.text
        await terminal.press("1", "c")
        assert "6 87.6% [b]bird" in terminal.text


async def test_boxes_are_drawn_over_the_picture():
    async with opened(yolo(), {"image": PICTURE}) as terminal:
        await terminal.press("c", "6")
        assert "(4, 4) to (16, 16)" in terminal.text
        cells = [s for line in terminal.segments for s in line if "▀" in s.text]
        assert (0, 255, 0) in {tuple(cell.style.color.triplet) for cell in cells}


async def test_one_key_opens_the_worst_sample(tmp_path):
    worst = np.float32([[6000, 6001.5, 0]])
    np.savez(tmp_path / "data.npz", x=np.stack([LOGITS, worst, LOGITS]))
    onnx.save(halved(), tmp_path / "half.onnx")
    async with opened(passing("logits"), data=tmp_path / "data.npz") as terminal:
        await terminal.answer("X", "another model", str(tmp_path / "half.onnx"))
        assert "over 3 samples, 1 of 3 top answers" in terminal.text
        await terminal.press("O")
        assert terminal.session.inputs["x"].tolist() == worst.tolist()
        assert terminal.session.stop.reason == "finished"
