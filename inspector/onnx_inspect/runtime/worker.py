"""Asking the worker process, waiting for it, and outliving it."""

import os
import queue
import re
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from onnx import TensorProto, numpy_helper

from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.findings import Reason
from onnx_inspect.progress import tick
from onnx_inspect.runtime import wire
from onnx_inspect.runtime.launcher import launcher_for, scratch_errors
from onnx_inspect.tensors.values import PACKED_BITS, TYPE_CODES, Tensor, Value, read_only_value

How = Literal["refuses", "fails", "dies", "hangs"]
Answer = tuple[dict[str, Any], dict[str, Value]]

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


@dataclass
class _Ahead:
    """A request that was sent before its answer was needed."""

    request: dict[str, Any]
    feed: Mapping[str, Value]
    answer: Answer | None = None


class Worker:
    """Starts when first asked, and again after a crash, a hang or a cancelled request."""

    def __init__(self, python: PathLike | None = None) -> None:
        self._launcher = launcher_for(python)
        self.folder, self.close = self._launcher.folder, self._launcher.close
        self._ahead: _Ahead | None = None

    @property
    def log(self) -> str:
        """What the process printed during the latest request."""
        return self._launcher.log.read_bytes().replace(b"\0", b"").decode(errors="replace")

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
        self._ahead = None
        self._launcher.stop()

    def ask(
        self, request: dict[str, Any], feed: Mapping[str, Value], timeout: float, task: str
    ) -> Answer:
        ahead = self._ahead
        is_asked = bool(ahead and ahead.request == request and ahead.feed is feed)
        self._catch_up(timeout, task, is_asked)
        if ahead and ahead.answer and is_asked:
            self._ahead = None
            return ahead.answer
        self._send(request, feed, timeout, task)
        return self._receive(timeout, task)

    def ask_ahead(
        self, request: dict[str, Any], feed: Mapping[str, Value], timeout: float, task: str
    ) -> None:
        """Have the answer ready for an `ask` of the same, while this process does other work."""
        self._catch_up(timeout, task, False)
        self._send(request, feed, timeout, task)
        self._ahead = _Ahead(request, feed)

    def _catch_up(self, timeout: float, task: str, is_asked: bool) -> None:
        """What failed ahead of time is tried anew if it is asked, unless it would hang again."""
        if self._ahead and not self._ahead.answer:
            try:
                self._ahead.answer = self._receive(timeout, task)
            except (RuntimeFailure, InspectError, MemoryError) as error:
                self.stop()
                if is_asked and isinstance(error, RuntimeFailure) and error.how == "hangs":
                    raise

    def _send(
        self, request: dict[str, Any], feed: Mapping[str, Value], timeout: float, task: str
    ) -> None:
        with self._stopping_on_error():
            process = self._launcher.process()
            if not process.is_ready:
                self._wait_until_ready(task)
                process.is_ready = True
            os.truncate(self._launcher.log, 0)
            packed = {name: _pack(value) for name, value in feed.items()}
            with suppress(BrokenPipeError):  # It has died, as waiting will show.
                wire.write(process.input, self.folder, request | {"timeout": timeout}, packed)

    def _receive(self, timeout: float, task: str) -> Answer:
        with self._stopping_on_error():
            answer, values = wire.read(self._wait(timeout, task), self.folder, _unpack)
        if "error" in answer:
            if _NO_MEMORY.search(answer["error"]):
                raise MemoryError("onnxruntime ran out")
            raise RuntimeFailure(answer["how"], tidy(answer["error"]))
        return answer, {name: read_only_value(value) for name, value in values.items()}

    @contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        try:
            with scratch_errors():
                yield
        except BaseException:
            self.stop()
            raise

    def _wait_until_ready(self, task: str) -> None:
        try:
            while self._wait(_START_SECONDS, task).strip() != b"ready":
                pass
        except RuntimeFailure as failure:
            raise InspectError(
                f"cannot start onnxruntime under {self._launcher.python}: "
                f"{self.last_words or failure.detail}; "
                "it must be a Python that has numpy and onnxruntime"
            ) from None

    def _wait(self, timeout: float, task: str) -> bytes:
        process, deadline = self._launcher.process(), time.monotonic() + timeout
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


def tidy(message: str) -> str:
    return " ".join(_NODE_FAILURE.sub(r"\1 \2: ", _CLUTTER.sub("", message)).split())


def stored_form(tensor: Tensor) -> Tensor:
    """An array whose bytes are the tensor's raw data in an ONNX file."""
    if tensor.dtype in PACKED_BITS:
        return np.frombuffer(numpy_helper.from_array(tensor).raw_data, np.uint8)
    return tensor


def _pack(value: Value) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.isbuiltin == 2:  # Added by ml_dtypes.
        return wire.Packed(TYPE_CODES[value.dtype], list(value.shape), stored_form(value))
    return list(map(_pack, value)) if isinstance(value, list) else value


def _unpack(packed: wire.Packed) -> Tensor:
    proto = TensorProto(data_type=packed.code, dims=packed.shape, raw_data=bytes(packed.data))
    return numpy_helper.to_array(proto)
