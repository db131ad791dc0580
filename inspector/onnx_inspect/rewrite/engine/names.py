"""Names that no part of a model has yet."""

from collections import Counter
from collections.abc import Iterable, Iterator

from onnx_inspect.model.revision import Revision


class Names:
    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = Counter(taken)
        self._counts: Counter[str] = Counter()

    def fresh(self, hint: str) -> str:
        name = hint
        while not name or name in self._taken:
            self._counts[hint] += 1
            name = f"{hint}_{self._counts[hint]}"
        self._taken[name] = 1
        return name

    def is_repeated(self, name: str) -> bool:
        return self._taken[name] > 1


def value_names(revision: Revision) -> Iterator[str]:
    for graph in revision.graphs():
        yield from (*graph.defined, *graph.captures, *graph.declared)
    yield from names_used_elsewhere(revision)


def node_names(revision: Revision) -> Iterator[str]:
    return (node.name for node in revision.nodes())


def names_used_elsewhere(revision: Revision) -> Iterator[str]:
    """The values that training info and quantization annotations refer to."""
    for training in revision.proto.training_info:
        for node in training.algorithm.node:
            yield from (*node.input, *node.output)
    yield from trained_names(revision)
    for annotation in revision.graph.proto.quantization_annotation:
        yield annotation.tensor_name
        yield from (entry.value for entry in annotation.quant_parameter_tensor_names)


def trained_names(revision: Revision) -> Iterator[str]:
    for training in revision.proto.training_info:
        yield from (b.key for b in (*training.initialization_binding, *training.update_binding))
