"""Which PyTorch modules each node came from, as the exporters note it."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from onnx_inspect.analysis.recording import RecordedValue, Recording
from onnx_inspect.model.graph import Node
from onnx_inspect.model.module_paths import module_paths
from onnx_inspect.model.source_lines import name_scopes

# The hook in the docs adds "#2" for a second call, and "[0]" or "[key]" for one of several results.
_SAVED_NAME = re.compile(r"(.*?)(#\d+)?(\[[^\]]*\])*", re.DOTALL)


class Modules:
    """The values of each module, by the names under which arrays were saved."""

    def __init__(self, run: Recording, saved: Iterable[str]) -> None:
        parsed = {name: match for name in saved if (match := _SAVED_NAME.fullmatch(name))}
        self._paths = {name: match[1] for name, match in parsed.items()}
        self._repeated = {match[1] for match in parsed.values() if match[2]}
        known = set(self._paths.values())
        self._of = {node.id: _modules_of(node, known) for node in run.job.revision.nodes()}
        self._inside: defaultdict[str, list[RecordedValue]] = defaultdict(list)
        for place in run.recorded_values:
            for module in self._of.get(place.step.node.id, ()) if place.step else ():
                self._inside[module].append(place)
        self._saved_prefix, self._model_prefix = _prefixes(known, self._inside.keys())

    def results(self, name: str) -> list[RecordedValue]:
        """The values that leave the module."""
        module = self._module(name)
        inside = self._inside.get(module, [])
        if self._paths[name] in self._repeated:  # One call's result may go straight into the next.
            return inside
        return [place for place in inside if self._leaves(place, module)]

    def is_folded(self, name: str) -> bool:
        """TorchScript renames the weights of a Conv that it has folded a BatchNorm into."""
        module = self._module(name)
        nodes = [place.step.node for place in self.results(name) if place.step]
        return any(
            any(read.startswith("onnx::Conv_") for read in node.inputs[1:2])
            and not any(inner.startswith(f"{module}.") for inner in self._of[node.id])
            for node in nodes
        )

    def _module(self, name: str) -> str:
        path = self._paths[name]
        is_inside = path.startswith(self._saved_prefix)
        return self._model_prefix + path.removeprefix(self._saved_prefix) if is_inside else ""

    def _leaves(self, place: RecordedValue, module: str) -> bool:
        assert place.step
        graph = place.step.scope.graph
        readers = graph.consumers.get(place.name, ())
        is_read_outside = any(module not in self._of.get(node.id, ()) for node in readers)
        return is_read_outside or not readers or place.name in graph.output_names


def _modules_of(node: Node, known: Collection[str]) -> set[str]:
    paths = module_paths(node)
    # TorchScript writes "relu_1" for the second call of relu.
    if paths and paths[-1] not in known and name_scopes(node) is None:
        return {*paths, re.sub(r"_\d+$", "", paths[-1])}
    return set(paths)


def _prefixes(saved: Collection[str], modules: Collection[str]) -> tuple[str, str]:
    """What a wrapper around the model put before the paths of one side, if that is beyond doubt."""
    votes = Counter({("", ""): sum(path in modules for path in saved)})
    votes.update((prefix, "") for prefix in _surplus(saved, modules))
    votes.update(("", prefix) for prefix in _surplus(modules, saved))
    (best, most), *others = votes.most_common(2)
    return best if most > 1 and all(count < most for _, count in others) else ("", "")


def _surplus(longer: Collection[str], shorter: Collection[str]) -> list[str]:
    cuts = ((path, dot.end()) for path in longer for dot in re.finditer(r"\.", path))
    return [path[:cut] for path, cut in cuts if path[cut:] in shorter]
