"""The worker's script: `python serve.py FOLDER` answers each request on its standard input.

It needs only NumPy, onnxruntime and Python 3.8, so that it can run in another environment.
"""

from __future__ import annotations

import ctypes
import faulthandler
import functools
import importlib.metadata
import json
import os
import queue
import re
import shutil
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort

if TYPE_CHECKING:
    from onnx_inspect.runtime import wire
else:
    import wire

_CPU = "CPUExecutionProvider"
_PLUGINS = ["onnxruntime_ep_webgpu"]
_BUILDS = [f"onnxruntime{end}" for end in ("", "-gpu", "-directml", "-openvino", "-qnn", "-rocm")]
# NumPy has no dtype for these, and `run` refuses or mislabels them.
_PACKED_TYPE = re.compile(r"bfloat16|float[468]|int[24]\)")
_LOG_INFO, _LOG_ERRORS = 1, 3
# TensorRT counts on CUDA for the nodes that it does not take.
_BEHIND = {"TensorrtExecutionProvider": "CUDAExecutionProvider"}


class Refusal(Exception):
    """The model did not load."""


@functools.lru_cache
def plugins(library: str | None) -> dict[str, list[Any]]:
    """The devices of each provider in a library, or else in the packages beside onnxruntime."""
    if library:
        return _register(library)
    found = {}
    for package in _PLUGINS:
        with suppress(Exception):  # Not installed, or too new for this onnxruntime.
            plugin = importlib.import_module(package)
            name = plugin.get_ep_name()
            ort.register_execution_provider_library(package, plugin.get_library_path())
            found[name] = [device for device in ort.get_ep_devices() if device.ep_name == name]
    return found


def _register(library: str) -> dict[str, list[Any]]:
    before = {device.ep_name for device in ort.get_ep_devices()}
    ort.register_execution_provider_library(Path(library).stem, library)
    found: dict[str, list[Any]] = {}
    for device in ort.get_ep_devices():
        if device.ep_name not in before:
            found.setdefault(device.ep_name, []).append(device)
    return found


def describe(with_plugins: bool, library: str | None) -> dict[str, Any]:
    devices = plugins(library) if with_plugins else {}
    names = dict.fromkeys([_CPU, *ort.get_available_providers(), *devices])
    levels = vars(ort.GraphOptimizationLevel)
    return {
        "version": ort.__version__,
        "python": sys.executable,
        "builds": _builds(),
        "providers": [name for name in names if devices.get(name, True)],
        "plugins": list(devices),
        "deviceless": [name for name in devices if not devices[name]],
        "levels": [name for name in levels if name.startswith("ORT_")],
    }


def _builds() -> dict[str, str]:
    """The version of each installed package that claims the folder `onnxruntime`."""
    found = {}
    for name in _BUILDS:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


def load(text: str) -> Any:
    """A session, from the JSON of its model and settings."""
    setup = json.loads(text)
    provider, provider_options = setup["provider"], setup["provider_options"]
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, setup["level"])
    options.log_severity_level = _LOG_INFO if setup["verbose"] else _LOG_ERRORS
    options.enable_profiling = setup["profile"]
    options.profile_file_prefix = str(Path(setup["model"]).with_suffix(""))
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for key, value in setup["config"].items():
        options.add_session_config_entry(key, value)
    if setup["profile"]:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    try:
        providers = [(provider, provider_options)]
        if provider in _BEHIND:
            shared = {k: v for k, v in provider_options.items() if k == "device_id"}
            providers.append((_BEHIND[provider], shared))
        if provider != _CPU and (devices := plugins(setup["library"]).get(provider)):
            options.add_provider_for_devices(devices[:1], provider_options)
            providers = []
        elif provider.startswith(("CUDA", "Tensorrt")) and hasattr(ort, "preload_dlls"):
            ort.preload_dlls()  # Finds the CUDA libraries that pip installed.
        session = ort.InferenceSession(
            setup["model"],
            options,
            providers or None,
            disabled_optimizers=setup["disabled"],
            enable_fallback=False,
        )
    except Exception as error:
        raise Refusal(error) from None
    session.disable_fallback()
    if provider not in session.get_providers():
        raise Refusal(f"{provider} did not start")
    return session


load_once = functools.lru_cache(maxsize=16)(load)
_loaded_ahead: dict[str, Any] = {}  # For the next request alone.


