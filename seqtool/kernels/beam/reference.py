"""The definition of the beam search: slow, and as plain as it can be.

A beam is a text, with the paths through the frames so far that yield it. Paths that end in a label
are kept apart from those that end in the blank, since only the latter can repeat that label.

A hot phrase that a beam has begun may never be finished. So its "promise", the share of its weight
reached so far, is no part of the beam's rank, and can only win the beam one of some extra places.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from seqtool.arrays import offsets_of
from seqtool.kernels.beam.contract import BORDER, MARK, Found, Search, SearchFrames, Weights
from seqtool.kernels.beam.models import HotWords, Lexicon

_LN_10 = math.log(10)
_WHOLE_COST_LENGTH = 12  # An unknown word of so many characters has the whole cost of one.
_MOST_SPARED = 8  # Taken off that cost for the start of a known word. It is within the margin.
_FIRST_MARKS = re.compile(b"^(?:%b.)+" % MARK)


@dataclass(frozen=True)
class _Paths:
    """Some paths: their total log-probability, and one likely path's labels and start frames."""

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


class _Bonus(NamedTuple):
    settled: float  # Earned by finished words and phrases.
    cost: float  # The unfinished word's cost, as a score of at most 0.
    promise: float


class _Hypothesis(NamedTuple):
    score: float
    acoustic: float
    model: float
    paths: _Paths


def _text_of(pieces: Sequence[bytes], labels: Sequence[int]) -> bytes:
    return re.sub(b" +", b" ", b"".join(pieces[label] for label in labels)).lstrip(b" ")


def _character_count(text: bytes) -> int:
    """Counts the characters of UTF-8 text, without the spaces."""
    return sum(byte & 0xC0 != 0x80 for byte in text.replace(b" ", b""))


def _hot_scores(hot_words: HotWords, text: bytes) -> tuple[float, float]:
    """What the text's hot phrases earn, and the greatest share of one that it has begun."""
    text, earned, promise = b" " + text, 0.0, 0.0
    for phrase, weight in hot_words.weights.items():
        whole = b" " + phrase + b" "
        earned += weight * sum(text.startswith(whole, at) for at in range(len(text)))
        for start in (whole[:length] for length in range(len(whole))):
            if text.endswith(start):
                promise = max(promise, weight * _character_count(start) / _character_count(whole))
    return earned, promise


class _Model:
    def __init__(self, lexicon: Lexicon, weights: Weights) -> None:
        self._lexicon, self._weights = lexicon, weights
        self._ids: dict[bytes, list[int]] = {}
        for word, spelling in enumerate(lexicon.spellings.split(b"\0")):
            if spelling:
                self._ids.setdefault(spelling, []).append(word)
        listed = set(lexicon.listed.split(b"\0")) if lexicon.listed else set(self._ids)
        self._known = listed & set(self._ids)
        self._starts = {word[:n] for word in self._known for n in range(len(word) + 1)} | {b""}
        log10 = max(lexicon.model.log10([0], False, False), -10) + weights.unknown
        self._whole_unknown = weights.alpha * _LN_10 * log10 + weights.beta

    def _known_reading(self, word: bytes) -> bytes | None:
        """The known word that is left after dropping optional punctuation, or None. It keeps as
        many trailing marks as possible, and then the leading marks if possible."""
        bare = _FIRST_MARKS.sub(b"", word)
        for reading in (word.replace(MARK, b""), bare.replace(MARK, b"")):
            if reading in self._known:
                return reading
        return self._known_reading(word[:-2]) if word[-2:-1] == MARK else None

    def _words(self, text: bytes) -> Iterator[tuple[list[int], int]]:
        """Yields each finished word's possible ids, and its length if it is unknown, or else 0.
        The text's last word is unfinished unless a space or a BORDER follows it."""
        *whole, last = text.split(b" ")
        parts = [re.findall(b"([^\t]+)(\t|\\Z)", part) for part in whole]
        parts.append(re.findall(b"([^\t]+)(\t)", last))
        has_text = [bool(part.strip(BORDER)) for part in (*whole, last)]
        for index, part in enumerate(compress(parts, has_text)):
            if index and self._lexicon.space:
                yield [self._lexicon.space], 0
            for word, border in part:
                if known := self._known_reading(word):
                    yield self._ids[known], 0
                elif _FIRST_MARKS.sub(b"", word):
                    spelling = word.replace(MARK, b"")
                    # A word that a BORDER ends, such as a Chinese character, cannot be joined to
                    # the next word, so it bears at least the whole cost.
                    least = _WHOLE_COST_LENGTH if border else 1
                    yield self._ids.get(spelling, [0]), max(least, _character_count(spelling))

    def _unknown_gain(self, length: int) -> float:
        """An unknown word costs per character. A cost per word would reward joining two words."""
        return self._whole_unknown * (length / _WHOLE_COST_LENGTH if self._whole_unknown < 0 else 1)

    def scores(self, text: bytes, is_final: bool) -> tuple[float, float]:
        """The log-probability of the finished words, and their score with the weights."""
        alpha, beta, _, has_borders = self._weights
        model, ids, log10, score = self._lexicon.model, list[int](), 0.0, 0.0
        for alike, length in self._words(text):
            logs = [model.log10([*ids, word], has_borders, False) for word in alike]
            ids.append(alike[logs.index(max(logs))])
            known_gain = alpha * _LN_10 * (max(logs) - log10) + beta
            score += self._unknown_gain(length) if length else known_gain
            log10 = max(logs)
        whole = model.log10(ids, has_borders, has_borders and is_final)
        return _LN_10 * whole, score + alpha * _LN_10 * (whole - log10)

    def unfinished_cost(self, text: bytes) -> float:
        word = text.replace(BORDER, b" ").rpartition(b" ")[2]
        whole, bare = (each.replace(MARK, b"") for each in (word, _FIRST_MARKS.sub(b"", word)))
        cost = min(self._whole_unknown, 0) * _character_count(whole) / _WHOLE_COST_LENGTH
        if whole in self._starts or bare in self._starts or self._known_reading(word):
            return min(cost + _MOST_SPARED, 0)
        return cost


