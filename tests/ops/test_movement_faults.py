"""What the operators that move or draw elements say about bad operands, and whom they blame."""

import numpy as np
import pytest
from onnx import numpy_helper

from onnx_inspect.model.load import load
from onnx_inspect.ops.call import Call, Dim, Element, KernelError
from onnx_inspect.ops.operation import Operation
from onnx_inspect.ops.registry import built_in_kernel
from onnx_inspect.ops.schema import find_schema
from oracle import assert_agrees, single_node


def x(*shape):
    return np.ones(shape, np.float32)


def f(value):
    return np.array(value, np.float32)


def operands(inputs):
    """Plain lists and numbers are int64 tensors, and tuples are sequences."""
    return [
        list(v) if isinstance(v, tuple) else np.array(v, int) if isinstance(v, list | int) else v
        for v in inputs
    ]


def execute(op, *inputs, opset=24, **options):
    """Run a node, and return its remarks."""
    model, _ = single_node(op, [0] * len(inputs), opset=opset, **options)
    [node] = load(model).graph.nodes
    call = Call(node.outputs, opset)
    operation = Operation(node, built_in_kernel("", op, opset), find_schema("", op, opset))
    with np.errstate(all="ignore"):
        operation(operands(inputs), call)
    return call.remarks


def fault(message, suspect, op, *inputs, **options):
    return pytest.param(message, suspect, op, inputs, options, id=f"{op}: {message}")


