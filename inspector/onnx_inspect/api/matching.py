"""Setting a model against saved values, or against another model."""

from collections.abc import Mapping
from typing import Any

from onnx import ModelProto

from onnx_inspect.analysis.expected.report import ExpectedReport
from onnx_inspect.analysis.versus.report import ModelsReport
from onnx_inspect.files import PathLike
from onnx_inspect.session import Session


def check_expected(
    session: Session,
    expected: Mapping[str, Any] | PathLike,
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> ExpectedReport:
    """Find the earliest value that differs from those saved from the source framework."""
    raise NotImplementedError


def compare_models(
    session: Session,
    other: PathLike | ModelProto,
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> ModelsReport:
    """Compare structure, weights and values. Both models run on the session's inputs."""
    raise NotImplementedError
