"""The first screen of a large model, and what its rows say."""

import re
from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from oracle import parse
from samples import SAMPLES
from terminal import NARROW, opened

BLOCK = ["MatMul({}, w{i})", *["Relu({})", "Neg({})", "Abs({})", "Sigmoid({})", "Exp({})"] * 2]
X = {"x": np.ones((3, 8), np.float32)}


def with_weights(text, **shapes):
    model = parse(text)
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(np.ones(shape, np.float32), name))
    return model


def stack(exporter, odd=None):
    """Six blocks of one 8×8 product each. The odd one has a bias too."""
    lines, last, paths = [], "x", []
    for i in range(6):
        for j, call in enumerate([*BLOCK, *["Add({}, bias)"] * (i == odd)]):
            lines.append(f"v{i}_{j} = {call.format(last, i=i)}")
            last = f"v{i}_{j}"
            paths.append(f"layer.{i}")
    text = f"g (float[n,8] x) => (float[n,8] {last}) {{ {' '.join(lines)} }}"
    model = with_weights(text, bias=(8,), **{f"w{i}": (8, 8) for i in range(6)})
    for number, (node, path) in enumerate(zip(model.graph.node, paths, strict=True)):
        own = f"{node.op_type}_{number}"
        names = {"torchscript": f"/net/{path}/{own}", "tensorflow": f"net/{path}/{own};other/x"}
        node.name = names.get(exporter, own)
        if exporter == "dynamo":
            scopes = str(["", "net", f"net.{path}", own])
            node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    return model


def row(terminal, words):
    """Its words from these on."""
    line = next(line for line in terminal.lines if words in line.partition("┃│")[0])
    return line[line.index(words) :].partition("┃")[0].split()


@pytest.mark.parametrize("exporter", ["torchscript", "tensorflow", "dynamo", "nameless"])
async def test_equal_blocks_are_one_row_with_their_costs(exporter):
    async with opened(stack(exporter), X) as terminal:
        title = "MatMul block" if exporter == "nameless" else "net.layer.0–5"
        assert terminal.rows == ["x", title, "v5_10"]
        assert row(terminal, "×6") == ["×6", "384", "1.15k", "f32[3,8]"]  # 6·64, and 3 times that.
        await terminal.press("#")
        assert row(terminal, "×6")[-1] == "f32[n,8]"


async def test_a_block_that_differs_stands_out():
    async with opened(stack("torchscript", odd=2), X) as terminal:
        assert terminal.rows[1:-1] == ["layer.0–1", "layer.2", "layer.3–5"]
        assert row(terminal, "layer.2")[:3] == ["layer.2", "≠", "72"]
        assert terminal.text.count("≠") == 1


async def test_an_attribute_makes_a_block_differ():
    model = stack("torchscript")
    for number, node in enumerate(n for n in model.graph.node if n.op_type == "Relu"):
        node.op_type = "Elu"
        node.attribute.add(name="alpha", type="FLOAT", f=2.0 if number == 11 else 1.0)
    async with opened(model, X) as terminal:
        assert terminal.rows[1:-1] == ["layer.0–4", "layer.5"]


async def test_a_quantizer_belongs_to_the_block_that_it_serves():
    model = stack("torchscript")
    for i in range(6):
        product = model.graph.node[i * (len(BLOCK) + 1)]
        name = f"/net/layer.{i - 1}/out_QuantizeLinear" if i else "x_QuantizeLinear"
        quantizer = helper.make_node("QuantizeLinear", [product.input[0], "bias"], [f"q{i}"], name)
        product.input[0] = f"q{i}"
        model.graph.node.insert(i * (len(BLOCK) + 1), quantizer)
    async with opened(model, X) as terminal:
        assert terminal.rows[1:-1] == ["net.layer.0–5"]


