"""On seeded random graphs, passes keep the results and undo restores the model."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnx_inspect
from onnx_inspect.api import rewriting
from onnx_inspect.model.export import to_proto
from rewriting import assert_same_results, random_feed


class RandomGraph:
    """Every value in `values` is float32[n,4], so that any step can follow any other."""

    def __init__(self, rng, values, prefix="v", depth=0):
        self.rng, self.values, self.prefix, self.depth = rng, list(values), prefix, depth
        self.nodes, self.initializers, self.count = [], [], 0

    def name(self):
        self.count += 1
        return f"{self.prefix}{self.count}"

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def node(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [self.name()], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value, dtype=np.int64):
        tensor = numpy_helper.from_array(np.array(value, dtype), self.name())
        if self.rng.random() < 0.5:
            return self.node("Constant", value=tensor)
        self.initializers.append(tensor)
        return tensor.name

    def weight(self, *shape):
        values = self.pick([np.zeros(shape), np.ones(shape), self.rng.normal(size=shape)])
        made = self.constant(values, np.float32)
        return self.node("Neg", made) if self.rng.random() < 0.3 else made

    def grow(self, steps):
        kinds = [self.unary, self.binary, self.affine, self.layout, self.slices, self.repeat]
        for _ in range(steps):
            kind = self.pick(kinds + [self.branch, self.loop] * (self.depth < 2))
            self.values.append(kind(self.pick(self.values[-3:])))
        return self.values[-1]

    def unary(self, x):
        if self.rng.random() < 0.3:
            return self.node("Cast", self.node("Cast", x, to=self.pick([1, 11])), to=1)
        return self.node(self.pick(["Identity", "Identity", "Relu", "Tanh", "Neg", "Dropout"]), x)

    def binary(self, x):
        other = self.pick([self.pick(self.values), self.weight(4), self.weight()])
        return self.node(self.pick(["Add", "Sub", "Mul", "Max"]), *self.rng.permutation([x, other]))

    def affine(self, x):
        return self.node("Add", self.node("MatMul", x, self.weight(4, 4)), self.weight(4))

    def layout(self, x):
        cube = self.node("Reshape", x, self.constant([self.pick([0, -1]), 2, 2]))
        for _ in range(self.rng.integers(3)):
            cube = self.node("Transpose", cube, perm=self.pick([[0, 2, 1], [0, 1, 2]]))
        if self.rng.random() < 0.5:
            axes = self.constant([self.pick([0, 1, -1])])
            cube = self.node("Squeeze", self.node("Unsqueeze", cube, axes), axes)
        rows = self.node("Gather", self.node("Shape", x), self.constant([0]))
        return self.node("Reshape", cube, self.node("Concat", rows, self.constant([4]), axis=0))

    def slices(self, x):
        wide, start = self.node("Concat", x, x, axis=1), self.rng.integers(3)
        for bounds in ((start, 8), (1, 5)):
            wide = self.node("Slice", wide, *(self.constant([n]) for n in (*bounds, 1)))
        return wide

    def repeat(self, x):
        return self.node("Add", self.node("Sin", x), self.node("Sin", x))

    def body(self, values, inputs=(), first_outputs=()):
        # Sibling subgraphs use the same names, as exporters' do.
        inner = RandomGraph(self.rng, values, f"{self.prefix}{self.count}_", self.depth + 1)
        names = [inner.node("Identity", name) for name in (*first_outputs, inner.grow(3))]
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        return helper.make_graph(inner.nodes, "body", inputs, outputs, inner.initializers)

    def branch(self, x):
        flag = self.pick(["flag", self.constant(self.rng.random() < 0.5, bool)])
        values = [*self.values, x]
        return self.node("If", flag, then_branch=self.body(values), else_branch=self.body(values))

    def loop(self, x):
        turn, go, state = self.name(), self.name(), self.name()
        inputs = [
            helper.make_tensor_value_info(turn, TensorProto.INT64, []),
            helper.make_tensor_value_info(go, TensorProto.BOOL, []),
            rows_of_four(state),
        ]
        trips = self.constant(2)
        return self.node("Loop", trips, "", x, body=self.body([*self.values, state], inputs, [go]))


def rows_of_four(name):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 4])


def random_model(seed):
    made = RandomGraph(np.random.default_rng(seed), ["x"])
    outputs = dict.fromkeys([made.grow(8), made.pick(made.values[1:]), made.pick(made.values[1:])])
    inputs = [rows_of_four("x"), helper.make_tensor_value_info("flag", TensorProto.BOOL, [])]
    graph = helper.make_graph(
        made.nodes, "random", inputs, list(map(rows_of_four, outputs)), made.initializers
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def assert_sound(model, session):
    result = to_proto(session.revision)
    onnx.checker.check_model(result, full_check=True)
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    for rows, flag in ((1, True), (5, False)):
        feed = random_feed(model, n=rows) | {"flag": np.array(flag)}
        assert_same_results(model, result, feed, tolerance=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_passes_keep_results_and_undo_restores_the_model(seed):
    model, rng = random_model(seed), np.random.default_rng(seed)
    session = onnx_inspect.open(model)
    for _ in range(2):
        if matches := rewriting.list_passes(session)["simplify"].matches:
            entry = rewriting.apply_match(session, matches[rng.integers(len(matches))])
            assert not entry.check.failure
    assert_sound(model, session)
    assert rewriting.apply_passes(session).faults == ()
    assert_sound(model, session)
    assert rewriting.list_passes(session)["simplify"].count == 0
    assert session.history.done
    while session.history.done:
        rewriting.undo(session)
    assert to_proto(session.revision) == model
