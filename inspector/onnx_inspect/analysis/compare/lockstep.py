"""Following onnxruntime through a run, node by node.

Each of our kernels runs on onnxruntime's values, and its result is then replaced by onnxruntime's.
So a difference belongs to the node that shows it, in a body and at the If or Loop around it alike.
Our own run goes on beside it, to show what each node inherits.
"""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from onnx_inspect.analysis.compare.node_run import NodeRun
from onnx_inspect.analysis.compare.node_verdict import NodeVerdict, judge_node
from onnx_inspect.analysis.compare.own_run import OwnRun, adopt
from onnx_inspect.analysis.compare.provider_policy import ProviderPolicy, accumulated
from onnx_inspect.analysis.compare.report import NodeComparison
from onnx_inspect.analysis.compare.runtime_run import RuntimeRun
from onnx_inspect.analysis.compare.undefined import filled_in, undefined_elements
from onnx_inspect.findings import Finding
from onnx_inspect.numerics.policy import precision_of
from onnx_inspect.ops.traits import CONVOLUTIONS, SUMMING
from onnx_inspect.progress import tick
from onnx_inspect.run.control import find_control
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.numpy_state import computing
from onnx_inspect.run.tape import Frame, FrameKey, Step
from onnx_inspect.tensors.difference import difference
from onnx_inspect.tensors.values import FLOAT32, DType, Value, Values


