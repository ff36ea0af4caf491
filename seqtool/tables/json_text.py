"""Arrow values as strict JSON, a column at a time."""

import base64
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.tables import buffers
from seqtool.tables.lists import is_list, list_level
from seqtool.tables.nest import Level
from seqtool.tables.plain import plain

TEXT = pa.large_string()


def joined(*parts: str | pa.Array) -> pa.Array:
    """Row by row; null where any part is."""
    arguments = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*arguments)


def each(array: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if value is None else spell(value) for value in array.to_pylist()], TEXT)


def is_text(type_: pa.DataType) -> bool:
    """Whether JSON would put such a value in quotes."""
    bare = pa.types.is_boolean(type_) or pa.types.is_decimal(type_) or pa.types.is_null(type_)
    return not (bare or buffers.is_number(type_) or pa.types.is_nested(type_))


def scalar_texts(array: pa.Array) -> pa.Array:
    """Values that are not nested, without quotes. A float takes the fewest digits that fix it."""
    type_ = array.type
    if pa.types.is_floating(type_):
        texts = (array.cast(pa.float32()) if type_ == pa.float16() else array).cast(TEXT)
        # With its point, a whole number is read back as a float.
        return pc.if_else(
            pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-")), joined(texts, ".0"), texts
        )
    if "binary" in str(type_):
        return each(array, lambda data: base64.b64encode(data).decode())
    if pa.types.is_duration(type_):
        return joined(array.cast(pa.int64()).cast(TEXT), type_.unit)
    return each(array, str) if pa.types.is_interval(type_) else array.cast(TEXT)


def quoted(text: str) -> str:
    """Unlike JSON's own escapes, this leaves nothing that a terminal or a line splitter acts on."""
    return json.dumps(text, ensure_ascii=not text.isprintable())


def objects(names: list[str], columns: list[pa.Array], end: str = "") -> pa.Array:
    parts: list[str | pa.Array] = []
    for name, column in zip(names, columns, strict=True):
        parts += [f"{',' if parts else '{'}{quoted(name)}:", json_texts(column)]
    return joined(*parts, "}" + end)


def _strict_json(value: Any) -> str:
    lenient = json.dumps(value, default=str)
    return json.dumps(json.loads(lenient, parse_constant=lambda name: str(float(name))))


def _nested_texts(array: pa.Array) -> pa.Array:
    type_ = array.type
    if pa.types.is_map(type_):
        entries = pa.list_(pa.struct([type_.key_field, type_.item_field]))
        return _nested_texts(array.view(entries))
    if is_list(type_):
        level, entries = list_level(array)
        lists = Level(level.offsets, level.valid, large=True).wrap(json_texts(entries))
        return joined("[", pc.binary_join(lists, pa.scalar(",", TEXT)), "]")
    if pa.types.is_struct(type_) and type_.num_fields:
        return pc.if_else(array.is_valid(), objects(type_.names, array.flatten()), None)
    return each(array, _strict_json)


def json_texts(array: pa.Array) -> pa.Array:
    """Infinities and NaN, which JSON lacks, are the strings "inf", "-inf" and "nan"."""
    array = plain(array)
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
