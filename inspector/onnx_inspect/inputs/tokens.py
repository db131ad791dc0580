"""A text as a model's inputs: its tokens, and the masks, positions and cache that go with them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.conventions import Input
from onnx_inspect.inputs.convert import Unfit, to_tensor
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.generate import Generator
from onnx_inspect.inputs.given import Given, refusal
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.inputs.sizes import bind, solve
from onnx_inspect.inputs.tokenizer import Tokenizer
from onnx_inspect.tensors.values import Tensor, Value, is_integer
from onnx_inspect.text import counted


def token_input(dimensions: Dimensions) -> Input | None:
    """The input that takes the text, if one stands out."""
    inputs = [
        input
        for input in dimensions.inputs.values()
        if input.role == "data"
        and input.type.dtype is not None
        and is_integer(input.type.dtype)
        and not input.type.containers
        and len(dimensions.axes[input.name]) in (1, 2)
    ]
    inputs = [input for input in inputs if not input.says("decoder")] or inputs
    inputs = [input for input in inputs if input.says("text")] or inputs
    return inputs[0] if len(inputs) == 1 else None


@dataclass(frozen=True)
class TokenInputs:
    """How a model takes tokens. `dims` are the sizes that the user bound."""

    dimensions: Dimensions
    dims: Mapping[str, int]

    @cached_property
    def ids(self) -> Input:
        if not (input := token_input(self.dimensions)):
            reason = "no one input takes token ids, so the text has nowhere to go"
            raise refusal(self.dimensions.scope.graph, reason)
        return input

    @cached_property
    def caches(self) -> list[Input]:
        return [input for input in self.dimensions.inputs.values() if input.role == "cache"]

    @cached_property
    def followers(self) -> list[Input]:
        """The inputs that the tokens decide. A cache of fixed length has no one empty form."""
        if self.caches and not self.dimensions.past:
            return []
        return [input for input in self.dimensions.inputs.values() if self._follows(input)]

    @property
    def length(self) -> int | None:
        """How many tokens a run takes, if that is fixed."""
        return self._fixed(-1 if self.batch_axis(self.ids) == 0 else 0)

    def batch_axis(self, input: Input) -> int:
        """It comes second where the first axis is a length."""
        axis = self.dimensions.batch_axis(input)
        return 1 if axis is None else axis

    @property
    def takes_one(self) -> bool:
        """Whether even the text goes through the cache, one token in each run."""
        return self.length == 1 and self.dimensions.past is not None

    def pads_left(self, tokenizer: Tokenizer) -> bool:
        return tokenizer.pads_left and any(input.role == "mask" for input in self.followers)

    def values(
        self, tokens: tuple[int, ...], tokenizer: Tokenizer, given: Mapping[str, Value]
    ) -> dict[str, tuple[Tensor, str]]:
        """Each value, and words for it. The tokens come after any cache that is `given`."""
        spare = (self.length or len(tokens)) - len(tokens)
        if spare < 0:
            raise InspectError(
                f"the text has {len(tokens):,} tokens, and '{self.ids.name}' takes {self.length:,}"
            )
        padding = (spare, 0) if self.pads_left(tokenizer) else (0, spare)
        is_real = np.pad(np.ones(len(tokens), bool), padding)
        ids = self._laid_out(self.ids, np.pad(tokens, padding, constant_values=tokenizer.pad))
        words = counted(len(tokens), "token") + (f", padded to {self.length}" if spare else "")
        made = {self.ids.name: (ids, f"from the text: {words}")}
        shapes = {n: v.shape for n, v in given.items() if isinstance(v, np.ndarray)}
        bound = bind(self.dimensions, self.dims, shapes | {self.ids.name: ids.shape})[0]
        # An encoder's cache shares its length with the encoder's output, which is not empty.
        own = (cache for cache in self.caches if not cache.says("encoder"))
        empty = {axis: 0 for axis in map(self.dimensions.length_axis, own) if isinstance(axis, str)}
        sizes = solve(self.dimensions, empty | bound)
        for input in self.followers:
            made[input.name] = self._follower(input, is_real, sizes)
        return made

    def _follower(
        self, input: Input, is_real: Tensor, sizes: Mapping[str, int]
    ) -> tuple[Tensor, str]:
        past = sizes[self.dimensions.past] if self.dimensions.past else 0
        axes = self.dimensions.axes[input.name]
        shape = tuple(sizes[axis] if isinstance(axis, str) else axis for axis in axes)
        match input.role:
            case "mask":
                row = np.pad(is_real, (past, 0), constant_values=True)
                return self._mask(input, row, sizes), "covers the tokens"
            case "positions":
                positions = past + (np.cumsum(is_real) - 1).clip(0)
                return self._laid_out(input, positions), f"positions from {past}"
            case "segments":
                return self._laid_out(input, np.zeros(len(is_real), int)), "one segment"
            case "cache":
                zeros = np.zeros(shape, input.type.dtype)
                return zeros, "zeros" if zeros.size else "an empty cache"
        return np.full(shape, past > 0), "a cache is fed" if past else "no cache yet"

    def _mask(self, input: Input, is_real: Tensor, sizes: Mapping[str, int]) -> Tensor:
        """The generator knows whether the model hides by 0, by true or by adding."""
        generator = Generator(self.dimensions, sizes, {input.name: (1,)}, seed=0)
        declared = self.dimensions.scope.graph.declared[input.name].type
        visible = np.asarray(generator.value(input.name, declared, {})[0])
        hidden = 0 if visible.item() else -1e4 if visible.dtype.kind in "fV" else 1
        return self._laid_out(input, np.where(is_real, int(visible.item()), hidden))

    def _laid_out(self, input: Input, row: Tensor) -> Tensor:
        """Each sample of a batch gets the same row."""
        if self._rank(input) == 2:
            batch = self._fixed(self.batch_axis(self.ids)) if self._rank(self.ids) == 2 else 1
            row = np.stack([row] * (batch or 1), self.batch_axis(input))
        try:
            return to_tensor(row, input.type.dtype)
        except Unfit as reason:
            raise InspectError(f"the input '{input.name}', made of the text, {reason}") from None

    def _follows(self, input: Input) -> bool:
        if input.role == "cache":  # Only a merged decoder makes the encoder's cache by itself.
            return not input.says("encoder") or any(map(_is_switch, self._inputs))
        is_foreign = input.says("encoder") or input.says("decoder") != self.ids.says("decoder")
        goes_along = input.role in ("positions", "segments") or (
            input.role == "mask" and input.says("attention")
        )
        return _is_switch(input) or (goes_along and not is_foreign and self._rank(input) in (1, 2))

    @property
    def _inputs(self) -> list[Input]:
        return list(self.dimensions.inputs.values())

    def _rank(self, input: Input) -> int:
        return len(self.dimensions.axes[input.name])

    def _fixed(self, position: int) -> int | None:
        axis = self.dimensions.axes[self.ids.name][position]
        return self.dims.get(axis) if isinstance(axis, str) else axis


def _is_switch(input: Input) -> bool:
    """As `use_cache_branch`, by which a merged decoder knows its first run."""
    return input.is_flag and input.says("cache")


def add_text(dimensions: Dimensions, request: InputRequest, given: Given, keep: bool) -> None:
    """Put the text into `given`. It wins over a file's values, unless those are to `keep`."""
    if request.text is None:
        return
    if not request.tokenizer:
        raise InspectError("a text needs the model's tokenizer; add --tokenizer tokenizer.json")
    layout = TokenInputs(dimensions, request.dims)
    if layout.ids.name in request.values:
        raise InspectError(f"'{layout.ids.name}' is given both as a value and as a text")
    tokens = request.tokens or request.tokenizer.encode(request.text)
    if layout.takes_one and len(tokens) > 1:
        message = f"the model takes one token at a time, and is fed the first of {len(tokens):,}"
        advice = "--generate feeds them all"
        given.findings.append(Finding("suspicious", message, "warning", advice=advice))
        tokens = tokens[:1]
    decided = {input.name for input in (layout.ids, *layout.followers)} - request.values.keys()
    kept = {name: value for name, value in given.values.items() if keep or name not in decided}
    for name, (value, words) in layout.values(tokens, request.tokenizer, kept).items():
        if name not in kept:
            given.values[name], given.notes[name] = value, words