class Lockstep:
    def __init__(
        self, own: OwnRun, runtime_run: RuntimeRun, policies: ProviderPolicy, keep_values: bool
    ) -> None:
        job = own.machine.job
        self._job, self._runtime_run, self._policies = job, runtime_run, policies
        self._keep_values = keep_values
        self._forced: dict[tuple[FrameKey, str], Value] = {}
        self._forced_run = Machine.start(job, self._forced, recording=False)
        self._own = own
        # onnxruntime's values in each open frame of the model's own; None for a node at a time.
        self._theirs: dict[Frame, Values | None] = {}
        self._drawing: set[Step] = set()  # Callers whose bodies drew random numbers.
        self._verdicts: dict[int, NodeVerdict] = {}
        self.rows: dict[int, NodeComparison] = {}
        # By node id, the types that the node and its bodies compute in.
        self.precisions: defaultdict[int, set[DType]] = defaultdict(set)
        self.summed = 0.0  # The share of its scale that rounding can add up to in the longest sum.

    @computing()
    def run(self, values: Values | None) -> None:
        machine = self._forced_run
        self._theirs[machine.root] = values
        while not machine.finished:
            tick("Comparing", machine.reached, len(machine.root.schedule.nodes))
            step = machine.advance()
            if step is machine.failure:
                if not self._force(step):
                    break
                continue
            twin = self._own.twin(step)
            if step.is_random:
                self._drawing.update(f.caller for f in step.frame.stack() if f.caller)
            if step.is_return:
                self._close(step.frame)
            if machine.frame.opened_by is step:
                self._open(machine.frame)
            elif (
                step.scope in self._theirs
                and any(step.node.outputs)
                and self._runtime_run.shows(step.node)
            ):
                self._settle(step, twin)
        self._own.machine.finish("Comparing")

    @property
    def our_outputs(self) -> Values:
        """Of our own run, which took over onnxruntime's random draws and undefined elements."""
        return self._own.machine.read_all(self._job.revision.graph.output_names)

    @property
    def their_outputs(self) -> Values:
        """As onnxruntime's nodes gave them, one after another."""
        return self._forced_run.read_all(self._job.revision.graph.output_names)

    def is_chance(self, finding: Finding) -> bool:
        """Whether a NaN of our own run is born only of rounding that onnxruntime does otherwise.

        Never so in 16 bits, where onnxruntime's wider arithmetic hides what a GPU would give.
        """
        row = self.rows.get(finding.node_id) if finding.node_id is not None else None
        if finding.kind != "non-finite" or not row or not row.inherited:
            return False
        return (
            math.isinf(row.inherited.absolute)
            and all(step.owner.node.id != row.node_id for step in self._forced_run.noted)
            and all(dtype.itemsize > 2 for each in self.precisions.values() for dtype in each)
            and all(other.status in ("equal", "rounding") for other in self.rows.values())
        )

    def _open(self, frame: Frame) -> None:
        """The body by which the standard defines an operator is not the model's own."""
        assert frame.caller
        node = frame.caller.node
        is_own = find_control(node.op, 0) or self._job.revision.function_of(node)
        if is_own and frame.caller.frame in self._theirs:
            self._theirs[frame] = self._runtime_run.of_body(self._forced_run, frame)

    def _close(self, frame: Frame) -> None:
        """The tape would otherwise hold every value of every iteration."""
        for name in self._theirs.pop(frame, None) or ():
            if (cell := frame.bindings.get(name)) and not cell.step and cell not in frame.results:
                cell.value = None

    def _force(self, step: Step) -> bool:
        """Our kernel refuses onnxruntime's inputs. Go on with its outputs, if there are any."""
        remark = f"NumPy cannot run it on onnxruntime's inputs: {step.findings[0].message}"
        self._record(step, NodeVerdict("unchecked", remark=remark), {}, {})
        values = self._theirs.get(step.frame) or {}
        forced = {(step.frame.key, name): values.get(name) for name in step.node.outputs if name}
        is_new = not forced.keys() <= self._forced.keys()
        self._forced.update(forced)
        return is_new and not step.is_return and all(name in values for _, name in forced)

    def _settle(self, step: Step, twin: Step | None) -> None:
        node = step.node
        run = NodeRun(self._forced_run, step.scope, node)
        named = [
            (name, cell) for name, cell in zip(node.outputs, step.outputs, strict=True) if name
        ]
        ours = {name: self._forced_run.store.read(cell) for name, cell in named}
        values = self._theirs[step.scope]
        # Beside a string or a sequence, onnxruntime hands over no type that NumPy lacks.
        if values is None or not ours.keys() <= values.keys():
            values = self._runtime_run.of_node(run) or values or {}
        theirs = {name: values[name] for name in ours if name in values}
        if (precision := precision_of(list(ours.values()))) is not None:
            callers = (frame.caller.node for frame in step.scope.stack() if frame.caller)
            for each in (node, *callers):
                self.precisions[each.id].add(precision)
            self._note_sum(run, next(iter(ours.values())), precision)
        is_random = step.is_random or (step.is_return and step.frame.caller in self._drawing)
        if step.engine != "override":
            cells = zip(node.outputs, twin.outputs if twin else (), strict=False)
            free = {name: cell.value for name, cell in cells if name and not cell.evicted}
            undefined = undefined_elements(run, ours) if step.is_return else {}
            defined = {**theirs, **filled_in(theirs, undefined, ours)}
            verdict = self._verdict(step, run, ours, defined, is_random)
            if twin:
                self._own.take_over(twin, filled_in(free, undefined, theirs))
            self._record(step, verdict, theirs, {n: (v, ours[n]) for n, v in free.items()})
        adopt(self._forced_run, step, theirs)
        if is_random and twin:
            self._own.take_over(twin, theirs)

    def _note_sum(self, run: NodeRun, result: Value, dtype: DType) -> None:
        if run.node.op in SUMMING | CONVOLUTIONS and isinstance(result, np.ndarray):
            # The CPU adds narrow types up in float32.
            dtype = FLOAT32 if dtype.itemsize < 4 and self._policies.provider == "cpu" else dtype
            self.summed = max(self.summed, accumulated(run.node.op, run.inputs, result, dtype))

    def _verdict(
        self, step: Step, run: NodeRun, ours: Values, theirs: Values, is_random: bool
    ) -> NodeVerdict:
        if len(theirs) < len(ours):
            return NodeVerdict("unchecked", remark="onnxruntime gave no result for it")
        if step.engine == "onnxruntime" and self._policies.provider == "cpu":
            return NodeVerdict("unchecked", remark="it has no NumPy kernel")
        if is_random and (
            step.is_return or not any(difference(ours[n], theirs[n]).clash for n in ours)
        ):
            return NodeVerdict("random", remark="it draws random numbers")
        if (known := self._verdicts.get(step.node.id)) and known.status == "mismatch":
            return known
        return judge_node(run, ours, theirs, self._policies, self._runtime_run)

    def _record(
        self,
        step: Step,
        verdict: NodeVerdict,
        theirs: Values,
        pairs: Mapping[str, tuple[Value, Value]],
    ) -> None:
        """Keep the node's worst execution. `pairs`: our results on our inputs and on theirs."""
        node = step.node
        if node.id in self._verdicts and verdict.rank <= self._verdicts[node.id].rank:
            return
        self._verdicts[node.id] = verdict
        pair = pairs.get(verdict.value or "") or next(iter(pairs.values()), None)
        self.rows[node.id] = NodeComparison(
            node.id,
            node.label,
            node.op,
            path=step.scope.path,
            **vars(verdict),
            inherited=difference(*pair) if pair and verdict.status != "random" else None,
            runtime_values=theirs if self._keep_values or verdict.status == "mismatch" else {},
        )
