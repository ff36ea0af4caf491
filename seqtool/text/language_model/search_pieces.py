"""What a vocabulary's classes mean to the beam search, and hot words in its spelling."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from seqtool.errors import DataError
from seqtool.kernels.beam.models import HotWords
from seqtool.text.vocabulary import tokens as names
from seqtool.text.vocabulary.punctuation import APOSTROPHES, UNSPACED, is_punctuation
from seqtool.text.vocabulary.replacements import Replacements
from seqtool.text.vocabulary.vocabulary import Vocabulary

# The unknown token is this one character, which no word has.
UNKNOWN = "\ufffd"
_SPACES = re.compile(r"\s+")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def set_apart(text: str, border: str, unspaced: bool, others: bool) -> str:
    """With a border around each character: of the scripts without spaces, and of the others."""
    if others:
        text = re.sub(f"[^{UNSPACED} \udc80-\udcff]", rf"{border}\g<0>{border}", text)
    if unspaced and not text.isascii():
        text = re.sub(f"[{UNSPACED}]", rf"{border}\g<0>{border}", text)
        # Where a character is split between tokens, its first byte starts it.
        text = re.sub("[\udce0-\udcf4]", rf"{border}\g<0>", text)
    return text


@dataclass(frozen=True)
class Alphabet:
    """A vocabulary's pieces of text, a class at a time. Two are equal if they spell alike."""

    pieces: tuple[str, ...]  # The blank's is empty. So is one more, for a blank that has no token.
    kind: str
    letters_i: str  # How it spells those, which depends on its language.
    vocabulary: Vocabulary = field(compare=False)

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> Self:
        pieces = []
        for index, (token, piece) in enumerate(
            zip(vocabulary.tokens, vocabulary.pieces, strict=True)
        ):
            text = piece.decode(errors="surrogateescape").replace("\0", UNKNOWN)
            if names.is_unknown(token):
                text = text.replace(text.strip(), UNKNOWN)
            pieces.append("" if index == vocabulary.blank else _SPACES.sub(" ", text))
        return cls((*pieces, ""), vocabulary.kind, vocabulary.spelt("Ii"), vocabulary)

    @cached_property
    def letters(self) -> frozenset[str]:
        return frozenset("".join(self.pieces)) - {" ", UNKNOWN}

    @cached_property
    def marks(self) -> frozenset[str]:
        """Its punctuation. If that is only apostrophes and hyphens, they are letters."""
        marks = frozenset(filter(is_punctuation, self.letters))
        return frozenset() if self.kind == "tokens" or marks <= {*APOSTROPHES, "-"} else marks

    @cached_property
    def _has_all_bytes(self) -> bool:
        return self.letters.issuperset(map(chr, range(0xDC80, 0xDCC0)))

    @cached_property
    def _tokens(self) -> frozenset[str]:
        return frozenset(piece.strip() for piece in self.pieces)

    def has_letters(self, text: str) -> bool:
        return self._has_all_bytes or self.letters.issuperset(text.replace(" ", ""))

    def can_spell(self, text: str) -> bool:
        if self.kind == "tokens":
            return self._tokens.issuperset(text.split())
        return self.has_letters(text)

    def spelt(self, spell: Callable[[str], str] = str) -> list[bytes]:
        return [as_bytes(spell(piece)) for piece in self.pieces]

    def for_hot_words(self, text: str, kept_marks: Collection[str]) -> str:
        """A mark is a word of its own if it is kept, and else a space. Where nothing says where
        words end, a hot word may start and end anywhere."""
        for mark in self.marks.intersection(text):
            text = text.replace(mark, f" {mark} " if mark in kept_marks else " ")
        return _SPACES.sub(" ", set_apart(text, " ", True, not self.vocabulary.has_spaces))


class FittedHotWords(NamedTuple):
    phrases: HotWords
    pieces: Sequence[bytes]  # Each class as phrases are found in it.
    skipped: int


def hot_words_for(
    alphabet: Alphabet,
    lines: Mapping[int, tuple[str, float]],
    replacements: Replacements | None,
    skip_unknown: bool,
) -> FittedHotWords:
    """`lines` gives phrases as people write them, with their weights, by line number."""
    vocabulary, skipped = alphabet.vocabulary, 0
    weights: dict[bytes, float] = {}
    marks: set[str] = set()
    for number, (written, weight) in lines.items():
        spoken = replacements.applied(written)[0] if replacements else written
        spelt = vocabulary.spelt(vocabulary.without_punctuation(spoken))
        if spelt and alphabet.can_spell(spelt):
            marks |= alphabet.marks.intersection(spelt)
            phrase = as_bytes(alphabet.for_hot_words(spelt, marks).strip())
            weights[phrase] = max(weight, weights.get(phrase, weight))
        elif skip_unknown:
            skipped += 1
        else:
            raise DataError(
                f"line {number}: the vocabulary cannot encode {written!r}",
                "write it as it is spoken; `unknown='skip'` leaves such lines out",
            )
    pieces = alphabet.spelt(lambda piece: alphabet.for_hot_words(piece, marks))
    return FittedHotWords(HotWords(weights), pieces, skipped)
