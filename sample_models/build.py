"""Build the sample models: python sample_models/build.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
import onnx

HEADER = '<ir_version: 10, opset_import: ["" : 18], producer_name: "onnx-inspect samples">'

# Each sample is the text of its graph, and the shapes of the weights to draw for it.
SAMPLES: dict[str, tuple[str, dict[str, tuple[int, ...]]]] = {}


def sample(name, text, **weights):
    SAMPLES[name] = text, weights


sample(
    "conv_net",
    """(float[batch,3,16,16] image) => (float[batch,10] probabilities)
    <float[8] var = {1, 0.5, 2, 1, 1.5, 0.8, 1, 1.2}> {
      ["/stem/Conv"] stem = Conv<pads = [1,1,1,1]>(image, stem_weight)
      ["/stem/BatchNormalization"] normed = BatchNormalization(stem, gamma, beta, mean, var)
      ["/stem/Relu"] features = Relu(normed)
      ["/block/Conv"] inner = Conv<pads = [1,1,1,1]>(features, block_weight, block_bias)
      ["/block/Identity"] shortcut = Identity(features)
      ["/block/Add"] joined = Add(inner, shortcut)
      ["/block/Relu"] block = Relu(joined)
      ["/pool/MaxPool"] halved = MaxPool<kernel_shape = [2,2], strides = [2,2]>(block)
      ["/pool/GlobalAveragePool"] pooled = GlobalAveragePool(halved)
      ["/head/Flatten"] flat = Flatten(pooled)
      ["/head/Transpose"] columns = Transpose(head_weight)
      ["/head/MatMul"] product = MatMul(flat, columns)
      ["/head/Add"] logits = Add(product, head_bias)
      ["/head/ArgMax"] unused = ArgMax<axis = 1>(logits)
      ["/head/Softmax"] probabilities = Softmax(logits)
    }""",
    stem_weight=(8, 3, 3, 3),
    gamma=(8,),
    beta=(8,),
    mean=(8,),
    block_weight=(8, 8, 3, 3),
    block_bias=(8,),
    head_weight=(10, 8),
    head_bias=(10,),
)

ATTENTION = """(int64[batch,seq] input_ids) => (float[batch,seq,16] hidden) {
  ["/embed/Gather"] x = Gather(embedding, input_ids)
  ["/attention/Shape"] batch_size = Shape<end = 1>(x)
  LENGTH
  ["/attention/Constant"] heads = Constant<value = int64[2] {2, 24}>()
  ["/attention/Concat"] split_shape = Concat<axis = 0>(batch_size, length, heads)
  ["/attention/qkv/MatMul"] qkv = MatMul(x, qkv_weight)
  ["/attention/Reshape"] by_head = Reshape(qkv, split_shape)
  ["/attention/Transpose"] head_first = Transpose<perm = [0,2,1,3]>(by_head)
  ["/attention/Split"] q, k, v = Split<axis = 3, num_outputs = 3>(head_first)
  ["/attention/Transpose_1"] k_columns = Transpose<perm = [0,1,3,2]>(k)
  ["/attention/MatMul"] scores = MatMul(q, k_columns)
  ["/attention/Constant_1"] depth = Constant<value = float {8}>()
  ["/attention/Sqrt"] temperature = Sqrt(depth)
  ["/attention/Div"] scaled = Div(scores, temperature)
  ["/attention/Softmax"] attention = Softmax(scaled)
  ["/attention/MatMul_1"] mixed = MatMul(attention, v)
  ["/attention/Transpose_2"] token_first = Transpose<perm = [0,2,1,3]>(mixed)
  ["/attention/Shape_2"] merged_shape = Shape(x)
  ["/attention/Reshape_1"] merged = Reshape(token_first, merged_shape)
  ["/attention/Identity"] dropped = Identity(merged)
  ["/attention/Add"] attended = Add(x, dropped)
  ["/norm/LayerNormalization"] normed = LayerNormalization(attended, gamma, beta)
  ["/mlp/up/MatMul"] wide = MatMul(normed, up_weight)
  ["/mlp/Relu"] active = Relu(wide)
  ["/mlp/down/MatMul"] narrow = MatMul(active, down_weight)
  ["/mlp/Add"] hidden = Add(normed, narrow)
}"""
for name, length in {
    "transformer_block": '["/attention/Shape_1"] length = Shape<start = 1, end = 2>(x)',
    "baked_length": '["/attention/Constant_2"] length = Constant<value = int64[1] {12}>()',
}.items():
    sample(
        name,
        ATTENTION.replace("LENGTH", length),
        embedding=(50, 16),
        qkv_weight=(16, 48),
        gamma=(16,),
        beta=(16,),
        up_weight=(16, 32),
        down_weight=(32, 16),
    )

sample(
    "control_flow",
    """(float[steps,4] x) => (float[4] state, float[steps,4] states)
    <float[4] start = {0, 0, 0, 0}, bool go = {1}, float zero = {0}, int64 first = {0}> {
      [shape] sizes = Shape(x)
      [length] count = Gather(sizes, first)
      [recur] state, states = Loop(count, go, start) <body = step (
          int64 i, bool going, float[4] before) => (bool still, float[4] after, float[4] seen) {
        [pick] row = Gather(x, i)
        [mix] mixed = MatMul(before, recurrence)
        [add] total = Add(row, mixed)
        [sum] balance = ReduceSum<keepdims = 0>(total)
        [test] is_positive = Greater(balance, zero)
        [choose] after = If(is_positive) <
          then_branch = positive () => (float[4] squashed) { [squash] squashed = Tanh(total) },
          else_branch = negative () => (float[4] clipped) { [clip] clipped = Relu(total) }>
        [keep] seen = Identity(after)
        [go_on] still = Identity(going)
      }>
    }""",
    recurrence=(4, 4),
)

sample(
    "nan_in_norm",
    """(float[batch,8] x) => (float[batch,4] y)
    <int64[1] last = {-1}, float epsilon = {-10.0}> {
      ["/dense/MatMul"] hidden = MatMul(x, dense_weight)
      ["/norm/ReduceMean"] mean = ReduceMean(hidden, last)
      ["/norm/Sub"] centered = Sub(hidden, mean)
      ["/norm/Mul"] squares = Mul(centered, centered)
      ["/norm/ReduceMean_1"] variance = ReduceMean(squares, last)
      ["/norm/Add"] padded = Add(variance, epsilon)
      ["/norm/Sqrt"] deviation = Sqrt(padded)
      ["/norm/Div"] normed = Div(centered, deviation)
      ["/head/MatMul"] y = MatMul(normed, head_weight)
    }""",
    dense_weight=(8, 8),
    head_weight=(8, 4),
)

sample(
    "float16_overflow",
    """(float16[batch,4] x) => (float16[batch,4] y)
    <int64[1] last = {-1}, float[4] offsets = {300, 2, -1, 4}> {
      [to_half] bias = Cast<to = 10>(offsets)
      [shift] shifted = Add(x, bias)
      [square] squares = Mul(shifted, shifted)
      [mean] power = ReduceMean(squares, last)
      [root] rms = Sqrt(power)
      [divide] y = Div(shifted, rms)
    }""",
)

sample(
    "integer_overflow",
    """(float[batch,4] x) => (float[batch,4] y)
    <int32 height = {60000}, int32 width = {40000}> {
      [area] pixels = Mul(height, width)
      [to_float] count = Cast<to = 1>(pixels)
      [average] y = Div(x, count)
    }""",
)

sample(
    "index_past_table",
    """(float[batch,4] x) => (float[batch,4] y)
    <int64 position = {5}, int64 offset = {2}> {
      [shift] row = Add(position, offset)
      [lookup] embedded = Gather(positions, row)
      [add] y = Add(x, embedded)
    }""",
    positions=(6, 4),
)

sample(
    "short_delay",
    """(float[time,2] x) => (float[time,2] y)
    <int64[1] zero = {0}, int64[1] minus_k = {-16}> {
      [drop_last] kept = Slice(x, zero, minus_k, zero)
      [prepend] delayed = Concat<axis = 0>(initial, kept)
      [activate] y = Tanh(delayed)
    }""",
    initial=(16, 2),
)

sample(
    "mixed_types",
    """(float[batch,3] x) => (float[batch,3] y) <double half = {0.5}> {
      [activate] positive = Relu(x)
      [scale] y = Mul(positive, half)
    }""",
)

sample(
    "unsorted",
    """(float16[batch,3] x) => (float[batch,3] y) {
      [activate] y = Relu(wide)
      [widen] wide = Cast<to = 1>(x)
    }""",
)

sample(
    "repeated_name",
    """(float[batch,3] x) => (float[batch,2] y) {
      [linear] product = MatMul(x, weight)
      [linear] y = Add(product, bias)
    }""",
    weight=(3, 2),
    bias=(2,),
)

sample(
    "training_dropout",
    """(float[batch,8] x) => (float[batch,8] y) <float ratio = {0.5}, bool training = {1}> {
      [dense] hidden = MatMul(x, weight)
      [drop] y = Dropout(hidden, ratio, training)
    }""",
    weight=(8, 8),
)

sample(
    "unknown_operator",
    """(float[batch,3] x) => (float[batch,3] y) {
      [activate] positive = Relu(x)
      [scale] y = com.example.Scale<factor = 2.0>(positive)
    }""",
)

sample(
    "optimizer_fault",
    """(float[batch,6] x) => (float[batch,6] y)
    <int64[1] last = {-1}, float four = {4}, float epsilon = {0.00001}> {
      [mean] center = ReduceMean(x, last)
      [subtract] centered = Sub(x, center)
      [power] fourth = Pow(centered, four)
      [moment] kurtosis = ReduceMean(fourth, last)
      [pad] padded = Add(kurtosis, epsilon)
      [root] spread = Sqrt(padded)
      [divide] normed = Div(centered, spread)
      [scale] scaled = Mul(normed, gamma)
      [shift] y = Add(scaled, beta)
    }""",
    gamma=(6,),
    beta=(6,),
)

sample(
    "runtime_mismatch",
    """(float[6] x) => (float[n] y)
    <int64[1] start = {3}, int64[1] end = {9223372036854775807}, int64[1] axis = {0},
     int64[1] backward = {-1}> {
      [activate] positive = Relu(x)
      [reverse] reversed = Slice(positive, start, end, axis, backward)
      [append] y = Concat<axis = 0>(positive, reversed)
    }""",
)

sample(
    "runtime_refusal",
    """(double[1,1,4,4] x) => (double[1,1,4,4] y) <double[1,1,1,1] weight = {2}> {
      [convolve] y = Conv(x, weight)
    }""",
)

sample(
    "block_lstm",
    """(float[time,batch,3] x, float[batch,2] cell, float[batch,2] state)
    => (float[time,batch,2] h) <int64 first = {0}> {
      [shape] sizes = Shape(x)
      [length] steps = Gather(sizes, first)
      [lstm] i, cs, f, o, ci, co, h = BlockLSTM<forget_bias = 1.0, cell_clip = -1.0,
        use_peephole = 1>(steps, x, cell, state, w, wci, wcf, wco, b)
    }""",
    w=(5, 8),
    wci=(2,),
    wcf=(2,),
    wco=(2,),
    b=(8,),
)

sample(
    "gathers",
    """(float[2,3,4] x) => (float[2,4] last, float[2,4] rows, float[2,1,2] picked, float[n] kept)
    <int64 minus_one = {-1}, int64[2,1] per_row = {2, -3}, int64[2,1,2] each = {0, -1, 3, 1},
     bool[3] keep = {1, 0, 1}> {
      [from_end] last = Gather<axis = -2>(x, minus_one)
      [batched] rows = GatherND<batch_dims = 1>(x, per_row)
      [elements] picked = GatherElements<axis = 2>(x, each)
      [compress] kept = Compress(x, keep)
    }""",
)


def build(name):
    text, weights = SAMPLES[name]
    model = onnx.parser.parse_model(f"{HEADER} {name} {text}")
    for domain in sorted({node.domain for node in model.graph.node} - {""}):
        model.opset_import.add(domain=domain, version=1)
    # Unlike NumPy's newer generators, this one draws the same in every release.
    random = np.random.RandomState(0)
    for weight, shape in weights.items():
        values = random.normal(0, 0.3, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, weight))
    return model


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    for name in SAMPLES:
        onnx.save(build(name), folder / f"{name}.onnx")
