"""What is known of each operator, for diagnosis, comparison, inputs, shapes and rewrites.

Operators go by their names alone, so those of other domains can be listed too.
"""

from collections.abc import Mapping
from typing import Literal, cast


def ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


# What an operator does with its elements.

UNARY = ops(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Cos Cosh Elu Erf Exp Expm1 "
    "Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not Reciprocal Relu "
    "Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"
)
ARITHMETIC = ops("Add Div Mul Sub")
COMPARISONS = ops("Equal Greater GreaterOrEqual Less LessOrEqual")
# These broadcast all their inputs against each other.
BROADCASTING = ARITHMETIC | COMPARISONS
BROADCASTING |= ops("And BitShift BitwiseAnd BitwiseOr BitwiseXor Max Mean Min Mod Or Pow Sum")
BROADCASTING |= ops("Where Xor")
ELEMENTWISE = UNARY | BROADCASTING | ops("CastLike Clip PRelu")
# Before opset 7 these broadcast only their second input, on request, and from `axis` on.
OLD_BROADCASTING = ARITHMETIC | ops("And Equal Greater Less Or Pow Xor")
COMMUTATIVE = ops("Add And Equal Mul Or Xor")

# These give their input another shape, and leave the order of its elements alone.
VIEWS = ops("Flatten Reshape Squeeze Unsqueeze")
# These only pick and arrange the elements of their data.
ARRANGING = VIEWS | ops("Concat Expand Gather Identity Slice Split Tile Transpose")
# Each element of their result is one of their data, or a fill.
COPYING = ARRANGING | ops("Compress GatherElements GatherND Pad ScatterElements ScatterND Trilu")
# These give the same numbers, in another type or the same.
CONVERSIONS = ops("Cast DequantizeLinear Identity QuantizeLinear")
# These never look at the elements of their input.
SHAPE_READERS = ops("Shape Size")
SHAPED_LIKE = ops("EyeLike RandomNormalLike RandomUniformLike")

TOTALS = ops("ReduceL1 ReduceL2 ReduceMean ReduceSum ReduceSumSquare")
EXTREMES = ops("ReduceMax ReduceMin")
REDUCTIONS = TOTALS | EXTREMES | ops("ReduceLogSum ReduceLogSumExp ReduceProd")
SOFTMAXES = ops("LogSoftmax Softmax")
# These normalize along the axes that `axis` names.
ROW_NORMALIZATIONS = SOFTMAXES | ops("LayerNormalization RMSNormalization")
IMAGE_NORMALIZATIONS = ops("GroupNormalization InstanceNormalization MeanVarianceNormalization")
NORMALIZATIONS = ROW_NORMALIZATIONS | IMAGE_NORMALIZATIONS
NORMALIZATIONS |= ops("BatchNormalization LpNormalization SimplifiedLayerNormalization")
NORMALIZATIONS |= ops("SkipLayerNormalization SkipSimplifiedLayerNormalization")
NORMALIZATIONS |= ops("EmbedLayerNormalization")
LOSSES = ops("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")

MATMULS = ops("DynamicQuantizeMatMul MatMul MatMulInteger MatMulIntegerToFloat QLinearMatMul")
LINEAR = MATMULS | ops("FusedGemm FusedMatMul Gemm MatMulNBits QGemm")
CLASSIFIERS = ops("LinearClassifier SVMClassifier TreeEnsembleClassifier")
CONVOLUTIONS = ops("Conv ConvInteger DeformConv FusedConv QLinearConv")
POOLS = ops("AveragePool LpPool MaxPool QLinearAveragePool")
RECURRENT = ops("GRU LSTM RNN")
ATTENTION = ops("Attention GroupQueryAttention LinearAttention MultiHeadAttention QAttention")
ATTENTION |= ops("DecoderAttention DecoderMaskedMultiHeadAttention LongformerAttention")
ATTENTION |= ops("PackedAttention PackedMultiHeadAttention PagedAttention SparseAttention")
# onnxruntime lets these add several tokens to a cache only in a batch of one.
ONE_ROW_PROMPTS = ops("GroupQueryAttention")
# These multiply matrices.
PRODUCTS = MATMULS | CONVOLUTIONS | RECURRENT | ATTENTION
PRODUCTS |= ops("CausalConvWithState ConvTranspose Einsum FusedGemm FusedMatMul Gemm MatMulNBits")
PRODUCTS |= ops("GroupedMatMul MatMulBnb4 NhwcConv NhwcFusedConv QGemm TransposeMatMul")
# These multiply their first operand by one matrix, or by a stack of them.
MATRIX_PRODUCTS = MATMULS | ops("FusedGemm FusedMatMul Gemm MatMulBnb4 MatMulNBits QGemm")
INTEGER_PRODUCTS = ops("ConvInteger DynamicQuantizeMatMul MatMulInteger MatMulIntegerToFloat")
INTEGER_PRODUCTS |= ops("QAttention QGemm QLinearConv QLinearMatMul")
RESIZING = ops("Resize Upsample")
TREES = ops("TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor")
FOURIER = ops("DFT STFT")

