"""A value for each input of a model."""

from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.conventions import inputs_of
from onnx_inspect.inputs.convert import Conversion, Unfit
from onnx_inspect.inputs.data.dataset import Record, dataset_of
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.generate import SEQUENCE_ITEMS, Generator, Known
from onnx_inspect.inputs.given import Given, read_given, refusal, unknown_input
from onnx_inspect.inputs.memory import check_room
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.inputs.settings import fitted_settings
from onnx_inspect.inputs.sizes import Shape, bind, check_dims, check_sizes, misfit, solve
from onnx_inspect.inputs.sound import Frames
from onnx_inspect.inputs.tokens import add_text, token_input
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.names import NameList
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.shell import command
from onnx_inspect.tensors.values import Value, read_only_value
from onnx_inspect.text import listed, shape_text


@dataclass(frozen=True, eq=False)
class Feed:
    """`notes` says, by input, how its value was generated or converted.

    `dims` holds the size of each dimension that the inputs name. With `frames`, one value is the
    first frame of a sound, and `implied` names the rate and the state that a sound has set.
    `images` has the files of those that were images.
    """

    values: Mapping[str, Value]
    generated: tuple[str, ...] = ()
    dims: Mapping[str, int] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    frames: Frames | None = None
    implied: frozenset[str] = frozenset()
    images: Mapping[str, Path] = field(default_factory=dict)

    def caveat(self, names: Iterable[str]) -> str | None:
        """Advice for a failure that depends on these values, if any of them was a guess."""
        if not (guessed := [name for name in dict.fromkeys(names) if name in self.generated]):
            return None
        quoted = listed((f"'{name}'" for name in guessed), 3)
        return (
            f"this may come from the generated {quoted}; supply real values with "
            f"--inputs FILE.npz or {command('--input', f'{guessed[0]}=FILE.npy')}"
        )


def make_feed(
    revision: Revision,
    request: InputRequest,
    earlier: Feed | None = None,
    dimensions: Dimensions | None = None,
) -> Feed:
    """Read, check and convert what was given, and generate the rest to fit it.

    `earlier` is the feed that the same request gave for another form of the model. Its values are
    kept wherever they fit, no file is read again, and names that are now unknown are passed over.
    To make many feeds, work out the revision's `dimensions` once.
    """
    if request.data and earlier is None:
        data = dataset_of(revision.graph, request)
        feed = feed_of(revision, next(data.read()))
        return replace(
            feed, notes={**data.notes, **feed.notes}, findings=(*feed.findings, *data.findings)
        )
    graph, dimensions = revision.graph, dimensions or Dimensions(revision)
    if earlier is None:
        check_dims(dimensions, request.dims)
        given = read_given(graph, request)
        add_text(dimensions, request, given, keep=False)
        _check_shapes(graph, request.shapes, given.values)
        dims, wanted = request.dims, request.shapes
    else:
        given = _kept(graph, earlier)
        if (ids := token_input(dimensions)) and ids.name in given.values:
            with suppress(InspectError):  # What the text cannot fill is generated.
                add_text(dimensions, request, given, keep=True)
        dims, wanted = {}, _still_fitting(dimensions, request.shapes, given.values)
    if given.values:  # As in onnxruntime, an optional that is left out is empty.
        optional = (
            n for n, i in dimensions.inputs.items() if i.type.containers[:1] == ("optional",)
        )
        given.values = {name: None for name in optional if name not in wanted} | given.values
    shapes = {n: v.shape for n, v in given.values.items() if isinstance(v, np.ndarray)}
    bound, warnings = bind(dimensions, dims, shapes | dict(wanted))
    missing = [info for info in graph.required_inputs if info.name not in given.values]
    known = {**(earlier.dims if earlier else {}), **bound}
    sizes = solve(dimensions, known) if missing else bound
    for info in missing:
        axes = dimensions.axes[info.name]
        shapes[info.name] = wanted.get(
            info.name, tuple(sizes[a] if isinstance(a, str) else a for a in axes)
        )
    check_room({i.name: (shapes[i.name], _width(dimensions.inputs[i.name].type)) for i in missing})
    generator = Generator(dimensions, sizes, shapes, request.seed)
    demands: Known = {}
    for info in missing:
        given.values[info.name], words = generator.value(info.name, info.type, demands)
        given.notes[info.name] = f"generated: {words}"
    for name, value in fitted_settings(generator, given.values, [i.name for i in missing]).items():
        given.values[name] = value
        given.notes[name] = "generated: values that fit the model's shapes"
    for name in request.carried & given.values.keys():
        given.notes.setdefault(name, "from the run before")
    names = [info.name for info in graph.required_inputs] + list(graph.input_names)
    values = {name: read_only_value(given.values[name]) for name in names if name in given.values}
    guessed = {*(info.name for info in missing), *(earlier.generated if earlier else ())}
    generated = NameList(name for name in values if name in guessed)
    named = {s: sizes[s] for s in dimensions.symbols if s in sizes and not dimensions.is_unnamed(s)}
    feed = Feed(
        values,
        generated,
        named,
        given.notes,
        frames=given.frames,
        implied=frozenset(given.implied),
        images=given.images,
    )
    findings = (*given.findings, *warnings, *_partly_generated(feed, request.carried))
    return replace(feed, findings=tuple(dict.fromkeys(findings)))


