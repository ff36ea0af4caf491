"""Says how Arrow's values of each type are written as text, bare or as strict JSON."""

import base64
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.arrow.lists import is_list, list_level
from seqtool.arrow.unwrapping import union_members, unwrapped
from seqtool.errors import DataError
from seqtool.formats.text import printing
from seqtool.formats.text.printing import Printable

TEXT = pa.large_string()
_BYTES = {type_.id for type_ in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1))}
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def joined(*parts: str | pa.Array) -> pa.Array:
    """Concatenate texts row by row. A row is null if any of its parts is null."""
    import pyarrow.compute as pc  # Slow to import, and numbers and plain texts do not need it.

    arguments = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*arguments)


def each(array: pa.Array, to_text: Callable[[Any], str]) -> pa.Array:
    return pa.array(
        [None if value is None else to_text(value) for value in array.to_pylist()], TEXT
    )


def _is_number_or_boolean(type_: pa.DataType) -> bool:
    return buffers.is_number(type_) or pa.types.is_boolean(type_) or pa.types.is_null(type_)


def is_text(type_: pa.DataType) -> bool:
    """Whether JSON would put such a value in quotes."""
    is_bare = _is_number_or_boolean(type_) or pa.types.is_decimal(type_)
    return not (is_bare or pa.types.is_nested(type_))


def _zoned_texts(array: pa.Array) -> pa.Array:
    """Format timestamps in their zone, or in UTC where Arrow's local time is wrong: it overflows at
    the ends of its range, and drops the seconds that many zones' offsets had before 1972."""
    import pyarrow.compute as pc

    unit = array.type.unit
    ticks, second = buffers.to_numpy(array.view(pa.int64())), _TICKS_PER_SECOND[unit]
    shift = buffers.to_numpy(pc.local_timestamp(array).view(pa.int64())) - ticks
    exact = (abs(ticks / second) < (9.2e9 if unit == "ns" else 9e11)) & (shift % (60 * second) == 0)
    in_utc = joined(array.view(pa.timestamp(unit)).cast(TEXT), "Z")
    return pc.if_else(buffers.from_numpy(exact), array.cast(TEXT), in_utc)


def _time_texts(array: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    if pa.types.is_duration(array.type):
        return joined(array.cast(pa.int64()).cast(TEXT), array.type.unit)
    if pa.types.is_interval(array.type):
        return each(array, str)
    texts = _zoned_texts(array) if getattr(array.type, "tz", None) else array.cast(TEXT)
    if pc.any(pc.starts_with(texts, "<value out of range")).as_py():
        raise DataError(f"a {array.type} lies beyond the calendar")
    return texts


def scalar_texts(array: pa.Array) -> pa.Array:
    """Format flat values, without quotes."""
    type_ = array.type
    if _is_number_or_boolean(type_):
        return printing.numbers(array, is_json=False).texts(buffers.validity(array))
    if type_.id in _BYTES:
        return each(array, lambda data: base64.b64encode(data).decode())
    if type_ in (pa.string(), TEXT):
        return array
    return _time_texts(array) if pa.types.is_temporal(type_) else array.cast(TEXT)


def scalars(array: pa.Array, is_json: bool) -> Printable:
    if _is_number_or_boolean(array.type):
        return printing.numbers(array, is_json)
    return printing.texts(scalar_texts(array), is_json, is_json and is_text(array.type))


def objects(
    names: list[str],
    members: Sequence[Printable],
    count: int,
    valid: Array | None = None,
    end: str = "",
) -> Printable:
    keys = json_texts(buffers.from_texts(names)).to_pylist()
    around = [*(f"{',' if index else ''}{key}:" for index, key in enumerate(keys)), "}" + end]
    return printing.records(["{" + around[0], *around[1:]], members, count, valid)


def as_json(array: pa.Array) -> Printable:
    """Infinities and NaN, which JSON lacks, become "inf", "-inf" and "nan"."""
    array = unwrapped(array)
    type_ = array.type
    if is_list(type_):
        level, entries = list_level(array)
        return printing.lists(level, as_json(entries))
    if pa.types.is_union(type_):
        texts = np.empty(len(array), object)
        for rows, values in union_members(array):
            texts[rows] = json_texts(values).to_pylist()
        return printing.texts(buffers.from_texts(texts), is_json=True)
    if pa.types.is_struct(type_):
        # Not `flatten`, which aborts the process on a union within a null record.
        members = [as_json(array.field(i)) for i in range(type_.num_fields)]
        return objects(type_.names, members, len(array), buffers.validity(array))
    return scalars(array, is_json=True)


def json_texts(array: pa.Array) -> pa.Array:
    return as_json(array).texts()
