"""The worker process: starting it, waiting for it, and outliving it."""

import errno
import os
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from onnx import TensorProto, numpy_helper

from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.findings import Reason
from onnx_inspect.progress import tick
from onnx_inspect.runtime import wire
from onnx_inspect.tensors.values import PACKED_BITS, TYPE_CODES, Tensor, Value, read_only_value

How = Literal["refuses", "fails", "dies", "hangs"]

_SCRIPT = Path(__file__).with_name("serve.py")
_ENVIRONMENT = {"PYTHONSAFEPATH": "", "PYTHONUNBUFFERED": "1", "OPENBLAS_NUM_THREADS": "1"}
_START_SECONDS = 120
_POLL_SECONDS = 0.05
# What onnxruntime's messages say of its own source: status codes, paths and C++ signatures.
_CLUTTER = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:|\x1b\[[\d;]*m"
    r"|\d{4}-\d\d-\d\d \S+ \[[^\]]*\] "
    r"|\S+\.(?:cc|h|cpp|cu):\d+ (?:[^()\n]*::[^()\n]*\((?:[^()]|\([^()]*\))*\)"
    r"(?: const)?(?:::<lambda\([^()]*\)>)*(?: \[with [^\]]*\])?|\w+ )?"
)
_NODE_FAILURE = re.compile(
    r"Non-zero status code returned while running (\S+) node. Name:('.*?') Status Message: "
)
_LOGGED_ERROR = re.compile(r"\[[EF]:onnxruntime|^EP Error|^Failed to load")
_NO_MEMORY = re.compile(
    r"bad_alloc|bad allocation|MemoryError|Cannot allocate memory|(?:Failed|Unable) to allocate"
    r"|out of memory|pthread_create failed"
)


class RuntimeFailure(Exception):
    """onnxruntime gave no result. It "refuses" a model on loading it, and "fails" in a run."""

    def __init__(self, how: How, detail: str) -> None:
        self.how, self.detail = how, detail
        super().__init__(f"onnxruntime {how}: {detail}")

    @property
    def reason(self) -> Reason:
        """Its first words stay the same in a smaller model with the same fault."""
        plain = re.sub(r"'[^']*'|\([^)]*\)|\S*[#\d]\S*", "", self.detail)
        return Reason(self.how, quote=" ".join(re.findall(r"[a-z]+", plain)[:6]))


class Worker:
    """Starts when first asked, and again after a crash, a hang or a cancelled request."""

    def __init__(self, python: PathLike | None = None) -> None:
        self._python = sys.executable if python is None else os.path.expanduser(python)  # noqa: PTH111
        with scratch_errors():
            self._scratch = tempfile.TemporaryDirectory(
                prefix="onnx-inspect-", ignore_cleanup_errors=True
            )
        self.folder = Path(self._scratch.name)
        self._log = self.folder / "log"
        self._running: list[_Process] = []
        # Also runs when the worker is forgotten, and when the interpreter exits.
        self.close = weakref.finalize(self, _close, self._running, self._scratch)

    @property
    def log(self) -> str:
        """What the process printed during the latest request."""
        return self._log.read_bytes().replace(b"\0", b"").decode(errors="replace")

    @property
    def last_words(self) -> str:
        lines = self.log.strip().splitlines()
        return tidy(lines[-1]) if lines else ""

    @property
    def complaints(self) -> str:
        """The errors in the log, or else its last line. What follows an error is general advice."""
        errors = (tidy(line) for line in self.log.splitlines() if _LOGGED_ERROR.search(line))
        return "; ".join(dict.fromkeys(errors)) or self.last_words

    def stop(self) -> None:
        """The next request starts a new process."""
        _stop(self._running)

    def ask(
        self, request: dict[str, Any], feed: Mapping[str, Value], timeout: float, task: str
    ) -> tuple[dict[str, Any], dict[str, Value]]:
        try:
            with scratch_errors():
                process = self._running[0] if self._running else self._start(task)
                os.truncate(self._log, 0)
                packed = {name: _pack(value) for name, value in feed.items()}
                with suppress(BrokenPipeError):  # It has died, as waiting will show.
                    wire.write(process.input, self.folder, request | {"timeout": timeout}, packed)
                answer, values = wire.read(self._wait(timeout, task), self.folder, _unpack)
        except BaseException:
            self.stop()
            raise
        if "error" in answer:
            if _NO_MEMORY.search(answer["error"]):
                raise MemoryError("onnxruntime ran out")
            raise RuntimeFailure(answer["how"], tidy(answer["error"]))
        return answer, {name: read_only_value(value) for name, value in values.items()}

    def _start(self, task: str) -> "_Process":
        self._log.write_bytes(b"")
        try:
            self._running.append(_Process([self._python, _SCRIPT, self.folder], self._log))
            while self._wait(_START_SECONDS, task).strip() != b"ready":
                pass
        except OSError as error:
            raise InspectError(f"cannot start {self._python}: {error.strerror}") from None
        except RuntimeFailure as failure:
            raise InspectError(
                f"cannot start onnxruntime under {self._python}: "
                f"{self.last_words or failure.detail}; "
                "it must be a Python that has numpy and onnxruntime"
            ) from None
        return self._running[0]

    def _wait(self, timeout: float, task: str) -> bytes:
        process, deadline = self._running[0], time.monotonic() + timeout
        while True:
            tick(task)
            with suppress(queue.Empty):
                if line := process.lines.get(timeout=_POLL_SECONDS):
                    return line
                raise self._death(process.popen.wait())
            if time.monotonic() > deadline:
                raise RuntimeFailure("hangs", f"no result after {timeout:.3g} s")

    def _death(self, status: int) -> Exception:
        if (words := self.last_words).startswith("OSError"):
            return InspectError(f"onnxruntime's process cannot write to {self.folder}: {words}")
        if _NO_MEMORY.search(words):
            return MemoryError("onnxruntime ran out")
        end = f"ended with status {status}"
        if status < 0:
            end = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        return RuntimeFailure("dies", f"its process {end}" + (f", after: {words}" if words else ""))


class _Process:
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
        self.lines: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._collect, args=[self.popen.stdout], daemon=True).start()

    def _collect(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                self.lines.put(line)
        self.lines.put(b"")


def tidy(message: str) -> str:
    return " ".join(_NODE_FAILURE.sub(r"\1 \2: ", _CLUTTER.sub("", message)).split())


def stored_form(tensor: Tensor) -> Tensor:
    """An array whose bytes are the tensor's raw data in an ONNX file."""
    if tensor.dtype in PACKED_BITS:
        return np.frombuffer(numpy_helper.from_array(tensor).raw_data, np.uint8)
    return tensor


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


def _stop(running: list[_Process]) -> None:
    while running:
        process = running.pop()
        process.popen.kill()
        process.popen.wait()
        with suppress(OSError):
            process.input.close()


def _close(running: list[_Process], scratch: "tempfile.TemporaryDirectory[str]") -> None:
    _stop(running)
    scratch.cleanup()


def _pack(value: Value) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.isbuiltin == 2:  # Added by ml_dtypes.
        return wire.Packed(TYPE_CODES[value.dtype], list(value.shape), stored_form(value))
    return list(map(_pack, value)) if isinstance(value, list) else value


def _unpack(packed: wire.Packed) -> Tensor:
    proto = TensorProto(data_type=packed.code, dims=packed.shape, raw_data=bytes(packed.data))
    return numpy_helper.to_array(proto)
