"""The axes of a model's inputs: which are free, which follow others, and what sizes suit them."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from onnx_inspect.inputs.conventions import (
    BATCH,
    EXPORTED,
    LENGTH,
    NEUTRAL,
    NUMBERED,
    Input,
    inputs_of,
    is_length,
)
from onnx_inspect.inputs.dataflow import likely_rank, setting_length
from onnx_inspect.inputs.requirements import Requirements, requirements_of
from onnx_inspect.model.names import NameList
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.traits import CONVOLUTIONS, ONE_ROW_PROMPTS, POOLS
from onnx_inspect.shapes.parse import parse_size
from onnx_inspect.shapes.size import Size, names_of
from onnx_inspect.shapes.size import symbol as dimension
from onnx_inspect.tensors.values import is_float

Axis = int | str

_COMPANIONS = ("mask", "segments", "positions")

# All are short, to fit even a toy's table of positions.
_BATCHES = (2, 1, 3, 4)
_DISTINCT_LENGTHS = (7, 5, 3, 6, 4)
_OTHER_LENGTHS = (1, 2, 3, 8)
_STREAMED_SAMPLES = 512  # 32 ms at 16 kHz, the frame that voice detectors take.
_FEWEST_SAMPLES = 4_000
_LARGE_BLOCK = 128
# What an input must be shows near it, so a huge graph need not be walked whole.
_MOST_NODES, _MOST_NODES_FOR_TOKENS = 10_000, 500


@dataclass(frozen=True)
class SizeChoice:
    """The size of a free dimension unless it is bound, and others that are worth trying."""

    default: int
    others: tuple[int, ...] = ()


class Dimensions:
    """An axis without a name is called by its place, as in `x[0]`."""

    def __init__(self, revision: Revision) -> None:
        self.scope = Scope.of(revision)
        self.inputs = inputs_of(revision.graph)
        self.axes = {name: self._axes(input) for name, input in self.inputs.items()}
        self._places: dict[str, list[tuple[Input, int]]] = {}
        for name, axes in self.axes.items():
            for position, axis in enumerate(axes):
                if isinstance(axis, str):
                    self._places.setdefault(axis, []).append((self.inputs[name], position))
        self._unnamed = {
            axis
            for name, axes in self.axes.items()
            for position, axis in enumerate(axes)
            if axis == _place_name(name, position)
        }
        parsed = {symbol: parse_size(symbol, self._places) for symbol in self._places}
        self.formulas = {
            s: f for s, f in parsed.items() if f is not None and not self.is_unnamed(s)
        }
        terms = (term for formula in self.formulas.values() for term in terms_of(formula))
        self.symbols = NameList(dict.fromkeys((*self._places, *terms)))

    def is_unnamed(self, symbol: str) -> bool:
        return symbol in self._unnamed

    def length_axis(self, input: Input) -> Axis | None:
        """The axis along which an input's sequence runs."""
        axes, batch = self.axes[input.name], self.batch_axis(input)
        free = [a for i, a in enumerate(axes) if isinstance(a, str) and i != batch]
        named = [a for a in free if LENGTH.fullmatch(a) and not self.is_unnamed(a)]
        if free:
            return (named or free)[-1]
        return axes[-2 if input.role == "cache" else 1] if len(axes) > 1 else None

    @cached_property
    def data_by_stem(self) -> Mapping[str, Input]:
        """For each way that the words of data inputs start, the first whose words do."""
        return {i.words[: end + 1]: i for i in self._data[::-1] for end in range(len(i.words))}

    @cached_property
    def _data(self) -> list[Input]:
        return [input for input in self.inputs.values() if input.role in ("data", "audio")]

    @cached_property
    def sequence(self) -> Axis | None:
        """The length of the model's main input: for a decoder, the new tokens."""
        data = sorted(
            self._data,
            key=lambda i: (i.says("encoder"), not i.says("decoder"), not i.says("tokens")),
        )
        return next((axis for axis in map(self.length_axis, data) if axis is not None), None)

    @cached_property
    def past(self) -> str | None:
        """The length of a decoder's cache, where it grows."""
        caches = (i for i in self.inputs.values() if i.role == "cache" and not i.says("encoder"))
        return next((a for a in map(self.length_axis, caches) if isinstance(a, str)), None)

    @cached_property
    def ties(self) -> Mapping[str, Size]:
        """The dimensions that follow others, unless they are bound."""
        ties = self.formulas | dict(self._mask_ties())
        ties |= dict(self._required_ties(ties))
        leaders: dict[object, Axis] = {}
        followers: dict[str, object] = {}
        for name, axes in self.axes.items():
            for position, axis in enumerate(axes):
                group = self._group(self.inputs[name], position)
                if axis in ties or group is None:
                    continue
                is_batch = group == "batch" and len(axes) > 1
                if isinstance(axis, str) and (
                    axis in self._followers or (is_batch and EXPORTED.fullmatch(axis))
                ):
                    followers.setdefault(axis, group)
                elif isinstance(axis, str) or is_batch:
                    leaders.setdefault(group, axis)
        for symbol, group in followers.items():
            if (leader := leaders.setdefault(group, symbol)) != symbol:
                ties[symbol] = _size(leader)
        return ties

    @cached_property
    def choices(self) -> Mapping[str, SizeChoice]:
        """For each free dimension. Defaults differ where they may, so that a baked size shows."""
        free = [symbol for symbol in self.symbols if symbol not in self.ties]
        free.sort(key=lambda symbol: symbol != self.sequence)
        places = {symbol: list(self._places.get(symbol, ())) for symbol in free}
        for symbol, tie in self.ties.items():
            if symbol not in self.formulas and len(terms_of(tie)) == 1:
                places.get(terms_of(tie)[0], []).extend(self._places.get(symbol, ()))
        lengths = itertools.chain(_DISTINCT_LENGTHS, itertools.cycle(range(8, 16)))
        batches = itertools.chain(_BATCHES[:1], lengths)
        strides = itertools.count()
        return {s: self._choice(s, places[s], batches, lengths, strides) for s in free}

    def _choice(
        self,
        symbol: str,
        places: list[tuple[Input, int]],
        batches: Iterator[int],
        lengths: Iterator[int],
        strides: Iterator[int],
    ) -> SizeChoice:
        needs = self._requirements
        sharing = sorted({str(self.axes[input.name][axis]) for input, axis in places})
        if width := next(filter(None, map(self.fixed.get, sharing)), None):
            return SizeChoice(width)
        if any(axis == self.batch_axis(input) for input, axis in places):
            return SizeChoice(1 if self._appends_to_one_row else next(batches), _BATCHES)
        if symbol == self.past and self._mask_spans_only_new_tokens:
            return SizeChoice(0)
        if symbol == self.sequence and self._takes_one_token:
            return SizeChoice(1, _OTHER_LENGTHS)
        roles = {input.role for input in self.inputs.values()} if symbol == self.sequence else set()
        if "rate" in roles and "state" in roles:
            return SizeChoice(_STREAMED_SAMPLES)
        is_audio = not roles.isdisjoint(("rate", "audio"))
        least = max(
            _FEWEST_SAMPLES if is_audio else 1, *(needs.least.get(s, 1) for s in (symbol, *sharing))
        )
        block = math.lcm(*(needs.multiple.get(s, 1) for s in sharing))
        exact = next(filter(None, map(needs.exact.get, sharing)), None)

        def size_for(positions: int) -> int:
            """A multiple of the strides, so that skip connections meet."""
            return block * (math.ceil(least / block) + positions - 1)

        if block == 1:
            usual = size_for(next(lengths))
            return SizeChoice(exact or usual, (*map(size_for, _OTHER_LENGTHS), usual))
        fewest = 1 if block >= _LARGE_BLOCK else 4 if block < 8 else 2
        default = exact or size_for(fewest + next(strides) % 4)
        return SizeChoice(default, (size_for(1), default | 1, default + block, default))

    @cached_property
    def fixed(self) -> Mapping[str, int]:
        """The dimensions that are declared free, and that the model takes at one size only."""
        sizes = {symbol: self._fixed_size(symbol) for symbol in self._places}
        return {symbol: size for symbol, size in sizes.items() if size}

    def is_required(self, symbol: str, size: int) -> bool:
        """Whether the model leaves a dimension no other size than this."""
        same = [symbol, *terms_of(self.ties.get(symbol, 0))]
        return any(size in (self.fixed.get(s), self._requirements.exact.get(s)) for s in same)

    def _fixed_size(self, symbol: str) -> int | None:
        needs, places = self._requirements, self._places[symbol]
        if size := needs.fixed.get(symbol):
            return size
        if BATCH.fullmatch(symbol) and not self.is_unnamed(symbol):
            return None
        lists = (input for input, _ in places if len(self.axes[input.name]) == 1)
        if size := next(filter(None, (setting_length(self.scope, i.name) for i in lists)), None):
            return size
        # What another input declares was not frozen by tracing.
        owners = {input.name for input, _ in places}
        if is_length(symbol) and not self.is_unnamed(symbol):
            return None
        met = needs.met.get(symbol)
        is_head = symbol in self._head_sizes and symbol != self.past
        if is_head or not self._declarers.get(met, set()) <= owners:
            return met
        if any(axis == self.batch_axis(input) for input, axis in places):
            return None
        # Features that are added to those of a layer are as many.
        is_width = met in needs.widths and all(self._is_features(*place) for place in places)
        return needs.features.get(symbol) or (met if is_width else None)

    @cached_property
    def _declarers(self) -> Mapping[Axis | None, set[str]]:
        """For each size, the inputs that have it among several axes."""
        found: dict[Axis | None, set[str]] = {}
        for name, axes in self.axes.items():
            for axis in axes if len(axes) > 1 else ():
                found.setdefault(axis, set()).add(name)
        return found

    @cached_property
    def _head_sizes(self) -> set[str]:
        """The free last axes of caches, which must be as wide as what is appended."""
        caches = (self.axes[i.name] for i in self.inputs.values() if i.role == "cache")
        last = {axes[-1] for axes in caches if len(axes) > 3}
        named = (axis for axis in last if isinstance(axis, str) and not self.is_unnamed(axis))
        return {axis for axis in named if not is_length(axis)}

    def _is_features(self, input: Input, axis: int) -> bool:
        rank, dtype = len(self.axes[input.name]), input.type.dtype
        has_features = input.role in ("data", "state") and dtype is not None and is_float(dtype)
        return has_features and axis == (1 if rank > 3 else rank - 1)

    @cached_property
    def _requirements(self) -> Requirements:
        revision = self.scope.revision
        data = [i for i in self.inputs.values() if i.role in ("data", "audio")]
        free = [(i, a) for i in data for a in self.axes[i.name] if isinstance(a, str)]
        is_open = any(self.is_unnamed(s) or not BATCH.fullmatch(s) for s in self._places)
        # Token ids with one batch and one length need nothing, unless a window slides over them.
        is_plain = len(data) == 1 and len(free) <= 2 and data[0].type.dtype in ("int32", "int64")
        is_named = all(BATCH.fullmatch(axis) or is_length(axis) for _, axis in free)
        has_windows = any(node.op in CONVOLUTIONS or node.op in POOLS for node in revision.nodes())
        is_settled = is_plain and is_named and not has_windows and not self._head_sizes
        if not (free or is_open) or is_settled:
            return Requirements()
        inputs = tuple((n, replace(i.type, shape=self.axes[n])) for n, i in self.inputs.items())
        return requirements_of(
            revision, inputs, _MOST_NODES_FOR_TOKENS if is_plain else _MOST_NODES
        )

    def _required_ties(self, ties: Mapping[str, Size]) -> Iterator[tuple[str, Size]]:
        """Dimensions of different inputs that meet in a node follow the first of them."""
        terms = {term for tie in ties.values() for term in terms_of(tie)}
        groups = {symbol: {symbol} for symbol in self._places if symbol not in ties}
        owners = {symbol: {i.name for i, _ in self._places[symbol]} for symbol in groups}
        for pair in dict.fromkeys(self._requirements.equal):
            if not groups.keys() >= set(pair) or groups[pair[0]] is groups[pair[1]]:
                continue
            small, large = sorted(pair, key=lambda symbol: len(groups[symbol]))
            # Two axes of one input stay apart, but for those of a square mask.
            if all(self.inputs[name].role == "mask" for name in owners[small] & owners[large]):
                groups[large] |= groups[small]
                owners[large] |= owners[small]
                for symbol in groups[small]:
                    groups[symbol], owners[symbol] = groups[large], owners[large]
        leaders: dict[str, str] = {}
        for symbol in sorted(groups, key=lambda s: (s not in terms, s in self._followers)):
            if symbol not in leaders:
                leaders |= dict.fromkeys(groups[symbol], symbol)
        for symbol in groups:
            if leaders[symbol] != symbol and symbol not in terms:
                yield symbol, _size(leaders[symbol])

    @cached_property
    def _followers(self) -> set[str]:
        return set(filter(self._follows, self._places))

    def _follows(self, symbol: str) -> bool:
        """A mask is as large as what it masks, whatever its axes are called."""
        inputs = [input for input, _ in self._places[symbol]]
        is_aside = all(i.role in _COMPANIONS and len(self.axes[i.name]) == 2 for i in inputs)
        is_aside = is_aside and not self.past and not self.formulas
        return is_aside or self.is_unnamed(symbol) or bool(NUMBERED.fullmatch(symbol))

    def _axes(self, input: Input) -> tuple[Axis, ...]:
        shape = input.type.shape
        if shape is None:
            is_single = input.is_flag or input.role in ("rate", "scale")
            is_single = is_single or "map" in input.type.containers
            shape = (None,) * (0 if is_single else likely_rank(self.scope, input.name))
        return tuple(
            _place_name(input.name, axis) if size is None else size
            for axis, size in enumerate(shape)
        )

    def batch_axis(self, input: Input) -> int | None:
        axes = self.axes[input.name]
        named = {i: a for i, a in enumerate(axes) if isinstance(a, str) and not self.is_unnamed(a)}
        for position, symbol in named.items():
            if BATCH.fullmatch(symbol):
                return position
        for position, axis in enumerate(axes):
            if axis in self._requirements.batches:
                return position
        if len(axes) < 2:
            return 0 if axes and input.role == "lengths" else None
        is_stacked = {"state": len(axes) == 3, "cache": len(axes) == 5}.get(input.role, False)
        if is_stacked and isinstance(axes[0], int):
            return 1
        return None if LENGTH.fullmatch(named.get(0, "")) or self._is_time(axes[0]) else 0

    def _is_time(self, axis: Axis) -> bool:
        """Whether a recurrent layer steps along it, or a window slides."""
        needs, symbol = self._requirements, str(axis)
        is_strided = symbol in needs.least and needs.multiple.get(symbol, 1) > 1
        return symbol in needs.times or is_strided or needs.least.get(symbol, 1) > min(_BATCHES)

    @cached_property
    def sure_batch_axes(self) -> dict[str, int]:
        """By input, for one free dimension whose name tells that it is the batch, or nothing."""
        tensors = [i for i in self.inputs.values() if i.type.shape and not i.type.containers]
        places = [(self.axes[i.name], self.batch_axis(i)) for i in tensors]
        sizes = [axes[axis] for axes, axis in places if axis is not None]
        free = [size for size in sizes if isinstance(size, str)]
        named = [size for size in free if BATCH.fullmatch(size) and not self.is_unnamed(size)]
        named += [s for s in free if s == sizes[0] and (NEUTRAL.fullmatch(s) or self.is_unnamed(s))]
        same = {
            *named[:1],
            *(s for s, tie in self.ties.items() if named and terms_of(tie) == named[:1]),
        }
        return {
            input.name: axis
            for input in tensors
            for axis, size in reversed(list(enumerate(self.axes[input.name])))
            if size in same
        }

    def _group(self, input: Input, axis: int) -> object:
        """Axes without names are taken to be as long as the others of their group."""
        if self.axes[input.name][axis] in self.fixed:
            return None
        if axis == self.batch_axis(input) or len(self.axes[input.name]) == 1:
            return "batch"
        return (input.role == "cache", input.says("encoder"), axis)

    @cached_property
    def _decoder_masks(self) -> list[Axis]:
        """The last axis of each mask that may span the cache and the new tokens."""
        masks = (i for i in self.inputs.values() if i.role == "mask" and not i.says("encoder"))
        return [self.axes[i.name][-1] for i in masks if self.axes[i.name]] if self.past else []

    def _mask_ties(self) -> Iterator[tuple[str, Size]]:
        terms = {term for formula in self.formulas.values() for term in terms_of(formula)}
        for axis in self._decoder_masks:
            if isinstance(axis, str) and axis not in terms and self.past and self.sequence:
                is_own = all(input.role == "mask" for input, _ in self._places[axis])
                if is_own and (axis not in self.formulas or self._adds_one(axis)):
                    yield axis, _size(self.past) + _size(self.sequence)

    @property
    def _mask_spans_only_new_tokens(self) -> bool:
        """Then only an empty cache agrees with the declarations."""
        return self.past != self.sequence and self.sequence in self._decoder_masks

    @cached_property
    def _appends_to_one_row(self) -> bool:
        nodes = self.scope.revision.nodes()
        return bool(self.past) and any(node.op in ONE_ROW_PROMPTS for node in nodes)

    @property
    def _takes_one_token(self) -> bool:
        outputs = (ValueType.of(info.type).shape or () for info in self.scope.graph.outputs)
        sizes = {*self.formulas, *itertools.chain(*outputs)}
        return any(isinstance(size, str) and self._adds_one(size) for size in sizes)

    def _adds_one(self, symbol: str) -> bool:
        """Optimum writes `past_sequence_length + 1` however many new tokens there are."""
        return symbol.replace(" ", "") == f"{self.past}+1"


def terms_of(size: Size) -> list[str]:
    return names_of(size) or []


def _size(axis: Axis) -> Size:
    return dimension(axis) if isinstance(axis, str) else axis


def _place_name(input: str, axis: int) -> str:
    return f"{input}[{axis}]"
