"""Fits a language model's words to a vocabulary: their letter case, and where they end.

Throughout, `words` is one string with a NUL after each word. <unk> is first, so every other word
also has a NUL before it. A word is removed by emptying its slot, so that the others keep their ids.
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
from seqtool.text.language_model.search_pieces import Alphabet, as_bytes, separate_characters
from seqtool.text.vocabulary.normalising import CharacterNormaliser, nfc
from seqtool.text.vocabulary.punctuation import APOSTROPHES, UNSPACED

_UNKNOWN_CHARACTER = "\1"
_UNKNOWN_WORD = re.compile(f"\0[^\0{_UNKNOWN_CHARACTER}]*+{_UNKNOWN_CHARACTER}[^\0]*+")
_SPECIAL_WORD = re.compile(r"\0(?:<[^\0]+>|\[[^\0]+\])(?=\0)")
# What character-level models call the space, in order of precedence.
_SPACE_WORDS = ("<space>", "<SPACE>", "<sp>", "\u2581", "|", "_")
# A model is character-level if at least this share of its words are single characters.
_CHARACTER_SHARE = 0.9
# A model has one case unless more than this share of its words mix cases ("Paris", not "NASA").
_MIXED_SHARE = 0.05
# A few words of a large model may be junk in another encoding.
_JUNK_SHARE = 0.01


class FittedModel(NamedTuple):
    lexicon: Lexicon
    pieces: Sequence[bytes]  # The text of each class, as the language model reads it.


def _count(words: str) -> int:
    """Counts the words, leaving out empty slots."""
    return words.count("\0") - 1 - len(re.findall("\0(?=\0)", words))


def _count_characters(words: str) -> int:
    return len(re.findall("\0[^\0](?=\0)", words))


def _without_special_words(words: str) -> str:
    """Empties the slots of <unk>, <s>, [noise] and the like."""
    return _SPECIAL_WORD.sub("\0", nfc(words).removeprefix("<unk>"))


def _match_case(words: str, alphabet: Alphabet) -> Alphabet:
    """Converts an alphabet that has both cases to the words' case, if the words have only one."""
    # Letters such as ß have no single partner, and say nothing of the case.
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
    """A self-filling `str.translate` table that normalises a model's characters to an alphabet."""

    def __init__(self, alphabet: Alphabet, words: str) -> None:
        # Turkish changes the case of i differently. Its two special letters identify it.
        language = "tr" if "\u0131" in words or "\u0130" in words else "en"
        self._alphabet, self._normaliser = alphabet, CharacterNormaliser(alphabet.letters, language)
        self[0] = "\0"

    def __missing__(self, code: int) -> str:
        normalised = self._normaliser.normalise(chr(code))
        # Normalising drops punctuation, but a model's "A." is not its "A".
        self[code] = (
            normalised
            if normalised and self._alphabet.has_letters(normalised)
            else _UNKNOWN_CHARACTER
        )
        return self[code]

    def normalise(self, words: str) -> str:
        """Normalises the words, and empties the slots of those that cannot be encoded."""
        normalised = words.translate(self)
        if _UNKNOWN_CHARACTER in normalised:
            normalised = _UNKNOWN_WORD.sub("\0", normalised)
        if "\u03a3" in words and "\u03c2" in self._alphabet.letters:
            normalised = normalised.replace("\u03c3\0", "\u03c2\0")  # Greek's final sigma.
        if self._alphabet.kind == "tokens":
            return "\0".join(w * self._alphabet.can_encode(w) for w in normalised.split("\0"))
        return normalised


def _refuse_other_encoding(words: str) -> None:
    junk = [] if words.isascii() else re.findall("\0([^\0\udc80-\udcff]*+[^\0]++)", words)
    if junk and len(junk) > _JUNK_SHARE * _count(words):
        example = as_bytes(junk[0][:40]).decode(errors="replace")
        raise DataError(
            f"its words, such as {example!r}, are not text in UTF-8",
            "convert its ARPA text to that encoding, as iconv does",
        )


