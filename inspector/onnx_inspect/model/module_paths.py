"""Which modules of the user's network a node came from, as the exporters note it."""

from functools import lru_cache

from onnx_inspect.model.graph import Node
from onnx_inspect.model.source_lines import name_scopes

_NO_MODULE = "_empty_nn_module_stack"  # torch.export's note on the nodes that it adds itself.


def module_paths(node: Node) -> tuple[str, ...]:
    """From the outermost inward, as in ("encoder", "encoder.layer.0")."""
    if node.proto.metadata_props and (scopes := name_scopes(node)) is not None:
        paths = (scope.partition("@")[0] for scope in scopes[:-1])
        return tuple(path for path in paths if path and not path.startswith(_NO_MODULE))
    if "/" not in node.name:
        return ()
    # TensorFlow joins the names of the nodes that it has fused with ";".
    return _paths_in(node.name.partition(";")[0].rpartition("/")[0])


@lru_cache(maxsize=1024)
def _paths_in(scope: str) -> tuple[str, ...]:
    """TorchScript writes layer1.0.relu as "/layer1/layer1.0/relu"."""
    parts: list[str] = []
    paths = []
    for part in filter(None, scope.split("/")):
        if parts and part.startswith(f"{parts[-1]}."):
            parts.pop()
        parts.append(part)
        paths.append(".".join(parts))
    return tuple(paths)


def path_within(path: str, outer: str) -> str:
    """What is left of a path inside another. A bare number keeps the name of its list."""
    if not outer or not f"{path}.".startswith(f"{outer}."):
        return path
    rest = path[len(outer) + 1 :]
    return f"{outer.rpartition('.')[2]}.{rest}" if rest[:1].isdigit() else rest


def name_within(node: Node, outer: str) -> str:
    """As in "query" or "norm/Add_1", for a node somewhere inside the module `outer`."""
    if not (paths := module_paths(node)):
        return node.label
    module, own = path_within(paths[-1], outer), node.label.rpartition("/")[2]
    if module and own == node.op:
        return module
    return f"{module}/{own}" if module else own
