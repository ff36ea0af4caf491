"""A model's tokens: text to labels, and labels to text."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from seqtool.errors import DataError, UsageError, refuse_rows
from seqtool.ragged import Ragged, offsets_of, to_host

# In order of precedence, without regard to case.
_BLANK_NAMES = (
    "<blank>",
    "<blk>",
    "<ctc_blank>",
    "[blank]",
    "<ctc>",
    "<b>",
    "<pad>",
    "[pad]",
    "<eps>",
)
_DELIMITER_NAMES = ("|", "<space>", "<sp>", " ", "▁")
_SPECIAL = re.compile(r"<.+>|\[.+\]")
_BYTE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
# What word processors make of plain characters, and what they leave behind unseen.
_PLAIN = {"\u2019": "'", "\u2018": "'", "\u02bc": "'", "\u2010": "-", "\u2011": "-"}
_PLAIN |= dict.fromkeys("\ufeff\u200b\u00ad", "")


def _named(tokens: Sequence[str], names: Sequence[str]) -> int | None:
    folded = [token.lower() for token in tokens]
    return next((folded.index(name) for name in names if name in folded), None)


class Vocabulary:
    """`tokens[i]` is class i. The blank and the word delimiter are found by their usual names,
    unless they are given. A `blank` of -1 is the last class, even one that the tokens leave out."""

    def __init__(
        self, tokens: Sequence[str], blank: int | None = None, delimiter: str | None = None
    ) -> None:
        self.tokens = [unicodedata.normalize("NFC", token) for token in tokens]
        self.blank = self._find_blank() if blank is None else blank
        self.delimiter = self._find_delimiter(delimiter)
        # With a blank of -1, a last token that is an ordinary character is not the blank.
        last_is_blank = self.blank == -1 and not self._is_letter(self.tokens[-1])
        self._unlisted_blank = self.blank == len(tokens) or (self.blank == -1 and not last_is_blank)
        self.classes = len(tokens) + self._unlisted_blank
        if not -self.classes <= self.blank < self.classes:
            raise UsageError(
                f"blank {self.blank} is not among the vocabulary's {len(tokens)} tokens"
            )
        self.blank %= self.classes
        if self.blank == self.delimiter:
            raise UsageError(f"{self.tokens[self.blank]!r} cannot be both blank and word delimiter")

        self._ordinary = {
            token: i
            for i, token in reversed(list(enumerate(self.tokens)))
            if token and i not in (self.blank, self.delimiter) and not _SPECIAL.fullmatch(token)
        }
        self.is_subword = any(len(token) > 1 for token in self._ordinary)
        self._pieces = self._find_pieces()
        self._letters = {c for i in self._ordinary.values() for c in self._pieces[i].decode()}
        self._has_bytes = any(map(_BYTE.fullmatch, self.tokens))
        # Letters such as ß have no single partner, and say nothing of a vocabulary's case.
        cased = [c for c in self._letters if len(c.swapcase()) == 1 and c.swapcase() != c]
        self._case = {c.isupper() for c in cased}
        self._spellings = _Spellings(self)

    @staticmethod
    def _is_letter(token: str) -> bool:
        return token in _DELIMITER_NAMES or not (
            token in ("", "-", "_", "ε", "∅") or _SPECIAL.fullmatch(token)
        )

    def _find_blank(self) -> int:
        named = _named(self.tokens, _BLANK_NAMES)
        if named is None and self._is_letter(self.tokens[0]):
            raise UsageError(
                f"the vocabulary names no blank, and its first token is {self.tokens[0]!r}; give "
                "--blank, which is -1 where the blank is one more class after the tokens"
            )
        return named or 0

    def _find_delimiter(self, given: str | None) -> int | None:
        if given is None:
            return _named(self.tokens, _DELIMITER_NAMES)
        if given in self.tokens:
            return self.tokens.index(given)
        if given != "none":
            raise UsageError(f"the delimiter {given!r} is not a token of the vocabulary")
        return None

    def _find_pieces(self) -> list[bytes]:
        """What each token adds to a text."""
        word_pieces = any(token.startswith("##") and len(token) > 2 for token in self._ordinary)
        continued = any(token.endswith("@@") and len(token) > 2 for token in self._ordinary)

        def piece(i: int, token: str) -> bytes:
            if byte := _BYTE.fullmatch(token):
                return bytes.fromhex(byte[1])
            if i == self.delimiter:
                return b" "
            if _SPECIAL.fullmatch(token) and "unk" not in token.lower():
                return b""
            if word_pieces:
                token = token[2:] if token.startswith("##") else f" {token}"
            elif continued:
                token = token[:-2] if token.endswith("@@") else f"{token} "
            return (re.sub("[▁Ġ]", " ", token) if self.is_subword else token).encode()

        return [piece(*pair) for pair in enumerate(self.tokens)]

    def check_classes(self, classes: int) -> None:
        if classes not in (0, self.classes):
            blank = " and a blank" if self._unlisted_blank else ""
            one_more = classes == len(self.tokens) + 1
            hint = (
                "if the blank is one more class, give --blank -1"
                if one_more
                else "is it this model's?"
            )
            raise DataError(
                f"the vocabulary has {len(self.tokens)} tokens{blank}, but the logits have "
                f"{classes} classes; {hint}"
            )

    def _spelling(self, character: str) -> str | None:
        """The vocabulary's characters for one of a text's, or None if it has none."""
        delimiter = None if self.delimiter is None else self.tokens[self.delimiter]
        if character.isspace() or character == delimiter:
            return " " if delimiter is not None or self.is_subword else None
        forms = [character, _PLAIN.get(character, character)]
        forms += [unicodedata.normalize(form, character) for form in ("NFD", "NFKC", "NFKD")]
        for form in forms:
            folded = (
                form.upper()
                if self._case == {True}
                else form.lower()
                if self._case == {False}
                else form
            )
            for spelling in (form, folded):
                if self._letters.issuperset(spelling):
                    return spelling
        return character if self._has_bytes else None

    def normalise(self, texts: Sequence[str], skip_unknown: bool = False) -> list[str]:
        """In the vocabulary's case and characters, with one space between words."""
        # Lowering a whole text, unlike a letter, knows a final sigma.
        texts = [text.lower() for text in texts] if self._case == {False} else texts
        texts = [unicodedata.normalize("NFC", text).strip() for text in texts]
        spelt = [text.translate(self._spellings) for text in texts]

        def cause(row: int) -> str:
            unknown = next(c for c in texts[row] if self._spelling(c) is None)
            way_out = (
                "name the word delimiter with --delimiter"
                if unknown.isspace()
                else "correct the text"
            )
            return (
                f"the character {unknown!r} (U+{ord(unknown):04X}) is not in the vocabulary; "
                f"{way_out}, or give --unknown skip"
            )

        if not skip_unknown:
            refuse_rows([row for row, text in enumerate(spelt) if _UNKNOWN in text], cause, "text")
        return [" ".join(text.replace(_UNKNOWN, "").split()) for text in spelt]

    def encode(
        self, texts: Sequence[str], skip_unknown: bool = False, close: bool = False
    ) -> Ragged:
        """Each text's labels. With `close`, the word delimiter follows the last word too, which
        suits the CTC functions' `optional_last`."""
        if self.is_subword:
            piece = next(token for token in self._ordinary if len(token) > 1)
            raise UsageError(
                f"the vocabulary has subwords such as {piece!r}, so only the model's own tokenizer "
                "can split a text; give its ids with --labels"
            )
        ending = " " if close and self.delimiter is not None else ""
        texts = [text + ending for text in self.normalise(texts, skip_unknown)]
        ids = self._ordinary | ({} if self.delimiter is None else {" ": self.delimiter})
        characters = sorted(ids)
        codes = np.frombuffer("".join(texts).encode("utf-32-le"), "<u4")
        found = np.searchsorted(np.array(list(map(ord, characters)), np.uint32), codes)
        labels = np.array([ids[character] for character in characters], np.int64)[found]
        return Ragged.unchecked(labels, offsets_of(list(map(len, texts))))

    def decode(self, labels: Ragged) -> list[str]:
        """Special tokens are left out, but for the unknown token."""
        ids = to_host(labels.values)
        if ids.size and not 0 <= ids.min() <= ids.max() < len(self._pieces):
            raise DataError(f"labels must be from 0 to {len(self._pieces) - 1}")
        joined = (b"".join(map(self._pieces.__getitem__, row)) for row in labels.to_list())
        texts = (" ".join(text.decode(errors="replace").split()) for text in joined)
        return list(texts)


# A code point that Unicode keeps out of all text.
_UNKNOWN = "\uffff"


class _Spellings(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    def __missing__(self, code: int) -> str:
        spelling = self._vocabulary._spelling(chr(code))
        self[code] = _UNKNOWN if spelling is None else spelling
        return self[code]
