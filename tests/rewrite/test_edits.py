import numpy as np
import onnx
import pytest

import onnx_inspect
from onnx_inspect.api import rewriting
from onnx_inspect.errors import InspectError
from onnx_inspect.model.export import to_proto
from onnx_inspect.model.types import ValueType
from oracle import parse, run_onnxruntime

X = np.float32([[1, -2, 3], [-4, 5, -6]])
NET = """g (float[batch,3] x) => (float[batch,1] y, float[batch,3] z)
<float[3] w = {1, 2, 3}, int64[1] axes = {1}, float[batch,3] m> {
    [act] r = LeakyRelu<alpha = 0.5>(x)
    [scale] m = Mul(r, w)
    [total] y = ReduceSum(m, axes)
    [two] k = Constant<value_float = 2.0>()
    [side] z = Mul(x, k)
}"""
BRANCHES = """g (float[2,3] x, bool c) => (float[2,3] y) { [act] a = Relu(x)
    [choose] y = If(c) <then_branch = t () => (float[2,3] r) <float w = {2}> { [in] r = Mul(a, w) },
                        else_branch = e () => (float[2,3] s) { s = Neg(a) }> }"""
LEAKY = np.where(X < 0, X / 2, X)


@pytest.fixture
def session():
    return onnx_inspect.open(parse(NET), {"x": X})


def results(session, **feed):
    model = to_proto(session.revision)
    onnx.checker.check_model(model, full_check=True)
    names = [output.name for output in model.graph.output]
    return dict(zip(names, run_onnxruntime(model, feed or {"x": X}), strict=True))


def declared(session):
    graph = session.revision.graph
    return {i.name: str(ValueType.of(i.type)) for i in (*graph.inputs, *graph.outputs)}


def test_an_attribute_takes_the_type_of_its_schema(session, tmp_path):
    entry = rewriting.set_attribute(session, "act", "alpha", 1)
    np.testing.assert_allclose(results(session)["y"][:, 0], X @ [1, 2, 3])
    assert (entry.check.verdict, entry.check.failure) == ("different", None)
    rewriting.export(session, tmp_path / "edited.onnx")


def test_an_output_is_declared_anew_when_an_edit_changes_its_shape(session):
    rewriting.set_attribute(session, "total", "keepdims", 0)
    assert declared(session)["y"] == "float32[batch]"
    assert results(session)["y"].shape == (2,)


def test_constants_change_in_initializers_and_in_nodes(session):
    rewriting.set_constant(session, "w", [0, 0, 1])
    rewriting.set_constant(session, "k", np.inf)
    found = results(session)
    np.testing.assert_array_equal(found["y"][:, 0], LEAKY[:, 2])
    np.testing.assert_array_equal(found["z"], X * np.inf)


def test_renaming_keeps_the_results(session):
    node_id = session.node("act").id
    entries = [
        rewriting.rename_node(session, session.node("act"), "leak"),
        rewriting.rename_value(session, "y", "sum"),
        rewriting.rename_value(session, "w", "gain"),
        rewriting.rename_value(session, "x", "features"),
    ]
    assert [entry.check.verdict for entry in entries] == ["equal"] * 4
    assert session.node("leak").id == node_id
    np.testing.assert_allclose(results(session, features=X)["sum"][:, 0], LEAKY @ [1, 2, 3])


def test_edits_reach_into_subgraphs():
    session = onnx_inspect.open(parse(BRANCHES))
    rewriting.rename_value(session, "a", "positive")
    rewriting.set_constant(session, "w", 3)
    feed = {"x": X, "c": np.array(True)}
    np.testing.assert_array_equal(results(session, **feed)["y"], np.maximum(X, 0) * 3)
    rewriting.reconnect(session, "in", 0, "x")
    np.testing.assert_array_equal(results(session, **feed)["y"], X * 3)
    with pytest.raises(InspectError, match="would make a cycle"):
        rewriting.reconnect(session, "in", 0, "y")
    with pytest.raises(InspectError, match="inside a subgraph"):
        rewriting.mark_output(session, "r")


def test_bypass(session):
    rewriting.bypass_node(session, "scale")
    np.testing.assert_allclose(results(session)["y"][:, 0], LEAKY.sum(1))
    assert "w" not in session.revision.graph.weights


def test_delete_takes_what_depends_on_the_node(session):
    entry = rewriting.delete_node(session, "scale")
    assert list(results(session)) == ["z"]
    assert entry.check.verdict != "different"
    with pytest.raises(InspectError, match="all outputs depend on side"):
        rewriting.delete_node(session, "side")


