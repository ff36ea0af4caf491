"""Vocabularies that are lines of text."""

import ast
import re
from itertools import pairwise

from seqtool.errors import DataError
from seqtool.text.vocabulary.token_list import FAIRSEQ_START, TokenList, in_id_order

_SPACES = " \t"  # Other white space, such as U+3000, is a token in OCR.
# The token may be a space, which some writers leave out.
_TOKEN_AND_NUMBER = re.compile(r"(?:(.*?)[ \t])?([0-9]{1,18})(?: #fairseq:overwrite)?[ \t]*")
_PIECE_AND_SCORE = re.compile(r"([^\t]+)\t(-?[0-9][0-9.e+-]*)[ \t]*")
_SPEECHBRAIN = re.compile(r"""('.*'|".*") => ([0-9]{1,18})\s*""")
_COMMENT = re.compile(r"# .*[^\s\d]")


def _from_numbered_tokens(pairs: list[tuple[str, int]], name: str) -> TokenList:
    tokens, numbers = zip(*pairs, strict=True)
    if sorted(numbers) != list(range(len(numbers))):
        # fairseq counts each token, and puts the commonest first.
        if name.startswith("dict.") or all(a >= b for a, b in pairwise(numbers)):
            return TokenList(FAIRSEQ_START + tuple(t for t in tokens if t not in FAIRSEQ_START))
        if min(numbers) == 1:  # ESPnet 1 leaves out the first and the last token.
            return TokenList(tuple(in_id_order([("<blank>", 0), *pairs])), spare=("<sos/eos>",))
    ordered = in_id_order(pairs)
    # Kaldi's and k2's disambiguation symbols come last, and are no classes of the model.
    while ordered and re.fullmatch(r"#[0-9]+", ordered[-1]):
        ordered.pop()
    return TokenList(tuple(ordered))


def _speechbrain(lines: list[str]) -> TokenList:
    matches = [match for match in map(_SPEECHBRAIN.fullmatch, lines) if match]
    try:
        pairs = [(str(ast.literal_eval(match[1])), int(match[2])) for match in matches]
    except (SyntaxError, ValueError) as error:
        raise DataError(f"it cannot be read as SpeechBrain's label encoder: {error}") from None
    return TokenList(tuple(in_id_order(pairs)))


def _one_per_line(lines: list[str]) -> TokenList:
    """Reads one token per line. An empty line may be a class, and a line of spaces the space token,
    but either may be a stray line. So the other readings are returned as alternatives."""
    tokens = [line.strip(_SPACES) or line[:1].replace("\t", " ") for line in lines]
    readings = [
        [token for token in tokens if token],
        [token for token in tokens if token.strip(" ")],
        tokens,
    ]
    if not tokens[0]:  # pyctcdecode's blank.
        readings.insert(0, ["", *readings[0]])
    first, *others = dict.fromkeys(map(tuple, readings))
    return TokenList(first, alternatives=tuple(other for other in others if len(other) > 1))


def token_list_of_lines(text: str, name: str) -> TokenList:
    """Detects the toolkit's format from the text and the file's `name`, and reads the tokens."""
    lines = text.rstrip("\n").split("\n")
    filled = [line for line in lines if line.strip(_SPACES)]
    scored = list(map(_PIECE_AND_SCORE.fullmatch, filled))
    if all(scored) and any(match and match[2].startswith("-") for match in scored):
        return TokenList(tuple(match[1] for match in scored if match), is_sentencepiece=True)
    if filled and _SPEECHBRAIN.fullmatch(filled[0]):
        return _speechbrain(text.partition("\n====")[0].split("\n"))
    numbered = list(map(_TOKEN_AND_NUMBER.fullmatch, filled))
    if all(numbered) and any(re.search(r"\S[ \t]+[0-9]", line) for line in filled):
        pairs = [((m[1] or "").strip(_SPACES) or " ", int(m[2])) for m in numbered if m]
        return _from_numbered_tokens(pairs, name)
    if any(map(_COMMENT.match, filled)):  # Coqui's format. Its blank comes after the tokens.
        kept = [line.replace("\\#", "#") for line in lines if not line.startswith("#")]
        return _one_per_line(kept or [""])._replace(blank=-1)
    if len(filled) == 1 and len(set(filled[0])) == len(filled[0]):
        return TokenList(tuple(filled[0]))  # An alphabet, as OCR models are configured with.
    return _one_per_line(lines)
