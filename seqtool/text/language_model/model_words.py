"""Fits a language model's words to a vocabulary: their letter case, and where they end.

The words are one text throughout, with a NUL after each. <unk> is first, so each other word also
has a NUL before it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

from seqtool.errors import DataError, quoted_list
from seqtool.kernels.beam.contract import BORDER, MARK
from seqtool.kernels.beam.models import Lexicon, NgramModel
from seqtool.text.language_model.search_pieces import Alphabet, as_bytes, set_apart
from seqtool.text.vocabulary.encoding import Speller, nfc
from seqtool.text.vocabulary.punctuation import APOSTROPHES, UNSPACED

_UNKNOWN_WORD = "\1"
_UNSPELT_WORD = re.compile(f"\0[^\0{_UNKNOWN_WORD}]*+{_UNKNOWN_WORD}[^\0]*+")
_SPECIAL_WORD = re.compile(r"\0(?:<[^\0]+>|\[[^\0]+\])(?=\0)")
# What models of characters call the space, in order of precedence.
_SPACE_WORDS = ("<space>", "<SPACE>", "<sp>", "\u2581", "|", "_")
# A model's words are characters if this share of them is.
_CHARACTER_SHARE = 0.9
# They are of one case unless this share of them has both, as Paris has. NASA says nothing.
_MIXED_SHARE = 0.05
# A few words of a large model may be junk in another encoding.
_JUNK_SHARE = 0.01


class FittedModel(NamedTuple):
    lexicon: Lexicon
    pieces: Sequence[bytes]  # Each class as the model reads it.


def _count(words: str) -> int:
    """Of the places that are not empty."""
    return words.count("\0") - 1 - len(re.findall("\0(?=\0)", words))


def _count_characters(words: str) -> int:
    return len(re.findall("\0[^\0](?=\0)", words))


def _ordinary(words: str) -> str:
    """With the places of <unk>, <s>, [noise] and the like left empty."""
    return _SPECIAL_WORD.sub("\0", nfc(words).removeprefix("<unk>"))


def _in_the_case_of(words: str, alphabet: Alphabet) -> Alphabet:
    """An alphabet of both cases is taken to the words' case, if they have just one."""
    # Letters such as ß have no single partner, and say nothing of it.
    paired = [c for c in alphabet.letters if len(c.swapcase()) == 1 and c.swapcase() != c]
    if len({letter.isupper() for letter in paired}) < 2:
        return alphabet
    cases = Counter(
        (word != word.lower(), word != word.upper())
        for word in map(itemgetter(0), re.finditer("[^\0]+", words))
    )
    upper, lower, mixed = cases[True, False], cases[False, True], cases[True, True]
    if mixed > _MIXED_SHARE * (upper + lower + mixed):
        return alphabet
    fold = str.upper if upper > lower else str.lower
    return replace(alphabet, pieces=tuple(map(fold, alphabet.pieces)))


class _Letters(dict[int, str]):
    """A table for `str.translate` that fills itself: a model's characters in an alphabet's."""

    def __init__(self, alphabet: Alphabet, words: str) -> None:
        # Turkish pairs its letters i in its own way, and a model of it shows that.
        language = "tr" if "\u0131" in words or "\u0130" in words else "en"
        self._alphabet, self._speller = alphabet, Speller(alphabet.letters, language)
        self[0] = "\0"

    def __missing__(self, code: int) -> str:
        spelt = self._speller.spell(chr(code))
        # Spelling drops punctuation, but a model's "A." is not its "A".
        self[code] = spelt if spelt and self._alphabet.has_letters(spelt) else _UNKNOWN_WORD
        return self[code]

    def spelt(self, words: str) -> str:
        """With the places of the words that cannot be encoded left empty."""
        spelt = words.translate(self)
        if _UNKNOWN_WORD in spelt:
            spelt = _UNSPELT_WORD.sub("\0", spelt)
        if "\u03a3" in words and "\u03c2" in self._alphabet.letters:
            spelt = spelt.replace("\u03c3\0", "\u03c2\0")  # A Greek word's last s is another.
        if self._alphabet.kind == "tokens":
            return "\0".join(w * self._alphabet.can_spell(w) for w in spelt.split("\0"))
        return spelt


def _refuse_other_encoding(words: str) -> None:
    junk = [] if words.isascii() else re.findall("\0([^\0\udc80-\udcff]*+[^\0]++)", words)
    if junk and len(junk) > _JUNK_SHARE * _count(words):
        example = as_bytes(junk[0][:40]).decode(errors="replace")
        raise DataError(
            f"its words, such as {example!r}, are not text in UTF-8",
            "convert its ARPA text to that encoding, as iconv does",
        )


