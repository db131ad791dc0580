"""A failure names the constant, input or node that set the offending number."""

import numpy as np
import pytest
from onnx import helper

import onnx_inspect
from onnx_inspect.api.diagnosing import diagnose, explain, node_of_cause
from onnx_inspect.rewrite.engine import applier
from onnx_inspect.run.breakpoints import Breakpoint
from oracle import parse
from samples import sample


def ones(*shape):
    return np.ones(shape, np.float32)


def stored(model, **shapes):
    for name, shape in shapes.items():
        model.graph.initializer.append(helper.make_tensor(name, 1, shape, ones(*shape).ravel()))
    return model


# The graph, the shapes of its weights, its inputs, the node that fails and the first cause.
FAILURES = {
    "a baked batch fails three nodes later": (
        """g (float[b,2,2] x) => (float[b,2] y) <int64[2] flat = {1, -1}> {
            f = Reshape(x, flat) t = Tanh(f) u = Mul(t, t) [dense] y = MatMul(u, w) }""",
        {"w": (4, 2)}, {"x": ones(3, 2, 2)}, "dense", "flat",
    ),
    "a baked length among sizes that are right": (
        """g (float[b,s,8] x) => (float[b,s,2,4] y) <int64[2] heads = {2, 4}> {
            n = Shape<end=1>(x) [five] f = Constant<value_ints=[5]>()
            to = Concat<axis=0>(n, f, heads) [split] y = Reshape(x, to) }""",
        {}, {"x": ones(2, 7, 8)}, "split", "five",
    ),
    "a baked batch behind a -1 and a Transpose": (
        """g (float[b,s,8] x, float[b,1,s,s] mask) => (y)
            <int64[1] one = {1}, int64[3] rest = {-1, 2, 4}> {
            to = Concat<axis=0>(one, rest) h = Reshape(x, to)
            q = Transpose<perm=[0,2,1,3]>(h) k = Transpose<perm=[0,2,3,1]>(h)
            scores = MatMul(q, k) [masked] y = Add(scores, mask) }""",
        {}, {"x": ones(3, 5, 8), "mask": ones(3, 1, 5, 5)}, "masked", "one",
    ),
    "a class token expanded to a baked batch": (
        """g (float[b,s,4] x) => (y) <int64[3] to = {1, 1, 4}> {
            cls = Expand(token, to) [join] y = Concat<axis=1>(cls, x) }""",
        {"token": (4,)}, {"x": ones(2, 3, 4)}, "join", "to",
    ),
    "traced indices of an assignment": (
        """g (float[n,2] x) => (y) <int64[3,1] rows = {0, 1, 2}> {
            u = Neg(x) [put] y = ScatterND(x, rows, u) }""",
        {}, {"x": ones(5, 2)}, "put", "rows",
    ),
    "the first of no matches": (
        """g (float[n] x) => (y) <int64 first = {0}> {
            m = IsNaN(x) [find] k = Compress(x, m) [pick] y = Gather(k, first) }""",
        {}, {"x": ones(5)}, "pick", "find",
    ),
    "a baked range of positions": (
        """g (float[b,s,4] x) => (y) <int64 zero = {0}, int64 six = {6}, int64 one = {1}> {
            at = Range(zero, six, one) p = Gather(table, at) [add] y = Add(x, p) }""",
        {"table": (9, 4)}, {"x": ones(2, 3, 4)}, "add", "six",
    ),
    "a baked slice of a causal mask": (
        """g (float[s,s] x) => (y) <int64[2] from = {0, 0}, int64[2] to = {4, 4}> {
            m = Slice(bias, from, to) [add] y = Add(x, m) }""",
        {"bias": (8, 8)}, {"x": ones(3, 3)}, "add", "to",
    ),
    "a stored table of positions": (
        "g (float[b,s,4] x) => (y) { r = Relu(x) [add] y = Add(r, positions) }",
        {"positions": (1, 6, 4)}, {"x": ones(2, 3, 4)}, "add", "positions",
    ),
    "a baked initial state": (
        """g (float[s,b,2] x) => (y) <int64[3] size = {1, 1, 3}> {
            h = ConstantOfShape(size) [rnn] y = RNN<hidden_size=3>(x, w, r, "", "", h) }""",
        {"w": (1, 3, 2), "r": (1, 3, 3)}, {"x": ones(4, 2, 2)}, "rnn", "size",
    ),
    "a baked size of a Resize": (
        """g (float[1,1,h,w] x) => (y) <int64[4] size = {1, 1, 8, 8}> {
            d = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) u = Resize(d, "", "", size)
            [add] y = Add(u, x) }""",
        {}, {"x": ones(1, 1, 6, 6)}, "add", "size",
    ),
    "the second of two strides does not divide": (
        """g (float[1,1,h,w] x) => (y) <float[4] twice = {1, 1, 2, 2}> {
            [first] a = Conv<strides=[2,2], pads=[1,1,1,1]>(x, k)
            [second] b = Conv<strides=[2,2], pads=[1,1,1,1]>(a, k)
            u = Resize(b, "", twice) [join] y = Concat<axis=1>(a, u) }""",
        {"k": (1, 1, 3, 3)}, {"x": ones(1, 1, 9, 9)}, "join", "second",
    ),
    "a convolution without padding beside a skip": (
        "g (float[1,1,n] x) => (y) { [conv] c = Conv(x, k) r = Relu(c) [add] y = Add(x, r) }",
        {"k": (1, 1, 3)}, {"x": ones(1, 1, 8)}, "add", "conv",
    ),
    "a Squeeze without axes drops a batch of one": (
        """g (float[b,3,1] x) => (y) {
            [drop] s = Squeeze(x) r = Relu(s) [swap] y = Transpose<perm=[1,0]>(r) }""",
        {}, {"x": ones(1, 3, 1)}, "swap", "drop",
    ),
    "an offset takes an index past the table": (
        """g (int64[s] ids) => (y) <int64 offset = {4}> {
            at = Add(ids, offset) [embed] y = Gather(table, at) }""",
        {"table": (5, 2)}, {"ids": [0, 2]}, "embed", "offset",
    ),
    "an index passes through moves": (
        """g (int64[2,2] ids) => (y) <int64[1,2] extra = {1, 9}> {
            all = Concat<axis=0>(ids, extra) t = Transpose(all) [embed] y = Gather(table, t) }""",
        {"table": (5, 2)}, {"ids": [[0, 1], [2, 3]]}, "embed", "extra",
    ),
    "a baked k": (
        "g (float[n] x) => (y) <int64[1] k = {5}> { r = Relu(x) [top] y, i = TopK(r, k) }",
        {}, {"x": ones(3)}, "top", "k",
    ),
    "baked sizes of a Split": (
        "g (float[n] x) => (y) <int64[2] parts = {2, 2}> { [cut] y, z = Split(x, parts) }",
        {}, {"x": ones(5)}, "cut", "parts",
    ),
    "a divisor rounds to zero": (
        """g (float[n] x) => (y) <int64[1] four = {4}> {
            n = Shape(x) [windows] w = Div(n, four) [each] y = Div(n, w) }""",
        {}, {"x": ones(3)}, "each", "windows",
    ),
    "a constant of the main graph fails in a branch": (
        """g (float[b,6] x, bool c) => (y) <int64[2] to = {1, 6}> {
            y = If(c) <then_branch = t () => (float[] a) { [fold] a = Reshape(x, to) },
                       else_branch = e () => (float[] b) { b = Identity(x) }> }""",
        {}, {"x": ones(2, 6), "c": True}, "fold", "to",
    ),
    "a constant of a branch fails in the main graph": (
        """g (float[b,6] x, bool c) => (y) {
            to = If(c) <then_branch = t () => (a) { [baked] a = Constant<value_ints=[1,6]>() },
                        else_branch = e () => (b) { b = Shape(x) }>
            [fold] y = Reshape(x, to) }""",
        {}, {"x": ones(2, 6), "c": True}, "fold", "baked",
    ),
    "a baked trip count": (
        """g (float[s,2] x) => (y) <int64 trips = {5}, bool go = {1}> {
            y = Loop(trips, go) <body = b (int64 i, bool c) => (bool d, float[2] row) {
                d = Identity(c) [pick] row = Gather(x, i) }> }""",
        {}, {"x": ones(3, 2)}, "pick", "trips",
    ),
    "a baked trip count sets the length of a stack": (
        """g (float[s] x) => (y) <int64 trips = {2}, bool go = {1}> {
            rows = Loop(trips, go) <body = b (int64 i, bool c) => (bool d, float row) {
                d = Identity(c) row = Gather(x, i) }>
            [add] y = Add(rows, x) }""",
        {}, {"x": ones(3)}, "add", "trips",
    ),
    "a Scan meets a bad index": (
        """g (int64[s] ids) => (y) {
            y = Scan(ids) <num_scan_inputs = 1, body = b (int64 id) => (float[2] row) {
                [embed] row = Gather(table, id) }> }""",
        {"table": (5, 2)}, {"ids": [1, 8, 2]}, "embed", "ids",
    ),
    "a size passes through a sequence": (
        """g (float[b,4] x) => (y) <int64[2] to = {1, -1}, int64 zero = {0}> {
            f = Reshape(x, to) all = SequenceConstruct(f, x) first = SequenceAt(all, zero)
            [dense] y = MatMul(first, w) }""",
        {"w": (4, 2)}, {"x": ones(3, 4)}, "dense", "to",
    ),
}  # fmt: skip


