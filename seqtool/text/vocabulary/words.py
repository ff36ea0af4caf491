"""A text's words, each as it is written and as it is spelt."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from seqtool.text.vocabulary.punctuation import SILENT, UNSPACED, UNSPACED_CHARACTER, is_punctuation
from seqtool.text.vocabulary.replacements import Replacements
from seqtool.text.vocabulary.vocabulary import Vocabulary

_SPACED_WORD = re.compile(r"\S+")
_ANY_WORD = re.compile(rf"{SILENT}*{UNSPACED_CHARACTER.pattern}{SILENT}*|[^\s{UNSPACED}]+")
_SPACE_WITHIN_UNSPACED = re.compile(f"[{UNSPACED}] [{UNSPACED}]")
_LONE_MARK = re.compile(r"(?<!\S)(?:[^\w\s]|_)+(?!\S)")
_UP_TO_LAST_SPACE = re.compile(r".*\s", re.DOTALL)


class WrittenSentence(NamedTuple):
    """Each list has an entry for each word."""

    text: str
    spelt: list[str]
    # With its punctuation. Of several words that replace one, the first has it.
    written: list[str]
    is_joined: list[bool]  # To the word before it, as Chinese characters are.


def _word_pattern(text: str, vocabulary: Vocabulary) -> re.Pattern[str]:
    """Chinese that has been cut into words keeps them. A space now and then is no such cutting."""
    if text.isascii() or vocabulary.kind == "tokens":
        return _SPACED_WORD
    spaces = len(_SPACE_WITHIN_UNSPACED.findall(text))
    return _SPACED_WORD if spaces > len(UNSPACED_CHARACTER.findall(text)) / 6 else _ANY_WORD


def _cut(text: str, earliest: int, start: int) -> int:
    """Where the punctuation of the word at `start` begins, after the word at `earliest`."""
    if text[start - 1 : start].isspace():
        return start
    if spaced := _UP_TO_LAST_SPACE.match(text, earliest, start):
        return spaced.end()
    while start > earliest and unicodedata.category(text[start - 1]) in ("Ps", "Pi"):
        start -= 1
    return start


class Writing:
    """`spell` is the vocabulary's `spelt` for one word. If it gives nothing, there is no word."""

    def __init__(
        self,
        text: str,
        vocabulary: Vocabulary,
        replacements: Replacements | None,
        spell: Callable[[str], str],
    ) -> None:
        spoken, places = replacements.applied(text) if replacements else (text, range(len(text)))
        self._text, self._places, self._spell = text, places, spell
        self._plain = vocabulary.without_punctuation(spoken)
        self._pattern = _word_pattern(spoken, vocabulary)
        self._is_spaced = spoken == text and self._pattern is _SPACED_WORD
        self._last_end = -1  # Of the word before, if another could be joined to it.

    def sentences(self, starts: Sequence[int]) -> Iterator[WrittenSentence]:
        """One without a word is left out."""
        for begin, end in pairwise([*starts, len(self._text)]):
            sentence = self._word_for_word(begin, end) or self._sentence(begin, end)
            if sentence.spelt:
                yield sentence

    def _word_for_word(self, begin: int, end: int) -> WrittenSentence | None:
        """Most sentences have a word for all that stands between two spaces, and none besides."""
        text = self._text
        starts_apart = begin == 0 or text[begin - 1].isspace()
        ends_apart = end == len(text) or text[end - 1].isspace()
        if not (self._is_spaced and starts_apart and ends_apart):
            return None
        written, plain = text[begin:end].split(), self._plain[begin:end].split()
        if len(written) != len(plain) or _LONE_MARK.search(text, begin, end):
            return None
        spelt = list(map(self._spell, plain))
        if not all(spelt):
            return None
        return WrittenSentence(" ".join(written), spelt, written, [False] * len(spelt))

    def _sentence(self, begin: int, end: int) -> WrittenSentence:
        text, places = self._text, self._places
        sentence = WrittenSentence(" ".join(text[begin:end].split()), [], [], [])
        starts: list[int] = []
        within = bisect_left(places, begin), bisect_left(places, end)
        for match in self._pattern.finditer(self._plain, *within):
            spelt, is_joined = self._spell(match[0]), match.start() == self._last_end
            if spelt and is_joined and starts and all(map(is_punctuation, spelt)):
                sentence.spelt[-1] += spelt
            elif spelt:
                sentence.spelt.append(spelt)
                sentence.is_joined.append(is_joined)
                starts.append(places[match.start()])
            self._last_end = match.end() if spelt or is_joined else -1
        distinct = list(dict.fromkeys(starts))
        cuts = pairwise([begin, *(_cut(text, *pair) for pair in pairwise(distinct)), end])
        texts = {start: text[a:b] for start, (a, b) in zip(distinct, cuts, strict=False)}
        sentence.written.extend(" ".join(texts.pop(start, "").split()) for start in starts)
        return sentence
