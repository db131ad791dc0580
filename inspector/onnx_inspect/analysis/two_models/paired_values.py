"""A value of the first model beside its twin in the second."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from onnx_inspect.analysis.recording import Recording
from onnx_inspect.analysis.two_models.diff import ModelDiff
from onnx_inspect.analysis.two_models.paired_run import PairedRun
from onnx_inspect.errors import InspectError
from onnx_inspect.run.job import Job
from onnx_inspect.tensors.values import Value


@dataclass(frozen=True, eq=False)
class PairedValues:
    """Both models run again when first asked, so that a report holds no run in memory."""

    first: Job
    second: Job
    diff: ModelDiff
    outputs: Mapping[str, str]

    def __call__(self, name: str) -> tuple[Value, Value]:
        """By its name in the first model's main graph."""
        twins = [
            theirs
            for theirs, ours in (*self.outputs.items(), *self.diff.twins.items())
            if ours == name
        ]
        if not twins:
            raise InspectError(f"the second model has no value that stands for '{name}'")
        first, second = self._runs
        return _read(first, name, "first"), _read(second, twins[0], "second")

    @cached_property
    def _runs(self) -> tuple[Recording, Recording]:
        first = Recording.of(self.first)
        return first, Recording(PairedRun(first, self.second, self.diff.partners).machine)


def _read(run: Recording, name: str, which: str) -> Value:
    if name not in run.main:
        raise InspectError(f"the run of the {which} model did not compute '{name}'")
    return run.read(run.main[name])
