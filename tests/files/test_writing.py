"""A written file stays what it was: a link, a pipe, private, and its owner's."""

import io
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx_inspect.files import replacing
from stored_models import W, assert_computes, contents, save_with_data

COMMAND = Path(sys.executable).with_name("onnx-inspect")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture
def piped(command):
    """Runs a command that writes to the pipe `pipe.npy`, and gives what came out of it."""

    def run(*args):
        os.mkfifo(pipe := Path("pipe.npy"))
        # With a writer of our own, the reader ends even if the command never opens the pipe.
        with ThreadPoolExecutor() as pool:
            received = pool.submit(pipe.read_bytes)
            with pipe.open("wb"):
                assert command(*args, save_with_data())[0] == 0
        assert pipe.is_fifo()
        assert len(contents()) == 2
        return io.BytesIO(received.result())

    return run


def test_a_model_goes_through_a_pipe_with_its_weights(piped):
    assert_computes(onnx.load(piped("rewrite", "-o", "pipe.npy")))


def test_values_go_through_a_pipe(piped):
    np.testing.assert_array_equal(np.load(piped("run", "--save", "v=pipe.npy")), W)


def test_a_model_on_stdout_is_not_mixed_with_the_report(tmp_path):
    (link := tmp_path / "stdout").symlink_to("/dev/stdout")
    args = [COMMAND, "rewrite", save_with_data(tmp_path / "m.onnx"), "-o", link]
    done = subprocess.run(args, capture_output=True, check=True)
    assert_computes(onnx.load_from_string(done.stdout))
    assert done.stderr.startswith(b"OK")


@pytest.mark.parametrize("real", ["real.onnx", "far/real.onnx"])
def test_a_link_is_written_through_and_both_names_work(command, real):
    Path("far").mkdir()
    save_with_data(real, scale=3, location="old.bin")
    Path("link.onnx").symlink_to(real)
    assert command("rewrite", save_with_data(), "-o", "link.onnx")[0] == 0
    assert Path("link.onnx").is_symlink()
    assert_computes("link.onnx")
    assert_computes(real)


def test_a_link_in_the_place_of_the_data_file_is_left_alone(command):
    Path("notes").write_text("notes")
    Path("out.onnx.data").symlink_to("notes")
    Path("out.onnx.1.data").symlink_to("absent")
    assert command("rewrite", save_with_data(), "-o", "out.onnx")[0] == 0
    assert (Path("notes").read_text(), Path("absent").exists()) == ("notes", False)
    assert_computes("out.onnx")


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("locked.onnx", "read-only"),
        ("models--a--b/snapshots/1/m.onnx", "Hugging Face cache"),
        ("link.onnx", "Hugging Face cache"),
        ("loop.onnx", "symbolic links"),
    ],
)
def test_what_is_refused_even_with_overwrite(command, target, words):
    for folder in ("blobs", "snapshots/1"):
        Path("models--a--b", folder).mkdir(parents=True)
    save_with_data("models--a--b/blobs/1f")
    Path("models--a--b/snapshots/1/m.onnx").symlink_to("../../blobs/1f")
    Path("link.onnx").symlink_to("models--a--b/snapshots/1/m.onnx")
    Path("loop.onnx").symlink_to("loop.onnx")
    save_with_data("locked.onnx").chmod(0o444)
    before = contents()
    status, printed = command("rewrite", "locked.onnx", "-o", target, "--overwrite")
    assert (status, contents()) == (2, before)
    assert words in printed


@pytest.mark.parametrize("location", ["m.onnx.data", "weights.bin"])
def test_private_weights_stay_private(command, location):
    save_with_data(location=location).chmod(0o664)
    Path(location).chmod(0o600)
    assert command("rewrite", "m.onnx", "-o", "m.onnx")[0] == 0
    assert mode("m.onnx") == 0o664
    assert [mode(path) for path in contents() if path.name != "m.onnx"] == [0o600, 0o600]


def test_a_draft_is_as_private_as_its_file(tmp_path):
    (path := tmp_path / "file").touch(0o600)
    with replacing(path):
        assert list(map(mode, tmp_path.iterdir())) == [0o600, 0o600]


@as_root
def test_the_owner_stays(command):
    save_with_data()
    for path in contents():
        os.chown(path, 1234, 5678)
    assert command("rewrite", "m.onnx", "-o", "m.onnx")[0] == 0
    assert [(path.stat().st_uid, path.stat().st_gid) for path in contents()] == [(1234, 5678)] * 3


@as_root
def test_an_owner_that_we_may_not_set_stays(tmp_path, monkeypatch):
    def refuse(*args):
        raise PermissionError

    (path := tmp_path / "file").write_text("old content")
    os.chown(path, 1234, 5678)
    monkeypatch.setattr(os, "chown", refuse)
    with replacing(path) as file:
        file.write(b"new")
    assert (contents(tmp_path), path.stat().st_uid) == ({path: b"new"}, 1234)


SIGNALLED = """
import os, sys, time
import onnx_inspect as oi
from onnx_inspect.cli import main
from onnx_inspect.model import save

def signal_once_writing(*progress):
    os.kill(os.getpid(), int(sys.argv[1]))
    time.sleep(100)

save.tick = signal_once_writing
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize(
    "work",
    ["main(['rewrite', 'm.onnx', '-o', 'm.onnx'])", "oi.export(oi.open('m.onnx'), 'out.onnx')"],
)
def test_a_signal_leaves_no_draft(tmp_path, number, work):
    save_with_data(tmp_path / "m.onnx")
    before = contents(tmp_path)
    args = [sys.executable, "-c", SIGNALLED + work, str(int(number))]
    done = subprocess.run(args, cwd=tmp_path, capture_output=True)
    assert contents(tmp_path) == before
    assert (done.returncode, done.stderr) == (128 + number, b"")
