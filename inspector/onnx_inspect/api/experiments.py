"""Trying things on a model: other inputs, replaced values, streaming and float16."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from onnx_inspect.analysis import chunks, float16
from onnx_inspect.api.diagnosing import has_samples
from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.inputs.convert import Unfit, to_tensor
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.given import as_path, read_given
from onnx_inspect.inputs.request import ImageOptions as ImageOptions
from onnx_inspect.inputs.request import InputRequest, snapshot
from onnx_inspect.inputs.streaming import Pairs, carried, continued, pairs_of
from onnx_inspect.inputs.tokenizer import Tokenizer
from onnx_inspect.inputs.tokens import TokenInputs
from onnx_inspect.model.inference import infer_types
from onnx_inspect.model.types import ValueType
from onnx_inspect.progress import shown_as
from onnx_inspect.run.debugger import Stop
from onnx_inspect.session import Session, request_of
from onnx_inspect.tensors.expression import Expression
from onnx_inspect.tensors.files import read_value
from onnx_inspect.tensors.values import DType, Value, tensors_in

_REPLACED = "_"


def set_inputs(
    session: Session,
    inputs: Mapping[str, Any] | PathLike | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    seed: int | None = None,
    image: ImageOptions | None = None,
    keep: bool = True,
    text: str | None = None,
    tokenizer: PathLike | None = None,
    data: PathLike | None = None,
    frame: tuple[int, int] | None = None,
) -> None:
    """Feed other inputs, as `open` takes them, and start afresh.

    Given values that are not named stay, unless `inputs` is a file, `data` is given or `keep` is
    false. If the inputs do not fit, nothing changes.
    """
    before = session.request
    seed = before.seed if seed is None else seed
    request = request_of(inputs, dims, shapes, seed, image or before.image)
    request = replace(
        request, text=text, tokenizer=Tokenizer(tokenizer) if tokenizer else before.tokenizer
    )
    request = replace(request, data=Path(data) if data else None, frame=frame or before.frame)
    adds_to_earlier = keep and not request.file and not data
    session.request_inputs(_with_earlier(session, request) if adds_to_earlier else request)


def evaluate(session: Session, text: str) -> Any:
    """A NumPy expression over the model's values, such as "abs(`/fc/out`).max()"."""
    return Expression(text).evaluate(_value_names(session), session.value)


def replace_value(session: Session, name: str, new: Any) -> Stop:
    """Replace a value, and cut off whatever ran after it. The next `resume` goes on from there.

    `new` is an array, the path of a file, or a NumPy expression in which `_` is the present value.
    It takes that value's dtype, and a single number fills its shape.
    """

    def read(wanted: str) -> Any:
        return session.value(name if wanted == _REPLACED else wanted)

    if path := as_path(new):
        new = read_value(path, name=name)
    elif isinstance(new, str):
        new = Expression(new).evaluate({*_value_names(session), _REPLACED}, read)
    try:
        value = _like(session, name, snapshot(new))
    except Unfit as reason:
        raise InspectError(f"the new value of '{name}' {reason}") from None
    session.debugger.override(name, value)
    return session.stop


def undo_replacement(session: Session) -> Stop:
    """Take back the latest `replace_value`."""
    session.debugger.undo_override()
    return session.stop


def carry(
    session: Session, pairs: Pairs | None = None, inputs: Mapping[str, Any] | None = None
) -> dict[str, str]:
    """Begin the next run, with outputs of this one as its inputs. Returns the pairs that it used.

    `pairs` names an input for each output, beyond those whose names match, such as `present.0.key`
    and `past_key_values.0.key`. `inputs` are the next run's new values; the others stay, but a
    decoder's mask grows and its positions go on.
    """
    dimensions, request, feed = Dimensions(session.revision), session.request, session.feed
    pairs = pairs_of(dimensions, pairs)
    state = carried(dimensions, pairs, {name: session.value(name) for name in pairs})
    new = InputRequest(values=inputs or {}, image=request.image)
    changed = state | read_given(session.revision.graph, new).values
    values = continued(dimensions, feed.values, changed)
    # What was generated is generated again, the same, so that a report still calls it a guess.
    same = (name for name in feed.generated if values.get(name) is feed.values[name])
    shapes = {name: v.shape for name in same if isinstance(v := values.get(name), np.ndarray)}
    given = {name: value for name, value in values.items() if name not in shapes}
    made = frozenset({*feed.generated, *request.carried} - {*new.values})
    request = replace(request, file=None, values=given, dims={}, shapes=shapes, carried=made)
    session.request_inputs(replace(request, text=None, tokens=(), data=None))
    return pairs


