"""The command as a process of its own."""

import gc
import os
import subprocess
import sys
import weakref
from pathlib import Path

import onnx
import pytest

import onnx_inspect
from onnx_inspect.cli import main
from onnx_inspect.gc_pause import gc_paused, resume_collecting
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


def test_comparing_a_sound_model_loads_no_pass():
    done = command("compare", sample("transformer_block"), PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0
    assert "onnx_inspect.analysis.compare" in done.stderr
    assert "onnx_inspect.rewrite.rules" not in done.stderr


def test_the_record_of_the_first_run_is_freed():
    session = onnx_inspect.open(sample("transformer_block"))
    first = weakref.ref(session.debugger.machine)
    resume_collecting()
    session.resume()
    session.reload()
    gc.collect()
    assert first() is None


@pytest.mark.parametrize("name", ["info", "run", "compare", "debug"])
def test_a_command_turns_the_collector_on(name):
    gc.disable()
    try:
        assert (main([name, str(sample("conv_net"))]), gc.isenabled()) == (0, True)
    finally:
        gc.enable()


def test_a_pause_that_begins_as_another_ends_leaves_the_collector_on(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", lambda: False)  # As it was until the other thread went on.
        with gc_paused():
            pass
    is_on = gc.isenabled()
    gc.enable()
    assert is_on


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
