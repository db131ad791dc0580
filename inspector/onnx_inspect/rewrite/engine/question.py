"""What a repair cannot tell from the model alone, and so leaves to its user."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from onnx_inspect.errors import InspectError
from onnx_inspect.model.revision import Revision
from onnx_inspect.rewrite.engine.rule import Rule

AS_IT_IS = "as it is"
# The chosen reading for each question's key.
Readings = Mapping[str, str]


@dataclass(frozen=True)
class Question:
    """A number that can be read in several ways. An optional one stays as it is if unanswered.

    `traced` holds the sizes that the dimensions seem to have had.
    """

    key: str
    node: str
    text: str
    readings: tuple[str, ...]
    is_optional: bool = False
    traced: Mapping[str, int] = field(default_factory=dict, hash=False)


class Asking(NamedTuple):
    """A pass's open questions, the optional ones last, and its rule once they are answered."""

    questions: Callable[[Revision, Readings, bool], Sequence[Question]]
    rule: Callable[[Revision, Readings], Rule]


class Unsettled(InspectError):
    """A repair stops at a question."""

    def __init__(self, name: str, question: Question, remedy: str = "") -> None:
        remedy = remedy or (
            "save the framework's inputs and outputs at sizes larger than the traced ones, and "
            "give them with --inputs and --expected; or choose on the screen"
        )
        super().__init__(f"{name} declined {question.node}: {question.text}; {remedy}")
        self.question = question
