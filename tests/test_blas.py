"""BLAS has one thread in a run, but for large products, and gets its own count back."""

from contextlib import suppress
from contextvars import Context
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import onnx_inspect
from onnx_inspect import blas
from oracle import parse


@pytest.fixture
def threads():
    blas._libraries()  # SciPy may load a BLAS of its own later.
    with ThreadpoolController().limit(limits=2, user_api="blas"):
        yield lambda: blas._libraries()[0].num_threads


@pytest.mark.parametrize(("large", "wanted"), [(24, 2), (25, 1)])
def test_only_a_large_product_gets_the_threads(threads, monkeypatch, large, wanted):
    seen, matmul = [], np.matmul
    monkeypatch.setattr(blas, "_LARGE", large)
    monkeypatch.setattr(np, "matmul", lambda *given: seen.append(threads()) or matmul(*given))
    model = parse("g (float[2,3] a, float[3,4] b) => (float[2,4] y) { y = MatMul(a, b) }")
    assert onnx_inspect.open(model).resume().reason == "finished"
    assert (seen, threads()) == ([wanted], 2)


def test_folding_sums_as_a_run_does(threads, monkeypatch):
    seen, matmul = [], np.matmul
    monkeypatch.setattr(np, "matmul", lambda *given: seen.append(threads()) or matmul(*given))
    model = parse("g () => (float[2,2] y) <float[2,2] a = {1, 2, 3, 4}> { y = MatMul(a, a) }")
    onnx_inspect.apply_passes(onnx_inspect.open(model), "fold-constants", check=False)
    assert set(seen) == {1}


def test_the_count_comes_back_only_when_the_outer_block_ends(threads):
    with suppress(KeyError), blas.one_blas_thread():
        with blas.one_blas_thread():
            pass
        between = threads()
        raise KeyError
    assert (between, threads()) == (1, 2)


def test_the_count_comes_back_after_two_threads_overlap(monkeypatch):
    library = Mock(num_threads=4)
    library.set_num_threads = partial(setattr, library, "num_threads")
    monkeypatch.setattr(blas, "_libraries", lambda: [library])
    # Each thread has a context of its own.
    blocks = [(Context(), blas.one_blas_thread()) for _ in range(2)]
    for context, block in blocks:
        context.run(block.__enter__)
    between = library.num_threads
    for context, block in blocks:
        context.run(block.__exit__, None, None, None)
    assert (between, library.num_threads) == (1, 4)
