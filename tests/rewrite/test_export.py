import os
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnx_inspect
from onnx_inspect.api import rewriting
from onnx_inspect.errors import InspectError
from onnx_inspect.model import external, save, wire
from onnx_inspect.model.editing import with_subgraphs
from onnx_inspect.model.export import to_proto
from onnx_inspect.model.load import load
from onnx_inspect.model.weight import Weight
from onnx_inspect.progress import Cancelled, watching
from oracle import parse, run_onnxruntime

W = np.arange(600, dtype="f")
X = {"x": np.ones(600, "f")}


def weighty(scale=1):
    model = parse(
        """g (float[600] x) => (float[600] y) <float one = {1}> {
        a = Identity(x)  n = Neg(v)  b = Mul(a, w)  y = Sub(b, n) }"""
    )
    model.graph.initializer.extend(numpy_helper.from_array(W * scale, name) for name in "vw")
    model.graph.initializer[-1].doc_string = "about w"
    return model


def with_data(path, location, scale=1):
    onnx.save(weighty(scale), path, save_as_external_data=True, location=location)
    return path


def simplified(path):
    session = onnx_inspect.open(path)
    assert not rewriting.apply_passes(session, "remove-identity,fold-constants").faults
    return session


def assert_right(path, scale=1):
    onnx.checker.check_model(path, full_check=True)
    np.testing.assert_array_equal(run_onnxruntime(path, X)[0], 2 * scale * W)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def ornate():
    """A model with something in each field that a rewrite has no business with."""
    model = parse(
        """<ir_version: 10, opset_import: ["" : 18, "my" : 1], producer_name: "p", doc_string: "d">
        g (float[4] x) => (float[4] y) <float lr = {1}> { a = Identity(x)  y = my.F(a, sparse) }
        <domain: "my", opset_import: ["" : 18]> F (v, s) => (r) { r = Add(v, s) }"""
    )
    graph = model.graph
    values = helper.make_tensor("sparse", TensorProto.FLOAT, [1], [5])
    indices = helper.make_tensor("", TensorProto.INT64, [1], [2])
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    for part in (model, graph, graph.node[1], graph.input[0], graph.output[0], model.functions[0]):
        part.doc_string = "kept"
        part.metadata_props.add(key="k", value="v")
    model.training_info.add().algorithm.node.append(helper.make_node("Neg", ["lr"], ["step"]))
    return model


@pytest.mark.parametrize("suffix", [".onnx", ".textproto", ".json"])
def test_a_pass_that_matches_nothing_exports_an_equal_proto(tmp_path, suffix):
    onnx.save(ornate(), tmp_path / "in.onnx")
    session = onnx_inspect.open(tmp_path / "in.onnx")
    rewriting.apply_passes(session, "fold-constants,remove-dead-nodes,sort-nodes,unique-names")
    (path,) = rewriting.export(session, tmp_path / f"out{suffix}")
    assert onnx.load(path) == ornate()


def test_a_rewrite_keeps_all_that_it_did_not_change(tmp_path):
    session, expected = onnx_inspect.open(ornate()), ornate()
    rewriting.apply_passes(session, "remove-identity,remove-dead-nodes")
    del expected.graph.node[0]
    expected.graph.node[0].input[0] = "x"
    assert onnx.load(rewriting.export(session, tmp_path / "out.onnx")[0]) == expected


def test_external_data_goes_to_a_file_of_its_own(tmp_path):
    (tmp_path / "far").mkdir()
    source = with_data(tmp_path / "in.onnx", "weights.bin")
    model, data = rewriting.export(simplified(source), tmp_path / "far" / "out.onnx")
    assert (data.name, data.stat().st_size) == ("out.onnx.data", 2 * W.nbytes)
    (tmp_path / "weights.bin").unlink()
    assert_right(model)
    assert "about w" in [tensor.doc_string for tensor in onnx.load(model).graph.initializer]


def test_untouched_external_data_loads_equal(tmp_path):
    source = with_data(tmp_path / "in.onnx", "weights.bin")
    model, _ = rewriting.export(onnx_inspect.open(source), tmp_path / "out.onnx")
    assert onnx.load(model) == onnx.load(source)


def test_over_the_source_takes_asking_and_leaves_the_session_whole(tmp_path):
    source = with_data(tmp_path / "m.onnx", "m.onnx.data")
    session = simplified(source)
    (tmp_path / "link.onnx").symlink_to(source)
    for path in (source, tmp_path / "link.onnx"):
        with pytest.raises(InspectError, match="is the source"):
            rewriting.export(session, path)
    for _ in range(3):
        rewriting.export(session, source, overwrite=True)
        assert_right(source)
        assert names_in(tmp_path) == ["link.onnx", "m.onnx", "m.onnx.1.data", "m.onnx.data"]
    rewriting.jump(session, 0)
    np.testing.assert_array_equal(session.value("v"), W)


def test_the_data_of_a_backup_survives_an_export_over_the_source(tmp_path):
    source = with_data(tmp_path / "m.onnx", "m.onnx.data")
    shutil.copy(source, tmp_path / "backup")
    rewriting.export(simplified(source), source, overwrite=True)
    assert_right(source)
    assert_right(tmp_path / "backup")


