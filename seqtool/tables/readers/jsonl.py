"""JSON Lines, read whole, so that every row has a say in a column's type.

pyarrow's own reader would turn text that looks like a date into a timestamp, and round integers
above 2^63.
"""

import io
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.tables.readers.base import OpenTable, whole_table

MAX_BYTES = 64_000_000
_SPELT_NUMBERS = ("inf", "-inf", "nan")


def _rows(data: bytes) -> Iterator[dict[str, Any]]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(
            f"it is not Parquet, Arrow or JSON Lines in UTF-8 (byte {error.start} is not UTF-8)"
        ) from None
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except json.JSONDecodeError as error:
            raise DataError(
                f"line {number} is not JSON ({error.msg} at character {error.colno}); "
                "input must be Parquet, Arrow, or one JSON object a line"
            ) from None
        except (ValueError, RecursionError):
            raise DataError(
                f"line {number} is nested too deeply, or a number is too long"
            ) from None
        if not isinstance(row, dict):
            raise DataError(f'line {number} is not an object such as {{"tokens": [1, 2, 3]}}')
        yield row


def _with_spelt_numbers(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_spelt_numbers, value))
    return float(value) if value in _SPELT_NUMBERS else value


def _leaves(values: list[Any]) -> tuple[int, list[Any]]:
    depth = 0
    while any(isinstance(value, list) for value in values):
        depth += 1
        values = [leaf for value in values if isinstance(value, list) for leaf in value]
    return depth, values


def _column(name: str, values: list[Any]) -> pa.Array:
    depth, leaves = _leaves(values)
    kinds = set(map(type, leaves)) - {type(None)}
    if str in kinds and kinds & {int, float}:
        values = _with_spelt_numbers(values)
    try:
        if bool in kinds and len(kinds) > 1:
            raise ValueError("true or false among other values")
        if kinds == {int} and max(filter(None, leaves), default=0) >= 1 << 63:
            type_ = pa.uint64()
            for _ in range(depth):
                type_ = pa.list_(type_)
            return pa.array(values, type_)
        return pa.array(values)
    except (ValueError, TypeError, OverflowError) as error:
        raise DataError(f"the values of column {name!r} do not fit one type: {error}") from None


def open_jsonl(start: bytes, rest: BinaryIO) -> OpenTable:
    data = start + rest.read(MAX_BYTES)
    if len(data) > MAX_BYTES:
        raise DataError(
            f"it is not Parquet or Arrow, and JSON Lines is read only up to "
            f"{MAX_BYTES // 10**6} MB; convert it to Parquet first"
        )
    rows = list(_rows(data))
    names = dict.fromkeys(name for row in rows for name in row)
    if not names:
        raise DataError("it holds no rows with columns")
    table = pa.table({name: _column(name, [row.get(name) for row in rows]) for name in names})
    return whole_table("jsonl", table)
