"""Folds text for scoring: removes punctuation, case, compatibility forms and control tokens."""

import re
import sys
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrays import offsets_of, owners
from seqtool.arrow.buffers import to_numpy
from seqtool.text.vocabulary.punctuation import (
    APOSTROPHES,
    OPTIONAL_MARK,
    SILENT,
    UNSPACED,
    Punctuation,
    is_punctuation,
)

# The one character that stands for a recogniser's mark of something unknown.
UNKNOWN = "\ufffd"
# U+2047 is how SentencePiece writes the unknown token.
_UNKNOWN_MARKS = re.compile(r"(?i)<unk>|\[unk\]|\u2047")
# A blank or a subtitle tag may occur within a word. Other control tokens separate words.
_BLANK_TOKENS = re.compile(
    r"(?i)<(?:pad|blank|blk|ctc_blank|eps|/?[ibu]|/?font[^<>]*)>|\[(?:pad|blank)\]"
)
_CONTROL_TOKENS = re.compile(
    r"(?i)<\|[^<>|\s]+\|>|<(?:/?s|[bes]os|sos/eos|eo[ub])>|\[(?:cls|sep)\]"
)
_DASH = "[-\u2010-\u2013]"
_OPERAND_BEFORE = r"(?:(?<=[\d)])|(?<=\b[^\W_])(?<!['\u2019].))"  # A number, or a single letter.
_OPERAND_AFTER = r"(?=[-(]?\.?\d|\(|(?![aAI] [^\W\d])[^\W_]\b(?!['\u2019]))"
# The punctuation that changes a number or a formula.
_MATHEMATICS = re.compile(
    "|".join(
        [
            rf"(?<![^\W{UNSPACED}])(?<![)\]])(?<!{_DASH})"
            rf"{_DASH}(?=[$\u00a3\u00a5\u20ac]?\.?\d)",  # -5
            r"(?:(?<=[=*^+])|(?<=[=*^+] ))-(?=[\w(])",  # y = -x
            r"(?<![\w.])\.(?=\d)|(?<=\d)[\u00b7\u066b](?=\d)",  # .5, and other decimal points
            rf"(?<=\d)(?:{_DASH}|/)(?=\d)|(?<=\d[eE])-(?=\d)",  # 5-3, 1/2, 1e-5
            rf"{_OPERAND_BEFORE}(?: (?:{_DASH}|[*/]) |\*\*?){_OPERAND_AFTER}",  # x - 1, 2*y
            r"(?<=[\w)]) ?\^ ?(?=[-\w({])|!(?==)|~(?= ?\.?\d|=)",  # x^2, a != b, ~5
        ]
    )
)
# That pattern is slow to search for, so it is tried only at these marks.
_MAY_BE_MATHEMATICS = re.compile(r"[-\u2010-\u2013*/^~!.\u00b7\u066b]")
_POWER = re.compile(r"(?<=\d)(?=[\u00b2\u00b3\u00b9\u2070\u2074-\u2079])")
_PUNCTUATION = Punctuation()

# The contexts in which punctuation is folded differently than it is between two letters.
_IN_CONTEXT = (
    "[<[]|(^|[^\\pL\\pN])['\u2019]|['\u2019]($|[^\\pL\\pN])|\\pN[,:\uff0c\uff1a]\\pN|\\.[.\\pN]"
    "|[-\u2010-\u2013][$\u00a3\u00a5\u20ac]?\\pN|/\\pN| [-\u2010-\u2013/] "
    "|[*^~]|[!\uff01]=|[=+] ?-|[\u00b7\u066b]\\pN"
    f"|[{UNSPACED}]['\u2019]|['\u2019][{UNSPACED}]"
)
_WIDE_MARKS = "\u3000\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f"  # In most Chinese sentences.
# What each code point becomes between two letters, filled in as they are met.
_FOLDED_CODES = np.zeros(sys.maxunicode + 1, np.uint32)
_NOT_SEEN, _DROPPED, _NEEDS_CONTEXT, _ROW_END = range(4)  # Control codes; folding removes them.