async def test_a_step_and_a_search_unfold_their_place():
    async with opened(stack("torchscript"), X) as terminal:
        folded = terminal.rows
        await terminal.press("n")
        assert terminal.rows[3:5] == ["MatMul_0", "Relu_1"]
        await terminal.press("left", "left")
        assert terminal.rows == folded
        await terminal.press("right", "down", "right")
        assert terminal.selected == "/net/layer.1/MatMul_11"
        await terminal.answer("/", "Exp_65")
        assert "Exp_65" in terminal.rows
        await terminal.press("+")
        assert len(terminal.rows) == 68
        await terminal.press("-")
        assert terminal.rows == folded


async def test_sizes_and_costs_follow_the_inputs():
    async with opened(stack("dynamo"), dims={"n": 3}) as terminal:
        bigger = replace(terminal.session.request, dims={"n": 5})
        await terminal.workspace.work(lambda session: session.request_inputs(bigger))
        await terminal.settle()
        assert row(terminal, "×6")[2:] == ["1.92k", "f32[5,8]"]


async def test_work_that_cannot_be_counted_is_not_left_blank():
    model = stack("torchscript")
    model.graph.node.insert(0, helper.make_node("Compress", ["x", "keep"], ["kept"], axis=0))
    model.graph.node[1].input[0] = "kept"
    model.graph.input.append(helper.make_tensor_value_info("keep", TensorProto.BOOL, ["n"]))
    async with opened(model, dims={"n": 100}) as terminal:
        assert row(terminal, "×6")[1:3] == ["384", "?"]


async def test_shape_nodes_and_pairs_fold_into_their_readers():
    model = parse("""g (float[n,8] x) => (float[n,8] y) <float step = {0.5}> {
        [size] s = Shape(x)  [whole] t = Abs(s)  [ones] o = ConstantOfShape(t)
        [q] a = QuantizeLinear(x, step)  [dq] b = DequantizeLinear(a, step)  [add] y = Add(b, o)
    }""")
    async with opened(model, X) as terminal:
        assert terminal.rows == ["x", "ones", "add", "y"]
        assert row(terminal, "Add")[:2] == ["Add", "qdq"]
        assert terminal.state.outline.junctions[2].reads.bit_count() == 2
        await terminal.press("K")
        assert terminal.rows == ["x", "size", "whole", "ones", "q", "dq", "add", "y"]


@pytest.mark.parametrize(
    ("call", "weight", "words", "multiply_adds"),
    [
        ("Conv<strides=[2,2]>(x, w)", (6, 4, 3, 3), "Conv 3×3 /2 4→6 ", 6 * 4 * 4 * 4 * 9),
        ("Conv<group=4>(x, w)", (4, 1, 3, 3), "Conv 3×3 4→4 g4 ", 4 * 7 * 7 * 9),
        ("ConvTranspose(x, w)", (4, 5, 2, 2), "ConvTranspose 2×2 4→5 ", 4 * 81 * 5 * 4),
        ("MatMul(x, w)", (9, 2), "MatMul 9×2 ", 4 * 9 * 9 * 2),
        ("Transpose<perm=[0,2,3,1]>(x)", (1,), "Transpose 0,2,3,1 ", 0),
    ],
)
async def test_a_row_says_what_matters(call, weight, words, multiply_adds):
    text = f"g (float[1,4,9,9] x) => (float[a,b,c,d] y) {{ y = {call} }}"
    async with opened(with_weights(text, w=weight)) as terminal:
        assert words in terminal.text
        assert counted_in(terminal) == (multiply_adds, True)


def counted_in(terminal):
    main = terminal.state.graph_index.main
    return main.architecture.multiply_adds(main.graph.nodes, terminal.state.fed_types)


