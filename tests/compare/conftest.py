import onnx
import pytest

import onnx_inspect
from onnx_inspect.analysis.compare.comparison import compare_job
from onnx_inspect.runtime.client import Runtime
from oracle import parse


@pytest.fixture(scope="session")
def cpu():
    with Runtime() as runtime:
        yield runtime


@pytest.fixture
def compared(cpu):
    """Compares a model, or the text of its graph, with one worker for all the tests."""

    def compare(model, inputs=None, *, weights=None, opset=18, on=cpu, rtol=None, atol=None, **how):
        model = parse(model, opset) if isinstance(model, str) else model
        for name, array in (weights or {}).items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        session = onnx_inspect.open(model, inputs, **how)
        return compare_job(session.job, on, rtol=rtol, atol=atol, feed=session.feed)

    return compare
