"""The names that `onnx_inspect` offers. Programs depend on them, so none is ever taken away."""

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Report
from onnx_inspect.ops.registry import user_kernel as kernel
from onnx_inspect.run.breakpoints import Breakpoint
from onnx_inspect.run.debugger import Stop
from onnx_inspect.session import Session, open

__all__ = ["Breakpoint", "Finding", "InspectError", "Report", "Session", "Stop", "kernel", "open"]
