"""The command as a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import onnx

from oracle import parse
from samples import sample

COMMAND = Path(sys.executable).with_name("onnx-inspect")


def command(*args, **environment):
    env = os.environ | environment
    return subprocess.run([COMMAND, *args], capture_output=True, text=True, env=env, check=False)


def test_help_does_not_wait_for_onnx():
    done = command("--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "compare" in done.stdout
    assert imported & {"click", "onnx", "numpy", "textual"} == {"click"}


def test_without_a_terminal_the_debugger_runs_the_model():
    done = command(sample("nan_in_norm"))
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "FAULT: 1 fault found")
    assert "no terminal" in done.stderr


def test_a_name_that_the_locale_lacks(tmp_path):
    model = parse('g (float[2] "größe") => (float[2] y) { y = Neg("größe") }')
    onnx.save(model, tmp_path / "model.onnx")
    done = command("info", tmp_path / "model.onnx", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, "")
    assert r"gr\xf6\xdfe" in done.stdout
