"""Puts references and hypotheses in the form in which they are compared."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrow.buffers import from_numpy, to_numpy
from seqtool.errors import SeqtoolError, refuse_rows
from seqtool.text.scoring.folding import folded_column
from seqtool.text.vocabulary.punctuation import UNSPACED, UNSPACED_CHARACTER

# Contractions that the library expands and Whisper does not. With the last one, "the cause" would
# become "the because".
_NOT_WHISPERS = (r"\bkinda\b", r"\bsorta\b", r"\bdunno\b", r"\bcause\b")


class Texts(NamedTuple):
    """Each row as a list of words, and as a string of the characters that count."""

    words: pa.Array
    characters: pa.Array


def split_words(texts: pa.Array) -> pa.Array:
    # Arrow makes an empty word of white space at either end, and of an empty text.
    trimmed = pc.utf8_trim_whitespace(texts)
    is_empty = to_numpy(pc.binary_length(trimmed)) == 0
    words = pc.utf8_split_whitespace(pc.if_else(from_numpy(is_empty), None, trimmed))
    return pa.LargeListArray.from_arrays(words.offsets, words.values)


def _by_words(texts: pa.Array) -> Texts:
    words = split_words(texts)
    return Texts(words, pc.binary_join(words, pa.scalar(" ", pa.large_string())))


def _basic(texts: pa.Array) -> Texts:
    words, characters = _by_words(folded_column(texts))
    if pc.match_substring_regex(characters, f"[{UNSPACED}]").true_count:
        # The same as `spaced_out` and `closed_up`, but several times faster.
        words = split_words(
            pc.replace_substring_regex(characters, UNSPACED_CHARACTER.pattern, r" \0 ")
        )
        characters = pc.replace_substring_regex(characters, f" ?([{UNSPACED}]+) ?", r"\1")
    return Texts(words, characters)


@cache
def _whisper_normaliser() -> Callable[[str], str]:
    try:
        from whisper_normalizer.english import EnglishTextNormalizer
    except ImportError as error:
        raise SeqtoolError(
            "the English normaliser is not installed",
            "in seqtool's folder, pip install '.[english]'",
        ) from error
    normaliser = EnglishTextNormalizer()
    for pattern in _NOT_WHISPERS:
        del normaliser.replacers[pattern]
    return normaliser  # type: ignore[no-any-return]


def _english(texts: pa.Array) -> Texts:
    normalise = _whisper_normaliser()
    plain, failed = [], []
    for row, text in enumerate(texts.to_pylist()):
        try:
            plain.append(normalise(text))
        except (AssertionError, ValueError):  # As for a number of thousands of digits.
            failed.append(row)
    refuse_rows(failed, lambda _: "the English normaliser fails on its numbers")
    return _by_words(pa.array(plain, pa.large_string()))


def _none(texts: pa.Array) -> Texts:
    return Texts(split_words(texts), pc.utf8_trim_whitespace(texts))


# Each normaliser takes an Arrow array of large strings without nulls.
NORMALISERS = {"basic": _basic, "english": _english, "none": _none}
