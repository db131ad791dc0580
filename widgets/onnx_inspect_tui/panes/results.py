"""What the latest experiment gave."""

from onnx_inspect.present.blocks import Block, Blocks
from onnx_inspect_tui.panes.report import report_lines
from onnx_inspect_tui.panes.rows import Document, Line
from onnx_inspect_tui.state import State


class ResultsPane(Document):
    def __init__(self, state: State) -> None:
        super().__init__(state, "results")
        self._blocks: tuple[Block, ...] = ()

    @property
    def sources(self) -> tuple[object, ...]:
        return (id(self._blocks),)

    def take(self, title: str, blocks: Blocks, note: str) -> None:
        self.name_it(title, note)
        self._blocks = tuple(blocks)
        self.start_over()

    def write(self) -> list[Line]:
        return report_lines(self, self._blocks)
