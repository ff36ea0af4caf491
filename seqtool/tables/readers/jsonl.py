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
from seqtool.ragged import offsets_of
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


def _array(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    nulls = pa.array([value is None for value in values], pa.bool_())
    if kinds == {list}:
        offsets = offsets_of([len(value or ()) for value in values]).astype("int32")
        entries = _array([entry for value in values for entry in value or ()])
        return pa.ListArray.from_arrays(offsets, entries, mask=nulls)
    if kinds == {dict} and (names := list(dict.fromkeys(k for v in values for k in v or ()))):
        members = [_array([(value or {}).get(name) for value in values]) for name in names]
        return pa.StructArray.from_arrays(members, names, mask=nulls)
    if bool in kinds and len(kinds) > 1:
        raise ValueError("true or false among other values")
    if str in kinds and kinds & {int, float}:
        values = [float(value) if value in _SPELT_NUMBERS else value for value in values]
    is_unsigned = kinds == {int} and max(filter(None, values), default=0) >= 1 << 63
    return pa.array(values, pa.uint64() if is_unsigned else None)


def _column(name: str, values: list[Any]) -> pa.Array:
    try:
        return _array(values)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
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
