"""A rule is a function from a node to a patch, a refusal with its reason, or nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from onnx_inspect.model.graph import Node
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch

# What a pass does to results, and so how it is checked. A lowering keeps them too, but may start
# from a model that is not valid ONNX. A repair changes them where the original is wrong.
Effect = Literal["keeps", "lowers", "repairs"]

# Stands for initializers among the operators of a rule.
INITIALIZER = "<initializer>"
# The task under which a rule reports each step of a search that may be long.
SEARCHING = "Searching for a repair"


@dataclass(frozen=True, eq=False)
class Rule:
    """Rules of one name form one pass."""

    name: str
    function: Callable[[Any, Context], Patch | None]
    ops: tuple[str, ...]
    summary: str
    effect: Effect = "keeps"
    simplify: bool = False
    priority: int = 0


def rule(
    name: str,
    *ops: str,
    summary: str = "",
    effect: Effect = "keeps",
    simplify: bool = False,
    priority: int = 0,
) -> Callable[[Callable[[Node, Context], Patch | None]], Rule]:
    """Make a function a rule for the nodes of some operators or, with none given, for all nodes.

    It returns `at.replace(...)` or `at.patch(...)` at a match, raises Declined at a near miss, and
    returns None elsewhere. `simplify` adds it to that group, where a higher `priority` goes first.
    Outside the group, a rule is not shown the nodes that it has just made.
    """
    return lambda function: Rule(name, function, ops, summary, effect, simplify, priority)


def weight_rule(
    name: str, *, summary: str = "", simplify: bool = False, priority: int = 0
) -> Callable[[Callable[[Weight, Context], Patch | None]], Rule]:
    """Make a function a rule for the initializers that the caller cannot override."""
    return lambda f: Rule(name, f, (INITIALIZER,), summary, "keeps", simplify, priority)
