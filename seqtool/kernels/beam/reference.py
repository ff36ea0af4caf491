"""The definition of the beam search: slow, and as plain as it can be.

A beam is a text, with the paths through the frames so far that spell it. Those that end in a label
are kept apart from those that end in the blank, since only the latter can repeat that label.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from seqtool.arrays import offsets_of
from seqtool.kernels.beam.contract import BORDER, Found, Frames, Search, Weights
from seqtool.kernels.beam.models import HotWords, Lexicon

_LN_10 = math.log(10)


@dataclass(frozen=True)
class _Paths:
    """The log of their sum, and the labels of a likely one with the frames in which they start."""

    log: float = -math.inf
    labels: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return self.log > -math.inf

    def __add__(self, other: "_Paths") -> "_Paths":
        likelier = other if other.log > self.log else self
        return _Paths(float(np.logaddexp(self.log, other.log)), likelier.labels, likelier.starts)

    def staying(self, log: float) -> "_Paths":
        return _Paths(self.log + log, self.labels, self.starts)

    def starting(self, label: int, frame: int, log: float) -> "_Paths":
        return _Paths(self.log + log, (*self.labels, label), (*self.starts, frame))


@dataclass
class _Beam:
    in_blank: _Paths = _Paths()
    in_label: _Paths = _Paths()

    @property
    def all(self) -> _Paths:
        return self.in_blank + self.in_label


class _Hypothesis(NamedTuple):
    score: float
    acoustic: float
    model: float
    paths: _Paths


def _spelt(pieces: Sequence[bytes], labels: Sequence[int]) -> bytes:
    return re.sub(b" +", b" ", b"".join(pieces[label] for label in labels)).lstrip(b" ")


def _characters(text: bytes) -> int:
    """In UTF-8, without the spaces."""
    return sum(byte & 0xC0 != 0x80 for byte in text.replace(b" ", b""))


def _hot_scores(hot_words: HotWords, text: bytes) -> tuple[float, float]:
    """What the text's hot phrases earn, and the greatest share of one that it has begun."""
    text, earned, promise = b" " + text, 0.0, 0.0
    for phrase, weight in hot_words.weights.items():
        whole = b" " + phrase + b" "
        earned += weight * sum(text.startswith(whole, at) for at in range(len(text)))
        for start in (whole[:length] for length in range(len(whole))):
            if text.endswith(start):
                promise = max(promise, weight * _characters(start) / _characters(whole))
    return earned, promise


class _Model:
    def __init__(self, lexicon: Lexicon, weights: Weights) -> None:
        self._lexicon, self._weights = lexicon, weights
        self._ids: dict[bytes, int] = {}
        spellings = lexicon.spellings.split(b"\0")[:-1]
        # Of words that are spelt alike, the likeliest stands for all.
        for word in sorted(range(len(spellings)), key=lambda word: -self._unigram(word)):
            if spellings[word]:
                self._ids.setdefault(spellings[word], word)
        listed = set(lexicon.listed.split(b"\0")) if lexicon.listed else set(self._ids)
        self._known = listed & set(self._ids)
        self._starts = {word[:n] for word in self._known for n in range(len(word) + 1)} | {b""}

    def _unigram(self, word: int) -> float:
        return self._lexicon.model.log10([word], False, False)

    def _words(self, text: bytes) -> Iterator[tuple[int, bool]]:
        """Each one's id, and whether it is known. The text's last word is unfinished."""
        parts = [part.split(BORDER) for part in text.split(b" ")]
        parts = [[*part, b""] for part in parts[:-1]] + parts[-1:]
        for index, part in enumerate(filter(any, parts)):
            if index and self._lexicon.space:
                yield self._lexicon.space, True
            for word in filter(None, part[:-1]):
                yield self._ids.get(word, 0), word in self._known

    def scores(self, text: bytes, is_final: bool) -> tuple[float, float]:
        """The log-probability of the finished words, and their score with the weights."""
        alpha, beta, unknown, has_borders = self._weights
        words = list(self._words(text))
        ids, unknowns = [word for word, _ in words], sum(not is_known for _, is_known in words)
        log10 = self._lexicon.model.log10(ids, has_borders, has_borders and is_final)
        return _LN_10 * log10, alpha * _LN_10 * (log10 + unknown * unknowns) + beta * len(words)

    def unfinished_cost(self, text: bytes) -> float:
        word = text.replace(BORDER, b" ").rpartition(b" ")[2]
        return 0 if word in self._starts else self._weights.unknown * max(1, _characters(word) / 6)


