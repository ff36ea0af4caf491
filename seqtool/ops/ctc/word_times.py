"""Derives the times of words, sentences and unscripted speech from an alignment's labels."""

from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array, Offsets, offsets_of, owners
from seqtool.ragged import Ragged


class AlignmentPath(NamedTuple):
    """An alignment's results, on the host. A label that was not spoken has the span [0, 0]."""

    # For each label:
    labels: Array
    spans: Ragged
    scores: Array
    # For each frame:
    best: Ragged
    lost: Array
    is_unscripted: Array
    is_strict: bool  # Whether the path had to align all the text to all the frames.


class Stretches(NamedTuple):
    """Frame ranges within each sequence, such as words. A range that was not spoken ends at 0."""

    offsets: Offsets
    starts: Array
    ends: Array

    @property
    def is_spoken(self) -> Array:
        return self.ends > 0

    @property
    def rows(self) -> Offsets:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def keep(self, mask: Array) -> "Stretches":
        return Stretches(offsets_of(mask)[self.offsets], self.starts[mask], self.ends[mask])


def _sums(values: Array, ranges: Array) -> Array:
    """Sums the values in each range [first, end). A running total would lose precision."""
    if not len(ranges):
        return values[:0]
    return np.asarray(np.add.reduceat(np.append(values, 0), ranges.ravel())[::2])


def ignore_final_delimiter(path: AlignmentPath, delimiter: int) -> AlignmentPath:
    """Removes the cost of a delimiter heard after the last label, as some models end with one."""
    spans, frames = path.spans, path.best
    ends = Ragged.unchecked(spans.values[:, 1], spans.offsets).reduce("max", 0)
    is_after = np.arange(len(path.lost)) >= np.repeat(frames.offsets[:-1] + ends, frames.lengths)
    return path._replace(lost=np.where(is_after & (frames.values == delimiter), 0, path.lost))


def label_groups(spans: Ragged, means: Array, ranges: Ragged) -> tuple[Stretches, Array]:
    """Returns the frames and the mean probability of each range [first, end) of labels."""
    places = ranges.values + np.repeat(spans.offsets[:-1], ranges.lengths)[:, None]
    starts, ends = spans.values.T
    frames = ends - starts
    with np.errstate(invalid="ignore"):
        scores = _sums(means * frames, places) / _sums(frames, places)
    return Stretches(ranges.offsets, starts[places[:, 0]], ends[places[:, 1] - 1]), scores


def word_groups(words: Stretches, groups: Array, offsets: Offsets) -> Stretches:
    """Returns the frames of each group of words, from its first spoken word to its last."""
    spoken = words.is_spoken
    starts, ends = np.zeros((2, offsets[-1]), np.int64)
    np.maximum.at(ends, groups[spoken], words.ends[spoken])
    starts += ends
    np.minimum.at(starts, groups[spoken], words.starts[spoken])
    return Stretches(offsets, starts, ends)


def _spoken(path: AlignmentPath, words: Stretches) -> tuple[Array, Offsets, Array]:
    """Returns the spoken words' indices, their sequences, and their starts among all frames."""
    spoken = np.flatnonzero(words.is_spoken)
    rows = words.rows[spoken]
    return spoken, rows, path.best.offsets[rows] + words.starts[spoken]


def unscripted_parts(path: AlignmentPath, words: Stretches) -> Stretches:
    """Finds the unscripted speech. All of it between two spoken words forms one part."""
    frames = np.flatnonzero(path.is_unscripted)
    offsets = path.best.offsets
    borders = np.union1d(offsets, _spoken(path, words)[2])
    _, firsts, counts = np.unique(owners(borders, frames), return_index=True, return_counts=True)
    starts, ends = frames[firsts], frames[firsts + counts - 1] + 1
    rows = owners(offsets, starts)
    part_offsets = offsets_of(np.bincount(rows, minlength=len(path.best)))
    return Stretches(part_offsets, starts - offsets[rows], ends - offsets[rows])


def _range_of_each_frame(frames: int, ids: Array, starts: Array, ends: Array) -> Array:
    """Returns the id of the range that each frame lies in, or -1. The ranges must be sorted."""
    borders = np.concatenate([[0], np.stack([starts, ends], 1).ravel(), [frames]])
    pattern = np.append(np.stack([np.full(len(ids), -1), ids], 1), -1)
    return np.repeat(pattern, np.diff(borders))


def part_of_each_frame(parts: Stretches, path: AlignmentPath) -> Array:
    """Returns the index of the part that each frame lies in, or -1."""
    spoken, rows, starts = _spoken(path, parts)
    return _range_of_each_frame(
        len(path.lost), spoken, starts, path.best.offsets[rows] + parts.ends[spoken]
    )


def nearest_words(path: AlignmentPath, words: Stretches, parts: Stretches) -> Array:
    """Returns the index of the nearest spoken word in each part's sequence, or -1."""
    spoken, rows, places = _spoken(path, words)
    at = np.searchsorted(places, path.best.offsets[parts.rows] + parts.starts, "right")
    spoken, rows = np.append(spoken, -1), np.append(rows, -1)
    before, after = (np.where(rows[i] == parts.rows, spoken[i], -1) for i in (at - 1, at))
    ends, starts = np.append(words.ends, 0), np.append(words.starts, 0)
    is_nearer = parts.starts - ends[before] <= starts[after] - parts.ends
    return np.where((after < 0) | ((before >= 0) & is_nearer), before, after)


def extend_words(words: Stretches, which: Array, parts: Stretches) -> Stretches:
    """Extends word `which[i]` to cover part i, unless `which[i]` is -1."""
    starts, ends, taken = words.starts.copy(), words.ends.copy(), which >= 0
    np.minimum.at(starts, which[taken], parts.starts[taken])
    np.maximum.at(ends, which[taken], parts.ends[taken])
    return Stretches(words.offsets, starts, ends)


def word_of_each_frame(path: AlignmentPath, words: Stretches, sentences: Array) -> Array:
    """Returns the word that each frame belongs to, or -1. `sentences` has each word's sentence.

    A word has the frames from its start to the next word's start. The last word of a sentence stops
    at its own end, but a strict path gives every frame to a word.
    """
    spoken, rows, starts = _spoken(path, words)
    offsets, groups = path.best.offsets, rows if path.is_strict else sentences[spoken]
    is_last = np.append(groups[1:] != groups[:-1], True)[: len(groups)]
    last_ends = offsets[rows + 1] if path.is_strict else offsets[rows] + words.ends[spoken]
    ends = np.where(is_last, last_ends, np.roll(starts, -1))
    if path.is_strict:
        starts = np.where(np.roll(is_last, 1), offsets[rows], starts)
    return _range_of_each_frame(len(path.lost), spoken, starts, ends)


def greedy_labels(path: AlignmentPath, owner: Array, count: int, blank: int) -> Ragged:
    """Decodes `count` parts greedily. `owner` has each frame's part, in sorted order, or -1."""
    best = path.best.values
    emits = (best != blank) & (owner >= 0)
    emits[1:] &= (best[1:] != best[:-1]) | (owner[1:] != owner[:-1])
    return Ragged.unchecked(best[emits], offsets_of(np.bincount(owner[emits], minlength=count)))