@pytest.mark.parametrize("memory", [None, 1])
@pytest.mark.parametrize("name", FAILURES)
def test_first_cause(name, memory):
    text, weights, inputs, node, cause = FAILURES[name]
    report = diagnose(onnx_inspect.open(stored(parse(text), **weights), inputs, memory=memory))
    [fault] = report.faults
    assert (fault.kind, fault.node, fault.causes[0]) == ("error", node, cause)
    assert len(fault.causes) <= 3
    assert cause in fault.explanation


def session_of(name, inputs=None):
    text, weights, given, *_ = FAILURES[name]
    return onnx_inspect.open(stored(parse(text), **weights), given if inputs is None else inputs)


def test_cause_in_words():
    [fault] = diagnose(session_of("a baked length among sizes that are right")).faults
    assert fault.explanation == "the 5 is the constant five, where the data has s = 7"
    assert fault.causes == ("five", "x")
    assert fault.advice is None


def test_generated_input_is_owned_up_to():
    [fault] = diagnose(session_of("a stored table of positions", {})).faults
    assert "'x' was generated with s = 7" in fault.advice
    assert "--dim s=N" in fault.advice
    model = parse("g (float[9] x) => (y) { n = Neg(x) y = Sqrt(n) }")
    assert "--input x=" in diagnose(onnx_inspect.open(model)).faults[0].advice


