"""`Vocabulary`, which encodes text as a model's labels and decodes labels as text."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Self

import numpy as np

from seqtool.arrays import Array, offsets_of, to_host
from seqtool.errors import DataError, Fault, UsageError, check_choice, refuse_rows
from seqtool.ragged import Ragged
from seqtool.text.vocabulary import tokens as names, units as unit_kinds
from seqtool.text.vocabulary.normalising import CharacterNormaliser, nfc
from seqtool.text.vocabulary.punctuation import SILENT, Punctuation
from seqtool.text.vocabulary.subwords import Tokenizer
from seqtool.text.vocabulary.token_list import TokenList, in_id_order
from seqtool.text.vocabulary.units import MISSING, Units

UNITS = ("characters", "tokens")
# In normalised text, a token such as [noise] is replaced by one private-use character.
_FIRST_STAND_IN = 0xF0000
_UNKNOWN_WORD_REMEDY = "if it is spoken, give its words with `replace=`; `{}` leaves it out"


def ragged_integers(rows: Sequence[Sequence[int]]) -> Ragged:
    """Like `Ragged.from_sequences`, but without making an array for each row."""
    offsets = offsets_of(list(map(len, rows)))
    return Ragged.unchecked(np.fromiter(chain.from_iterable(rows), np.int64, offsets[-1]), offsets)


class Vocabulary:
    """A CTC model's tokens. It encodes text as labels, and decodes labels as text.

    `tokens` is a list in class order, or a mapping from token to class. `blank` is the blank's
    class; -1 means the logits' last class, even if `tokens` leaves it out. `delimiter` is the token
    between words, or "none". `units` is "characters", or "tokens" if each word of a text is one
    token, as with phones. These three are inferred from the tokens unless they are given.

    `language` is a code such as "tr", which decides between the dotted and the dotless i.
    `read_vocabulary` sets `tokenizer`, which splits text into subwords, and `needs_tokenizer`.
    """

    def __init__(
        self,
        tokens: Sequence[str] | Mapping[str, int],
        blank: int | None = None,
        delimiter: str | None = None,
        units: str | None = None,
        *,
        language: str | None = None,
        tokenizer: Tokenizer | None = None,
        needs_tokenizer: bool = False,
    ) -> None:
        tokens = in_id_order(tokens.items()) if isinstance(tokens, Mapping) else tokens
        self.tokens = [nfc(token) if len(token) > 1 else token for token in tokens]
        self.blank = TokenList(tuple(tokens)).classes(None).blank if blank is None else blank
        if not -1 <= self.blank <= len(tokens):
            raise UsageError(f"blank {self.blank} is not -1, or one of the {len(tokens)} tokens")
        self.delimiter = self._find_delimiter(delimiter)
        if self.blank == self.delimiter:
            raise UsageError(f"{self.tokens[self.blank]!r} cannot be both blank and word delimiter")
        self._tokenizer = tokenizer
        self.kind = self._find_kind(units, needs_tokenizer)

        self.pieces = names.pieces_of(self.tokens, self.kind)
        if self.delimiter is not None:
            self.pieces[self.delimiter] = b" "
        if self.kind in ("subwords", "mixed"):
            self.delimiter = None  # A lone space is just a subword, not added after a transcript.
        self._ids = self._ordinary_ids()
        # A transcript may contain noise tokens and the unknown token, so each gets a stand-in.
        self._stand_ins = {
            token: chr(_FIRST_STAND_IN + index)
            for index, token in enumerate(self.tokens)
            if self.kind == "characters" and index != self.blank and names.is_special(token)
        }
        self._special_token = re.compile(
            "|".join(map(re.escape, self._stand_ins)) or "(?!)", re.IGNORECASE
        )
        # A byte-level tokenizer has every byte, so only its longer tokens show its alphabet.
        self._has_all_bytes = len({piece for piece in self.pieces if len(piece) == 1}) == 256
        is_byte_level = self._has_all_bytes and "<0x00>" not in self.tokens
        pieces = [self.pieces[index] for index in self._ids.values()]
        token_texts = (p.decode(errors="ignore") for p in pieces if len(p) > 1 or not is_byte_level)
        self._letters = set("".join(token_texts)) - {" "}
        self._normaliser = CharacterNormaliser(self._letters, language)
        self._punctuation = Punctuation(self._normaliser.has)

    @classmethod
    def listed(
        cls,
        listing: TokenList,
        classes: int | None,
        blank: int | None,
        delimiter: str | None,
        units: str | None,
        language: str | None,
    ) -> Self:
        """Builds the vocabulary of a model with `classes` classes. Arguments override `listing`."""
        return cls(
            *listing.classes(classes, blank),
            listing.delimiter if delimiter is None else delimiter,
            units,
            language=language,
            tokenizer=listing.tokenizer,
            needs_tokenizer=listing.is_sentencepiece,
        )

    def _ordinary_ids(self) -> dict[str, int]:
        """Maps each ordinary token to its class. A repeated token is encoded as its last class."""
        return {
            token: index
            for index, token in enumerate(self.tokens)
            if token and index not in (self.blank, self.delimiter) and not names.is_special(token)
        }

    def __repr__(self) -> str:
        delimiter = None if self.delimiter is None else self.tokens[self.delimiter]
        settings = f"blank={self.blank}, delimiter={delimiter!r}"
        return f"<Vocabulary: {len(self.tokens)} tokens ({self.kind}), {settings}>"

    def _find_delimiter(self, given: str | None) -> int | None:
        if given is None:
            return names.named_delimiter(self.tokens)
        if given in self.tokens:
            return len(self.tokens) - 1 - self.tokens[::-1].index(given)
        if given != "none":
            raise UsageError(f"the delimiter {given!r} is not a token of the vocabulary")
        return None

    def _find_kind(self, units: str | None, needs_tokenizer: bool) -> str:
        if units is not None:
            check_choice("units", units, UNITS)
            return units
        kind = names.kind_of(self._ordinary_ids(), self.delimiter is not None)
        # Even with single characters, only SentencePiece knows where it puts its space token.
        has_own_spaces = self._tokenizer is not None and "▁" in self.tokens
        return "subwords" if needs_tokenizer or (has_own_spaces and kind != "mixed") else kind

    @property
    def is_subword(self) -> bool:
        return self.kind == "subwords"

    @cached_property
    def has_spaces(self) -> bool:
        """Whether the tokens mark word boundaries."""
        return any(b" " in piece for piece in self.pieces)

    @cached_property
    def units(self) -> Units:
        split = self._tokenizer.splitter() if self._tokenizer and self.kind not in UNITS else None
        if self.kind == "characters":
            marks = {
                stand_in: ord(stand_in) - _FIRST_STAND_IN for stand_in in self._stand_ins.values()
            }
            return unit_kinds.Characters(self._ids | marks, self.delimiter)
        if self.kind == "tokens":
            ids = {token: index for index, token in enumerate(self.tokens) if index != self.blank}
            return unit_kinds.Tokens(ids, self.delimiter)
        if self.kind == "mixed":
            return unit_kinds.Mixed(self._ids, split)
        if split is None:
            piece = max(self._ids, key=len)
            raise UsageError(
                f"the vocabulary has subwords such as {piece!r}, so only the model's own tokenizer "
                "can split a text",
                "give its SentencePiece .model file or its tokenizer.json as `vocab=`, from one "
                "folder with any tokens.txt or units.txt; or give its ids with `labels=`",
            )
        bytes_ = {t: index for index, t in enumerate(self.tokens) if names.BYTE.fullmatch(t)}
        letters = None if self._has_all_bytes else self._letters
        return unit_kinds.Subwords(self._ids | bytes_, split, letters)

    def check_classes(self, classes: int) -> None:
        """Raises DataError unless logits with this number of classes fit the vocabulary."""
        count = len(self.tokens)
        fitting = [count + 1] if self.blank in (-1, count) else [count]
        if self.blank == -1 and names.may_be_blank(self.tokens[-1]):
            fitting.append(count)
        if classes not in (0, *fitting):
            blank = " and a blank" if count not in fitting else ""
            raise DataError(
                f"the vocabulary has {count} tokens{blank}, but the logits have {classes} classes",
                "give read_vocabulary the number of classes, or list a token for each",
            )

    def without_punctuation(self, text: str) -> str:
        """Step 1 of normalising: masks punctuation. Every character keeps its position."""
        if self.kind == "tokens":
            return text
        if self._stand_ins and ("<" in text or "[" in text):
            stand_ins = {token.lower(): stand_in for token, stand_in in self._stand_ins.items()}
            text = self._special_token.sub(
                lambda m: stand_ins[m[0].lower()].ljust(len(m[0]), SILENT), text
            )
        if self.delimiter is not None and len(token := self.tokens[self.delimiter]) == 1:
            text = text.replace(token, " ")
        return self._punctuation.removed(text)

    def normalise_characters(self, text: str) -> str:
        """Step 2 of normalising: converts case and characters. Unknown characters stay."""
        if self.kind != "tokens":
            return self._normaliser.normalise(text)
        forms = ((word, word.upper(), word.lower()) for word in nfc(text).split())
        return " ".join(next(filter(self._ids.__contains__, each), each[0]) for each in forms)

    def restore_special_tokens(self, normalised: str) -> str:
        """Turns the stand-ins in a normalised text back into tokens such as [noise]."""
        if normalised.isascii():
            return normalised
        for token, stand_in in self._stand_ins.items():
            normalised = normalised.replace(stand_in, token)
        return " ".join(normalised.split())

    def _normalise_all(self, texts: Sequence[str]) -> list[str]:
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise UsageError("the texts must be a list of str")
        normalised = [self.normalise_characters(self.without_punctuation(text)) for text in texts]
        self._refuse_ambiguous(normalised)
        return normalised

    def _refuse_ambiguous(self, texts: Sequence[str]) -> None:
        if self._normaliser.ambiguous:
            faults = {row: fault for row, t in enumerate(texts) if (fault := self.ambiguity(t))}
            refuse_rows(faults, faults.__getitem__, "text")

    def ambiguity(self, normalised: str) -> Fault | None:
        for letter in self._normaliser.ambiguous:
            if letter in normalised:
                reason = f"the character {letter!r} may be the dotted or the dotless letter"
                return Fault(
                    reason,
                    "give `language='tr'` if the text is Turkish, or else the text's language",
                )
        return None

    def fault(self, normalised: str) -> Fault:
        """Explains why a normalised text, which has something unknown, cannot be encoded."""
        cause = self.units.cause(self.units.missing(normalised)[0])
        remedy = _UNKNOWN_WORD_REMEDY
        if self.kind == "tokens":
            remedy = "if the text is written in words, give `units='characters'`; " + remedy
        return Fault(cause, remedy.format("skip_unknown=True"), remedy.format("unknown='skip'"))

    def normalise(self, texts: Sequence[str], skip_unknown: bool = False) -> list[str]:
        """Converts each text to the vocabulary's case and characters, with single spaces.

        Punctuation that the vocabulary lacks is removed. Anything else that cannot be encoded
        stays, unless `skip_unknown` is true.
        """
        normalised = self._normalise_all(texts)
        return [
            self.restore_special_tokens(self._without_missing(t) if skip_unknown else t)
            for t in normalised
        ]

    def references(self, texts: Sequence[str]) -> list[str]:
        """Prepares reference texts for scoring: removes the tokens that `decode` leaves out, such
        as [noise], and converts phones to the vocabulary's case."""
        if self.kind == "tokens":
            silent = {t for t, p in zip(self.tokens, self.pieces, strict=True) if not p.strip()}
            normalised = self._normalise_all(texts)
            return [
                " ".join(word for word in text.split() if word not in silent) for text in normalised
            ]
        noises = [re.escape(token) for token in self._stand_ins if not names.is_unknown(token)]
        noise = re.compile(f" ?(?:{'|'.join(noises)})" if noises else "(?!)", re.IGNORECASE)
        return [noise.sub("", text) for text in texts]

    def lower_turkish_i(self, texts: Sequence[str]) -> list[str]:
        """Lowers a Turkish capital I to the dotless i, which case folding would get wrong."""
        self._refuse_ambiguous(texts)
        return list(map(self._normaliser.with_dotless_i, texts))

    def _without_missing(self, normalised: str) -> str:
        return " ".join(filter(None, map(self.units.without_missing, normalised.split())))

    def encode_counting(
        self, texts: Sequence[str], skip_unknown: bool, close: bool
    ) -> tuple[Ragged, dict[int, list[str]]]:
        """Like `encode`, but also returns the skipped characters or tokens, by text index."""
        normalised, units = self._normalise_all(texts), self.units
        rows = list(map(units.labels, normalised))
        unknown_rows = [row for row, labels in enumerate(rows) if MISSING in labels]
        if not skip_unknown:
            refuse_rows(unknown_rows, lambda row: self.fault(normalised[row]), "text")
        for row in unknown_rows:
            rows[row] = units.labels(self._without_missing(normalised[row]))
        if close and self.delimiter is not None:
            for labels in rows:
                labels += [self.delimiter] * (labels[-1:] != [self.delimiter])
        return ragged_integers(rows), {r: units.missing(normalised[r]) for r in unknown_rows}

    def encode(
        self, texts: Sequence[str], skip_unknown: bool = False, close: bool = False
    ) -> Ragged:
        """Normalises each of `texts` and returns its labels.

        A text that cannot be encoded raises BadRowsError, unless `skip_unknown` drops the unknown
        parts. With `close`, the word delimiter also follows the last word, for use with the CTC
        functions' `optional_last`.
        """
        return self.encode_counting(texts, skip_unknown, close)[0]

    def decode(self, labels: Ragged) -> list[str]:
        """Returns the text of each sequence in `labels`, such as the result of `ctc_decode`.
        Special tokens are left out, except for the unknown token."""
        ids = to_host(labels.values)
        if ids.size and not 0 <= ids.min() <= ids.max() < len(self.pieces):
            raise DataError(f"labels must be from 0 to {len(self.pieces) - 1}")
        # There may be one sequence per word, so it is faster to join everything and then cut it.
        sizes = self._piece_sizes[ids.ravel().astype(np.intp)]
        whole = b"".join(map(self.pieces.__getitem__, ids.ravel().tolist()))
        cuts = pairwise(offsets_of(sizes)[labels.offsets].tolist())
        return [" ".join(whole[a:b].decode(errors="replace").split()) for a, b in cuts]

    @cached_property
    def _piece_sizes(self) -> Array:
        return np.array(list(map(len, self.pieces)))
