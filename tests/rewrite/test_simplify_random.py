"""Random graphs of the patterns that simplify looks for keep their results at every size."""

import itertools

import onnx
import pytest

from onnx_inspect import backend
from onnx_inspect.model.export import to_proto
from onnx_inspect.model.load import load
from onnx_inspect.rewrite.engine.applier import apply_all
from oracle import assert_same, run_onnxruntime
from random_graphs import RandomGraph, feed_of
from rewriting import rules_of


def compared_runs(seed):
    """How many sets of sizes the graph runs at, having given the same after simplify at each."""
    before = RandomGraph(seed).model()
    after = to_proto(apply_all(load(before), rules_of("simplify")).revision)
    strict, count = backend.prepare(before), 0
    for sizes in [(2, 3, 2), (5, 2, 1), *itertools.product((0, 1), (0, 1, 4), (1, 3))]:
        feed = feed_of(*sizes)
        try:
            strict.run(feed)  # onnxruntime joins tensors that do not fit, if one is empty.
            expected = run_onnxruntime(before, feed)
        except Exception:  # The graph does not work at these sizes.
            continue
        try:
            assert_same(run_onnxruntime(after, feed), expected)
        except Exception as error:
            texts = "\n".join(map(onnx.printer.to_text, (before, after)))
            pytest.fail(f"seed {seed}, sizes {sizes}: {error}\n{texts}")
        count += 1
    return count


def test_random_graphs_keep_their_results():
    graphs = 25
    assert sum(map(compared_runs, range(graphs))) > 5 * graphs
