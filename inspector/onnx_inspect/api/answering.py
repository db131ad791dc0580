"""What a model answers, by the names that its user knows."""

from onnx_inspect.analysis.top_answers import Answer as Answer
from onnx_inspect.analysis.top_answers import TopAnswers as TopAnswers
from onnx_inspect.analysis.top_answers import top_answers
from onnx_inspect.files import PathLike
from onnx_inspect.inputs.answers.labels import read_labels
from onnx_inspect.session import Session


def answers(session: Session) -> dict[str, TopAnswers]:
    """For each output that holds scores over classes or tokens, or boxes. The model runs for it."""
    return top_answers(session.answer_reader, session.job, session.outputs())


def set_labels(session: Session, labels: PathLike | None) -> None:
    """Name the classes from a file, as `open` takes it. The run stays where it is."""
    session.labels = read_labels(labels) if labels else None


def recorded_answers(session: Session, name: str) -> TopAnswers | None:
    """Those of one output, as far as the run has recorded them. No node runs."""
    names, machine = session.revision.graph.output_names, session.debugger.machine
    if name not in names:
        return None
    cells = {each: machine.lookup(machine.root, each) for each in names}
    outputs = {each: cell.value for each, cell in cells.items() if cell and not cell.evicted}
    return top_answers(session.answer_reader, session.job, outputs).get(name)
