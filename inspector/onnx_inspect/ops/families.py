"""Sets of operators that behave alike."""


def ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


ELEMENTWISE = ops(
    "Abs Acos Acosh Add And Asin Asinh Atan Atanh Cast CastLike Ceil Celu Clip Cos Cosh Div Elu "
    "Equal Erf Exp Expm1 Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish LeakyRelu Less "
    "LessOrEqual Log Log1p Max Mean Min Mish Mod Mul Neg Not Or Pow PRelu Reciprocal Relu Round "
    "Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh "
    "ThresholdedRelu Where Xor"
)


# The elementwise operators that broadcast all their inputs against each other.
BROADCASTING = ops(
    "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less "
    "LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor"
)
REDUCTIONS = ops(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare"
)
# These give their input another shape, and leave the order of its elements alone.
VIEWS = ops("Flatten Reshape Squeeze Unsqueeze")
# These never look at the elements of their input.
SHAPE_READERS = ops("Shape Size")
# These always draw. A Dropout does so only in training.
RANDOM = ops("Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
RECURRENT = ops("GRU LSTM RNN")
CONTROL_FLOW = ops("If Loop Scan")
