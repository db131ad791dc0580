"""Which stored tensors were parameters in PyTorch, as far as its exporters tell."""

import re

from onnx import GraphProto, ValueInfoProto

from onnx_inspect.model.graph import Graph
from onnx_inspect.model.weight import Weight
from onnx_inspect.text import as_text

_SIGNATURE = "pkg.torch.export.ExportedProgram.graph_signature"
_FOLDED_FROM = "pkg.onnxscript.optimizer.folded_from"
_SIGNED = re.compile(r": (\w+) target='([^']*)'")
_TRACED_LITERAL = re.compile(r"/Constant(_\d+)?_output_0$")


class Exported:
    """Of a model's main graph."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._weights = graph, graph.weights
        self._kinds = {name: kind for kind, name in _SIGNED.findall(_note(graph.proto, _SIGNATURE))}

    def parameter(self, name: str, weight: Weight) -> Weight | None:
        """None for a buffer or a fixed table. A transposed copy gives its original."""
        # TorchScript keeps parameters as initializers, unless the model was frozen and has none.
        if self._weights and _TRACED_LITERAL.search(name):
            return None
        if not self._kinds:
            return weight
        sources = re.findall(r"'([^']*)'", _note(self._graph.declared.get(name), _FOLDED_FROM))
        if not sources:
            return weight if self._kinds.get(name, "PARAMETER") == "PARAMETER" else None
        learned = [source for source in sources if self._kinds.get(source) == "PARAMETER"]
        original = self._weights.get(learned[0]) if len(learned) == 1 else None
        if original and original.size == weight.size:
            return original
        return weight if learned else None


def _note(proto: GraphProto | ValueInfoProto | None, key: str) -> str:
    notes = proto.metadata_props if proto else ()
    return next((as_text(note.value) for note in notes if note.key == key), "")
