"""What operators ask of their operands, by operator and slot."""

import math

from onnx_inspect.inputs.tracing import Use, follow

# These hand the elements of their first input on unchanged.
_MOVING = {
    *("Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Slice", "Split", "Gather", "GatherElements", "GatherND", "Expand", "Tile", "Pad"),
    *("ReduceMax", "ReduceMin", "SequenceAt"),
}
# Where indices go: the slot of the table, and the axis that they count along by default.
TABLES = {
    **{(op, 1): (0, 0) for op in ("Gather", "GatherElements", "GatherBlockQuantized")},
    **{(op, 1): (0, 0) for op in ("Scatter", "ScatterElements")},
    **{(op, 1): (0, 1) for op in ("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss")},
    **{("EmbedLayerNormalization", slot): (table, 0) for slot, table in ((0, 2), (1, 4), (8, 3))},
    ("ArrayFeatureExtractor", 1): (0, -1),
    ("RoiAlign", 2): (0, 0),
    ("RotaryEmbedding", 3): (1, 0),
}
# Where lengths go: the slot of the sequence.
LENGTHS = {("LSTM", 4): 0, ("GRU", 4): 0, ("RNN", 4): 0, ("ReverseSequence", 1): 0}
LENGTHS[("BlockLSTM", 0)] = 1
# Operands for which one number is always safe.
SAFE: dict[tuple[str, int], float] = {
    **dict.fromkeys([("TopK", 1), ("Pad", 1), ("Slice", 4), ("Range", 2), ("Expand", 1)], 1),
    **dict.fromkeys([("Slice", 1), ("Range", 0), ("CumSum", 1), ("CumProd", 1)], 0),
    **dict.fromkeys([("SequenceAt", 1), ("Clip", 1), ("Dropout", 1), ("Dropout", 2)], 0),
    **dict.fromkeys([("Resize", 2), ("Upsample", 1), ("Clip", 2)], 1),
    **dict.fromkeys([("Acosh", 0), ("OneHot", 1)], 2),
    ("NonMaxSuppression", 3): 0.5,
}
AXES = {("Slice", 3), ("Unsqueeze", 1), ("Pad", 3)}
POSITIVE = {
    *((op, 0) for op in ("Sqrt", "Log", "Log1p", "ReduceLogSum", "Reciprocal")),
    *((op, 0) for op in ("Acos", "Asin", "Atanh", "Bernoulli")),
    *((op, 1) for op in ("Div", "Mod", "QuantizeLinear", "DequantizeLinear")),
    ("BatchNormalization", 4),
}


def offset_after(use: Use, offset: int) -> int | None:
    """What has been added to the input's elements, for as long as they are still its own."""
    op = use.node.op
    if (op in _MOVING and use.slot == 0) or op == "Concat" or (op == "Where" and use.slot):
        return offset
    if (op == "Add" and use.slot < 2) or use.place == ("Sub", 0):
        added = use.number(1 - use.slot)
        if added is not None and math.isfinite(added):
            return offset + int(added if op == "Add" else -added)
    return None


def offset_after_sums(use: Use, offset: int) -> int | None:
    """Also past what keeps positive elements positive, as the degrees of a graph's nodes do."""
    return offset if use.place == ("ReduceSum", 0) else offset_after(use, offset)


def starts_fields(use: Use) -> bool:
    """Whether each column gets an offset of its own into one table, as in recommenders."""
    if use.node.op != "Add" or use.slot > 1 or math.prod(use.stored_shape(1 - use.slot)) < 2:
        return False
    later = (follow(use.scope, output, 0, offset_after) for output in use.node.outputs)
    return any(other.place in TABLES for uses in later for other, _ in uses)