def test_mark_output(session):
    assert rewriting.mark_output(session, "r").check.verdict == "equal"
    assert declared(session)["r"] == "float32[batch,3]"
    np.testing.assert_array_equal(results(session)["r"], LEAKY)


def test_a_cut_is_checked_on_the_values_of_the_whole(session):
    assert rewriting.cut(session, "r", "m").check.verdict == "equal"
    assert declared(session) == {"r": "float32[batch,3]", "m": "float32[batch,3]"}
    np.testing.assert_array_equal(results(session, r=X)["m"], X * [1, 2, 3])
    assert session.outputs()["m"].shape[1] == 3
    rewriting.undo(session)
    np.testing.assert_array_equal(session.inputs["x"], X)


def test_a_dimension_is_fixed_and_freed(session):
    assert rewriting.fix_dimension(session, "batch", 9).check.verdict == "equal"
    assert declared(session) == {"x": "float32[9,3]", "y": "float32[9,1]", "z": "float32[9,3]"}
    rewriting.set_dimension(session, "x", 0, "n")
    assert declared(session) == {"x": "float32[n,3]", "y": "float32[n,1]", "z": "float32[n,3]"}
    assert results(session, x=np.ones((5, 3), "f"))["y"].shape == (5, 1)


def test_an_element_type_can_be_given_by_name():
    session = onnx_inspect.open(parse("g (float[2] x) => (float[2] y) { [c] y = Cast<to = 1>(x) }"))
    rewriting.set_attribute(session, "c", "to", "float16")
    assert declared(session)["y"] == "float16[2]"


def test_freeing_a_dimension_that_the_model_has_frozen_warns():
    text = "g (float[1,4] x) => (float[1,2,2] y) <int64[3] s = {1, 2, 2}> { y = Reshape(x, s) }"
    session = onnx_inspect.open(parse(text))
    (warning,) = rewriting.set_dimension(session, "x", 0, "batch").check.remaining
    assert (warning.op, warning.severity) == ("Reshape", "warning")


def test_an_edit_that_breaks_the_graph_blocks_the_export_until_it_is_mended(session, tmp_path):
    assert rewriting.reconnect(session, "scale", 1, "axes").check.failure
    with pytest.raises(InspectError, match="becomes invalid"):
        rewriting.export(session, tmp_path / "out.onnx")
    rewriting.reconnect(session, "scale", 1, "k")
    rewriting.export(session, tmp_path / "out.onnx")
    np.testing.assert_array_equal(results(session)["y"][:, 0], LEAKY.sum(1) * 2)


@pytest.mark.parametrize(
    ("edit", "arguments", "message"),
    [
        ("set_attribute", ("act", "beta", 1), "LeakyRelu has no attribute 'beta'; it has alpha"),
        ("set_attribute", ("act", "alpha", [1, 2]), "of type float"),
        ("set_attribute", ("total", "keepdims", 0.5), "holds int64"),
        ("set_attribute", ("nobody", "alpha", 1), "no node is called 'nobody'"),
        ("set_constant", ("axes", [1.5]), "holds int64"),
        ("set_constant", ("w", [1e60]), "holds float32"),
        ("set_constant", ("w", [[1], [2, 3]]), "holds float32"),
        ("set_constant", ("r", 1), "neither an initializer"),
        ("rename_value", ("r", "m"), "'m' is taken"),
        ("rename_node", ("act", "scale"), "'scale' is taken"),
        ("bypass_node", ("two",), "has no input 0"),
        ("reconnect", ("act", 0, "m"), "would make a cycle"),
        ("reconnect", ("act", 0, "nothing"), "can see no value 'nothing'"),
        ("mark_output", ("y",), "an output already"),
        ("cut", (["m"], ["z"]), "do not depend on m"),
        ("fix_dimension", ("time", 1), "no input has a dimension 'time'"),
        ("fix_dimension", ("batch", -1), "neither a size"),
        ("fix_dimension", ("batch", 4.5), '"size" cannot be 4.5'),
        ("set_dimension", ("x", 0, "4"), "neither a size"),
        ("set_dimension", ("x", 2, 1), "has no axis 2"),
        ("set_constant", ("w", np.zeros((0, 3))), "an empty tensor of shape"),
    ],
)
def test_a_bad_edit_is_refused_and_changes_nothing(session, edit, arguments, message):
    with pytest.raises(InspectError, match=message):
        getattr(rewriting, edit)(session, *arguments)
    assert len(session.history.entries) == 1
