"""Cuts sentences into the cues of subtitles, and decides how long each is shown."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from seqtool.formats.options import CueOptions
from seqtool.formats.timed import styles
from seqtool.formats.timed.recordings import AlignedRecording, is_spoken
from seqtool.formats.timed.sentences import Sentence, one_line, sentences_of, written
from seqtool.formats.timed.single import Interval
from seqtool.text.vocabulary.punctuation import UNSPACED, is_punctuation

_WIDTH, _LINES = 42, 2
_SHORTEST, _LONGEST = 0.835, 7  # The seconds for which a cue is shown: 5/6, with room for rounding.
# A sentence is cut where the total cost is least. A cue costs _CUE, and up to _EMPTY more for its
# unused room. A cut earns _PUNCTUATION after punctuation, and _PAUSE per second of silence.
_CUE, _EMPTY, _PUNCTUATION, _PAUSE = 2.0, 2.0, 1.2, 2.0
_LONG_PAUSE = 1.5  # In seconds. It always ends a cue.
_JOINED = 4.0  # What it costs to cut "well-known" or "Mr. Hartley", which are read as one.
# A cue's lines may differ by this many more columns for each unit that their break earns.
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


def _split_into_lines(text: str, width: int) -> Iterator[str]:
    while _width(text[: width + 1]) > width:
        end = bisect_right(range(1, width + 1), width, key=lambda n: _width(text[:n]))
        space = text.rfind(" ", 1, end + 1)
        # An accent stays with its letter.
        letters = [i for i in range(1, end + 1) if unicodedata.category(text[i])[0] != "M"]
        end = space if space > 0 else max(letters, default=end)
        yield text[:end]
        text = text[end:]
    yield text


def _timed_words(sentence: Sentence) -> Iterator[_Piece]:
    if not sentence.words:
        entry = sentence.entry
        yield _Piece(one_line(entry["text"]), False, entry["start_s"], entry["end_s"])
    for word, is_spaced in sentence.spoken_words():
        yield _Piece(one_line(written(word)), is_spaced, word["start_s"], word["end_s"])


def _pieces(sentence: Sentence, width: int) -> Iterator[_Piece]:
    for word in _timed_words(sentence):
        if _width(word.text) <= width:
            yield word
            continue
        start, is_spaced = word.start, word.is_spaced
        for part in filter(None, _split_into_lines(word.text, width)):
            end = start + (word.end - word.start) * len(part) / len(word.text)
            yield _Piece(part.lstrip(), is_spaced or part[0] == " ", start, end)
            start, is_spaced = end, False


def _cut_reward(before: _Piece, after: _Piece) -> float:
    reward = _PAUSE * max(after.start - before.end, 0)
    if is_punctuation(before.text[-1]):
        reward += _PUNCTUATION
    is_compound = not after.is_spaced and not _UNSPACED.search(before.text + after.text)
    if is_compound or _TITLE.fullmatch(before.text):
        reward -= _JOINED
    return reward


class _Cue(NamedTuple):
    start: float
    end: float
    forms: list[tuple[float, str]]  # Its styled text from each time on: one, unless it highlights.
    longest: float = _LONGEST


class _Cutter:
    """Cuts words without a long pause into cues and lines. A place is the index of the piece after
    a cut."""

    def __init__(self, pieces: list[_Piece], options: CueOptions) -> None:
        self._pieces, self._options = pieces, options
        self._most_width, self._most_lines = options.width or _WIDTH, options.lines or _LINES
        self._columns = [0, *accumulate(_width(each.text) + each.is_spaced for each in pieces)]
        self._rewards = [0.0, *(_cut_reward(*pair) for pair in pairwise(pieces)), 0.0]
        self._ends = [each.end for each in pieces]

    def _width(self, start: int, end: int) -> int:
        return self._columns[end] - self._columns[start] - self._pieces[start].is_spaced

    def _reach(self, start: int, lines: int) -> int:
        """The furthest place that so many lines from `start` can reach."""
        for _ in range(min(lines, len(self._pieces) - start)):
            if start < len(self._pieces):
                limit = self._columns[start] + self._pieces[start].is_spaced + self._most_width
                start = bisect_right(self._columns, limit) - 1
        return start

    def _cue_end(self, start: int) -> int:
        in_time = bisect_right(self._ends, self._pieces[start].start + _LONGEST, start + 1)
        in_words = start + (self._options.words or len(self._pieces))
        return min(self._reach(start, self._most_lines), in_time, in_words)

    def _cuts(self) -> list[int]:
        count = len(self._pieces)
        if self._cue_end(0) == count:
            return [0, count]
        costs, cue_starts = [0.0] + [math.inf] * count, [0] * (count + 1)
        for start in range(count):
            for end in range(start + 1, self._cue_end(start) + 1):
                room = 1 - self._width(start, end) / (self._most_lines * self._most_width)
                cost = costs[start] + _CUE + _EMPTY * room**2 - self._rewards[end]
                if cost < costs[end]:
                    costs[end], cue_starts[end] = cost, start
        cuts = [count]
        while cuts[-1]:
            cuts.append(cue_starts[cuts[-1]])
        return cuts[::-1]

    def _line_breaks(self, start: int, end: int) -> list[int]:
        """Breaks the cue into the fewest lines, of about equal width."""
        later = next(n for n in range(self._most_lines) if self._reach(start, n + 1) >= end)
        if not later:
            return []

        def cost(place: int) -> float:
            uneven = abs(self._width(start, place) - self._width(place, end) / later)
            return uneven - _UNEVENNESS * self._rewards[place]

        places = range(start + 1, self._reach(start, 1) + 1)
        place = min((each for each in places if self._reach(each, later) >= end), key=cost)
        return [place, *self._line_breaks(place, end)]

    def _text(self, start: int, end: int, breaks: list[int], underlined: int | None) -> str:
        parts = []
        for at, piece in enumerate(self._pieces[start:end], start):
            text = styles.escaped(piece.text)
            parts += ["\n" if at in breaks else " " * piece.is_spaced]
            parts += [f"<u>{text}</u>" if at == underlined else text]
        return "".join(parts[1:])

    def cues(self) -> Iterator[_Cue]:
        for start, end in pairwise(self._cuts()):
            breaks, first = self._line_breaks(start, end), self._pieces[start].start
            forms = [(first, self._text(start, end, breaks, None))]
            if self._options.highlight:
                own = range(start, end)
                forms = [(self._pieces[at].start, self._text(start, end, breaks, at)) for at in own]
            yield _Cue(first, self._ends[end - 1], forms)


def _new_cues(sentence: Sentence, options: CueOptions) -> Iterator[_Cue]:
    pieces = [piece for piece in _pieces(sentence, options.width or _WIDTH) if piece.text]
    pauses = [
        at for at in range(1, len(pieces)) if pieces[at].start - pieces[at - 1].end >= _LONG_PAUSE
    ]
    for start, end in pairwise([0, *pauses, len(pieces)]) if pieces else ():
        yield from _Cutter(pieces[start:end], options).cues()


def _all_cues(recording: AlignedRecording, options: CueOptions) -> Iterator[_Cue]:
    """A sentence that came from a cue stays that cue, unless the user asks for another form."""
    given = defaultdict[str, deque[str]](deque)
    for styled in recording.cues if options == CueOptions() else ():
        given[one_line(styles.plain(styled))].append(styled)
    for sentence in sentences_of(recording):
        entry = sentence.entry
        cue = alike.popleft() if (alike := given.get(one_line(entry["text"]))) else None
        if is_spoken(entry) and cue:
            yield _Cue(entry["start_s"], entry["end_s"], [(entry["start_s"], cue)], math.inf)
        elif is_spoken(entry):
            yield from _new_cues(sentence, options)


def cues_of(recording: AlignedRecording, options: CueOptions) -> Iterator[Interval]:
    """The cues' times and styled texts. A short cue stays up longer, if there is room."""
    cues = list(_all_cues(recording, options))
    last = recording.length if recording.duration is not None else math.inf
    for cue, room in zip(cues, [*(each.start for each in cues[1:]), last], strict=False):
        end = min(max(cue.end, min(cue.start + _SHORTEST, room)), cue.start + cue.longest)
        for (start, text), (until, _) in pairwise([*cue.forms, (end, "")]):
            yield Interval(start, until, text)
