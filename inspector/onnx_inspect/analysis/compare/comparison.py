"""A whole comparison: our own faults, then each node, then onnxruntime's optimizations."""

import gc
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from onnx_inspect.analysis.compare.accuracy_level import ALLOWED_ROUNDING
from onnx_inspect.analysis.compare.lockstep import Lockstep
from onnx_inspect.analysis.compare.messages import as_chance, mismatch_finding
from onnx_inspect.analysis.compare.optimizers import DROPOUT_OPTIMIZERS, OptimizerSearch
from onnx_inspect.analysis.compare.output_verdict import OutputCheck
from onnx_inspect.analysis.compare.own_run import OwnRun
from onnx_inspect.analysis.compare.placement import placed_rows, placement, refuse_idle_provider
from onnx_inspect.analysis.compare.provider_policy import ProviderPolicy
from onnx_inspect.analysis.compare.report import CompareReport, NodeComparison, OutputComparison
from onnx_inspect.analysis.compare.runtime_run import RuntimeRun
from onnx_inspect.analysis.diagnose.findings import explain, run_through
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, faults_first
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.numerics.policy import Tolerance
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine
from onnx_inspect.runtime.client import Runtime
from onnx_inspect.runtime.precision import narrowing_of
from onnx_inspect.runtime.providers import CPU, short_name
from onnx_inspect.tensors.difference import difference
from onnx_inspect.tensors.values import Values
from onnx_inspect.text import counted

_LARGE_RECORD = 64 << 20


def compare_job(
    job: Job,
    runtime: Runtime,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float | None = None,
    feed: Feed | None = None,
    blame: bool = True,
) -> CompareReport:
    """One runtime can serve many jobs, each small one then taking a few milliseconds.

    Without `blame`, an `optimizer` finding does not name the optimizers, which saves the search.
    """
    tf32 = runtime.provider_options.get("use_tf32", "1").lower() not in ("0", "false")
    policies = ProviderPolicy(
        Tolerance(rtol, atol), short_name(runtime.provider), tf32, narrowing_of(runtime)
    )
    if timeout is not None and not 0 < timeout < 1e9:
        raise InspectError(f"the timeout is {timeout}, and must be a positive number of seconds")
    runtime_run = RuntimeRun(job, runtime)
    runtime_run.load_ahead()
    debugger, started = Debugger(job), time.perf_counter()
    run_through(debugger)
    if not debugger.machine.finished or job.revision.graph.captures:
        met = explain(debugger, feed)
        return _without_a_run(CompareReport(met, runtime.version, runtime.provider))
    runtime.timeout = timeout or _patience(job, runtime, time.perf_counter() - started)
    own, fits = OwnRun(debugger.machine), _is_whole(debugger.machine, bodies=False)
    held = debugger.machine.store.held
    # The record can stay if it leaves room for onnxruntime's values.
    if is_kept := 2 * held <= own.machine.store.budget and _is_whole(own.machine, bodies=True):
        runtime_run.run_ahead()
    report = CompareReport(explain(debugger, feed), runtime.version, runtime.provider)
    our_outputs = debugger.outputs()
    if not is_kept:
        del debugger
        own = OwnRun(Machine.start(job, {}, recording=False))
        if held > _LARGE_RECORD:
            gc.collect()  # The record is cyclic, and onnxruntime is about to need its memory.
    values = runtime_run.start(expose=fits)
    refuse_idle_provider(runtime.provider, runtime_run)
    lockstep = Lockstep(own, runtime_run, policies, keep_values=fits)
    if runtime_run.reads_versions():
        lockstep.run(values)
    rows = placed_rows(lockstep.rows, runtime_run)
    findings = [
        *(as_chance(found) if lockstep.is_chance(found) else found for found in report.findings),
        *_in_running_order([*_mismatches(rows), *runtime_run.findings], rows),
    ]
    outputs: list[OutputComparison] = []
    notes = [policies.note, *_notes(rows.values(), fits)]
    if runtime_run.failure and runtime_run.placed_in_parts:
        notes.append("The providers are those that the nodes ran on when they were cut out.")
    if runtime_run.runs_optimized():
        notes.append("With its optimizations on, as they are by default, onnxruntime does run it.")
    if not runtime_run.failure:
        found, outputs, excused = _end_to_end(
            job, runtime, policies, our_outputs, runtime_run, lockstep, blame
        )
        findings += found
        notes += excused
    unchecked = None
    if not runtime_run.failure and not any(output.unoptimized for output in outputs):
        unchecked = "no output was compared, since onnxruntime gave none"
    elif rows and all(row.status == "unchecked" for row in rows.values()):
        unchecked = "no node could be compared"
    return replace(
        report,
        findings=faults_first(findings),
        unchecked=unchecked,
        placement=placement(rows, runtime_run),
        nodes=rows,
        outputs=tuple(outputs),
        notes=tuple(filter(None, notes)),
    )


