"""Refuses a file that is not UTF-8 text, or that only looks like a table of text."""

import re

from seqtool.errors import DataError

UNKNOWN_KIND = (
    "it is not a kind of file that seqtool reads as a table",
    "save a spreadsheet as CSV in UTF-8, unpack an archive, give audio to `Infer()`, and export "
    "other data as Parquet or JSON Lines",
)
_WIDE_TEXT = re.compile(rb"\xff\xfe|(\0\0)?\xfe\xff|([ -~]\0){4}|(\0[ -~]){4}")
# Matches a NUL in the first line, a first byte that is invalid in UTF-8, PDF, XML or HTML.
_NO_TABLE = re.compile(rb"[^\n]*\0|[\x80-\xbf\xff]|%PDF-|\s*<(\?xml|(?i:!doctype|html))")


def refuse_wrong_text(start: bytes) -> None:
    """`start` is a file's first few kilobytes."""
    if _WIDE_TEXT.match(start):
        raise DataError("it is text in UTF-16 or UTF-32", "save it as UTF-8")
    if start.startswith(b"version https://git-lfs"):
        raise DataError("it is a Git LFS pointer, not the data", "fetch it with git lfs pull")


def refuse_foreign(start: bytes) -> None:
    refuse_wrong_text(start)
    if _NO_TABLE.match(start):
        raise DataError(*UNKNOWN_KIND)
