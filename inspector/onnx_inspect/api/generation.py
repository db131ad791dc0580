"""Greedy decoding: a language model writes on from a text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnx_inspect.api.diagnosing import RunReport, diagnose
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Report, faults_first
from onnx_inspect.inputs.conventions import output_says
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.inputs.streaming import Pairs, carried, pairs_of
from onnx_inspect.inputs.tokenizer import Tokenizer
from onnx_inspect.inputs.tokens import TokenInputs
from onnx_inspect.progress import tick
from onnx_inspect.session import Session
from onnx_inspect.tensors.values import Tensor, Value, is_float
from onnx_inspect.text import counted, listed

_QUOTED = 40  # Characters of the text before a fault.


@dataclass(frozen=True)
class GenerationReport(Report):
    """`tokens` and `text` are what the model added to `prompt`, up to any fault.

    `run` is the last run, and `pairs` the outputs that were carried into the cache.
    """

    run: RunReport
    prompt: str
    tokens: tuple[int, ...]
    text: str
    pairs: Mapping[str, str]

    def to_json(self) -> dict[str, Any]:
        return self.run.to_json() | {
            "generated_text": self.text,
            "generated_tokens": list(self.tokens),
        }


def generate(session: Session, count: int, pairs: Pairs | None = None) -> GenerationReport:
    """Add `count` tokens to the session's text, each the likeliest, or stop at a fault.

    The session is left in the last run, to be inspected. `pairs` are as for `carry`.
    """
    return decode(session, count, pairs, lambda: diagnose(session))


def decode(
    session: Session, count: int, pairs: Pairs | None, run: Callable[[], RunReport]
) -> GenerationReport:
    """As `generate`, where `run` runs the session's present inputs."""
    request = session.request
    if count < 1:
        raise InspectError(f"cannot generate {count} tokens; ask for 1 or more")
    if request.text is None or not request.tokenizer:
        raise InspectError("generation needs a text to go on from; give --text and --tokenizer")
    decoder = _Decoder(session, request.tokenizer, pairs)
    prompt = request.tokenizer.encode(request.text)
    decoder.check_room(len(prompt), count)
    tokens = list(prompt)
    # One of a kind is kept, since most warnings come again with each token.
    found: dict[object, Finding] = {}
    while (made := len(tokens) - len(prompt)) < count:
        tick("Generating", made, count)
        decoder.feed(tokens)
        report = run()
        for finding in report.findings:
            if finding.is_fault:
                finding = replace(finding, message=decoder.place(tokens, made) + finding.message)
            found.setdefault(finding if finding.is_fault else _kind(finding), finding)
        if report.faults or not report.finished:
            break
        if decoder.fed == len(tokens):
            tokens.append(decoder.likeliest(report))
    findings, new = faults_first(found.values()), tuple(tokens[len(prompt) :])
    text = request.tokenizer.decode(new, after=prompt)
    report = replace(report, findings=findings)
    return GenerationReport(findings, report, request.text, new, text, decoder.pairs)


def _kind(finding: Finding) -> object:
    return finding.kind, finding.node, finding.causes


