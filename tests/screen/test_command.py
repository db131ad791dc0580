"""`onnx-inspect MODEL`, with a real terminal and without one."""

import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from onnx_inspect.cli import main
from samples import sample
from stored_models import contents, save_with_data

PROGRAM = "import sys; from onnx_inspect.cli import main; sys.exit(main())"
MAIN_SCREEN = b"\x1b[?1049l"


@contextmanager
def in_a_terminal(program, model):
    if not hasattr(os, "openpty"):
        pytest.skip("needs a pseudo-terminal")
    ours, theirs = os.openpty()
    command = [sys.executable, "-c", program, model]
    environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)

    def exchange(keys, awaited):
        os.write(ours, keys)
        seen = b""
        while awaited not in seen:
            assert select.select([ours], [], [], 120)[0], seen
            seen += os.read(ours, 1 << 16)

    try:
        yield process, exchange
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def test_in_a_terminal_it_runs_to_the_end_and_quits():
    with in_a_terminal(PROGRAM, sample("conv_net")) as (process, exchange):
        exchange(b"", b"ready")
        exchange(b"c", b"finished")
        exchange(b"q", MAIN_SCREEN)
        assert process.wait(120) == 0


def test_without_a_terminal_it_does_what_run_does(capsys):
    model = str(sample("baked_length"))
    assert main(["run", model]) == 1
    report = capsys.readouterr().out
    assert main([model]) == 1
    printed = capsys.readouterr()
    assert printed.out == report
    assert "no terminal" in printed.err


# The export stalls in the middle of its data file, and says so.
STALLING = f"""
import os, time
from onnx_inspect.model import save
save.tick = lambda *progress: (os.write(1, b"stalled"), time.sleep(600))
{PROGRAM}"""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_during_an_export_leaves_no_draft_and_a_whole_terminal(name, tmp_path):
    model, number = save_with_data(tmp_path / "m.onnx"), getattr(signal, name)
    before = contents(tmp_path)
    with in_a_terminal(STALLING, model) as (process, exchange):
        exchange(b"", b"ready")
        exchange(b"E\r", b"stalled")
        process.send_signal(number)
        exchange(b"", MAIN_SCREEN)
        assert process.wait(120) == 128 + number
    assert contents(tmp_path) == before
