"""Every error that seqtool raises on purpose. A message names the cause and how to fix it."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, SupportsIndex

# Control codes, line separators, overrides of the writing direction, and a file name's stray bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What stands between a URI's :// and its host. A password may hold a slash, as AWS's do, so
# name:123/x@y is a host, a port and a path, except on S3, which has no ports.
CREDENTIALS = r"[^/?\s]*@|(?:(?<=s3://)|(?![^/:]*:\d+\b))[^/?\s:\[]*:\S[^@]*@(?:[^/?\s]*@)?"
# After a password, everything up to a later @ may still be part of the password.
_UNCLEAR_CREDENTIALS = r"[^/?\s:@]*:[^\s@]*@\S*@"


def without_secrets(text: str) -> str:
    """Removes the credentials and the query from any URI in the text."""
    text = re.sub(
        f"(?<=://)(?:{_UNCLEAR_CREDENTIALS}|{CREDENTIALS})", "", text, flags=re.IGNORECASE
    )
    before, separator, rest = text.partition("://")
    return before + separator + re.sub(r"\?\S*[^\s'\"):;,.]", "", rest)


class SeqtoolError(Exception):
    """Bad data or a failed run. It holds the location, the `reason` and the `remedy`.

    A remedy names options in their Python form, in backticks, such as `label_pad=-100`.
    """

    exit_status = 1
    column = ""
    row: int | None = None
    remark = ""

    def __init__(self, reason: str, remedy: str = "", source: str = "") -> None:
        super().__init__(without_secrets(reason))
        self.reason, self.remedy, self.source = map(without_secrets, (reason, remedy, source))

    def _place(self) -> str:
        column = f"column {self.column!r}" if self.column else ""
        row = "" if self.row is None else f"row {self.row}"
        place = ", ".join(filter(None, [self.source, column, row]))
        return f"{place}: " if place else ""

    def message(self, format_options: Callable[[str], str] = str) -> str:
        """The whole message. `format_options` rewrites the remedy's options, such as into flags."""
        remedy = f"; {format_options(self.remedy)}" if self.remedy else ""
        remark = f" ({self.remark})" if self.remark else ""
        return self._place() + self.reason + remedy + remark

    def __str__(self) -> str:
        return self.message()

    def is_like(self, other: "SeqtoolError") -> bool:
        """Whether the two errors differ only in their source."""
        fields = ("reason", "remedy", "column", "row")
        return all(getattr(self, name) == getattr(other, name) for name in fields)


class StoreError(SeqtoolError):
    """A remote file system failed, and may do better on another try."""


class UsageError(SeqtoolError, ValueError):
    """A call or a command with wrong arguments."""

    exit_status = 2


class DataError(SeqtoolError, ValueError):
    """Input that cannot be used as it is."""


class DamagedError(DataError):
    """A file that its own format's reader fails on."""

    def _place(self) -> str:
        return f"{self.source} is "


def damaged(cause: str) -> DataError:
    """The error for a file that fails one of seqtool's own integrity checks."""
    return DataError(f"it is damaged: {cause}")


class Fault(NamedTuple):
    """What is wrong with one row."""

    reason: str
    remedy: str = ""
    table_remedy: str = ""  # Replaces `remedy` when the error is reported for a table's row.


class BadRowsError(DataError):
    """The sorted rows that fail one check. `cause(row)` describes the failure of any of them.

    `operand` names the argument or column at fault.
    """

    def __init__(
        self, rows: Iterable[int], fault: Callable[[int], Fault | str], operand: str = ""
    ) -> None:
        self.rows, self._fault, self.operand = [int(row) for row in rows], fault, operand
        super().__init__(*self.fault(self.rows[0])[:2], source=operand)
        self.row = self.rows[0]

    def fault(self, row: int) -> Fault:
        found = self._fault(row)
        return Fault(found) if isinstance(found, str) else found

    def cause(self, row: int) -> str:
        return self.fault(row).reason

    def renumbered(
        self, rows: Iterable[int], operand: str, prefix: Callable[[int], str] = lambda row: ""
    ) -> "BadRowsError":
        """A copy with new row numbers. Rows that get the same number keep the first fault."""
        firsts: dict[int, int] = {}
        for new, old in zip(rows, self.rows, strict=True):
            firsts.setdefault(int(new), old)

        def fault(row: int) -> Fault:
            old = self.fault(firsts[row])
            return old._replace(reason=prefix(firsts[row]) + old.reason)

        return BadRowsError(firsts, fault, operand)

    def __reduce__(self) -> tuple[type[DataError], tuple[str]]:
        # `fault` holds the input and cannot cross to another process; the message can.
        return DataError, (str(self),)


def refuse_rows(
    rows: Collection[int], fault: Callable[[int], Fault | str], operand: str = ""
) -> None:
    if len(rows):
        raise BadRowsError(rows, fault, operand)


@contextmanager
def errors_from(source: str) -> Iterator[None]:
    """Sets `source` on any DataError or UsageError from the block that has no source yet."""
    try:
        yield
    except (DataError, UsageError) as error:
        error.source = error.source or source
        raise


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise UsageError(f"{option} must be one of {', '.join(choices)}, not {value!r}")


def check_count(option: str, value: object, least: int = 1) -> None:
    """Refuses all but an integer of at least `least`, or None for an option that was left out."""
    if value is not None and not (isinstance(value, SupportsIndex) and int(value) >= least):
        raise UsageError(f"{option} must be a whole number from {least}, not {value!r}")


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def quoted_list(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def byte_size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.0f} PB"


def printable(text: str) -> str:
    """Escapes the characters that a terminal would act on, or a reader take for a new line."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