def _refuse_subwords(words: str, alphabet: Alphabet) -> None:
    """Refuses a model of subwords: the search merges beams with equal text, however it is split."""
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


def _refuse_unknown_words(words: str, normalised: str) -> None:
    count, known = _count(words), _count(normalised)
    if not count:
        raise DataError("it has no words")
    if 2 * known < count:
        pairs = zip(words.split("\0"), normalised.split("\0"), strict=True)
        examples = [word for word, form in pairs if word and not form][:3]
        raise DataError(
            f"the vocabulary cannot encode {count - known:,} of its {count:,} words, such as "
            + quoted_list(examples),
            "give a model of text that is written as this recogniser writes it",
        )


def _are_characters(normalised: str, alphabet: Alphabet, is_spaced: bool) -> tuple[bool, bool]:
    """Returns whether the model is character-level in scripts without spaces, and in others."""
    if alphabet.kind == "tokens":
        return False, False
    # Leave out the words that start in a script without spaces.
    spaced = (
        normalised if normalised.isascii() else re.sub(f"\0[{UNSPACED}][^\0]*+", "", normalised)
    )
    others, other_characters = _count(spaced), _count_characters(spaced)
    unspaced = unspaced_characters = 0
    if len(spaced) < len(normalised):
        unspaced = _count(normalised) - others
        unspaced_characters = _count_characters(normalised) - other_characters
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
    """Returns the id of the word that stands for a space in a character-level model, or 0."""
    for name in _SPACE_WORDS:
        if (at := words.find(f"\0{name}\0")) >= 0 and name not in alphabet.letters:
            return words.count("\0", 0, at + 1)
    return 0


def _mark_for_model(mark: str, normalised: str, by_characters: bool) -> str:
    """Returns the text that replaces a punctuation mark in the model's pieces."""
    border, alone = BORDER.decode(), normalised.count(f"\0{mark}\0")
    if not by_characters and (mark in APOSTROPHES or normalised.count(mark) > alone):
        escaped = b"".join(MARK + bytes([byte]) for byte in mark.encode())
        return escaped.decode(errors="surrogateescape")
    return border + mark + border if alone else border


def _normalised_words_and_pieces(
    model: NgramModel, alphabet: Alphabet, listed: str, is_spaced: bool
) -> tuple[bytes, bytes, int, list[bytes]]:
    """Prepares `fitted_model`'s data. As a separate function, it frees its copies of the words
    before the lexicon's tree is built."""
    words = _without_special_words(model.words)
    _refuse_other_encoding(words)
    _refuse_subwords(words, alphabet)
    alphabet = _match_case(words, alphabet)
    letters = _Letters(alphabet, words)
    normalised = letters.normalise(words)
    _refuse_unknown_words(words, normalised)
    unspaced, others = _are_characters(normalised, alphabet, is_spaced)
    space = _space_word(model.words, alphabet) if others else 0
    known = (
        letters.normalise(_without_special_words(re.sub(r"\s+", "\0", f" {listed} ")))
        if listed.strip()
        else ""
    )
    marks = {ord(mark): _mark_for_model(mark, normalised, others) for mark in alphabet.marks}
    pieces = alphabet.piece_bytes(
        lambda piece: separate_characters(piece, BORDER.decode(), unspaced, others).translate(marks)
    )
    return as_bytes(normalised), as_bytes(known), space, pieces


def fitted_model(
    model: NgramModel, alphabet: Alphabet, listed: str, is_spaced: bool = False
) -> FittedModel:
    """Builds the lexicon and the pieces with which the beam search uses a language model.

    `listed` has the words that count as known, separated by white space; if it is empty, all do.
    `is_spaced` means that the recogniser writes spaces even in a script that normally has none.
    """
    normalised, known, space, pieces = _normalised_words_and_pieces(
        model, alphabet, listed, is_spaced
    )
    return FittedModel(Lexicon(model, normalised, known, space), pieces)
