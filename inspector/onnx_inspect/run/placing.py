"""Placing what a step finds at a node of the model."""

import re
from typing import Any

from onnx_inspect.findings import Finding, Kind
from onnx_inspect.model.locate import finding_at
from onnx_inspect.run.tape import Step


def finding_of(step: Step, kind: Kind, message: str, **details: Any) -> Finding:
    """The model holds nothing of a fused operator's body, so its findings go to that operator."""
    owner = step.owner
    if owner is not step:
        names = dict(zip(step.scope.graph.input_names, owner.node.inputs, strict=True))
        message = re.sub(r"'(\w+)'", lambda match: f"'{names.get(match[1], match[1])}'", message)
        message = f"at {step.node.label} in its body, {message}"
    return finding_at(owner.node, kind, message, path=owner.scope.path, **details)