class _Searcher:
    def __init__(self, search: Search, frames: Frames) -> None:
        self._search, self._frames = search, frames
        self._model = _Model(search.lexicon, search.weights) if search.lexicon else None
        self._bonus = cache(self._unfinished_bonus)

    def _unfinished_bonus(self, labels: tuple[int, ...]) -> float:
        search, earned, promise = self._search, 0.0, 0.0
        if search.hot_words:
            earned, promise = _hot_scores(search.hot_words, _spelt(search.hot_pieces, labels))
        if not self._model:
            return earned + promise
        text = _spelt(search.model_pieces, labels)
        score = self._model.scores(text, is_final=False)[1]
        return score + earned + (promise or self._model.unfinished_cost(text))

    def _finished(self, paths: _Paths) -> _Hypothesis:
        search, model, score = self._search, 0.0, 0.0
        if self._model:
            text = _spelt(search.model_pieces, paths.labels) + BORDER
            model, score = self._model.scores(text, is_final=True)
        if search.hot_words:
            text = _spelt(search.hot_pieces, paths.labels).rstrip(b" ") + b" "
            score += _hot_scores(search.hot_words, text)[0]
        return _Hypothesis(paths.log + score, paths.log, model, paths)

    def _classes(self, frame: int, floor: float) -> dict[int, float]:
        logits, best = self._frames.logits[frame].astype(np.float64), self._frames.best[frame]
        logs = logits - logits[best] + self._frames.peaks[frame]
        return {c: float(log) for c, log in enumerate(logs) if log >= floor or c == best}

    def _advanced(self, beams: list[_Beam], frame: int, classes: dict[int, float]) -> list[_Beam]:
        blank, pieces = self._frames.blank, self._search.pieces
        # By text, and by the label that paths end in: the blank, if none does.
        found: dict[tuple[bytes, int], _Beam] = defaultdict(_Beam)
        for beam in beams:
            last = beam.in_label.labels[-1] if beam.in_label else blank
            repeated = beam.in_label.staying(classes.get(last, -math.inf))
            same = found[_spelt(pieces, beam.all.labels), last if repeated else blank]
            same.in_label += repeated
            same.in_blank += beam.all.staying(classes.get(blank, -math.inf))
            for label in classes.keys() - {blank}:
                before = beam.in_blank if label == last else beam.all
                if paths := before.starting(label, frame, classes[label]):
                    found[_spelt(pieces, paths.labels), label].in_label += paths
        return [beam for beam in found.values() if beam.all]

    def _rank(self, beam: _Beam) -> float:
        return beam.all.log + self._bonus(beam.all.labels)

    def _thinned(self, ranked: list[_Beam]) -> list[_Beam]:
        alike = defaultdict(list)
        for beam in ranked:
            alike[beam.all.labels[-self._frames.ending_labels :], bool(beam.in_label)].append(beam)
        return [beam for group in alike.values() for beam in group[: self._search.nbest]]

    def hypotheses(self, first: int, end: int) -> list[_Hypothesis]:
        frames, search = self._frames, self._search
        is_pruned = frames.logits[first:end].size > frames.most_unpruned
        floor, margin = (frames.class_floor, frames.margin) if is_pruned else (-math.inf, math.inf)
        beams = [_Beam(in_blank=_Paths(0.0))]
        for frame in range(first, end):
            is_due = is_pruned and (frame - first) % frames.thinning_frames == 0
            if is_due and 2 * len(beams) > search.width:
                beams = self._thinned(beams)
            beams = self._advanced(beams, frame - first, self._classes(frame, floor))
            beams = sorted(beams, key=self._rank, reverse=True)[: search.width]
            beams = [beam for beam in beams if self._rank(beam) >= self._rank(beams[0]) - margin]
        texts: dict[bytes, _Paths] = defaultdict(_Paths)
        for beam in beams:
            texts[_spelt(search.pieces, beam.all.labels).strip(b" ")] += beam.all
        finished = map(self._finished, texts.values())
        return sorted(finished, key=lambda each: -each.score)[: search.nbest]


def beam_search(search: Search, frames: Frames) -> Found:
    searcher, offsets = _Searcher(search, frames), frames.offsets.tolist()
    rows = list(map(searcher.hypotheses, offsets[:-1], offsets[1:]))
    found = [hypothesis for row in rows for hypothesis in row]
    return Found(
        offsets_of([len(row) for row in rows]),
        np.array([each[:3] for each in found], np.float64).reshape(-1, 3),
        offsets_of([len(each.paths.labels) for each in found]),
        np.array([label for each in found for label in each.paths.labels], np.int64),
        np.array([start for each in found for start in each.paths.starts], np.int64),
    )
