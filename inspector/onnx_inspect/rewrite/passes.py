"""The passes by name: groups of rules, and changes of the whole model."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from onnx_inspect.errors import InspectError
from onnx_inspect.model.revision import Revision
from onnx_inspect.rewrite.engine.applier import apply_all
from onnx_inspect.rewrite.engine.question import Asking, Question, Readings
from onnx_inspect.rewrite.engine.result import Rewritten
from onnx_inspect.rewrite.engine.rule import Effect, Rule
from onnx_inspect.rewrite.fitting.fit import fit
from onnx_inspect.rewrite.fitting.target import TARGET, read_target
from onnx_inspect.rewrite.precision.aim import RESTORE, TO_FLOAT16
from onnx_inspect.rewrite.rules import built_in_rules
from onnx_inspect.rewrite.rules.whole_model.structure import (
    freeze_defaults,
    sort_nodes,
    unique_names,
)
from onnx_inspect.rewrite.rules.whole_model.versions import convert_opset, set_ir_version

SIMPLIFY = "simplify"


@dataclass(frozen=True)
class Pass:
    """It has either rules or a function of the `whole` model. `argument` names what it takes."""

    name: str
    summary: str
    effect: Effect = "keeps"
    rules: tuple[Rule, ...] = ()
    whole: Callable[..., Rewritten] | None = None
    argument: str | None = None
    asking: Asking | None = None

    def questions(
        self, revision: Revision, readings: Readings, is_thorough: bool = False
    ) -> Sequence[Question]:
        """Those that these readings leave open."""
        return self.asking.questions(revision, readings, is_thorough) if self.asking else ()

    def apply(self, revision: Revision, argument: str = "", limit: int | None = None) -> Rewritten:
        if argument and not self.argument:
            raise InspectError(f"the pass {self.name} takes no argument")
        if self.name == TARGET:
            if not argument:
                raise InspectError("target needs cpu or a JSON file, as in target=cpu")
            return fit(revision, read_target(argument))
        if argument and not (argument.isascii() and argument.isdigit() and len(argument) < 10):
            raise InspectError(f"{self.name} takes a whole number, and not '{argument}'")
        if self.whole:
            return self.whole(revision, int(argument)) if argument else self.whole(revision)
        return apply_all(revision, self.rules, limit)


_WHOLE = (
    Pass("sort-nodes", "List each node after those that it reads from.", whole=sort_nodes),
    Pass("unique-names", "Rename the nodes and values whose names repeat.", whole=unique_names),
    Pass(
        "freeze-defaults",
        "Make constants of the initializers that the caller could override.",
        whole=freeze_defaults,
    ),
    Pass("convert-opset", "Convert to another opset.", whole=convert_opset, argument="OPSET"),
    Pass(
        "set-ir-version",
        "Set the IR version; by default, the lowest that the opsets allow.",
        whole=set_ir_version,
        argument="VERSION",
    ),
    Pass(
        TARGET,
        "Lower all that does not fit onnxruntime, or a file's opset and operators.",
        "lowers",
        argument="CPU|FILE",
    ),
    Pass(TO_FLOAT16, "Convert to float16 all that the outputs can bear."),
    Pass(
        RESTORE,
        "Put back the parts of the float original that a float16 or quantized model needs.",
        argument="REFERENCE",
    ),
)


def all_passes(own: Iterable[Rule] = ()) -> dict[str, Pass]:
    """`simplify` and its parts come first, and the user's `own` passes last."""
    # As with the other rules, the first screen need not wait for it.
    from onnx_inspect.rewrite.rules.repairs.baked_dims import ASKING, unbake_dims

    built_in = sorted(built_in_rules(), key=lambda rule: not rule.simplify)
    reserved = {SIMPLIFY, *(p.name for p in _WHOLE), *(rule.name for rule in built_in)}
    by_name = defaultdict(list)
    for rule in built_in:
        by_name[rule.name].append(rule)
    for rule in own:
        if rule.name in reserved or not rule.name or {",", "="} & set(rule.name):
            raise InspectError(f"a pass of your own cannot be called '{rule.name}'; rename it")
        by_name[rule.name].append(rule)
    grouped = [rule for rules in by_name.values() for rule in rules if rule.simplify]
    summary = "Apply all passes that make a model smaller, until none matches."
    passes = [Pass(SIMPLIFY, summary, rules=_by_priority(grouped))]
    for name, rules in by_name.items():
        summary = next(filter(None, (rule.summary for rule in rules)), "")
        effect, asking = rules[0].effect, ASKING if name == unbake_dims.name else None
        passes.append(Pass(name, summary, effect, _by_priority(rules), asking=asking))
    return {p.name: p for p in sorted((*passes, *_WHOLE), key=lambda p: p.name not in reserved)}


def find_pass(passes: Mapping[str, Pass], text: str) -> tuple[Pass, str]:
    """A pass and its argument, from text such as "convert-opset=17"."""
    name, _, argument = (part.strip() for part in text.partition("="))
    if name not in passes:
        close = get_close_matches(name, passes, 1)
        advice = f"did you mean {close[0]}?" if close else "rewrite --list shows all"
        raise InspectError(f"there is no pass '{name}'; {advice}")
    return passes[name], argument


def _by_priority(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    return tuple(sorted(rules, key=lambda rule: -rule.priority))