# These always draw. A Dropout does so only in training.
RANDOM = ops("Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
CONTROL_FLOW = ops("If Loop Scan")

# How an operator rounds.

# These round their result to a step of a quantized type.
QUANTIZING = ops(
    "DynamicQuantizeLinear QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearConv "
    "QLinearGlobalAveragePool QLinearLeakyRelu QLinearMatMul QLinearMul QLinearReduceMean "
    "QLinearSigmoid QLinearSoftmax QLinearWhere QuantizeLinear"
)
# These do nothing else.
QUANTIZERS = ops("DynamicQuantizeLinear QuantizeLinear")
# Only a quantized model has these.
QUANTIZED = QUANTIZING | INTEGER_PRODUCTS
QUANTIZED |= ops("DequantizeLinear DynamicQuantizeLSTM GatherBlockQuantized")
QUANTIZED |= ops("MatMulNBits QEmbedLayerNormalization")
QUANTIZED |= ops("DequantizePacked MatMulBnb4 MatMulInteger16 QMoE")
# Their result is defined by the type that they are given.
TYPE_BOUND = QUANTIZED | ops("BitCast Cast CastLike CastMap")
# On the same inputs these have exactly one right result, on a boundary too.
DECIDING = COMPARISONS | ops(
    "ArgMax ArgMin Binarizer BitCast Cast CastLike Ceil Floor Hardmax IsInf IsNaN NonZero Round "
    "Shrink Sign ThresholdedRelu TopK Unique"
)
# Approximations of these have a small absolute error, however near zero the result is.
SATURATING = RECURRENT | ops(
    "Celu Cos Elu Erf Gelu Log LogSoftmax Mish Selu Sigmoid Sin SoftmaxCrossEntropyLoss Softplus "
    "Swish Tanh"
)
# These saturate if they have a `post_transform`.
SCORING = TREES | ops("LinearClassifier LinearRegressor SVMClassifier SVMRegressor")
TRIGONOMETRIC = ops("Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan Tanh")
# These round a position or an angle, so that a large element can leak into a small one.
INTERPOLATING = RESIZING | FOURIER | ops("AffineGrid DeformConv GridSample Range RoiAlign")
INTERPOLATING |= ops("BlackmanWindow HammingWindow HannWindow MelWeightMatrix")
# These add up many elements.
SUMMING = (REDUCTIONS - EXTREMES) | NORMALIZATIONS | LOSSES
SUMMING |= ops("AveragePool CumProd CumSum Det Einsum Gemm GlobalAveragePool GlobalLpPool LpPool")
SUMMING |= ops("FusedGemm FusedMatMul MatMul MatMulNBits TransposeMatMul")
# Another kernel, or a fusion, may round these in another way.
INEXACT = ELEMENTWISE - DECIDING - ops("Abs Clip Max Min Neg Relu Where") | PRODUCTS | SUMMING
# These can leave float16's range on ordinary values.
OVERFLOWING = (TOTALS - {"ReduceL1"}) | ops("CumSum Exp Pow")
# These wrap around on integers.
WRAPPING = ops("Add BitShift Gemm MatMul Mul Sub")

# How an operator treats an infinity or a NaN.

# These reach an infinity at an ordinary operand, and not by overflow.
POLES = ops("Atanh Log1p")
# A mask stays a mask through these.
CARRY_MASKS = ARITHMETIC | (COPYING - {"Compress"}) | EXTREMES
CARRY_MASKS |= ops("Cast CastLike CumSum LogSoftmax Max MaxPool Min Neg ReduceLogSumExp Sum TopK")
CARRY_MASKS |= ops("Where")
# These give an infinity the meaning "never", so that a mask has done its work.
TAKE_MASKS = SHAPE_READERS | COMPARISONS | EXTREMES | SOFTMAXES
TAKE_MASKS |= ops("ArgMax ArgMin Attention Exp Hardmax IsInf MultiHeadAttention ReduceLogSumExp")
TAKE_MASKS |= ops("Sigmoid TopK")
# A model uses these to tell a NaN or an infinity from a number.
TEST_FINITE = ops("Equal Imputer IsInf IsNaN")
# These take a NaN for a missing value, or hand it on as one.
TAKE_GAPS = SHAPE_READERS | TREES | ops("Imputer IsNaN LabelEncoder")
CARRY_GAPS = CARRY_MASKS | ops("ArrayFeatureExtractor Scaler")


def saturates(op: str, attributes: Mapping[str, object]) -> bool:
    if op in SCORING:
        return attributes.get("post_transform", 0) not in (0, "NONE")
    return op in SATURATING or attributes.get("activation") in SATURATING


# What kind of layer an operator is to a reader. The first that has it counts.

_FAMILIES = {
    "product": PRODUCTS | SCORING,
    "normalization": NORMALIZATIONS - SOFTMAXES,
    "layout": COPYING | CONVERSIONS | SHAPE_READERS | QUANTIZERS,
    "activation": SOFTMAXES | SATURATING | ops("Clip HardSigmoid HardSwish LeakyRelu PRelu Relu"),
    "reduction": REDUCTIONS | POOLS | RESIZING | ops("GlobalAveragePool GlobalMaxPool"),
}


def family_of(op: str) -> str | None:
    return next((family for family, members in _FAMILIES.items() if op in members), None)


# What each operand is for.

# "shape" holds sizes, and "bound" is a start, a step or a pad. "end" may be either of the two.
Role = Literal[
    "data",
    "weight",
    "bias",
    "variance",
    "scale",
    "zero",
    "state",
    "lengths",
    "indices",
    "condition",
    "shape",
    "end",
    "bound",
    "axes",
    "other",
]
# These operands only say what shape the result has, or which part of the data it takes.
SETTINGS: frozenset[Role] = frozenset(("shape", "end", "bound", "axes"))

# Operands that are not listed are data.
_OPERANDS = {
    **dict.fromkeys(CONVOLUTIONS | ops("ConvTranspose Gemm"), "data weight bias other"),
    **dict.fromkeys(MATMULS, "data weight other other other other other"),
    **dict.fromkeys(NORMALIZATIONS, "data weight bias"),
    **dict.fromkeys(RECURRENT, "data weight weight bias lengths state state weight"),
    **dict.fromkeys(REDUCTIONS | ops("Squeeze Unsqueeze"), "data axes"),
    **dict.fromkeys(LOSSES, "data indices weight"),
    **dict.fromkeys(ops("Expand Reshape Tile"), "data shape"),
    **dict.fromkeys(ops("ArrayFeatureExtractor Gather GatherElements GatherND"), "data indices"),
    **dict.fromkeys(ops("Scatter ScatterElements ScatterND"), "data indices data"),
    **dict.fromkeys(ops("DequantizeLinear QuantizeLinear"), "data scale zero"),
    **dict.fromkeys(
        ops("QLinearConv QLinearMatMul"), "data scale zero weight scale zero scale zero bias"
    ),
    **dict.fromkeys(ops("Split SplitToSequence TopK Trilu Upsample"), "data bound"),
    **dict.fromkeys(ops("AffineGrid CenterCropPad OneHot"), "data bound"),
    **dict.fromkeys(ops("BlackmanWindow HammingWindow HannWindow"), "bound"),
    "BatchNormalization": "data weight bias bias variance",
    "BlockLSTM": "lengths data state state weight weight weight weight bias",
    "CastLike": "data other",
    "Compress": "data condition",
    "Col2Im": "data bound bound",
    "ConstantOfShape": "shape",
    "ConvInteger": "data weight zero zero",
    "DeformConv": "data weight other bias other",
    "DFT": "data bound axes",
    "DynamicQuantizeLSTM": "data weight weight bias lengths state state weight "
    "scale zero scale zero",
    "DynamicQuantizeMatMul": "data weight scale zero bias",
    "EmbedLayerNormalization": "indices indices weight weight weight weight bias other indices",
    "GatherBlockQuantized": "data indices scale zero",
    "GroupedMatMul": "data weight indices bias",
    "If": "condition",
    "Loop": "condition condition",
    "MatMulBnb4": "data weight scale",
    "MatMulInteger": "data weight zero zero",
    "MatMulIntegerToFloat": "data weight scale scale zero zero bias",
    "MatMulNBits": "data weight scale zero indices bias",
    "MaxUnpool": "data data bound",
    "MelWeightMatrix": "bound bound",
    "Pad": "data bound data axes",
    "QGemm": "data scale zero weight scale zero bias scale zero",
    "Range": "bound end bound",
    "Resize": "data bound bound shape",
    "ReverseSequence": "data lengths",
    "RoiAlign": "data other indices",
    "RotaryEmbedding": "data weight weight indices",
    "SequenceAt": "data other",
    "Slice": "data bound end axes bound",
    "STFT": "data bound data bound",
    "Where": "condition",
}
_ROLES = {op: cast(list[Role], roles.split()) for op, roles in _OPERANDS.items()}


def role_of(op: str, slot: int) -> Role:
    roles = _ROLES.get(op, ())
    return roles[slot] if slot < len(roles) else "data"


def slot_of(op: str, *wanted: Role) -> int | None:
    """The first operand that has one of these roles."""
    roles = (*_ROLES.get(op, ()), "data")
    return next((slot for slot, role in enumerate(roles) if role in wanted), None)


END = 2**63 - 1  # As the end of a Slice, it takes all that is left.

# An operand: an operator, and a slot among its inputs.
Slot = tuple[str, int]

# Indices count along the first axis of the data. For those that do not: the table's slot and axis.
INDEXED_TABLES: Mapping[Slot, tuple[int, int]] = {
    **{(op, 1): (0, 1) for op in LOSSES},
    ("ArrayFeatureExtractor", 1): (0, -1),
    ("EmbedLayerNormalization", 0): (2, 0),
    ("EmbedLayerNormalization", 1): (4, 0),
    ("EmbedLayerNormalization", 8): (3, 0),
    ("GroupedMatMul", 2): (1, 0),
    ("MatMulNBits", 4): (1, 1),
    ("RotaryEmbedding", 3): (1, 0),
}
# Settings that are one number, and not a list.
SCALAR_SETTINGS = frozenset(
    {
        *(("Range", slot) for slot in range(3)),
        *((op, 0) for op in ops("BlackmanWindow HammingWindow HannWindow MelWeightMatrix")),
        *((op, 1) for op in ops("DFT MelWeightMatrix OneHot STFT Trilu")),
        ("DFT", 2),
        ("STFT", 3),
    }
)
# Operands at which a zero gives an infinity.
DIVISORS = frozenset({("Div", 1), ("Log", 0), ("Reciprocal", 0)})
# Operands that are safe from 0 to 1, and not at every number.
POSITIVE = DIVISORS | {
    *((op, 0) for op in ops("Acos Asin Atanh Bernoulli Log1p ReduceLogSum Sqrt")),
    *((op, 1) for op in ops("DequantizeLinear Mod QuantizeLinear")),
    ("BatchNormalization", 4),
}
# Operands for which one number is always safe.
SAFE_VALUES: Mapping[Slot, float] = {
    **dict.fromkeys([("TopK", 1), ("Pad", 1), ("Slice", 4), ("Range", 2), ("Expand", 1)], 1),
    **dict.fromkeys([("Slice", 1), ("Range", 0), ("CumSum", 1), ("CumProd", 1)], 0),
    **dict.fromkeys([("SequenceAt", 1), ("Clip", 1), ("Dropout", 1), ("Dropout", 2)], 0),
    **dict.fromkeys([("Resize", 2), ("Upsample", 1), ("Clip", 2)], 1),
    **dict.fromkeys([("Acosh", 0), ("OneHot", 1)], 2),
    **dict.fromkeys([("TensorScatter", 2), ("MelWeightMatrix", 3)], 0),
    ("MelWeightMatrix", 2): 16_000,
    ("MelWeightMatrix", 4): 4_000,
    ("NonMaxSuppression", 3): 0.5,
}
