"""Which files a result may replace."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx_inspect as oi
from samples import sample
from stored_models import assert_computes, contents, save_with_data

NET, FAULTY = sample("conv_net"), sample("nan_in_norm")
RULES = """import onnx_inspect as oi
@oi.rule("mine", "Abs")
def mine(node, at): return None
"""
WRITERS = {
    "model": lambda to: ["rewrite", NET, "-o", to],
    "recipe": lambda to: ["rewrite", NET, "-o", "/dev/null", "--save-recipe", to],
    "npz": lambda to: ["run", NET, "--save-outputs", to],
}


def write_checkpoint(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", "")


def write_tensor(path):
    onnx.save_tensor(onnx.helper.make_tensor("t", onnx.TensorProto.INT64, [2], [1, 2]), path)


OWNED = {
    "model": lambda path: shutil.copyfile(FAULTY, path),
    "recipe": lambda path: path.write_text('{"format": 1, "steps": []}'),
    "npz": lambda path: np.savez(path, a=[1]),
    "checkpoint": write_checkpoint,
    "tensor": write_tensor,
    "notes": lambda path: path.write_text("notes"),
}


@pytest.mark.parametrize("owned", OWNED)
@pytest.mark.parametrize("written", WRITERS)
def test_only_a_file_of_the_same_kind_is_replaced_unasked(command, written, owned):
    OWNED[owned](path := Path("kept.npz"))
    before = contents()
    status, printed = command(*WRITERS[written](path))
    if written != owned:
        assert (status, contents()) == (2, before)
        assert "--overwrite" in printed
        status, _ = command(*WRITERS[written](path), "--overwrite")
    assert status == 0
    assert contents() != before


@pytest.mark.parametrize(
    "args",
    [
        ["rewrite", NET, "--rules", "rules.py", "-o", "rules.py"],
        ["rewrite", NET, "--rules", "rules.py", "-o", "out.onnx", "--save-recipe", "rules.py"],
        ["rewrite", NET, "-o", "steps.json"],
        ["run", NET, "--save-all", "model.npz"],
        ["run", FAULTY, "--save", "padded=model.npy"],
        ["run", NET, "--save-all", "a.npz", "--save-outputs", "a.npz"],
    ],
)
def test_every_option_that_writes_is_guarded(command, args):
    Path("rules.py").write_text(RULES)
    OWNED["recipe"](Path("steps.json"))
    for name in ("model.npz", "model.npy"):
        OWNED["model"](name)
    before = contents()
    status, printed = command(*args)
    assert (status, contents()) == (2, before)
    assert "--overwrite" in printed or "two results" in printed


@pytest.mark.parametrize("write", [oi.export, oi.save_recipe, oi.save_values])
def test_python_is_guarded_too(write, tmp_path):
    OWNED["notes"](path := tmp_path / "kept.npz")
    with pytest.raises(oi.InspectError, match="exists, and is not"):
        write(oi.open(NET), path)
    assert path.read_text() == "notes"
    write(oi.open(NET), path, overwrite=True)
    assert path.read_bytes() != b"notes"


@pytest.mark.parametrize("name", ["model.onnx", "inputs.npz", "test_data_set_0/input_7.pb"])
@pytest.mark.parametrize("is_earlier_result", [False, True])
def test_reduce_replaces_only_what_it_wrote(command, name, is_earlier_result):
    if is_earlier_result:
        assert command("reduce", sample("mixed_types"), "-o", "project")[0] == 0
    Path("project/test_data_set_0").mkdir(parents=True, exist_ok=True)
    OWNED["model"](Path("project", name))
    before = contents()
    status, printed = command("reduce", FAULTY, "-o", "project")
    assert (status, contents()) == (2, before)
    assert f"holds {name}, which reduce did not write" in printed
    assert command("reduce", FAULTY, "-o", "project", "--overwrite")[0] == 0
    Path("project/notes.txt").write_text("notes")
    assert command("reduce", sample("unsorted"), "-o", "project")[0] == 0
    assert len(onnx.load("project/model.onnx").graph.node) == 2
    assert Path("project/notes.txt").read_text() == "notes"


def test_reduce_never_writes_through_a_link_in_its_folder(command):
    assert command("reduce", sample("mixed_types"), "-o", "far")[0] == 0
    before = contents("far")
    Path("near").mkdir()
    for path in Path("far").iterdir():
        Path("near", path.name).symlink_to(path.absolute())
    assert command("reduce", FAULTY, "-o", "near")[0] == 2
    assert command("reduce", FAULTY, "-o", "near", "--overwrite")[0] == 0
    assert contents("far") == before
    assert not any(path.is_symlink() for path in Path("near").iterdir())


def test_a_recipe_saved_over_itself_keeps_the_steps_that_matched_nothing(command):
    steps = [
        {"pass": "sort-nodes"},
        {"pass": "remove-identity"},
        {"edit": "delete", "node": "absent"},
        {"pass": "fold-constants"},
        {"pass": "unique-names"},
    ]
    Path("r.json").write_text(json.dumps({"format": 1, "steps": steps}))
    for name, expected in (("r.json", steps), ("other.json", steps[1::2])):
        args = ["-o", "out.onnx", "--recipe", "r.json", "--save-recipe", name]
        assert command("rewrite", save_with_data(), *args)[0] == 0
        assert json.loads(Path(name).read_text())["steps"] == expected


def test_a_lone_surrogate_in_a_recipe(command):
    step = r'{"edit": "rename-value", "name": "a", "to": "\ud800"}'
    Path("r.json").write_text(f'{{"format": 1, "steps": [{step}]}}')
    status, printed = command("rewrite", save_with_data(), "-o", "o.onnx", "--recipe", "r.json")
    assert status == 2
    assert r"step 1 of r.json: \ud800 is a lone surrogate" in printed
    with pytest.raises(oi.InspectError, match="lone surrogate"):
        oi.rename_value(oi.open("m.onnx"), "a", "\ud800")


def test_a_data_file_that_a_model_elsewhere_links_to_stays(command):
    Path("far").mkdir()
    shutil.copy(save_with_data(), "far")
    Path("far/m.onnx.data").symlink_to("../m.onnx.data")
    before = contents("far")
    status, printed = command("rewrite", "m.onnx", "-o", "m.onnx")
    assert (status, contents("far")) == (0, before)
    assert "m.onnx does not use m.onnx.data" in printed
    assert_computes("m.onnx")
