"""Asking where to write, without ever replacing a file unasked."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from onnx_inspect.text import listed
from onnx_inspect_tui.completion import PATHS
from onnx_inspect_tui.dialogs import Choice, Dismissed, Field
from onnx_inspect_tui.workspace import Workspace

T = TypeVar("T")


def as_path(text: str) -> Path:
    """As a shell would take it: dropping a file on a terminal puts quotes around its name."""
    return Path(text.strip("'\"")).expanduser()


def beside_model(workspace: Workspace, ending: str) -> str:
    source = workspace.state.snapshot.job.revision.source or Path("model")
    return str(source.with_name(source.stem + ending))


async def confirm(workspace: Workspace, question: str, yes: str, hint: str = "") -> None:
    """Ends the command unless the answer is yes. `enter` alone means no."""
    choices = [Choice(False, "No"), Choice(True, f"Yes, {yes}")]
    if not await workspace.pick(question, choices, hint):
        raise Dismissed


def _existing(path: Path) -> list[Path]:
    return [path] if path.exists() else []


async def ask_target(
    workspace: Workspace,
    title: str,
    suggestion: str,
    write: Callable[[Path, bool], Awaitable[T]],
    at_stake: Callable[[Path], list[Path]] = _existing,
) -> T:
    """`write` is also told whether the user agreed to replace the files `at_stake`."""

    async def accept(text: str) -> T:
        path = as_path(text)
        if files := at_stake(path):
            names = listed((file.name for file in files), 3)
            verb, them = ("exists", "it") if len(files) == 1 else ("exist", "them")
            await confirm(workspace, f"{names} {verb}. Replace {them}?", f"replace {them}")
        return await write(path, bool(files))

    return await workspace.ask(title, accept, Field(suggestion, is_default=True, completes=PATHS))
