"""JSON Lines, read whole, so that every row has a say in a column's type.

pyarrow's own reader would turn text that looks like a date into a timestamp, and round integers
above 2^63.
"""

import io
import json
import math
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa

from seqtool.arrays import offsets_of
from seqtool.errors import DataError
from seqtool.formats import compression_of, format_of
from seqtool.formats.base import InputFile, OpenTable, whole_table

MAX_BYTES = 64_000_000
# Parquet readers stop at 49 lists within each other, and a command may add a few.
MAX_DEPTH = 32
MAX_KEYS = 10_000
# Each key becomes a column, with a null for each object that lacks it. A file may have this many
# such gaps, and one more for each of its bytes.
_GAPS = 5_000_000
_SPELT_NUMBERS = ("inf", "-inf", "nan")
_TOO_DEEP = f"nested too deeply; the limit is {MAX_DEPTH} lists and objects within each other"


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise DataError(f"the key {key!r} comes twice in one object")
    return members


def _float(text: str) -> float:
    """Digits beyond float64's are rounded, as by any reader. But 1e400 is not infinity."""
    if math.isinf(value := float(text)):
        raise _changed(text)
    return value


def _exact_float(text: str) -> float:
    """More digits than float64's 17 must be those of the float itself, as %.20f prints them."""
    value = _float(text)
    digits = len(text.lower().partition("e")[0].replace(".", "").strip("-0"))
    if digits and not value:
        raise _changed(text)
    if digits > 17 and Decimal(text) != Decimal(f"{value:.{digits - 1}e}"):
        raise _changed(text)
    return value


def _changed(text: str) -> DataError:
    return DataError(
        f"float64 would make {text[:40]} into {float(text)}", "put it in quotes, as text"
    )


def _rows(data: bytes, is_replaced: bool) -> Iterator[dict[str, Any]]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(
            f"it is not Parquet, Arrow or JSON Lines in UTF-8 (byte {error.start} is not UTF-8)"
        ) from None
    decoder = json.JSONDecoder(
        object_pairs_hook=_object, parse_float=_exact_float if is_replaced else _float
    )
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            row = decoder.decode(line)
        except json.JSONDecodeError as error:
            raise DataError(
                f"line {number} is not JSON ({error.msg} at character {error.colno})",
                "input must be Parquet, Arrow, or one JSON object a line",
            ) from None
        except RecursionError:
            raise DataError(f"line {number} is {_TOO_DEEP}") from None
        except DataError as error:
            raise DataError(f"line {number}: {error.reason}", error.remedy) from None
        except ValueError:
            raise DataError(f"line {number} has an integer of thousands of digits") from None
        if not isinstance(row, dict):
            raise DataError(f'line {number} is not an object such as {{"tokens": [1, 2, 3]}}')
        yield row


class _Columns:
    """Makes arrays of JSON values, within the limits."""

    def __init__(self, file_bytes: int) -> None:
        self._keys_left, self._gaps_left = MAX_KEYS, _GAPS + file_bytes

    def of_objects(
        self, objects: list[Any], column: str = "", depth: int = 0
    ) -> dict[str, pa.Array]:
        names = dict.fromkeys(name for each in objects for name in each or ())
        self._keys_left -= len(names)
        self._gaps_left -= len(names) * len(objects) - sum(len(each or ()) for each in objects)
        if min(self._keys_left, self._gaps_left) < 0:
            owner = f"the objects in column {column!r}" if depth else "its rows"
            raise DataError(
                f"{owner} have {len(names):,} different keys, too many for each to be a column",
                'write keys that are data as a list, such as [{"key": "a", "value": 1}]',
            )
        objects = [each or {} for each in objects]
        return {
            name: self._array(
                [each.get(name) for each in objects], column if depth else name, depth
            )
            for name in names
        }

    def _array(self, values: list[Any], column: str, depth: int) -> pa.Array:
        kinds = set(map(type, values)) - {type(None)}
        if kinds not in ({list}, {dict}):
            try:
                return _scalars(values, kinds)
            except (ValueError, TypeError, OverflowError) as error:
                raise DataError(
                    f"the values of column {column!r} do not fit one type: {error}"
                ) from None
        if depth == MAX_DEPTH:
            raise DataError(f"column {column!r} is {_TOO_DEEP}")
        nulls = pa.array([value is None for value in values], pa.bool_())
        if kinds == {list}:
            offsets = offsets_of([len(value or ()) for value in values]).astype("int32")
            entries = [entry for value in values for entry in value or ()]
            return pa.ListArray.from_arrays(
                offsets, self._array(entries, column, depth + 1), mask=nulls
            )
        if members := self.of_objects(values, column, depth + 1):
            return pa.StructArray.from_arrays(list(members.values()), list(members), mask=nulls)
        return pa.array(values, pa.struct([]))


def _scalars(values: list[Any], kinds: set[type]) -> pa.Array:
    if kinds & {list, dict}:
        raise ValueError("lists or objects among other values")
    if bool in kinds and len(kinds) > 1:
        raise ValueError("true or false among other values")
    if str in kinds and kinds & {int, float}:
        if texts := [v for v in values if isinstance(v, str) and v not in _SPELT_NUMBERS]:
            raise ValueError(f"the text {texts[0][:40]!r} among numbers")
        values = [float(value) if value in _SPELT_NUMBERS else value for value in values]
    is_unsigned = kinds == {int} and max(filter(None, values), default=0) >= 1 << 63
    return pa.array(values, pa.uint64() if is_unsigned else None)


def open_jsonl(file: InputFile) -> OpenTable:
    data = file.start + file.rest.read(MAX_BYTES)
    if codec := compression_of(data):
        if codec not in ("gzip", "zstd"):
            raise DataError(f"it is compressed with {codec}", "decompress it first")
        data = pa.input_stream(pa.py_buffer(data), codec).read(MAX_BYTES + 1)
        if (inner := format_of(data).name) != "jsonl":
            raise DataError(f"it is {inner} compressed with {codec}", "decompress it first")
    if len(data) > MAX_BYTES:
        raise DataError(
            f"it is not Parquet or Arrow, and JSON Lines is read only up to "
            f"{MAX_BYTES // 10**6} MB of text",
            "split it between lines, and give all the parts",
        )
    columns = _Columns(len(data)).of_objects(list(_rows(data, file.options.get("in_place", False))))
    if not columns:
        raise DataError("it holds no rows with columns")
    return whole_table("jsonl", pa.table(columns))
