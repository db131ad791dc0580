"""Operators on text and on lists of tokens."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnx_inspect.ops.call import Dim, InvalidNode, KernelError, Unsupported
from onnx_inspect.ops.checks import broadcast, need_rank, one_of, reserve
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, dtype_name
from onnx_inspect.text import as_text, shape_text


@kernel("StringConcat", since=20, moves=True)
def string_concat(x: Tensor, y: Tensor) -> Tensor:
    broadcast(x, y)
    return np.asarray(x + y, object)


@kernel("StringSplit", since=20, moves=True)
def string_split(x: Tensor, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Tensor, Tensor]:
    pieces = [
        text.split(delimiter, maxsplit) if delimiter else text.strip().split(None, maxsplit)
        for text in x.flat
    ]
    counts = np.array([len(row) for row in pieces], np.int64).reshape(x.shape)
    width = int(counts.max(initial=0))
    reserve([*x.shape, width], object, Dim(0))
    padded = np.array([row + [""] * (width - len(row)) for row in pieces], object)
    return padded.reshape(*x.shape, width), counts


@kernel("StringNormalizer", since=10, moves=True)
def string_normalizer(
    x: Tensor,
    *,
    case_change_action: str,
    is_case_sensitive: int,
    locale: str = "en_US",
    stopwords: Sequence[str] = (),
) -> Tensor:
    one_of("case_change_action", case_change_action, "LOWER", "UPPER", "NONE")
    if x.shape[:-1] not in ((), (1,)) or not x.ndim:
        raise KernelError(f"{{0}} is {shape_text(x.shape)}, and must be [C] or [1,C]", Dim(0))
    if locale.lower().startswith(("tr", "az")):
        raise Unsupported(f"the locale {locale!r} has its own rules for the letter i")

    def key(word: str) -> str:
        return word if is_case_sensitive else _recase(word, str.lower)

    stop = set(map(key, stopwords))
    words = [word for word in x.flat if key(word) not in stop] or [""]
    if case_change_action != "NONE":
        change = str.lower if case_change_action == "LOWER" else str.upper
        words = [_recase(word, change) for word in words]
    return np.array(words, object).reshape(*x.shape[:-1], -1)


def _recase(word: str, change: Callable[[str], str]) -> str:
    """Letter by letter, as a C locale does: an ß stays one letter."""
    if word.isascii():
        return change(word)
    return "".join(new if len(new := change(letter)) == 1 else letter for letter in word)


@kernel("RegexFullMatch", since=20, moves=True)
def regex_full_match(x: Tensor, *, pattern: str = "") -> Tensor:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        matches = re2.compile(pattern, options).fullmatch
    except re2.error as error:
        raise InvalidNode(f"the pattern is not valid RE2: {as_text(error.args[0])}") from None
    return np.array([bool(matches(text)) for text in x.flat], bool).reshape(x.shape)


@kernel("TfIdfVectorizer", since=9)
def tf_idf_vectorizer(
    x: Tensor,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: list[int],
    ngram_indexes: list[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Tensor:
    one_of("mode", mode, "TF", "IDF", "TFIDF")
    need_rank(x, 0, 1, 2)
    if not 1 <= min_gram_length <= max_gram_length or max_skip_count < 0:
        raise InvalidNode(
            f"there are no n-grams of {min_gram_length} to {max_gram_length} items "
            f"with up to {max_skip_count} skips"
        )
    if bool(pool_strings) == bool(pool_int64s) or bool(pool_strings) != (x.dtype == object):
        wanted = "pool_strings" if x.dtype == object else "pool_int64s"
        raise InvalidNode(f"{{0}} is {dtype_name(x.dtype)}, so the only pool must be {wanted}")
    grams = _pool_grams(pool_strings or pool_int64s, ngram_counts)
    if {len(ngram_indexes), len(weights or grams)} != {len(grams)} or min(ngram_indexes) < 0:
        raise InvalidNode(
            f"the pool holds {len(grams)} n-grams, and each needs one of ngram_indexes, "
            "from 0 up, and one of weights"
        )
    places = {gram: place for place, gram in enumerate(grams)}
    rows = np.atleast_2d(x).tolist()
    width = max(ngram_indexes) + 1
    reserve([len(rows), width], np.float32, Dim(0))
    result = np.zeros((len(rows), width), np.float32)
    lengths = range(min_gram_length, min(max_gram_length, len(ngram_counts)) + 1)
    for scores, tokens in zip(result, rows, strict=True):
        for place, count in _count_grams(tokens, places, lengths, max_skip_count).items():
            weight = weights[place] if weights and mode != "TF" else 1
            scores[ngram_indexes[place]] += weight * (1 if mode == "IDF" else count)
    return result.reshape(*x.shape[:-1], width)


def _pool_grams(pool: Sequence[Any], starts: list[int]) -> list[tuple[Any, ...]]:
    """The pool holds all 1-grams, then all 2-grams, and so on, from these `starts`."""
    grams = []
    for length, (start, end) in enumerate(zip(starts, [*starts[1:], len(pool)], strict=True), 1):
        if not 0 <= start <= end <= len(pool) or (end - start) % length:
            raise InvalidNode(
                f"ngram_counts {shape_text(starts)} does not cut the pool of {len(pool)} items "
                f"into whole {length}-grams"
            )
        grams += [tuple(pool[at : at + length]) for at in range(start, end, length)]
    return grams


def _count_grams(
    tokens: list[Any], places: dict[tuple[Any, ...], int], lengths: range, skips: int
) -> dict[int, int]:
    counts: dict[int, int] = defaultdict(int)
    for length in lengths:
        for stride in range(1, min(skips, len(tokens)) + 2 if length > 1 else 2):
            for gram in zip(*(tokens[i * stride :] for i in range(length)), strict=False):
                if gram in places:
                    counts[places[gram]] += 1
    return counts
