"""No line of the engine runs a number of times that is quadratic in the width of a model."""

import importlib
import re
import sys
from collections import Counter
from pathlib import Path

import pytest

from onnx_inspect.cli import main
from onnx_inspect.rewrite.check import checker

STEP = 20


@pytest.fixture
def wide(monkeypatch):
    # A wider model affords fewer draws, which would make up for a quadratic cost of each.
    monkeypatch.setattr(checker, "_affordable", lambda outcomes: 1)
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("wide")


def lines_run(arguments):
    counts = Counter()

    def count(frame, event, _):
        counts[frame.f_code.co_filename, frame.f_lineno] += 1
        return count

    def enter(frame, *_):
        return count if re.search("onnx_inspect|collections", frame.f_code.co_filename) else None

    earlier = sys.gettrace()
    sys.settrace(enter)
    try:
        assert main([str(argument) for argument in arguments]) == 0
    finally:
        sys.settrace(earlier)
    return counts


@pytest.mark.parametrize(
    "model",
    [
        *("unnamed_inputs", "own_lengths", "measured_inputs", "columns", "siblings", "split"),
        *("functions", "arguments", "branches"),
    ],
)
def test_a_rewrite_is_linear(wide, tmp_path, model):
    paths = [wide.write(getattr(wide, model), STEP * i, tmp_path) for i in (1, 2, 3)]
    one, two, three = (lines_run(wide.command("rewrite", path)[1:]) for path in paths)
    # A line that runs once for each pair gives STEP ** 2 here.
    bends = {line: three[line] - 2 * two[line] + one[line] for line in three}
    steep = [line for line, bend in bends.items() if bend >= STEP**2]
    # It also grows faster than the width at both steps, unlike one that starts at some size.
    assert [n for n in steep if two[n] > 2 * one[n] and three[n] > 4 * one[n]] == []
