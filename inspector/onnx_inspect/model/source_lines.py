"""Where in the user's program a node came from, as far as the exporter noted it."""

import re

from onnx_inspect.model.graph import Node
from onnx_inspect.text import as_text

# Python's tracebacks, which torch.export keeps, and TorchScript's "file.py(12): forward".
_FRAME = re.compile(
    r'^ *File "(.+)", line (\d+).*(?:\n {4,}(\S.*))?|^(\S.*\.py)\((\d+)\):', re.MULTILINE
)
_TORCH_ITSELF = re.compile(r"[/\\]torch[/\\]")
_EXPORTERS_KEYS = ("pkg.torch.", "pkg.onnxscript.")


def source_of(node: Node) -> str | None:
    """As in "net.py:12 `x = self.norm(x)`, in encoder.layers.0"."""
    traces = [text for key, text in _notes(node).items() if key.endswith("stack_trace")]
    line = _line(traces[0] if traces else as_text(node.proto.doc_string))
    return ", in ".join(filter(None, [line, _module(node)])) or None


def name_scopes(node: Node) -> list[str] | None:
    """What torch.export notes: whole module paths from the outermost, and last the operator."""
    noted = _notes(node).get("pkg.torch.onnx.name_scopes")
    return None if noted is None else re.findall(r"'([^']*)'", noted)


def other_notes(node: Node) -> dict[str, str]:
    """Its metadata, less torch.export's bookkeeping, which `source_of` sums up."""
    notes = _notes(node)
    if not any(key.startswith(_EXPORTERS_KEYS) for key in notes):
        return notes
    notes.pop("namespace", None)
    return {key: text for key, text in notes.items() if not key.startswith(_EXPORTERS_KEYS)}


def _notes(node: Node) -> dict[str, str]:
    return {as_text(entry.key): as_text(entry.value) for entry in node.proto.metadata_props}


def _line(trace: str) -> str | None:
    """The innermost frame that is not PyTorch's own."""
    frames = [
        (file or old_file, number or old_number, code.strip())
        for file, number, code, old_file, old_number in _FRAME.findall(trace)
    ]
    if 'File "' in trace:
        frames.reverse()
    frames.sort(key=lambda frame: bool(_TORCH_ITSELF.search(frame[0])))
    if not frames:
        return None
    file, number, code = frames[0]
    return f"{file}:{number}" + (f" `{code}`" if code else "")


def _module(node: Node) -> str | None:
    """Both notes list the modules from the outermost inward, and end with the operator."""
    namespace = _notes(node).get("namespace", "").split("/")
    scopes = name_scopes(node) or [part.partition(":")[0] for part in namespace]
    return (scopes[-2:-1] or scopes)[0] or None
