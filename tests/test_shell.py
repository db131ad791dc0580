"""Printed commands mean in a shell what they say."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx import TensorProto, helper, numpy_helper

from onnx_inspect import shell
from onnx_inspect.cli import cli
from onnx_inspect_tui.key_advice import with_keys

NAMES = ["x;echo hi;", "a b", "it's", "$(echo hi)", "`echo hi`", "a\\", "a\\'b", "*", "é\n\x1b'"]


def read_by_bash(words):
    done = subprocess.run(["bash", "-c", f"printf '%s\\0' {words}"], capture_output=True, text=True)
    return done.stdout.split("\0")[:-1]


def test_a_shell_reads_each_word_back():
    words = [*NAMES, "", "=ls", "~", "plain/path.onnx"]
    assert read_by_bash(shell.command(*words)) == words
    assert shell.command("run", Path("-o/m.onnx"), "a=1") == "run ./-o/m.onnx a=1"


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (None, r"""C:\m.onnx 'x;$y' 'it''s' 'a b\' '"&%A%'"""),
        ("$P$G", r'''C:\m.onnx "x;$y" "it's" "a b\\" """&"^%"A"^%""'''),
    ],
)
def test_windows_shells(monkeypatch, prompt, expected):
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "win32")
        patch.setattr("os.environ", {"PROMPT": prompt} if prompt else {})
        printed = shell.command("C:\\m.onnx", "x;$y", "it's", "a b\\", '"&%A%')
    assert printed == expected


def advice_of(tmp_path, node, inputs, constant, *options):
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    weight = numpy_helper.from_array(constant, "c")
    graph = helper.make_graph([node], "g", inputs, [output], [weight])
    onnx.save(helper.make_model(graph), tmp_path / "m.onnx")
    printed = CliRunner().invoke(cli, ["run", str(tmp_path / "m.onnx"), *options]).output
    return re.findall("Next: (.*)", printed)


@pytest.mark.parametrize("name", NAMES)
def test_advice_on_a_shape_quotes_the_name(tmp_path, name):
    data = helper.make_tensor_value_info(name, TensorProto.FLOAT, [None])
    node = helper.make_node("Gather", [name, "c"], ["y"])
    (advice,) = advice_of(tmp_path, node, [data], np.array([100_000_000_000]))
    option = re.search("use (--shape .*) or --inputs", advice)[1]
    assert read_by_bash(option) == ["--shape", f"{name}:SHAPE"]
    assert with_keys(advice).endswith("use the key i")


@pytest.mark.parametrize("name", NAMES)
def test_advice_on_a_value_quotes_the_name(tmp_path, name):
    inputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, []) for n in (name, "b")]
    node = helper.make_node("Sum", [name, "b", "c"], ["y"])
    (advice,) = advice_of(tmp_path, node, inputs, np.array(1, np.float32), "--input", "b=1")
    assert read_by_bash(advice.partition("or use ")[2]) == ["--input", f"{name}=VALUE"]
