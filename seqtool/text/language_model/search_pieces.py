"""Gives the beam search the text of each class, and normalises hot words to match."""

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


def separate_characters(text: str, border: str, unspaced: bool, others: bool) -> str:
    """Puts `border` around each character: in scripts without spaces if `unspaced` is true, and in
    the other scripts if `others` is."""
    if others:
        text = re.sub(f"[^{UNSPACED} \udc80-\udcff]", rf"{border}\g<0>{border}", text)
    if unspaced and not text.isascii():
        text = re.sub(f"[{UNSPACED}]", rf"{border}\g<0>{border}", text)
        # Where a character is split between tokens, its first byte starts it.
        text = re.sub("[\udce0-\udcf4]", rf"{border}\g<0>", text)
    return text


@dataclass(frozen=True)
class Alphabet:
    """The piece of text for each class of a vocabulary. Equal alphabets normalise text alike."""

    pieces: tuple[str, ...]  # Empty for the blank, and for an extra last class that may be it.
    kind: str
    normalised_i: str  # The normalised form of "Ii", which depends on the language.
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
        return cls(
            (*pieces, ""), vocabulary.kind, vocabulary.normalise_characters("Ii"), vocabulary
        )

    @cached_property
    def letters(self) -> frozenset[str]:
        return frozenset("".join(self.pieces)) - {" ", UNKNOWN}

    @cached_property
    def marks(self) -> frozenset[str]:
        """The punctuation marks. If there are only apostrophes and hyphens, they are letters."""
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

    def can_encode(self, text: str) -> bool:
        if self.kind == "tokens":
            return self._tokens.issuperset(text.split())
        return self.has_letters(text)

    def piece_bytes(self, convert: Callable[[str], str] = str) -> list[bytes]:
        """Returns each piece as bytes, after applying `convert` to it."""
        return [as_bytes(convert(piece)) for piece in self.pieces]

    def for_hot_words(self, text: str, kept_marks: Collection[str]) -> str:
        """Rewrites text for matching hot words. A mark in `kept_marks` becomes a word, and any
        other a space. Where word boundaries are not marked, a hot word may start and end
        anywhere."""
        for mark in self.marks.intersection(text):
            text = text.replace(mark, f" {mark} " if mark in kept_marks else " ")
        return _SPACES.sub(
            " ", separate_characters(text, " ", True, not self.vocabulary.has_spaces)
        )


class FittedHotWords(NamedTuple):
    phrases: HotWords
    pieces: Sequence[bytes]  # The text of each class, as it is matched against the phrases.
    skipped: int


def hot_words_for(
    alphabet: Alphabet,
    lines: Mapping[int, tuple[str, float]],
    replacements: Replacements | None,
    skip_unknown: bool,
) -> FittedHotWords:
    """Normalises hot words. `lines` maps a line number to a written phrase and its weight."""
    vocabulary, skipped = alphabet.vocabulary, 0
    weights: dict[bytes, float] = {}
    marks: set[str] = set()
    for number, (written, weight) in lines.items():
        spoken = replacements.applied(written)[0] if replacements else written
        normalised = vocabulary.normalise_characters(vocabulary.without_punctuation(spoken))
        if normalised and alphabet.can_encode(normalised):
            marks |= alphabet.marks.intersection(normalised)
            phrase = as_bytes(alphabet.for_hot_words(normalised, marks).strip())
            weights[phrase] = max(weight, weights.get(phrase, weight))
        elif skip_unknown:
            skipped += 1
        else:
            raise DataError(
                f"line {number}: the vocabulary cannot encode {written!r}",
                "write it as it is spoken; `unknown='skip'` leaves such lines out",
            )
    pieces = alphabet.piece_bytes(lambda piece: alphabet.for_hot_words(piece, marks))
    return FittedHotWords(HotWords(weights), pieces, skipped)
