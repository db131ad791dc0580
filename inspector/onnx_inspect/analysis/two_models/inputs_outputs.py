"""Pairing the inputs and the outputs of two models. Each mapping leads from second to first."""

from collections.abc import Mapping, Sequence

from onnx import ValueInfoProto

from onnx_inspect.findings import Finding
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.types import ValueType
from onnx_inspect.tensors.values import is_float
from onnx_inspect.text import listed

# What becomes of an input or an output that only one model has.
_FATES = {
    ("input", "first"): "",
    ("input", "second"): ", which got generated values",
    ("output", "first"): ", which the second has lost",
    ("output", "second"): ", which went unchecked",
}


def pair_inputs(first: Graph, second: Graph) -> dict[str, str]:
    """By name, and the rest in order among those of one kind."""
    pairs = {name: name for name in second.input_names if name in first.input_names}
    return pairs | _in_order(first.required_inputs, second.required_inputs, pairs)


def pair_outputs(first: Graph, second: Graph, twins: Mapping[str, str]) -> dict[str, str]:
    """By name, then by the nodes that compute them, and the rest in order."""
    pairs = {name: name for name in second.output_names if name in first.output_names}
    left = set(first.output_names) - pairs.keys()
    pairs |= {n: twins[n] for n in second.output_names if n not in pairs and twins.get(n) in left}
    ours = [name for name in first.output_names if name not in set(pairs.values())]
    theirs = [name for name in second.output_names if name not in pairs]
    return pairs | (dict(zip(theirs, ours, strict=True)) if len(ours) == len(theirs) else {})


def _in_order(
    first: Sequence[ValueInfoProto], second: Sequence[ValueInfoProto], pairs: Mapping[str, str]
) -> dict[str, str]:
    ours, theirs = ([info for info in side if info.name not in pairs] for side in (first, second))
    if len(ours) != len(theirs):
        return {}
    key = _sized if sorted(map(_sized, ours)) == sorted(map(_sized, theirs)) else _kind
    ordered = zip(sorted(ours, key=key), sorted(theirs, key=key), strict=True)
    return {b.name: a.name for a, b in ordered}


def _kind(info: ValueInfoProto) -> tuple[int, ...]:
    declared = ValueType.of(info.type)
    return declared.dtype is not None and is_float(declared.dtype), len(declared.shape or ())


def _sized(info: ValueInfoProto) -> tuple[int, ...]:
    shape = ValueType.of(info.type).shape or ()
    return *_kind(info), *(size if isinstance(size, int) else -1 for size in shape)


def swapped(outputs: Mapping[str, str], twins: Mapping[str, str]) -> list[str]:
    """A note on outputs whose names say one thing, and whose nodes another."""
    others = set(outputs.values())
    moved = [
        f"its '{name}' is computed as the first's '{twins[name]}' is"
        for name, twin in outputs.items()
        if twins.get(name) in others - {twin}
    ]
    return [f"the second model's outputs may be swapped: {listed(moved, 2)}"] if moved else []


def renamed(role: str, pairs: Mapping[str, str]) -> list[str]:
    """A note on the pairs that no name vouches for."""
    moved = [f"'{first}' as '{second}'" for second, first in pairs.items() if first != second]
    return [f"{role} with other names were paired: {listed(moved, 3)}"] if moved else []


def unpaired(
    role: str, first: Sequence[str], second: Sequence[str], pairs: Mapping[str, str]
) -> list[Finding]:
    paired = set(pairs.values())
    alone = {
        "first": [name for name in first if name not in paired],
        "second": [name for name in second if name not in pairs],
    }
    found = []
    for which, names in alone.items():
        message = f"only the {which} model has the {role}{'s' * (len(names) > 1)} "
        message += listed(map(repr, names), 4) + _FATES[role, which]
        if names and (role, which) == ("output", "first"):
            found.append(Finding("mismatch", message, causes=tuple(names[:3])))
        elif names:
            found.append(Finding("suspicious", message, "warning", causes=tuple(names[:3])))
    return found


def renamed_feed(feed: Feed, names: Mapping[str, str]) -> Feed:
    values = {new: feed.values[old] for new, old in names.items() if old in feed.values}
    return Feed(values, dims=feed.dims)
