import numpy as np
import pytest
from onnx import helper, numpy_helper

from oracle import assert_same, run_onnxruntime, single_node
from rewriting import assert_declines, assert_rewrites, assert_untouched, rewritten

SEEDS = range(40)


def lowered(name, op, data, indices, rng, opsets, **attributes):
    """One node after a pass, checked against onnxruntime. Sizes and storage are drawn."""
    model, feed = single_node(op, [data, indices], opset=int(rng.choice(opsets)), **attributes)
    [expected] = run_onnxruntime(model, feed)
    ports = [*model.graph.input, *model.graph.output]
    for info, value in zip(ports, (data, indices, expected), strict=True):
        shape = [size if rng.random() < 0.5 else None for size in value.shape]
        code = helper.np_dtype_to_tensor_dtype(value.dtype)
        info.CopyFrom(helper.make_tensor_value_info(info.name, code, shape))
    if rng.random() < 0.4:
        model.graph.initializer.append(numpy_helper.from_array(feed.pop("x1"), "x1"))
        del model.graph.input[1]
    result = rewritten(name, model)
    assert_same(run_onnxruntime(result, feed), [expected], 0)
    return result, feed


def random_data(rng, least_rank=1):
    return rng.normal(size=rng.integers(1, 5, rng.integers(least_rank, 5))).astype(np.float32)


def random_gather(rng, op):
    data, dtype = random_data(rng), rng.choice([np.int32, np.int64])
    axis = int(rng.integers(-data.ndim, data.ndim))
    shape = rng.integers(1, 4, rng.integers(3))
    if op == "GatherElements":
        shape = rng.integers(1, np.array(data.shape) + 1)
        shape[axis] = rng.integers(1, 7)
    indices = rng.integers(-data.shape[axis], data.shape[axis], shape)
    return data, np.asarray(indices, dtype), {"axis": axis}


def random_gather_nd(rng, least_batch):
    data = random_data(rng, 2)
    batch = int(rng.integers(least_batch, data.ndim))
    sizes = np.array(data.shape[batch : rng.integers(batch + 1, data.ndim + 1)])
    shape = (*data.shape[:batch], *rng.integers(1, 4, rng.integers(3)), len(sizes))
    return data, rng.integers(-sizes, sizes, shape), {"batch_dims": batch}


def test_constant_indices_and_the_axis_are_counted_from_the_front():
    graph = "g (float[n,4] x) => (float[n,2] y) <int64[2] at = {%s}> { y = Gather<axis=%d>(x, at) }"
    assert_rewrites("normalize-gather-indices", graph % ("-1, 1", -1), graph % ("3, 1", 1))
    assert_untouched("normalize-gather-indices", graph % ("3, 1", 1))


def test_dynamic_indices_are_wrapped_in_the_graph():
    head = "g (float[n,4] x, int64[2] at) => (float[2,4] y)"
    after = """<int64 zero = {0}> {
        dims = Shape(x)  n = Gather(dims, zero)  wrapped = Add(at, n)  negative = Less(at, zero)
        plain = Where(negative, wrapped, at)  y = Gather(x, plain) }"""
    feed = {"at": np.array([-3, 2])}
    assert_rewrites(
        "normalize-gather-indices", head + "{y = Gather(x, at)}", head + after, feed=feed
    )


def test_a_shared_index_is_wrapped_for_each_reader():
    head = "g (float[3] a, float[5] b) => (float y, float z)"
    assert_rewrites(
        "normalize-gather-indices",
        head + "{ i = Constant<value_int = -1>()  y = Gather(a, i)  z = Gather(b, i) }",
        head + "<int64 i = {2}, int64 j = {4}> { y = Gather(a, i)  z = Gather(b, j) }",
    )


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND"])
def test_normalized_indices_give_the_same_and_are_never_negative(op):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        is_nd = op == "GatherND"
        data, indices, attributes = random_gather_nd(rng, 0) if is_nd else random_gather(rng, op)
        opsets = {"Gather": [9, 11, 13], "GatherElements": [11, 18], "GatherND": [12, 18]}[op]
        name = "normalize-gather-indices"
        result, feed = lowered(name, op, data, indices, rng, opsets, **attributes)
        assert_untouched(name, result)
        node = result.graph.node[-1]
        assert node.attribute[0].i >= 0
        result.graph.output.append(helper.make_empty_tensor_value_info(node.input[1]))
        stored = {tensor.name: tensor for tensor in result.graph.initializer}.get(node.input[1])
        used = numpy_helper.to_array(stored) if stored else run_onnxruntime(result, feed)[1]
        assert used.min() >= 0


