"""One step of a history or a recipe: a pass, one match of a pass, or an edit by hand."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from onnx_inspect.errors import InspectError
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.edits import inputs_outputs, nodes
from onnx_inspect.rewrite.edits.address import NoMatch, node_at
from onnx_inspect.rewrite.engine.applier import apply_one
from onnx_inspect.rewrite.engine.question import AS_IT_IS, Readings, Unsettled
from onnx_inspect.rewrite.engine.result import Match, Rewritten
from onnx_inspect.rewrite.fitting.fit import fit
from onnx_inspect.rewrite.fitting.target import TARGET, Target, read_target
from onnx_inspect.rewrite.passes import Pass, find_pass
from onnx_inspect.rewrite.precision.aim import MEASURED, TO_FLOAT16, Aim
from onnx_inspect.text import listed

EDITS: Mapping[str, Callable[..., Rewritten]] = {
    "set-attribute": nodes.set_attribute,
    "set-constant": nodes.set_constant,
    "rename-node": nodes.rename_node,
    "rename-value": nodes.rename_value,
    "bypass": nodes.bypass,
    "delete": nodes.delete,
    "reconnect": nodes.reconnect,
    "mark-output": inputs_outputs.mark_output,
    "cut": inputs_outputs.cut,
    "fix-dimension": inputs_outputs.fix_dimension,
    "set-dimension": inputs_outputs.set_dimension,
}
_IS_OF_TYPE: dict[Any, Callable[[Any], bool]] = {
    str: lambda value: isinstance(value, str),
    int: lambda value: type(value) is int,
    float: lambda value: type(value) in (int, float),
    int | str: lambda value: type(value) in (int, str),
    Readings: lambda value: isinstance(value, dict) and all(type(v) is str for v in value.values()),
    Sequence[str]: lambda value: isinstance(value, list) and all(isinstance(v, str) for v in value),
}


@dataclass(frozen=True)
class ApplyPass:
    """`name` may carry an argument. With a `node` or an `initializer`, only the match there.

    `readings` answer the questions of a repair.
    `target` is what the file of that pass held, so that the step can be taken again without it.
    """

    name: str
    node: str | None = None
    initializer: str | None = None
    readings: Readings = field(default_factory=dict, hash=False)
    target: Target | None = None
    aim: Aim | None = None  # Of a repair of precision, and of no other pass.

    @classmethod
    def named(cls, text: str) -> "ApplyPass":
        name, _, argument = (part.strip() for part in text.partition("="))
        if name == TO_FLOAT16 and argument:
            raise InspectError(f"the pass {name} takes no argument")
        if name in MEASURED:
            return cls(name, aim=Aim(reference=Path(argument).expanduser() if argument else None))
        return cls(text, target=read_target(argument) if name == TARGET and argument else None)

    def __str__(self) -> str:
        place = self.node or self.initializer
        return f"{self.name} at {place}" if place else self.name

    def perform(
        self, revision: Revision, passes: Mapping[str, Pass], limit: int | None = None
    ) -> Rewritten:
        if self.target:
            return fit(revision, self.target)
        found, argument = find_pass(passes, self.name)
        if not found.asking:
            return self._perform(revision, found, argument, limit)
        for question in found.questions(revision, self.readings):
            if not question.is_optional:
                raise Unsettled(found.name, question)
        answered = replace(found, rules=(found.asking.rule(revision, self.readings),))
        result = self._perform(revision, answered, argument, limit)
        return replace(result, rereads=bool(set(self.readings.values()) - {AS_IT_IS}))

    def _perform(
        self, revision: Revision, found: Pass, argument: str, limit: int | None
    ) -> Rewritten:
        if self.node is None and self.initializer is None:
            result = found.apply(revision, argument, limit)
            if limit is None:
                _refuse_undone(found, result)
            return result
        node = node_at(revision, self.node) if self.node is not None else None

        def is_chosen(match: Match) -> bool:
            subject = match.subject
            if isinstance(subject, Weight):
                return subject.name == self.initializer
            return node is not None and subject.id == node.id

        result = apply_one(revision, found.rules, is_chosen)
        if not result.applied:
            _refuse_undone(found, result)
            reason = next((f": {match.reason}" for match in result.declined), "")
            raise NoMatch(f"{self.name} does not match at {self.node or self.initializer}{reason}")
        return result


def _refuse_undone(asked: Pass, result: Rewritten) -> None:
    """A repair must mend every fault that it finds, and a lowering at least one of its nodes."""
    if asked.effect == "keeps" or (asked.effect == "lowers" and result.applied):
        return
    if misses := [miss for miss in result.declined if not miss.is_unneeded]:
        more = f" (and {len(misses) - 1:,} more; --list shows all)" if misses[1:] else ""
        raise InspectError(f"{asked.name} declined {misses[0].label}: {misses[0].reason}{more}")


@dataclass(frozen=True)
class Edit:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    readings: ClassVar[Readings] = {}

    def __post_init__(self) -> None:
        if self.name not in EDITS:
            known = listed(EDITS, len(EDITS))
            raise InspectError(f"there is no edit '{self.name}'; there are {known}")
        _, *parameters = inspect.signature(EDITS[self.name]).parameters.values()
        required = (p.name for p in parameters if p.default is p.empty)
        check_keys(self.arguments, {p.name: p.annotation for p in parameters}, required)

    def __str__(self) -> str:
        return " ".join([self.name, *(f"{k}={str(v)[:40]}" for k, v in self.arguments.items())])

    def perform(self, revision: Revision) -> Rewritten:
        return EDITS[self.name](revision, **self.arguments)


Action = ApplyPass | Edit


def check_keys(step: Mapping[str, Any], types: Mapping[str, Any], required: Iterable[str]) -> None:
    for key, value in step.items():
        if key not in types:
            raise InspectError(f'it cannot have "{key}", only {listed(types)}')
        if types[key] in _IS_OF_TYPE and not _IS_OF_TYPE[types[key]](value):
            raise InspectError(f'"{key}" cannot be {json.dumps(value, default=repr)[:60]}')
    if missing := [key for key in required if key not in step]:
        raise InspectError(f'it needs "{missing[0]}"')
