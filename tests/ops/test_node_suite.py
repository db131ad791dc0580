"""ONNX's own node tests, through the backend interface."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

from onnx_inspect import backend

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = load_model_tests(kind="node")

EXPECTED_FAILURES = {
    r"test_bernoulli(_double|_seed)?(_expanded)?": "expects the draws of another generator",
    r"test_logsoftmax_small_log_probability_.*_expanded(_ver18)?": (
        "the expanded form computes log(1 + tiny), which loses the term that the test expects"
    ),
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "counts the overhang of ceil_mode as padding; the spec is silent, and onnxruntime does not"
    ),
    r"test_attention_4d_causal_fp16_expanded": (
        "2 of 192 float16 values differ by 1.2e-3, where the test allows 1e-3"
    ),
}


def marked(case):
    reasons = [why for names, why in EXPECTED_FAILURES.items() if re.fullmatch(names, case.name)]
    marks = [pytest.mark.xfail(reason=why, strict=True) for why in reasons]
    return pytest.param(case, id=case.name, marks=marks)


def assert_matches(got, want, case):
    if isinstance(want, onnx.TensorProto):
        want = onnx.numpy_helper.to_array(want)
    if want is None:
        assert got is None
    elif isinstance(want, list):
        for item, wanted in zip(got, want, strict=True):
            assert_matches(item, wanted, case)
    elif want.dtype.kind in "OU":
        assert (got.dtype, got.tolist()) == (object, want.tolist())
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if "float" in want.dtype.name or want.dtype.kind == "c":
            # ONNX's own runner allows bfloat16 two units in the last place.
            rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
            wide = np.complex128 if want.dtype.kind == "c" else np.float64
            np.testing.assert_allclose(got.astype(wide), want.astype(wide), rtol, case.atol)
        else:
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("case", [marked(case) for case in CASES])
def test_node(case):
    prepared = backend.prepare(case.model)
    for inputs, expected in case.data_sets:
        assert_matches(list(prepared.run(inputs)), list(expected), case)
