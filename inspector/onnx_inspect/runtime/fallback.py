"""Running one node that has no kernel alone in onnxruntime."""

import re
import threading
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from onnx import TypeProto

from onnx_inspect.model.cut import empty_model, runnable_part, typed
from onnx_inspect.model.graph import Node
from onnx_inspect.ops.call import Dim, KernelError, Unsupported
from onnx_inspect.runtime.client import Runtime
from onnx_inspect.runtime.staging import Staged
from onnx_inspect.runtime.worker import RuntimeFailure
from onnx_inspect.tensors.values import Value

UNKNOWN = re.compile(r"not a registered function/op|No Op registered|is deprecated")
UNIMPLEMENTED = re.compile(
    r"Could not find an implementation|Failed to find kernel|[Oo]pset \d+ is"
)

_turn = threading.Lock()


def run_alone(node: Node, opsets: Mapping[str, int], inputs: Sequence[Value]) -> list[Value]:
    feed = dict(zip(node.inputs, inputs, strict=True))
    types = typed(feed)
    # The other domains' versions may be newer than onnxruntime reads.
    needed = opsets if node.subgraphs else {node.domain: opsets.get(node.domain, 1)}
    signature = tuple((name, kind.SerializeToString()) for name, kind in types.items())
    try:
        with _turn:
            model = _staged(node, tuple(needed.items()), signature)
            values = _runtime().run(model, {name: feed[name] for name in types}, keep=True).values
    except RuntimeFailure as failure:
        if UNKNOWN.search(failure.detail):
            raise Unsupported("onnxruntime does not have it either") from None
        if UNIMPLEMENTED.search(failure.detail):
            raise Unsupported(f"{failure}") from None
        given = (Dim(position) for position, value in enumerate(inputs) if value is not None)
        raise KernelError(str(failure), *given) from None
    if missing := [name for name in node.outputs if name and name not in values]:
        raise Unsupported(f"onnxruntime cannot hand over the type of '{missing[0]}'")
    return [values.get(name) for name in node.outputs]


@cache
def _runtime() -> Runtime:
    """One worker serves every such node, until the interpreter exits."""
    return Runtime()


@lru_cache(maxsize=256)
def _staged(
    node: Node, opsets: tuple[tuple[str, int], ...], signature: tuple[tuple[str, bytes], ...]
) -> Staged:
    types = {name: TypeProto.FromString(kind) for name, kind in signature}
    return _runtime().stage(runnable_part(empty_model(dict(opsets)), [node], types))