def test_a_baked_batch_is_set_against_the_batch():
    model = parse("""g (float[batch,seq,4] x, float[batch,seq,1] gate) => (y)
        <int64[3] to = {1, -1, 4}> { r = Reshape(x, to) y = Mul(gate, r) }""")
    [fault] = diagnose(onnx_inspect.open(model)).faults
    assert fault.explanation.endswith("which is 1, where the data has batch = 2")
    assert "--dim batch=N" in fault.advice


def test_a_size_that_expand_keeps_is_the_datas():
    model = parse("""g (float[b,3] x) => (y) <int64[2] asked = {4, -1}, int64 keep = {-1}> {
        ones = Constant<value_ints=[1, 1]>() kept = Equal(asked, keep) to = Where(kept, ones, asked)
        wide = Expand(token, to) y = Concat<axis=0>(wide, x) }""")
    [fault] = diagnose(onnx_inspect.open(stored(model, token=(1, 1)))).faults
    assert fault.causes == ("token", "x")


def test_a_size_that_the_model_fixes_is_no_guess():
    model = stored(parse("g (float[1,3] x) => (y) { y = MatMul(x, w) }"), w=(4, 2))
    assert diagnose(onnx_inspect.open(model)).faults[0].advice is None
    text = "g (float[3,2] x, int64[1] axes) => (float[4] y) { y = ReduceSum<keepdims=0>(x, axes) }"
    assert "generated 'axes'" in diagnose(onnx_inspect.open(parse(text))).faults[0].advice


def test_generated_input_that_plays_no_part_is_not_blamed():
    model = parse("""g (int64[2] ids, float[2] other) => (y, z) <float[2] table = {1, 2}> {
        z = Relu(other) y = Gather(table, ids) }""")
    [fault] = diagnose(onnx_inspect.open(model, {"ids": [0, 5]})).faults
    assert fault.advice is None


def test_overflow_is_traced_to_its_factor():
    model = parse("""g (int32[1] n) => (y) <int32[1] large = {1000000}> {
        m = Abs(n) [area] y = Mul(m, large) }""")
    [fault] = diagnose(onnx_inspect.open(model, {"n": [5000]})).faults
    assert (fault.kind, fault.node, fault.causes) == ("overflow", "area", ("large", "n"))


def test_static_fault_is_not_repeated_by_the_run():
    model = parse("g (float[2] x) => (float[2] y) <double h = {0.5}> { [scale] y = Mul(x, h) }")
    [fault] = diagnose(onnx_inspect.open(model)).findings
    assert (fault.kind, fault.causes[0], fault.fix) == ("invalid", "h", "repair-types")


