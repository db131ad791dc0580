"""Running a model to explain what goes wrong."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from onnx_inspect.analysis.diagnose import findings
from onnx_inspect.analysis.diagnose import sweep as sweeping
from onnx_inspect.analysis.diagnose.samples import Outputs, SampleRuns, run_samples
from onnx_inspect.analysis.diagnose.sweep import Trial as Trial
from onnx_inspect.analysis.top_answers import TopAnswers, top_answers, unused_labels
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Report
from onnx_inspect.inputs.data.dataset import Record as Record
from onnx_inspect.model.graph import Node
from onnx_inspect.run.job import Job
from onnx_inspect.session import Session

_MOST_ANSWERED = 100  # Samples whose answers a report keeps.


@dataclass(frozen=True)
class RunReport(Report):
    """`inputs` and `outputs` give types and shapes. There are no outputs unless the run `finished`.

    `notes` says how inputs were generated or converted, and `trials` are the runs of a sweep.
    With `samples`, the findings are those of them all, and the steps and types those of the first.
    """

    steps: int
    finished: bool
    inputs: Mapping[str, str]
    notes: Mapping[str, str]
    outputs: Mapping[str, str]
    trials: tuple[Trial, ...] = ()
    samples: SampleRuns | None = None
    answers: Mapping[str, TopAnswers] = field(default_factory=dict)
    sample_answers: tuple[tuple[str, Mapping[str, TopAnswers]], ...] = ()

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "steps": self.steps,
            "finished": self.finished,
            "inputs": dict(self.inputs),
            "notes": dict(self.notes),
            "outputs": dict(self.outputs),
            "trials": [trial.to_json() for trial in self.trials],
            "answers": {name: self._answers_json(name) for name in self.answers},
            **({"samples": self.samples.to_json()} if self.samples else {}),
        }

    def _answers_json(self, name: str) -> dict[str, Any]:
        by_sample = {
            label: [answer.to_json() for answer in each[name].top]
            for label, each in self.sample_answers
            if name in each
        }
        return self.answers[name].to_json() | ({"by_sample": by_sample} if by_sample else {})


def diagnose(
    session: Session, *, sweep: bool = False, on_outputs: Callable[[Outputs], None] | None = None
) -> RunReport:
    """Run to the end or the failure, past any breakpoint, and explain what went wrong.

    `sweep` also tries other sizes of each symbolic dimension, and the other value of each flag.
    All samples of `data` run, and all frames of a sound; `on_outputs` gets the outputs of each.
    """
    if not has_samples(session):
        return _diagnose_one(session, sweep)
    if session.debugger.overrides:
        raise InspectError("a value is replaced in one run, and not in many samples or frames")
    reader, answered = session.answer_reader, list[tuple[str, Mapping[str, TopAnswers]]]()

    def on_run(label: str, job: Job, outputs: Outputs) -> None:
        if len(answered) < _MOST_ANSWERED and (found := top_answers(reader, job, outputs)):
            answered.append((label, {name: each.only_top() for name, each in found.items()}))

    samples = run_samples(session.job, session.data, session.feed_of, on_outputs, on_run)
    first = _diagnose_one(session, sweep)
    found, finished = samples.with_findings(first.findings), first.finished and samples.finished
    return replace(
        first, findings=found, finished=finished, samples=samples, sample_answers=tuple(answered)
    )


def has_samples(session: Session) -> bool:
    """Whether there is data, or a sound in frames, beyond the one run that the debugger shows."""
    return bool(session.request.data or session.feed.frames)


def _diagnose_one(session: Session, sweep: bool) -> RunReport:
    debugger, feed = session.debugger, session.feed
    findings.run_through(debugger)
    swept = sweeping.sweep(debugger, session.request, feed) if sweep else None
    machine, graph = debugger.machine, session.revision.graph
    finished = machine.finished and not graph.captures

    def described(names: tuple[str, ...]) -> dict[str, str]:
        cells = {name: machine.lookup(machine.root, name) for name in names}
        return {name: cell.description for name, cell in cells.items() if cell}

    reader, job = session.answer_reader, debugger.job
    outputs = machine.read_all(graph.output_names) if finished else {}
    return RunReport(
        (*(swept.findings if swept else explain(session)), *unused_labels(reader, job, outputs)),
        steps=len(debugger.tape),
        finished=finished,
        inputs=described(tuple(feed.values)),
        notes=feed.notes,
        outputs=described(graph.output_names if finished else ()),
        trials=swept.trials if swept else (),
        answers=top_answers(reader, job, outputs),
    )


def explain(session: Session) -> tuple[Finding, ...]:
    """The findings up to the cursor, with their causes. Nothing further runs."""
    return findings.explain(session.debugger, session.feed)


def node_of_cause(session: Session, finding: Finding, cause: str) -> Node | None:
    """The node that a cause names or, for an initializer or an input, a node that reads it."""
    return findings.node_of_cause(session.debugger, finding, cause)
