"""Files that change while they are open, and the corners of what they may hold."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnx_inspect as oi
from onnx_inspect.progress import Cancelled, watching
from oracle import parse
from stored_models import W, X, assert_computes, contents, save_with_data
from terminal import opened


@pytest.fixture(params=["copied", "mapped"])
def model(request, tmp_path, monkeypatch):
    if request.param == "mapped":
        monkeypatch.setattr("onnx_inspect.model.external._MOST_COPIED", 0, raising=False)
    return save_with_data(tmp_path / "m.onnx")


def export_again(model):
    save_with_data(model, scale=2)


def export_afresh(model):
    Path(f"{model}.data").unlink()
    export_again(model)


def cut_short(model):
    Path(f"{model}.data").write_bytes(b"")


@pytest.mark.parametrize("change", [export_again, export_afresh, cut_short])
def test_no_work_starts_on_a_changed_data_file(model, change):
    session = oi.open(model, X)
    oi.apply_passes(session, "remove-identity")
    change(model)
    before = contents(model.parent)
    works = [oi.diagnose, oi.apply_passes, oi.compare, oi.Session.resume, oi.Session.outputs]
    for work in [*works, lambda session: oi.export(session, model.with_name("out.onnx"))]:
        with pytest.raises(oi.InspectError, match=r"m\.onnx\.data has changed .* reload"):
            work(session)
    assert contents(model.parent) == before


def test_a_change_during_an_export_writes_nothing(model):
    session = oi.open(model)
    with watching(lambda *progress: export_afresh(model)), pytest.raises(oi.InspectError):
        oi.export(session, model.with_name("out.onnx"))
    assert len(contents(model.parent)) == 2


def test_a_value_outlives_its_data_file(tmp_path):
    value = oi.open(model := save_with_data(tmp_path / "m.onnx")).value("w")
    export_again(model)
    np.testing.assert_array_equal(value, -W)
    cut_short(model)
    np.testing.assert_array_equal(value, -W)


def test_a_deleted_data_file_is_still_whole(model):
    session = oi.open(model, X)
    Path(f"{model}.data").unlink()
    np.testing.assert_array_equal(session.value("y"), W)


def test_reloading_takes_the_steps_again_and_a_cancel_loses_none(model):
    def cancel(*progress):
        if len(session.history.entries) == 2:
            raise Cancelled

    session = oi.open(model, X)
    oi.apply_passes(session, "remove-identity,fold-constants")
    export_again(model)
    with watching(cancel), pytest.raises(Cancelled):
        oi.reload_and_replay(session)
    report = oi.reload_and_replay(session)
    assert [step.nodes for step in report.steps] == [2, 1]
    assert_computes(oi.export(session, model.with_name("out.onnx"))[0], scale=2)


async def test_the_screen_offers_to_reload(model):
    async with opened(model, X) as terminal:
        await terminal.answer("/", "w")
        await terminal.workspace.work(lambda session: oi.apply_passes(session, "remove-identity"))
        await terminal.press("c", "enter")
        cut_short(model)
        for key in "2cEu":
            await terminal.press(key)
            assert "L reloads the model" in terminal.text
        await terminal.press("L", "down", "enter")
        assert "m.onnx.data is short" in terminal.text
        export_again(model)
        await terminal.press("L", "down", "enter", "c")
        assert "revision 1*" in terminal.status
        np.testing.assert_array_equal(terminal.session.value("y"), 2 * W)


def with_defaults(folder):
    """Its function has an external tensor as one default, and a graph that holds one as another."""
    model = parse(
        """<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
        g (float[2] x, bool c) => (float[2] y) { a = Identity(x)  y = my.F(a, c) }
        <domain: "my", opset_import: ["" : 18]> F (v, c) => (r) {
            k = Constant<value: tensor = @bias>()
            b = If(c)<then_branch: graph = @branch, else_branch: graph = @branch>
            r = Sum(v, k, b) }"""
    )
    (folder / "data").write_bytes(np.float32([10, 20, 100, 200]).tobytes())
    tensors = [numpy_helper.from_array(np.float32([0, 0]), name) for name in ("bias", "inner")]
    for tensor, offset in zip(tensors, (0, 8), strict=True):
        onnx.external_data_helper.set_external_data(tensor, "data", offset, 8)
        tensor.ClearField("raw_data")
    branch = onnx.parser.parse_graph("branch () => (float[2] out) { out = Neg(inner) }")
    branch.initializer.append(tensors[1])
    defaults = helper.make_attribute("bias", tensors[0]), helper.make_attribute("branch", branch)
    model.functions[0].attribute_proto.extend(defaults)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


@pytest.mark.parametrize("passes", ["remove-identity", "inline-functions", "simplify"])
def test_the_defaults_of_a_function_run_and_are_exported(tmp_path, passes):
    feed = {"x": np.float32([1, 2]), "c": np.array(True)}
    session = oi.open(with_defaults(tmp_path), feed)
    assert session.value("y").tolist() == [-89, -178]
    assert not oi.apply_passes(session, passes).faults
    (tmp_path / "far").mkdir()
    exported = oi.export(session, tmp_path / "far" / "out.onnx")[0]
    assert oi.open(exported, feed).value("y").tolist() == [-89, -178]
    assert not oi.compare(oi.open(exported, feed)).faults


async def test_the_screen_steps_through_a_default_graph(tmp_path):
    async with opened(with_defaults(tmp_path)) as terminal:
        await terminal.press(*"s" * 10, *"p" * 3, "c")
        assert terminal.status.endswith("finished")


def polygraphy_array(values):
    np.save(file := io.BytesIO(), np.float32(values))
    return {"array": base64.b64encode(file.getvalue()).decode(), "polygraphy_class": "ndarray"}


def test_polygraphy_folders_give_their_first_iteration(command):
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"), "m.onnx")
    for number, x in enumerate(([1, 2], [3, 4])):
        y = {"values": polygraphy_array(np.negative(x)), "polygraphy_class": "LazyArray"}
        result = {"outputs": {"y": y}, "polygraphy_class": "IterationResult"}
        saved = {
            "in": {"x": polygraphy_array(x)},
            "out": {"lst": [["runner", [result]]], "polygraphy_class": "RunResults"},
        }
        for folder, document in saved.items():
            Path(folder).mkdir(exist_ok=True)
            Path(folder, f"{number:010}.json").write_text(json.dumps(document))
    assert oi.open("m.onnx", "in").inputs["x"].tolist() == [1, 2]
    status, printed = command("compare", "m.onnx", "--inputs", "in", "--expected", "out")
    assert status == 0
    assert "2 sets of inputs" in printed
    assert command("compare", "m.onnx", "--input", "x=[3,4]", "--expected", "out")[0] == 1
