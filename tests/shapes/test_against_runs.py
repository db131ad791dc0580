"""On random graphs, each size that is worked out equals that of a run in onnxruntime."""

from contextlib import suppress

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import helper

from onnx_inspect.model.load import load
from onnx_inspect.rewrite.engine.draft import Draft
from onnx_inspect.rewrite.engine.proof import facts_of
from onnx_inspect.shapes.facts import Facts
from onnx_inspect.shapes.likely import LikelyShapes
from onnx_inspect.shapes.size import evaluate, symbol, symbols_of
from oracle import run_onnxruntime, run_op
from random_graphs import RandomGraph, feed_of

seeds = st.integers(0, 2**32 - 1)


class WithLayers(RandomGraph):
    def step_convolution(self, x, shape):
        weights = np.ones((2, shape[1], self.pick(1, 2, 3)), np.float32)
        pads = [self.pick(0, 1), self.pick(0, 1)]
        return self.op("Conv", x, weights, strides=[self.pick(1, 1, 2)], pads=pads)

    def step_pool(self, x, shape):
        return self.op("MaxPool", x, kernel_shape=[2], strides=[2], ceil_mode=self.pick(0, 1))

    def step_resize(self, x, shape):
        if self.pick(0, 1):
            sizes = self.target([*shape[:-1], self.pick(2, 3)])
            return self.op("Resize", x, np.float32([]), np.float32([]), sizes)
        scales = np.float32([self.pick(1, 1, 2, 0.5, 0.7) for _ in shape])
        return self.op("Resize", x, np.float32([]), scales)

    def step_tile(self, x, shape):
        return self.op("Tile", x, self.target([self.pick(1, 1, 2) for _ in shape]))

    def step_matmul(self, x, shape):
        return self.op("MatMul", x, self.pick(*self.tensors))

    def step_range(self, x, shape):
        limit = self.op("Squeeze", self.size(self.pick(2, 3)))
        return self.op("Cast", self.op("Range", self.pick(0, 1), limit, self.pick(1, 2)), to=1)


def all_values(model, feed):
    """By name, in running order. None if the model does not run on these inputs."""
    names = [name for node in model.graph.node for name in node.output]
    exposed = type(model)()
    exposed.CopyFrom(model)
    del exposed.graph.output[:]
    exposed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    with suppress(Exception):
        return feed | dict(zip(names, run_onnxruntime(exposed, feed), strict=True))
    return None


def check(facts, value, bound):
    """An unknown takes the size that it has where it is first seen alone."""
    assert facts.dtype in (None, value.dtype)
    pairs = [] if facts.shape is None else list(zip(facts.shape, value.shape, strict=True))
    pairs += [] if facts.elements is None else zip(facts.elements, value.flat, strict=True)
    for size, actual in pairs:
        new = [each.name for each in symbols_of(size) if each.name not in bound]
        if len(new) == 1 and str(size) == "?":
            bound[new[0]] = int(actual)
        assert evaluate(size, bound) in (None, actual)


@settings(max_examples=300)
@given(seeds, st.lists(st.tuples(*[st.integers(1, 5)] * 3), min_size=3, max_size=3))
def test_each_proved_size_is_that_of_a_run(seed, sizes):
    model = WithLayers(seed).model()
    graph = Draft(load(model)).root
    runs = [all_values(model, feed_of(*each)) for each in [(2, 3, 2), *sizes]]
    assume(runs[0])
    for values in filter(None, runs):
        bound = {}
        for name, value in values.items():
            check(facts_of(graph, name), value, bound)


@given(seeds, st.integers(40, 99))
def test_likely_sizes_follow_a_stack_of_windows(seed, length):
    rng = np.random.default_rng(seed)
    nodes, weights, x = [], [], np.zeros((1, 1, length), np.float32)
    for layer in range(rng.integers(1, 4)):
        kernel, stride = rng.integers(1, 4, 2).tolist()
        window = {"kernel_shape": [kernel], "strides": [stride]}
        window["pads"] = rng.integers(0, kernel, 2).tolist()
        op, operands = rng.choice(["Conv", "ConvTranspose", "MaxPool"]), []
        if op == "MaxPool":
            window["ceil_mode"] = int(rng.integers(2))
        else:
            operands = [np.ones((1, 1, kernel), np.float32)]
            weights.append(helper.make_tensor(f"w{layer}", 1, (1, 1, kernel), [1] * kernel))
        (x,) = run_op(op, x, *operands, **window)
        reads = [f"v{layer}", *[f"w{layer}"] * len(operands)]
        nodes.append(helper.make_node(op, reads, [f"v{layer + 1}"], **window))
    inputs = [helper.make_tensor_value_info("v0", 1, [1, 1, "n"])]
    revision = load(helper.make_model(helper.make_graph(nodes, "g", inputs, [], weights)))
    shapes = LikelyShapes(revision, {"v0": Facts(x.dtype, (1, 1, symbol("n")))}, 100)
    size = shapes.facts[revision.graph][nodes[-1].output[0]].shape[2]
    assert evaluate(size, {"n": length}) == x.shape[2]


@given(seeds)
def test_likely_sizes_of_known_inputs_are_exact(seed):
    model, feed = WithLayers(seed).model(), feed_of(2, 3, 2)
    values, revision = all_values(model, feed), load(model)
    assume(values)
    inputs = {name: Facts(value.dtype, value.shape) for name, value in feed.items()}
    found = LikelyShapes(revision, inputs, 1000).facts[revision.graph]
    assert {name: found[name].shape for name in values} == {n: v.shape for n, v in values.items()}
