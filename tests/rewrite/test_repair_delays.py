import numpy as np
import pytest

from oracle import assert_same, parse, run_onnxruntime
from rewriting import assert_declines, assert_rewrites, assert_untouched, rewritten

END = 2**63 - 1
CONSTANTS = f"""<float[3,2] frames = {{1, 2, 3, 4, 5, 6}},
    int64[1] zero = {{0}}, int64[1] one = {{1}},
    int64[1] two = {{2}}, int64[1] k = {{3}}, int64[1] back = {{-3}}, int64[1] end = {{{END}}},
    int64[2] corner = {{0, 1}}, int64[2] far = {{-3, 3}}, int64[2] size = {{3, 2}}>"""
DELAY = "kept = Slice(x, zero, back, zero)  y = Concat<axis = 0>(frames, kept)"
REPAIRED = "all = Concat<axis = 0>(frames, x)  y = Slice(all, zero, back, zero)"


def graph(nodes, inputs="float[seq,2] x", outputs="float[seq,2] y"):
    return f"g ({inputs}) => ({outputs}) {CONSTANTS} {{ {nodes} }}"


def random_shift(rng, looks_ahead):
    """A model that moves its input along one axis and lets in halves, that axis, and the steps."""
    opset, rank, steps = rng.choice([9, 11, 18]), rng.integers(1, 4), int(rng.integers(1, 5))
    axis = int(rng.integers(rank))
    written = [axis - rank * rng.integers(2) * (opset > 9) for _ in range(2)]
    start, end = (steps, rng.choice([END, 2**31 - 1, 10**9])) if looks_ahead else (0, -steps)
    constants = "".join(
        f"{name} = Constant<value = int64[1] {{{value}}}>() "
        for name, value in {"start": start, "end": end, "axis": written[0], "one": 1}.items()
    )
    trim = "Slice(x, start, end, axis, one)"
    if opset == 9:
        trim = f"Slice<starts = [{start}], ends = [{end}], axes = [{axis}]>(x)"
    declared, sizes = (
        ",".join(s if a == axis else "2" for a in range(rank)) for s in ("seq", str(steps))
    )
    text = f"""g (float[{declared}] x) => (float[{declared}] y)
        <int64[{rank}] size = {{{sizes}}}, float half = {{0.5}}> {{ {constants}
        frames = Expand(half, size)  kept = {trim}
        y = Concat<axis = {written[1]}>({"kept, frames" if looks_ahead else "frames, kept"}) }}"""
    return parse(text, opset), rank, axis, steps


def sequence(rng, rank, axis, length):
    return rng.normal(size=[length if a == axis else 2 for a in range(rank)]).astype(np.float32)


def shifted(x, axis, steps, looks_ahead):
    expected = np.full_like(x, 0.5)
    target, source = np.moveaxis(expected, axis, 0), np.moveaxis(x, axis, 0)
    for t in range(len(source)):
        if 0 <= (origin := t + steps if looks_ahead else t - steps) < len(source):
            target[t] = source[origin]
    return expected


def test_a_delay_joins_before_it_slices():
    assert_rewrites("repair-delay", graph(DELAY), graph(REPAIRED))
    assert_untouched("repair-delay", graph(REPAIRED))


def test_a_look_ahead_joins_before_it_slices():
    before = "kept = Slice(x, k, end)  y = Concat<axis = 0>(kept, frames)"
    after = "all = Concat<axis = 0>(x, frames)  y = Slice(all, k, end, zero)"
    assert_rewrites("repair-delay", graph(before), graph(after))


def test_the_end_may_be_computed_from_the_length():
    before = "n = Shape<end = 1>(x)  stop = Sub(n, k) " + DELAY.replace("back", "stop")
    assert_rewrites("repair-delay", graph(before), graph(REPAIRED))


def test_the_frames_may_be_expanded_as_pytorch_does():
    frames = """ones = ConstantOfShape<value = int64[1] {1}>(two)
        less = Constant<value = int64 {-1}>()  minus = Mul(ones, less)
        keep = Equal(to, minus)  target = Where(keep, ones, to)  initial = Expand(row, target) """
    frames = "width = Shape<start = 1>(x)  to = Concat<axis = 0>(k, width) " + frames
    before, after = (frames + nodes.replace("frames", "initial") for nodes in (DELAY, REPAIRED))
    inputs = "float[seq,width] x, float[1] row"
    ports = inputs, "float[seq,width] y"
    assert_rewrites("repair-delay", graph(before, *ports), graph(after, *ports))


def test_the_frames_may_be_repeated_as_pytorch_does():
    frames = """ones = ConstantOfShape<value = int64[1] {1}>(two)  wide = Expand(row, ones)
        times = Concat<axis = 0>(k, one)  initial = Tile(wide, times) """
    before, after = (frames + nodes.replace("frames", "initial") for nodes in (DELAY, REPAIRED))
    inputs = "float[seq,2] x, float[2] row"
    assert_rewrites("repair-delay", graph(before, inputs), graph(after, inputs))