class _Compatibility(dict[int, str]):
    """A `str.translate` table for NFKC that turns no mark into letters, and spaces fractions."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        plain = unicodedata.normalize("NFKC", character)
        is_lone_accent = plain[0] == " " and not plain.isspace()
        if character in APOSTROPHES:
            plain = character.replace("\u00b4", "`")  # NFKC would make that a lone accent.
        elif is_lone_accent or (is_punctuation(character) and plain.isalpha()):
            plain = SILENT
        elif "\u2044" in plain:
            plain = f" {plain} ".replace("\u2044", "/")
        self[code] = plain
        return plain


_COMPATIBILITY = _Compatibility()


def _without_punctuation(text: str) -> str:
    plain, parts, done = _PUNCTUATION.removed(text), [], 0
    for mark in _MAY_BE_MATHEMATICS.finditer(text):
        start = mark.start() - (text[mark.start() - 1 : mark.start()] == " ")
        if mark.start() >= done and (
            kept := _MATHEMATICS.match(text, max(start, done))
            or _MATHEMATICS.match(text, mark.start())
        ):
            parts += [plain[done : kept.start()], re.sub(_DASH, "-", kept[0])]
            done = kept.end()
    return "".join(parts) + plain[done:]


def folded(text: str) -> str:
    """Folds one text. The result may have extra white space.

    >>> folded("Wait\u2014it\u2019s 1\u00bd Acme\u2122 \ufb01les!").split()
    ['wait', "it's", '1', '1/2', 'acme', 'files']
    """
    if "<" in text or "[" in text:
        text = _CONTROL_TOKENS.sub(" ", _BLANK_TOKENS.sub("", text))
    text = _UNKNOWN_MARKS.sub(UNKNOWN, text)
    if not unicodedata.is_normalized("NFKC", text):
        text = unicodedata.normalize("NFKC", _POWER.sub(" ", text).translate(_COMPATIBILITY))
    text = _without_punctuation(text).replace(SILENT, "").casefold()
    if text.isascii():
        return text
    text = OPTIONAL_MARK.sub("", text).replace("\u2212", "-")
    # Folding takes a few letters apart, and leaves a second dot on the Turkish capital i.
    return unicodedata.normalize("NFC", text.replace("i\u0307", "i"))


def _folded_code(character: str) -> int:
    result = folded(f"a{character}a")[1:-1]
    category = unicodedata.category(character)
    may_combine = category[0] == "M" or category == "Cn" or "\u1100" <= character <= "\u11ff"
    if (
        may_combine
        or len(result) > 1
        or not (unicodedata.is_normalized("NFKC", character) or character in _WIDE_MARKS)
        or (character in APOSTROPHES and character not in "'\u2019")
    ):
        return _NEEDS_CONTEXT
    return ord(result) if result else _DROPPED


def folded_column(texts: pa.Array) -> pa.Array:
    """Folds a column by table look-up, calling `folded` only where context matters."""
    each = texts.to_pylist()
    ends = offsets_of(to_numpy(pc.utf8_length(texts)) + 1)
    codes = np.frombuffer(" ".join([*each, ""]).encode("utf-32-le"), np.uint32)
    results = _FOLDED_CODES.take(codes)
    if not results.all():
        for code in np.unique(codes[results == _NOT_SEEN]).tolist():
            _FOLDED_CODES[code] = _folded_code(chr(code))
        results = _FOLDED_CODES.take(codes)
    needs_context = to_numpy(pc.match_substring_regex(texts, _IN_CONTEXT))
    needs_context[owners(ends, np.flatnonzero(results == _NEEDS_CONTEXT))] = True
    results[ends[1:] - 1] = _ROW_END
    whole = str(results.data, "utf-32-le").replace(chr(_DROPPED), "")
    plain = whole.split(chr(_ROW_END))[:-1]
    for row in np.flatnonzero(needs_context).tolist():
        plain[row] = folded(each[row])
    return pa.array(plain, pa.large_string())
