"""Operators that move elements: seeded cases against onnxruntime, and values from the spec."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, defs, helper, numpy_helper

from onnx_inspect import backend
from onnx_inspect.errors import InspectError
from onnx_inspect.ops.kernels.slicing import slice_10
from onnx_inspect.tensors.values import DTYPES, ONNX_NAMES
from oracle import assert_agrees, assert_same, parse, run_onnxruntime, run_op

TYPES = [np.float32, np.float64, np.float16, np.int64, np.int32, np.uint8, np.bool_, object]
NUMBERS = [np.float32, np.float64, np.int64, np.int32]
HUGE = 2**63 - 1


def ints(values):
    return np.array(values, np.int64)


class Draw:
    """Random operands. Sizes start at 0, so empty tensors are common."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def shape(self, min_rank=1, smallest=0):
        sizes = [size for size in (0, 1, 1, 2, 2, 3, 3, 4, 5) if size >= smallest]
        return [self.pick(*sizes) for _ in range(self.int(min_rank, 4))]

    def tensor(self, shape, types=TYPES):
        values, dtype = self.rng.integers(0, 9, shape), np.dtype(self.pick(*types))
        return np.asarray(values).astype(str if dtype.kind == "O" else dtype).astype(dtype)

    def axis(self, rank):
        return self.int(-rank, rank - 1)

    def axes(self, rank):
        chosen = self.rng.permutation(rank)[: self.int(1, rank)]
        return [int(axis) - rank * self.int(0, 1) for axis in chosen]

    def indices(self, size, shape):
        return np.asarray(self.rng.integers(-np.asarray(size), size, shape))


CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


@case
def reshape(d):
    x = d.tensor(d.shape(0))
    if not x.size:
        return "Reshape", [x, ints(x.shape[::-1])], {"allowzero": 1}
    kept = d.int(0, x.ndim)
    rest = [*d.rng.permutation(x.shape[kept:]), 1]
    rest[d.int(0, len(rest) - 1)] = -1
    return "Reshape", [x, ints([0] * kept + rest)], {"opset": d.pick(7, 13, 21)}


@case
def shape(d):
    return "Shape", [d.tensor(d.shape(0))], {"start": d.int(-6, 6), "end": d.int(-6, 6)}


@case
def flatten(d):
    x = d.tensor(d.shape())
    return "Flatten", [x], {"axis": d.int(-x.ndim, x.ndim)}


def with_axes(d, op, x, axes):
    if d.int(0, 1):
        return op, [x], {"axes": axes, "opset": 11}
    return op, [x, ints(axes)], {}


@case
def squeeze(d):
    sizes = ints(d.shape())
    sizes[axes := d.axes(len(sizes))] = 1
    return with_axes(d, "Squeeze", d.tensor(sizes), axes)


@case
def unsqueeze(d):
    axes = d.axes(rank := d.int(1, 5))
    return with_axes(d, "Unsqueeze", d.tensor([2, 0, 3, 1][: rank - len(axes)]), axes)


@case
def transpose(d):
    x = d.tensor(d.shape())
    return "Transpose", [x], {"perm": d.pick(None, d.rng.permutation(x.ndim).tolist())}


@case
def expand(d):
    sizes = d.shape(0, smallest=1)
    own, target = ([d.pick(1, size) for size in sizes][d.int(0, 2) :] for _ in range(2))
    return "Expand", [d.tensor(own), ints(target)], {}


@case
def tile(d):
    x = d.tensor(d.shape(), NUMBERS)
    return "Tile", [x, d.rng.integers(0, 4, x.ndim)], {}


@case
def concat(d):
    sizes, dtype = ints(d.shape()), d.pick(*TYPES)
    axis, parts = d.axis(len(sizes)), []
    for _ in range(d.int(1, 4)):
        sizes[axis] = d.int(0, 3)
        parts.append(d.tensor(sizes, [dtype]))
    return "Concat", parts, {"axis": axis}


@case
def split(d):
    sizes, parts = d.shape(), [d.int(0, 3) for _ in range(d.int(1, 4))]
    sizes[axis := d.axis(len(sizes))] = sum(parts)
    options = {"axis": axis, "outputs": len(parts)}
    if d.int(0, 1):
        return "Split", [d.tensor(sizes)], options | {"split": parts, "opset": 11}
    return "Split", [d.tensor(sizes), ints(parts)], options | {"opset": d.pick(13, 18)}


