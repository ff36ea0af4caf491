"""Finds what the classes of logits mean, from the options, a vocabulary file or metadata."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from seqtool.arrays import Array
from seqtool.errors import DataError, SeqtoolError, errors_from
from seqtool.formats.model_files.vocabulary_files import read_token_list
from seqtool.layouts.model_metadata import ModelMetadata
from seqtool.ragged import Ragged
from seqtool.storage.side_inputs import SideInput
from seqtool.text.vocabulary.subwords import Tokenizer
from seqtool.text.vocabulary.token_list import TokenList, UnknownBlankError
from seqtool.text.vocabulary.vocabulary import Vocabulary

# A sequence with fewer frames than this is no evidence of which class is the blank.
_MIN_EVIDENCE_FRAMES = 12


class ClassOptions(Protocol):
    @property
    def vocab(self) -> object: ...
    @property
    def blank(self) -> int | None: ...
    @property
    def delimiter(self) -> str | None: ...
    @property
    def units(self) -> str | None: ...
    @property
    def language(self) -> str | None: ...


def _recorded_tokens(model: ModelMetadata) -> TokenList:
    delimiter = "none" if model.delimiter is None else model.tokens[model.delimiter]
    tokenizer = Tokenizer(model.tokenizer) if model.tokenizer else None
    return TokenList(model.tokens, model.blank, delimiter, tokenizer)


def _top_class(frames: Array) -> tuple[int, float]:
    """The class that wins the most frames, and its share of the frames."""
    wins = np.bincount(frames.argmax(1))
    return int(wins.argmax()), float(wins.max() / len(frames))


class ClassMeanings:
    """Provides the vocabulary of a column of logits. A vocabulary file may leave out the blank, so
    the vocabulary is only settled once the first frames show the number of classes."""

    def __init__(
        self,
        options: ClassOptions,
        side_inputs: Mapping[str, SideInput],
        model: ModelMetadata | None,
    ) -> None:
        self._options, self._name = options, ""
        self._token_list = _recorded_tokens(model) if model else None
        self._fitted: dict[int | None, Vocabulary] = {}
        if files := [file for key, file in side_inputs.items() if key.startswith("vocab")]:
            self._token_list = files[0].load(read_token_list, tuple(files[1:]), options.language)
            self._name = files[0].name

    @property
    def are_known(self) -> bool:
        return self._token_list is not None or self._options.vocab is not None

    def _make_vocabulary(
        self, listing: TokenList, count: int | None, blank: int | None
    ) -> Vocabulary:
        options = self._options
        with errors_from(self._name):
            return Vocabulary.listed(
                listing, count, blank, options.delimiter, options.units, options.language
            )

    def _fit(self, listing: TokenList, logits: Ragged) -> Vocabulary:
        frames, blank = logits.values, self._options.blank
        try:
            return self._make_vocabulary(listing, frames.shape[1] if len(frames) else None, blank)
        except UnknownBlankError as error:
            if not len(frames):  # Without frames, it does not matter.
                return self._make_vocabulary(listing, None, -1)
            winner, share = _top_class(frames)
            which = "the last" if winner == frames.shape[1] - 1 else f"class {winner}"
            error.remedy += (
                f". The blank usually wins most frames, and {which} wins {share:.0%} here"
            )
            raise
        except DataError as error:
            self._hint_if_transposed(error, len(listing.tokens), logits)
            raise

    @staticmethod
    def _hint_if_transposed(error: SeqtoolError, tokens: int, logits: Ragged) -> None:
        if (
            len(logits.values)
            and 0 <= logits.lengths.min() - tokens <= 2
            and np.ptp(logits.lengths) == 0
        ):
            shape = [int(logits.lengths[0]), logits.values.shape[1]]
            error.reason += f", in the shape {shape}"
            error.remedy = (
                "if that is [classes, frames], save them transposed; else " + error.remedy
            )

    def vocabulary(self, logits: Ragged) -> Vocabulary | None:
        count = logits.values.shape[1] if len(logits.values) else None
        if isinstance(self._options.vocab, Vocabulary):
            self._options.vocab.check_classes(count or 0)
            return self._options.vocab
        if self._token_list is None:
            return None
        if count not in self._fitted:
            self._fitted[count] = self._fit(self._token_list, logits)
        return self._fitted[count]

    def check_blank(self, logits: Ragged) -> None:
        """Raises if the first non-empty sequence clearly shows that the blank is another class."""
        vocabulary, first = self.vocabulary(logits), logits[int((logits.lengths > 0).argmax())]
        if vocabulary is None or self._token_list is None or len(first) < _MIN_EVIDENCE_FRAMES:
            return
        (winner, share), tokens = _top_class(first), vocabulary.tokens
        blank, last = vocabulary.blank, len(tokens) - 1
        if share <= 0.5 or (first.argmax(1) == blank).any():
            return
        reason = f"class {blank} is not the blank: it wins no frame of the first sequence, and "
        # A model that was converted from fairseq may name <pad>, and use <s>.
        if self._options.blank is None and not vocabulary.pieces[winner]:
            raise UnknownBlankError(
                f"{reason}{tokens[winner]!r} wins {share:.0%}",
                f"give `blank={winner}`, or `blank={blank}` if that is right after all",
            )
        if tokens[blank] not in self._token_list.tokens and {winner, blank} == {0, last}:
            raise UnknownBlankError(
                f"{reason}class {winner} wins {share:.0%}",
                f"give `blank={-1 if winner else 0}`, or list <blank> among the tokens",
            )
