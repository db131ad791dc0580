"""The revisions of a session, with undo and redo."""

from onnx_inspect.model.revision import Revision


class History:
    def __init__(self, original: Revision) -> None:
        self.original = original

    @property
    def current(self) -> Revision:
        return self.original
