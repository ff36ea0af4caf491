"""N-gram models and hot words in native memory. They never change, so threads share them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from seqtool.errors import DataError, printable
from seqtool.native import ffi_of, library_of

ffi, library = ffi_of(__package__), library_of(__package__)
KENLM_MAGIC = b"mmap lm http://kheafield.com/code"


def joined(texts: Iterable[bytes]) -> bytes:
    """Joins texts in the form that native code takes: with a NUL after each."""
    return b"".join(text + b"\0" for text in texts)


def as_texts(texts: bytes) -> tuple[Any, int]:
    return ffi.from_buffer(texts), len(texts)


def _raise_if_error(cause: Any) -> None:
    if cause:
        raise DataError(printable(ffi.string(cause).decode(errors="replace")))


class DamagedTablesError(DataError):
    """Damage in a binary model, which shows only when that part of it is used."""

    def __init__(self, reason: str = "it is damaged: its n-grams make no sense") -> None:
        super().__init__(reason)


class NgramModel:
    """A word's id is its place in `words`. Word 0 is <unk>."""

    def __init__(self, file: Any = None) -> None:
        self.native = ffi.gc(library.new_model(), library.free_model)
        self._file = file  # The tables of a binary model stay in it.

    @classmethod
    def from_arpa(cls, parts: Iterable[Any], most_bytes: int) -> Self:
        """Reads ARPA text from parts that may be cut anywhere. A header that counts more n-grams
        than `most_bytes` of text could hold is refused before memory is taken for them."""
        model = cls()
        for part in filter(len, parts):
            _raise_if_error(
                library.read_arpa(model.native, ffi.from_buffer(part), len(part), most_bytes)
            )
        _raise_if_error(library.read_arpa(model.native, b"", 0, most_bytes))
        return model

    @classmethod
    def from_kenlm(cls, content: Any) -> Self:
        model = cls(ffi.from_buffer(content))
        _raise_if_error(library.read_kenlm(model.native, model._file, len(content)))
        return model

    @property
    def words(self) -> str:
        """All the words in one string, with a NUL after each. A list of millions of words would
        take more memory than their trie."""
        texts = library.model_words(self.native)
        return str(ffi.buffer(texts.bytes, texts.size), "utf-8", "surrogateescape")

    def log10(self, words: Sequence[int], start: bool = True, end: bool = True) -> float:
        """The probability of those ids, with <s> before them and </s> after."""
        score = float(library.model_score(self.native, list(words), len(words), start, end))
        if math.isnan(score):
            raise DamagedTablesError
        return score


class Lexicon:
    """Maps the texts that the search builds to a model's words.

    `spellings` has one text per word, packed by `joined`; an empty text leaves the word out. If any
    texts are `listed`, the others count as unknown. `space` is the id of a space's word, or 0.
    """

    def __init__(
        self, model: NgramModel, spellings: bytes, listed: bytes = b"", space: int = 0
    ) -> None:
        self.model, self.spellings, self.listed, self.space = model, spellings, listed, space
        native = library.new_lexicon(model.native, as_texts(spellings), as_texts(listed), space)
        self.native = ffi.gc(native, library.free_lexicon)


class HotWords:
    """Phrases that the search favours, each with a weight. One space separates their words."""

    def __init__(self, weights: Mapping[bytes, float]) -> None:
        self.weights = weights
        phrases = joined(b" " + phrase + b" " for phrase in weights)
        native = library.new_hot_words(as_texts(phrases), list(weights.values()))
        self.native = ffi.gc(native, library.free_hot_words)
