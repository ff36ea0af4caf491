"""Backslashes in cells: the guard that disarms a spreadsheet formula, and `csv_escapes`."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.formats.text.values import each

# A spreadsheet would run such text: =A1, +SUM(A1) or -cmd|' /C calc'!A0. But not "- Yes! (laughs)".
FORMULA = r"(?s:[ \t\r\n]*(?:=|[-+@].*(?:\w\(|\|.*!)))"
# Text that starts like a guarded formula gets one more backslash, so that it can be read back.
NEEDS_GUARD = rf"^\\*{FORMULA}"
GUARDED = rf"^\\+{FORMULA}"
# CSV that was written with escapes has a guard before more kinds of text.
GUARDED_WITH_ESCAPES = r"(?s)^\\+[ \t\r\n]*(?:=|[-+@].*[(|!])"
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_MEANINGS = {escape: character for character, escape in _ESCAPES.items()}
_MEANINGS |= {"\\b": "\b", "\\f": "\f", "\\v": "\v", "\\": ""}
_ESCAPE = re.compile(r'\\(?:[\\tnrbfv]|x[0-9a-f]{2}|u20[0-9a-f]{2})|^\\(?= *[-+@="])')


def escaped(texts: pa.Array) -> pa.Array:
    for character, escape in _ESCAPES.items():
        texts = pc.replace_substring(texts, character, escape)
    return texts


def _meaning(escape: re.Match[str]) -> str:
    return _MEANINGS[escape[0]] if escape[0] in _MEANINGS else chr(int(escape[0][2:], 16))


def unescaped(cells: pa.Array) -> pa.Array:
    if not pc.match_substring(cells, "\\").true_count:
        return cells
    return each(cells, lambda cell: _ESCAPE.sub(_meaning, cell)).cast(cells.type)


def unguarded(cells: pa.Array, guarded: str) -> pa.Array:
    is_guarded = pc.match_substring_regex(cells, guarded)
    if not is_guarded.true_count:
        return cells
    return pc.if_else(is_guarded, pc.utf8_slice_codeunits(cells, 1), cells)
