"""Finds where a long recording and its script can be cut, so that the search takes linear time.

A cut is made only where the best path is beyond doubt: amid a passage that the script has once,
that was heard once and nearly as written, and that is in the same order as all such passages.
Where the text repeats or does not match there is no cut, and the search is as slow as it is exact.
"""

from collections.abc import Iterator

import numpy as np

from seqtool.arrays import Array, Offsets, offsets_of, ranges
from seqtool.kernels.contract import ScriptBatch

# These lengths are in characters, and are converted to labels for each row.
_PHRASE = 16  # So many in a row must be heard as written to count as a match.
_MARGIN = 64  # The passage reaches this far to both sides of the cut.
_DRIFT = 12  # Within it, what was heard may run this far ahead of the script, or behind.
_PIECE = 300  # Cuts are about this far apart.
_LEAST_MATCHED = 1 / 4  # The share of the phrases that must match, on each side.
_LEAST_CHARACTERS = 4 * _PIECE  # A shorter row is not worth cutting.


def _phrases(labels: Array, length: int) -> Array:
    """A hash of the phrase that starts at each label."""
    hashes = np.zeros(max(0, len(labels) - length + 1), np.uint64)
    for step in range(length):
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + labels[step:][: len(hashes)].view("u8")
    return hashes


def _matches(written: Array, heard: Array) -> tuple[Array, Array, Array]:
    """For each written phrase: whether it matches, and the first and last place where it was heard.
    A phrase that the script repeats does not match."""
    _, kinds, counts = np.unique(written, return_inverse=True, return_counts=True)
    order = np.argsort(heard, kind="stable")
    first, end = (np.searchsorted(heard[order], written, side) for side in ("left", "right"))
    return (counts[kinds] == 1) & (first < end), order.take(first, mode="clip"), order[end - 1]


def _certain_places(
    labels: Array, starts: Offsets, heard: Array, per_character: float
) -> tuple[Array, Array]:
    """Of the words that begin at the labels `starts`, returns some whose place is certain, and the
    heard label at which each of those begins."""
    phrase, margin, drift, piece = (
        max(3, round(length * per_character)) for length in (_PHRASE, _MARGIN, _DRIFT, _PIECE)
    )
    if min(len(labels), len(heard)) <= 2 * margin + phrase:
        return starts[:0], starts[:0]
    is_match, first, last = _matches(_phrases(labels, phrase), _phrases(heard, phrase))
    # The phrase that has a word's start in its middle.
    centres = starts - phrase // 2
    words = np.flatnonzero((centres >= margin) & (centres < len(is_match) - margin))
    words = words[is_match[centres[words]] & (labels[starts[words]] != labels[starts[words] - 1])]
    at, matched = centres[words], offsets_of(is_match)
    sides = matched[at] - matched[at - margin], matched[at + margin] - matched[at]
    is_certain = np.minimum(*sides) >= _LEAST_MATCHED * margin
    leads = [places - np.arange(len(places)) for places in (first, last)]
    for step in range(-margin, margin):
        strays = np.maximum(*(abs(lead[at + step] - leads[0][at]) for lead in leads)) > drift
        is_certain &= ~(is_match[at + step] & strays)
    words = words[is_certain]
    places = first[centres[words]] + phrase // 2
    # Of two passages in the wrong order, only the search can tell which is to be left out.
    is_in_order = (places == np.maximum.accumulate(places)) & (
        places == np.minimum.accumulate(places[::-1])[::-1]
    )
    words, places = words[is_in_order], places[is_in_order]
    apart = np.unique(starts[words] // piece, return_index=True)[1]
    return words[apart], places[apart]


def safe_cuts(
    batch: ScriptBatch, characters: Array, best: Array
) -> Iterator[tuple[int, Offsets, Offsets]]:
    """Yields each long row, the words before which it may be cut, and the frames at which they
    start. `characters` has each word's length, and `best` each frame's best class."""
    rows = batch.rows
    sizes = np.diff(offsets_of(characters)[batch.word_offsets])
    for row in np.flatnonzero(sizes >= _LEAST_CHARACTERS).tolist():
        first_word, end_word = batch.word_offsets[row : row + 2]
        usual = batch.reading_offsets[first_word:end_word]
        firsts, lengths = batch.label_offsets[usual], np.diff(batch.label_offsets)[usual]
        labels, starts = rows.labels[ranges(firsts, lengths)], offsets_of(lengths)[:-1]
        # A sentence has no delimiter at its end, so none is compared.
        is_letter = labels != batch.delimiter
        own = best[rows.frame_offsets[row] : rows.frame_offsets[row + 1]]
        is_new = np.diff(own, prepend=rows.blank) != 0
        frames = np.flatnonzero(is_new & (own != rows.blank) & (own != batch.delimiter))
        words, places = _certain_places(
            labels[is_letter], offsets_of(is_letter)[starts], own[frames], len(labels) / sizes[row]
        )
        yield row, first_word + words, rows.frame_offsets[row] + frames[places]
