"""A text's words, each as it is written and as it is spelt."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from seqtool.text.replacements import Replacements
from seqtool.text.vocabulary import Vocabulary
from seqtool.text.writing import SILENT, UNSPACED, UNSPACED_CHARACTER, is_punctuation

_SPACED_WORD = re.compile(r"\S+")
_ANY_WORD = re.compile(rf"{SILENT}*{UNSPACED_CHARACTER.pattern}{SILENT}*|[^\s{UNSPACED}]+")
_SPACE_WITHIN_UNSPACED = re.compile(f"[{UNSPACED}] [{UNSPACED}]")
_UP_TO_LAST_SPACE = re.compile(r".*\s", re.DOTALL)


class WrittenWord(NamedTuple):
    spelt: str
    text: str  # With its punctuation. Of several that replace one written word, the first has it.
    sentence: int
    is_joined: bool  # To the word before it, as Chinese characters are.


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


def written_words(
    text: str,
    sentence_starts: Sequence[int],
    vocabulary: Vocabulary,
    replacements: Replacements | None,
    spell: Callable[[str], str],
) -> list[WrittenWord]:
    """`spell` is the vocabulary's `spelt` for one word. If it gives nothing, there is no word."""
    spoken, places = replacements.applied(text) if replacements else (text, range(len(text)))
    plain, pattern = vocabulary.without_punctuation(spoken), _word_pattern(spoken, vocabulary)
    words: list[WrittenWord] = []
    last_end = -1
    for sentence, (begin, end) in enumerate(pairwise([*sentence_starts, len(text)])):
        found: list[tuple[str, bool, int]] = []
        for match in pattern.finditer(plain, bisect_left(places, begin), bisect_left(places, end)):
            spelt, is_joined = spell(match[0]), match.start() == last_end
            if spelt and is_joined and found and all(map(is_punctuation, spelt)):
                found[-1] = found[-1][0] + spelt, *found[-1][1:]
            elif spelt:
                found.append((spelt, is_joined, places[match.start()]))
            last_end = match.end() if spelt or is_joined else -1
        starts = list(dict.fromkeys(start for _, _, start in found))
        cuts = [begin, *(_cut(text, *pair) for pair in pairwise(starts)), end]
        texts = {start: text[a:b] for start, (a, b) in zip(starts, pairwise(cuts), strict=False)}
        for spelt, is_joined, start in found:
            written = " ".join(texts.pop(start, "").split())
            words.append(WrittenWord(spelt, written, sentence, is_joined))
    return words