BIG = 2**44
FAULTS = [
    fault(
        "{0} [7,2,8] (112 values) to [4,5,4] (80 values)",
        Element(1, 1),
        "Reshape",
        x(7, 2, 8),
        [4, 5, 4],
    ),
    fault("(18 values) to [1,2,3] (6 values)", Element(1, 0), "Reshape", x(3, 6), [1, 2, 3]),
    fault("(8 values) to [2,2] (4 values)", Dim(0, 2), "Reshape", x(2, 2, 2), [2, 2]),
    fault("(0 values) to [3,2]", Dim(0, 0), "Reshape", x(0, 2), [3, 2]),
    fault("12 values cannot be divided by 10", Element(1, 2), "Reshape", x(2, 6), [0, -1, 5]),
    fault("only one size may be -1", Element(1, 1), "Reshape", x(4), [-1, -1]),
    fault("-2 is not a size", Element(1, 0), "Reshape", x(4), [-2, -2]),
    fault("the 0 at position 1 copies", Element(1, 1), "Reshape", x(4), [4, 0]),
    fault("the -1 could be any size", Dim(0, 0), "Reshape", x(0, 3), [0, -1]),
    fault("{1} [] has rank 0", Dim(1), "Reshape", x(4), 4),
    fault("at axis 3 (valid: -2 to 2)", Dim(0), "Flatten", x(2, 2), axis=3),
    fault("axis -1 of {0} [1,3]: its size is 3", Dim(0, 1), "Squeeze", x(1, 3), [-1]),
    fault("axes [0,-3] name axis 0 twice", Element(1), "Unsqueeze", x(2), [0, -3]),
    fault("axis 2 is outside the result", Dim(0), "Unsqueeze", x(2), axes=[2], opset=11),
    fault("each axis from 0 to 1 once", None, "Transpose", x(2, 2), perm=[0, 0]),
    fault("is for rank 2, but {0} [2] has rank 1", Dim(0), "Transpose", x(2), perm=[1, 0]),
    fault("size 4, which is neither 1 nor 6", Dim(0, 1), "Expand", x(1, 4), [2, 6]),
    fault("the negative size -1", Element(1, 1), "Expand", x(1), [2, -1]),
    fault("one count for each axis of {0} [2,2]", Dim(1, 0), "Tile", x(2, 2), [2]),
    fault("the negative count -1", Element(1, 0), "Tile", x(2), [-1]),
    fault("{0} = [2,-3] holds the negative size", Element(0, 1), "ConstantOfShape", [2, -3]),
    fault(
        "must hold one element", None, "ConstantOfShape", [2], value=numpy_helper.from_array(x(2))
    ),
    fault("exactly one value attribute", None, "Constant", value_int=1, value_float=1.0),
    fault("the step {2} is 0", Element(2), "Range", 0, 5, 0),
    fault("from 0.0 to nan by 1.0 has no length", Element(1), "Range", f(0), f(np.nan), f(1)),
    fault("the depth {1} is 0", Element(1), "OneHot", [0], 0, x(2)),
    fault("the off and the on value", Dim(2), "OneHot", [0], 2, x(3)),
    fault(
        "{0} [2] and {1} [2,2]: their ranks are 1 and 2", Dim(0), "Concat", x(2), x(2, 2), axis=0
    ),
    fault("axis 1 has sizes 2 and 3", Dim(2, 1), "Concat", x(1, 2), x(4, 2), x(1, 3), axis=0),
    fault("axis 1 has sizes 2 and 3", Dim(0, 1), "Concat", x(0, 2), x(1, 3), axis=0),
    fault("axis 1 is outside {0}", Dim(0), "Concat", x(2), x(2), axis=1),
    fault("add up to 4, but axis 0 of {0} [5]", Element(1), "Split", x(5), [2, 2], outputs=2),
    fault("make 2 parts, but the node has 3", Element(1), "Split", x(4), [2, 2], outputs=3),
    fault("into 2 equal parts", Dim(0, 0), "Split", x(5), outputs=2, opset=13),
    fault("only the last is smaller", Dim(0, 0), "Split", x(5), outputs=4, num_outputs=4),
    fault("num_outputs is 3", None, "Split", x(6), outputs=2, num_outputs=3),
    fault("cannot have both", None, "Split", x(6), [6], num_outputs=1),
    fault("a step of 0", Element(4, 0), "Slice", x(4), [0], [2], [0], [0]),
    fault("name axis 0 twice", Element(3), "Slice", x(4, 4), [0, 0], [2, 2], [0, -2]),
    fault("{1} = [0] and {2} = [2,2] differ in length", Dim(2, 0), "Slice", x(4, 4), [0], [2, 2]),
    fault("differ in length", None, "Slice", x(4), starts=[0], ends=[1, 1], opset=9),
    fault("must hold 4 values", Dim(0), "Pad", x(2, 2), [1, 1]),
    fault("-2 and -1 remove more than it has", Dim(0, 0), "Pad", x(2), [-2, -1]),
    fault("leave no edge values", Dim(0, 0), "Pad", x(0), [1, 1], mode="edge"),
    fault("mode is 'mirror'", None, "Pad", x(2), [1, 1], mode="mirror"),
    fault("one size for each of the axes", Dim(1, 0), "CenterCropPad", x(2, 2), [1]),
    fault("a multiple of 4 for blocksize 2", Dim(0, 1), "DepthToSpace", x(1, 6, 1, 1), blocksize=2),
    fault("a multiple of 2", Dim(0, 3), "SpaceToDepth", x(1, 1, 2, 3), blocksize=2),
    fault("at least rank 2", Dim(0), "Trilu", x(2)),
    fault("length 3 at [1] of {1}", Element(1, 1), "ReverseSequence", x(2, 2), [1, 3]),
    fault("index 4 is outside axis 0 of {0}", Element(1, 0), "Gather", x(4), 4),
    fault("(valid: -4 to 3)", Element(1, 1), "Gather", x(0, 4), [0, -5], axis=1),
    fault("index 2 at [0,1] of {1}", Element(1, 1), "GatherElements", x(2, 2), [[0, 2]]),
    fault("must have the same rank", Dim(1), "GatherElements", x(2, 2), [0]),
    fault("3 indices reach past 2", Dim(1, 1), "GatherElements", x(2, 2), [[0, 0, 0]]),
    fault(
        "at [1,1] of {1} is outside axis 1", Element(1, 3), "GatherND", x(4, 2), [[3, 1], [0, 2]]
    ),
    fault("must hold 1 to 1 coordinates", Dim(1, 1), "GatherND", x(4), [[0, 0]]),
    fault("differ on batch axis 0", Dim(1, 0), "GatherND", x(2, 2), [[0]], batch_dims=1),
    fault("a rank above batch_dims", Dim(1), "GatherND", x(2, 2), [0], batch_dims=1),
    fault("index 2 is outside", Element(1, 0), "Scatter", x(2), [2], x(1), opset=10),
    fault("index -3 is outside", Element(1, 0), "ScatterElements", x(2), [-3], x(1)),
    fault("{2} is [1], and must be [2]", Dim(2, 0), "ScatterElements", x(2), [0, 1], x(1)),
    fault("index 2 at [0,0] of {1}", Element(1, 0), "ScatterND", x(2), [[2]], x(1)),
    fault("{2} is [1,1], and must be [1,3]", Dim(2, 1), "ScatterND", x(2, 3), [[0]], x(1, 1)),
    fault("(valid: 0 to 2)", Element(2, 0), "TensorScatter", x(1, 4, 1), x(1, 2, 1), [3]),
    fault("is longer on axis 1", Dim(1, 1), "TensorScatter", x(1, 2, 1), x(1, 3, 1)),
    fault("is the batch axis", Dim(0), "TensorScatter", x(2, 1), x(2, 1)),
    fault("holds 1 tensor (valid: -1 to 0)", Element(1), "SequenceAt", (x(1),), 1),
    fault("(valid: -1 to 1)", Element(2), "SequenceInsert", (x(1),), x(1), 2),
    fault("int64", None, "SequenceInsert", (x(1),), [1]),
    fault("nothing to erase", Dim(0), "SequenceErase", ()),
    fault("nothing to join", Dim(0), "ConcatFromSequence", (), axis=0),
    fault(
        "item 1 of {0} [3]: axis 0", Dim(0), "ConcatFromSequence", (x(2), x(3)), axis=0, new_axis=1
    ),
    fault("the part size {1} is 0", Element(1), "SplitToSequence", x(2), 0),
    fault("is an empty optional", Element(0), "OptionalGetElement", None),
    fault("1.5 at [1] of {0} is not a probability", Element(0, 1), "Bernoulli", f([0, 1.5])),
    fault("its largest value is nan", Element(0, 1), "Multinomial", f([[0, np.nan]])),
    fault("the ratio {1} is 1", Element(1), "Dropout", x(2), f(1), np.array(True)),
    fault("must name a float type", None, "RandomNormalLike", [1]),
    fault("of memory is free", Element(1), "Expand", x(1), [BIG]),
    fault("of memory is free", Element(1), "Tile", x(1), [BIG]),
    fault("of memory is free", Element(1), "Range", 0, BIG, 1),
    fault("of memory is free", Element(1), "Pad", x(1), [0, BIG]),
    fault("of memory is free", Element(0), "ConstantOfShape", [BIG]),
    fault("of memory is free", Element(1), "OneHot", [0], BIG, x(2)),
    fault("of memory is free", Dim(1), "Gather", np.broadcast_to(f(1), (1, BIG)), [0, 0]),
    fault("of memory is free", None, "Concat", *[np.broadcast_to(f(1), BIG)] * 2, axis=0),
    fault("of memory is free", None, "RandomUniform", shape=[BIG]),
]


