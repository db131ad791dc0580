"""Comparing a model's run with onnxruntime's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from onnx_inspect.analysis.compare.comparison import compare_job
from onnx_inspect.analysis.compare.report import CompareReport
from onnx_inspect.analysis.compare.samples import compare_samples
from onnx_inspect.api.diagnosing import has_samples
from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.findings import faults_first
from onnx_inspect.inputs.data.dataset import Record
from onnx_inspect.numerics.policy import MODEL, Tolerance
from onnx_inspect.run.job import Job
from onnx_inspect.runtime.client import Runtime, available_providers
from onnx_inspect.session import Session
from onnx_inspect.tensors.difference import gaps
from onnx_inspect.tensors.values import Value, describe


def compare(
    session: Session,
    *,
    provider: str = "cpu",
    provider_options: Mapping[str, object] | None = None,
    provider_library: PathLike | None = None,
    runtime_python: PathLike | None = None,
    expected: Mapping[str, Any] | PathLike | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float | None = None,
) -> CompareReport:
    """Set each node against onnxruntime, then check onnxruntime's optimizations.

    `expected` holds values saved from the source framework. `rtol`, a share of each tensor's scale,
    and `atol` replace the tolerances of the types. A run of onnxruntime that takes over `timeout`
    seconds counts as a hang. A provider that is missing or takes no node raises InspectError.
    `provider_library` is the file of a plug-in provider, to use in place of the CPU.
    With `data`, the outputs of all samples are compared, and the nodes of the first and the worst.
    """
    with Runtime(provider, provider_options, runtime_python, provider_library) as runtime:
        # First, so that a file that cannot be read is refused before the long work.
        saved = None
        if expected is not None:
            from onnx_inspect.api.matching import check_expected  # It is slow to load.

            saved = check_expected(session, expected, rtol=rtol, atol=atol)

        def job_of(record: Record) -> Job:
            return replace(session.job, inputs=session.feed_of(record).values)

        def inspect(record: Record) -> CompareReport:
            feed = session.feed_of(record)
            job = replace(session.job, inputs=feed.values)
            return compare_job(job, runtime, rtol=rtol, atol=atol, timeout=timeout, feed=feed)

        if has_samples(session):
            policy, reader = Tolerance(rtol, atol).instead_of(MODEL), session.answer_reader
            report = compare_samples(session.runs, job_of, inspect, runtime, reader, policy)
        else:
            report = inspect(next(session.data.read()))
    if saved is None:
        return report
    # The report has told of an operator that nothing executes.
    added = (finding for finding in saved.findings if finding.kind != "unsupported")
    findings = faults_first((*report.findings, *added))
    unchecked = report.unchecked or saved.unchecked
    return replace(report, findings=findings, expected=saved, unchecked=unchecked)


def providers(runtime_python: PathLike | None = None) -> tuple[str, ...]:
    """The providers that onnxruntime has, by the names that `compare` takes, "cpu" first."""
    return available_providers(runtime_python)


def absolute_difference(ours: Value, theirs: Value) -> Value:
    """Element by element, through sequences and maps."""
    match ours, theirs:
        case np.ndarray() as a, np.ndarray() as b if a.shape == b.shape:
            return gaps(a, b)
        case list(a), list(b) if len(a) == len(b):
            return list(map(absolute_difference, a, b))
        case dict(a), dict(b) if a.keys() == b.keys():
            return {key: gaps(np.asarray(a[key]), np.asarray(b[key]))[()] for key in a}
    raise InspectError(f"no difference can be taken of {describe(ours)} and {describe(theirs)}")
