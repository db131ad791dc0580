"""TensorFlow's BlockLSTM as the standard LSTM."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import END
from onnx_inspect.rewrite.engine.context import Context, Operand
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.rule import rule
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.builders import (
    cast,
    concat,
    cut,
    fixed_size,
    ints,
    proved_size,
    size_of,
    slice_bounds,
    squeeze,
    unsqueeze,
)
from onnx_inspect.shapes.size import OPEN_END, Size
from onnx_inspect.tensors.values import INT64, DType

_OUTPUTS = ("i", "cs", "f", "o", "ci", "co", "h")
# BlockLSTM stores its gates as i, c, f, o, and LSTM as i, o, f, c.
_GATES = (0, 3, 2, 1)
_FORGET = 2
_DEFAULT_CLIP = 3.0
# Where all the elements of their input are the same, so are those of their output.
_SPREADERS = ("Cast", "Expand", "Identity", "ReduceMax", "Reshape", "Squeeze", "Tile", "Unsqueeze")


@dataclass(frozen=True)
class _Pick:
    """A node that takes the last cell state from all of them, perhaps behind an initial one."""

    node: Node
    initial: str | None
    at_full_length: bool


@rule(
    "lower-block-lstm",
    "BlockLSTM",
    "ai.onnx.converters.tensorflow::BlockLSTM",  # Where tf2onnx's --custom-ops puts it.
    summary="Replace TensorFlow's BlockLSTM by the standard LSTM.",
    effect="lowers",
)
def lower_block_lstm(node: Node, at: Context) -> Patch:
    """BlockLSTM(length, x, cs, h, w, ...)  ->  LSTM(x, W, R, B, ...), with its gates reordered"""
    if len(node.inputs) != 9 or not all(node.inputs) or len(node.outputs) > len(_OUTPUTS):
        raise Declined("BlockLSTM takes 9 inputs and has at most 7 outputs")
    if (clip := node.attributes.get("cell_clip", _DEFAULT_CLIP)) > 0:
        raise Declined(f"cell_clip is {clip:g}, and LSTM cannot clip the cell state")
    outputs = zip(_OUTPUTS, node.outputs, strict=False)
    used = {role: name for role, name in outputs if name and at.uses(name)}
    for role in used:
        if role not in ("cs", "h"):
            raise Declined(f"its output {role} ('{used[role]}') is used, and LSTM has none like it")
    histories = _histories(at, used["cs"]) if "cs" in used else {}
    shapes = {
        reader.outputs[0]: _from_input(at, node, reader, bool(histories.get(name)))
        for name in (*used.values(), *histories)
        for reader in at.readers(name)
        if histories and reader.op == "Shape"
    }
    if shapes:  # A step of its own, after which a pick's indices can be proved.
        return at.patch(shapes)
    picks = list(_picks(at, node, histories))
    dtype = _float_type(at, node)
    every_hidden, last_cell = _lstm(at, node, dtype)
    changes = {pick.node.outputs[0]: _picked(at, node, pick, last_cell, dtype) for pick in picks}
    return at.patch(changes | {used.get("h", ""): squeeze(at, every_hidden, 1)})


def _from_input(at: Context, lstm: Node, shape: Node, has_initial: bool) -> Operand:
    """What a Shape of an output gives."""
    sizes = concat(at, 0, size_of(at, lstm.inputs[1], [0, 1]), ints([_cell_count(at, lstm)]))
    if has_initial:
        sizes = at.op("Add", sizes, ints([1, 0, 0]))
    start, end = shape.attributes.get("start", 0), shape.attributes.get("end", END)
    return cut(at, sizes, 0, start, end) if shape.attributes else sizes


def _float_type(at: Context, node: Node) -> DType:
    floats = node.inputs[1:]
    for kind in (*map(at.type, floats), *map(at.declared, floats)):
        if kind.dtype is not None:
            return kind.dtype
    raise Declined("the element type of its inputs is not known")


def _cell_count(at: Context, node: Node) -> int:
    for name, gates in zip(node.inputs[2:], (1, 1, 4, 1, 1, 1, 4), strict=True):
        if size := fixed_size(at, name, -1):
            return size // gates
    raise Declined("the number of cells is not fixed, and LSTM needs it as an attribute")


def _lstm(at: Context, node: Node, dtype: DType) -> tuple[str, str]:
    length, x = node.inputs[:2]
    cell, hidden, w, wci, wcf, wco, b = (_stored(at, name) for name in node.inputs[2:])
    cells = _cell_count(at, node)
    order = np.arange(4 * cells, dtype=np.int64).reshape(4, cells)[list(_GATES)].ravel()
    forget_bias = np.zeros((4, cells), dtype)
    forget_bias[_FORGET] = node.attributes.get("forget_bias", 1.0)
    weights: list[Operand]
    if isinstance(w, np.ndarray):
        weights = [w[:-cells, order].T, w[-cells:, order].T]
    else:
        by_gate = at.op("Gather", at.op("Transpose", w), order)
        weights = [cut(at, by_gate, 1, 0, -cells), cut(at, by_gate, 1, -cells)]
    if isinstance(b, np.ndarray):
        b = b[order] + forget_bias.ravel()
    else:
        b = at.op("Add", at.op("Gather", b, order), forget_bias.ravel())
    bias = concat(at, 0, b, np.zeros(4 * cells, dtype))
    peepholes = [concat(at, 0, wci, wco, wcf)] if node.attributes.get("use_peephole") else []
    lengths = cast(at, _stored(at, length), np.dtype(np.int32))
    every_hidden, _, last_cell = at.ops(
        "LSTM",
        3,
        x,
        *(unsqueeze(at, operand, 0) for operand in (*weights, bias)),
        at.op("Expand", lengths, size_of(at, x, [1])),
        *(unsqueeze(at, operand, 0) for operand in (hidden, cell, *peepholes)),
        hidden_size=cells,
    )
    return every_hidden, last_cell


def _stored(at: Context, name: str) -> Operand:
    values = at.constant(name)
    return name if values is None else values


def _histories(at: Context, cells: str, initial: str | None = None) -> dict[str, str | None]:
    """The values that hold every cell state, each with the initial one that it has in front."""
    found = {cells: initial}
    for reader in at.readers(cells):
        first, *others = reader.inputs
        if reader.op == "Identity":
            found |= _histories(at, reader.outputs[0], initial)
        elif reader.op == "Concat" and _is_along_time(reader) and others == [cells] and not initial:
            if fixed_size(at, first, 0) != 1:
                raise Declined(f"'{first}' is not known to be one initial cell state")
            found |= _histories(at, reader.outputs[0], first)
    return found


def _picks(at: Context, lstm: Node, histories: Mapping[str, str | None]) -> Iterator[_Pick]:
    """Every use of the cell states, each of which must want only the last."""
    for cells, initial in histories.items():
        refusal = f"'{cells}' holds the cell state of every step, and LSTM gives only the last"
        if at.is_output(cells):
            raise Declined(refusal)
        for reader in at.readers(cells):
            is_gather = reader.op in ("Gather", "GatherND") and _is_along_time(reader)
            if is_gather and reader.inputs[0] == cells:
                yield _pick(at, lstm, reader, initial)
            elif reader.op == "Slice" and _takes_last_step(at, reader):
                yield _Pick(reader, initial, at_full_length=True)
            elif reader.outputs[0] not in histories:
                raise Declined(refusal)


def _is_along_time(node: Node) -> bool:
    return node.attributes.get("axis", 0) in (0, -3)


def _takes_last_step(at: Context, node: Node) -> bool:
    """As `cs[-1:]` does, with the other axes whole."""
    starts = {}
    for axis, start, end in slice_bounds(at, node) or ():
        if not isinstance(end, int) or end < OPEN_END:
            return False
        starts[axis % 3] = start
    return starts.pop(0, None) == -1 and set(starts.values()) <= {0}


def _pick(at: Context, lstm: Node, node: Node, initial: str | None) -> _Pick:
    steps = set() if node.attributes.get("batch_dims") else _steps(at, node)
    steps_done = {step if initial else step + 1 for step in steps}
    if -1 in steps or proved_size(at, lstm.inputs[1], 0) in steps_done:
        return _Pick(node, initial, at_full_length=True)
    if steps_done & _sole_value(at, lstm.inputs[0]):
        return _Pick(node, initial, at_full_length=False)
    raise Declined(
        f"{node.label} is not known to read the cell state at seq_len_max or at the full length, "
        "and LSTM gives no other"
    )


def _steps(at: Context, pick: Node) -> set[Size]:
    """Ways to say the one position along time that all the indices name."""
    indices = pick.inputs[1]
    facts, found = at.facts(indices), _sole_value(at, indices)
    if pick.op == "GatherND" and facts.shape:
        if facts.elements and isinstance(depth := facts.shape[-1], int):
            first_column = set(facts.elements[::depth])
            found |= first_column if len(first_column) == 1 else set()
        columns = at.producer(indices, "Concat")
        if columns and columns.attributes["axis"] in (-1, len(facts.shape) - 1):
            found |= _sole_value(at, columns.inputs[0])
    return found


def _sole_value(at: Context, name: str) -> set[Size]:
    """Ways to say the one integer that fills a tensor. Step counts fit in 32 bits."""
    found: set[Size] = set()
    while (facts := at.facts(name)).dtype is None or facts.dtype in (np.int32, np.int64):
        if len(elements := set(facts.elements or ())) == 1:
            found |= elements
        node = at.producer(name, "Concat", *_SPREADERS)
        if not node or (node.op == "Concat" and len(set(node.inputs)) > 1):
            break
        name = node.inputs[0]
    return found


def _picked(at: Context, lstm: Node, pick: _Pick, state: str, dtype: DType) -> Operand:
    """What a pick gives, from Y_c, which has the shape of a history of one step."""
    zero, x = np.zeros((), dtype), lstm.inputs[1]
    steps_run = _sole_value(at, lstm.inputs[0])
    length = cast(at, _stored(at, lstm.inputs[0]), INT64)
    if not any(isinstance(steps, int) and steps > 0 for steps in steps_run):
        state = at.op("Where", at.op("Less", ints(0), length), state, pick.initial or zero)
    if pick.at_full_length and proved_size(at, x, 0) not in steps_run:
        state = at.op("Where", at.op("Less", length, size_of(at, x, 0)), zero, state)
    if pick.node.op == "Slice":
        return state
    indices = pick.node.inputs[1]
    if at.facts(indices).shape == ((1,) if pick.node.op == "GatherND" else ()):
        return squeeze(at, state, 0)
    if pick.node.op == "Gather":
        return at.copy(pick.node, state, at.op("Sub", indices, indices))[0]
    if not (depth := fixed_size(at, indices, -1)):
        raise Declined(f"the size of the last axis of '{indices}' is not fixed")
    return at.copy(pick.node, state, at.op("Mul", indices, ints([0] + [1] * (depth - 1))))[0]
