"""Replaces written forms such as "5" by what is spoken, such as "five"."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from seqtool.text.vocabulary.normalising import nfc
from seqtool.text.vocabulary.punctuation import UNSPACED

# These patterns are slow to compile, so they stay strings until they are used.
_LETTER = rf"[^\W{UNSPACED}]"
# A key neither starts nor ends within a word or a number, but a possessive may follow it.
_WITHIN = (
    rf"(?<={_LETTER}){_LETTER}|(?<=\d[.,:])\d|(?<=\d)[.,:]\d"
    rf"|(?<={_LETTER}['\u2019]){_LETTER}|(?<={_LETTER})['\u2019](?!s\b){_LETTER}"
)
_STARTS = rf"{_LETTER}+|\S"


def _folded(text: str) -> str:
    return nfc(text).lower().replace("\u2019", "'").replace("\n", " ").replace("\xa0", " ")


class Replacements:
    """Maps written forms to spoken ones. The longest key wins, and then one in the text's case.

    >>> Replacements({"5": "five", "%": "percent", "dr.": "doctor"}).applied("Dr. 5%, 55")[0]
    'doctor five percent, 55'
    """

    def __init__(self, spoken: Mapping[str, str]) -> None:
        self._exact = spoken
        self._any_case = {_folded(written): said for written, said in spoken.items()}
        lengths = defaultdict(set)
        for written in spoken:
            lengths[_folded(written[0])].add(len(written))
        self._lengths = {first: sorted(sizes, reverse=True) for first, sizes in lengths.items()}

    def _matches(self, text: str) -> Iterator[tuple[int, int, str]]:
        done = 0
        within = re.compile(_WITHIN)
        for start in (match.start() for match in re.finditer(_STARTS, text)):
            if start < done:
                continue
            for length in self._lengths.get(_folded(text[start]), ()):
                written = text[start : start + length]
                said = self._exact.get(written, self._any_case.get(_folded(written)))
                end = start + len(written)
                if said is not None and not (within.match(text, start) or within.match(text, end)):
                    yield start, end, said
                    done = end
                    break

    def applied(self, text: str) -> tuple[str, list[int]]:
        """Returns the spoken text, and each of its characters' position in the written text. All
        the characters of a replacement get the position where its key starts."""
        parts: list[str] = []
        places: list[int] = []
        done = 0
        for start, end, said in self._matches(text):
            parts.append(text[done:start])
            places += range(done, start)
            if said and places and re.match(_LETTER, (parts[-1] or parts[-2])[-1:]):
                parts.append(" ")
                places.append(start)
            parts.append(said + " " * bool(said and re.match(_LETTER, text[end : end + 1])))
            places += [start] * len(parts[-1])
            done = end
        return "".join(parts) + text[done:], [*places, *range(done, len(text))]