class _Searcher:
    def __init__(self, search: Search, frames: SearchFrames) -> None:
        self._search, self._frames = search, frames
        self._model = _Model(search.lexicon, search.weights) if search.lexicon else None
        self._bonus = cache(self._unfinished_bonus)

    def _unfinished_bonus(self, labels: tuple[int, ...]) -> _Bonus:
        search, earned, promise = self._search, 0.0, 0.0
        if search.hot_words:
            earned, promise = _hot_scores(search.hot_words, _text_of(search.hot_pieces, labels))
        if not self._model:
            return _Bonus(earned, 0, promise)
        text = _text_of(search.model_pieces, labels)
        score = self._model.scores(text, is_final=False)[1]
        return _Bonus(score + earned, self._model.unfinished_cost(text), promise)

    def _finished(self, paths: _Paths) -> _Hypothesis:
        search, model, score = self._search, 0.0, 0.0
        if self._model:
            text = _text_of(search.model_pieces, paths.labels) + b" "
            model, score = self._model.scores(text, is_final=True)
        if search.hot_words:
            text = _text_of(search.hot_pieces, paths.labels).rstrip(b" ") + b" "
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
            same = found[_text_of(pieces, beam.all.labels), last if repeated else blank]
            same.in_label += repeated
            same.in_blank += beam.all.staying(classes.get(blank, -math.inf))
            for label in classes.keys() - {blank}:
                before = beam.in_blank if label == last else beam.all
                if paths := before.starting(label, frame, classes[label]):
                    found[_text_of(pieces, paths.labels), label].in_label += paths
        return [beam for beam in found.values() if beam.all]

    def _rank(self, beam: _Beam) -> float:
        settled, cost, _ = self._bonus(beam.all.labels)
        return beam.all.log + settled + cost

    def _promise(self, beam: _Beam) -> float:
        return self._bonus(beam.all.labels).promise

    def _hope(self, beam: _Beam) -> float:
        """The beam's rank with its promise, and without the cost of its unfinished word."""
        settled, _, promise = self._bonus(beam.all.labels)
        return beam.all.log + settled + promise

    def _best(self, beams: list[_Beam], margin: float) -> list[_Beam]:
        ranked, width = sorted(beams, key=self._rank, reverse=True), self._search.width
        least = self._rank(ranked[0]) - margin
        best = [beam for beam in ranked[:width] if self._rank(beam) >= least]
        hopefuls = [b for b in ranked[len(best) :] if self._promise(b) and self._hope(b) >= least]
        return best + sorted(hopefuls, key=self._hope, reverse=True)[: math.ceil(width / 4)]

    def _thinned(self, beams: list[_Beam]) -> list[_Beam]:
        alike = defaultdict(list)
        for beam in sorted(beams, key=self._rank, reverse=True):
            ending = beam.all.labels[-self._frames.ending_labels :]
            alike[ending, bool(beam.in_label), self._promise(beam)].append(beam)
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
            beams = self._best(beams, margin)
        texts: dict[bytes, _Paths] = defaultdict(_Paths)
        for beam in beams:
            texts[_text_of(search.pieces, beam.all.labels).strip(b" ")] += beam.all
        finished = map(self._finished, texts.values())
        return sorted(finished, key=lambda each: -each.score)[: search.nbest]


def beam_search(search: Search, frames: SearchFrames) -> Found:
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
