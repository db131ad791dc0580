"""Starting and ending the worker's process. It imports no onnx, so it can start beside that."""

import errno
import os
import queue
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike

_SCRIPT = Path(__file__).with_name("serve.py")
_ENVIRONMENT = {"PYTHONSAFEPATH": "", "PYTHONUNBUFFERED": "1", "OPENBLAS_NUM_THREADS": "1"}

_early: dict[PathLike | None, "Launcher"] = {}


class Process:
    """`lines` gets what it answers, and an empty line when it ends."""

    def __init__(self, command: list[PathLike], log: Path) -> None:
        with log.open("ab") as errors:
            # In a session of its own, it does not get the terminal's Ctrl-C.
            self.popen = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
                env=os.environ | _ENVIRONMENT,
            )
        assert self.popen.stdin
        self.input = self.popen.stdin
        self.is_ready = False
        self.lines: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._collect, args=[self.popen.stdout], daemon=True).start()

    def _collect(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                self.lines.put(line)
        self.lines.put(b"")


class Launcher:
    """A folder for the worker's files, and at most one process."""

    def __init__(self, python: PathLike | None) -> None:
        self.python = sys.executable if python is None else os.path.expanduser(python)  # noqa: PTH111
        with scratch_errors():
            scratch = tempfile.TemporaryDirectory(
                prefix="onnx-inspect-", ignore_cleanup_errors=True
            )
        self.folder = Path(scratch.name)
        self.log = self.folder / "log"
        self._running: list[Process] = []
        # Also runs when the launcher is forgotten, and when the interpreter exits.
        self.close = weakref.finalize(self, _close, self._running, scratch)

    def process(self) -> Process:
        """The one that runs, or else a new one."""
        if not self._running:
            with scratch_errors():
                self.log.write_bytes(b"")
            try:
                self._running.append(Process([self.python, _SCRIPT, self.folder], self.log))
            except OSError as error:
                raise InspectError(f"cannot start {self.python}: {error.strerror}") from None
        return self._running[0]

    def stop(self) -> None:
        _stop(self._running)


def launcher_for(python: PathLike | None) -> Launcher:
    return _early.pop(python, None) or Launcher(python)


@contextmanager
def started_early(python: PathLike | None) -> Iterator[None]:
    """The block's first worker has started already. If it cannot, that is told when it is asked."""
    try:
        with suppress(InspectError):
            _early[python] = Launcher(python)
            _early[python].process()
        yield
    finally:
        if unused := _early.pop(python, None):
            unused.close()


@contextmanager
def scratch_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from None
        raise InspectError(
            f"cannot write onnxruntime's temporary files: {error.strerror}; "
            "set TMPDIR to a folder with more room"
        ) from None


def _stop(running: list[Process]) -> None:
    while running:
        process = running.pop()
        process.popen.kill()
        process.popen.wait()
        with suppress(OSError):
            process.input.close()


def _close(running: list[Process], scratch: "tempfile.TemporaryDirectory[str]") -> None:
    _stop(running)
    scratch.cleanup()
