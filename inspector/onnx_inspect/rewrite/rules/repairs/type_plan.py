"""The element type that each value should have, chosen in one walk over the model."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from onnx_inspect.cache import cached_while_alive
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.inference import infer_types
from onnx_inspect.model.revision import FREE_INITIALIZERS, Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.schema import TENSOR_TYPES, formal_at, schema_of
from onnx_inspect.ops.traits import CONTROL_FLOW, OVERFLOWING, WRAPPING
from onnx_inspect.progress import tick
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.repairs.type_choice import Firmness, Typed, choose, need_convertible
from onnx_inspect.tensors.values import DTYPES, FLOAT32, DType, is_float


@dataclass
class Mend:
    """The types that a node's inputs and outputs are to be converted to, by position."""

    inputs: dict[int, DType] = field(default_factory=dict)
    outputs: dict[int, DType] = field(default_factory=dict)
    declarations: dict[str, DType] = field(default_factory=dict)
    refusal: str | None = None


_Known = ChainMap[str, Typed | None]


@cached_while_alive
def plan_types(revision: Revision) -> Mapping[int, Mend]:
    """What to do at each node, by its id."""
    planner, graph = _Planner(revision), revision.graph
    planner.walk(graph, ChainMap(), [], [_declared(graph, name) for name in graph.output_names])
    return planner.mends


class _Planner:
    def __init__(self, revision: Revision) -> None:
        self.revision = revision
        self.inferred = infer_types(revision, trust_declared=False)
        self.mends: dict[int, Mend] = {}

    def walk(
        self, graph: Graph, outer: _Known, fed: Sequence[DType | None], due: Sequence[DType | None]
    ) -> list[Typed | None]:
        """The types of a graph's outputs, given those of its arguments and those that are due."""
        known, arguments = outer.new_child(), dict(zip(graph.input_names, fed, strict=False))
        for name in graph.input_names:
            known[name] = _data(_first(_declared(graph, name), arguments.get(name)))
        for name, weight in graph.weights.items():
            is_default = name in graph.input_names and self.revision.ir_version >= FREE_INITIALIZERS
            known[name] = _data(weight.dtype) if is_default else _stored(weight)
        promised = dict(zip(graph.output_names, due, strict=False))
        for done, node in enumerate(graph.order):
            tick("Choosing types", done, len(graph.nodes))
            mend = self.mends[node.id] = Mend()
            try:
                results = self._results(node, graph, known, mend)
                known.update(zip(node.outputs, results, strict=False))
                _settle_outputs(node, graph, known, promised, mend)
            except Declined as refusal:
                mend.refusal = str(refusal)
                known.update(dict.fromkeys(node.outputs))
        for name, weight in graph.weights.items():
            is_wrong = _first(_declared(graph, name), weight.dtype) != weight.dtype
            if is_wrong and graph.nodes and not graph.consumers.get(name) and name not in promised:
                self.mends[graph.order[0].id].declarations[name] = weight.dtype
        return [known.get(name) for name in graph.output_names]

    def _results(self, node: Node, graph: Graph, known: _Known, mend: Mend) -> list[Typed | None]:
        operands = [known.get(name) if name else None for name in node.inputs]
        if node.subgraphs and not node.domain and node.op in CONTROL_FLOW:
            return self._control_flow(node, graph, known, mend)
        if node.constant:
            return [_stored(node.constant)]
        schema = schema_of(node, self.revision.opsets)
        if not schema or self.revision.function_of(node):
            return [_data(_declared(graph, name)) for name in node.outputs]
        inputs, outputs = list(schema.onnx.inputs), list(schema.onnx.outputs)
        groups: defaultdict[str, dict[int, Typed]] = defaultdict(dict)
        for position, operand in enumerate(operands if inputs else ()):
            formal = formal_at(inputs, position)
            if operand and formal.is_homogeneous:
                # Inputs of a fixed type, as the shape of Reshape, are a group each.
                key = f"{position}" if formal.type_str in TENSOR_TYPES else formal.type_str
                groups[key][position] = operand
        result_keys = [formal_at(outputs, i).type_str for i in range(len(node.outputs))]
        chosen = {}
        for key, group in groups.items():
            hint = node.outputs[0] if key in result_keys[:1] else ""
            texts = formal_at(inputs, min(group)).types
            chosen[key] = typed = choose(
                list(group.values()),
                {TENSOR_TYPES[text] for text in texts if text in TENSOR_TYPES},
                _declared(graph, hint),
                is_promised=hint in graph.output_names,
                can_wrap=node.op in WRAPPING,
            )
            mend.inputs |= {i: typed.dtype for i, o in group.items() if o.dtype != typed.dtype}
        is_data = any(o and o.firmness in (Firmness.CAST, Firmness.DATA) for o in operands)
        results = []
        for name, key in zip(node.outputs, result_keys, strict=True):
            result = chosen.get(key) or self._unbound(node, graph, name)
            is_hardened = result and result.firmness == Firmness.WEIGHT and is_data
            results.append(_data(result.dtype) if result and is_hardened else result)
        return results

    def _unbound(self, node: Node, graph: Graph, name: str) -> Typed | None:
        """An output whose type is not that of an input."""
        if node.op == "Cast" and node.attributes.get("to") in DTYPES:
            return Typed(DTYPES[node.attributes["to"]], Firmness.CAST)
        kind = self.inferred[graph].get(name, ValueType())
        if kind.dtype is None or kind.containers:
            return None
        if node.op == "ConstantOfShape":
            return Typed(kind.dtype, Firmness.SCALAR)
        return Typed(kind.dtype, Firmness.CAST if "dtype" in node.attributes else Firmness.DATA)

    def _control_flow(
        self, node: Node, graph: Graph, known: _Known, mend: Mend
    ) -> list[Typed | None]:
        """A body's declared inputs decide, and so does the first branch."""
        operands = [typed.dtype if (typed := known.get(name)) else None for name in node.inputs]
        due: list[DType | None] = []
        for body in node.subgraphs.values():
            fed: list[DType | None] = []
            if node.op != "If":
                declared = (_declared(body, name) for name in body.input_names)
                fed = list(map(_first, declared, operands))
                for position, (given, wanted) in enumerate(zip(operands, fed, strict=False)):
                    if given is not None and wanted is not None and given != wanted:
                        need_convertible(node.inputs[position], given, wanted)
                        mend.inputs[position] = wanted
                scanned = node.attributes.get("num_scan_inputs", 0)
                due = fed[1:] if node.op == "Loop" else fed[: len(fed) - scanned]
            due += [_declared(body, name) for name in body.output_names[len(due) :]]
            due = [typed.dtype if typed else None for typed in self.walk(body, known, fed, due)]
        return list(map(_data, due[1:] if node.op == "Loop" else due))