def _without_a_run(report: CompareReport) -> CompareReport:
    """An operator that nothing executes prevents the comparison, and is no fault of the model."""
    blocked = [finding for finding in report.faults if finding.kind == "unsupported"]
    if not blocked:
        return replace(report, notes=("Nothing was compared, since the run in NumPy did not end.",))
    findings = (replace(f, severity="warning") if f in blocked else f for f in report.findings)
    why = f"no output was compared, since nothing can execute {blocked[0].op} {blocked[0].node}"
    return replace(report, findings=faults_first(findings), unchecked=why)


def _is_whole(machine: Machine, bodies: bool) -> bool:
    """Whether all values of the main graph, or of its `bodies` too, fit the memory budget."""
    steps = (step for step in machine.tape if bodies or not step.frame.caller)
    return not any(cell.evicted for step in steps for cell in step.outputs)


def _patience(job: Job, runtime: Runtime, our_seconds: float) -> float:
    """How long a run may take before it counts as a hang. Other providers compile first."""
    loading = sum(weight.size for weight in job.revision.weights()) / 2e6
    return math.ceil(20 + 20 * our_seconds + loading) * (1 if runtime.provider == CPU else 15)


def _mismatches(rows: Mapping[int, NodeComparison]) -> list[Finding]:
    by_op = defaultdict(list)
    for row in rows.values():
        if row.status == "mismatch":
            by_op[row.op].append(row)
    return [mismatch_finding(group) for group in by_op.values()]


def _in_running_order(found: list[Finding], rows: Mapping[int, NodeComparison]) -> list[Finding]:
    position: dict[int | None, int] = {node_id: i for i, node_id in enumerate(rows)}
    return sorted(found, key=lambda finding: position.get(finding.node_id, len(rows)))


def _end_to_end(
    job: Job,
    runtime: Runtime,
    policies: ProviderPolicy,
    own: Values,
    runtime_run: RuntimeRun,
    lockstep: Lockstep,
    blame: bool,
) -> tuple[list[Finding], list[OutputComparison], list[str]]:
    rows, theirs = lockstep.rows.values(), runtime_run.result.values
    apart = {n: difference(v, theirs[n]) for n, v in lockstep.our_outputs.items() if n in theirs}
    only_rounds = all(
        row.status in ("equal", "rounding") and row.remark in (None, ALLOWED_ROUNDING)
        for row in rows
    )
    seen = {name: d for name, d in apart.items() if only_rounds and math.isfinite(d.absolute)}
    # Noise cannot be measured from a NaN that only our run has.
    base = {**own, **{name: theirs[name] for name in apart if only_rounds and name not in seen}}
    ops = {row.op for row in rows}
    check = OutputCheck(job, policies, base, lockstep.precisions, ops, seen, lockstep.summed)
    trains = any(row.op == "Dropout" and row.status == "random" for row in rows)
    # Where the nodes ran one at a time, only that run is free of a provider's own fusions.
    draws = any(row.status == "random" for row in rows)
    unfused = {} if runtime.provider == CPU or draws else lockstep.their_outputs
    search = OptimizerSearch(
        runtime,
        runtime_run.model,
        check,
        {**theirs, **unfused},
        DROPOUT_OPTIMIZERS if trains else (),
    )
    findings = search.findings(blame)
    optimized = {n: difference(v, search.reference.get(n)) for n, v in search.optimized.items()}
    outputs = [
        OutputComparison(name, apart.get(name), optimized.get(name), check.noise.measured(name))
        for name in job.revision.graph.output_names
    ]
    return findings, outputs, [*search.notes, *check.notes(optimized)]


def _notes(rows: Iterable[NodeComparison], fits: bool) -> list[str]:
    skipped = Counter(row.remark for row in rows if row.status in ("random", "unchecked"))
    notes = [f"Not compared at {counted(n, 'node')}: {why}." for why, n in skipped.items()]
    if not fits:
        notes.append("To keep within the memory budget, onnxruntime ran a node at a time.")
    return notes
