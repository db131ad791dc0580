import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from onnx_inspect.model.load import load
from onnx_inspect.ops.validity import check_validity
from oracle import assert_same, parse, run_onnxruntime
from rewriting import assert_declines, assert_rewrites, assert_untouched, random_feed, rewritten

# The text format writes a float16 as its bits.
HALF, ONE, TWO = (np.float16(value).view(np.uint16) for value in (0.5, 1, 2))

# The inputs and outputs, the broken rest, and the mended one.
REPAIRS = {
    "a constant follows the data": (
        "(float[3] x) => (float[3] y)",
        "<double c = {0.5}> { y = Mul(x, c) }",
        "<float c = {0.5}> { y = Mul(x, c) }",
    ),
    "a shared constant keeps its type for the others": (
        "(float[3] x, double[3] d) => (float[3] y, double[3] z)",
        "{ c = Constant<value = double {0.5}>()  y = Mul(c, x)  z = Mul(c, d) }",
        "<float f = {0.5}, double c = {0.5}> { y = Mul(f, x)  z = Mul(c, d) }",
    ),
    "computed integers widen": (
        "(int32[3] a, int64[3] b) => (bool[3] y)",
        "{ y = Less(a, b) }",
        "{ w = Cast<to = 7>(a)  y = Less(w, b) }",
    ),
    "an integer constant narrows where it fits": (
        "(int32[3] a) => (bool[3] y)",
        "<int64 c = {7}> { y = Less(a, c) }",
        "<int32 c = {7}> { y = Less(a, c) }",
    ),
    "an integer constant that does not fit widens the data": (
        "(int32[3] a) => (bool[3] y)",
        "<int64 c = {5000000000}> { y = Less(a, c) }",
        "<int64 c = {5000000000}> { w = Cast<to = 7>(a)  y = Less(w, c) }",
    ),
    "arithmetic that could wrap is done in the wider type": (
        "(uint8[3] a) => (float[3] y)",
        "<int64 c = {128}> { d = Sub(a, c)  y = Cast<to = 1>(d) }",
        "<int64 c = {128}> { w = Cast<to = 7>(a)  d = Sub(w, c)  y = Cast<to = 1>(d) }",
    ),
    "an epsilon does not become zero": (
        "(float16[3] x) => (float16[3] y)",
        "<float c = {1e-12}> { s = Add(x, c)  y = Sqrt(s) }",
        "<float c = {1e-12}> { w = Cast<to=1>(x)  s = Add(w, c)  r = Sqrt(s)  y = Cast<to=10>(r) }",
    ),
    "an integer meets a float as a float": (
        "(int64[3] a, float[3] x) => (float[3] y)",
        "{ y = Add(a, x) }",
        "{ f = Cast<to = 1>(a)  y = Add(f, x) }",
    ),
    "a stale Cast meets float16 data": (
        "(float16[3] x, bool[3] m) => (float16[3] y)",
        "{ f = Cast<to = 1>(m)  s = Mul(f, x)  y = Add(s, x) }",
        "{ f = Cast<to = 10>(m)  s = Mul(f, x)  y = Add(s, x) }",
    ),
    "a stale Cast meets float16 weights": (
        "(int64[2] a) => (float16[2] y)",
        f"<float16[2] w = {{{ONE}, {TWO}}}> {{ f = Cast<to = 1>(a)  p = Mul(f, w)  y = Neg(p) }}",
        f"<float16[2] w = {{{ONE}, {TWO}}}> {{ f = Cast<to = 10>(a)  p = Mul(f, w)  y = Neg(p) }}",
    ),
    "a stale Cast is declared float16": (
        "(int64[2] a) => (float16[2] y)",
        "<float16[2] f> { f = Cast<to = 1>(a)  y = Neg(f) }",
        "{ f = Cast<to = 10>(a)  y = Neg(f) }",
    ),
    "a Cast that guards a power from overflow stays": (
        "(float16[2] x) => (float16[2] y)",
        f"""<float16[2] f, float16[2] p, float16 c = {{{HALF}}}> {{
        f = Cast<to = 1>(x)  p = Mul(f, f)  s = Add(p, c)  r = Sqrt(s)  y = Div(x, r) }}""",
        """<float c = {0.5}> { f = Cast<to = 1>(x)  p = Mul(f, f)  s = Add(p, c)  r = Sqrt(s)
        n = Cast<to = 10>(r)  y = Div(x, n) }""",
    ),
    "a Cast to an integer still truncates": (
        "(float[3] x) => (float[3] y)",
        "{ i = Cast<to = 7>(x)  y = Sub(x, i) }",
        "{ i = Cast<to = 7>(x)  f = Cast<to = 1>(i)  y = Sub(x, f) }",
    ),
    "an output keeps its declared type": (
        "(float16[3] x) => (float[3] y)",
        "{ y = Neg(x) }",
        "{ n = Neg(x)  y = Cast<to = 1>(n) }",
    ),
    "stale declarations give way": (
        "(float[3] x) => (float[3] y)",
        "<double[3] n> { n = Neg(x)  y = Abs(n) }",
        "{ n = Neg(x)  y = Abs(n) }",
    ),
    "inputs of a fixed type get it": (
        "(float[1,1,2,2] x) => (float[16] y)",
        f"""<float16[4] s = {{{ONE}, {ONE}, {TWO}, {TWO}}}, int32[1] t = {{16}}>
        {{ r = Resize(x, , s)  y = Reshape(r, t) }}""",
        """<float[4] s = {1, 1, 2, 2}, int64[1] t = {16}>
        { r = Resize(x, , s)  y = Reshape(r, t) }""",
    ),
    "branches agree": (
        "(float16[3] x, bool[3] m, bool c) => (float16[3] y)",
        """{ y = If(c) <then_branch = a () => (float16[3] t) { t = Neg(x) },
                        else_branch = b () => (float[3] e) { e = Cast<to = 1>(m) }> }""",
        """{ y = If(c) <then_branch = a () => (float16[3] t) { t = Neg(x) },
                        else_branch = b () => (float16[3] e) { e = Cast<to = 10>(m) }> }""",
    ),
    "a Loop carries one type": (
        "(float[3] x, double[3] d, int64 n) => (float[3] y)",
        """{ y = Loop(n, , d) <body = b (int64 i, bool c, float[3] v) => (bool go, float[3] w)
        { go = Identity(c)  h = Constant<value = double {0.5}>()  w = Mul(v, h) }> }""",
        """{ f = Cast<to = 1>(d)
        y = Loop(n, , f) <body = b (int64 i, bool c, float[3] v) => (bool go, float[3] w)
        { go = Identity(c)  h = Constant<value = float {0.5}>()  w = Mul(v, h) }> }""",
    ),
}


