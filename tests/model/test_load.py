import io
import pickle
import random
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnx_inspect
from onnx_inspect.cli import main
from onnx_inspect.model import load as loader
from onnx_inspect.model.export import to_proto
from onnx_inspect.model.load import load
from oracle import parse
from samples import SAMPLES, sample

WEIGHT = np.arange(6000, dtype=np.float32).reshape(3, 2000)
# Field 100 as a group, which holds a group and a large field that is numbered like a graph.
GROUP = b"\xa3\x06" + b"\x0b\x08\x01\x0c" + b"\x3a\x80\x40" + bytes(8192) + b"\xa4\x06"


def weighty():
    model = parse("g (float[2000] x) => (float[3] y) { y = MatMul(w, x) }")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    return model


def external(folder, location="weights.bin"):
    path = folder / "model.onnx"
    onnx.save(weighty(), path, save_as_external_data=True, location="weights.bin")
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    return path


def checkpoint():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return file.getvalue()


def nested(depth):
    graph = "g () => (float y) { y = Constant<value = float {1}>() }"
    other = graph
    for _ in range(depth):
        graph = f"g () => (float y) {{ y = If(c)<then_branch = {graph}, else_branch = {other}> }}"
    return '<ir_version: 10, opset_import: ["" : 18]>' + graph.replace("()", "(bool c)", 1)


