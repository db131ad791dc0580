"""Writing users' files safely: whole or not at all, and with the rights that they had."""

import atexit
import os
import secrets
import shutil
import signal
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from onnx_inspect.errors import InspectError

PathLike = str | os.PathLike[str]

_ENDING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]

_drafts: set[Path] = set()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write what `path` gets only once it is whole. A link or a pipe stays what it is."""
    check_writable(path)
    with writing_to(path):
        if is_stream(path):
            with tempfile.TemporaryFile() as file:
                yield file
                _pour(file, path)
        else:
            target = path.resolve()
            with drafting(target.parent, like=target) as file:
                yield file
                if target.exists() and _owner(Path(file.name)) != _owner(target):
                    _pour(file, target)  # The one way to keep an owner that we may not set.
                else:
                    publish(file, target)


@contextmanager
def drafting(folder: Path, like: Path) -> Iterator[BinaryIO]:
    """A file that vanishes unless it is published. It has the rights of `like`, if that exists."""
    draft = folder / f".{secrets.token_hex(8)}.part"
    mode = 0o600 if like.exists() else 0o666
    with exiting_on_signals():
        _drafts.add(draft)
        try:
            with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                if like.exists():
                    _copy_rights(like, draft)
                yield file
        finally:
            _discard(draft)


def publish(draft: BinaryIO, path: Path) -> None:
    draft.flush()
    os.fsync(draft.fileno())
    draft.close()
    Path(draft.name).replace(path)


def check_writable(path: Path) -> None:
    """Refuse a path that `replacing` must not write to."""
    with writing_to(path):
        try:
            mode = path.stat().st_mode
        except FileNotFoundError:
            mode = None
        if any(map(_is_cached_download, _links_from(path))):
            raise InspectError(
                f"{path} leads into the Hugging Face cache, which other programs share; "
                "write somewhere else"
            )
        if mode is None:
            if not (folder := path.resolve().parent).is_dir():
                raise InspectError(f"cannot write {path}: the folder {folder} does not exist")
        elif stat.S_ISDIR(mode):
            raise InspectError(f"{path} is a folder; name a file in it")
        elif not stat.S_ISREG(mode) and not is_stream(path):
            raise InspectError(f"{path} is neither a file nor a pipe; write somewhere else")
        elif not mode & 0o222 or not os.access(path, os.W_OK):  # The system would let root write.
            raise InspectError(f"{path} is read-only; make it writable, or write somewhere else")


def is_stream(path: Path) -> bool:
    """A pipe, or a device such as /dev/null."""
    return path.is_fifo() or path.is_char_device()


def is_same_file(first: Path, second: Path) -> bool:
    """They need not exist yet."""
    with suppress(OSError):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InspectError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """Have SIGTERM and SIGHUP unwind the stack, unless the program ignores or handles them."""
    is_main = threading.current_thread() is threading.main_thread()
    taken = [n for n in _ENDING_SIGNALS if is_main and signal.getsignal(n) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _exit)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _exit(number: int, frame: object) -> None:
    _discard_all()  # At once, since a second signal may cut the unwinding short.
    raise SystemExit(128 + number)


@atexit.register
def _discard_all() -> None:
    """The stack of another thread is not unwound."""
    for draft in list(_drafts):
        _discard(draft)


def _discard(draft: Path) -> None:
    with suppress(OSError):
        draft.unlink()
    _drafts.discard(draft)


def _pour(file: BinaryIO, path: Path) -> None:
    file.seek(0)
    with path.open("wb") as target:
        shutil.copyfileobj(file, target)


def _owner(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_uid, status.st_gid


def _copy_rights(old: Path, new: Path) -> None:
    user, group = _owner(old)
    with suppress(PermissionError):
        if _owner(new) != (user, group):
            os.chown(new, -1, group)
            os.chown(new, user, -1)
    # Under another group, the same mode would let other people in.
    if new.stat().st_gid == group:
        with suppress(PermissionError):  # Some file systems have no modes.
            shutil.copystat(old, new)


def _links_from(path: Path) -> Iterator[Path]:
    """The path, and each that its links lead to."""
    yield path
    while path.is_symlink():
        path = path.parent / path.readlink()
        yield path


def _is_cached_download(path: Path) -> bool:
    folder = path.parent.resolve()
    return folder.name == "blobs" and folder.with_name("snapshots").is_dir()
