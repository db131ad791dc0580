"""onnxruntime on one provider, as the rest of the engine sees it."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.model.build import make_node
from onnx_inspect.model.cut import empty_model, runnable_part, typed
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.runtime.providers import (
    CPU,
    choose,
    how_to_install,
    refuse_mixed_builds,
    short_name,
    usable,
)
from onnx_inspect.runtime.staging import Stage, Staged
from onnx_inspect.runtime.worker import How, RuntimeFailure, Worker
from onnx_inspect.tensors.values import Value

UNOPTIMIZED, OPTIMIZED = "ORT_DISABLE_ALL", "ORT_ENABLE_ALL"

_RUNNING = "Running onnxruntime"
_PROBE_FEED = {"x": np.ones(4, np.float32)}
_PATIENCE_SECONDS = 600.0
_DEVICE_FAULT = re.compile(
    r"(?i)\b(?:cuda|cudnn|cublas|hip) (?:failure|error)|device.{,9}(?:lost|removed)"
)


@dataclass(frozen=True)
class Timing:
    """One node as onnxruntime ran it. It has no `node` where onnxruntime made it."""

    node: Node | None
    provider: str
    seconds: float


@dataclass(frozen=True)
class RuntimeResult:
    values: dict[str, Value]
    timings: list[Timing] = field(default_factory=list)
    placed: dict[int, str] = field(default_factory=dict)  # The provider of each node, by its id.


class ModelFailure(RuntimeFailure):
    """With the node that onnxruntime's message names, if it names one."""

    def __init__(self, how: How, detail: str, node: Node | None) -> None:
        super().__init__(how, detail)
        self.node = node


