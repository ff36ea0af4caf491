"""Cuts sentences into subtitles of two lines at most."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from seqtool.formats.timed.recordings import is_spoken
from seqtool.formats.timed.sentences import Sentence, one_line, written
from seqtool.formats.timed.single import Interval
from seqtool.text.vocabulary.punctuation import UNSPACED, is_punctuation

LINE_WIDTH = 42
# A sentence is cut where the total cost is least. A cue costs _CUE, and up to _EMPTY more for its
# unused room. A cut earns _PUNCTUATION after punctuation, and _PAUSE per second of silence.
_CUE, _EMPTY, _PUNCTUATION, _PAUSE = 2.0, 2.0, 1.2, 2.0
_LONGEST_PAUSE = 1.5  # In seconds. A longer pause earns no more.
_JOINED = 4.0  # What it costs to cut "well-known" or "Mr. Hartley", which are read as one.
# A cue's two lines may differ by this many more columns for each unit that their break earns.
_UNEVENNESS = 12
_TITLE = re.compile(r"[A-Z][a-z]{0,2}\.")
_UNSPACED = re.compile(f"[{UNSPACED}]")


class _Piece(NamedTuple):
    """Text that is never broken: a word, or one line's worth of a very long word."""

    text: str
    is_spaced: bool  # Whether a space separates it from the previous piece.
    start: float
    end: float


def _width(text: str) -> int:
    """The display width, in which a Chinese character takes two columns."""
    if text.isascii():
        return len(text)
    return len(text) + sum(unicodedata.east_asian_width(each) in "WF" for each in text)


def _split_into_lines(text: str) -> Iterator[str]:
    while _width(text[: LINE_WIDTH + 1]) > LINE_WIDTH:
        end = bisect_right(range(1, LINE_WIDTH + 1), LINE_WIDTH, key=lambda n: _width(text[:n]))
        space = text.rfind(" ", 1, end + 1)
        # An accent stays with its letter.
        letters = [i for i in range(1, end + 1) if unicodedata.category(text[i])[0] != "M"]
        end = space if space > 0 else max(letters, default=end)
        yield text[:end]
        text = text[end:]
    yield text


def _timed_words(sentence: Sentence) -> Iterator[_Piece]:
    """A word that has no times of its own is shown from the end of the one before it."""
    start = end = sentence.entry["start_s"]
    if not sentence.words:
        yield _Piece(one_line(sentence.entry["text"]), False, start, sentence.entry["end_s"])
    for word, is_spaced in zip(sentence.words, sentence.spaces(), strict=True):
        start, end = (word["start_s"], word["end_s"]) if is_spoken(word) else (end, end)
        yield _Piece(one_line(written(word)), is_spaced, start, end)


def _pieces(sentence: Sentence) -> Iterator[_Piece]:
    for word in _timed_words(sentence):
        if _width(word.text) <= LINE_WIDTH:
            yield word
            continue
        start, is_spaced = word.start, word.is_spaced
        for part in _split_into_lines(word.text):
            end = start + (word.end - word.start) * len(part) / len(word.text)
            yield _Piece(part.lstrip(), is_spaced or part[0] == " ", start, end)
            start, is_spaced = end, False


def _cut_reward(before: _Piece, after: _Piece) -> float:
    reward = _PAUSE * min(max(after.start - before.end, 0), _LONGEST_PAUSE)
    if is_punctuation(before.text[-1]):
        reward += _PUNCTUATION
    is_compound = not after.is_spaced and not _UNSPACED.search(before.text + after.text)
    if is_compound or _TITLE.fullmatch(before.text):
        reward -= _JOINED
    return reward


class _Cutter:
    """Cuts one sentence into cues and lines. A place is the index of the piece after a cut."""

    def __init__(self, pieces: list[_Piece]) -> None:
        self._pieces = pieces
        self._columns = [0, *accumulate(_width(each.text) + each.is_spaced for each in pieces)]
        self._rewards = [0.0, *(_cut_reward(*pair) for pair in pairwise(pieces)), 0.0]

    def _width(self, start: int, end: int) -> int:
        return self._columns[end] - self._columns[start] - self._pieces[start].is_spaced

    def _line_end(self, start: int) -> int:
        """The furthest place that a line from `start` can reach."""
        if start == len(self._pieces):
            return start
        limit = self._columns[start] + self._pieces[start].is_spaced + LINE_WIDTH
        return bisect_right(self._columns, limit) - 1

    def _cue_end(self, start: int) -> int:
        return self._line_end(self._line_end(start))

    def _cuts(self) -> list[int]:
        count = len(self._pieces)
        if self._cue_end(0) == count:
            return [0, count]
        costs, cue_starts = [0.0] + [math.inf] * count, [0] * (count + 1)
        for start in range(count):
            for end in range(start + 1, self._cue_end(start) + 1):
                room = 1 - self._width(start, end) / (2 * LINE_WIDTH)
                cost = costs[start] + _CUE + _EMPTY * room**2 - self._rewards[end]
                if cost < costs[end]:
                    costs[end], cue_starts[end] = cost, start
        cuts = [count]
        while cuts[-1]:
            cuts.append(cue_starts[cuts[-1]])
        return cuts[::-1]

    def _line(self, start: int, end: int) -> str:
        return "".join(" " * each.is_spaced + each.text for each in self._pieces[start:end]).strip()

    def _lines(self, start: int, end: int) -> str:
        if self._line_end(start) >= end:
            return self._line(start, end)

        def cost(place: int) -> float:
            uneven = abs(self._width(start, place) - self._width(place, end))
            return uneven - _UNEVENNESS * self._rewards[place]

        places = range(start + 1, self._line_end(start) + 1)
        place = min((each for each in places if self._line_end(each) >= end), key=cost)
        return f"{self._line(start, place)}\n{self._line(place, end)}"

    def cues(self) -> Iterator[Interval]:
        for start, end in pairwise(self._cuts()):
            times = self._pieces[start].start, self._pieces[end - 1].end
            yield Interval(*times, self._lines(start, end))


def cues_of(sentences: list[Sentence]) -> Iterator[Interval]:
    for sentence in sentences:
        pieces = _pieces(sentence) if is_spoken(sentence.entry) else ()
        if visible := [piece for piece in pieces if piece.text]:
            yield from _Cutter(visible).cues()
