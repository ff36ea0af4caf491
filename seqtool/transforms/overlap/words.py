"""Turns texts into sequences of numbers, one for each word, so that `Overlap` can compare them."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from seqtool.arrays import offsets_of
from seqtool.arrow.buffers import to_numpy
from seqtool.arrow.unwrapping import entries_of
from seqtool.ragged import Ragged

_AT_AN_END = "(^|[^\\pL\\pN])['\u2018\u2019]+|['\u2018\u2019]+($|[^\\pL\\pN])"


def word_numbers(texts: pa.Array, number_of: Callable[[str], int] | None) -> Ragged:
    """Numbers the normalised words. Without `number_of`, the numbers hold only for these texts.

    Each written word is normalised alone, and loses any apostrophe at its ends. So neither the line
    breaks nor the quotation marks around a passage change it, and a word is normalised only once.
    """
    import pyarrow.compute as pc  # These imports are slow.

    from seqtool.text.scoring.normalisers import NORMALISERS, split_words

    counts, written = entries_of(split_words(texts))
    written = written.dictionary_encode()
    unquoted = pc.replace_substring_regex(written.dictionary, _AT_AN_END, r"\1\2")
    sizes, words = entries_of(NORMALISERS["basic"](unquoted).words)
    words = words.dictionary_encode()
    numbers = to_numpy(words.indices)
    if number_of is not None:
        numbers = np.fromiter(map(number_of, words.dictionary.to_pylist()), np.int32)[numbers]
    each = Ragged.unchecked(numbers, offsets_of(sizes)).take(to_numpy(written.indices))
    return Ragged.unchecked(each.values, each.offsets[offsets_of(counts)])
