"""The next inputs of a model that streams: its state, its cache and what goes with them."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.conventions import carry_stem
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.given import refusal, unknown_input
from onnx_inspect.tensors.values import Tensor, Value
from onnx_inspect.text import listed

Pairs = Mapping[str, str]  # An input by the output that is carried into it.


def pairs_of(dimensions: Dimensions, chosen: Pairs | None = None) -> dict[str, str]:
    """The chosen pairs, and those that the names suggest for the other inputs."""
    graph, chosen = dimensions.scope.graph, chosen or {}
    for output, input in chosen.items():
        if output not in graph.output_names:
            raise InspectError(
                f"'{output}' is no output; the model has {listed(graph.output_names)}"
            )
        if input not in graph.input_names:
            raise unknown_input(graph, input)
    for input, count in Counter(chosen.values()).items():
        if count > 1:
            raise InspectError(f"{count} outputs are carried into the input '{input}'")
    suggested = {o: i for o, i in suggested_pairs(dimensions).items() if i not in chosen.values()}
    if not suggested and not chosen:
        raise refusal(graph, "no output is named like a state or a cache; say which to carry where")
    return suggested | dict(chosen)


def suggested_pairs(dimensions: Dimensions) -> dict[str, str]:
    outputs: dict[str, list[str]] = {}
    for name in dimensions.scope.graph.output_names:
        outputs.setdefault(carry_stem(name), []).append(name)
    return {
        outputs[stem][0]: name
        for name, input in dimensions.inputs.items()
        if (input.role in ("cache", "state") or input.says("state"))
        and len(outputs.get(stem := carry_stem(name), ())) == 1
    }


def carried(dimensions: Dimensions, pairs: Pairs, outputs: Mapping[str, Value]) -> dict[str, Value]:
    """The inputs that a run's outputs decide."""
    values = {}
    for output, name in pairs.items():
        value, input = outputs[output], dimensions.inputs.get(name)
        # A merged decoder gives an empty placeholder for a cache that it has only read.
        if not (
            input and input.says("encoder") and isinstance(value, np.ndarray) and not value.size
        ):
            values[name] = value
    for name, input in dimensions.inputs.items():
        if input.is_flag and input.says("cache"):
            values[name] = np.ones([1] * len(dimensions.axes[name]), bool)
    return values


def continued(
    dimensions: Dimensions, before: Mapping[str, Value], changed: Mapping[str, Value]
) -> dict[str, Value]:
    """The next inputs. Masks grow with the cache, and positions go on from where they were.

    What went with the old sequence and does not fit the new one is left out, to be generated.
    """
    values = {**before, **changed}
    old, new = (_size(dimensions, dimensions.sequence, v, "data") for v in (before, values))
    past = _size(dimensions, dimensions.past, values, "cache")
    for name, input in dimensions.inputs.items():
        value = before.get(name)
        if name in changed or not isinstance(value, np.ndarray) or input.says("encoder"):
            continue
        grows = past is not None and new is not None and value.ndim and value.size
        if input.role == "positions" and value.size and new is not None:
            last = value[..., -1:] if value.ndim else value
            steps = np.arange(1, new + 1) if value.ndim else np.array(old)
            values[name] = np.asarray(last + steps, value.dtype)
        elif input.role == "mask" and grows and value.ndim == 2:
            values[name] = _grown(value, past or 0, new or 0)
        elif input.role in ("mask", "segments", "lengths") and (grows or old != new):
            del values[name]
    return values


def _grown(mask: Tensor, past: int, new: int) -> Tensor:
    """Padding stays masked. A cache that slides keeps the newest positions."""
    kept = mask[:, max(mask.shape[1] - past, 0) :]
    visible = mask.max()  # 1 in most masks, and 0 in one that is added.
    return np.pad(kept, [(0, 0), (past - kept.shape[1], new)], constant_values=visible)


def _size(
    dimensions: Dimensions, axis: object, values: Mapping[str, Value], role: str
) -> int | None:
    if isinstance(axis, int):
        return axis
    for name, input in dimensions.inputs.items():
        value, axes = values.get(name), dimensions.axes[name]
        shape = value.shape if isinstance(value, np.ndarray) else ()
        if input.role == role and axis in axes and len(shape) == len(axes):
            return int(shape[axes.index(axis)])
    return None
