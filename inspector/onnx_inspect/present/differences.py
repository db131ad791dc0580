"""A difference in a few words."""

from onnx_inspect.tensors.difference import Difference


def amount_of(found: Difference | None) -> str:
    if not found or found.is_zero:
        return ""
    if found.clash:
        return f": {found.clash}"
    if found.discrete:
        return f": {found.differing:,} of {found.size:,} elements"
    cosine = (
        "" if found.cosine is None or found.cosine > 0.99999 else f", cosine {found.cosine:.5f}"
    )
    return f": {found.relative:.2g} of its scale{cosine}"