def _settle_outputs(
    node: Node, graph: Graph, known: _Known, promised: Mapping[str, DType | None], mend: Mend
) -> None:
    """Outputs of the graph get the type that is promised, and other declarations give way."""
    for position, name in enumerate(node.outputs):
        if not name or not (typed := known.get(name)):
            continue
        wanted = _first(promised.get(name), _stale_cast_type(node, graph, known))
        if wanted is not None and wanted != typed.dtype:
            need_convertible(name, typed.dtype, wanted)
            mend.outputs[position] = wanted
            known[name] = Typed(wanted, typed.firmness)
    for name in (*node.outputs, *(name for name in node.inputs if name in graph.weights)):
        typed, declared = known.get(name), _declared(graph, name)
        if typed and declared is not None and declared != typed.dtype:
            mend.declarations[name] = typed.dtype


def _stale_cast_type(node: Node, graph: Graph, known: _Known) -> DType | None:
    """A converter to float16 changes what is declared of a Cast to float32, but not its `to`."""
    if node.op != "Cast" or DTYPES.get(node.attributes.get("to", 0)) != FLOAT32:
        return None
    [name], source = node.outputs, known.get(node.inputs[0])
    declared = _declared(graph, name)
    if declared is None or not is_float(declared) or declared.itemsize != 2:
        return None
    # A Cast up to float32 may be there to keep its reader from overflowing.
    guards = any(
        reader.op in OVERFLOWING or (reader.op, reader.inputs) == ("Mul", (name, name))
        for reader in graph.consumers.get(name, ())
    )
    return None if guards and source and source.dtype == declared else declared


def _declared(graph: Graph, name: str) -> DType | None:
    kind = graph.declared_type(name)
    return None if kind.containers else kind.dtype


def _first(*dtypes: DType | None) -> DType | None:
    return next((dtype for dtype in dtypes if dtype is not None), None)


def _data(dtype: DType | None) -> Typed | None:
    return None if dtype is None else Typed(dtype, Firmness.DATA)


def _stored(weight: Weight) -> Typed:
    return Typed(weight.dtype, Firmness.WEIGHT if weight.size > 1 else Firmness.SCALAR, weight)
