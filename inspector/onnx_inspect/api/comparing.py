"""Comparing a model's run with onnxruntime's."""

from collections.abc import Mapping

from onnx_inspect.analysis.compare.report import CompareReport
from onnx_inspect.files import PathLike
from onnx_inspect.session import Session


def compare(
    session: Session,
    *,
    provider: str = "cpu",
    provider_options: Mapping[str, object] | None = None,
    runtime_python: PathLike | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float | None = None,
) -> CompareReport:
    """Set each node against onnxruntime, then check onnxruntime's optimizations."""
    raise NotImplementedError


def providers(runtime_python: PathLike | None = None) -> tuple[str, ...]:
    """The providers that onnxruntime has, by the names that `compare` takes, "cpu" first."""
    raise NotImplementedError