def check_chunks(
    session: Session, size: int, *, dim: str | None = None, pairs: Pairs | None = None
) -> chunks.ChunkReport:
    """Run the inputs whole, and in chunks of `size` with the state carried as `carry` does.

    `dim` is the dimension to cut along; by default, the length of the main input.
    """
    return chunks.check_chunks(session.job, size, dim, pairs)


def float16_risks(session: Session) -> float16.Float16Risks:
    """The float32 tensors that would overflow or vanish in float16, in any sample or frame.

    With a replaced value, only the present run counts.
    """
    job, overrides = session.job, session.debugger.overrides
    if overrides or not has_samples(session):
        return float16.float16_risks(job, overrides)

    def of_each() -> Iterator[tuple[str, float16.Float16Risks]]:
        for done, record in enumerate(runs := session.runs):
            inputs = session.feed_of(record).values
            with shown_as("Samples", done, runs.count):
                risks = float16.float16_risks(replace(job, inputs=inputs), overrides)
            yield record.label, risks

    return float16.over_samples(of_each())


def _with_earlier(session: Session, request: InputRequest) -> InputRequest:
    """With what was asked before, as far as the new request does not speak of it."""
    feed, before, declared = session.feed, session.request, session.revision.graph.declared
    named = {*request.values, *request.shapes}
    if request.text is not None or before.text is not None:
        layout = TokenInputs(Dimensions(session.revision), before.dims)
        decided = {input.name for input in (layout.ids, *layout.followers)}
        if request.text is not None:
            named |= decided
        elif layout.ids.name not in named:  # The text stays, and decides them again.
            request = replace(request, text=before.text, tokens=before.tokens)
            request = replace(request, carried=before.carried - named)
            named |= decided - before.values.keys()
    values = {n: v for n, v in feed.values.items() if n not in feed.generated and n not in named}
    values = {name: value for name, value in values.items() if name not in feed.implied}
    fed_by_data = feed.values.keys() - {*feed.generated, *feed.implied, *before.values}
    if before.data and fed_by_data - named:  # The samples stay, and go on giving their values.
        request = replace(request, data=before.data)
        values = {name: value for name, value in values.items() if name not in fed_by_data}
    elif (frames := feed.frames) and frames.name in values:  # All of it stays, and not one frame.
        request = replace(request, values={frames.name: frames.path, **request.values})
    types = {name: ValueType.of(declared[name].type) for name in feed.values}
    rebound = {size for name in named & types.keys() for size in types[name].shape or ()}
    rebound.update(request.dims)
    dims = {s: size for s, size in before.dims.items() if s in feed.dims and s not in rebound}
    shapes = {
        name: shape
        for name, shape in before.shapes.items()
        if name in feed.generated
        and name not in named
        and rebound.isdisjoint(size for size in types[name].shape or () if isinstance(size, str))
    }
    return replace(
        request,
        values={**values, **request.values},
        dims={**dims, **request.dims},
        shapes={**shapes, **request.shapes},
    )


def _value_names(session: Session) -> set[str]:
    return set().union(*(graph.defined for graph in session.revision.graphs()))


def _like(session: Session, name: str, new: Any) -> Value:
    """The new value in the type of the one that it replaces, which may have failed to compute."""
    try:
        old = session.value(name)
    except InspectError:
        if name not in _value_names(session):
            raise
        types = infer_types(session.revision).values()
        inferred = next((known[name] for known in types if name in known), ValueType())
        is_sequence = "sequence" in inferred.containers
        return _sequence(new, inferred.dtype) if is_sequence else to_tensor(new, inferred.dtype)
    if isinstance(old, list):
        return _sequence(new, next((tensor.dtype for tensor in tensors_in(old)), None))
    if not isinstance(old, np.ndarray):
        return new if isinstance(new, dict | None) else to_tensor(new, None)
    tensor = to_tensor(new, old.dtype)
    return tensor if tensor.ndim else np.broadcast_to(tensor, old.shape).copy()


def _sequence(new: Any, dtype: DType | None) -> Value:
    if not isinstance(new, list | tuple):
        raise Unfit("is not a list, and the value is a sequence")
    return [item if isinstance(item, dict) else to_tensor(item, dtype) for item in new]
