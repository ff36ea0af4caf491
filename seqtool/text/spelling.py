"""Brings text to the characters that a vocabulary has."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from seqtool.errors import Fault, refuse_rows

# What word processors make of plain characters, and what they leave behind unseen.
_PLAIN = {"\u2019": "'", "\u2018": "'", "\u02bc": "'", "\u2010": "-", "\u2011": "-", "\u0130": "I"}
_PLAIN |= dict.fromkeys("\ufeff\u200b\u00ad", "")
_DOTLESS_I, _DOTTED_I, _FINAL_SIGMA = "\u0131", "\u0130", "\u03c2"
# Code points that Unicode keeps out of all text.
_UNKNOWN, _AMBIGUOUS = "\uffff", "\ufffe"


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


class Speller(dict[int, str]):
    """A table for `str.translate` that fills itself.

    `spaces` is what separates words besides white space, or None if nothing does. With `anything`,
    every character can be spelt, as by a vocabulary with tokens for bytes.
    """

    def __init__(
        self, letters: Collection[str], spaces: Collection[str] | None, anything: bool
    ) -> None:
        self._letters, self._spaces, self._anything = set(letters), spaces, anything
        # Letters such as ß have no single partner, and say nothing of a vocabulary's case.
        cases = {c.isupper() for c in letters if len(c.swapcase()) == 1 and c.swapcase() != c}
        self._fold = str.upper if cases == {True} else str.lower if cases == {False} else str
        # Some letters, in Hindi and Hebrew for example, are ones that normalising takes apart.
        exact = "".join(sorted(c for c in letters if nfc(c) != c))
        self._between_exact = re.compile(f"[^{re.escape(exact)}]+" if exact else ".+", re.DOTALL)
        self._recomposed = {nfc(c): c for c in exact if nfc(c) not in letters}

    def _spelling(self, character: str) -> str:
        if character.isspace() or character in (self._spaces or ()):
            return _UNKNOWN if self._spaces is None else " "
        # Turkish has two letters i, and English one; which a text means is not in the text.
        if character not in self._letters and character in "iI":
            other = _DOTLESS_I if character == "I" else _DOTTED_I
            if self._letters.issuperset((other, character.swapcase())):
                return _AMBIGUOUS
        forms = [character, _PLAIN.get(character, character)]
        forms += [unicodedata.normalize(form, character) for form in ("NFD", "NFKC", "NFKD")]
        spellings = (spelling for form in forms for spelling in (form, self._fold(form)))
        known = (spelling for spelling in spellings if self._letters.issuperset(spelling))
        return next(known, character if self._anything else _UNKNOWN)

    def __missing__(self, code: int) -> str:
        self[code] = self._spelling(chr(code))
        return self[code]

    def _composed(self, text: str) -> str:
        text = self._between_exact.sub(lambda match: nfc(match[0]), text).strip()
        for parts, letter in self._recomposed.items():
            text = text.replace(parts, letter)
        if self._fold is str.lower and _FINAL_SIGMA in self._letters:
            text = re.sub(r"(?<=\w)\u03a3\b", _FINAL_SIGMA, text)
        return text

    def _fault(self, text: str, marks: str) -> Fault:
        character = next(c for c in text if self[ord(c)] in tuple(marks))
        named = f"the character {character!r} (U+{ord(character):04X})"
        if self[ord(character)] == _AMBIGUOUS:
            return Fault(
                f"{named} may be the dotted or the dotless letter", "give the text in one case"
            )
        remedy = "write what is spoken, or give `{}` if it is silent within a word"
        if character.isspace():
            remedy = "name a word `delimiter=`, or give `{}` if the model has none"
        reason = f"{named} is not in the vocabulary"
        return Fault(reason, remedy.format("skip_unknown=True"), remedy.format("unknown='skip'"))

    def spell(self, texts: Sequence[str], skip_unknown: bool) -> list[str]:
        """In the vocabulary's case and characters, with one space between words."""
        texts = list(map(self._composed, texts))
        spelt = [text.translate(self) for text in texts]
        marks = _AMBIGUOUS if skip_unknown else _AMBIGUOUS + _UNKNOWN
        bad = [row for row, text in enumerate(spelt) if any(mark in text for mark in marks)]
        refuse_rows(bad, lambda row: self._fault(texts[row], marks), "text")
        return [" ".join(text.replace(_UNKNOWN, "").split()) for text in spelt]
