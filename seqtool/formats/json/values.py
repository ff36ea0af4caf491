"""Parses JSON Lines with Python's own parser. That is slow, but it finds new keys, keeps every
integer exact, and can name the line that is at fault."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from io import StringIO
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level
from seqtool.errors import DataError
from seqtool.formats.json import shapes
from seqtool.formats.text.stream import Block

# Parquet readers stop at 49 nested lists, and a command may add a few levels.
MAX_DEPTH = 32
_TOO_DEEP = f"nested too deeply; the limit is {MAX_DEPTH} lists and objects within each other"
_KINDS = {list: "list", dict: "object", bool: "bool", int: "int", float: "float", str: "non_finite"}


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise DataError(f"the key {key!r} comes twice in one object")
    return members


def _float(text: str) -> float:
    """Rounds to float64, as any reader does, but refuses an overflow such as 1e400."""
    if math.isinf(value := float(text)):
        raise _rounding_error(text)
    return value


def exact_float(text: str) -> float:
    """Parses a float, and refuses one that float64 would change. More than 17 digits are accepted
    only if they are the float's own digits, as %.20f prints them."""
    value = _float(text)
    digits = len(text.lower().partition("e")[0].replace(".", "").strip("-0"))
    if digits and not value:
        raise _rounding_error(text)
    if digits > 17 and Decimal(text) != Decimal(f"{value:.{digits - 1}e}"):
        raise _rounding_error(text)
    return value


def _rounding_error(text: str) -> DataError:
    return DataError(
        f"float64 would make {text[:40]} into {float(text)}", "put it in quotes, as text"
    )


def _rows(block: Block, in_place: bool) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(
        object_pairs_hook=_object, parse_float=exact_float if in_place else _float
    )
    for number, line in enumerate(StringIO(block.decoded(), newline=None), block.first):
        if not line.strip():
            continue
        place = f"{block.unit} {number}"
        try:
            row = decoder.decode(line)
        except json.JSONDecodeError as error:
            raise DataError(
                f"{place} is not JSON ({error.msg} at character {error.colno})",
                "input must be one JSON object per line, or one array of objects",
            ) from None
        except RecursionError:
            raise DataError(f"{place} is {_TOO_DEEP}") from None
        except DataError as error:
            raise DataError(f"{place}: {error.reason}", error.remedy) from None
        except ValueError:
            raise DataError(f"{place} has an integer of thousands of digits") from None
        if not isinstance(row, dict):
            raise DataError(f'{place} is not an object such as {{"tokens": [1, 2, 3]}}')
        yield row


def _kinds(values: list[Any]) -> dict[str, object]:
    types = set(map(type, values))
    kinds: dict[str, object] = {_KINDS[each]: None for each in types if each in _KINDS}
    if int in types:
        integers = [value for value in values if type(value) is int]
        kinds |= shapes.integer_kinds(min(integers), max(integers))
    if str in types:
        texts = (v for v in values if isinstance(v, str) and v not in shapes.NON_FINITE_TEXTS)
        if (text := next(texts, None)) is not None:
            kinds["text"] = text[:40]
    return kinds


def text_array(texts: list[str | None]) -> pa.Array:
    """Avoids `pa.array`, which would import pandas. That takes longer than a small job."""
    encoded = [(text or "").encode() for text in texts]
    valid = np.array([text is not None for text in texts], bool)
    offsets = offsets_of(list(map(len, encoded))).astype(np.int32)
    parts = [buffers.bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), parts)


def _scalars(values: list[Any], type_: pa.DataType, valid: Array | None) -> pa.Array:
    if type_ == pa.null():
        return pa.nulls(len(values))
    if type_ == pa.string():
        return text_array(values)
    if valid is not None:
        values = [0 if value is None else value for value in values]
    dtype = "?" if type_ == pa.bool_() else buffers.numpy_type(type_)
    return buffers.from_numpy(np.array(values, dtype), valid)


def _broken_text_error(column: str, error: UnicodeEncodeError) -> DataError:
    passage = error.object[max(0, error.start - 20) : error.end]
    return DataError(
        f"a text in column {column!r} has half of a character, at the end of {passage!a}",
        "remove that escape from the file",
    )


class _ArrayBuilder:
    """Builds Arrow arrays from JSON values, and enforces the limits on keys, cells and depth."""

    def __init__(self, block_bytes: int) -> None:
        self._keys_left, self._cells_left = shapes.MAX_KEYS, shapes.MAX_CELLS + block_bytes

    def of_objects(
        self, objects: list[Any], valid: Array | None = None, column: str = "", depth: int = 0
    ) -> pa.Array:
        names = dict.fromkeys(name for each in objects for name in each or ())
        self._keys_left -= len(names)
        self._cells_left -= len(names) * len(objects)
        if min(self._keys_left, self._cells_left) < 0:
            raise shapes.too_many_keys(len(names), column if depth else None)
        objects = [each or {} for each in objects]
        members = [
            self._array([each.get(name) for each in objects], column if depth else name, depth)
            for name in names
        ]
        type_ = pa.struct(zip(names, (member.type for member in members), strict=True))
        return pa.Array.from_buffers(type_, len(objects), [buffers.bitmap(valid)], children=members)

    def _array(self, values: list[Any], column: str, depth: int) -> pa.Array:
        kinds = _kinds(values)
        shapes.refuse_clash(kinds, column)
        valid = np.array([value is not None for value in values]) if None in values else None
        if "list" not in kinds and "object" not in kinds:
            try:
                return _scalars(values, shapes.JsonShape(kinds).type(), valid)
            except OverflowError:
                raise shapes.mixed_types_error(
                    column, f"{kinds['long']} has more than 64 bits"
                ) from None
            except UnicodeEncodeError as error:
                raise _broken_text_error(column, error) from None
        if depth == MAX_DEPTH:
            raise DataError(f"column {column!r} is {_TOO_DEEP}")
        if "object" in kinds:
            return self.of_objects(values, valid, column, depth + 1)
        level = Level(offsets_of([len(value or ()) for value in values]), valid)
        entries = [entry for value in values for entry in value or ()]
        return level.wrap(self._array(entries, column, depth + 1))


def parse_slowly(block: Block, in_place: bool) -> pa.Array:
    """The block's rows as a struct array. `in_place` refuses a number that float64 would round."""
    return _ArrayBuilder(len(block.data)).of_objects(list(_rows(block, in_place)))
