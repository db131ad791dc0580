"""What the latest experiment gave."""

from collections.abc import Sequence
from dataclasses import dataclass

from onnx_inspect_tui.panes.rows import Document, Line
from onnx_inspect_tui.state import State
from onnx_inspect_tui.style import Part, styled

_MOST = 300


@dataclass(frozen=True)
class Result:
    verdict: Part
    words: str
    subject: object = None


class ResultsPane(Document):
    def __init__(self, state: State) -> None:
        super().__init__(state, "results")
        self._intro = ""
        self._results: Sequence[Result] = ()

    @property
    def sources(self) -> tuple[object, ...]:
        return self._intro, id(self._results)

    def present(self, title: str, intro: str, results: Sequence[Result]) -> None:
        self.name_it(title)
        self._intro, self._results, self.cursor = intro, results, None

    def write(self) -> list[Line]:
        lines = [*self.paragraph(self._intro), Line(styled())]
        for result in self._results[:_MOST]:
            lines += self.paragraph(result.verdict, f"  {result.words}", subject=result.subject)
        if len(self._results) > _MOST:
            lines += self.paragraph((f"and {len(self._results) - _MOST:,} more", "muted"))
        return lines