def test_a_data_file_of_another_model_is_not_written_over(tmp_path):
    other = with_data(tmp_path / "other.onnx", "out.onnx.data", scale=3)
    source = with_data(tmp_path / "in.onnx", "weights.bin")
    assert_right(rewriting.export(simplified(source), tmp_path / "out.onnx")[0])
    assert_right(other, scale=3)


def test_a_model_too_large_for_one_file_gets_a_data_file(tmp_path, monkeypatch):
    monkeypatch.setattr(save, "_MOST_EMBEDDED", 2 * W.nbytes - 1)
    onnx.save(weighty(), tmp_path / "in.onnx")
    model, _ = rewriting.export(simplified(tmp_path / "in.onnx"), tmp_path / "out.onnx")
    assert model.stat().st_size < W.nbytes
    assert_right(model)


def test_a_cancelled_export_leaves_the_earlier_one(tmp_path):
    session = simplified(with_data(tmp_path / "in.onnx", "weights.bin"))
    model, _ = rewriting.export(session, tmp_path / "out.onnx")
    before = names_in(tmp_path)

    def cancel(*progress):
        raise Cancelled

    with watching(cancel), pytest.raises(Cancelled):
        rewriting.export(session, model)
    assert names_in(tmp_path) == before
    assert_right(model)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("weights.bin", "the data file of the source"),
        (".", "is a folder"),
        ("nowhere/out.onnx", "does not exist"),
        ("out.onnxtxt", "cannot hold all of a model"),
        ("out.ort", "as its own format"),
    ],
)
def test_a_bad_target_is_refused(tmp_path, name, message):
    source = with_data(tmp_path / "in.onnx", "weights.bin")
    with pytest.raises(InspectError, match=message):
        rewriting.export(onnx_inspect.open(source), tmp_path / name, overwrite=True)
    assert names_in(tmp_path) == ["in.onnx", "weights.bin"]


def heavy():
    """Eight weights of 1 MB, with a small one and a sparse one among them."""
    sums = " ".join(f"v{i + 1} = Add(v{i}, w{i})" for i in range(8))
    model = parse(f"g (float[512,512] v0) => (float[512,512] v8) {{ {sums} }}")
    for i in range(8):
        weight = numpy_helper.from_array(np.full((512, 512), i, "f"), f"w{i}")
        weight.doc_string = "written after the raw data"
        model.graph.initializer.extend([weight, numpy_helper.from_array(W[:i], f"small{i}")])
    values, places = numpy_helper.from_array(W[:2], "sparse"), numpy_helper.from_array(np.arange(2))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [9]))
    return model


@pytest.mark.parametrize("is_external", [False, True])
def test_embedding_gives_the_bytes_that_protobuf_would(tmp_path, is_external):
    onnx.save(heavy(), tmp_path / "m.onnx", save_as_external_data=is_external)
    save.save(load(tmp_path / "m.onnx"), tmp_path / "out.onnx", embed=True)
    assert (tmp_path / "out.onnx").read_bytes() == heavy().SerializeToString()


def test_an_export_copies_no_weight(tmp_path):
    onnx.save(heavy(), tmp_path / "m.onnx")
    revision = load(tmp_path / "m.onnx")
    tracemalloc.start()
    save.save(revision, tmp_path / "out.onnx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 500_000


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "bool"])
@pytest.mark.parametrize("name", ["w", ""])
def test_a_new_large_weight_is_stored_as_onnx_would(dtype, name):
    array = (np.arange(6000) % 7).astype(dtype).reshape(60, 100).T
    assert Weight.of(name, array).to_proto() == numpy_helper.from_array(array, name)


def test_a_weight_that_a_branch_holds_too_is_written_whole_in_both_places(tmp_path):
    revision = load(
        parse("""g (bool c) => (float[2000] y) { y = If(c) <
            then_branch = t () => (float[2000] a) { a = Neg(w) },
            else_branch = e () => (float[2000] b) { b = Abs(w) }> }""")
    )
    weight = Weight.of("w", np.arange(2000, dtype="f"))
    graph = with_subgraphs(revision.graph, lambda inner: replace(inner, initializers=(weight,)))
    revision = replace(revision, graph=replace(graph, initializers=(weight,)))
    save.save(revision, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == to_proto(revision).SerializeToString()


def test_a_mapped_data_file_that_changes_while_it_is_embedded_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(external, "_MOST_COPIED", 0)
    onnx.save(heavy(), tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    revision, serialize = load(tmp_path / "m.onnx"), wire.serialize

    def changing(*arguments):
        with (tmp_path / "w.bin").open("r+b") as file:
            file.write(b"other weights")
            file.seek(0, os.SEEK_END)
            file.write(b"and more")
        return serialize(*arguments)

    monkeypatch.setattr(wire, "serialize", changing)
    with pytest.raises(InspectError, match="has changed"):
        save.save(revision, tmp_path / "out.onnx", embed=True)
    assert names_in(tmp_path) == ["m.onnx", "w.bin"]
