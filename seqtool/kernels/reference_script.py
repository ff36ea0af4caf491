"""The reference for aligning a script: Viterbi's recursion over the words and their borders.

A border lies before each word, and one after the last. At a border a path may be silent, taking
blanks. It may be in an aside, taking each frame as the blank, as the delimiter, or as speech at the
free cost, whichever loses least. Between two frames it may skip to any later border, for the costs
of the words between. Entering an aside also costs the border's opening. So does a skip that passes
no border whose opening is free, and any skip may instead pay the cutting cost at both its ends.

Of equal ways into a state, the first that `_sources` lists is taken.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array
from seqtool.kernels.contract import WILDCARD, ScriptBatch

State = tuple[str, int]  # A field of `_Scores`, and a place in it.


class _Scores(NamedTuple):
    label: Array
    blank: Array  # The blank before each label. A reading's first label has none.
    silent: Array
    aside: Array


class ScriptLattice:
    def __init__(self, batch: ScriptBatch, row: int) -> None:
        first, end = batch.word_offsets[row : row + 2]
        readings = batch.reading_offsets[first : end + 1]
        starts = batch.label_offsets[readings[0] : readings[-1] + 1]
        self._labels = labels = batch.rows.labels[starts[0] : starts[-1]]
        self._readings, self._starts = readings - readings[0], starts - starts[0]
        self._word_of_reading = np.repeat(np.arange(end - first), np.diff(readings))
        self._may_follow = (labels != np.roll(labels, 1)) | (labels == WILDCARD)
        self._needs_blank = batch.needs_blank[first:end]
        self._openings = batch.opening_costs[first : end + 1]
        totals = np.append(0, np.cumsum(batch.skip_costs[first:end]))
        cutting, parts = batch.cutting_costs[first : end + 1], np.cumsum(self._openings == 0)
        is_within = (parts[:, None] == parts) & (self._openings[:, None] > 0)
        ends = np.minimum(cutting[:, None] + cutting, np.where(is_within, self._openings, np.inf))
        is_forward = np.arange(len(totals))[:, None] < np.arange(len(totals))
        self._skips = np.where(is_forward, totals - totals[:, None] + ends, np.inf)  # [from, to]
        self._silences = [batch.rows.blank, batch.delimiter]
        self._free_cost, self._wildcard_cost = batch.free_costs[row], batch.wildcard_costs[row]

    def _step(self, before: _Scores, frame: Array, free: float) -> _Scores:
        firsts, blank = self._starts[:-1], frame[self._silences[0]]
        ended = np.full(len(self._openings), -np.inf)
        np.maximum.at(ended, self._word_of_reading + 1, before.label[self._starts[1:] - 1])
        resting = np.maximum(before.silent, before.aside)
        skipped = (np.maximum(resting, ended)[:, None] - self._skips).max(0)
        arriving = np.max([before.silent, ended, skipped], 0)
        directly = np.where(self._needs_blank, -np.inf, ended[:-1])
        previous = np.roll(before.label, 1)
        moving = np.maximum(before.blank, np.where(self._may_follow, previous, -np.inf))
        moving[firsts] = np.max([resting[:-1], skipped[:-1], directly], 0)[self._word_of_reading]
        return _Scores(
            np.maximum(before.label, moving) + frame[self._labels],
            np.maximum(before.blank, previous) + blank,
            arriving + blank,
            np.maximum(before.aside, arriving - self._openings) + free,
        )

    def _at_border(self, before: _Scores, border: int, *ways: str) -> Iterator[tuple[float, State]]:
        for way in ways:
            if way == "ended":
                for reading in range(*self._readings[border - 1 : border + 1]) if border else ():
                    last = int(self._starts[reading + 1] - 1)
                    yield before.label[last], ("label", last)
            elif way == "skipped":
                for start in reversed(range(border)):
                    own = self._at_border(before, start, "silent", "aside", "ended")
                    score, state = _best(own)
                    yield score - self._skips[start, border], state
            else:
                yield getattr(before, way)[border], (way, border)

    def _sources(self, before: _Scores, state: State) -> Iterator[tuple[float, State]]:
        kind, at = state
        yield getattr(before, kind)[at], state
        if kind == "silent":
            yield from self._at_border(before, at, "ended", "skipped")
        elif kind == "aside":
            score, source = _best(self._at_border(before, at, "silent", "ended", "skipped"))
            yield score - self._openings[at], source
        elif at in self._starts:
            word = int(self._word_of_reading[np.searchsorted(self._starts, at)])
            ended = [] if self._needs_blank[word] else ["ended"]
            yield from self._at_border(before, word, "silent", "aside", *ended, "skipped")
        else:
            if kind == "label":
                yield before.blank[at], ("blank", at)
            if kind == "blank" or self._may_follow[at]:
                yield before.label[at - 1], ("label", at - 1)

    def best_path(self, logits: Array) -> tuple[Array, Array, Array, float]:
        """Returns each frame's label's place (or -1), its score against the peak, and whether it
        is speech in an aside; and the sum of those scores, less all costs."""
        frames = logits.astype(np.float64) - logits.max(1, keepdims=True, initial=-np.inf)
        silence = any_speech = np.zeros(0)
        if len(frames):
            silence = frames[:, self._silences].max(1)
            any_speech = np.delete(frames, self._silences, 1).max(1, initial=-np.inf)
        # WILDCARD indexes the last column.
        frames = np.column_stack([frames, any_speech - self._wildcard_cost])
        free = np.maximum(silence, -self._free_cost)
        no_label, no_border = (np.full(len(x), -np.inf) for x in (self._labels, self._openings))
        history = [_Scores(no_label, no_label, np.append(0, no_border[1:]), no_border)]
        for frame, free_score in zip(frames, free, strict=True):
            history.append(self._step(history[-1], frame, free_score))

        ways = "silent", "aside", "ended", "skipped"
        best, state = _best(self._at_border(history[-1], len(self._needs_blank), *ways))
        path, taken = np.full(len(frames), -1), np.zeros(len(frames))
        is_aside = np.zeros(len(frames), bool)
        for t in reversed(range(len(frames))):
            kind, at = state
            path[t], is_aside[t] = at if kind == "label" else -1, kind == "aside"
            own_class = self._labels[at] if kind == "label" else self._silences[0]
            taken[t] = free[t] if is_aside[t] else frames[t, own_class]
            state = _best(self._sources(history[t], state))[1]
        return path, taken, is_aside & (taken > silence), best


def _best(ways: Iterator[tuple[float, State]]) -> tuple[float, State]:
    return max(ways, key=lambda way: way[0])