class _Decoder:
    """Feeds a session its growing text: what is new beside the cache, or else all of it again."""

    def __init__(self, session: Session, tokenizer: Tokenizer, chosen: Pairs | None) -> None:
        self._session, self._tokenizer = session, tokenizer
        self._request = _from_the_start(session.request)
        self._dimensions = Dimensions(session.revision)
        self._layout = TokenInputs(self._dimensions, self._request.dims)
        self.pairs = self._pairs(chosen)
        self._cache: dict[str, Value] = {}
        self.fed = 0  # How many tokens of the text the latest run has seen.
        self._width = 0  # How many of them it was fed.

    def _pairs(self, chosen: Pairs | None) -> dict[str, str]:
        layout, inputs = self._layout, self._dimensions.inputs.values()
        others = [i.name for i in inputs if i.says("decoder") and i.says("text")]
        if others and not layout.ids.says("decoder"):
            raise InspectError(
                f"the text goes to an encoder, and '{others[0]}' is another sequence; "
                "generation needs a model that is only a decoder"
            )
        states = [i.name for i in inputs if i.role == "state"]
        if states or (layout.caches and not self._dimensions.past):
            name = (*states, *(cache.name for cache in layout.caches))[0]
            raise InspectError(
                f"'{name}' has a fixed size, and generation needs a cache that can start empty; "
                "--runs carries a state that you give"
            )
        if not layout.caches or (layout.length and not layout.takes_one):
            return {}  # Padding would get into the cache.
        pairs = pairs_of(self._dimensions, chosen)
        own = (cache.name for cache in layout.caches if not cache.says("encoder"))
        if unpaired := [name for name in own if name not in pairs.values()]:
            raise InspectError(
                f"no output is named like the cache {listed(unpaired, 3)}; "
                "pair them with --carry OUTPUT=INPUT"
            )
        return pairs

    def check_room(self, given: int, count: int) -> None:
        """The last token is never fed, so it needs no room."""
        layout = self._layout
        if layout.length and not self.pairs and given + count - 1 > layout.length:
            raise InspectError(
                f"'{layout.ids.name}' takes {counted(layout.length, 'token')} and the text has "
                f"{given:,}, so at most {layout.length - given + 1:,} can be generated"
            )
        if fixed := [i.name for i in layout.followers if i.name in self._request.values]:
            raise InspectError(f"'{fixed[0]}' changes with each token, and so cannot be given")

    def feed(self, tokens: list[int]) -> None:
        if self.fed and self.pairs:
            outputs = {name: self._session.value(name) for name in self.pairs}
            self._cache |= carried(self._dimensions, self.pairs, outputs)
        start = self.fed if self.pairs else 0
        self.fed = start + 1 if self._layout.takes_one else len(tokens)
        self._width = self.fed - start
        request = replace(
            self._request,
            values={**self._request.values, **self._cache},
            carried=frozenset(self._cache),
            tokens=tuple(tokens[start : self.fed]),
        )
        self._session.request_inputs(request)

    def place(self, tokens: list[int], made: int) -> str:
        """The words before a fault's message."""
        if self.fed < len(tokens):
            token = self._tokenizer.text_of(tokens[self.fed - 1])
            return f"at token {self.fed:,} of the text, {token!r}: "
        text = self._tokenizer.decode(tokens)
        quoted = f"...{text[-_QUOTED:]}" if len(text) > _QUOTED else text
        return f"while generating token {made + 1:,}, after {quoted!r}: "

    def likeliest(self, report: RunReport) -> int:
        """The token with the highest score after the last one fed, in the first sample."""
        layout, (name, scores) = self._layout, self._scores(report)
        if scores.ndim == 3:
            scores = scores.take(0, layout.batch_axis(layout.ids))
        rows = scores.reshape(-1, scores.shape[-1])
        length = layout.length or self._width
        last = length - 1 if layout.pads_left(self._tokenizer) else self._width - 1
        if len(rows) != length and last != length - 1:
            raise InspectError(f"'{name}' scores only the last position, which is padding")
        return int(np.argmax(rows[last if len(rows) == length else -1]))

    def _scores(self, report: RunReport) -> tuple[str, Tensor]:
        size = self._tokenizer.size
        for name in sorted(report.outputs, key=lambda name: not output_says(name, "logits")):
            value = self._session.value(name)
            is_tensor = isinstance(value, np.ndarray) and 1 <= value.ndim <= 3 and value.size
            if is_tensor and is_float(value.dtype) and value.shape[-1] >= size:
                return name, value
        outputs = listed((f"{name}: {kind}" for name, kind in report.outputs.items()), 3)
        raise InspectError(
            f"no output has a score for each of the tokenizer's {size:,} tokens, so this is no "
            f"decoder, or not its tokenizer. The model gives {outputs}"
        )


def _from_the_start(request: InputRequest) -> InputRequest:
    """Without the cache and the tokens of an earlier generation."""
    values = {name: value for name, value in request.values.items() if name not in request.carried}
    return replace(request, values=values, carried=frozenset(), tokens=())
