"""Large elements hide no wrong one, and rounding alone is never a difference."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnx_inspect.numerics.judge import Noise, judge, reach
from onnx_inspect.numerics.policy import (
    BATCH_ROWS,
    CHUNKS,
    MODEL,
    NODE,
    OPTIMIZERS,
    REWRITE,
    Tolerance,
)
from onnx_inspect.tensors.difference import Difference
from samples import ROOT

seeds = st.integers(0, 2**32 - 1)
policies = st.sampled_from([NODE, REWRITE, CHUNKS, MODEL, OPTIMIZERS])


def nudged(rng, tensor, ulps=4):
    return (tensor * (1 + rng.uniform(-ulps, ulps, tensor.shape) * 2.0**-23)).astype(np.float32)


def noise_of(compute, rng, *operands):
    value = compute(*operands)
    trials = (compute(*(nudged(rng, each) for each in operands)) for _ in range(4))
    return Noise(reaches=(reach(value, moved) for moved in trials))


@given(seeds, policies, st.lists(st.floats(-6, 20), min_size=1, max_size=4), st.integers(1, 16))
def test_no_scale_of_other_elements_hides_a_wrong_one(seed, policy, powers, each):
    rng = np.random.default_rng(seed)
    others = [rng.standard_normal(each) * 10**power for power in powers]
    right = np.concatenate([[1.0], *others]).astype(np.float32)
    wrong = nudged(rng, right, 1)
    wrong[0] = rng.choice([-1, 0, 0.5, 2])
    assert judge(right, wrong, policy, noise_of(np.copy, rng, right)).differs


@given(seeds, policies, st.floats(3.5, 30), st.integers(1, 40))
def test_a_mask_hides_nothing_however_little_it_leaves(seed, policy, power, kept):
    rng = np.random.default_rng(seed)
    logits = rng.uniform(1, 5, 20_000).astype(np.float32)
    mask = np.where(np.arange(logits.size) < kept, 0, -(10**power)).astype(np.float32)
    wrong = np.where(mask, logits, logits * np.float32(1.01)) + mask
    found = judge(logits + mask, wrong, policy, noise_of(np.add, rng, logits, mask))
    assert found.differs
    assert (found.small or found.difference).differing == kept


@given(seeds, policies, st.integers(1, 30), st.integers(1, 200), st.floats(0, 8))
def test_rounding_alone_is_never_different(seed, policy, rows, inner, spread):
    """Sums cancel, and the rows are of very different sizes."""
    rng = np.random.default_rng(seed)
    sizes = 10 ** rng.uniform(0, spread, (rows, 1))
    a = (rng.standard_normal((rows, inner)) * sizes).astype(np.float32)
    b = rng.standard_normal((inner, 16)).astype(np.float32)
    exact = (a.astype(np.float64) @ b).astype(np.float32)
    assert not judge(a @ b, exact, policy, noise_of(np.matmul, rng, a, b)).differs


def test_noise_is_drawn_only_when_it_is_needed():
    def never():
        raise AssertionError
        yield

    x = np.random.default_rng(0).standard_normal(1000).astype(np.float32)
    assert judge(x, x, MODEL, Noise(never(), never())).status == "equal"
    assert judge(x, np.nextafter(x, 9), MODEL, Noise(never(), never())).status == "rounding"


def test_a_floor_excuses_four_times_itself():
    x = np.float32([1, 2, 3])
    assert judge(x, x + 0.03, MODEL, Noise([Difference(0.01)])).is_noise
    assert judge(x, x + 0.05, MODEL, Noise([Difference(0.01)])).differs


def test_a_sensitive_element_excuses_no_other():
    x, moved = np.float32([1, 2, 3, 4, 5]), np.float64([1, 0, 0, 0, 0])
    policy = replace(NODE, allows_sensitive=True)
    assert judge(x, x + np.float32(moved), policy, Noise(reaches=[moved])).is_noise
    assert judge(x, x + 1, policy, Noise(reaches=[moved])).differs


def test_the_users_tolerance_is_all_that_counts():
    x, policy = np.float32([1000, 1]), Tolerance(rtol=0.01).instead_of(MODEL)
    assert not judge(x, np.float32([1009, 2]), policy).differs
    assert judge(x, np.float32([1020, 1]), policy, Noise([Difference(100.0)])).differs


@pytest.mark.parametrize("blank", [np.zeros(0), np.full(3, np.nan), [], None])
def test_nothing_to_compare_is_unchecked(blank):
    assert judge(blank, blank, MODEL).status == "unchecked"


def test_small_items_of_sequences_and_maps_count():
    assert judge([{"a": 1e7, "b": 1.0}], [{"b": 2.0, "a": 1e7}], MODEL).differs
    assert judge([np.float32([1e7, 1])], [np.float32([1e7, 2])], MODEL).small.differing == 1


def test_the_manual_prints_the_policies():
    rows = re.findall(
        r"^\| [^|]+((?: \| [\d.e-]+){4}) \|", (ROOT / "docs/agreement.md").read_text(), re.M
    )
    printed = [list(map(float, row.split("|")[1:])) for row in rows]
    policies = [NODE, OPTIMIZERS, MODEL, REWRITE, CHUNKS, BATCH_ROWS]
    np.testing.assert_allclose(printed, [policy.shares for policy in policies], rtol=0.05)
