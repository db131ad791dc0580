"""onnxruntime's side of a comparison: its value for each node, and where it fails."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from onnx import TypeProto

from onnx_inspect.analysis.compare.messages import runtime_finding
from onnx_inspect.analysis.compare.node_run import NodeRun, Reads
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.memory import free_memory
from onnx_inspect.model.build import make_node
from onnx_inspect.model.cut import common_type, empty_model, runnable_part, typed
from onnx_inspect.model.graph import Node
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.tape import Frame
from onnx_inspect.runtime.client import OPTIMIZED, UNOPTIMIZED, ModelFailure, Runtime, RuntimeResult
from onnx_inspect.runtime.providers import CPU
from onnx_inspect.runtime.staging import Staged
from onnx_inspect.tensors.values import Values

# A model is loaded ahead if it leaves this many bytes free for each weight, up to the most.
_ROOM_PER_WEIGHT, _MOST_ROOM = 32, 16 << 30


class RuntimeRun:
    """Runs a whole graph at once, with every value exposed, and else a node at a time.

    A node at a time is also how a failure is located, and how the other nodes still get compared.
    """

    def __init__(self, job: Job, runtime: Runtime) -> None:
        self._job, self._runtime = job, runtime
        self.result = RuntimeResult({})  # Of the whole model, unoptimized.
        self.failure: ModelFailure | None = None  # Of the same.
        self.placed_in_parts: dict[int, str] = {}  # Each node's provider, when it was cut out.
        self._located: dict[tuple[str, str], Finding] = {}
        self._failed: set[int] = set()  # Nodes, and those around them.
        self._staged: dict[Hashable, Staged | ModelFailure] = {}
        self._types: dict[
            Hashable, dict[str, TypeProto]
        ] = {}  # That fit all runs of a part so far.

    @cached_property
    def model(self) -> Staged:
        """The model with its own outputs only, as its users run it."""
        return self._runtime.stage(self._job.revision)

    @cached_property
    def _exposed(self) -> Staged:
        revision = self._job.revision
        return self._runtime.stage(revision.exposing(self._shown(revision.graph.nodes)))

    @property
    def findings(self) -> list[Finding]:
        """A node is at fault only if its failure alone is that of the whole model."""
        if not (failure := self.failure):
            return []
        found = [self._weighed(finding, failure) for finding in self._located.values()]
        if not any(finding.is_fault for finding in found):
            found.insert(0, runtime_finding(failure, failure.node))
        return found

    def _weighed(self, finding: Finding, whole: ModelFailure) -> Finding:
        # The CPU takes each node by itself. Other providers may need the nodes around it.
        is_same = finding.op == whole.node.op if whole.node else finding.code == whole.how
        if is_same or self._runtime.provider == CPU:
            return finding
        message = f"cut out of the model, which fails for another reason, {finding.message}"
        return replace(finding, severity="warning", message=message, advice=None)

    def shows(self, node: Node) -> bool:
        """No provider runs a Constant, and some refuse one that is made an output."""
        return self._runtime.provider == CPU or not node.constant

    def _shown(self, nodes: Iterable[Node]) -> list[str]:
        names = (name for node in nodes if self.shows(node) for name in node.outputs if name)
        return list(dict.fromkeys(names))

    def load_ahead(self) -> None:
        """Before our own run, which tells whether there is room for every value.

        A large model would take the memory or the disk from a run that may fail anyway.
        """
        size = sum(weight.size for weight in self._job.revision.weights())
        if size * _ROOM_PER_WEIGHT < min(free_memory(), _MOST_ROOM):
            with suppress(InspectError):  # It is told if the model is needed.
                self._runtime.load_ahead(self._exposed, profile=True)

    def run_ahead(self) -> None:
        """What `start` will ask for, if it may expose every value."""
        self._runtime.run_ahead(self._exposed, self._job.inputs, UNOPTIMIZED, profile=True)
        _ = self.model  # It is staged while the worker runs.

    def start(self, expose: bool) -> Values | None:
        """Run the whole model. Returns every value of its main graph, where that can be had."""
        runtime, job = self._runtime, self._job
        for is_exposed in [True] * expose + [False]:
            model = self._exposed if is_exposed else self.model
            try:
                self.result, self.failure = runtime.run(model, job.inputs, profile=True), None
            except ModelFailure as failure:
                self.failure = failure
                if failure.how == "hangs":
                    break
            else:
                runtime.run_ahead(self.model, job.inputs, OPTIMIZED)
                return self.result.values if is_exposed else None
        return None

    def reads_versions(self) -> bool:
        """Whether onnxruntime takes the model's IR version and opsets at all."""
        if not self.failure or self.failure.how != "refuses":
            return True
        revision, feed = self._job.revision, {"x": np.zeros(1, np.float32)}
        within = empty_model({"": 13, **revision.opsets}, revision)
        empty = runnable_part(within, [make_node("Identity", ["x"], ["y"])], typed(feed))
        try:
            self._runtime.run(self._runtime.stage(empty), feed)
        except ModelFailure:
            return False
        return True

    def of_body(self, machine: Machine, frame: Frame) -> Values | None:
        """Every value of one execution of a subgraph or a function."""
        graph = frame.graph
        # A crash or a hang would only repeat itself here.
        if self._shown(graph.nodes) and not (
            self.failure and self.failure.how in ("dies", "hangs")
        ):
            reads = Reads.of(machine, frame, graph.consumers)
            with suppress(ModelFailure):
                return self._run(graph, graph.order, frame, reads, self.placed_in_parts)
        return None

    def of_node(self, run: NodeRun) -> Values | None:
        """A node's outputs, when it runs alone."""
        node, frame = run.node, run.frame
        is_fatal = (node.op, "dies") in self._located or (node.op, "hangs") in self._located
        if node.id in self._failed or is_fatal or not any(node.outputs):
            return None
        try:
            return self._run(node, [node], frame, run.reads, self.placed_in_parts)
        except ModelFailure as failure:
            self._failed.update([node.id, *(f.caller.node.id for f in frame.stack() if f.caller)])
            # The node at fault can be in a body that this run never entered.
            inner = failure.node if failure.node and failure.node.id != node.id else None
            finding = runtime_finding(failure, inner or node, None if inner else run)
            self._located.setdefault((node.op, failure.how), finding)
            return None

    def in_float64(self, run: NodeRun) -> Values:
        """A node's outputs on widened inputs. Empty where onnxruntime has no such kernel."""
        reads = Reads(run.widened, ())
        with suppress(ModelFailure):
            return self._run(run.node, [run.node], run.frame, reads, {})
        return {}

    def runs_optimized(self) -> bool:
        """Whether a model that onnxruntime cannot run as it stands runs with its optimizations."""
        if self.failure and self.failure.how != "hangs":
            with suppress(ModelFailure):
                self._runtime.run(self.model, self._job.inputs, OPTIMIZED)
                return True
        return False

    def _run(
        self,
        part: Hashable,
        nodes: Sequence[Node],
        frame: Frame,
        reads: Reads,
        placed: dict[int, str],
    ) -> Values:
        """Adds to `placed` where each node ran."""
        declared = {
            info.name: info
            for outer in reversed(list(frame.scopes()))
            for info in outer.graph.inputs
        }
        exact, earlier = typed(reads.feed, declared), self._types.get(part, {})
        common = {name: common_type(kind, earlier.get(name)) for name, kind in exact.items()}
        self._types[part] = common
        result = None
        if common != exact:
            with suppress(ModelFailure):  # Some operators need to know their sizes.
                result = self._run_as(common, part, nodes, frame, reads)
        result = result or self._run_as(exact, part, nodes, frame, reads)
        placed.update({i: name for i, name in result.placed.items() if placed.get(i) != CPU})
        # Views would keep the whole answer in memory for as long as any one value is held.
        return {n: v.copy() if isinstance(v, np.ndarray) else v for n, v in result.values.items()}

    def _run_as(
        self,
        types: dict[str, TypeProto],
        part: Hashable,
        nodes: Sequence[Node],
        frame: Frame,
        reads: Reads,
    ) -> RuntimeResult:
        key = (part, *((name, kind.SerializeToString()) for name, kind in types.items()))
        if is_new := key not in self._staged:
            within = empty_model(frame.opsets, self._job.revision)
            revision = runnable_part(within, nodes, types, reads.weights, self._shown(nodes))
            self._staged[key] = self._runtime.stage(revision)
        if isinstance(model := self._staged[key], ModelFailure):
            raise model
        feed = {name: reads.feed[name] for name in types}
        profile = is_new and self._runtime.provider != CPU
        keep = not profile and any(each.iteration is not None for each in frame.stack())
        try:
            return self._runtime.run(model, feed, profile=profile, keep=keep, task="Comparing")
        except ModelFailure as failure:
            if failure.how == "refuses":
                self._staged[key] = failure
            raise
