"""Reading a model file."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.model.revision import Revision


def load(model: PathLike | onnx.ModelProto) -> Revision:
    """The first revision of a file or a proto. A broken graph loads; a broken file does not."""
    if isinstance(model, onnx.ModelProto):
        own = onnx.ModelProto()
        own.CopyFrom(model)
        return Revision.of(own)
    path = Path(model)
    try:
        proto = onnx.load(path, load_external_data=False)
    except OSError as error:
        raise InspectError(f"cannot read {path}: {error.strerror}") from None
    except (DecodeError, onnx.parser.ParseError) as error:
        raise InspectError(f"{path} is not an ONNX model: {error}") from None
    revision = Revision.of(proto, path)
    for weight in revision.weights():
        if weight.is_external and revision.files and isinstance(weight.proto, onnx.TensorProto):
            revision.files.bytes_of(weight.proto)
    return revision
