"""Whether the graph uses an infinity as a mask, or a NaN as a missing value."""

from collections.abc import Collection

from onnx_inspect.model.graph import Graph
from onnx_inspect.ops.traits import (
    CARRY_GAPS,
    CARRY_MASKS,
    SHAPE_READERS,
    TAKE_GAPS,
    TAKE_MASKS,
)
from onnx_inspect.run.tape import Frame, Step


def is_mask(frame: Frame, name: str) -> bool:
    return _ends_in(frame, name, TAKE_MASKS)


def is_mask_or_bound(frame: Frame, name: str) -> bool:
    return _ends_in(frame, name, TAKE_MASKS | {"Min", "Clip"})


def is_gap(frame: Frame, name: str) -> bool:
    return _ends_in(frame, name, TAKE_GAPS, CARRY_GAPS)


def is_imputed(frame: Frame, name: str) -> bool:
    """scikit-learn's converter computes both sides of a choice, and imputes the one not taken."""
    return _ends_in(frame, name, SHAPE_READERS | {"Imputer"}, CARRY_GAPS)


def is_discarded(frame: Frame, name: str) -> bool:
    """As in T5's position buckets: the log of a distance is cast to an index, and then unchosen."""
    readers = frame.graph.consumers.get(name, [])
    while len(readers) == 1 and readers[0].op in ("Add", "Div", "Mul"):
        readers = frame.graph.consumers.get(readers[0].outputs[0], [])
    if len(readers) != 1 or readers[0].op != "Cast":
        return False
    is_index = readers[0].attributes.get("to") in (6, 7)
    return is_index and _ends_in(frame, readers[0].outputs[0], SHAPE_READERS | {"Where"})


def is_guarded(step: Step) -> bool:
    """PyTorch exports its attention with a Softmax whose fully masked rows are set to zero."""
    readers = step.scope.graph.consumers.get(step.node.outputs[0], [])
    return step.node.op == "Softmax" and sorted(node.op for node in readers) == ["IsNaN", "Where"]


def _ends_in(
    frame: Frame, name: str, takers: Collection[str], carriers: Collection[str] = CARRY_MASKS
) -> bool:
    """Whether every use of a value leads, through carriers alone, to one of `takers`."""
    callers = {f.graph: (f.caller.frame.graph, f.caller.node) for f in frame.stack() if f.caller}
    unvisited, is_taken = [(frame.graph, name)], False
    seen = set(unvisited)
    while unvisited:
        graph, name = unvisited.pop()
        onward: list[tuple[Graph, str]] = []
        if name in graph.output_names:
            if graph not in callers:
                return False
            home, caller = callers[graph]
            position = graph.output_names.index(name) - (caller.op == "Loop")
            onward += [(home, output) for output in caller.outputs[position : position + 1]]
        readers = graph.consumers.get(name, [])
        is_tested = "IsNaN" in takers and any(node.op == "IsNaN" for node in readers)
        for node in readers:
            if node.op in takers or (node.op == "Where" and is_tested):
                is_taken = True
            elif node.op == "CastLike" and node.inputs[0] != name:
                continue
            elif node.op in carriers:
                onward += [(graph, output) for output in node.outputs]
            elif node.subgraphs and name not in node.inputs:
                callers |= dict.fromkeys(node.subgraphs.values(), (graph, node))
                onward += [(body, name) for body in node.subgraphs.values()]
            else:
                return False
        unvisited += [use for use in onward if use not in seen]
        seen.update(onward)
    return is_taken
