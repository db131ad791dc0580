"""Each sample shows what the table in its folder says."""

import json
import re
import runpy

import onnx
import pytest

from onnx_inspect.cli import main
from samples import SAMPLES

ROWS = re.findall(
    r"^\| `(\w+)\.onnx` \| `(\w+)` \| (.*) \|$", (SAMPLES / "README.md").read_text(), re.M
)


def test_the_files_the_script_and_the_table_agree():
    script = runpy.run_path(str(SAMPLES / "build.py"))
    files = {path.stem: onnx.load(path) for path in SAMPLES.glob("*.onnx")}
    assert files == {name: script["build"](name) for name in script["SAMPLES"]}
    assert {name for name, _, _ in ROWS} == set(files)


@pytest.mark.parametrize(("name", "command", "words"), ROWS, ids=[row[0] for row in ROWS])
def test_a_sample(name, command, words, tmp_path, capsys):
    def findings(*args):
        main([*map(str, args), "--json"])
        return json.loads(capsys.readouterr().out)["findings"]

    model, out = SAMPLES / f"{name}.onnx", tmp_path / "out.onnx"
    kind, _, rest = words.partition("`: ") if words.startswith("`") else ("", "", words)
    found = findings(command, model, *(["-o", out] if command == "rewrite" else []))
    if kind:
        assert found[0]["kind"] == kind.strip("`")
    else:
        assert not [finding for finding in found if finding["severity"] == "fault"]
    for passes in re.findall(r"`([a-z]+(?:-[a-z]+)+)`", rest):
        findings("rewrite", model, "--passes", passes, "-o", out)
        assert onnx.load(out) != onnx.load(model)
        if f"Mended by `{passes}`" in rest:
            assert found[0]["fix"] == passes
            assert findings("run", out) == []
        out.unlink()
