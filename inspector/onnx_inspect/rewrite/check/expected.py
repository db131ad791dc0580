"""Setting a rewritten model against the results that its framework gave."""

from collections.abc import Mapping
from dataclasses import dataclass

from onnx_inspect.findings import in_brief
from onnx_inspect.model.revision import Revision
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import MODEL
from onnx_inspect.rewrite.check.runs import run
from onnx_inspect.run.job import Job, Options
from onnx_inspect.run.noise import NoiseRuns
from onnx_inspect.tensors.values import Value


@dataclass(frozen=True, eq=False)
class Expected:
    """`outputs` holds the framework's results for `inputs`, by the names of the model's outputs."""

    inputs: Mapping[str, Value]
    outputs: Mapping[str, Value]
    dims: Mapping[str, int]
    options: Options

    def shortfall(self, revision: Revision) -> str | None:
        """How a model fails to reproduce them."""
        graph = revision.graph
        if lost := [name for name in self.outputs if name not in graph.output_names]:
            return f"it has no output '{lost[0]}'"
        if new := [info.name for info in graph.required_inputs if info.name not in self.inputs]:
            return f"its input '{new[0]}' was not given"
        inputs = {name: value for name, value in self.inputs.items() if name in graph.input_names}
        ran = run(Job(revision, inputs, self.options))
        if ran.failure:
            return f"it fails at {in_brief(ran.failure)}"
        noise = NoiseRuns(ran.job, {name: ran.outputs[name] for name in self.outputs}, foreign=True)
        for name, saved in self.outputs.items():
            agreement = judge(ran.outputs[name], saved, MODEL, noise.of(name), same_type=False)
            if agreement.differs:
                return f"'{name}' differs: {agreement}"
            if agreement.status not in ("equal", "rounding"):
                return f"'{name}' is empty or all NaN, which shows nothing"
        return None
