"""The backslashes that seqtool adds to text in TSV and CSV.

Other programs' backslashes mean themselves. So a reader undoes escapes only in a file whose every
cell is just as `escaped` would write it, and `escaped` writes nothing that passes for a Windows
path or for TeX.
"""

import re

from seqtool.errors import printable

# A spreadsheet would run such text. These three patterns are also for pyarrow.
FORMULA = r"(?s)^\\*[ \t\r\n]*(?:=|[-+@].*[(|!])"
# Matches at least all the text that `escaped` changes.
MAY_BE_ESCAPED = r'^[-+@="]|[\\\x00-\x1f\x7f-\x{9f}\x{2028}-\x{202e}\x{2066}-\x{2069}]'
# In many countries a spreadsheet splits CSV at semicolons.
NEEDS_QUOTES = r'[",;\t\r\n]'
# A CSV reader takes a leading quote as the start of a field that spans lines.
_ACTED_ON = re.compile(r'=|[-+@].*[(|!]|"')
_ESCAPE = re.compile(r'\\(?:[\\tnr]|x[0-9a-f]{2}|u20[0-9a-f]{2})|^\\(?=[-+@="])')
_SHORT = {"\\t": "\t", "\\n": "\n", "\\r": "\r", "\\\\": "\\", "\\": ""}
_LONG = {"\\t": "\\x09", "\\n": "\\x0a", "\\r": "\\x0d"}
_PATH_COLUMN = re.compile(r"path|file|dir|folder|audio|wav", re.IGNORECASE)
_PATH_OR_TEX = re.compile(
    r"""^([A-Za-z]:|\.\.?|\\)?\\  # C:\new, .\new, \\nas, \nu
    | \\[tnr][^\\]*\.[A-Za-z]\w{0,6}$  # clips\take.wav
    | [ $({\["'`/=^_]\\[tnr]  # $\theta, a \times b
    | \b[A-Z]:\\[tnr]  # in C:\temp
    """,
    re.VERBOSE,
)


def escaped(text: str, column: str = "") -> str:
    cell = printable(text.replace("\\", "\\\\"))
    if "\\" in cell and (_PATH_COLUMN.search(column) or _PATH_OR_TEX.search(cell)):
        cell = _ESCAPE.sub(lambda match: _LONG.get(match[0], match[0]), cell)
    return "\\" + cell if _ACTED_ON.match(text) else cell


def _meaning(escape: re.Match[str]) -> str:
    return _SHORT[escape[0]] if escape[0] in _SHORT else chr(int(escape[0][2:], 16))


def unescaped(cell: str) -> str:
    return _ESCAPE.sub(_meaning, cell)


def guarded(text: str, column: str = "") -> str:
    """CSV has quotes for all else, so only a formula gets a backslash."""
    return "\\" + text if re.match(FORMULA, text) else text


def unguarded(cell: str) -> str:
    return cell.removeprefix("\\") if re.match(FORMULA, cell) else cell
