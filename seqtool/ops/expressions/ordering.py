"""Compares texts and categories by meaning, since alphabetically "10" comes before "9"."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.errors import DataError, Fault, quoted_list
from seqtool.ops.expressions.terms import Term

# A number, perhaps with a currency or a unit, or a time: $9.50, 9 ms, 9:05 PM, 9 days 00:00:00.
NUMBER = (
    r"^\s*[-+\x{2212}]?\p{Sc}?\s?\.?\d[\d.,:/]*([eE][-+]?\d+)?"
    r"\s?(\pL{1,7}|\p{Sc}|%)?( [\d:.]+)?\s*$"
)
DIGITS = r"^\d+(:\d\d)*$"  # These sort correctly as text, if they are equally long.
ISO_DATE = r"^\d{4}-\d\d(-\d\d([T ]\d[\d:.]*(Z|[-+][\d:]+)?)?)?$"
ISO_DAY = r"^\d{4}-\d\d-\d\d$"  # These sort correctly as text too, which is much faster.
TIME_ZONE = r":[\d.]+[-+][\d:]+$"
# DATE also matches 3/4/2024, 4.3.24, 2024/3/4, Mon, 4 Mar 2024 and March 4, 2024.
_DAY = r"\d{1,4}[-/. ](\d\d?|\pL{3,9})[-/. ]\d{1,4}|\pL{3,9}\.? \d\d?, \d{4}"
DATE = rf"{ISO_DATE}|^(\pL{{3,9}},? )?({_DAY})([T ,].*)?$"


def matches(texts: pa.Array, pattern: str) -> Array:
    """Returns which texts match the pattern. A null does not match."""
    return buffers.to_numpy(pc.match_substring_regex(texts, pattern).fill_null(False))


def are_days(texts: pa.Array) -> bool:
    return bool(pc.match_substring_regex(pc.unique(texts), ISO_DAY).false_count == 0)


def ranks(term: Term, values: pa.Array) -> pa.Array:
    """Returns the position of each value among the term's ordered categories."""
    assert term.order is not None
    try:
        places = pc.index_in(values.cast(term.order.type), term.order)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        places = pa.nulls(len(values), pa.int32())
    if places.null_count > values.null_count and len(term.order):
        other = values.filter(pc.and_(places.is_null(), values.is_valid()))[0].as_py()
        raise DataError(
            f"{other!r} is not among the ordered categories of {term.name!r}",
            f"those are {quoted_list(term.order.to_pylist())}",
        )
    return places


def as_times(sides: list[pa.Array]) -> list[pa.Array]:
    days = [pc.replace_substring_regex(side, r"^(\d{4}-\d\d)$", r"\1-01") for side in sides]
    with suppress(pa.ArrowInvalid):
        return [pc.utf8_rtrim(side, "Z").cast(pa.timestamp("us")) for side in days]
    try:
        return [side.cast(pa.timestamp("us", "UTC")) for side in days]
    except pa.ArrowInvalid as error:
        remedy = 'if one has a time zone, all need one, as in "2024-06-01T12:00Z"'
        cause = str(error).partition(". ")[0]
        raise DataError(f"the dates cannot be compared ({cause})", remedy) from None


def compare_by_meaning(template: Term, left: pa.Array, right: pa.Array, is_equality: bool) -> Array:
    """Returns -1, 0 or 1 for each pair of texts. ISO dates are compared as times. A pair with any
    other date is a bad row, and so is a pair with a number, unless it sorts correctly as text."""
    sides = [left, right]
    # Any text that is no date at all surely differs from one.
    either = np.logical_and if is_equality else np.logical_or
    is_date = either(matches(left, DATE), matches(right, DATE))
    is_iso = matches(left, ISO_DATE) & matches(right, ISO_DATE)
    is_number = (matches(left, NUMBER) | matches(right, NUMBER)) & ~is_date & (not is_equality)
    if is_number.any():  # The ids 007 and 012 are in order.
        lengths = [buffers.to_numpy(pc.utf8_length(side)) for side in sides]
        is_number &= ~(matches(left, DIGITS) & matches(right, DIGITS) & np.equal(*lengths))

    def fault(at: int) -> Fault:
        pair = f"{left[at].as_py()!r} and {right[at].as_py()!r}"
        if is_number[at]:
            remedy = "store numbers as numbers, and write them without quotes"
            return Fault(f"{pair} are text, which would be compared by letters", remedy)
        return Fault(f"{pair} are not both ISO dates", "write dates as 2024-06-01")

    template.refuse(len(template.levels), np.flatnonzero(is_number | (is_date & ~is_iso)), fault)
    order = _signs(left, right)
    if is_iso.any():
        order[is_iso] = _signs(*as_times([side.filter(is_iso) for side in sides]))
    return order


def _signs(left: pa.Array, right: pa.Array) -> Array:
    above, below = (buffers.to_numpy(test(left, right)) for test in (pc.greater, pc.less))
    return np.asarray(above.astype(np.int8) - below)
