"""The folder that `reduce` writes, in which the user may keep files too."""

import hashlib
import os
from pathlib import Path

from onnx_inspect.api.targets import refuse_source
from onnx_inspect.errors import InspectError
from onnx_inspect.files import check_writable, replacing, writing_to
from onnx_inspect.model.save import save
from onnx_inspect.run.job import Job
from onnx_inspect.session import Session
from onnx_inspect.tensors.files import numbered_files, write_npz, write_test_data
from onnx_inspect.text import listed

_MODEL, _INPUTS, _TEST_DATA = "model.onnx", "inputs.npz", "test_data_set_0"
# What was written, as sha256sum lists it. A file that has changed since is the user's.
_RECEIPT = ".reduce.sha256"


def check_folder(session: Session, folder: Path, overwrite: bool) -> None:
    with writing_to(folder):
        if folder.exists() and not folder.is_dir():
            raise InspectError(f"{folder} is a file; name a folder to write the reproduction to")
        refuse_source(session, folder / _TEST_DATA, *_in_the_way(folder))
        for path in _in_the_way(folder):
            if _is_plain_file(path) or (path.is_dir() and not path.is_symlink()):
                check_writable(path)
    if not overwrite and (foreign := foreign_files(folder)):
        names = listed((path.relative_to(folder) for path in foreign), 3)
        raise InspectError(
            f"{folder} holds {names}, which reduce did not write; choose another folder, "
            "or replace them with --overwrite"
        )


def foreign_files(folder: Path) -> list[Path]:
    """What a reproduction would replace, other than an earlier one."""
    with writing_to(folder):
        receipt = folder / _RECEIPT
        own = receipt.read_text(errors="replace").splitlines() if _is_plain_file(receipt) else []
        return [
            path
            for path in _in_the_way(folder)
            if not _is_plain_file(path) or (path != receipt and _entry(folder, path) not in own)
        ]


def write_reproduction(job: Job, folder: Path) -> None:
    with writing_to(folder):
        for path in _in_the_way(folder):
            # The user named the folder, and not what a link or a pipe in it leads to.
            if not _is_plain_file(path) or path.name == _TEST_DATA:
                path.unlink()
        write_test_data(folder / _TEST_DATA, job.inputs, job.revision.graph.inputs)
        write_npz(folder / _INPUTS, job.inputs)
        save(job.revision, folder / _MODEL, embed=True)  # One file is easier to attach.
        written = [path for path in _in_the_way(folder) if path.name != _RECEIPT]
        with replacing(folder / _RECEIPT) as file:
            file.writelines(f"{_entry(folder, path)}\n".encode() for path in written)


def _in_the_way(folder: Path) -> list[Path]:
    test_data = folder / _TEST_DATA
    is_folder = test_data.is_dir() and not test_data.is_symlink()
    inside = numbered_files(test_data, "input").values() if is_folder else [test_data]
    paths = (folder / _MODEL, folder / _INPUTS, *inside, folder / _RECEIPT)
    return [path for path in paths if os.path.lexists(path)]


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _entry(folder: Path, path: Path) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return f"{digest}  {path.relative_to(folder).as_posix()}"
