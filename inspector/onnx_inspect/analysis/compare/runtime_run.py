"""onnxruntime's side of a comparison: its value for each node, and where it fails."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from onnx_inspect.analysis.compare.messages import runtime_finding
from onnx_inspect.analysis.compare.node_run import NodeRun, Reads
from onnx_inspect.findings import Finding
from onnx_inspect.model.build import make_node
from onnx_inspect.model.cut import empty_model, runnable_part, typed
from onnx_inspect.model.graph import Node
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.tape import Frame
from onnx_inspect.runtime.client import OPTIMIZED, ModelFailure, Runtime, RuntimeResult
from onnx_inspect.runtime.staging import Staged
from onnx_inspect.tensors.values import Values


class RuntimeRun:
    """Runs a whole graph at once, with every value exposed, and else a node at a time.

    A node at a time is also how a failure is located, and how the other nodes still get compared.
    """

    def __init__(self, job: Job, runtime: Runtime) -> None:
        self._job, self._runtime = job, runtime
        self.result = RuntimeResult({})  # Of the whole model, unoptimized.
        self.failure: ModelFailure | None = None  # Of the same.
        self._located: dict[tuple[str, str], Finding] = {}
        self._failed: set[int] = set()  # Nodes, and those around them.
        self._staged: dict[Hashable, Staged | None] = {}

    @cached_property
    def model(self) -> Staged:
        """The model with its own outputs only, as its users run it."""
        return self._runtime.stage(self._job.revision)

    @property
    def findings(self) -> list[Finding]:
        if not self.failure:
            return []
        return list(self._located.values()) or [runtime_finding(self.failure, self.failure.node)]

    def start(self, expose: bool) -> Values | None:
        """Run the whole model. Returns every value of its main graph, where that can be had."""
        runtime, job = self._runtime, self._job
        for revision in [job.revision.exposing(job.revision.graph.producers)] * expose + [None]:
            model = runtime.stage(revision) if revision else self.model
            try:
                self.result, self.failure = runtime.run(model, job.inputs, profile=True), None
            except ModelFailure as failure:
                self.failure = failure
                if failure.how == "hangs":
                    break
            else:
                return self.result.values if revision else None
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
        if graph.nodes and not (self.failure and self.failure.how in ("dies", "hangs")):
            reads = Reads.of(machine, frame, graph.consumers)
            with suppress(ModelFailure):
                return self._run(graph, graph.order, frame, reads)
        return None

    def of_node(self, run: NodeRun) -> Values | None:
        """A node's outputs, when it runs alone."""
        node, frame = run.node, run.frame
        is_fatal = (node.op, "dies") in self._located or (node.op, "hangs") in self._located
        if node.id in self._failed or is_fatal or not any(node.outputs):
            return None
        try:
            return self._run(node, [node], frame, run.reads)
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
            return self._run(run.node, [run.node], run.frame, reads) or {}
        return {}

    def runs_optimized(self) -> bool:
        """Whether a model that onnxruntime cannot run as it stands runs with its optimizations."""
        if self.failure and self.failure.how != "hangs":
            with suppress(ModelFailure):
                self._runtime.run(self.model, self._job.inputs, OPTIMIZED)
                return True
        return False

    def _run(
        self, part: Hashable, nodes: Sequence[Node], frame: Frame, reads: Reads
    ) -> Values | None:
        declared = {
            info.name: info
            for outer in reversed(list(frame.scopes()))
            for info in outer.graph.inputs
        }
        repeats = any(each.iteration is not None for each in frame.stack())
        types = typed(reads.feed, declared, exact=not repeats)
        key = (part, *((name, kind.SerializeToString()) for name, kind in types.items()))
        if key not in self._staged:
            within = empty_model(frame.opsets, self._job.revision)
            revision = runnable_part(within, nodes, types, reads.weights)
            self._staged[key] = self._runtime.stage(revision)
        if not (model := self._staged[key]):
            return None
        try:
            feed = {name: reads.feed[name] for name in types}
            values = self._runtime.run(model, feed, keep=repeats, task="Comparing").values
        except ModelFailure as failure:
            if failure.how == "refuses":
                self._staged[key] = None
            raise
        # Views would keep the whole answer in memory for as long as any one value is held.
        return {n: v.copy() if isinstance(v, np.ndarray) else v for n, v in values.items()}
