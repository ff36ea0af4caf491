"""Normalises text to the case and the characters that a vocabulary has."""

import re
import unicodedata
from collections.abc import Collection

from seqtool.text.vocabulary.punctuation import OPTIONAL_MARK, SILENT, is_punctuation

# Typographic characters and their plain equivalents, in both directions.
_PLAIN = dict.fromkeys("\u2019\u2018\u02bc", "'") | dict.fromkeys("\u201c\u201d\u201e", '"')
_PLAIN |= {"\u2010": "-", "\u2011": "-", "\u0130": "I"}
_CURLY = {"'": "\u2019\u02bc"}
_DOTLESS_I, _DOTTED_I, _FINAL_SIGMA = "\u0131", "\u0130", "\u03c2"


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


class CharacterNormaliser(dict[int, str]):
    """Normalises text to the alphabet `letters`, leaving unknown characters in place. It is a table
    for `str.translate` that fills itself on demand."""

    def __init__(self, letters: Collection[str], language: str | None) -> None:
        self._letters = set(letters)
        # Letters such as ß have no single partner, and say nothing of a vocabulary's case.
        cases = {c.isupper() for c in letters if len(c.swapcase()) == 1 and c.swapcase() != c}
        self._fold = str.upper if cases == {True} else str.lower if cases == {False} else str
        # Some letters, in Hindi and Hebrew for example, would be decomposed by NFC.
        exact = "".join(sorted(c for c in letters if nfc(c) != c))
        self._between_exact = re.compile(f"[^{re.escape(exact)}]+" if exact else ".+", re.DOTALL)
        self._recomposed = {nfc(c): c for c in exact if nfc(c) not in letters}
        # Turkish has a dotted and a dotless i. Only the language decides how I and i change case.
        doubtful = {
            letter: other
            for letter, other in (("I", _DOTLESS_I), ("i", _DOTTED_I))
            if letter not in self._letters and self._letters.issuperset((other, letter.swapcase()))
        }
        self.ambiguous = set() if language else set(doubtful)
        is_turkish = re.fullmatch(r"(?i)(tr|az|tur|aze|azj)([-_].*)?", language or "")
        if is_turkish:
            self.update(str.maketrans(doubtful))
        self._has_dotless_i = bool(is_turkish or self.ambiguous)

    def with_dotless_i(self, text: str) -> str:
        """Replaces I by the dotless i, its lower case in Turkish, if the text may be Turkish."""
        return nfc(text).replace("I", _DOTLESS_I) if self._has_dotless_i else text

    def _known_form(self, character: str) -> str | None:
        forms = [character, _PLAIN.get(character, character), *_CURLY.get(character, "")]
        forms += [unicodedata.normalize(form, character) for form in ("NFD", "NFKC", "NFKD")]
        # A stray capital among the tokens must not keep the others from being folded.
        candidates = [
            *(s for form in forms for s in (form, self._fold(form))),
            character.swapcase(),
        ]
        return next(filter(self._letters.issuperset, candidates), None)

    def has(self, character: str) -> bool:
        """Whether the alphabet has this mark as a mark. ™ does not count, as it would become TM."""
        form = self._known_form(character)
        return form is not None and (form == character or not form.isalnum())

    def _normalise_character(self, character: str) -> str:
        if character == " " or character in self.ambiguous:
            return character
        if (known := self._known_form(character)) is not None:
            return known
        # A number that cannot be encoded keeps its point, so that 1.5 is not 15.
        is_in_number = character in ".,:" and "0" not in self._letters
        if character == SILENT or OPTIONAL_MARK.match(character):
            return ""
        if is_punctuation(character) and not is_in_number:
            return ""
        return self._fold(unicodedata.normalize("NFKC", character)).replace(" ", "")

    def __missing__(self, code: int) -> str:
        self[code] = self._normalise_character(chr(code))
        return self[code]

    def _composed(self, text: str) -> str:
        text = self._between_exact.sub(lambda match: nfc(match[0]), text)
        for parts, letter in self._recomposed.items():
            text = text.replace(parts, letter)
        if self._fold is str.lower and _FINAL_SIGMA in self._letters:
            text = re.sub(r"(?<=\w)\u03a3\b", _FINAL_SIGMA, text)
        return text

    def normalise(self, text: str) -> str:
        """Returns the text in the alphabet's case and characters, with one space between words."""
        composed = text if text.isascii() else self._composed(text)
        return " ".join(composed.translate(self).split())
