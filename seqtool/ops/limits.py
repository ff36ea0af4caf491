"""Stated limits. Input beyond them is refused before anything is allocated for it."""

from seqtool.errors import byte_size

MAX_WINDOW = 1 << 20
MAX_ROW_VALUES = 1 << 30


def too_many_values(values: int, itemsize: int) -> str:
    return (
        f"the result would hold {values:,} values ({byte_size(values * itemsize)}); the limit for "
        f"one row is {MAX_ROW_VALUES:,}, so split the row"
    )
