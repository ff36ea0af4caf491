"""A model's tokens: text to labels, and labels to text."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from seqtool.arrays import offsets_of, to_host
from seqtool.errors import DataError, UsageError
from seqtool.ragged import Ragged
from seqtool.text.spelling import Speller, nfc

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
_FAIRSEQ_START = ["<s>", "<pad>", "</s>", "<unk>"]
_PLACES_OF_AN_UNLISTED_BLANK = (
    "if the blank is one more class after the tokens, as in NeMo, give `blank=-1`; if it comes "
    "before them, as in PaddleOCR, list <blank> as the first token"
)


def _named(tokens: Sequence[str], names: Sequence[str]) -> int | None:
    folded = [token.lower() for token in tokens]
    return next((folded.index(name) for name in names if name in folded), None)


def in_id_order(pairs: Iterable[tuple[str, int]]) -> list[str]:
    ordered = sorted(pairs, key=lambda pair: pair[1])
    for expected, (token, number) in enumerate(ordered):
        if number != expected:
            raise DataError(
                f"its ids must run from 0 to {len(ordered) - 1}, but {token!r} has {number}",
                "if these are counts, list the model's classes instead, one a line and in order",
            )
    return [token for token, _ in ordered]


class Vocabulary:
    """`tokens` is a list by class, or a mapping from token to class. The blank and the word
    delimiter are found by their usual names, unless they are given. A `blank` of -1 is the logits'
    last class, even one that the tokens leave out."""

    def __init__(
        self,
        tokens: Sequence[str] | Mapping[str, int],
        blank: int | None = None,
        delimiter: str | None = None,
    ) -> None:
        tokens = in_id_order(tokens.items()) if isinstance(tokens, Mapping) else tokens
        if len(tokens) < 2:
            raise DataError("a vocabulary cannot have fewer than two tokens")
        self.tokens = [nfc(token) if len(token) > 1 else token for token in tokens]
        self.blank = self._find_blank() if blank is None else blank
        self.delimiter = self._find_delimiter(delimiter)
        if not -1 <= self.blank <= len(tokens):
            raise UsageError(f"blank {self.blank} is not -1, or one of the {len(tokens)} tokens")
        if self.blank == self.delimiter:
            raise UsageError(f"{self.tokens[self.blank]!r} cannot be both blank and word delimiter")

        self._ordinary = {
            token: i
            for i, token in reversed(list(enumerate(self.tokens)))
            if token and i not in (self.blank, self.delimiter) and not _SPECIAL.fullmatch(token)
        }
        self.is_subword = any(len(token) > 1 for token in self._ordinary)
        self._pieces = self._find_pieces()
        letters = {c for i in self._ordinary.values() for c in self._pieces[i].decode()}
        spaces = [] if self.delimiter is None else [self.tokens[self.delimiter]]
        has_bytes = any(map(_BYTE.fullmatch, self.tokens))
        self._speller = Speller(letters, spaces if spaces or self.is_subword else None, has_bytes)

    @staticmethod
    def _is_letter(token: str) -> bool:
        return token in _DELIMITER_NAMES or not (
            token in ("", "-", "_", "ε", "∅") or _SPECIAL.fullmatch(token)
        )

    def _find_blank(self) -> int:
        named = _named(self.tokens, _BLANK_NAMES)
        if named == 1 and self.tokens[:4] == _FAIRSEQ_START:
            raise UsageError(
                "the vocabulary is in fairseq's order, in which some models take <s> for the blank "
                "and others <pad>",
                "give `blank=0` or `blank=1`, the class that most frames have",
            )
        if named is None and self._is_letter(self.tokens[0]):
            raise UsageError(
                f"the vocabulary names no blank, and its first token is {self.tokens[0]!r}",
                f"{_PLACES_OF_AN_UNLISTED_BLANK}; if it is one of them, give its class as `blank=`",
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
        count = len(self.tokens)
        fitting = [count + 1] if self.blank in (-1, count) else [count]
        if self.blank == -1 and not self._is_letter(self.tokens[-1]):
            fitting.append(count)
        if classes not in (0, *fitting):
            one_more = classes == count + 1
            hint = _PLACES_OF_AN_UNLISTED_BLANK if one_more else "is it this model's?"
            blank = " and a blank" if count not in fitting else ""
            raise DataError(
                f"the vocabulary has {count} tokens{blank}, but the logits have {classes} classes",
                hint,
            )

    def normalise(self, texts: Sequence[str], skip_unknown: bool = False) -> list[str]:
        """In the vocabulary's case and characters, with one space between words."""
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise UsageError("the texts must be a list of str")
        return self._speller.spell(texts, skip_unknown)

    def encode(
        self, texts: Sequence[str], skip_unknown: bool = False, close: bool = False
    ) -> Ragged:
        """Each text's labels. With `close`, the word delimiter follows the last word too, which
        suits the CTC functions' `optional_last`."""
        if self.is_subword:
            piece = next(token for token in self._ordinary if len(token) > 1)
            raise UsageError(
                f"the vocabulary has subwords such as {piece!r}, so only the model's own tokenizer "
                "can split a text",
                "give its ids with `labels=`",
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