class Runtime:
    """A context manager. A provider that is missing or cannot start raises InspectError at once.

    `library` is the file of a plug-in provider, which then needs no name.
    """

    def __init__(
        self,
        provider: str = "cpu",
        provider_options: Mapping[str, object] | None = None,
        python: PathLike | None = None,
        library: PathLike | None = None,
    ) -> None:
        self._library = None if library is None else _library_file(library)
        self.provider_options = {
            key: str(int(value) if isinstance(value, bool) else value)
            for key, value in (provider_options or {}).items()
        }
        self.timeout = _PATIENCE_SECONDS  # For each run.
        self._worker = Worker(python)
        self._stage = Stage(self._worker.folder)
        try:
            self._connect(provider)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._worker.close()

    def stage(self, revision: Revision) -> Staged:
        return self._stage.put(revision)

    def run(
        self,
        model: Staged,
        feed: Mapping[str, Value],
        level: str = UNOPTIMIZED,
        disabled: Collection[str] = (),
        *,
        config: Mapping[str, str] | None = None,
        profile: bool = False,
        keep: bool = False,
        verbose: bool = False,
        task: str = _RUNNING,
    ) -> RuntimeResult:
        """Raises ModelFailure. With `keep`, the model stays loaded for the next run."""
        request = self._request(model, level, disabled, config, profile, keep, verbose)
        try:
            answer, values = self._worker.ask(request, feed, self.timeout, task)
        except RuntimeFailure as failure:
            detail = failure.detail
            # After a fault on a device, every later call in that process fails too.
            if self.provider != CPU and (failure.how == "fails" or _DEVICE_FAULT.search(detail)):
                self._worker.stop()
            raise ModelFailure(failure.how, model.worded(detail), model.node_in(detail)) from None
        timings = [
            Timing(model.node_in(name), provider, seconds)
            for name, op, provider, seconds in answer["timings"]
            if not op.startswith("Memcpy")
        ]
        placed = self._compiled(model, timings, answer["assigned"])
        placed.update((timing.node.id, timing.provider) for timing in timings if timing.node)
        return RuntimeResult(values, timings, placed)

    def load_ahead(self, model: Staged, *, profile: bool) -> None:
        """Have the worker load a model for an unoptimized `run`, without waiting for it."""
        request = self._request(model, UNOPTIMIZED, profile=profile) | {"do": "load"}
        self._worker.ask_ahead(request, {}, self.timeout, _RUNNING)

    def run_ahead(
        self, model: Staged, feed: Mapping[str, Value], level: str, *, profile: bool = False
    ) -> None:
        """Start what a `run` with the same arguments will ask for, without waiting for it."""
        request = self._request(model, level, profile=profile)
        self._worker.ask_ahead(request, feed, self.timeout, _RUNNING)

    def _request(
        self,
        model: Staged,
        level: str,
        disabled: Collection[str] = (),
        config: Mapping[str, str] | None = None,
        profile: bool = False,
        keep: bool = False,
        verbose: bool = False,
    ) -> dict[str, Any]:
        setup = {
            "model": str(model.path),
            "provider": self.provider,
            "provider_options": self.provider_options,
            "library": self._library,
            "level": level,
            "disabled": sorted(disabled),
            "config": dict(config or {}),
            "profile": profile,
            "verbose": verbose,
        }
        # A GPU spends its first run compiling, so the second is timed.
        repeats = int(profile and self.provider != CPU)
        return {"do": "run", "setup": setup, "keep": keep, "repeats": repeats}

    def _compiled(
        self, model: Staged, timings: list[Timing], assigned: list[list[str]] | None
    ) -> dict[int, str]:
        """The nodes that a provider compiled. The profile has only the pieces that they became."""
        compilers = {timing.provider for timing in timings if not timing.node} - {CPU}
        if assigned is None:
            # The pieces must hold whatever the profile does not show.
            nodes = model.nodes.values() if self.provider in compilers else ()
            return {node.id: self.provider for node in nodes if not node.constant}
        named = ((model.node_in(name), provider) for name, provider in assigned)
        return {node.id: provider for node, provider in named if node and provider in compilers}

    @cached_property
    def transformers(self) -> list[str]:
        """This build's graph transformers, in the order that it applies them, from its own log."""
        with suppress(ModelFailure):  # The log still names those that came before the failure.
            self.run(self._probe, _PROBE_FEED, OPTIMIZED, verbose=True)
        return list(dict.fromkeys(re.findall(r"GraphTransformer (\S+) modified", self._worker.log)))

    @cached_property
    def _probe(self) -> Staged:
        node = make_node("Add", ["x", "x"], ["y"])
        return self.stage(runnable_part(empty_model({"": 13}), [node], typed(_PROBE_FEED)))

    def _connect(self, wanted: str) -> None:
        is_cpu = short_name(wanted) == "cpu"
        about = _describe(self._worker, bool(self._library) or not is_cpu, self._library)
        if self._library and not about["plugins"]:
            raise InspectError(f"the provider in {self._library} finds no device to run on")
        if self._library and is_cpu:
            wanted = short_name(about["plugins"][0])
        self.version: str = about["version"]
        self.levels: list[str] = about["levels"]
        try:
            self.provider = choose(wanted, usable(about["providers"]), about["deviceless"])
            if self.provider != CPU:
                self._start(wanted)
        except InspectError:
            refuse_mixed_builds(wanted, about["builds"], about["python"])
            raise

    def _start(self, wanted: str) -> None:
        try:
            self.run(self._probe, _PROBE_FEED, task=f"Starting {wanted}")
        except RuntimeFailure as failure:
            is_vague = failure.detail.endswith("did not start")
            reason = (is_vague and self._worker.complaints) or failure.detail
            remedy = f"to install it, {how_to_install(wanted)}"
            if self.provider_options:
                remedy = f"check its options; {remedy}"
            raise InspectError(f"the provider {wanted} cannot start: {reason}; {remedy}") from None


def available_providers(python: PathLike | None = None) -> tuple[str, ...]:
    worker = Worker(python)
    try:
        return tuple(map(short_name, usable(_describe(worker, plugins=True)["providers"])))
    finally:
        worker.close()


def _library_file(library: PathLike) -> str:
    """onnxruntime would look for a relative path in its own folder."""
    path = Path(library).expanduser()
    if not path.is_file():
        raise InspectError(f"the provider's library {library} is no file")
    return str(path.absolute())


def _describe(worker: Worker, plugins: bool, library: str | None = None) -> dict[str, Any]:
    request = {"do": "describe", "plugins": plugins, "library": library}
    try:
        return worker.ask(request, {}, _PATIENCE_SECONDS, "Starting onnxruntime")[0]
    except RuntimeFailure as failure:
        job = f"load a provider from {library}" if library else "list onnxruntime's providers"
        raise InspectError(f"cannot {job}: {failure.detail}") from None
