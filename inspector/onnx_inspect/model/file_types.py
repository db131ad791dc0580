"""Files that users mistake for ONNX models, told by their first bytes."""

import re

HEAD = 4096

_EXPORT = "export it to ONNX first"
_PLACEHOLDERS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model; run `git lfs pull` to fetch it",
    rb"(?i)(\xef\xbb\xbf)?\s*(<(!--.*?--|\?xml[^>]*)>\s*)*<(!doctype html|html|head|body)": (
        "an HTML page, not a model; download the raw file, not the page that shows it"
    ),
}
_SIGNATURES = _PLACEHOLDERS | {
    rb"PK\x03\x04.*(\.pkl|/\.?data/|archive_format)|\x80[\x02-\x05]\x8a\x0al\xfc\x9c": (
        f"a PyTorch checkpoint; {_EXPORT}, with torch.onnx.export"
    ),
    rb"\x80[\x02-\x05]": f"a Python pickle, such as a PyTorch checkpoint; {_EXPORT}",
    rb"PK\x03\x04": "a zip archive; unpack it, and open the .onnx file inside",
    rb"\x1f\x8b": "compressed with gzip; unpack it first",
    rb"\x93NUMPY": "a NumPy array, not a model; give it with --input NAME=FILE",
    rb"\x89HDF": f"an HDF5 file, such as a Keras model; {_EXPORT}",
    rb"GGUF": f"a GGUF model; {_EXPORT}",
    rb".{4}TFL3": f"a TensorFlow Lite model; {_EXPORT}",
    rb".{4}ORTM": "in onnxruntime's own format; open the .onnx file that it was made from",
    rb'.{4}\0{4}\{"': f"a safetensors file, which has weights but no graph; {_EXPORT}",
}


def other_file_type(head: bytes) -> str | None:
    """What the file is instead, and what to do, as a phrase that follows "it is"."""
    return _match(_SIGNATURES, head)


def placeholder(head: bytes) -> str | None:
    """The same for a data file, in which raw weights could pass for any short signature."""
    return _match(_PLACEHOLDERS, head)


def _match(signatures: dict[bytes, str], head: bytes) -> str | None:
    found = (what for start, what in signatures.items() if re.match(start, head, re.DOTALL))
    return next(found, None)
