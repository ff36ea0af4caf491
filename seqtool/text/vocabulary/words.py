"""Splits a text into words, keeping both the written and the normalised form of each."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from seqtool.text.vocabulary.punctuation import SILENT, UNSPACED, UNSPACED_CHARACTER, is_punctuation
from seqtool.text.vocabulary.replacements import Replacements
from seqtool.text.vocabulary.vocabulary import Vocabulary

_SPACED_WORD = re.compile(r"\S+")
_ANY_WORD = re.compile(rf"{SILENT}*{UNSPACED_CHARACTER.pattern}{SILENT}*|[^\s{UNSPACED}]+")
_SPACE_WITHIN_UNSPACED = re.compile(f"[{UNSPACED}] [{UNSPACED}]")
_LONE_MARK = re.compile(r"(?<!\S)(?:[^\w\s]|_)+(?!\S)")
_NEW_SPEAKER = re.compile(r"(?:(?<=\n)[-\u2013\u2014]|(?<=\s)>>+)[^\w\n]*$")
# The captions' mark for a new speaker, and a dropped sign that would join two numbers, as in 5*3.
_BETWEEN_WORDS = re.compile(rf"(?<!\S)>>+|(?<=\d){SILENT}(?=\d)")
_UP_TO_LAST_SPACE = re.compile(r".*\s", re.DOTALL)


class WrittenWords(NamedTuple):
    """The words of some text. Each list has one entry per word."""

    normalised: list[str]
    # The original word with its punctuation. If several words replace it, only the first gets it.
    written: list[str]
    is_joined: list[bool]  # No space separates it from the previous word, as in Chinese.


def _word_pattern(text: str, vocabulary: Vocabulary) -> re.Pattern[str]:
    """Chooses how to find words. Each Chinese character is a word, unless the text has enough
    spaces to show that it is already segmented."""
    if text.isascii() or vocabulary.kind == "tokens":
        return _SPACED_WORD
    spaces = len(_SPACE_WITHIN_UNSPACED.findall(text))
    return _SPACED_WORD if spaces > len(UNSPACED_CHARACTER.findall(text)) / 6 else _ANY_WORD


def _written_start(text: str, earliest: int, start: int) -> int:
    """Returns where the word at `start` begins with its punctuation. `earliest` is the start of the
    previous word."""
    if mark := _NEW_SPEAKER.search(text, earliest, start):
        return mark.start()
    if text[start - 1 : start].isspace():
        return start
    if spaced := _UP_TO_LAST_SPACE.match(text, earliest, start):
        return spaced.end()
    while start > earliest and unicodedata.category(text[start - 1]) in ("Ps", "Pi"):
        start -= 1
    return start


class WordSplitter:
    """Splits one text into words. `normalise` normalises one word; if its result is
    empty, that is not counted as a word."""

    def __init__(
        self,
        text: str,
        vocabulary: Vocabulary,
        replacements: Replacements | None,
        normalise: Callable[[str], str],
    ) -> None:
        spoken, places = replacements.applied(text) if replacements else (text, range(len(text)))
        self._text, self._places, self._normalise = text, places, normalise
        self._plain = vocabulary.without_punctuation(spoken)
        if vocabulary.kind != "tokens" and vocabulary.units.missing("1"):
            self._plain = _BETWEEN_WORDS.sub(lambda mark: " " * len(mark[0]), self._plain)
        self._pattern = _word_pattern(spoken, vocabulary)
        self._is_spaced = spoken == text and self._pattern is _SPACED_WORD
        self._last_end = -1  # Where the previous word ends, if another could be joined to it.

    def words(self, begin: int, end: int) -> WrittenWords:
        """The words of that part of the text. The parts must be asked for in their order."""
        return self._spaced_words(begin, end) or self._any_words(begin, end)

    def _spaced_words(self, begin: int, end: int) -> WrittenWords | None:
        """The fast path, if the words are exactly the space-separated parts. Otherwise None."""
        text = self._text
        starts_apart = begin == 0 or text[begin - 1].isspace()
        ends_apart = end == len(text) or text[end - 1].isspace()
        if not (self._is_spaced and starts_apart and ends_apart):
            return None
        written, plain = text[begin:end].split(), self._plain[begin:end].split()
        if len(written) != len(plain) or _LONE_MARK.search(text, begin, end):
            return None
        normalised = list(map(self._normalise, plain))
        if not all(normalised):
            return None
        return WrittenWords(normalised, written, [False] * len(normalised))

    def _any_words(self, begin: int, end: int) -> WrittenWords:
        text, places = self._text, self._places
        found = WrittenWords([], [], [])
        starts: list[int] = []
        within = bisect_left(places, begin), bisect_left(places, end)
        for match in self._pattern.finditer(self._plain, *within):
            normalised, is_joined = self._normalise(match[0]), match.start() == self._last_end
            if normalised and is_joined and starts and all(map(is_punctuation, normalised)):
                found.normalised[-1] += normalised
            elif normalised:
                found.normalised.append(normalised)
                found.is_joined.append(is_joined)
                starts.append(places[match.start()])
            self._last_end = match.end() if normalised or is_joined else -1
        distinct = list(dict.fromkeys(starts))
        cuts = pairwise([begin, *(_written_start(text, *pair) for pair in pairwise(distinct)), end])
        texts = {start: text[a:b] for start, (a, b) in zip(distinct, cuts, strict=False)}
        found.written.extend(" ".join(texts.pop(start, "").split()) for start in starts)
        return found