@pytest.mark.parametrize("name", REPAIRS)
def test_repairs(name):
    ports, before, after = REPAIRS[name]
    with pytest.raises(onnx.shape_inference.InferenceError):
        onnx.checker.check_model(parse(f"g {ports} {before}"), full_check=True)
    after = parse(f"g {ports} {after}")
    result = assert_rewrites("repair-types", f"g {ports} {before}", after, same_results=False)
    assert check_validity(load(result)) == ()
    feed = random_feed(after)
    assert_same(run_onnxruntime(result, feed), run_onnxruntime(after, feed))
    assert_untouched("repair-types", result)


@pytest.mark.parametrize("declared_as", ["input", "value_info"])
@pytest.mark.parametrize("reads", ["w", "x"])
def test_the_declaration_of_a_converted_weight_follows_it(declared_as, reads):
    model = parse(f"g (float[2] x) => (float[2] y) <float[2] w = {{1, 2}}> {{y = Add(x, {reads})}}")
    getattr(model.graph, declared_as).append(helper.make_tensor_value_info("w", 11, [2]))
    assert check_validity(load(rewritten("repair-types", model))) == ()


def test_random_chains_with_spoiled_types_give_the_sound_results():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        ops = rng.choice(["Add", "Sub", "Mul", "Max"], 6)
        nodes = " ".join(
            f"m{i} = Cast<to = 1>(m)  v{i + 1} = {op}("
            + ", ".join(rng.permutation([f"v{i}", rng.choice([f"c{rng.integers(3)}", f"m{i}"])]))
            + ")"
            for i, op in enumerate(ops)
        )
        text = f"g (float[n,2] v0, bool[2] m) => (float[n,2] v6) {{ {nodes} }}"
        sound, spoiled = parse(text, opset := int(rng.choice([9, 13, 21]))), parse(text, opset)
        for i in range(3):
            values = rng.integers(-8, 9, rng.choice([1, 2])) / 4
            sound.graph.initializer.append(numpy_helper.from_array(values.astype("f4"), f"c{i}"))
            values = values.astype(rng.choice(["f2", "f4", "f8"]))
            spoiled.graph.initializer.append(numpy_helper.from_array(values, f"c{i}"))
        for node in spoiled.graph.node[::2]:
            node.attribute[0].i = rng.choice([1, 10, 11])
        repaired = rewritten("repair-types", spoiled)
        for n in (1, 4):
            feed = random_feed(sound, seed, n=n)
            assert_same(run_onnxruntime(repaired, feed), run_onnxruntime(sound, feed), 0)


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        ("(uint64[2] a, int64[2] b) => (bool[2] y) { y = Less(a, b) }", "no integer type holds"),
        ("(string[2] a, float[2] b) => (bool[2] y) { y = Equal(a, b) }", "cannot become a type"),
        ("(float[2] x) => (int64[2] y) { y = Neg(x) }", "a Cast would change its values"),
    ],
)
def test_near_misses(graph, reason):
    assert_declines("repair-types", "g " + graph, reason)