SCORES = 2 * (2 * 5 * 5 * 8)  # Queries by keys, and weights by values.


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("com.microsoft.Attention<num_heads=2>(x, w, b)", (2 * 5 * 8 * 24 + SCORES, True)),
        ("com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x)", (SCORES, True)),
        ("Attention<q_num_heads=2, kv_num_heads=2>(x, x, x)", (SCORES, True)),
        ("Attention(past, past, past, , past, past)", (2 * (2 * 2 * 3 * 4) * 6, True)),
        ('Einsum<equation="bsi,io->bso">(x, w)', (2 * 5 * 8 * 24, True)),
        ('Einsum<equation="...i,io">(x, w)', (2 * 5 * 8 * 24, True)),
        ('Einsum<equation="bqd,bkd->bqk">(x, x)', (SCORES // 2, True)),
        ('Einsum<equation="bsi->bis">(x)', (0, True)),
        ('Einsum<equation="bsi,io,o->bs">(x, w, b)', (0, False)),
        ("com.microsoft.Attention<num_heads=0>(x)", (0, False)),
        ("com.microsoft.FastGelu(x)", (0, True)),
        ("com.microsoft.MoE(x, w, w)", (0, False)),
    ],
)
async def test_fused_products_are_counted_and_unknown_operators_are_not(call, expected):
    model = with_weights(
        f"g (float[2,5,8] x) => (z) {{ y = {call} z = Neg(x) }}",
        w=(8, 24),
        b=(24,),
        past=(2, 2, 3, 4),
    )
    del model.opset_import[:]
    model.opset_import.extend(
        [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    )
    async with opened(model) as terminal:
        assert counted_in(terminal) == expected


async def test_an_input_keeps_its_exact_name():
    model = stack("tensorflow")
    model.graph.input[0].name = model.graph.node[0].input[0] = "net/in/x:0"
    async with opened(model, dims={"n": 3}) as terminal:
        assert row(terminal, "net/in/x:0") == ["net/in/x:0", "f32[3,8]"]


async def test_the_exporters_notes_are_one_line():
    model = stack("dynamo")
    notes = model.graph.node[0].metadata_props
    notes.add(key="namespace", value=": Net/net.layer.0: Block/linear: aten.linear")
    notes.add(key="pkg.torch.onnx.stack_trace", value='File "net.py", line 12, in forward')
    notes.add(key="owner", value="search team")
    async with opened(model, X) as terminal:
        assert "from net.py:12, in net.layer.0" in terminal.text
        assert "owner search team" in terminal.text
        assert "pkg.torch" not in terminal.text
        assert "namespace" not in terminal.text


async def test_a_mask_that_all_blocks_share_does_not_set_the_first_apart():
    model = stack("torchscript")
    for node in (n for n in model.graph.node if n.op_type == "Neg"):
        node.op_type = "Add"
        node.input.append("mask")
    model.graph.node.insert(1, helper.make_node("Sign", ["x"], ["sign"], "/net/layer.0/Sign"))
    model.graph.node.insert(2, helper.make_node("Neg", ["sign"], ["mask"], "/net/layer.0/Neg"))
    async with opened(model, X) as terminal:
        assert row(terminal, "×6")[:2] == ["×6", "384"]
        assert "≠" not in terminal.text


@pytest.mark.parametrize(
    ("call", "stored"),
    [
        ("com.microsoft.MatMulNBits<K=32, N=4, bits=4, block_size=16>(x, w, s)", (4, 2, 8)),
        ("com.microsoft.DynamicQuantizeMatMul(x, w, s)", (32, 4)),
        ("com.microsoft.QGemm(x, s, s, w, s, s)", (32, 4)),
        ("MatMulInteger(x, w, s, s)", (32, 4)),
    ],
)
async def test_a_quantized_matrix_has_the_parameters_of_its_original(call, stored):
    model = with_weights(f"g (float[3,32] x) => (y) {{ y = {call} }}", w=stored, s=(4,))
    async with opened(model) as terminal:
        main = terminal.state.graph_index.main
        assert main.architecture.parameters.count(main.graph.nodes) == 32 * 4
        assert "32×4" in terminal.text


async def test_a_block_lstm_is_counted():
    async with opened(SAMPLES / "block_lstm.onnx") as terminal:
        main, types = terminal.state.graph_index.main, terminal.state.fed_types
        [node] = (n for n in main.graph.nodes if n.op == "BlockLSTM")
        steps, batch, width = types[main.graph][node.inputs[1]].shape
        units = main.constant(node.inputs[8]).size // 4
        assert counted_in(terminal) == (steps * batch * (width + units) * 4 * units, True)


@pytest.mark.parametrize(
    "nodes",
    [
        "q, a, z = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, z) f = Cast<to=1>(p)"
        " both = Mul(a, s) y = Mul(f, both)",
        "q = Cast<to=2>(x) p = MatMulInteger(q, w) f = Cast<to=1>(p) y = Mul(f, s)",
        "f = Cast<to=1>(w) v = Mul(s, f) y = MatMul(x, v)",
        "y = com.microsoft.DynamicQuantizeLSTM(x, w, w, , , , , , s, s, s, s)",
    ],
)
async def test_a_scale_is_no_parameter(nodes):
    model = with_weights(f"g (float[3,32] x) => (y) {{ {nodes} }}", s=(4,))
    model.graph.initializer.append(numpy_helper.from_array(np.ones((32, 4), np.int8), "w"))
    async with opened(model) as terminal:
        main = terminal.state.graph_index.main
        assert main.architecture.parameters.count(main.graph.nodes) == 32 * 4


def renamed(model, rename):
    for node in model.graph.node:
        node.name = rename(node.name)
    return model


async def test_the_first_of_keras_blocks_has_no_number():
    model = renamed(stack("tensorflow"), lambda n: n.replace("layer.0", "layer").replace(".", "_"))
    async with opened(model, X) as terminal:
        assert terminal.rows[1:-1] == ["net.layer_0–5"]


async def test_a_long_mask_is_one_row_without_repeats_too():
    model = stack("torchscript")
    for number, node in enumerate(model.graph.node):
        node.name = node.name.replace(f"layer.{number // 11}", "abcdef"[number // 11])
        if number < 11:
            node.op_type, node.name = "Identity", f"/net/mask_{number}"
            del node.input[1:]
    model.graph.node.add(op_type="Neg", name="/head", input=["v5_10"], output=["y"])
    model.graph.output[0].name = "y"
    async with opened(model, X) as terminal:
        assert terminal.rows[:4] == ["x", "net", "Identity … Identity", "b"]


async def test_names_start_in_one_column():
    model = renamed(
        stack("torchscript"), lambda name: name.replace("Neg", "a_rather_long_name" * 2)
    )
    async with opened(model, X, size=(80, 40)) as terminal:
        await terminal.press("n")
        relu, neg = (re.search(rf".*●  +{op} +", terminal.text)[0] for op in ("Relu", "Neg"))
        assert len(relu) == len(neg)


async def test_a_modules_name_is_whole_beside_the_errors():
    model = renamed(stack("torchscript"), lambda name: name.replace("/net", "/text_model/encoder"))
    async with opened(model, X) as terminal:
        await terminal.press("x")
        assert terminal.state.comparison
        assert "▸ text_model.encoder.layer.0–5 ×6" in terminal.text


async def test_a_small_terminal_opens_fewer_modules():
    stages, ops = "abcde", ["Neg", *["Relu", "Abs", "Exp", "Sin"] * 4]
    lines = [f"v{i + 1} = {op}(v{i})" for i, op in enumerate(ops * len(stages))]
    model = parse(f"g (float[3] v0) => (float[3] v{len(lines)}) {{ {' '.join(lines)} }}")
    for number, node in enumerate(model.graph.node):
        stage, place = divmod(number, len(ops))
        block = f"layer.{(place - 1) // 4}/" if place else ""
        node.name = f"/stage_{stages[stage]}/{block}{node.op_type}"
    async with opened(model) as terminal:
        wide = terminal.rows
    async with opened(model, size=NARROW) as terminal:
        assert len(terminal.rows) < len(wide)
        assert all(f"stage_{stage}" in terminal.text for stage in stages)
        assert row(terminal, "stage_e")[:3] == ["stage_e", "4", "blocks"]
        assert "params" in terminal.text
        assert "×4" in terminal.text
