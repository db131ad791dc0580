"""Placing a finding at a node."""

from typing import Any

from onnx_inspect.findings import Finding, Kind
from onnx_inspect.model.graph import Node


def finding_at(node: Node, kind: Kind, message: str, **details: Any) -> Finding:
    return Finding(kind, message, node=node.label, op=node.op, node_id=node.id, **details)
