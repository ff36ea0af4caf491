"""Formats Arrow values as strict JSON, a column at a time."""

import base64
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrow import buffers
from seqtool.arrow.lists import is_list, list_level
from seqtool.arrow.nest import Level
from seqtool.arrow.unwrapping import union_members, unwrapped
from seqtool.errors import DataError

TEXT = pa.large_string()
_BYTES = {type_.id for type_ in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1))}
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def joined(*parts: str | pa.Array) -> pa.Array:
    """Concatenate texts row by row. A row is null if any of its parts is null."""
    arguments = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*arguments)


def each(array: pa.Array, to_text: Callable[[Any], str]) -> pa.Array:
    return pa.array(
        [None if value is None else to_text(value) for value in array.to_pylist()], TEXT
    )


def is_text(type_: pa.DataType) -> bool:
    """Whether JSON would put such a value in quotes."""
    bare = pa.types.is_boolean(type_) or pa.types.is_decimal(type_) or pa.types.is_null(type_)
    return not (bare or buffers.is_number(type_) or pa.types.is_nested(type_))


def _zoned_texts(array: pa.Array) -> pa.Array:
    """Format timestamps in their zone, or in UTC where Arrow's local time is wrong: it overflows at
    the ends of its range, and drops the seconds that many zones' offsets had before 1972."""
    unit = array.type.unit
    ticks, second = buffers.to_numpy(array.view(pa.int64())), _TICKS_PER_SECOND[unit]
    shift = buffers.to_numpy(pc.local_timestamp(array).view(pa.int64())) - ticks
    exact = (abs(ticks / second) < (9.2e9 if unit == "ns" else 9e11)) & (shift % (60 * second) == 0)
    in_utc = joined(array.view(pa.timestamp(unit)).cast(TEXT), "Z")
    return pc.if_else(buffers.from_numpy(exact), array.cast(TEXT), in_utc)


def _time_texts(array: pa.Array) -> pa.Array:
    if pa.types.is_duration(array.type):
        return joined(array.cast(pa.int64()).cast(TEXT), array.type.unit)
    if pa.types.is_interval(array.type):
        return each(array, str)
    texts = _zoned_texts(array) if getattr(array.type, "tz", None) else array.cast(TEXT)
    if pc.any(pc.starts_with(texts, "<value out of range")).as_py():
        raise DataError(f"a {array.type} lies beyond the calendar")
    return texts


def scalar_texts(array: pa.Array) -> pa.Array:
    """Format flat values, without quotes. A float gets the fewest digits that identify it."""
    type_ = array.type
    if pa.types.is_floating(type_):
        texts = (array.cast(pa.float32()) if type_ == pa.float16() else array).cast(TEXT)
        # A whole number gets ".0", so that it is read back as a float.
        return pc.if_else(
            pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-")), joined(texts, ".0"), texts
        )
    if type_.id in _BYTES:
        return each(array, lambda data: base64.b64encode(data).decode())
    return _time_texts(array) if pa.types.is_temporal(type_) else array.cast(TEXT)


def quoted(text: str) -> str:
    """Quote text as JSON, escaping also anything that a terminal or a line splitter acts on."""
    return json.dumps(text, ensure_ascii=not text.isprintable())


def objects(names: list[str], texts: list[pa.Array], end: str = "") -> pa.Array:
    parts: list[str | pa.Array] = []
    for name, member in zip(names, texts, strict=True):
        parts += [f"{',' if parts else '{'}{quoted(name)}:", member]
    return joined(*parts, "}" + end)


def _nested_texts(array: pa.Array) -> pa.Array:
    type_ = array.type
    if is_list(type_):
        level, entries = list_level(array)
        lists = Level(level.offsets, level.valid, large=True).wrap(json_texts(entries))
        return joined("[", pc.binary_join(lists, pa.scalar(",", TEXT)), "]")
    if pa.types.is_union(type_):
        texts = np.empty(len(array), object)
        for rows, values in union_members(array):
            texts[rows] = json_texts(values).to_pylist()
        return pa.array(texts.tolist(), TEXT)
    # Not `flatten`, which aborts the process on a union within a null record.
    members = [json_texts(array.field(i)) for i in range(type_.num_fields)]
    whole = objects(type_.names, members) if members else pa.scalar("{}", TEXT)
    return pc.if_else(array.is_valid(), whole, None)


def json_texts(array: pa.Array) -> pa.Array:
    """Format values as JSON. Infinities and NaN, which it lacks, become "inf", "-inf" and "nan"."""
    array = unwrapped(array)
    if pa.types.is_nested(array.type):
        texts = _nested_texts(array)
    else:
        texts = scalar_texts(array)
        if is_text(array.type):
            texts = each(texts, quoted)
        elif pa.types.is_floating(array.type):
            finite = np.isfinite(buffers.to_numpy(array))
            if not finite.all():
                texts = pc.if_else(buffers.from_numpy(finite), texts, joined('"', texts, '"'))
    return texts.fill_null("null")
