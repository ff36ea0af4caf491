"""Computes the times, scores and heard text of words and sentences from an alignment path."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array, offsets_of
from seqtool.ops.ctc import word_times
from seqtool.ops.ctc.boundaries import to_boundaries
from seqtool.ops.ctc.word_times import AlignmentPath, Stretches
from seqtool.ragged import Ragged
from seqtool.text.alignment.transcripts import Transcript, concatenate_field
from seqtool.text.vocabulary.punctuation import spaced_out
from seqtool.text.vocabulary.vocabulary import Vocabulary

# Unscripted speech of up to this many characters is a "stray": a word missing from the text. It
# adds to the nearest word's gap. Longer speech is a preamble or an aside, and adds to no word's.
_STRAY_CHARACTERS = 14
# A word that cannot be checked, or was not spoken, has the gap of at least this many wrong labels.
_LEAST_WRONG_LABELS = 4


class Placement(NamedTuple):
    """The results for words, sentences or unscripted parts, with one entry per stretch."""

    times: Stretches
    gaps: Array
    scores: Array | None = None
    heard: list[str] | None = None

    @property
    def worst_gaps(self) -> Array:
        """The largest gap in each sequence."""
        return Ragged.unchecked(self.gaps, self.times.offsets).reduce("max", 0)


def _totals(values: Array, owner: Array, count: int) -> Array:
    """Sums the values by `owner`, leaving out those whose owner is -1."""
    return np.bincount(owner[owner >= 0], values[owner >= 0], count).astype(np.float64)


class TranscriptPlacement:
    """Places the `words`, `sentences` and `unscripted` speech of all the transcripts on a path."""

    def __init__(
        self,
        path: AlignmentPath,
        transcripts: Sequence[Transcript],
        vocabulary: Vocabulary,
        blank: int,
        contrasts: Array,
    ) -> None:
        self._path, self._vocabulary, self._blank = path, vocabulary, blank
        lists = [
            concatenate_field(transcripts, name) for name in ("word_sentences", "firsts", "ends")
        ]
        table = np.array(lists, np.int64).T
        ranges = Ragged.unchecked(table[:, 1:], offsets_of([len(t.words) for t in transcripts]))
        words, scores = word_times.label_groups(path.spans, path.scores, ranges)
        self._sentence_offsets = offsets_of([len(each.sentences) for each in transcripts])
        self.sentence_of = self._sentence_offsets[words.rows] + table[:, 0]

        parts = word_times.unscripted_parts(path, words)
        unscripted = self._placement(parts, word_times.part_of_each_frame(parts, path))
        self.words, self.unscripted = self._with_strays(words, unscripted)
        self.words = self.words._replace(scores=scores)
        self.sentences = self._sentences(scores, words.ends - words.starts)

        # The words that should have been spoken and were not, and those with wildcards.
        self.is_missed = ~words.is_spoken & ~np.array(
            concatenate_field(transcripts, "is_optional"), bool
        )
        self.is_unchecked = np.zeros(len(scores), bool)
        for first, each in zip(words.offsets.tolist(), transcripts, strict=False):
            if each.unencodable:
                self.is_unchecked[first:][each.unencodable] = True
        self.is_unchecked &= words.is_spoken
        is_partly_missed = self.is_missed & self.sentences.times.is_spoken[self.sentence_of]
        self.has_gap = words.is_spoken | is_partly_missed
        labels = np.maximum(_LEAST_WRONG_LABELS, (table[:, 2] - table[:, 1]) * is_partly_missed)
        doubts = labels * contrasts[words.rows] * (is_partly_missed | self.is_unchecked)
        self.words.gaps[:] += doubts
        self.sentences.gaps[:] += np.bincount(
            self.sentence_of, doubts * self.is_unchecked, len(self.sentences.gaps)
        )

    def reach_boundaries(self, frame_ms: float) -> None:
        """Moves the times from the first and last labels to where the speech starts and ends."""
        words, parts = to_boundaries(
            [self.words.times, self.unscripted.times], self._path.best.lengths, frame_ms
        )
        self.words, self.unscripted = (
            self.words._replace(times=words),
            self.unscripted._replace(times=parts),
        )
        times = word_times.word_groups(words, self.sentence_of, self._sentence_offsets)
        self.sentences = self.sentences._replace(times=times)

    def _placement(self, times: Stretches, owner: Array) -> Placement:
        """Adds each stretch's gap and heard text. `owner` gives each frame's stretch, or -1."""
        count = len(times.starts)
        heard = self._vocabulary.decode(
            word_times.greedy_labels(self._path, owner, count, self._blank)
        )
        return Placement(times, _totals(self._path.lost, owner, count), heard=heard)

    def _with_strays(self, times: Stretches, unscripted: Placement) -> tuple[Placement, Placement]:
        path, parts, parts_heard = self._path, unscripted.times, unscripted.heard or []
        is_stray = np.array([len(text) <= _STRAY_CHARACTERS for text in parts_heard], bool)
        neighbours = np.where(is_stray, word_times.nearest_words(path, times, parts), -1)
        reach = word_times.extend_words(times, neighbours, parts)
        owner = word_times.word_of_each_frame(path, reach, self.sentence_of)
        if not is_stray.all():
            owner[word_times.part_of_each_frame(parts.keep(~is_stray), path) >= 0] = -1
        words = self._placement(times, owner)

        # A stray joins its neighbour if they are heard as one word, such as "doctor" for "Dr."
        heard, is_apart = words.heard or [], np.ones(len(neighbours), bool)
        if self._vocabulary.has_spaces:
            is_apart[:] = [n < 0 or len(spaced_out(heard[n]).split()) != 1 for n in neighbours]
        times = word_times.extend_words(times, np.where(is_apart, -1, neighbours), parts)
        # For each unscripted part: the word of its row whose gap includes it, or -1.
        self.counted_in = np.maximum(neighbours - times.offsets[parts.rows], -1)[is_apart]
        return words._replace(times=times), Placement(
            parts.keep(is_apart),
            unscripted.gaps[is_apart],
            None,
            [*compress(parts_heard, is_apart)],
        )

    def _sentences(self, word_scores: Array, weights: Array) -> Placement:
        owner = np.where(self.words.times.is_spoken, self.sentence_of, -1)
        count = int(self._sentence_offsets[-1])
        with np.errstate(invalid="ignore"):
            scores = _totals(word_scores * weights, owner, count) / _totals(weights, owner, count)
        times = word_times.word_groups(self.words.times, self.sentence_of, self._sentence_offsets)
        if self._path.is_strict:
            return Placement(times, _totals(self.words.gaps, owner, count), scores)
        # Unlike a word's gap, a sentence's leaves out the strays, which a clip does not hold.
        frames = word_times.part_of_each_frame(times, self._path)
        frames[word_times.part_of_each_frame(self.unscripted.times, self._path) >= 0] = -1
        return Placement(times, _totals(self._path.lost, frames, count), scores)

    def worst_gaps(self, path_gaps: Array) -> Array:
        """Returns each sequence's largest gap of a word or an unscripted part. If a word was
        not spoken, the gap of the whole path counts too."""
        worst = np.maximum(self.words.worst_gaps, self.unscripted.worst_gaps)
        rows = self.words.times.rows[self.is_missed]
        worst[rows] = np.maximum(worst[rows], path_gaps[rows])
        return np.asarray(worst)
