"""Text operators, against onnxruntime and the spec."""

import numpy as np
import pytest

from onnx_inspect.errors import InspectError
from oracle import assert_agrees, run_op

TEXTS = np.array(["", "a", "é", "ab1", "A.b", "a\n", "(?=", "\\p", "٣"], object)


@pytest.mark.parametrize(
    "pattern",
    [r"\w+", r"\d", ".", "a$", r"[^a]*", r"(?s).+", r"\(\?=", r"\\p", r"(?P<n>a|A)\.?b\d?"],
)
def test_regex_agrees_with_re2(pattern):
    assert_agrees("RegexFullMatch", TEXTS, pattern=pattern)


@pytest.mark.parametrize("pattern", ["[[:alpha:]]+", r"\pL+", "a{,2}", "(?i)É"])
def test_regex_syntax_that_only_re2_has(pattern):
    assert_agrees("RegexFullMatch", np.array(["é", "ab", "a{,2}"], object), pattern=pattern)


@pytest.mark.parametrize("pattern", [r"(a)\1", "(?=a)a", "("])
def test_regex_that_re2_refuses(pattern):
    with pytest.raises(InspectError, match="not valid RE2"):
        run_op("RegexFullMatch", TEXTS, pattern=pattern)


@pytest.mark.parametrize("options", [{}, {"maxsplit": 1}, {"delimiter": " "}, {"delimiter": "b "}])
def test_split(options):
    texts = np.array([[" a b  c ", "ab"], [" ", "b b "]], object)
    assert_agrees("StringSplit", texts, outputs=2, **options)


def test_split_takes_any_whitespace():
    pieces, _ = run_op("StringSplit", np.array("a\tb\nc", object), outputs=2)
    assert pieces.tolist() == ["a", "b", "c"]


def test_normalizer_changes_case_letter_by_letter():
    words = np.array([["Straße", "ÉTÉ", "é"]], object)
    [y] = run_op("StringNormalizer", words, case_change_action="UPPER", stopwords=["été"])
    assert y.tolist() == [["STRAßE", "É"]]


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_tf_idf(mode):
    rng = np.random.default_rng(0)
    for shortest, longest, skips in (1, 1, 2), (1, 3, 0), (2, 3, 2), (3, 3, 1):
        assert_agrees(
            "TfIdfVectorizer",
            rng.integers(0, 3, (3, 12)),
            mode=mode,
            min_gram_length=shortest,
            max_gram_length=longest,
            max_skip_count=skips,
            pool_int64s=[0, 1, 0, 1, 2, 2, 1, 0, 1],
            ngram_counts=[0, 2, 6],
            ngram_indexes=[0, 1, 2, 3, 4],
            weights=[0.5, 1, 2, 3, 4],
        )


def test_tf_idf_weights_follow_the_pool():
    lengths = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    pool = {"pool_strings": ["a", "b"], "ngram_counts": [0], "ngram_indexes": [1, 0]}
    tokens = np.array(["a", "a", "b"], object)
    [y] = run_op("TfIdfVectorizer", tokens, mode="TFIDF", weights=[10.0, 1.0], **lengths, **pool)
    assert y.tolist() == [1, 20]