@pytest.mark.parametrize(("message", "suspect", "op", "inputs", "options"), FAULTS)
def test_fault(message, suspect, op, inputs, options):
    with pytest.raises(KernelError) as caught:
        execute(op, *inputs, **options)
    assert message in caught.value.message
    assert next(iter(caught.value.suspects), None) == suspect


@pytest.mark.parametrize(
    ("message", "op", "inputs", "options"),
    [
        ("should have rank 1", "Unsqueeze", [x(2), 0], {}),
        ("should have rank 1", "Expand", [x(1), 3], {}),
        ("should have rank 1", "Pad", [x(2), [[1, 1]]], {}),
        ("should have rank 1", "Compress", [x(2, 2), np.eye(2, dtype=bool)], {}),
        ("should be a scalar", "Range", [0, [3], 1], {}),
        ("name an axis twice", "Squeeze", [x(1, 2), [0, 0]], {}),
        ("both 0 and -1", "Reshape", [x(0, 6), [0, -1, 2]], {"allowzero": 1}),
        ("needs opset 19", "Pad", [x(2), [1, 1]], {"mode": "wrap", "opset": 18}),
        ("needs opset 18", "ScatterND", [x(2), [[0]], f([5])], {"reduction": "max", "opset": 16}),
        ("needs the input split", "Split", [x(4)], {"outputs": 2}),
        ("selects past the 1 entries", "Compress", [x(1), np.ones(2, bool)], {}),
        ("different updates", "ScatterElements", [x(2), [0, -2], f([3, 4])], {}),
    ],
)
def test_forbidden_form_that_onnxruntime_runs(message, op, inputs, options):
    [remark] = execute(op, *inputs, **options)
    assert message in remark.message
    assert_agrees(op, *operands(inputs), **options)


def test_repeating_the_same_update_is_no_conflict():
    assert not execute("ScatterElements", x(2), [0, 0, 1], f([3, 3, np.nan]))


@pytest.mark.parametrize(
    ("op", "data", "options"),
    [("ConstantOfShape", [], {}), ("Expand", [x(1)], {}), ("Reshape", [x(0)], {"allowzero": 1})],
)
def test_an_empty_result_of_absurd_sizes(op, data, options):
    with pytest.raises(KernelError, match="too large for a tensor"):
        execute(op, *data, [0, 2**62], **options)
