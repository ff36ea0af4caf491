"""A CTC model's errors, counted in the units that its vocabulary has."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from seqtool.text.error_rates import Errors, character_errors, word_errors
from seqtool.text.tokens import is_unknown
from seqtool.text.vocabulary import Vocabulary
from seqtool.text.writing import closed_up, spaced_out


def _spaced_like(hypothesis: str, reference: str) -> str:
    """A hypothesis without spaces, cut where the words of the reference end."""
    from rapidfuzz.distance.Levenshtein import opcodes

    words = reference.split()
    places = [
        min(step.dest_start + offset, step.dest_end)
        for step in opcodes("".join(words), hypothesis)
        for offset in range(step.src_end - step.src_start)
    ]
    cuts = [0, *(places[start] for start in accumulate(map(len, words[:-1]))), len(hypothesis)]
    return " ".join(hypothesis[start:end] for start, end in pairwise(cuts))


def recognition_errors(
    hypotheses: Sequence[str], references: Sequence[str], vocabulary: Vocabulary
) -> tuple[Errors, Errors]:
    """In words and in characters. For phones, both are in tokens."""
    if vocabulary.kind == "tokens":
        errors = word_errors(hypotheses, references)
        return errors, errors
    # The unknown token is one character, and no match for a reference's own.
    for token, piece in zip(vocabulary.tokens, vocabulary.pieces, strict=True):
        if is_unknown(token):
            hypotheses = [text.replace(piece.decode().strip(), "\ufffe") for text in hypotheses]
            references = [text.replace(token, "\uffff") for text in references]
    spaced = list(map(spaced_out, references))
    if vocabulary.has_spaces:
        words = word_errors(list(map(spaced_out, hypotheses)), spaced)
        return words, character_errors(*(list(map(closed_up, t)) for t in (hypotheses, references)))
    # A model that has no spaces is not blamed for leaving them out.
    cut = [spaced_out(_spaced_like(*pair)) for pair in zip(hypotheses, spaced, strict=True)]
    closed = [text.replace(" ", "") for text in references]
    return word_errors(cut, spaced), character_errors(hypotheses, closed)
