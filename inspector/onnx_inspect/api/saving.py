"""Writing a run's values."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from onnx_inspect.analysis.every_value import EveryValue
from onnx_inspect.api.diagnosing import RunReport, diagnose
from onnx_inspect.api.targets import NPY, NPZ, FileKind, check_target, refuse_source
from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.session import Session
from onnx_inspect.tensors.files import write_npy, write_npz
from onnx_inspect.tensors.stacks import StackWriter
from onnx_inspect.tensors.values import Value


def save_values(
    session: Session,
    path: PathLike,
    names: Iterable[str] | str | None = None,
    *,
    overwrite: bool = False,
) -> int:
    """Write values to an .npz, or one to an .npy. Returns how many were written.

    Without `names`, all of them: the inputs and what each node gives, up to one that fails. They
    are written as they are computed, so they need not fit in memory together. It takes `overwrite`
    to replace a file of another kind.
    """
    path = Path(path)
    chosen = (
        None if names is None else [names] if isinstance(names, str) else [*dict.fromkeys(names)]
    )
    kind = check_values_target(session, path, chosen, overwrite)
    if chosen is None:
        return write_npz(path, _all_values(session))
    if kind is NPZ:
        return write_npz(path, ((name, session.value(name)) for name in chosen))
    write_npy(path, session.value(chosen[0]))
    return 1


class OutputSaver(StackWriter):
    """Pass its `add` to `diagnose`, and then `save`."""

    def save(self, session: Session, path: Path) -> None:
        if self.count:
            self.write(path)
        else:
            write_npz(path, session.outputs())


def save_outputs(session: Session, path: PathLike, *, overwrite: bool = False) -> RunReport:
    """Run as `diagnose` does, and write the outputs to an .npz if the run finishes.

    Those of many samples, or of a sound's frames, are stacked along the first axis.
    """
    check_target(session, path := Path(path), NPZ, overwrite)
    with closing(OutputSaver()) as saver:
        if (report := diagnose(session, on_outputs=saver.add)).finished:
            saver.save(session, path)
    return report


def save_array(session: Session, path: Path, value: Value, *, overwrite: bool = False) -> None:
    """Write any one value to an .npy, such as the result of an expression."""
    if path.suffix.lower() != ".npy":
        raise InspectError("the name must end in .npy")
    check_target(session, path, NPY, overwrite)
    write_npy(path, value)


def check_values_target(
    session: Session, path: Path, names: Sequence[str] | None, overwrite: bool
) -> FileKind:
    """Refuse a path that `save_values` would refuse, before any work is done."""
    suffix = path.suffix.lower()
    refuse_source(session, path)
    if suffix != ".npz" and (suffix != ".npy" or len(names or ()) != 1):
        raise InspectError(f"cannot write {path}: use an .npz, or an .npy for a single tensor")
    kind = NPZ if suffix == ".npz" else NPY
    check_target(session, path, kind, overwrite)
    return kind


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
