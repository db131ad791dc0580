import random
import tracemalloc

import numpy as np
import pytest

import onnx_inspect
from onnx_inspect import InspectError
from onnx_inspect.run import store
from oracle import parse


def chain(length, size):
    links = " ".join(f"v{i + 1} = Sin(v{i})" for i in range(length))
    return parse(f"g (float[{size}] v0) => (float[{size}] v{length}) {{ {links} }}")


def test_the_budget_bounds_the_peak():
    session = onnx_inspect.open(chain(200, 250_000), memory="10MB")
    session.step()
    tracemalloc.start()
    session.resume()
    session.value("v100")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15e6


def test_a_long_evicted_chain_comes_back_without_recursion():
    session = onnx_inspect.open(chain(3000, 100), memory=0)
    session.resume()
    assert session.debugger.cell("v2999").evicted
    np.testing.assert_array_equal(np.sin(session.value("v2999")), session.value("v3000"))


@pytest.mark.parametrize("seed", range(6))
def test_evicted_values_come_back_identical(seed, monkeypatch):
    monkeypatch.setattr(store, "_WORKING_SET", 0)
    rng, names, lines = random.Random(seed), ["x"], []
    for i in range(40):
        a, b = rng.choice(names), rng.choice(names[-3:])
        loop = f"""Loop(n, "", {a}) <body = b (int64 i, bool c, u{i}) => (bool c, w{i}) {{
            r{i} = RandomNormalLike(u{i})  w{i} = Add(u{i}, r{i}) }}>"""
        forms = [f"Add({a}, {b})", f"RandomUniformLike({a})", f"Transpose({b})", f"Sin({b})", loop]
        names.append(f"v{i}")
        lines.append(f"v{i} = {rng.choice(forms)}")
    model = parse(f"g (float[20,20] x) => (v39) <int64 n = {{3}}> {{ {' '.join(lines)} }}")
    whole, tight = onnx_inspect.open(model), onnx_inspect.open(model, memory="5kB")
    assert whole.resume().reason == tight.resume().reason == "finished"
    assert sum(bool(tight.debugger.cell(name).evicted) for name in names) > 30
    for name in rng.sample(names, len(names)):
        np.testing.assert_array_equal(tight.value(name), whole.value(name))
    assert tight.debugger.machine.store.held <= 5000


def test_a_users_kernel_is_not_run_twice():
    draw = onnx_inspect.kernel("Sin")(lambda x: x + np.float32(random.random()))
    session = onnx_inspect.open(chain(3, 1000), memory=0, kernels=[draw])
    session.step()
    first = session.value("v1").copy()
    session.resume()
    np.testing.assert_array_equal(session.value("v1"), first)


def test_a_size_that_cannot_be_read():
    with pytest.raises(InspectError, match="500MB"):
        onnx_inspect.open(chain(1, 1), memory="lots")
