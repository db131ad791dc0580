"""A whole comparison: our own faults, then each node, then onnxruntime's optimizations."""

import gc
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from onnx_inspect.analysis.compare.lockstep import Lockstep
from onnx_inspect.analysis.compare.messages import as_chance, mismatch_finding
from onnx_inspect.analysis.compare.optimizers import DROPOUT_OPTIMIZERS, OptimizerSearch
from onnx_inspect.analysis.compare.output_verdict import OutputCheck
from onnx_inspect.analysis.compare.provider_policy import ProviderPolicy
from onnx_inspect.analysis.compare.report import CompareReport, NodeComparison, OutputComparison
from onnx_inspect.analysis.compare.runtime_run import RuntimeRun
from onnx_inspect.analysis.diagnose.findings import diagnose
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, faults_first
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.numerics.policy import Tolerance
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.job import Job
from onnx_inspect.runtime.client import Runtime, Timing
from onnx_inspect.runtime.providers import CPU, how_to_install, short_name
from onnx_inspect.tensors.difference import difference
from onnx_inspect.tensors.values import Values
from onnx_inspect.text import counted

_LARGE_RECORD = 64 << 20


@dataclass(frozen=True)
class _OwnRun:
    findings: tuple[Finding, ...]
    outputs: Values | None  # None where the run did not end.
    seconds: float
    fits: bool  # Whether all its values fit the memory budget at once.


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
    policies = ProviderPolicy(Tolerance(rtol, atol), short_name(runtime.provider), tf32)
    if timeout is not None and not 0 < timeout < 1e9:
        raise InspectError(f"the timeout is {timeout}, and must be a positive number of seconds")
    own = _run_ours(job, feed)
    report = CompareReport(own.findings, runtime.version, runtime.provider)
    if own.outputs is None:
        return replace(report, notes=("Nothing was compared, since the run in NumPy did not end.",))
    runtime.timeout = timeout or _patience(job, runtime, own.seconds)
    runtime_run = RuntimeRun(job, runtime)
    values = runtime_run.start(expose=own.fits)
    placement = _placement(runtime, runtime_run)
    lockstep = Lockstep(job, runtime_run, policies, keep_values=own.fits)
    if runtime_run.reads_versions():
        lockstep.run(values)
    rows = _with_timings(lockstep.rows, runtime_run.result.timings)
    findings = [
        *(as_chance(found) if lockstep.is_chance(found) else found for found in own.findings),
        *_in_running_order([*_mismatches(rows), *runtime_run.findings], rows),
    ]
    outputs: list[OutputComparison] = []
    notes = [policies.note, *_notes(rows.values(), own.fits)]
    if runtime_run.runs_optimized():
        notes.append("With its optimizations on, as they are by default, onnxruntime does run it.")
    if not runtime_run.failure:
        found, outputs, unchecked = _end_to_end(
            job, runtime, policies, own.outputs, runtime_run, lockstep, blame
        )
        findings += found
        notes += unchecked
    return replace(
        report,
        findings=faults_first(findings),
        placement=placement,
        nodes=rows,
        outputs=tuple(outputs),
        notes=tuple(filter(None, notes)),
    )


def _run_ours(job: Job, feed: Feed | None) -> _OwnRun:
    debugger, started = Debugger(job), time.perf_counter()
    findings = diagnose(debugger, feed).findings
    seconds = time.perf_counter() - started
    machine = debugger.machine
    defined = machine.finished and not job.revision.graph.captures
    fits = not any(
        c.evicted for step in machine.tape if not step.frame.caller for c in step.outputs
    )
    own = _OwnRun(findings, debugger.outputs() if defined else None, seconds, fits)
    if machine.store.held > _LARGE_RECORD:
        del debugger, machine
        gc.collect()  # The record is cyclic, and onnxruntime is about to need its memory.
    return own


def _patience(job: Job, runtime: Runtime, our_seconds: float) -> float:
    """How long a run may take before it counts as a hang. Other providers compile first."""
    loading = sum(weight.size for weight in job.revision.weights()) / 2e6
    return math.ceil(20 + 20 * our_seconds + loading) * (1 if runtime.provider == CPU else 15)


def _placement(runtime: Runtime, runtime_run: RuntimeRun) -> dict[str, int]:
    """Counts the model's own nodes, or else the pieces that a provider compiled them into."""
    timings = runtime_run.result.timings
    own = Counter({t.node.id: t.provider for t in timings if t.node}.values())
    placement = own + Counter(t.provider for t in timings if t.provider not in own)
    if runtime.provider != CPU and not runtime_run.failure and not placement[runtime.provider]:
        name = short_name(runtime.provider)
        raise InspectError(
            f"the provider {name} took no node of this model, so all would run on the CPU: it "
            "lacks these operators, types or opsets, or is not installed in full "
            f"({how_to_install(name)})"
        )
    return dict(placement.most_common())


def _with_timings(
    rows: Mapping[int, NodeComparison], timings: Iterable[Timing]
) -> dict[int, NodeComparison]:
    timed = dict(rows)
    for timing in timings:
        if timing.node and (row := timed.get(timing.node.id)):
            seconds = (row.seconds or 0.0) + timing.seconds
            timed[row.node_id] = replace(row, provider=timing.provider, seconds=seconds)
    return timed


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
    only_rounds = all(row.status in ("equal", "rounding") and not row.remark for row in rows)
    seen = {name: d for name, d in apart.items() if only_rounds and math.isfinite(d.absolute)}
    # Noise cannot be measured from a NaN that only our run has.
    base = {**own, **{name: theirs[name] for name in apart if only_rounds and name not in seen}}
    check = OutputCheck(job, policies, base, lockstep.precisions, {row.op for row in rows}, seen)
    trains = any(row.op == "Dropout" and row.status == "random" for row in rows)
    search = OptimizerSearch(
        runtime, runtime_run.model, check, theirs, DROPOUT_OPTIMIZERS if trains else ()
    )
    findings = search.findings(blame)
    optimized = {n: difference(v, search.reference.get(n)) for n, v in search.optimized.items()}
    outputs = [
        OutputComparison(name, apart.get(name), optimized.get(name), check.noise.measured(name))
        for name in job.revision.graph.output_names
    ]
    return findings, outputs, check.notes(optimized)


def _notes(rows: Iterable[NodeComparison], fits: bool) -> list[str]:
    skipped = Counter(row.remark for row in rows if row.status in ("random", "unchecked"))
    notes = [f"Not compared at {counted(n, 'node')}: {why}." for why, n in skipped.items()]
    if not fits:
        notes.append("To keep within the memory budget, onnxruntime ran a node at a time.")
    return notes
