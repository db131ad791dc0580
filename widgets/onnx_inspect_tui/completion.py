"""How a field completes what is being typed."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from textual.suggester import Suggester

from onnx_inspect.model.revision import Revision

_LAST_WORD = re.compile(r"""[^\s`'"=(,]*$""")


class Paths(Suggester):
    def __init__(self) -> None:
        super().__init__(use_cache=False, case_sensitive=True)

    async def get_suggestion(self, value: str) -> str | None:
        folder, start = os.path.split(value)
        try:
            with os.scandir(Path(folder).expanduser()) as entries:
                found = [entry for entry in entries if entry.name.startswith(start)]
                names = [entry.name + os.sep * entry.is_dir() for entry in found]
        except (OSError, RuntimeError, ValueError):
            return None
        shown = (name for name in names if start or not name.startswith("."))
        return value + _rest(start, shown)


class Names(Suggester):
    """Completes the last word, so that it serves lists and expressions too."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._names = frozenset(names)

    async def get_suggestion(self, value: str) -> str | None:
        before = _LAST_WORD.sub("", value)
        start, is_quoted = value[len(before) :], before.count("`") % 2
        if not start:
            return None
        return value + _rest(start, (name + "`" * is_quoted for name in self._names))


PATHS = Paths()


def value_names(revision: Revision) -> Names:
    return Names(name for graph in revision.graphs() for name in graph.defined)


def _rest(start: str, names: Iterable[str]) -> str:
    """As far as all matches agree or, where they part at once, the first of them."""
    matches = [name for name in names if name.startswith(start) and name.isprintable()]
    shared = os.path.commonprefix(matches)  # noqa: RUF071  # By letters, as is meant.
    return (min(matches, default="") if shared == start else shared)[len(start) :]
