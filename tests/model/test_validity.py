import json

import pytest

from onnx_inspect.cli import main
from onnx_inspect.model.load import load
from onnx_inspect.ops.validity import check_validity
from onnx_inspect.shapes.likely import likely_types
from oracle import parse
from samples import sample


def findings(body, signature="(float[2] x, bool c) => (float[2] y)"):
    return check_validity(load(parse(f"g {signature} {{ {body} }}")))


def branches(then, otherwise="[other] e = Neg(x)"):
    return f"""[choose] y = If(c) <then_branch = t () => (float[2] t) {{ {then} }},
                                   else_branch = e () => (float[2] e) {{ {otherwise} }}>"""


@pytest.mark.parametrize(
    ("body", "node", "words", "fix"),
    [
        ("[late] y = Neg(a) [early] a = Neg(x)", "late", "listed before early", "sort-nodes"),
        ("[use] y = Add(x, ghost)", "use", "nothing defines 'ghost'", None),
        ("[use] a = Neg(x)", None, "nothing defines the output 'y'", None),
        ("[one] y = Neg(x) [two] y = Abs(x)", "two", "the output of one", "unique-names"),
        ("[one] x = Neg(x) y = Abs(x)", "one", "as an input", "unique-names"),
        ("[n] a = Neg(x) [n] y = Abs(a)", "n", "an earlier Neg", "unique-names"),
        ("[p] a = Add(x, y) [q] y = Neg(a)", "p", "cycle of p and q", None),
        ("a = Cast<to = 7>(x) y = Add(x, a)", "Add#1", "one type for both", "repair-types"),
        ("[pick] y = Where(x, x, x)", "pick", "takes only bool", None),
        ("[cast] y = Cast<to = 10>(x)", "cast", "float16, but is declared float32", "repair-types"),
        ("[add] y = Add(x)", "add", "has 2 inputs, and this node has 1", None),
        ("[act] y = Relu<alpha = 1.0>(x)", "act", "no attribute 'alpha'", None),
        ("[join] y = Concat(x)", "join", "needs the attribute axis", None),
        (branches("[inner] t = Neg(ghost)"), "inner", "nothing defines 'ghost'", None),
        (branches("[inner] t = Add(x, c)"), "inner", "'c' is bool", None),
        ("t = Abs(x)" + branches("[inner] t = Neg(x)"), "inner", "already", "unique-names"),
        (branches("t = Neg(a)") + "[make] a = Abs(x)", "choose", "before make", "sort-nodes"),
    ],
)
def test_a_fault_is_named_at_its_node(body, node, words, fix):
    first = findings(body)[0]
    assert (first.kind, first.severity, first.node, first.fix) == ("invalid", "fault", node, fix)
    assert words in first.message
    assert [level.graph for level in first.path] == (["then_branch"] if node == "inner" else [])


def test_a_wrong_type_is_one_fault_however_far_it_spreads():
    found = findings("a = Cast<to = 11>(x) [bad] b = Add(a, x) y = Mul(b, x)")
    assert [(f.node, f.causes) for f in found] == [("bad", ("Cast#0", "x"))]


@pytest.mark.parametrize(
    "body",
    [
        branches("[same] t = Neg(x)", "[same] e = Abs(x)"),
        branches("a = Neg(x) t = Neg(a)", "a = Abs(x) e = Abs(a)"),
        "[k] a = Constant<value_int = 1>() [k] b = Constant<value_int = 2>() y = Neg(x)",
    ],
)
def test_names_that_may_repeat(body):
    assert findings(body) == ()


def test_what_only_the_checker_objects_to_is_a_warning():
    (found,) = findings("y = Neg(x)", "(float[2] x) => (float[3] y)")
    assert (found.kind, found.severity) == ("invalid", "warning")


def test_info(capsys):
    assert main(["info", str(sample("control_flow")), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["format"], report["findings"], report["opsets"]) == (1, [], {"ai.onnx": 18})
    assert (report["nodes"], report["op_counts"]["Gather"], report["parameters"]) == (13, 2, 23)
    assert report["inputs"][0]["shape"] == ["steps", 4]
    assert report["file_bytes"] == sample("control_flow").stat().st_size
    assert main(["info", str(sample("unsorted"))]) == 1


def test_symbolic_shapes_pass_through_shape_arithmetic():
    revision = load(sample("transformer_block"))
    assert str(likely_types(revision)[revision.graph]["scores"]) == "float32[batch,2,seq,seq]"


def test_a_default_is_no_constant_to_inference():
    revision = load(
        parse("g (float[6] x, int64[2] s) => (y) <int64[2] s = {2, 3}> { y = Reshape(x, s) }")
    )
    assert likely_types(revision)[revision.graph]["y"].shape != (2, 3)


def shape_of_y(text):
    revision = load(parse(text))
    return likely_types(revision)[revision.graph]["y"].shape


def test_a_slice_of_a_symbolic_axis_has_no_fixed_size():
    bounds = "<int64[2] a = {0, 0}, int64[2] b = {512, 3}>"
    rows, columns = shape_of_y(f"g (float[n,8] x) => (y) {bounds} {{ y = Slice(x, a, b) }}")
    assert (type(rows), columns) == (str, 3)


def test_long_vectors_are_joined_without_a_symbol_for_each_element():
    text = "g (float[1000000000] a, float[n] b) => (y) { y = Concat<axis = 0>(a, b) }"
    assert shape_of_y(text) == ("n + 1000000000",)


def test_branches_give_one_type():
    (found,) = findings(
        """[choose] y = If(c) <then_branch = t () => (float[2] t) { t = Neg(x) },
            else_branch = e () => (float16[2] e) { e = Cast<to = 10>(x) }>"""
    )
    assert (found.node, found.severity, found.fix) == ("choose", "fault", "repair-types")
    assert (
        "'t', from then_branch, is float32 and 'e', from else_branch, is float16" in found.message
    )


def test_a_loop_is_fed_the_type_that_its_body_takes():
    loop = """[loop] y = Loop(n, , x) <body = b (int64 i, bool go, float[2] v)
        => (bool more, float[2] w) { more = Identity(go) w = Neg(v) }>"""
    assert findings(loop, "(float[2] x, int64 n) => (float[2] y)") == ()
    found = findings(loop, "(double[2] x, int64 n) => (float[2] y)")[0]
    assert (found.node, found.severity) == ("loop", "fault")
    assert "'x' is float64 and 'v', its body's input, is float32" in found.message


def test_a_loop_gives_back_the_type_that_it_carries():
    loop = """[loop] y = Loop(n, , x) <body = b (int64 i, bool go, float[2] v)
        => (bool more, double[2] w) { more = Identity(go) w = Cast<to = 11>(v) }>"""
    found = findings(loop, "(float[2] x, int64 n) => (float[2] y)")[0]
    assert (found.node, found.severity) == ("loop", "fault")
    assert "is float32 and 'w', its body's output, is float64" in found.message
