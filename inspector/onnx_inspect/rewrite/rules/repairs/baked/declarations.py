"""Declarations that still give a traced size for an axis that varies."""

from collections.abc import Iterator
from dataclasses import replace

from onnx_inspect.model.graph import Graph
from onnx_inspect.model.types import DeclaredSize, ValueType
from onnx_inspect.rewrite.rules.repairs.baked.flat_graph import Key
from onnx_inspect.rewrite.rules.repairs.baked.hypotheses import Walk
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import SizePair
from onnx_inspect.rewrite.rules.repairs.baked.trials import Trial


def stale_sizes(main: Graph, walk: Walk) -> Iterator[tuple[SizePair, int]]:
    """Each size that varies, with the number that is declared for it."""
    for key, kind in _declarations(main):
        known = walk.values.get(key)
        if known and kind.shape and len(kind.shape) == len(known.shape):
            for declared, size in zip(kind.shape, known.shape, strict=True):
                if isinstance(declared, int) and declared > 0 and not size.is_fixed:
                    yield size, declared


def corrected(main: Graph, walk: Walk, trial: Trial) -> dict[Graph, dict[str, ValueType]]:
    """An inner value that the walk lost sight of keeps only its rank."""
    symbols, names = trial.symbols, trial.names

    def current(declared: DeclaredSize, size: SizePair) -> DeclaredSize:
        if isinstance(declared, int):
            return declared if size.is_fixed else names.get(size)
        return declared if symbols.get(declared or "", size) == size else names.get(size)

    found: dict[Graph, dict[str, ValueType]] = {}
    for (graph, name), kind in _declarations(main):
        known, shape = walk.values.get((graph, name)), kind.shape or ()
        is_port = graph is main and name in (*main.input_names, *main.output_names)
        if known and len(shape) == len(known.shape):
            sizes = tuple(map(current, shape, known.shape))
        elif is_port or name in graph.weights or (graph, name) in walk.constants:
            continue
        else:
            sizes = (None,) * len(shape)
        if sizes != shape:
            is_input = graph is main and name in main.input_names
            right = (
                ValueType.of(main.inputs[main.input_names.index(name)].type) if is_input else None
            )
            found.setdefault(graph, {})[name] = right or replace(kind, shape=sizes)
    return found


def _declarations(main: Graph) -> Iterator[tuple[Key, ValueType]]:
    for graph in main.graphs():
        for info in (*graph.value_info, *graph.inputs, *graph.outputs):
            kind = ValueType.of(info.type)
            if info.name in graph.defined and kind.shape and not kind.containers:
                yield (graph, info.name), kind