def test_batch_positions_join_the_indices():
    head = "g (float[2,3,4] x, int64[2,1] at) => (float[2,4] y)"
    after = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] last = {1},
        int64[2] column = {2, 1}> {
        steps = Range(zero, two, one)  tall = Unsqueeze(steps, last)  batch = Expand(tall, column)
        rows = Concat<axis = 1>(batch, at)  y = GatherND(x, rows) }"""
    before = "{ y = GatherND<batch_dims = 1>(x, at) }"
    assert_rewrites("lower-gather-nd-batch", head + before, head + after)
    assert_untouched("lower-gather-nd-batch", head + after)


def test_gather_nd_without_batch_dims_gives_the_same():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        data, indices, attributes = random_gather_nd(rng, 1)
        name = "lower-gather-nd-batch"
        result, _ = lowered(name, "GatherND", data, indices, rng, [12, 13, 21], **attributes)
        assert not result.graph.node[-1].attribute


def test_gather_elements_becomes_gather_nd():
    head = "g (float[n,4] x, int64[2,3] at) => (float[2,3] y)"
    after = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[2] inner = {1, 2},
        int64[1] last = {2}, int64[3] column = {2, 3, 1}> {
        steps = Range(zero, two, one)  tall = Unsqueeze(steps, inner)  row = Expand(tall, column)
        place = Unsqueeze(at, last)  both = Concat<axis = 2>(row, place)  y = GatherND(x, both) }"""
    before = "{ y = GatherElements<axis = -1>(x, at) }"
    assert_rewrites("lower-gather-elements", head + before, head + after)


def test_lowered_gather_elements_gives_the_same():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        data, indices, attributes = random_gather(rng, op := "GatherElements")
        result, _ = lowered("lower-gather-elements", op, data, indices, rng, [11, 13], **attributes)
        assert op not in [node.op_type for node in result.graph.node]


def test_compress_flattens_and_gathers_inside_a_branch():
    graph = """g (float[2,3] x, bool[4] keep, bool c) => (float[n] y)
        <int64[1] flat = {-1}, int64[1] first = {0}> {
        y = If(c) <then_branch = a () => (float[n] t) { %s },
                   else_branch = b () => (float[n] e) { e = Reshape(x, flat) }> }"""
    after = "f = Reshape(x, flat)  z = NonZero(keep)  i = Squeeze(z, first)"
    after += "  t = Gather<axis = 0>(f, i)"
    feed = {"c": np.array(True)}
    assert_rewrites("lower-compress", graph % "t = Compress(x, keep)", graph % after, feed=feed)


def test_lowered_compress_gives_the_same():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        data = random_data(rng)
        attributes = {"axis": int(rng.integers(-data.ndim, data.ndim))} if seed % 3 else {}
        length = data.shape[attributes["axis"]] if attributes else data.size
        keep = rng.random(rng.integers(1, length + 4)) < rng.random()
        opsets = [11, 13] if attributes.get("axis", 0) < 0 else [9, 18]
        result, _ = lowered("lower-compress", "Compress", data, keep, rng, opsets, **attributes)
        assert "Compress" not in [node.op_type for node in result.graph.node]


@pytest.mark.parametrize("axis", ["", "<axis = 0>"])
def test_flags_past_the_end_of_the_data_are_ignored(axis):
    graph = f"g (float[n] x, bool[m] keep) => (float[k] y) {{ y = Compress{axis}(x, keep) }}"
    feed = {"x": np.float32([4, 5, 6]), "keep": np.array([1, 0, 1, 1, 1], bool)}
    [y] = run_onnxruntime(rewritten("lower-compress", graph, opset=9), feed)
    assert y.tolist() == [4, 6]


def test_an_operator_that_the_opset_lacks_is_not_built():
    graph = "g (float[3] x, int64[2] at) => (float[2] y) { y = Gather(x, at) }"
    assert_declines("normalize-gather-indices", graph, "Where, which came in opset 9", opset=7)


@pytest.mark.parametrize(
    ("name", "node", "reason"),
    [
        ("normalize-gather-indices", "Gather<axis = -1>(x, at)", "rank of 'x' is not known"),
        ("normalize-gather-indices", "Gather(known, far)", "out of range"),
        ("lower-gather-nd-batch", "GatherND<batch_dims = 1>(x, at)", "rank of 'at' is not known"),
        ("lower-gather-elements", "GatherElements(x, at)", "rank of 'x' is not known"),
        ("lower-gather-elements", "GatherElements<axis = 1>(known, at)", "has no axis 1"),
        ("lower-compress", "Compress(x, table)", "has rank 2"),
    ],
)
def test_near_misses(name, node, reason):
    inputs = "float[] x, int64[] at, float[3] known, bool[2,2] table"
    graph = f"g ({inputs}) => (float[] y) <int64 far = {{-4}}> {{ y = {node} }}"
    assert_declines(name, graph, reason)


def test_narrow_indices_are_widened_beside_the_batch_positions():
    text = """g (float[2,3,4] x, int32[2,1] at) => (float[2,4] y) {
        y = GatherND<batch_dims = 1>(x, at) }"""
    assert "Cast" in [n.op_type for n in rewritten("lower-gather-nd-batch", text, 29).graph.node]