def test_other_axes_of_the_slice_stay_cut():
    before = "kept = Slice(x, corner, far)  y = Concat<axis = 0>(frames, kept)"
    after = "part = Slice(x, one, k, one) " + REPAIRED.replace(", x)", ", part)")
    inputs = "float[seq,4] x"
    assert_rewrites("repair-delay", graph(before, inputs), graph(after, inputs))


def test_a_delay_in_a_branch_is_repaired_but_cannot_be_exposed():
    def branching(nodes):
        then = f"a () => (float[seq,2] t) {{ {nodes.replace('y =', 't =')} }}"
        otherwise = "b () => (float[seq,2] e) { e = Neg(x) }"
        nodes = f"y = If(c) <then_branch = {then}, else_branch = {otherwise}>"
        return graph(nodes, "float[seq,2] x, bool c")

    assert_rewrites("repair-delay", branching(DELAY), branching(REPAIRED))
    assert_declines("expose-delay-state", branching(DELAY), "inside a subgraph")


@pytest.mark.parametrize("looks_ahead", [False, True])
def test_every_length_is_shifted_rightly(looks_ahead):
    for seed in range(15):
        rng = np.random.default_rng(seed)
        model, rank, axis, steps = random_shift(rng, looks_ahead)
        repaired = rewritten("repair-delay", model)
        for length in (1, steps, steps + 3):
            x = sequence(rng, rank, axis, length)
            assert_same(run_onnxruntime(repaired, {"x": x}), [shifted(x, axis, steps, looks_ahead)])


@pytest.mark.parametrize("nodes", [DELAY, REPAIRED])
def test_the_frames_become_an_input_and_the_leftover_an_output(nodes):
    after = """all = Concat<axis = 0>(delay_state_in, x)  y = Slice(all, zero, back, zero)
        rest = Slice(all, back, end, zero)  delay_state_out = Identity(rest)"""
    after = graph(
        after,
        "float[seq,2] x, float[3,2] delay_state_in",
        "float[seq,2] y, float[3,2] delay_state_out",
    )
    before = parse(graph(nodes))
    next(node for node in before.graph.node if node.op_type == "Concat").name = "delay"
    result = assert_rewrites("expose-delay-state", before, after, same_results=False)
    expected = parse(after).graph
    assert (result.graph.input, result.graph.output) == (expected.input, expected.output)
    assert_untouched("expose-delay-state", result)


@pytest.mark.parametrize("looks_ahead", [False, True])
@pytest.mark.parametrize("passes", ["expose-delay-state", "repair-delay,expose-delay-state"])
def test_a_sequence_in_segments_equals_the_whole(passes, looks_ahead):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        model, rank, axis, steps = random_shift(rng, looks_ahead)
        exposed, x = rewritten(passes, model), sequence(rng, rank, axis, 11)
        state, results = np.full_like(sequence(rng, rank, axis, steps), 0.5), []
        direction = -1 if looks_ahead else 1
        for segment in np.split(x, [1, 3, 3, 9], axis)[::direction]:
            y, state = run_onnxruntime(exposed, {"x": segment, exposed.graph.input[1].name: state})
            results.append(y)
        whole = run_onnxruntime(model, {"x": x})
        assert_same([np.concatenate(results[::direction], axis)], whole)


def test_near_misses():
    assert_declines("repair-delay", graph(DELAY, "float[5,2] x"), "always has 5 steps")
    uneven = "kept = Slice(x, two, end)  y = Concat<axis = 0>(kept, frames)"
    assert_declines("repair-delay", graph(uneven), "drops 2 steps and adds 3")
    rolled = "tail = Slice(x, back, end) " + DELAY.replace("frames", "tail")
    assert_declines("repair-delay", graph(rolled), "a number that is not fixed")
    held = "head = Slice(x, zero, one)  edge = Expand(head, size) " + DELAY.replace(
        "frames", "edge"
    )
    assert_declines("expose-delay-state", graph(held), "come from the sequence")
    strided = "kept = Slice(x, zero, back, zero, two)  y = Concat<axis = 0>(frames, kept)"
    assert_untouched("repair-delay", graph(strided))


@pytest.mark.parametrize(
    "trim",
    [
        "stop = Neg(k)  kept = Slice(x, zero, stop, zero)",
        "cut = Slice(x, zero, back, zero)  kept = Identity(cut)",
    ],
)
def test_a_delay_is_seen_through_what_exporters_leave(trim):
    nodes = f"{trim}  y = Concat<axis = 0>(frames, kept)"
    assert_rewrites("repair-delay", graph(nodes), graph(REPAIRED))
