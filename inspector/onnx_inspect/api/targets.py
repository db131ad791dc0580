"""Which existing files a result may replace."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from onnx_inspect.errors import InspectError
from onnx_inspect.files import check_writable, is_same_file, writing_to
from onnx_inspect.inputs.given import as_path
from onnx_inspect.model.load import is_model
from onnx_inspect.rewrite.recipe import is_recipe
from onnx_inspect.session import Session
from onnx_inspect.tensors.files import is_npy, is_npz


@dataclass(frozen=True)
class FileKind:
    """It is told by the file's content, since a name proves nothing."""

    name: str
    holds_for: Callable[[Path], bool]


MODEL = FileKind("an ONNX model", is_model)
RECIPE = FileKind("a recipe", is_recipe)
NPY = FileKind("an .npy array", is_npy)
NPZ = FileKind("an .npz of arrays", is_npz)


def check_target(session: Session, target: Path, kind: FileKind, overwrite: bool) -> None:
    """Refuse a path that this kind of result must not go to. Only a model replaces its source."""
    check_writable(target)
    if kind is MODEL:
        _refuse_inputs(session, target)
    else:
        refuse_source(session, target)
    with writing_to(target):
        has_content = target.is_file() and target.stat().st_size > 0
        if has_content and not overwrite and not kind.holds_for(target):
            raise InspectError(
                f"{target} exists, and is not {kind.name}; choose another name, "
                "or replace it with --overwrite"
            )


def refuse_source(session: Session, *targets: Path) -> None:
    """Results are never written over the model, its data or its inputs."""
    revision = session.history.original
    data = revision.files.paths if revision.files else ()
    for target in targets:
        _refuse(target, (revision.source, *data), "the model itself")
        _refuse_inputs(session, target)


def refuse_repeats(targets: Iterable[Path | None]) -> None:
    earlier: list[Path] = []
    for target in filter(None, targets):
        _refuse(target, earlier, "named for two results")
        earlier.append(target)


def _refuse_inputs(session: Session, target: Path) -> None:
    request = session.request
    files = [request.file, request.data, *map(as_path, request.values.values())]
    if request.data and request.data.is_dir() and target.exists():
        files += (record.request.file for record in session.data.read())
    _refuse(target, files, "what this run reads")
    _refuse(target, [request.tokenizer.path] if request.tokenizer else [], "the tokenizer")


def _refuse(target: Path, files: Iterable[Path | None], what: str) -> None:
    if any(file and is_same_file(target, file) for file in files):
        raise InspectError(f"{target} is {what}; write somewhere else")