def feed_of(revision: Revision, record: Record) -> Feed:
    """If the sample cannot be fed, the error names it."""
    try:
        return make_feed(revision, record.request)
    except InspectError as error:
        if record.label in str(error):
            raise
        raise InspectError(f"{record.label}: {error}") from None


def _width(declared: ValueType) -> int:
    """Bytes per element, while it is made."""
    itemsize = 0 if declared.dtype is None else declared.dtype.itemsize
    return max(itemsize, 4) * (SEQUENCE_ITEMS if "sequence" in declared.containers else 1)


def _check_shapes(graph: Graph, shapes: Mapping[str, Shape], given: Mapping[str, Value]) -> None:
    required = inputs_of(graph)
    for name, shape in shapes.items():
        if name not in required:
            raise unknown_input(graph, name)
        check_sizes(f"the shape of '{name}'", shape)
        if reason := misfit(shape, required[name].type):
            raise refusal(graph, f"the input '{name}', as asked for, {reason}", name)
        value = given.get(name)
        if isinstance(value, np.ndarray) and value.shape != tuple(shape):
            asked, has = shape_text(shape), shape_text(value.shape)
            raise refusal(graph, f"'{name}' is given with shape {has}, but {asked} is asked", name)


def _still_fitting(
    dimensions: Dimensions, shapes: Mapping[str, Shape], kept: Mapping[str, Value]
) -> dict[str, Shape]:
    open_inputs = {name: input for name, input in dimensions.inputs.items() if name not in kept}
    return {
        name: shape
        for name, shape in shapes.items()
        if name in open_inputs and not misfit(shape, open_inputs[name].type)
    }


def _kept(graph: Graph, earlier: Feed) -> Given:
    """A value that no longer fits is left out, and so is generated anew, with a warning."""
    kept = Given()
    for info in graph.inputs:
        is_default = info.name in graph.weights and info.name in earlier.generated
        if info.name in earlier.values and not is_default:
            with suppress(Unfit):
                kept.values[info.name] = Conversion().value(earlier.values[info.name], info.type)
    kept.notes = {name: note for name, note in earlier.notes.items() if name in kept.values}
    kept.implied = kept.values.keys() & earlier.implied
    kept.images = {name: path for name, path in earlier.images.items() if name in kept.values}
    if earlier.frames and earlier.frames.name in kept.values:
        kept.frames = earlier.frames
    about_generated = _partly_generated(earlier)
    kept.findings = [
        finding
        for finding in earlier.findings
        if finding not in about_generated and set(finding.causes) <= kept.values.keys()
    ]
    lost = set(graph.input_names) & earlier.values.keys() - {*kept.values, *earlier.generated}
    for name in sorted(lost):
        message = f"the value given for '{name}' does not fit this model, and is not used"
        kept.findings.append(Finding("suspicious", message, "warning", causes=(name,)))
    return kept


def _partly_generated(feed: Feed, carried: Set[str] = frozenset()) -> list[Finding]:
    if not feed.generated or feed.values.keys() <= {*feed.generated, *carried}:
        return []
    quoted = listed((f"'{name}'" for name in feed.generated), 3)
    verb = "was" if len(feed.generated) == 1 else "were"
    option = command("--input", f"{feed.generated[0]}=VALUE")
    return [
        Finding(
            "suspicious",
            f"{quoted} {verb} not among the inputs given, and {verb} generated",
            "warning",
            causes=feed.generated[:3],
            advice=f"add real values to the file, or use {option}",
        )
    ]
