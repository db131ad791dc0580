"""Setting a model against saved values, or against another model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from onnx import ModelProto

from onnx_inspect.analysis.expected.check import check
from onnx_inspect.analysis.expected.preprocessing import with_preprocessing
from onnx_inspect.analysis.expected.report import ExpectedReport
from onnx_inspect.analysis.expected.saved import read_saved
from onnx_inspect.analysis.top_answers import unused_labels
from onnx_inspect.analysis.two_models.comparison import compare
from onnx_inspect.analysis.two_models.inputs_outputs import pair_inputs, renamed_feed
from onnx_inspect.analysis.two_models.report import ModelsReport
from onnx_inspect.analysis.two_models.samples import PairedData
from onnx_inspect.api.diagnosing import has_samples
from onnx_inspect.api.precision import with_repairs
from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.inputs.data.dataset import Record
from onnx_inspect.inputs.feed import Feed, make_feed
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.inputs.samples import CURRENT, Sample
from onnx_inspect.model.load import load
from onnx_inspect.model.revision import Revision
from onnx_inspect.numerics.policy import (
    Tolerance,
)
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import run_job
from onnx_inspect.session import Session
from onnx_inspect.tensors.values import describe
from onnx_inspect.text import listed


def check_expected(
    session: Session,
    expected: Mapping[str, Any] | PathLike,
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> ExpectedReport:
    """Find the earliest value that differs from those saved from the source framework."""
    refuse_many_samples(session)
    saved = read_saved(expected, session.revision.graph)
    job, feed = session.job, session.feed
    checked = partial(check, saved=saved, tolerance=Tolerance(rtol, atol), generated=feed.generated)
    return with_preprocessing(checked(job), job, feed, session.request, saved, checked)


def refuse_many_samples(session: Session) -> None:
    """Where values that were saved are to be checked."""
    if session.request.data and (count := session.data.count) > 1:
        raise InspectError(
            f"saved values are those of one run, and {session.request.data} holds {count:,} "
            "samples; with --expected, give that run's --inputs or --input in place of --data"
        )


def compare_models(
    session: Session,
    other: PathLike | ModelProto,
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> ModelsReport:
    """Compare structure, weights and values. Both models run on the session's inputs.

    With `data` they run on every sample, and the details are those of the worst.
    """
    tolerance, revision = Tolerance(rtol, atol), load(other)
    inputs = pair_inputs(session.revision.graph, revision.graph)

    def feeds_of(record: Record) -> tuple[Feed, Feed]:
        return _shared_feeds(session, session.feed_of(record), record.request, revision, inputs)

    def jobs_of(first: Feed, second: Feed) -> tuple[Job, Job]:
        return replace(session.job, inputs=first.values), Job(
            revision, second.values, session.options
        )

    feed, second = feeds_of(Record(CURRENT, session.request))
    data = (
        PairedData(session.runs, lambda r: jobs_of(*feeds_of(r))) if has_samples(session) else None
    )
    current = Sample(CURRENT, session.request, feed)
    report = compare(
        *jobs_of(feed, second), inputs, tolerance, current, session.answer_reader, data
    )
    if feed.generated:
        note = f"the values of {listed(map(repr, feed.generated), 3)} were generated"
        if report.precision == "integers":
            note += "; give real inputs, since a quantizer's ranges fit only those"
        report = replace(report, notes=(*report.notes, note))
    if session.labels and (machine := run_job(session.job, "Running")).finished:
        outputs = machine.read_all(session.revision.graph.output_names)
        unused = unused_labels(session.answer_reader, session.job, outputs)
        report = replace(report, findings=(*report.findings, *unused))
    return with_repairs(report, session.revision, revision)


def _shared_feeds(
    session: Session, first: Feed, request: InputRequest, other: Revision, inputs: Mapping[str, str]
) -> tuple[Feed, Feed]:
    """Generated values follow the second model where it fixes a size that the first leaves free."""
    second = make_feed(other, request, renamed_feed(first, inputs))
    misfits = [name for name in second.generated if inputs.get(name) in first.values]
    if not misfits:
        return first, second
    if len(first.generated) == len(first.values):
        second = make_feed(other, request, Feed({}, dims=first.dims))
        back = {twin: name for name, twin in inputs.items()}
        refitted = make_feed(session.revision, request, renamed_feed(second, back))
        if back.keys().isdisjoint(refitted.generated):
            return replace(refitted, generated=first.generated), second
    name = misfits[0]
    raise InspectError(
        f"the models take different inputs: the first gets {describe(first.values[inputs[name]])} "
        f"as '{inputs[name]}', which does not fit the second's '{name}', "
        f"{other.graph.declared_type(name)}"
    )
