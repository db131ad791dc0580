"""The numbers that a program commonly works out from a size."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

# These are everywhere, and so are their reciprocals.
_PLAIN = (*range(1, 10), 255, *(10**exponent for exponent in range(1, 13)))


def is_near(number: float, exact: float) -> bool:
    """As float32 or float16 holds it."""
    is_half = 1e-6 < exact < 6e4 and number == float(np.float16(exact))
    return is_half or math.isclose(number, exact, rel_tol=1e-5)


def is_power(number: float, sizes: Iterable[int]) -> bool:
    """Whether it is a size, its root, or the reciprocal of either."""
    return _is_among(number, (size**power for size in sizes for power in (1, 0.5)))


def is_derived(number: float, sizes: Iterable[int]) -> bool:
    """As 2n, n squared or log n is. That is a weaker sign, so a plain number does not count."""
    derived = (value for size in sizes for value in _derived(size))
    return not _is_among(number, _PLAIN) and _is_among(number, derived)


def is_like_a_size(number: float) -> bool:
    """All that can be said of a number if the traced size is unknown."""
    return number % 1 == 0 and 0 < number < 10_000 and number not in _PLAIN


def _derived(n: int) -> Iterator[float]:
    yield from (n * factor for factor in (2, 3, 4, 1 / 2, 1 / 4, 1 / math.pi, 1 / math.tau))
    yield from (math.sqrt(part) for part in (2 * n, n / 2, n - 1, n + 1))
    yield from (n * other / half for other in (n - 1, n, n + 1) for half in (1, 2))
    yield from (log(part) for log in (math.log, math.log2, math.log10) for part in (n, n + 1))
    yield from (n + 1, n**3, n**1.5, n**0.25)


def _is_among(number: float, values: Iterable[float]) -> bool:
    return any(is_near(abs(number), each) for value in values for each in (value, 1 / value))
