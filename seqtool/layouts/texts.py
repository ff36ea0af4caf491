"""Finds and reads a column that holds one text in each row."""

import re
from collections.abc import Collection

import pyarrow as pa

from seqtool.arrow.buffers import is_string, leaf_types
from seqtool.arrow.unwrapping import unwrapped, unwrapped_type
from seqtool.errors import DataError, UsageError, quoted_list
from seqtool.layouts.columns import find_column, only_column_notice, usual_texts

_ID = re.compile(r"(?i)(.*_)?(id|key)")


def is_text(field: pa.Field) -> bool:
    return is_string(unwrapped_type(field.type))


def has_text(field: pa.Field) -> bool:
    """Whether the column is text, or has text somewhere in its lists and records."""
    return is_text(field) or any(map(is_string, leaf_types(field.type)))


def pick_text(
    schema: pa.Schema, name: str | None, option: str, taken: Collection[str | None] = ()
) -> tuple[str, list[str]]:
    """Returns `name`, or the column with a usual name, or the only one of text; and any notice."""
    notices = []
    if name is None and (usual := [each for each in usual_texts(schema) if each not in taken]):
        name = usual[0]
    elif name is None:
        texts = [field.name for field in schema if has_text(field) and field.name not in taken]
        if not texts:
            raise DataError("no column holds text", f"the columns are {quoted_list(schema.names)}")
        if len(texts) > 1 or _ID.fullmatch(texts[0]):
            remedy = f"say which with `{option}=`: {quoted_list(texts)}"
            raise UsageError("no column has a usual name for text", remedy)
        [name] = texts
        notices.append(only_column_notice(name, option))
    field = find_column(schema, name, option)
    if not is_text(field) and not pa.types.is_null(field.type):
        remedy = (
            "first make a column of one text per row: `Eval()` takes a field or an entry, as in "
            "text = question.stem or text = turns[0], and `Unpack()` gives each entry a row"
        )
        raise DataError(f"column {name!r} holds {field.type}, not text", remedy * has_text(field))
    return name, notices


def read_texts(batch: pa.RecordBatch, name: str) -> pa.Array:
    return unwrapped(batch[name]).cast(pa.large_string())
