"""`onnx-inspect MODEL`, with a real terminal and without one."""

import os
import select
import subprocess
import sys

import pytest

from onnx_inspect.cli import main
from samples import sample

PROGRAM = "import sys; from onnx_inspect.cli import main; sys.exit(main())"


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_in_a_terminal_it_runs_to_the_end_and_quits():
    ours, theirs = os.openpty()
    command = [sys.executable, "-c", PROGRAM, sample("conv_net")]
    environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    try:
        # The last leaves the alternate screen.
        for keys, awaited in ((b"", b"ready"), (b"c", b"finished"), (b"q", b"\x1b[?1049l")):
            os.write(ours, keys)
            seen = b""
            while awaited not in seen:
                assert select.select([ours], [], [], 120)[0], seen
                seen += os.read(ours, 1 << 16)
        assert process.wait(120) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def test_without_a_terminal_it_does_what_run_does(capsys):
    model = str(sample("baked_length"))
    assert main(["run", model]) == 1
    report = capsys.readouterr().out
    assert main([model]) == 1
    printed = capsys.readouterr()
    assert printed.out == report
    assert "no terminal" in printed.err
