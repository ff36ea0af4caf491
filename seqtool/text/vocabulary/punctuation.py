"""Removes punctuation from text, and finds word boundaries in scripts without spaces."""

import re
import unicodedata
from collections.abc import Callable

# Replaces a character that is not pronounced, so that the other characters keep their positions.
SILENT = "\0"
APOSTROPHES = "'\u2018\u2019\u201a\u02bc\uff07`\u00b4"
# To Unicode, _SPOKEN are punctuation and _UNSPOKEN are symbols, but only _SPOKEN are read aloud.
_SPOKEN = "%&@#\u00a7\u2030\u2031\u066a\u2032\u2033\uff03\uff05\uff06\uff20"
_UNSPOKEN = "^~|\u00a9\u00ae\u2122\u266a\u266b\u2669\u266c\uff5c\uff5e" + APOSTROPHES
# Like dashes and brackets, these end a word even if no space follows.
_SEPARATORS = (
    ",;:!?/\\_|\u2026\u2022\u060c\u061b\u061f\u0964\u3001\u3002\u30fb"
    "\uff01\uff0c\uff0f\uff1a\uff1b\uff1f"
)
# Scripts that are written without spaces: Thai, Lao, Burmese, Khmer, kana and Chinese characters.
UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecf\u1000-\u103f\u1780-\u17d3\u3005-\u3007\u3041-\u30fa"
    "\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
# The vowel signs and other marks of those scripts, which belong to the character before them.
_MARKS = (
    "\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u0eb1\u0eb4-\u0ebc\u0ec8-\u0ece\u102b-\u103e\u17b4-\u17d3"
    "\u3099\u309a\uff9e\uff9f\ufe00-\ufe0f"
)
UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}][{_MARKS}]*")
# Hebrew and Arabic vowel marks, the Arabic stretching stroke, and variation selectors.
OPTIONAL_MARK = re.compile(
    "[\u0591-\u05c7\u0640\u064b-\u0652\u0670\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)
# These two patterns are slow to compile, so they stay strings until they are used.
_BETWEEN_UNSPACED = f"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])"
# A comma or a line break between two such characters does not count as a space.
_WITHIN_UNSPACED = f"(?<=[{UNSPACED}])[ {SILENT}]+(?=[{UNSPACED}])"
_APOSTROPHE = re.compile(f"[{APOSTROPHES}]")
_ELISION = re.compile(r"(?i)(?:tis|twas|twere|twill|twould|em|cause|till?|bout|n|[0-9]0s)\b")
_IN_A_NUMBER = re.compile(r"(?<=\d)[.,:](?=\d)")
_DOTS = re.compile(r"\.{2,}")


def is_punctuation(character: str) -> bool:
    category = unicodedata.category(character)
    return character in _UNSPOKEN or (category[0] == "P" and character not in _SPOKEN)


def _is_in_word(character: str) -> bool:
    """Whether the character can be part of a word that has an apostrophe."""
    is_other = character in ("", *APOSTROPHES) or UNSPACED_CHARACTER.match(character)
    return not is_other and unicodedata.category(character)[0] in "LMN"


def _apostrophes(text: str) -> list[int]:
    """Returns the positions of the apostrophes that are part of a word, not quotation marks."""
    found: list[int] = []
    opening = None
    for match in _APOSTROPHE.finditer(text):
        at = match.start()
        ends_word, starts_word = _is_in_word(text[at - 1 : at]), _is_in_word(text[at + 1 : at + 2])
        if starts_word and (ends_word or match[0] == "\u2019" or _ELISION.match(text, at + 1)):
            found.append(at)
        elif starts_word:
            # A straight quote that is never closed was an apostrophe after all, as in 'ere.
            found += [opening] if opening is not None and text[opening] == "'" else []
            opening = at
        elif opening is not None:
            opening = None
        elif ends_word:
            found.append(at)
    return found + ([opening] if opening is not None and text[opening] == "'" else [])


class Punctuation(dict[int, str]):
    """Removes punctuation from texts, except the marks for which `has(mark)` is true.

    >>> Punctuation().removed("'Wait\u2014don\u2019t,' he said.").replace(SILENT, "").split()
    ['Wait', "don't", 'he', 'said']
    """

    def __init__(self, has: Callable[[str], bool] = lambda character: False) -> None:
        self._has = has
        # Only a vocabulary of written text, as OCR has, gives quotation marks a class.
        self._has_quotes = has('"')

    def _replacement(self, character: str) -> str:
        category = unicodedata.category(character)
        if character.isspace():
            return " "
        if character in APOSTROPHES and not self._has_quotes:
            return SILENT
        if self._has(character) or not (category in ("Cf", "Cc") or is_punctuation(character)):
            return character
        return " " if category in ("Pd", "Ps", "Pe") or character in _SEPARATORS else SILENT

    def __missing__(self, code: int) -> str:
        self[code] = self._replacement(chr(code))
        return self[code]

    def removed(self, text: str) -> str:
        """Replaces each mark by SILENT, or by a space if it separates words. The length stays."""
        plain = text.translate(self)
        if "--" in plain and not self._has_quotes:
            plain = re.sub("--+", lambda dash: " " * len(dash[0]), plain)
        if plain == text:
            return text
        changes = dict.fromkeys(() if self._has_quotes else _apostrophes(text), "'")
        changes |= {match.start(): match[0] for match in _IN_A_NUMBER.finditer(text)}
        if ".." in text and not self._has("."):
            changes |= {match.end() - 1: " " for match in _DOTS.finditer(text)}
        if not text.isascii():
            for match in re.finditer(_WITHIN_UNSPACED, plain):
                if " " not in text[match.start() : match.end()]:
                    changes |= dict.fromkeys(range(*match.span()), SILENT)
        if not changes:
            return plain
        characters = list(plain)
        for at, character in changes.items():
            characters[at] = character
        return "".join(characters)


def spaced_out(text: str) -> str:
    """Puts spaces around each character of a script without spaces, to make it a word."""
    return text if text.isascii() else UNSPACED_CHARACTER.sub(r" \g<0> ", text)


def closed_up(text: str) -> str:
    """Leaves one space between words, and none next to a character of a script without spaces."""
    text = " ".join(text.split())
    return text if text.isascii() else re.sub(_BETWEEN_UNSPACED, "", text)
