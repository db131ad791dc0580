"""Text to tokens and back, by a Hugging Face `tokenizer.json`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.shell import command

_PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>", "<|endoftext|>", "</s>")


class Tokenizer:
    """The file's own padding and truncation are off, since the model decides the length."""

    def __init__(self, path: PathLike) -> None:
        try:
            import tokenizers
        except ImportError:
            install = command(sys.executable, "-m", "pip", "install", "tokenizers")
            raise InspectError(f"text needs the tokenizers library; run {install}") from None
        self.path = Path(path) / "tokenizer.json" if Path(path).is_dir() else Path(path)
        if not self.path.is_file():
            raise InspectError(f"the tokenizer {self.path} does not exist")
        try:
            self._library = tokenizers.Tokenizer.from_file(str(self.path))
        except Exception as error:  # The library raises nothing more specific.
            raise InspectError(
                f"{self.path} is not a tokenizer.json, as a fast tokenizer's save_pretrained "
                f"writes it: {error}"
            ) from None
        padding = self._library.padding or {}
        usual = (self._library.token_to_id(token) for token in _PAD_TOKENS)
        self.pad: int = padding.get("pad_id", next((id for id in usual if id is not None), 0))
        self.pads_left: bool = padding.get("direction") == "left"
        self._library.no_padding()
        self._library.no_truncation()

    @property
    def size(self) -> int:
        """Without added tokens. A model that scores tokens has at least so many scores."""
        return int(self._library.get_vocab_size(with_added_tokens=False))

    def encode(self, text: str) -> tuple[int, ...]:
        """With the special tokens that the tokenizer puts around a text."""
        try:
            text.encode()  # A shell passes on bytes that are not UTF-8.
            ids = tuple(self._library.encode(text).ids)
        except Exception as error:
            raise InspectError(f"{self.path} cannot encode the text: {error}") from None
        if not ids:
            raise InspectError(f"the text {text!r:.60} has no tokens")
        return ids

    def decode(self, ids: Sequence[int], after: Sequence[int] = ()) -> str:
        """The text that `ids` add to the tokens before them, with its leading space."""
        before, whole = self._decoded(after), self._decoded([*after, *ids])
        return whole[len(before) :] if whole.startswith(before) else self._decoded(ids)

    def text_of(self, id: int) -> str:
        """One token as it reads within a text, or its number if the tokenizer has none such."""
        token = self._library.id_to_token(int(id)) if 0 <= id < 1 << 32 else None
        if token is None:
            return f"<{id}>"
        text = self.decode([id], after=[id])  # A first token would lose its space.
        return token if not text or "\ufffd" in text else text

    def _decoded(self, ids: Sequence[int]) -> str:
        return str(self._library.decode(list(map(int, ids)), skip_special_tokens=False))
