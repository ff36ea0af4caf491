"""The changes to a row's text that would make it say what the model heard."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from seqtool.formats.timed.recordings import Entry
from seqtool.formats.timed.sentences import written
from seqtool.text.vocabulary.punctuation import closed_up, is_punctuation


class Correction(NamedTuple):
    start: int  # In UTF-16 units, as JavaScript counts.
    end: int
    text: str


def is_misheard(word: Entry) -> bool:
    return word["heard"] is not None and word["heard"].casefold() != (word["word"] or "").casefold()


def _in_utf16_units(text: str) -> str:
    """Doubles each character that takes two units of UTF-16, so that places are JavaScript's."""
    return re.sub("([\U00010000-\U0010ffff])", r"\1\1", text)


def _marks_around(text: str) -> tuple[str, str]:
    """The punctuation before and after a word. A sign such as % is a part of what was misheard."""
    inside = [i for i, each in enumerate(text) if not is_punctuation(each) or each in "%&#@"]
    return (text[: inside[0]], text[inside[-1] + 1 :]) if inside else ("", "")


class Corrections:
    def __init__(self, text: str, words: Sequence[Entry]) -> None:
        self._text, self._is_capitals = _in_utf16_units(text), text.isupper()
        self._places: dict[int, tuple[int, int]] = {}  # By each word's identity.
        self._spoken: list[tuple[float, int]] = []  # Each word's frame, and its end in the text.
        at = 0
        for word in (each for each in words if each["text"] != ""):
            # White space between the parts of a word, as in "5 %", may have been made one space.
            parts = _in_utf16_units(written(word)).split()
            starts = [at := self._text.find(part, at) for part in parts]
            if at < 0 or not starts:
                break  # This is not the text that was aligned.
            self._places[id(word)] = starts[0], (at := at + len(parts[-1]))
            if word["start"] is not None:
                self._spoken.append((word["start"], at))

    def _in_style(self, heard: str) -> str:
        """A model that knows only capitals says nothing about case."""
        heard = closed_up(heard)
        return heard.upper() if self._is_capitals else heard.lower() if heard.isupper() else heard

    def removal(self, words: Sequence[Entry]) -> Correction | None:
        if not (places := [self._places[id(x)] for x in words if id(x) in self._places]):
            return None
        return Correction(places[0][0], places[-1][1], "")  # The page takes a space with it.

    def _of_word(self, word: Entry) -> Correction | None:
        if id(word) not in self._places or (word["start"] is not None and not is_misheard(word)):
            return None
        (start, end), (before, after) = self._places[id(word)], _marks_around(written(word))
        heard = self._in_style(word["heard"] or "")
        if not heard and bool(before) == bool(after):  # A pair of brackets goes with its word.
            return self.removal([word])
        if written(word)[len(before) :][:1].isupper():
            heard = heard[:1].upper() + heard[1:]
        if heard and any(_marks_around(heard)):  # The model writes its own punctuation.
            return Correction(start, end, heard)
        start -= not heard and not before and self._text[start - 1 : start] == " "
        return Correction(start, end, before + heard + after)

    def of_words(self, words: Sequence[Entry]) -> list[Correction | None]:
        """None for a word that is right, or that `replace` has cut into several."""
        pairs = pairwise([*words, {"text": None}])
        return [None if following["text"] == "" else self._of_word(x) for x, following in pairs]

    def insertion(self, unscripted: Entry) -> Correction | None:
        """None for speech that a word's own correction includes."""
        if unscripted["word_index"] is not None or not (heard := unscripted["heard"]):
            return None
        index = bisect_left(self._spoken, (unscripted["start"] or 0, 0))
        at, heard = self._spoken[index - 1][1] if index else 0, self._in_style(heard)
        space = " " if closed_up(f"{heard} {heard}") != 2 * heard and self._text else ""
        return Correction(at, at, space + heard if at else heard + space)
