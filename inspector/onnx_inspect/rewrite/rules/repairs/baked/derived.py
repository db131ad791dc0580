"""The numbers that a program commonly works out from a size."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

_PLAIN = 10  # Whole numbers up to this one are everywhere, and so are their reciprocals.


def is_near(number: float, exact: float) -> bool:
    """As float32 or float16 holds it."""
    return math.isclose(number, exact, rel_tol=1e-5) or number == float(np.float16(min(exact, 6e4)))


def is_power(number: float, sizes: Iterable[int]) -> bool:
    """Whether it is a size, its root, or the reciprocal of either."""
    return _is_among(number, (size**power for size in sizes for power in (1, 0.5)))


def is_derived(number: float, sizes: Iterable[int]) -> bool:
    """As 2n, n squared or log n is. That is a weaker sign, so a plain number does not count."""
    plain = [*range(1, _PLAIN), *(10**exponent for exponent in range(1, 13))]
    derived = (value for size in sizes for value in _derived(size))
    return not _is_among(number, plain) and _is_among(number, derived)


def _derived(n: int) -> Iterator[float]:
    yield from (n * factor for factor in (2, 3, 4, 1 / 2, 1 / 4, 1 / math.pi, 1 / math.tau))
    yield from (math.sqrt(part) for part in (2 * n, n / 2, n - 1, n + 1))
    yield from (n * other / half for other in (n - 1, n, n + 1) for half in (1, 2))
    yield from (log(part) for log in (math.log, math.log2, math.log10) for part in (n, n + 1))
    yield from (n + 1, n**3, n**1.5, n**0.25)


def _is_among(number: float, values: Iterable[float]) -> bool:
    return any(is_near(abs(number), each) for value in values for each in (value, 1 / value))
