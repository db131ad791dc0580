"""The model as a whole."""

from onnx_inspect.analysis.overview import InfoReport, overview
from onnx_inspect.session import Session


def info(session: Session) -> InfoReport:
    """Inputs, outputs, opsets, op counts, parameters, size and validity. Runs nothing."""
    return overview(session.revision)
