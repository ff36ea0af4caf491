"""The fewest edits that turn references into hypotheses, for many rows at once."""

import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance.Levenshtein import distance, editops
from rapidfuzz.process import cpdist

from seqtool.arrays import Array
from seqtool.arrow.buffers import from_numpy, to_numpy

GAP = "***"  # In a diff, it stands opposite a word that was deleted or inserted.
_MARKS = {"equal": ".", "replace": "S", "delete": "D", "insert": "I"}


class Errors(NamedTuple):
    """Each row's edit distance, and the length of its reference."""

    edits: Array
    lengths: Array


class WordCounts(NamedTuple):
    hits: Array
    substitutions: Array
    deletions: Array
    insertions: Array


def _distances(references: Sequence[Any], hypotheses: Sequence[Any]) -> Array:
    # Unlike `distance` itself, this releases the GIL. With a hint it searches only a band, which
    # it widens as needed. The time then grows with length times errors, not with length squared.
    found = cpdist(references, hypotheses, scorer=distance, score_hint=1, dtype=np.int64)
    return np.asarray(found, np.int64)


def character_edits(references: pa.Array, hypotheses: pa.Array) -> Errors:
    edits = _distances(references.to_pylist(), hypotheses.to_pylist())
    return Errors(edits, to_numpy(pc.utf8_length(references)))


def _as_characters(numbers: Array) -> str | list[int]:
    """RapidFuzz reads a string several times faster than a list, so a number becomes a character
    where Unicode has enough of them."""
    if not len(numbers) or numbers.max() >= sys.maxunicode:
        return list(numbers.tolist())
    # From 1, since NumPy drops zeros from the end of a string.
    return str((numbers + 1).astype(np.uint32).view(f"U{len(numbers)}").item())


class WordEdits:
    """Aligns two columns of word lists. Ties between alignments are broken as jiwer does.

    >>> edits = WordEdits(pa.array([["a", "b", "c"]]), pa.array([["x", "b"]]))
    >>> edits.counts().hits.tolist(), edits.confusions().to_pydict()
    ([1], {'ref': ['a', 'c'], 'hyp': ['x', None]})
    """

    def __init__(self, references: pa.Array, hypotheses: pa.Array) -> None:
        both, rows = pa.concat_arrays([references, hypotheses]), len(references)
        self._words = both.values
        offsets = to_numpy(both.offsets).astype(np.int64)
        self._starts = offsets[:rows], offsets[rows:-1]
        self._lengths = np.split(np.diff(offsets), 2)
        whole = _as_characters(to_numpy(self._words.dictionary_encode().indices))
        each = [whole[start:end] for start, end in pairwise(offsets.tolist())]
        self._references, self._hypotheses = each[:rows], each[rows:]
        self.errors = Errors(_distances(self._references, self._hypotheses), self._lengths[0])

    def _editops(self, row: int) -> Any:
        return editops(self._references[row], self._hypotheses[row], score_hint=1)

    def _edits(self, row: int) -> list[Any]:
        """Returns the row's edits as (kind, position in reference, position in hypothesis)."""
        return list(self._editops(row).as_list())

    def counts(self) -> WordCounts:
        missing = self._lengths[0] - self._lengths[1]
        # The edits that the lengths do not force are substitutions, or pairs of a deletion and an
        # insertion. So only a row with two or more of them has to be aligned.
        substitutions = self.errors.edits - np.abs(missing)
        unsure = np.flatnonzero(substitutions > 1)
        substitutions[unsure] = [
            [edit[0] for edit in self._edits(row)].count("replace") for row in unsure.tolist()
        ]
        deletions = (self.errors.edits - substitutions + missing) // 2
        hits = self._lengths[0] - substitutions - deletions
        return WordCounts(hits, substitutions, deletions, deletions - missing)

    def aligned(self) -> Iterator[list[tuple[str, str, str]]]:
        """Yields each row's word pairs, each marked S, D or I for an error, or else with a dot.

        >>> next(WordEdits(pa.array([["a", "b", "c"]]), pa.array([["x", "b"]])).aligned())
        [('a', 'x', 'S'), ('b', 'b', '.'), ('c', '***', 'D')]
        """
        words = self._words.to_pylist()
        for row, (ref, hyp) in enumerate(zip(*self._starts, strict=True)):
            pairs = []
            for step in self._editops(row).as_opcodes():
                true = words[ref + step.src_start : ref + step.src_end]
                heard = words[hyp + step.dest_start : hyp + step.dest_end]
                pairs += [
                    (*two, _MARKS[step.tag]) for two in zip_longest(true, heard, fillvalue=GAP)
                ]
            yield pairs

    def confusions(self) -> pa.Table:
        """Returns one row per error: `ref` (null if inserted) and `hyp` (null if deleted)."""
        rows = np.flatnonzero(self.errors.edits)
        edits = [edit for row in rows.tolist() for edit in self._edits(row)]
        kinds = np.array([edit[0] for edit in edits], object)
        owners = np.repeat(rows, self.errors.edits[rows])
        sides = {}
        for side, (name, without) in enumerate([("ref", "insert"), ("hyp", "delete")]):
            within = np.array([edit[1 + side] for edit in edits], np.int64)
            places = from_numpy(self._starts[side][owners] + within, kinds != without)
            sides[name] = self._words.take(places)
        return pa.table(sides)
