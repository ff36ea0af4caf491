"""Encodes normalised text as labels, with one class for each kind of vocabulary."""

import re
from collections.abc import Callable, Collection, Mapping

from seqtool.text.vocabulary.punctuation import UNSPACED, UNSPACED_CHARACTER

# The label of a unit that is not in the vocabulary.
MISSING = -1
_CHARACTER_OR_WORD = f"{UNSPACED_CHARACTER.pattern}|[^{UNSPACED} ]+"  # Slow to compile.


def _named(character: str) -> str:
    return f"the character {character!r} (U+{ord(character):04X})"


class Units:
    """An encoder of normalised text. `ids` maps each ordinary token to its class."""

    def __init__(self, ids: Mapping[str, int], delimiter: int | None) -> None:
        self._ids, self._delimiter = ids, delimiter

    def split(self, text: str) -> list[str]:
        """Splits the text into units: tokens, and any parts that the vocabulary lacks."""
        raise NotImplementedError

    def labels(self, text: str) -> list[int]:
        ids = self._ids
        return [ids.get(unit, MISSING) for unit in self.split(text)]

    def missing(self, text: str) -> list[str]:
        return [unit for unit in self.split(text) if unit not in self._ids]

    def without_missing(self, word: str) -> str:
        return "".join(unit for unit in self.split(word) if unit in self._ids)

    def cause(self, unit: str) -> str:
        return f"{_named(unit) if len(unit) == 1 else repr(unit)} is not in the vocabulary"


class Characters(Units):
    """Encodes character by character. Where tokens have several code points, the longest wins."""

    def __init__(self, ids: Mapping[str, int], delimiter: int | None) -> None:
        super().__init__(ids if delimiter is None else {**ids, " ": delimiter}, delimiter)
        long = sorted((token for token in ids if len(token) > 1), key=len, reverse=True)
        self._long_starts = {token[0] for token in long}
        self._unit = re.compile("|".join([*map(re.escape, long), "."]))

    def split(self, text: str) -> list[str]:
        units = list(text) if self._long_starts.isdisjoint(text) else self._unit.findall(text)
        return [unit for unit in units if unit != " "] if self._delimiter is None else units


class Tokens(Units):
    """Each word is one token, as phones are written."""

    def split(self, text: str) -> list[str]:
        return text.split()

    def cause(self, unit: str) -> str:
        return f"{unit!r} is not a token of the vocabulary, whose tokens are taken for phones"


class Subwords(Units):
    """Encodes with a tokenizer. `letters` is the tokens' alphabet, or None if any byte will do."""

    def __init__(
        self,
        ids: Mapping[str, int],
        split: Callable[[str], list[str]],
        letters: Collection[str] | None,
    ) -> None:
        super().__init__(ids, None)
        self._split, self._letters = split, letters

    def split(self, text: str) -> list[str]:
        return self._split(text)

    def _is_letter(self, character: str) -> bool:
        return self._letters is None or character in self._letters or character == " "

    def missing(self, text: str) -> list[str]:
        return [c for c in text if not self._is_letter(c)] or super().missing(text)

    def without_missing(self, word: str) -> str:
        word = "".join(filter(self._is_letter, word))
        return "" if self.missing(word) else word


class Mixed(Units):
    """Encodes Chinese by character, and the rest as subwords. Without the tokenizer, a word can be
    encoded only if it is a single token."""

    def __init__(self, ids: Mapping[str, int], split: Callable[[str], list[str]] | None) -> None:
        super().__init__(ids, None)
        self._split = split

    def _split_word(self, word: str) -> list[str]:
        if UNSPACED_CHARACTER.match(word):
            return [word]
        if self._split:
            return self._split(word)
        return [f"▁{word}" if f"▁{word}" in self._ids else word]

    def split(self, text: str) -> list[str]:
        words = re.findall(_CHARACTER_OR_WORD, text)
        return [unit for word in words for unit in self._split_word(word)]

    def without_missing(self, word: str) -> str:
        return "".join(
            part for part in re.findall(_CHARACTER_OR_WORD, word) if not self.missing(part)
        )

    def cause(self, unit: str) -> str:
        if self._split or not unit.isalpha() or len(unit) == 1:
            return super().cause(unit)
        return (
            f"{unit!r} takes several subwords, which only the model's SentencePiece .model file "
            "can choose, from one folder with the vocabulary"
        )
