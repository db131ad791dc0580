"""Edits by hand of a model's inputs and outputs."""

from collections.abc import Sequence
from dataclasses import replace

from onnx import ValueInfoProto

from onnx_inspect.errors import InspectError
from onnx_inspect.model.cut import cut_out
from onnx_inspect.model.editing import declaration, renamed_info, with_subgraphs
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import DeclaredSize, ValueType
from onnx_inspect.rewrite.edits.address import NoMatch
from onnx_inspect.rewrite.engine.result import BY_HAND, Applied, Rewritten
from onnx_inspect.shapes.likely import likely_types
from onnx_inspect.text import listed


def mark_output(revision: Revision, value: str) -> Rewritten:
    graph = revision.graph
    if value in graph.output_names:
        raise NoMatch(f"'{value}' is an output already")
    graph = replace(
        graph,
        outputs=(*graph.outputs, _port(revision, value)),
        value_info=tuple(info for info in graph.value_info if info.name != value),
    )
    return Rewritten(replace(revision, graph=graph), (Applied(BY_HAND, value),))


def cut(revision: Revision, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> Rewritten:
    """Keep what leads from `inputs` to `outputs`, and the model's inputs that it needs besides."""
    graph = revision.graph
    starts = {name: _port(revision, name) for name in inputs}
    ends = tuple(_port(revision, name) for name in dict.fromkeys(outputs)) or graph.outputs
    needed = {info.name for info in ends}
    kept = set()
    for node in reversed(graph.order):
        if any(name in needed and name not in starts for name in node.outputs):
            if shared := starts.keys() & set(node.outputs):
                raise InspectError(f"{node.label} makes '{min(shared)}', and is needed for more")
            kept.add(node)
            needed.update(node.reads)
    if unused := starts.keys() - needed:
        raise InspectError(f"the outputs do not depend on {listed(sorted(unused))}")
    inner = needed - starts.keys()
    part = cut_out(
        revision,
        (node for node in graph.nodes if node in kept),
        (*starts.values(), *(info for info in graph.inputs if info.name in inner)),
        (weight for weight in graph.initializers if weight.name in inner),
        ends,
    )
    return Rewritten(part, (Applied(BY_HAND, listed(part.graph.output_names)),))


def fix_dimension(revision: Revision, name: str, size: int) -> Rewritten:
    """Give a symbolic dimension one size, wherever the model declares it."""
    if name not in _symbols(revision.graph):
        raise NoMatch(f"no input has a dimension '{name}'")
    _check_size(size)

    def fixed(info: ValueInfoProto) -> ValueInfoProto:
        shape = ValueType.of(info.type).shape or ()
        return _resized(info, {axis: size for axis, old in enumerate(shape) if old == name})

    def change(graph: Graph) -> Graph:
        return replace(
            with_subgraphs(graph, change),
            inputs=tuple(map(fixed, graph.inputs)),
            outputs=tuple(map(fixed, graph.outputs)),
            value_info=tuple(map(fixed, graph.value_info)),
        )

    result = redeclared(revision, replace(revision, graph=change(revision.graph)))
    return Rewritten(result, (Applied(BY_HAND, name),), right_at={name: size})


def set_dimension(revision: Revision, input: str, axis: int, size: int | str) -> Rewritten:
    """Fix one axis of an input with a number, or free it with a name."""
    graph = revision.graph
    if not (info := next((i for i in graph.required_inputs if i.name == input), None)):
        raise NoMatch(f"no input is called '{input}'")
    shape = ValueType.of(info.type).shape or ()
    if not -len(shape) <= axis < len(shape):
        raise InspectError(f"'{input}' is {ValueType.of(info.type)}, and has no axis {axis}")
    _check_size(size)

    def undeclared(graph: Graph) -> Graph:
        def shapeless(port: ValueInfoProto) -> ValueInfoProto:
            return _resized(port, dict.fromkeys(range(len(ValueType.of(port.type).shape or ()))))

        def inner(subgraph: Graph) -> Graph:
            inputs, outputs = (
                tuple(map(shapeless, p)) for p in (subgraph.inputs, subgraph.outputs)
            )
            return replace(undeclared(subgraph), inputs=inputs, outputs=outputs)

        return replace(with_subgraphs(graph, inner), value_info=())

    inputs = tuple(_resized(i, {axis: size}) if i is info else i for i in graph.inputs)
    result = replace(revision, graph=replace(undeclared(graph), inputs=inputs))
    was = shape[axis]
    fixed = {was: size} if isinstance(was, str) and isinstance(size, int) else {}
    result = redeclared(revision, result)
    if isinstance(was, int) and isinstance(size, str):
        result = _without_unconfirmed(result, input, was)
        result = replace(result, freed=(*result.freed, (size, was)))
    return Rewritten(result, (Applied(BY_HAND, input),), right_at=fixed)


def _without_unconfirmed(revision: Revision, input: str, traced: int) -> Revision:
    """Free the axes of outputs that may follow an input, where inference cannot tell."""
    graph = revision.graph
    readers = (node for node in graph.nodes if input in node.reads)
    reached = {name for node in graph.downstream(readers) for name in node.outputs}
    types = likely_types(revision, trust_declared=False)[graph]

    def current(info: ValueInfoProto) -> ValueInfoProto:
        declared = ValueType.of(info.type).shape or ()
        inferred = types.get(info.name, ValueType()).shape
        if inferred is None or len(inferred) != len(declared):
            stale = [axis for axis, size in enumerate(declared) if size == traced]
        else:
            pairs = enumerate(zip(declared, inferred, strict=True))
            stale = [i for i, (old, new) in pairs if type(old) is int and type(new) is not int]
        return _resized(info, dict.fromkeys(stale)) if info.name in reached else info

    return replace(revision, graph=replace(graph, outputs=tuple(map(current, graph.outputs))))


def redeclared(before: Revision, after: Revision) -> Revision:
    """Bring the declarations of outputs up to date, where an edit changed what is inferred."""
    old_types, new_types = (likely_types(r, trust_declared=False)[r.graph] for r in (before, after))

    def current(info: ValueInfoProto) -> ValueInfoProto:
        declared = ValueType.of(info.type)
        old = _plain(old_types.get(info.name, ValueType()), before.graph)
        new = _plain(new_types.get(info.name, ValueType()), after.graph)
        if new == old or new.dtype is None or new.containers:
            return info
        shape = declared.shape if new.shape is None else new.shape
        if shape and old.shape and declared.shape and len(shape) == len(declared.shape):
            sizes = zip(shape, old.shape, declared.shape, strict=False)
            shape = (*(d if n == o else n for n, o, d in sizes), *shape[len(old.shape) :])
        return declaration(info.name, ValueType(new.dtype, shape), info)

    outputs = tuple(map(current, after.graph.outputs))
    return replace(after, graph=replace(after.graph, outputs=outputs))


def _port(revision: Revision, name: str) -> ValueInfoProto:
    graph = revision.graph
    if name in (*graph.input_names, *graph.output_names):
        return graph.declared[name]
    if name not in graph.defined:
        is_nested = any(name in inner.defined for inner in revision.graphs())
        if is_nested:
            raise InspectError(f"'{name}' is inside a subgraph")
        raise NoMatch(f"no value is called '{name}'")
    kinds = [likely_types(revision, trust_declared=t)[graph].get(name) for t in (False, True)]
    known = [kind for kind in kinds if kind and kind.dtype is not None]
    if not known:
        raise InspectError(f"the type of '{name}' cannot be inferred; choose a value near it")
    best = next((kind for kind in known if kind.shape is not None), known[0])
    return declaration(name, _plain(best, graph), graph.declared.get(name))


def _symbols(graph: Graph) -> set[DeclaredSize]:
    return {size for info in graph.inputs for size in ValueType.of(info.type).shape or ()}


def _plain(kind: ValueType, graph: Graph) -> ValueType:
    """Without the names and formulas that inference makes up."""
    symbols = _symbols(graph)
    sizes = (
        size if isinstance(size, int) or size in symbols else None for size in kind.shape or ()
    )
    return kind if kind.shape is None else replace(kind, shape=tuple(sizes))


def _resized(info: ValueInfoProto, sizes: dict[int, DeclaredSize]) -> ValueInfoProto:
    if not sizes or not info.type.HasField("tensor_type"):
        return info
    info = renamed_info(info, info.name)
    for axis, size in sizes.items():
        dim = info.type.tensor_type.shape.dim[axis]
        dim.ClearField("value")
        if isinstance(size, str):
            dim.dim_param = size
        elif size is not None:
            dim.dim_value = size
    return info


def _check_size(size: int | str) -> None:
    is_name = isinstance(size, str) and any(map(str.isalpha, size))
    if not is_name and not (isinstance(size, int) and 0 <= size < 2**63):
        raise InspectError(f"{size!r} is neither a size nor a name for one")