@case
def slice_(d):
    x = d.tensor(d.shape())
    axes = d.axes(x.ndim)
    starts, ends = ([d.pick(d.int(-7, 7), d.int(-3, 3), -HUGE) for _ in axes] for _ in range(2))
    if not d.int(0, 3):
        return "Slice", [x], {"starts": starts, "ends": ends, "axes": axes, "opset": 9}
    steps = [d.pick(1, 1, 2, 3, -1, -1, -2, 100, -100) for _ in axes]
    return "Slice", [x, *map(ints, (starts, ends, axes, steps))], {"opset": d.pick(11, 13)}


@case
def pad_constant(d):
    x = d.tensor(d.shape(), NUMBERS)
    pads = [d.int(-(size // 2), 3) for size in x.shape * 2]
    if x.dtype == np.float32 and d.int(0, 1):
        return "Pad", [x], {"pads": pads, "value": 1.5, "opset": 9}
    return "Pad", [x, ints(pads), d.pick(None, d.tensor([], [x.dtype]))], {"opset": d.pick(11, 21)}


@case
def pad_from_data(d):
    x = d.tensor([size + 2 for size in d.shape()], NUMBERS)
    axes, mode = d.axes(x.ndim), d.pick("edge", "reflect", "wrap")
    limits = [x.shape[axis] - 2 if mode == "reflect" else 7 for axis in axes]
    pads = [d.int(-1, limit) for limit in limits] + [d.int(0, limit) for limit in limits]
    return "Pad", [x, ints(pads), None, ints(axes)], {"mode": mode}


@case
def gather(d):
    sizes = d.shape()
    sizes[axis := d.axis(len(sizes))] += 1
    indices = d.indices(sizes[axis], d.shape(0)[:2]).astype(d.pick(np.int32, np.int64))
    # No strings: onnxruntime copies only the first string of each gathered row.
    return "Gather", [d.tensor(sizes, TYPES[:-1]), indices], {"axis": axis}


def element_operands(d, types):
    x = d.tensor(d.shape(smallest=1), types)
    sizes = [d.int(1, size) for size in x.shape]
    sizes[axis := d.axis(x.ndim)] = d.int(0, 6)
    return x, d.indices(x.shape[axis], sizes), axis


@case
def gather_elements(d):
    x, indices, axis = element_operands(d, TYPES)
    return "GatherElements", [x, indices], {"axis": axis}


@case
def scatter_elements(d):
    x, indices, axis = element_operands(d, NUMBERS)
    inputs = [x, indices, d.tensor(indices.shape, [x.dtype])]
    if not d.int(0, 5):
        return "Scatter", inputs, {"axis": axis, "opset": 10}
    reduction = d.pick("none", "add", "mul", "max", "min")
    return "ScatterElements", inputs, {"axis": axis, "reduction": reduction}


@case
def gather_nd(d):
    x = d.tensor(d.shape(smallest=1))
    batch = d.int(0, x.ndim - 1)
    addressed = x.shape[batch : d.int(batch + 1, x.ndim)]
    indices = d.indices(addressed, [*x.shape[:batch], *d.shape(0)[:2], len(addressed)])
    return "GatherND", [x, indices], {"batch_dims": batch}


@case
def scatter_nd(d):
    reduction = d.pick("none", "none", "add", "mul", "max", "min")
    x = d.tensor(d.shape(smallest=1), TYPES if reduction == "none" else NUMBERS)
    depth, tuples = d.int(1, x.ndim), d.shape(0)[:2]
    indices = d.indices(x.shape[:depth], [*tuples, depth])
    updates = d.tensor([*tuples, *x.shape[depth:]], [x.dtype])
    return "ScatterND", [x, indices, updates], {"reduction": reduction}


@case
def compress(d):
    x = d.tensor(d.shape())
    return "Compress", [x, d.rng.random(d.int(0, 6)) < 0.6], {"axis": d.pick(None, d.axis(x.ndim))}


@case
def non_zero(d):
    return "NonZero", [d.tensor(d.shape(), [np.float32, np.int64, np.bool_])], {}


@case
def unique(d):
    x = (d.tensor(d.shape(smallest=1)[:3], [np.int64]) % 2).astype(d.pick(np.float32, np.int64))
    x = d.pick(x, x.astype(str).astype(object))
    return (
        "Unique",
        [x],
        {"axis": d.pick(None, d.axis(x.ndim)), "sorted": d.int(0, 1), "outputs": 4},
    )


@case
def trilu(d):
    return "Trilu", [d.tensor(d.shape(2), NUMBERS), ints(d.int(-6, 6))], {"upper": d.int(0, 1)}


@case
def reverse_sequence(d):
    x, time = d.tensor(d.shape(2, smallest=1)), d.int(0, 1)
    lengths = d.rng.integers(0, x.shape[time] + 1, x.shape[1 - time])
    return "ReverseSequence", [x, lengths], {"time_axis": time, "batch_axis": 1 - time}


@case
def blocks(d):
    size = d.int(1, 3)
    x = d.tensor([d.int(1, 2), 2 * size**2, size, 2 * size], [np.float32])
    op, mode = d.pick(("SpaceToDepth", None), ("DepthToSpace", "DCR"), ("DepthToSpace", "CRD"))
    return op, [x], {"blocksize": size, "mode": mode}


@case
def one_hot(d):
    indices = d.indices(6, d.shape(smallest=1))
    values = np.array([2, 5], np.float32)
    return "OneHot", [indices, ints(d.int(1, 4)), values], {"axis": d.axis(indices.ndim + 1)}


@case
def range_(d):
    dtype = d.pick(*NUMBERS, np.int16)
    unit = 0.1 if np.dtype(dtype).kind == "f" else 1
    bounds = d.int(-20, 20), d.int(-20, 20), d.pick(-3, -1, 1, 2, 7)
    return "Range", [np.array(bound * unit, dtype) for bound in bounds], {}


@case
def eye_like(d):
    x = d.tensor([d.int(0, 4), d.int(0, 4)], NUMBERS)
    return "EyeLike", [x], {"k": d.int(-5, 5), "dtype": d.pick(None, TensorProto.DOUBLE)}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(name):
    for seed in range(25):
        op, inputs, options = CASES[name](Draw(seed))
        assert_agrees(op, *inputs, **options)


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_every_element_type_moves(dtype):
    x = np.array([["1", "1"]], object) if dtype.kind == "O" else np.ones((1, 2)).astype(dtype)
    schema_types = onnx_types("Pad")
    steps = {
        "Transpose": ([], (2, 1)),
        "Reshape": ([ints([-1])], (2,)),
        "Unsqueeze": ([ints([1])], (1, 1, 2)),
        "Pad": ([ints([1, 0, 0, 1]), x[0, 0, ...]], (2, 3)),
    }
    for op, (operands, result_shape) in steps.items():
        if dtype not in schema_types:
            with pytest.raises(InspectError):
                run_op(op, x, *operands, opset=25)
            continue
        [y] = run_op(op, x, *operands, opset=25)
        assert (y.dtype, y.shape, set(y.flat)) == (dtype, result_shape, set(x.flat))


def onnx_types(op):
    allowed = defs.get_schema(op).type_constraints[0].allowed_type_strs
    return [dtype for dtype, name in ONNX_NAMES.items() if f"tensor({name})" in allowed]


def test_slice_clamps_as_the_spec_says():
    x = np.arange(3)
    for start, end, step in product([-HUGE, -4, -3, -1, 0, 2, 3, HUGE], repeat=3):
        if step:
            first, last = (bound + 3 if bound < 0 else bound for bound in (start, end))
            top = 3 if step > 0 else 2
            wanted = range(min(max(first, 0), top), min(max(last, top - 3), top), step)
            assert slice_10(x, *ints([[start], [end], [0], [step]])).tolist() == list(wanted)


def test_strided_data_is_gathered_like_contiguous_data():
    x, indices = np.arange(24).reshape(2, 3, 4).transpose(2, 0, 1), ints([[1, -1], [0, 0]])
    assert_same(run_op("Gather", x, indices, axis=1), [x.take(indices, 1)])


def strings(values):
    return np.array(values, object)


def floats(values, dtype=np.float32):
    return np.array(values, dtype)


BF16 = ml_dtypes.bfloat16
MEAN = {"reduction": "mean", "opset": 29}


@pytest.mark.parametrize(
    ("op", "inputs", "options", "expected"),
    [
        ("NonZero", [floats(1)], {}, np.zeros((0, 1), np.int64)),
        ("NonZero", [strings(["", "a"])], {}, ints([[1]])),
        ("OneHot", [ints([-1, 1]), ints(2), ints([0, 1])], {"opset": 9}, ints([[0, 0], [0, 1]])),
        ("OneHot", [floats(1.9), floats([2.5]), strings(["n", "y"])], {}, strings(["n", "y"])),
        ("Squeeze", [ints([[1]]), ints([])], {}, ints([[1]])),
        ("Pad", [strings(["a"]), ints([1, 0])], {}, strings(["", "a"])),
        ("Pad", [ints([1, 2]), ints([3, 0])], {"mode": "reflect"}, ints([2, 1, 2, 1, 2])),
        ("Pad", [ints([1, 2]), ints([-3, 3]), ints(7)], {}, ints([7, 7])),
        ("Trilu", [strings([["a", "b"]]), ints(1)], {}, strings([["", "b"]])),
        ("Trilu", [ints([[1, 2]]), ints(-HUGE - 1)], {}, ints([[1, 2]])),
        ("Gather", [strings(["a", "b"]), ints(-1)], {}, strings("b")),
        ("Gather", [strings([["a", "b"]]), ints([0])], {}, strings([["a", "b"]])),
        ("Unique", [floats([np.nan, 1, np.nan])], {}, floats([1, np.nan])),
        ("Unique", [floats([2, 1, 2], BF16)], {"opset": 28}, floats([1, 2], BF16)),
        ("Range", [ints(-HUGE), ints(HUGE), ints(HUGE)], {}, ints([-HUGE, 0])),
        ("Range", [ints(2**60), ints(2**60 + 2), ints(1)], {}, ints([2**60, 2**60 + 1])),
        ("CenterCropPad", [ints([[1, 2, 3, 4]]), ints([2, 1])], {}, ints([[2], [0]])),
        ("ScatterND", [ints(1), ints([[], []]), ints([2, 3])], {"reduction": "add"}, ints(6)),
        (
            "ScatterND",
            [ints([HUGE, -1]), ints([[0], [1]]), ints([HUGE, 0])],
            MEAN,
            ints([HUGE, -1]),
        ),
        (
            "ScatterElements",
            [floats([1e308], float), ints([0]), floats([1e308], float)],
            MEAN,
            floats([1e308], float),
        ),
        (
            "ScatterElements",
            [floats([256], BF16), ints([0, 0]), floats([1, 1], BF16)],
            {"reduction": "add"},
            floats([258], BF16),
        ),
        ("Constant", [], {"value_strings": ["a", "é"]}, strings(["a", "é"])),
        ("Constant", [], {"value_string": "a"}, strings("a")),
        ("Constant", [], {"value_float": 0.5}, floats(0.5)),
        ("Constant", [], {"value_ints": [1, 2]}, ints([1, 2])),
        ("ConstantOfShape", [ints([])], {}, floats(0)),
    ],
)
def test_values_from_the_spec(op, inputs, options, expected):
    assert_same(run_op(op, *inputs, **options), [expected])


def test_sparse_constant():
    values, places = map(numpy_helper.from_array, (floats([5, 6]), ints([1, 2])))
    sparse = helper.make_sparse_tensor(values, places, [2, 2])
    assert_same(run_op("Constant", sparse_value=sparse), [floats([[0, 5], [6, 0]])])


def test_sequences_agree_with_onnxruntime():
    model = parse("""g (float[5,2] x) => (float[?,?] y, float[?,?] z, int64 n)
        <int64 two = {2}, int64 back = {-2}> {
            parts = SplitToSequence(x, two)
            item = SequenceAt(parts, back)
            longer = SequenceInsert(parts, item, back)
            shorter = SequenceErase(longer)
            y = ConcatFromSequence<axis = 0>(shorter)
            rows = SplitToSequence<keepdims = 0>(x)
            z = ConcatFromSequence<axis = -1, new_axis = 1>(rows)
            n = SequenceLength(longer)
        }""")
    feed = {"x": np.arange(10, dtype=np.float32).reshape(5, 2)}
    assert_same(backend.prepare(model).run(feed), run_onnxruntime(model, feed))