def refusal(path, capsys):
    assert main(["info", str(path)]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert err.count("\n") == 1
    return err


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty file"),
        (weighty().SerializeToString()[:9000], "truncated"),
        (sample("unsorted").read_bytes()[:60], "truncated"),
        (b"\x08\x0a", "truncated"),
        (weighty().SerializeToString().removesuffix(b"B\x04\n\0\x10\x12"), "before its opsets"),
        (weighty().SerializeToString() + GROUP[:-2], "truncated"),
        (weighty().SerializeToString() + GROUP[-2:], "damaged"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n<html>", "HTML page"),
        (b'<?xml version="1.0"?>\n<!DOCTYPE html>', "HTML page"),
        (checkpoint(), "PyTorch checkpoint"),
        (pickle.dumps({"weight": 1}), "PyTorch checkpoint"),
        (b"hello, world", "not an ONNX model"),
        (sample("unsorted").read_bytes().replace(b"widen", b"wid\xff\xfe"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_cause(content, words, tmp_path, capsys):
    (path := tmp_path / "m.onnx").write_bytes(content)
    assert words in refusal(path, capsys).replace(str(tmp_path), "")


@pytest.mark.parametrize("command", ["info", "run", "compare"])
def test_a_missing_file(command, tmp_path, capsys):
    assert main([command, str(tmp_path / "absent.onnx")]) == 2
    assert "absent.onnx does not exist" in capsys.readouterr().err


def test_a_folder_names_the_model_inside(capsys):
    message = refusal(SAMPLES, capsys)
    assert "is a folder" in message
    assert "baked_length.onnx" in message


def test_faults_of_the_data_file(tmp_path, capsys):
    path, data = external(tmp_path), tmp_path / "weights.bin"
    data.write_bytes(data.read_bytes()[:-1])
    assert "weights.bin is short" in refusal(path, capsys)
    data.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "weights.bin is a Git LFS pointer" in refusal(path, capsys)
    data.write_text("<!DOCTYPE html>".ljust(2 * WEIGHT.nbytes))
    assert "weights.bin is an HTML page" in refusal(path, capsys)
    data.unlink()
    assert "weights.bin is missing" in refusal(path, capsys)
    assert "'w' names no data file" in refusal(external(tmp_path, ""), capsys)


@pytest.mark.parametrize("location", ["../weights.bin", "a/../../weights.bin", "/weights.bin"])
def test_a_data_path_stays_in_the_folder(location, tmp_path, capsys):
    assert "leaves the model's folder" in refusal(external(tmp_path, location), capsys)


def test_the_hugging_face_cache_opens(tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    (snapshot := tmp_path / "snapshot").mkdir()
    external(blobs)
    for name, blob in (("model.onnx", "1f"), ("weights.bin", "2e")):
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../blobs/{blob}")
    np.testing.assert_array_equal(onnx_inspect.open(snapshot / "model.onnx").value("w"), WEIGHT)


def test_a_very_large_data_file_is_mapped_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr("onnx_inspect.model.external._MOST_COPIED", 0)
    monkeypatch.setattr("onnx_inspect.model.external._ALWAYS_COPIED", 0)
    weight = load(external(tmp_path)).graph.weights["w"].array
    with (tmp_path / "weights.bin").open("r+b") as file:
        file.write(np.float32(-1).tobytes())
    assert weight[0, 0] == -1


def test_a_new_export_over_the_file_does_not_reach_an_open_model(tmp_path):
    onnx.save(weighty(), path := tmp_path / "m.onnx")
    revision = load(path)
    path.write_bytes(b"")
    np.testing.assert_array_equal(revision.graph.weights["w"].array, WEIGHT)


@pytest.mark.parametrize("suffix", [".onnxtxt", ".textproto", ".json"])
def test_text_forms_with_a_bom_and_crlf(suffix, tmp_path):
    model = onnx.load(sample("mixed_types"))
    form = onnx.serialization.registry.get_format_from_file_extension(suffix)
    text = onnx.serialization.registry.get(form).serialize_proto(model)
    (path := tmp_path / f"m{suffix}").write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    assert [node.label for node in load(path).graph.nodes] == ["activate", "scale"]


@pytest.mark.parametrize("depth", [31, 40, 3000])
def test_nesting_past_the_limit(depth, tmp_path, capsys):
    (path := tmp_path / "m.onnxtxt").write_text(nested(depth))
    assert "nesting past the limit of 30" in refusal(path, capsys)


def test_nesting_at_the_limit_runs(tmp_path):
    onnx.save(onnx.parser.parse_model(nested(30)), path := tmp_path / "m.onnx")
    assert onnx_inspect.open(path, {"c": np.array(True)}).value("y") == 1


def test_binary_nesting_past_the_limit(tmp_path, capsys):
    model = onnx.ModelProto(ir_version=10)
    graph = model.graph
    for _ in range(60):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH").g
    graph.name = "innermost"
    (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert "nesting past the limit" in refusal(path, capsys)


def test_size_past_the_limit(tmp_path, capsys, monkeypatch):
    with (path := tmp_path / "m.onnx").open("wb") as file:
        file.truncate(2**31)
    assert "size of 2.15 GB, past the limit" in refusal(path, capsys)
    monkeypatch.setattr(loader, "MAX_NODES", 10)
    assert "15 nodes, past the limit" in refusal(sample("conv_net"), capsys)


def test_export_keeps_everything(tmp_path):
    model = weighty()
    model.doc_string, model.graph.doc_string = "a model", "a graph"
    helper.set_model_props(model, {"key": "value"})
    model.graph.node[0].metadata_props.add(key="line", value="3")
    model.graph.node.extend(onnx.load(sample("control_flow")).graph.node)
    model.training_info.add().algorithm.name = "train"
    body = [helper.make_node("Neg", ["a"], ["b"])]
    model.functions.append(helper.make_function("local", "F", ["a"], ["b"], body, []))
    values, indices = np.float32([5]), np.int64([1])
    parts = numpy_helper.from_array(values, "sparse"), numpy_helper.from_array(indices)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [3]))
    model.graph.MergeFromString(b"\xf8\x07\x01")  # Field 127, of some later ONNX.
    (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    revision = load(path)
    assert to_proto(revision).SerializeToString() == model.SerializeToString()
    assert revision.graph.weights["sparse"].array.tolist() == [0, 5, 0]


def test_an_unknown_group_is_kept(tmp_path):
    model = weighty()
    for part in (model, model.graph, model.graph.initializer[0], model.graph.node[0]):
        part.MergeFromString(GROUP)
    (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    session = onnx_inspect.open(path)
    np.testing.assert_array_equal(session.value("w"), WEIGHT)
    (out,) = onnx_inspect.export(session, tmp_path / "out.onnx")
    assert out.read_bytes() == path.read_bytes()


def test_a_doc_string_need_not_be_utf8(tmp_path):
    model = weighty()
    model.graph.doc_string = model.graph.node[0].doc_string = "caf??"
    written = model.SerializeToString().replace(b"caf??", b"caf\xe9s")
    (path := tmp_path / "m.onnx").write_bytes(written)
    assert to_proto(load(path)).SerializeToString() == written


def test_packed_weights(tmp_path):
    values = np.resize(np.arange(-8, 8), 9001).astype(
        helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
    )
    model = weighty()
    model.graph.initializer.append(numpy_helper.from_array(values, "packed"))
    onnx.save(model, path := tmp_path / "m.onnx")
    np.testing.assert_array_equal(load(path).graph.weights["packed"].array, values)


def test_a_proto_is_not_shared_with_its_owner():
    model = weighty()
    revision = load(model)
    model.graph.initializer[0].raw_data = bytes(WEIGHT.nbytes)
    np.testing.assert_array_equal(revision.graph.weights["w"].array, WEIGHT)


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(min(len(data), rng.choice([1500, len(data)])))
        data[at : at + rng.choice([1, 1, 1, 1, 0, 3])] = bytes(
            [rng.choice([0, 1, 2, 7, 97, rng.randrange(256)])]
        )
    return bytes(data)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.onnx")), ids=lambda path: path.stem)
def test_mutations_never_give_a_traceback(path, tmp_path, capsys):
    rng = random.Random(path.name)
    for _ in range(25):
        (tmp_path / "m.onnx").write_bytes(mutated(path.read_bytes(), rng))
        for command in (["info"], ["run", "--max-iterations", "50"]):
            assert main([*command, str(tmp_path / "m.onnx")]) in (0, 1, 2)
            assert "\x1b" not in "".join(capsys.readouterr())


@pytest.mark.parametrize("kind", [onnx.AttributeProto.GRAPH, onnx.AttributeProto.INT])
def test_a_branch_that_is_given_twice_is_refused(kind):
    model = parse("""g (float[2] x, bool c) => (float[2] y) { [choose] y = If(c) <
        then_branch = t () => (float[2] t) { t = Abs(x) },
        else_branch = e () => (float[2] e) { e = Neg(x) }> }""")
    model.graph.node[0].attribute.add(name="then_branch", type=kind)
    with pytest.raises(onnx_inspect.InspectError, match="choose has 'then_branch' twice"):
        load(model)
