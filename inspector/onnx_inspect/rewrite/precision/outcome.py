"""What a repair of precision has made."""

from dataclasses import dataclass

from onnx_inspect.model.graph import Node
from onnx_inspect.rewrite.precision.search import Found
from onnx_inspect.rewrite.precision.tradeoff import Region
from onnx_inspect.rewrite.precision.trials import Trials


@dataclass(frozen=True)
class Outcome:
    """`changed` holds the nodes that were converted or put back."""

    found: Found
    trials: Trials
    changed: tuple[Node, ...]
    regions: tuple[Region, ...]
    summary: str
    doubts: tuple[str, ...] = ()