def test_explain_stops_at_the_cursor_and_diagnose_passes_breakpoints():
    session = session_of("a baked batch fails three nodes later")
    session.breakpoints.append(Breakpoint(op="Mul"))
    assert session.resume().reason == "breakpoint"
    assert not explain(session)
    assert len(session.debugger.tape) == 2
    [fault] = diagnose(session).faults
    assert explain(session) == (fault,)
    assert session.debugger.breakpoints == [Breakpoint(op="Mul")]
    assert node_of_cause(session, fault, "flat").op == "Reshape"
    session.back()
    assert not explain(session)


def test_baked_length_names_its_rewrite():
    [fault] = diagnose(onnx_inspect.open(sample("baked_length"))).faults
    assert fault.fix == "unbake-dims"


def test_fault_does_not_wait_for_a_slow_repair(monkeypatch):
    monkeypatch.setattr(applier, "_MOST_SEARCH_STEPS", 0)
    [fault] = diagnose(onnx_inspect.open(sample("baked_length"))).faults
    assert fault.causes
    assert fault.fix is None


@pytest.mark.parametrize(
    ("body", "weights", "shape", "words"),
    [
        (
            'y = GRU<hidden_size=1>(x, v, r, "", "", h0)',
            {"v": (1, 3, 2), "r": (1, 3, 1), "h0": (1, 1, 1)},
            (5, 3, 2),
            "the 1 is axis 1 of the initializer h0 [1,1,1], where the data has h = 3",
        ),
        (
            "f = Flatten(x) y = MatMul(f, v)",
            {"v": (16, 2)},
            (1, 4, 5),
            "the 16 is axis 0 of the initializer v [16,2], where the data has h = 4 and w = 5",
        ),
    ],
)
def test_baked_size_is_set_against_the_data(body, weights, shape, words):
    model = stored(parse(f"g (float[n,h,w] x) => (y) {{ {body} }}"), **weights)
    assert diagnose(onnx_inspect.open(model, {"x": ones(*shape)})).faults[0].explanation == words


def test_nodes_with_the_same_warning_share_it():
    model = parse("""<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
        g (float[2,2] x) => (float[2,2] y) {
        [a] h = com.microsoft.Inverse(x) [b] y = com.microsoft.Inverse(h) }""")
    [warning] = diagnose(onnx_inspect.open(model)).findings
    assert warning.node == "a"
    assert warning.message.endswith("(1 more node like it)")


TRACEBACK = """File "/app/train.py", line 9, in forward
    return self.block(x)
  File "/app/net.py", line 31, in forward
    y = self.fc(x.view(1, -1))
  File "/env/torch/nn/modules/linear.py", line 134, in forward
    return F.linear(input, self.weight, self.bias)"""
TORCHSCRIPT = """/env/torch/nn/modules/linear.py(134): forward
/app/net.py(31): forward
/app/train.py(9): forward"""


@pytest.mark.parametrize(
    ("notes", "doc", "source"),
    [
        (
            {
                "pkg.torch.onnx.stack_trace": TRACEBACK,
                "pkg.torch.onnx.name_scopes": "['', 'block', 'block.fc', 'linear']",
            },
            "",
            "/app/net.py:31 `y = self.fc(x.view(1, -1))`, in block.fc",
        ),
        ({"namespace": ": Net/block: net.Block/linear: aten.linear.default"}, "", "block"),
        ({}, TORCHSCRIPT, "/app/net.py:31"),
        ({}, "Multiplies two matrices.", None),
    ],
)
def test_source_line(notes, doc, source):
    model = stored(parse("g (float[1,3] x) => (y) { y = MatMul(x, w) }"), w=(4, 2))
    helper.set_metadata_props(model.graph.node[0], notes)
    model.graph.node[0].doc_string = doc
    assert diagnose(onnx_inspect.open(model)).faults[0].source == source


@pytest.mark.parametrize(
    ("value", "severity"), [("float[1] {2}", "warning"), ("float[2] {2, 3}", "fault")]
)
def test_one_element_may_be_declared_a_scalar(value, severity):
    body = f"c = Constant<value = {value}>() y = Mul(x, c)"
    session = onnx_inspect.open(parse(f"g (float[n,2] x) => (y) <float c> {{ {body} }}"))
    assert [f.severity for f in diagnose(session).findings if f.kind == "shape"] == [severity]
