"""Setting a model against saved values, or against another model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onnx import ModelProto

from onnx_inspect.analysis.expected.check import check
from onnx_inspect.analysis.expected.report import ExpectedReport
from onnx_inspect.analysis.expected.saved import read_saved
from onnx_inspect.analysis.versus.judging import Tolerance
from onnx_inspect.analysis.versus.models import compare
from onnx_inspect.analysis.versus.ports import pair_inputs
from onnx_inspect.analysis.versus.report import ModelsReport
from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.inputs.feed import Feed, make_feed
from onnx_inspect.model.load import load
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.run.job import Job
from onnx_inspect.session import Session
from onnx_inspect.tensors.values import Value, describe
from onnx_inspect.text import listed


def check_expected(
    session: Session,
    expected: Mapping[str, Any] | PathLike,
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> ExpectedReport:
    """Find the earliest value that differs from those saved from the source framework."""
    saved = read_saved(expected, session.revision.graph)
    return check(session.job, saved, Tolerance(rtol, atol), session.feed.generated)


def compare_models(
    session: Session,
    other: PathLike | ModelProto,
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> ModelsReport:
    """Compare structure, weights and values. Both models run on the session's inputs."""
    tolerance, revision = Tolerance(rtol, atol), load(other)
    inputs = pair_inputs(session.revision.graph, revision.graph)
    second = Job(revision, _same_values(session, revision, inputs), session.options)
    report = compare(session.job, second, inputs, tolerance)
    if generated := session.feed.generated:
        note = f"the values of {listed(map(repr, generated), 3)} were generated"
        if report.precision:
            note += "; give real inputs, since a quantizer's ranges fit only those"
        report = replace(report, notes=(*report.notes, note))
    return report


def _same_values(
    session: Session, other: Revision, inputs: Mapping[str, str]
) -> Mapping[str, Value]:
    given = session.feed.values
    values = {name: given[twin] for name, twin in inputs.items() if twin in given}
    feed = make_feed(other, session.request, earlier=Feed(values, dims=session.feed.dims))
    for name in values.keys() & feed.generated:
        raise InspectError(
            f"the models take different inputs: the first gets {describe(values[name])} as "
            f"'{inputs[name]}', which does not fit the second's '{name}', "
            f"{ValueType.of(other.graph.declared[name].type)}"
        )
    return feed.values
