"""Turns texts into sequences of numbers, one for each word, so that `Overlap` can compare them."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from seqtool.arrays import offsets_of
from seqtool.arrow.buffers import to_numpy
from seqtool.arrow.unwrapping import entries_of
from seqtool.ragged import Ragged

# An operator between digits joins them into one word, with or without spaces: 5 - 3 is 5-3.
_SPACED_OPERATOR = r"(\d)(?:\s+([-*/\x{2212}\x{2013}])\s*|([-*/\x{2212}\x{2013}])\s+)(\d)"
_TAG = r"</?[a-zA-Z][a-zA-Z0-9]*/?>"
# Markup, and the marks that the normaliser would keep or drop without ending the word.
_SEPARATOR = r"[\[\]<>=|#~`\x22\x{201c}\x{201d}]"
_AT_AN_END = r"(^|[^\pL\pN])['\x{2018}\x{2019}]+|['\x{2018}\x{2019}]+($|[^\pL\pN])"
_AFTER_A_NUMBER_OR_SENTENCE = r"(\pN|\pL\pL)\.(\pL\pL|\pL$)"
_IN_A_WORD = (
    (f"{_TAG}|{_SEPARATOR}", " "),
    (_AT_AN_END, r"\1\2"),
    (_AFTER_A_NUMBER_OR_SENTENCE, r"\1 \2"),
)


def word_numbers(texts: pa.Array, number_of: Callable[[str], int] | None) -> Ragged:
    """Numbers the normalised words. Without `number_of`, the numbers hold only for these texts.

    Each written word is normalised alone, so only once, and without the quotation marks and markup
    that touch it. Neither those nor the line breaks then keep a quoted passage from matching.
    """
    import pyarrow.compute as pc  # These imports are slow.

    from seqtool.text.scoring.normalisers import NORMALISERS, split_words

    for _ in range(2):  # In 1 - 2 - 3, the first match takes the 2.
        texts = pc.replace_substring_regex(texts, _SPACED_OPERATOR, r"\1\2\3\4")
    counts, written = entries_of(split_words(texts))
    written = written.dictionary_encode()
    bare = written.dictionary
    for pattern, replacement in _IN_A_WORD:
        bare = pc.replace_substring_regex(bare, pattern, replacement)
    sizes, words = entries_of(NORMALISERS["basic"](bare).words)
    words = words.dictionary_encode()
    numbers = to_numpy(words.indices)
    if number_of is not None:
        numbers = np.fromiter(map(number_of, words.dictionary.to_pylist()), np.int32)[numbers]
    each = Ragged.unchecked(numbers, offsets_of(sizes)).take(to_numpy(written.indices))
    return Ragged.unchecked(each.values, each.offsets[offsets_of(counts)])
