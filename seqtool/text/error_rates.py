"""Word and character errors."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array
from seqtool.errors import plural


class Errors(NamedTuple):
    """Each row's edit distance, and the length of its reference."""

    edits: Array
    lengths: Array

    @property
    def rates(self) -> Array:
        """An empty reference gives 0 if the hypothesis is empty too, and inf otherwise."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.edits == 0, 0.0, self.edits / self.lengths)


def stated_rate(name: str, edits: int, length: int, unit: str) -> str:
    """For a summary.

    >>> stated_rate("WER", 1, 8, "word"), stated_rate("WER", 0, 0, "word")
    ('WER 12.50 % (1 of 8 words)', 'no WER, as there are no reference words')
    """
    if length:
        return f"{name} {100 * edits / length:.2f} % ({edits:,} of {plural(length, unit)})"
    inserted = f" ({edits:,} inserted)" if edits else ""
    return f"no {name}, as there are no reference {unit}s{inserted}"


def _errors(
    hypotheses: Sequence[Sequence[Hashable]], references: Sequence[Sequence[Hashable]]
) -> Errors:
    from rapidfuzz.distance.Levenshtein import distance
    from rapidfuzz.process import cpdist

    # Unlike `distance` itself, this releases the GIL, so that a long row cannot hold up a stop.
    edits = cpdist(hypotheses, references, scorer=distance, dtype=np.int64)
    return Errors(np.array(edits, np.int64), np.array(list(map(len, references)), np.int64))


def character_errors(hypotheses: Sequence[str], references: Sequence[str]) -> Errors:
    """The spaces between words count as characters."""
    return _errors(hypotheses, references)


def word_errors(hypotheses: Sequence[str], references: Sequence[str]) -> Errors:
    # RapidFuzz compares a list's strings by their hashes. Numbers cannot collide.
    ids: dict[str, int] = {}

    def numbered(texts: Sequence[str]) -> list[list[int]]:
        return [[ids.setdefault(word, len(ids)) for word in text.split()] for text in texts]

    return _errors(numbered(hypotheses), numbered(references))