def _refuse_subwords(words: str, alphabet: Alphabet) -> None:
    """Beams with one text are merged, whichever subwords spelt it, so those cannot be scored."""
    vocabulary, count = alphabet.vocabulary, _count(words)
    if alphabet.kind not in ("subwords", "mixed") or count > 2 * len(vocabulary.tokens):
        return
    pieces = dict(zip(vocabulary.tokens, alphabet.pieces, strict=False))
    shared = [word for word in words.split("\0") if word and word in pieces]
    marked = [token for token in shared if pieces[token].strip() not in ("", token)]
    if marked and 2 * len(shared) > count:
        raise DataError(
            f"its words are the vocabulary's subwords, such as {quoted_list(marked[:3])}, and the "
            "search scores only whole words",
            "give a model that was built from the text before it was split into subwords",
        )


def _refuse_unspelt(words: str, spelt: str) -> None:
    count, known = _count(words), _count(spelt)
    if not count:
        raise DataError("it has no words")
    if 2 * known < count:
        pairs = zip(words.split("\0"), spelt.split("\0"), strict=True)
        examples = [word for word, spelling in pairs if word and not spelling][:3]
        raise DataError(
            f"the vocabulary cannot encode {count - known:,} of its {count:,} words, such as "
            + quoted_list(examples),
            "give a model of text that is written as this recogniser writes it",
        )


def _are_characters(spelt: str, alphabet: Alphabet, is_spaced: bool) -> tuple[bool, bool]:
    """Whether the words are characters: in the scripts without spaces, and in the others."""
    if alphabet.kind == "tokens":
        return False, False
    # Without those that start in such a script.
    spaced = spelt if spelt.isascii() else re.sub(f"\0[{UNSPACED}][^\0]*+", "", spelt)
    others, other_characters = _count(spaced), _count_characters(spaced)
    unspaced = unspaced_characters = 0
    if len(spaced) < len(spelt):
        unspaced = _count(spelt) - others
        unspaced_characters = _count_characters(spelt) - other_characters
    by_unspaced = unspaced_characters >= _CHARACTER_SHARE * unspaced
    by_others = other_characters >= _CHARACTER_SHARE * others
    marks_words = alphabet.vocabulary.has_spaces and alphabet.kind != "mixed"
    if not (by_unspaced or (marks_words and is_spaced)) and unspaced > others:
        cause, remedy = "the vocabulary does not say where words end", ""
        if marks_words:
            cause = "recognisers of that script seldom say where words end"
            remedy = ", or `spaced=True` if this one writes a space between all words"
        raise DataError(
            f"its words are of several characters, and {cause}",
            f"give a model whose words are single characters{remedy}",
        )
    return by_unspaced and unspaced > 0, by_others and (others > 0 or by_unspaced)


def _space_word(words: str, alphabet: Alphabet) -> int:
    """Its id, or 0."""
    for name in _SPACE_WORDS:
        if (at := words.find(f"\0{name}\0")) >= 0 and name not in alphabet.letters:
            return words.count("\0", 0, at + 1)
    return 0


def _mark_for_model(mark: str, spelt: str, by_characters: bool) -> str:
    """What stands for a punctuation mark in the model's pieces."""
    border, alone = BORDER.decode(), spelt.count(f"\0{mark}\0")
    if not by_characters and (mark in APOSTROPHES or spelt.count(mark) > alone):
        escaped = b"".join(MARK + bytes([byte]) for byte in mark.encode())
        return escaped.decode(errors="surrogateescape")
    return border + mark + border if alone else border


def _spelling(
    model: NgramModel, alphabet: Alphabet, listed: str, is_spaced: bool
) -> tuple[bytes, bytes, int, list[bytes]]:
    """A function of its own, so that its copies of the words are gone before the tree is built."""
    words = _ordinary(model.words)
    _refuse_other_encoding(words)
    _refuse_subwords(words, alphabet)
    alphabet = _in_the_case_of(words, alphabet)
    letters = _Letters(alphabet, words)
    spelt = letters.spelt(words)
    _refuse_unspelt(words, spelt)
    unspaced, others = _are_characters(spelt, alphabet, is_spaced)
    space = _space_word(model.words, alphabet) if others else 0
    known = letters.spelt(_ordinary(re.sub(r"\s+", "\0", f" {listed} "))) if listed.strip() else ""
    marks = {ord(mark): _mark_for_model(mark, spelt, others) for mark in alphabet.marks}
    pieces = alphabet.spelt(
        lambda piece: set_apart(piece, BORDER.decode(), unspaced, others).translate(marks)
    )
    return as_bytes(spelt), as_bytes(known), space, pieces


def fitted_model(
    model: NgramModel, alphabet: Alphabet, listed: str, is_spaced: bool = False
) -> FittedModel:
    """`listed` has the words that count as known, between white space, or none for all.
    `is_spaced` says that the recogniser writes spaces even in a script that has none."""
    spellings, known, space, pieces = _spelling(model, alphabet, listed, is_spaced)
    return FittedModel(Lexicon(model, spellings, known, space), pieces)
