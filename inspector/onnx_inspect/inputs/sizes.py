"""A size for each dimension: as the user bound it, as given inputs have it, or else chosen."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.dimensions import Dimensions, terms_of
from onnx_inspect.model.types import ValueType
from onnx_inspect.shapes.size import Size, evaluate
from onnx_inspect.text import listed, shape_text

Shape = tuple[int, ...]

_LARGEST = 1 << 40


def misfit(shape: Shape, declared: ValueType) -> str | None:
    """Why onnxruntime would refuse this shape, if it would."""
    if declared.shape is None:
        return None
    if len(shape) != len(declared.shape):
        return (
            f"has rank {len(shape)}, shape {shape_text(shape)}, "
            f"where the model takes rank {len(declared.shape)}"
        )
    for axis, (size, fixed) in enumerate(zip(shape, declared.shape, strict=True)):
        if isinstance(fixed, int) and size != fixed:
            return f"has shape {shape_text(shape)}, where the model fixes axis {axis} at {fixed}"
    return None


def bind(
    dimensions: Dimensions, dims: Mapping[str, int], shapes: Mapping[str, Shape]
) -> tuple[dict[str, int], list[Finding]]:
    """The sizes that the user set. Inputs may disagree, as onnxruntime allows, with a warning."""
    bound, binders = dict(dims), dict[str, str]()
    warnings: dict[str, Finding] = {}
    for name, shape in shapes.items():
        axes = dimensions.axes.get(name, ())
        for symbol, size in zip(axes, shape, strict=True) if len(axes) == len(shape) else ():
            if not isinstance(symbol, str):
                continue
            if dims.get(symbol, size) != size:
                raise InspectError(
                    f"{symbol} is bound to {dims[symbol]}, but the input '{name}' has "
                    f"{symbol} = {size}, in its shape {shape_text(shape)}"
                )
            first = binders.setdefault(symbol, name)
            if bound.setdefault(symbol, size) != size:
                message = (
                    f"{symbol} is {bound[symbol]} in the input '{first}' and {size} in '{name}'"
                )
                warnings.setdefault(symbol, _warning(message, first, name))
    return bound, [*warnings.values(), *_broken_formulas(dimensions, bound, binders)]


def solve(dimensions: Dimensions, bound: Mapping[str, int]) -> dict[str, int]:
    """Every dimension's size, so that ties hold as far as the bound ones allow."""
    sizes = dict(bound)
    for _ in range(2):  # A mask binds the cache's length, which may itself follow another.
        for symbol, tie in dimensions.ties.items():
            if symbol in sizes:
                sizes |= _terms_for(dimensions, tie, sizes[symbol], sizes)
    return {symbol: _size(dimensions, symbol, sizes) for symbol in dimensions.symbols}


def check_dims(dimensions: Dimensions, dims: Mapping[str, int]) -> None:
    for symbol, size in dims.items():
        if symbol not in dimensions.symbols:
            known = listed(dimensions.symbols, 12) or "none: their sizes are all fixed"
            raise InspectError(f"no input has the dimension '{symbol}'; the inputs have {known}")
        check_sizes(f"the size of {symbol}", (size,))


def check_sizes(subject: str, sizes: Shape) -> None:
    for size in sizes:
        if not hasattr(size, "__index__") or size < 0:
            raise InspectError(f"{subject} holds {size!r}, which is not a whole number from 0 up")


def _size(dimensions: Dimensions, symbol: str, sizes: Mapping[str, int]) -> int:
    if symbol in sizes:
        return int(sizes[symbol])
    if (tie := dimensions.ties.get(symbol)) is not None:
        return max(
            evaluate(tie, {term: _size(dimensions, term, sizes) for term in terms_of(tie)}) or 0, 0
        )
    return dimensions.choices[symbol].default


def _terms_for(
    dimensions: Dimensions, tie: Size, total: int, sizes: Mapping[str, int]
) -> dict[str, int]:
    """Sizes for the open terms that give `total`. A cache's length takes up the rest."""
    unbound = sorted(
        (t for t in terms_of(tie) if t not in sizes), key=lambda t: t == dimensions.past
    )
    if not unbound:
        return {}
    *others, last = unbound
    for guess in (
        {term: _size(dimensions, term, sizes) for term in others},
        dict.fromkeys(others, 1),
    ):
        size = _inverse(tie, last, total, {**sizes, **guess})
        if size is not None:
            return {**guess, last: size}
    return {}


def _inverse(tie: Size, term: str, total: int, sizes: Mapping[str, int]) -> int | None:
    size = bisect_left(range(_LARGEST), total, key=lambda n: evaluate(tie, {**sizes, term: n}) or 0)
    return size if evaluate(tie, {**sizes, term: size}) == total else None


def _broken_formulas(
    dimensions: Dimensions, bound: Mapping[str, int], binders: Mapping[str, str]
) -> Iterator[Finding]:
    for symbol in dimensions.formulas:
        expected = evaluate(dimensions.ties[symbol], bound)
        if symbol in binders and expected not in (None, bound[symbol]):
            name = binders[symbol]
            message = f"the input '{name}' has {bound[symbol]} where {symbol} is {expected}"
            yield _warning(message, name)


def _warning(message: str, *causes: str) -> Finding:
    return Finding("shape", message, "warning", causes=tuple(dict.fromkeys(causes)))
