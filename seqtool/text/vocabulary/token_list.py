"""The tokens that a file lists, and which of the model's classes each of them is.

Toolkits leave the blank, and sometimes another token, out of their lists.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from seqtool.errors import DataError, UsageError
from seqtool.text.vocabulary.subwords import Tokenizer
from seqtool.text.vocabulary.tokens import is_special, is_unknown, may_be_blank, named_blank

FAIRSEQ_START = ("<s>", "<pad>", "</s>", "<unk>")
_BLANK = "<blank>"


class UnknownBlankError(UsageError):
    """The blank's class cannot be determined from the tokens or the number of classes."""


def in_id_order(pairs: Iterable[tuple[str, int]]) -> list[str]:
    ordered = sorted(pairs, key=lambda pair: pair[1])
    for expected, (token, number) in enumerate(ordered):
        if number != expected:
            raise DataError(
                f"its ids must run from 0 to {len(ordered) - 1}, but {token!r} has {number}",
                "list the model's classes instead, one per line and in order",
            )
    return [token for token, _ in ordered]


class Classes(NamedTuple):
    tokens: tuple[str, ...]  # One for each class.
    blank: int


class TokenList(NamedTuple):
    """The contents of a vocabulary file, before they are matched to a model's classes."""

    tokens: tuple[str, ...]
    blank: int | None = None  # If the file says so. -1 is one more class after the tokens.
    delimiter: str | None = None  # If the file names one.
    tokenizer: Tokenizer | None = None
    is_sentencepiece: bool = False
    spare: tuple[str, ...] = ()  # Special tokens after the others, which the model may lack.
    # Other ways to read a file that has empty lines, tried if `tokens` does not fit the model.
    alternatives: tuple[tuple[str, ...], ...] = ()

    def _readings(self) -> Iterator[tuple[str, ...]]:
        for count in range(len(self.spare), -1, -1):
            yield self.tokens + self.spare[:count]
        yield from self.alternatives

    def classes(self, count: int | None, blank: int | None = None) -> Classes:
        """Returns a token per class, and the blank. `count` is the number of classes, if known."""
        if len(self.tokens) < 2:
            raise DataError("a vocabulary cannot have fewer than two tokens")
        blank = self.blank if blank is None else blank
        if blank is not None and not -1 <= blank <= len(self.tokens) + len(self.spare) + 1:
            raise UsageError(f"blank {blank} is not -1, or one of the {len(self.tokens)} tokens")
        readings = list(self._readings())
        for tokens in readings:
            for fit in _arrangements(tokens, blank):
                if count in (None, len(fit.tokens)):
                    return fit
        if blank is None:
            for tokens in readings:
                _refuse_open_blank(tokens, count)
        elif count == len(self.tokens) and 0 <= blank < count:
            return Classes(self.tokens, blank)  # The blank is a letter, but nothing else fits.
        raise DataError(
            f"the vocabulary has {len(self.tokens)} tokens, but the logits have {count} classes",
            "is it this model's? Give a Hugging Face model's whole folder, for its added tokens, "
            "and a SentencePiece model's .model file",
        )


def _arrangements(tokens: tuple[str, ...], blank: int | None) -> Iterator[Classes]:
    """Yields the ways to map tokens to classes, likeliest first. Each has a different size."""
    count, named = len(tokens), named_blank(tokens)
    if blank is None:
        if named is not None and not (named == 1 and tokens[:4] == FAIRSEQ_START):
            yield Classes(tokens, named)
        elif named is None and may_be_blank(tokens[0]):
            yield Classes(tokens, 0)
        return
    listed = tokens[blank] if blank < count else None
    if blank == -1 and may_be_blank(tokens[-1]):
        yield Classes(tokens, count - 1)
    is_ordinary = listed is not None and listed.isascii() and (listed.isalnum() or listed == " ")
    if blank >= 0 and listed is not None and not is_ordinary:
        yield Classes(tokens, blank)
    if blank in (-1, count):
        yield Classes((*tokens, _BLANK), count)
    # NeMo's vocab.txt leaves out SentencePiece's first piece.
    lacks_unknown = any(t.startswith("##") for t in tokens) and not any(map(is_unknown, tokens))
    if blank in (-1, count + 1) and lacks_unknown:
        yield Classes(("<unk>", *tokens, _BLANK), count + 1)
    if blank == 0 and named is None:
        yield Classes((_BLANK, *tokens), 0)
        if not any(map(is_special, tokens)):
            yield Classes((_BLANK, *tokens, " "), 0)  # PaddleOCR also appends a space.


def _refuse_open_blank(tokens: tuple[str, ...], count: int | None) -> None:
    if tokens[:4] == FAIRSEQ_START and count in (None, len(tokens)):
        raise UnknownBlankError(
            "the vocabulary is in fairseq's order, in which some models take <s> for the blank "
            "and others <pad>",
            "give `blank=0` or `blank=1`",
        )
    offers = {
        0: "`blank=0` if it comes before the tokens, as in PaddleOCR and EasyOCR",
        -1: "`blank=-1` if it comes after them, as in NeMo",
    }
    fitting = [
        offer
        for blank, offer in offers.items()
        for fit in _arrangements(tokens, blank)
        if count in (None, len(fit.tokens)) and len(fit.tokens) > len(tokens)
    ]
    if count in (None, len(tokens)):
        fitting.append("its class as `blank=` if it is one of the tokens")
    # If the list already names a blank, an extra class is more likely a token that it lacks.
    if fitting and (named_blank(tokens) is None or any(t.startswith("▁") for t in tokens)):
        sizes = f", and has {len(tokens)} tokens for {count} classes" if count else ""
        raise UnknownBlankError(
            f"the vocabulary names no blank{sizes}", "give " + ", or ".join(dict.fromkeys(fitting))
        )
