"""Puts references and hypotheses in the form in which they are compared."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrow.buffers import from_numpy, to_numpy
from seqtool.errors import SeqtoolError, refuse_rows
from seqtool.text.folding import folded, folded_by_table
from seqtool.text.writing import (
    closed_up,
    spaced_out,
)

# Contractions that the library expands and Whisper does not. With the last, "the cause" would
# become "the because".
_NOT_WHISPERS = (r"\bkinda\b", r"\bsorta\b", r"\bdunno\b", r"\bcause\b")


class Texts(NamedTuple):
    """Each row as a list of words, and as a string of the characters that count."""

    words: pa.Array
    characters: pa.Array


def _split(texts: pa.Array) -> pa.Array:
    # Arrow makes an empty word of white space at either end, and of an empty text.
    trimmed = pc.utf8_trim_whitespace(texts)
    is_empty = to_numpy(pc.binary_length(trimmed)) == 0
    words = pc.utf8_split_whitespace(pc.if_else(from_numpy(is_empty), None, trimmed))
    return pa.LargeListArray.from_arrays(words.offsets, words.values)


def _joined(words: pa.Array) -> pa.Array:
    return pc.binary_join(words, pa.scalar(" ", pa.large_string()))


def _by_words(texts: pa.Array) -> Texts:
    words = _split(texts)
    return Texts(words, _joined(words))


def _basic(texts: pa.Array) -> Texts:
    plain, failed = folded_by_table(texts)
    if not failed.any():
        return _by_words(plain)
    mask = from_numpy(failed)
    others = [folded(text) for text in texts.filter(mask).to_pylist()]

    def with_others(quick: pa.Array, space: Callable[[str], str]) -> pa.Array:
        return pc.replace_with_mask(quick, mask, pa.array(map(space, others), quick.type))

    words = _split(with_others(plain, spaced_out))
    return Texts(words, with_others(_joined(words), closed_up))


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
    return Texts(_split(texts), pc.utf8_trim_whitespace(texts))


# Each takes large strings without nulls.
NORMALISERS = {"basic": _basic, "english": _english, "none": _none}
