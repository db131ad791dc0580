"""A model under inspection: its history, its inputs and its debugger."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx import ModelProto

from onnx_inspect.analysis.frames import in_frames
from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.gc_pause import gc_paused
from onnx_inspect.inputs import sound
from onnx_inspect.inputs.answers.labels import Labels, read_labels
from onnx_inspect.inputs.answers.reader import AnswerReader
from onnx_inspect.inputs.data.dataset import Dataset, NoLongerFits, Record, dataset_of
from onnx_inspect.inputs.feed import Feed, feed_of, make_feed
from onnx_inspect.inputs.request import ImageOptions, InputRequest
from onnx_inspect.inputs.tokenizer import Tokenizer
from onnx_inspect.model.graph import Node
from onnx_inspect.model.load import load
from onnx_inspect.model.revision import Revision
from onnx_inspect.ops.registry import Kernel
from onnx_inspect.plugins import load_plugins
from onnx_inspect.rewrite.history import History
from onnx_inspect.run.breakpoints import Breakpoint
from onnx_inspect.run.debugger import Debugger, Stop
from onnx_inspect.run.job import MAX_ITERATIONS, Job, Options
from onnx_inspect.runtime.fallback import run_alone
from onnx_inspect.tensors.values import Value, read_only_value

if TYPE_CHECKING:  # A run need not wait for the passes to load.
    from onnx_inspect.rewrite.action import Action

# The steps of each replayed recipe that matched nothing, and the position of the history at each.
SkippedSteps = dict[Path | None, list[tuple[int, "Action"]]]


class Session:
    """Made by `open`. A change of the model or of the inputs starts the run afresh."""

    request: InputRequest
    _fed: tuple[Revision, Feed]
    _debugger: Debugger | None

    def __init__(self, revision: Revision, request: InputRequest, options: Options) -> None:
        self.history = History(revision)
        self.options = options
        self.breakpoints: list[Breakpoint] = []
        self.skipped_steps: SkippedSteps = {}
        self.labels: Labels | None = None
        self.request_inputs(request)

    @property
    def revision(self) -> Revision:
        """All work starts here, so none starts on a data file that has changed."""
        self.check_files()
        return self.history.current

    def check_files(self) -> None:
        self.history.original.check_files()

    @property
    def feed(self) -> Feed:
        """The same values for every revision that has the same inputs."""
        graph, fed = self.revision.graph, self._fed[0].graph
        if (graph.inputs, graph.required_inputs) != (fed.inputs, fed.required_inputs):
            self._fed = self.revision, make_feed(self.revision, self.request, self._first_feed)
        return self._fed[1]

    @property
    def data(self) -> Dataset:
        """All the samples, of which `feed` is the first."""
        return dataset_of(self._asked_of.graph, self.request)

    @property
    def runs(self) -> Dataset:
        """As `data`, but each frame of a sound is a sample, with its state."""
        data = self.data
        file = next(data.read()).request.file
        # The first of many clips may be short enough for one run.
        if self._first_feed.frames or (file and file.suffix.lower() in sound.SUFFIXES):
            return in_frames(data, self._asked_of, self.options)
        return data

    def feed_of(self, record: Record) -> Feed:
        """That of one of the samples, for the model as it now is."""
        if record.request is self.request:
            return self.feed
        feed = feed_of(self._asked_of, record)
        if self.revision is self._asked_of:
            return feed
        kept = make_feed(self.revision, record.request, feed)
        if lost := [name for name in kept.generated if name not in feed.generated]:
            raise NoLongerFits(
                f"the samples do not feed '{lost[0]}' since the model was changed; give them again"
            )
        return kept

    @property
    def tokenizer(self) -> Tokenizer | None:
        """Its `text_of(id)` is the text of a token."""
        return self.request.tokenizer

    @property
    def answer_reader(self) -> AnswerReader:
        return AnswerReader(self.revision, self.labels, self.tokenizer)

    @property
    def job(self) -> Job:
        return Job(self.revision, self.feed.values, self.options)

    @property
    def debugger(self) -> Debugger:
        if not self._debugger or self._debugger.job.revision is not self.revision:
            self._debugger = Debugger(self.job, self.breakpoints)
        return self._debugger

    def request_inputs(self, request: InputRequest) -> None:
        """Feed other inputs. If they do not fit, the session stays as it was."""
        self._start(self.revision, request)

    def _start(self, revision: Revision, request: InputRequest) -> None:
        feed = make_feed(revision, request)
        self._asked_of = revision  # The names in the request are those of its inputs.
        self._first_feed, self._fed = feed, (revision, feed)
        self.request, self.options = request, replace(self.options, seed=request.seed)
        self._debugger = None

    @property
    def inputs(self) -> dict[str, Value]:
        """The values that the model is fed, generated ones included."""
        return {name: read_only_value(value) for name, value in self.feed.values.items()}

    @property
    def stop(self) -> Stop:
        """Where the run stands, and why."""
        return self.debugger.stop

    def step(self) -> Stop:
        """Execute one node. At an If, a Loop, a Scan or a function, enter its body."""
        return self.debugger.step()

    def step_over(self) -> Stop:
        """Execute one node with all of its body."""
        return self.debugger.step_over()

    def step_out(self) -> Stop:
        """Run until the If, Loop, Scan or function around the cursor is done."""
        return self.debugger.step_out()

    def back(self) -> Stop:
        """Take back one `step`."""
        return self.debugger.back()

    def back_over(self) -> Stop:
        """Take back one `step_over`."""
        return self.debugger.back_over()

    def resume(self, *, through_faults: bool = False) -> Stop:
        """Run, recording, to a breakpoint, a fault or the end.

        After a NaN or an overflow it can be called again; `through_faults` passes them all.
        """
        return self.debugger.resume(through_faults=through_faults)

    def run_to(self, node: str) -> Stop:
        """Stop before the node of this name."""
        return self.debugger.run_to(self.node(node))

    def restart(self) -> Stop:
        return self.debugger.restart()

    def value(self, name: str) -> Any:
        """A read-only array or, for other types, a list, a dict or None.

        If the value has not been computed yet, only the nodes that it depends on run.
        """
        return self.debugger.value(name)

    def outputs(self) -> dict[str, Any]:
        return self.debugger.outputs()

    def node(self, label: str) -> Node:
        for node in self.revision.nodes():
            if node.label == label:
                return node
        raise InspectError(f"no node is called '{label}'")

    def reload(self) -> None:
        """Read the file again. Breakpoints stay with the nodes of the same names."""
        if not (source := self.history.original.source):
            raise InspectError("this model was not opened from a file")
        revision = load(source)
        self._start(revision, self.request)
        self.history = History(revision, self.history.rules)
        self.skipped_steps = {}
        self.breakpoints[:] = [replace(point, node_id=None) for point in self.breakpoints]


def open(
    model: PathLike | ModelProto,
    inputs: Mapping[str, Any] | PathLike | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    image: ImageOptions | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    max_iterations: int = MAX_ITERATIONS,
    kernels: Iterable[Kernel | PathLike] = (),
    data: PathLike | None = None,
    text: str | None = None,
    tokenizer: PathLike | None = None,
    frame: tuple[int, int] | None = None,
    labels: PathLike | None = None,
) -> Session:
    """Open a model for inspection. Nothing runs yet, and inputs that are not given are generated.

    `memory` is the budget for recorded tensors, in bytes or as text such as "500MB". `kernels` are
    made by `onnx_inspect.kernel`, or are the paths of Python files that hold such. `text` becomes
    token inputs through `tokenizer`, the path of a tokenizer.json. `data` holds many samples, and
    `frame` is how many samples of a sound go into a run, and how many before them. `labels` is a
    file of the classes' names.
    """
    request = request_of(inputs, dims, shapes, seed, image or ImageOptions())
    request = replace(request, data=Path(data) if data else None, frame=frame)
    request = replace(request, text=text, tokenizer=Tokenizer(tokenizer) if tokenizer else None)
    return open_session(model, request, memory, max_iterations, kernels, labels)


def request_of(
    inputs: Mapping[str, Any] | PathLike | None,
    dims: Mapping[str, int] | None,
    shapes: Mapping[str, Sequence[int]] | None,
    seed: int,
    image: ImageOptions,
) -> InputRequest:
    """From the arguments that `open` and `set_inputs` take."""
    if not isinstance(inputs, Mapping | str | os.PathLike | None):
        raise InspectError(f"inputs is a dict by name, or a path, not {type(inputs).__name__}")
    if seed < 0:
        raise InspectError(f"the seed is {seed}, and cannot be negative")
    return InputRequest(
        file=Path(inputs) if isinstance(inputs, str | os.PathLike) else None,
        values=dict(inputs) if isinstance(inputs, Mapping) else {},
        dims=dict(dims or {}),
        shapes={name: tuple(shape) for name, shape in (shapes or {}).items()},
        seed=seed,
        image=image,
    )


@gc_paused()
def open_session(
    model: PathLike | ModelProto,
    request: InputRequest,
    memory: int | str | None,
    max_iterations: int | None,
    kernels: Iterable[Kernel | PathLike],
    labels: PathLike | None = None,
) -> Session:
    options = Options(
        seed=request.seed,
        memory=_byte_count(memory) if isinstance(memory, str) else memory,
        max_iterations=MAX_ITERATIONS if max_iterations is None else max_iterations,
        kernels=load_plugins(kernels, Kernel),
        fallback=run_alone,
    )
    session = Session(load(model), request, options)
    session.labels = read_labels(labels) if labels else None
    return session


def _byte_count(text: str) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if not match:
        raise InspectError(f"'{text}' is not a memory size; write it like 500MB or 2GiB")
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
