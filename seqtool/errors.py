"""Everything that seqtool raises on purpose. A message names the cause and the way out."""

import re
from collections.abc import Callable, Collection, Iterable

# Control codes, line separators, overrides of the writing direction, and a file name's stray bytes.
_ACTIVE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What stands between a URI's :// and its host. A password may hold a slash, as AWS's do, so
# name:123/x@y is a host, a port and a path, except on S3, which has no ports.
CREDENTIALS = r"[^/?\s]*@|(?:(?<=s3://)|(?![^/:]*:\d+\b))[^/?\s:\[]*:\S[^@]*@(?:[^/?\s]*@)?"


def without_secrets(text: str) -> str:
    """Without the credentials and the query of any URI in it."""
    text = re.sub(f"(?<=://)(?:{CREDENTIALS})", "", text, flags=re.IGNORECASE)
    before, separator, rest = text.partition("://")
    return before + separator + re.sub(r"\?\S*[^\s'\"):;,.]", "", rest)


class SeqtoolError(Exception):
    """Bad data or a failed run."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class StoreError(SeqtoolError):
    """A remote file system failed, and may do better on another try."""


class UsageError(SeqtoolError, ValueError):
    """A wrong call."""

    exit_status = 2


class DataError(SeqtoolError, ValueError):
    """Input that cannot be used as it is."""


class BadRowsError(DataError):
    """Rows that fail one check, in rising order. `cause(row)` words the failure of any of them.

    `operand` names the argument or column at fault.
    """

    def __init__(self, rows: Iterable[int], cause: Callable[[int], str], operand: str = "") -> None:
        self.rows = [int(row) for row in rows]
        self.cause = cause
        self.operand = operand
        where = f"{operand}, row {self.rows[0]}" if operand else f"row {self.rows[0]}"
        super().__init__(f"{where}: {cause(self.rows[0])}")

    def __reduce__(self) -> tuple[type[DataError], tuple[str]]:
        # `cause` holds the input and cannot cross to another process; the message can.
        return DataError, (str(self),)


def refuse_rows(rows: Collection[int], cause: Callable[[int], str], operand: str = "") -> None:
    if len(rows):
        raise BadRowsError(rows, cause, operand)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def byte_size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.0f} PB"


def printable(text: str) -> str:
    """With backslash escapes for what a terminal would act on, or a reader take for a new line."""
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
