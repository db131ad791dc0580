"""All the findings of one run, with their causes."""

from onnx_inspect.findings import Finding, Report
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.job import Job


def diagnose(subject: Job | Debugger) -> Report:
    """Run to the end or the failure. Pass a debugger to keep the record of the run."""
    debugger = subject if isinstance(subject, Debugger) else Debugger(subject)
    breakpoints, debugger.breakpoints = debugger.breakpoints, []
    try:
        debugger.resume(through_faults=True)
    finally:
        debugger.breakpoints = breakpoints
    return Report(explain(debugger))


def explain(debugger: Debugger) -> tuple[Finding, ...]:
    """The findings up to the cursor, the root fault first. Nothing further runs."""
    return debugger.findings
