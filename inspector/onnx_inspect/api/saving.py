"""Writing a run's values, and never over what the run reads."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from onnx_inspect.analysis.every_value import EveryValue
from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike, is_same_file
from onnx_inspect.inputs.given import as_path
from onnx_inspect.session import Session
from onnx_inspect.tensors.files import write_npy, write_npz
from onnx_inspect.tensors.values import Value


def save_values(session: Session, path: PathLike, names: Iterable[str] | str | None = None) -> int:
    """Write values to an .npz, or one to an .npy. Returns how many were written.

    Without `names`, all of them: the inputs and what each node gives, up to one that fails. They
    are written as they are computed, so they need not fit in memory together.
    """
    path, suffix = Path(path), Path(path).suffix.lower()
    refuse_source(session, path)
    chosen = (
        None if names is None else [names] if isinstance(names, str) else [*dict.fromkeys(names)]
    )
    if suffix == ".npz":
        if chosen is None:
            return write_npz(path, _all_values(session))
        return write_npz(path, ((name, session.value(name)) for name in chosen))
    if suffix != ".npy" or not chosen or len(chosen) > 1:
        raise InspectError(f"cannot write {path}: use an .npz, or an .npy for a single tensor")
    write_npy(path, session.value(chosen[0]))
    return 1


def refuse_source(session: Session, *targets: Path) -> None:
    """Results are never written over the model, its data or its inputs."""
    revision = session.history.original
    data = revision.files.paths if revision.files else ()
    for target in targets:
        _refuse(target, (revision.source, *data), "the model itself")
        refuse_inputs(session, target)


def refuse_inputs(session: Session, target: Path) -> None:
    request = session.request
    _refuse(target, (request.file, *map(as_path, request.values.values())), "what this run reads")


def _refuse(target: Path, files: Iterable[Path | None], what: str) -> None:
    if any(file and is_same_file(target, file) for file in files):
        raise InspectError(f"{target} is {what}; write somewhere else")


def _all_values(session: Session) -> Iterator[tuple[str, Value]]:
    """A value of a body is named by the way to it, as in `loop/body#2/sum`."""
    run = EveryValue(session.job, session.debugger.overrides, "Saving")
    yield from run.inputs.items()
    seen = Counter(list(run.inputs))
    for step, name, value in run:
        levels = (
            f"{level.node}/{level.graph}"
            + ("" if level.iteration is None else f"#{level.iteration}")
            for level in step.scope.path
        )
        key = "/".join([*levels, name])
        seen[key] += 1  # Nodes may share a name.
        yield key if seen[key] == 1 else f"{key} ({seen[key]})", value
