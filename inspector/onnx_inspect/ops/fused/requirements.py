"""What a definition requires of its node, in words about that node and not about its body.

A size that is not known passes: the executor, which knows them all, has the last word.
"""

from onnx_inspect.ops.call import Dim, InvalidNode, KernelError, Unsupported
from onnx_inspect.ops.fused.body import Size, Term
from onnx_inspect.text import shape_text


def honoured_only(**pairs: tuple[object, object]) -> None:
    """Each attribute, given as (its value, the one value that the body computes)."""
    for name, (value, honoured) in pairs.items():
        if value != honoured:
            raise Unsupported(f"its definition does not take {name}={value}")


def need_rank(x: Term | None, *ranks: int) -> None:
    if x and x.slot is not None and x.shape is not None and x.rank not in ranks:
        allowed = " or ".join(map(str, ranks))
        raise KernelError(f"{{{x.slot}}} has rank {x.rank}, and must have {allowed}", Dim(x.slot))


def need_shape(x: Term | None, **axes: "Size | tuple[Size, ...] | None") -> None:
    """The keywords say what each axis means. A tuple offers a choice, and None any size."""
    need_rank(x, len(axes))
    if not x or x.slot is None or x.shape is None:
        return
    for axis, (meaning, wanted) in enumerate(axes.items()):
        choices = wanted if isinstance(wanted, tuple) else (wanted,)
        is_known = all(isinstance(size, int) for size in (x.shape[axis], *choices))
        if is_known and x.shape[axis] not in choices:
            sizes = " or ".join(map(str, dict.fromkeys(choices)))
            raise KernelError(
                f"{{{x.slot}}} has shape {shape_text(x.shape)}, but its axis {axis} is the "
                f"{meaning.replace('_', ' ')}, which must be {sizes}",
                Dim(x.slot, axis),
            )


def head_size_of(x: Term, width: Size, heads: int, attribute: str = "num_heads") -> Size:
    """The size of each head in a `width` that the last axis of `x` gives."""
    if heads < 1:
        raise InvalidNode(f"{attribute} is {heads}, and must be at least 1")
    if isinstance(width, int) and width % heads and x.slot is not None:
        raise KernelError(
            f"{attribute} is {heads}, which does not divide the hidden size {width} "
            f"of {{{x.slot}}}",
            Dim(x.slot, x.rank - 1),
        )
    return width // heads
