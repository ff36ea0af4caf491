"""Infers from the tokens' names which are special, and what kind of vocabulary they form."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from seqtool.text.vocabulary.punctuation import UNSPACED_CHARACTER

# In order of precedence, without regard to case.
_BLANKS = ("<blank>", "<blk>", "<ctc_blank>", "[blank]", "<ctc>", "<b>", "<pad>", "[pad]", "<eps>")
_DELIMITERS = (" ", "<space>", "<sp>", "|", "▁")
_SPECIAL = re.compile(r"<.+>|\[.+\]|▁?\u2047▁?")
BYTE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_SUBWORD = re.compile(r"(?:▁|Ġ|##).+|.+(?:@@|</w>)")
_ARPABET = re.compile(
    r"(?i)(?:A[AEHOWXY]|E[HRY]|I[HXY]|O[WY]|U[HWX]|[CDHJSTZ]H|NG|[BDFGKLMNPRSTVWYZ])[012]?(?:_[BEIS])?"
)
# Byte-level tokenizers write the bytes that are not printable as the characters from U+0100 on.
_UNPRINTABLE = [*range(33), *range(127, 161), 173]
_BYTE_OF = {0x100 + index: byte for index, byte in enumerate(_UNPRINTABLE)}


def is_special(token: str) -> bool:
    return bool(_SPECIAL.fullmatch(token))


def is_unknown(token: str) -> bool:
    return is_special(token) and ("unk" in token.lower() or "\u2047" in token)


def may_be_blank(token: str) -> bool:
    return token in ("", "-", "_", "ε", "∅") or (is_special(token) and token not in _DELIMITERS)


def named_blank(tokens: Sequence[str]) -> int | None:
    folded = [token.lower() for token in tokens]
    return next((folded.index(name) for name in _BLANKS if name in folded), None)


def named_delimiter(tokens: Sequence[str]) -> int | None:
    """Finds the word delimiter's class by name. If it is repeated, the last wins (PaddleOCR)."""
    places = {token.lower(): index for index, token in enumerate(tokens)}
    if "{" in places:  # In a vocabulary for print, the bar is one more character.
        places.pop("|", None)
    return next((places[name] for name in _DELIMITERS if name in places), None)


def _is_one_character(token: str) -> bool:
    """Whether a reader sees one character, such as an accented letter, a flag or an emoji."""
    return all(unicodedata.category(c) in ("Mn", "Mc", "Me", "Cf", "So", "Sk") for c in token[1:])


def kind_of(tokens: Collection[str], has_delimiter: bool) -> str:
    """Classifies a vocabulary by its ordinary `tokens`: "characters", "tokens" (such as phones),
    "subwords", or "mixed" (Chinese characters, and subwords for other scripts)."""
    long = [token for token in tokens if not _is_one_character(token)]
    if not long:
        return "characters"
    has_marks = any(map(_SUBWORD.fullmatch, long))
    unspaced = sum(bool(UNSPACED_CHARACTER.fullmatch(token)) for token in tokens)
    if unspaced > len(tokens) / (20 if has_marks else 4):
        if sum(bool(UNSPACED_CHARACTER.search(token)) for token in long) > unspaced / 10:
            return "subwords"
        return "mixed" if has_marks else "characters"
    if has_marks:
        return "subwords"
    if sum(bool(_ARPABET.fullmatch(token)) for token in long) > len(long) * 3 / 4 >= 9:
        return "tokens"
    if not has_delimiter:
        return "tokens" if len(long) >= len(tokens) / 10 else "characters"
    # An alphabet may have a few tokens like "ch". If most split into letters, they are subwords.
    singles = set(tokens)
    divisible = sum(token.isalpha() and singles.issuperset(token) for token in long)
    return "subwords" if divisible > len(tokens) / 2 else "characters"


def pieces_of(tokens: Sequence[str], kind: str) -> list[bytes]:
    """Returns each token's piece: the bytes it adds to a text, with a space at a word boundary."""

    def some(pattern: str) -> bool:
        return kind != "characters" and any(map(re.compile(pattern).fullmatch, tokens))

    word_pieces, continued = some("##.+"), some(".+@@")
    byte_level = some("Ġ.+") and all(ord(c) < 0x144 for token in tokens for c in token)

    def piece(token: str) -> bytes:
        if byte := BYTE.fullmatch(token):
            return bytes.fromhex(byte[1])
        if is_special(token) and not is_unknown(token):
            return b""
        if kind == "tokens":
            return f" {token} ".encode()
        if kind == "characters":
            return token.encode()
        if byte_level:
            return token.translate(_BYTE_OF).encode("latin-1", errors="replace")
        if word_pieces and not is_unknown(token):
            token = token[2:] if token.startswith("##") else f" {token}"
        elif continued:
            token = token[:-2] if token.endswith("@@") else f"{token} "
        return re.sub("▁|Ġ|</w>$", " ", token).encode()

    return list(map(piece, tokens))