def run(request: dict[str, Any], feed: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    setup = json.dumps(request["setup"])
    session = _loaded_ahead.pop(setup, None)
    _loaded_ahead.clear()
    session = session or (load_once if request["keep"] else load)(setup)
    if request["do"] == "load":
        _loaded_ahead[setup] = session
        return {}, {}
    feed = {name: value for name, value in feed.items() if value is not None}
    types = {output.name: output.type for output in session.get_outputs()}
    if any(_PACKED_TYPE.search(text) for text in types.values()):
        values = _run_for_bytes(session, types, feed)
        rest = [n for n, text in types.items() if n not in values and not _PACKED_TYPE.search(text)]
        if rest:  # In a new session, random operators draw the same again.
            # Its profile would go into the same file as the first one's.
            again = load(json.dumps({**request["setup"], "profile": False}))
            values.update(zip(rest, again.run(rest, feed)))  # noqa: B905
    else:
        values = dict(zip(types, session.run(list(types), feed)))  # noqa: B905
        for _ in range(request["repeats"]):
            session.run(list(types), feed)
    if not request["setup"]["profile"]:
        return {"timings": [], "assigned": []}, values
    return {"timings": _timings(session), "assigned": _assigned(session)}, values


def _run_for_bytes(session: Any, types: dict[str, str], feed: dict[str, Any]) -> dict[str, Any]:
    """The numeric tensors among the outputs. This way of running takes only numeric inputs."""
    given = {}
    for name, value in feed.items():
        if isinstance(value, np.ndarray) and value.dtype != object:
            value = ort.OrtValue.ortvalue_from_numpy(value)
        if not isinstance(value, ort.OrtValue):
            return {}
        given[name] = value
    names = [n for n, text in types.items() if text.startswith("tensor") and "string" not in text]
    values = {}
    for name, value in zip(names, session.run_with_ort_values(names, given)):  # noqa: B905
        if _PACKED_TYPE.search(types[name]):
            stored = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
            data = np.frombuffer(stored, np.uint8)
            values[name] = wire.Packed(value.element_type(), value.shape(), data)
        else:
            values[name] = value.numpy().copy()
    return values


def _unpack(packed: wire.Packed) -> Any:
    value = ort.OrtValue.ortvalue_from_shape_and_type(packed.shape, packed.code)
    if packed.data:
        ctypes.memmove(value.data_ptr(), bytes(packed.data), len(packed.data))
    return value


def _timings(session: Any) -> list[tuple[str, str, str, float]]:
    """The name, operator, provider and seconds of each node of the last run."""
    path = Path(session.end_profiling())
    events = json.loads(path.read_text(errors="replace"))
    path.unlink()
    start = max((event["ts"] for event in events if event["name"] == "model_run"), default=0)
    totals: dict[tuple[str, str, str], float] = {}
    for event in events:
        if event["cat"] == "Node" and "provider" in event["args"] and event["ts"] >= start:
            key = event["name"], event["args"]["op_name"], event["args"]["provider"]
            totals[key] = totals.get(key, 0.0) + event["dur"] / 1e6
    return [(*key, seconds) for key, seconds in totals.items()]


def _assigned(session: Any) -> list[tuple[str, str]] | None:
    """The name and provider of each node before any was compiled. Older releases do not tell."""
    if not hasattr(session, "get_provider_graph_assignment_info"):
        return None
    pieces = session.get_provider_graph_assignment_info()
    return [(node.name, piece.ep_name) for piece in pieces for node in piece.get_nodes()]


def _answer(line: bytes, folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        request, feed = wire.read(line, folder, _unpack)
        # This timer needs no interpreter lock, so it ends even an orphan that hangs holding it.
        faulthandler.dump_traceback_later(2 * request["timeout"] + 5, exit=True)
        if request["do"] == "describe":
            return describe(request["plugins"], request["library"]), {}
        return run(request, feed)
    except Exception as error:
        how = "refuses" if isinstance(error, Refusal) else "fails"
        return {"error": str(error) or type(error).__name__, "how": how}, {}
    finally:
        faulthandler.cancel_dump_traceback_later()


def _listen(lines: queue.Queue[bytes], folder: Path) -> None:
    """The input closes when the debugger ends, however it ends."""
    for line in os.fdopen(os.dup(0), "rb"):
        lines.put(line)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def main(folder: Path) -> None:
    # Whatever libraries print goes to the log, not into the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    ort.disable_telemetry_events()
    lines: queue.Queue[bytes] = queue.Queue()
    listener = threading.Thread(target=_listen, args=(lines, folder), daemon=True)
    listener.start()
    with suppress(BrokenPipeError):
        answers.write(b"\nready\n")
        answers.flush()
        while True:
            wire.write(answers, folder, *_answer(lines.get(), folder))
    listener.join()  # The debugger has ended, so the listener is about to remove the folder.


if __name__ == "__main__":
    main(Path(sys.argv[1]))
