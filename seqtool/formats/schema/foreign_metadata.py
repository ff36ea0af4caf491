"""Interprets other libraries' metadata, and keeps it correct when the columns or rows change.

Stale entries make pandas and Awkward fail on the file, and make Spark miss its new columns.
"""

import json
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.arrow.buffers import leaf_types
from seqtool.layouts.metadata import ANNOTATION_KEY

# Each of these describes the whole schema, and its library can read a file without it.
_WHOLE_SCHEMAS = (
    b"org.apache.spark.sql.parquet.row.metadata",
    b"parquet.avro.schema",
    b"avro.schema",
    b"awkward_array_metadata",
    b"ak:parameters",
)
_EXTENSION_NAME = b"ARROW:extension:name"
# The prefixes of the metadata keys that say what a field's values stand for.
_MEANINGFUL = (b"ARROW:extension:", b"_PL_ENUM_VALUES", ANNOTATION_KEY)


def _meaning(field: pa.Field) -> list[tuple[bytes, bytes]]:
    """Return the metadata, at any depth of the field, that says what its values stand for."""
    pairs = [pair for pair in (field.metadata or {}).items() if pair[0].startswith(_MEANINGFUL)]
    if name := getattr(field.type, "extension_name", None):
        pairs.append((_EXTENSION_NAME, name.encode()))
    inner = map(field.type.field, range(field.type.num_fields))
    return sorted(pairs) + [pair for each in inner for pair in _meaning(each)]


def _class_labels(feature: Any) -> list[Any]:
    if isinstance(feature, dict):
        if feature.get("_type") == "ClassLabel":
            return [feature.get("names")]
        feature = list(feature.values())
    return [x for each in feature for x in _class_labels(each)] if isinstance(feature, list) else []


def meanings(schema: pa.Schema) -> dict[str, list[Any]]:
    """Return, for each column not of the null type, the metadata that says what its values mean."""
    features = {}
    with suppress(ValueError, KeyError, TypeError):
        features = dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    typed = [field for field in schema if not all(map(pa.types.is_null, leaf_types(field.type)))]
    return {f.name: _meaning(f) + _class_labels(features.get(f.name)) for f in typed}


def opaque_type_name(field: pa.Field) -> str | None:
    """Name the kind of value that the column holds, if its stored values would mislead as text."""
    meaning = _meaning(field)
    if (_EXTENSION_NAME, b"pandas.period") in meaning:
        return "pandas Period"
    if ANNOTATION_KEY in dict(meaning) and not pa.types.is_time(field.type):
        return "INTERVAL" if field.type == pa.binary(12) else "VARIANT or BSON"
    return None


class _Change(NamedTuple):
    intact: set[str]
    new: list[pa.Field]
    same_rows: bool


def _edit_pandas(entry: Any, change: _Change) -> None:
    entry["columns"] = [
        c for c in entry["columns"] if c.get("field_name", c["name"]) in change.intact
    ]
    entry["index_columns"] = [
        index
        for index in entry["index_columns"]
        if (index in change.intact if isinstance(index, str) else change.same_rows)
    ]
    # A new column's name cannot be made a number or a tuple, as the other labels would be.
    labels = [level.get("pandas_type") for level in entry.get("column_indexes", ())]
    if change.new and labels not in (["unicode"], ["string"], ["object"]):
        entry["column_indexes"] = []


def _edit_hugging_face(entry: Any, change: _Change) -> None:
    features = entry["info"]["features"]
    entry["info"]["features"] = {name: features[name] for name in features if name in change.intact}
    entry.pop("fingerprint", None)


_EDITORS = {
    b"pandas": _edit_pandas,
    b"huggingface": _edit_hugging_face,
}


def carry_metadata(source: pa.Schema, fields: list[pa.Field], same_rows: bool = True) -> pa.Schema:
    """Return a schema of `fields`, with the part of the source's metadata that is still correct."""
    metadata = dict(source.metadata or {})
    if fields == list(source) and same_rows:
        return pa.schema(fields, metadata)
    before = {field.name: field for field in source}
    intact = {f.name for f in fields if f.name in before and before[f.name] == f}
    change = _Change(intact, [field for field in fields if field.name not in intact], same_rows)
    for key in _WHOLE_SCHEMAS:
        metadata.pop(key, None)
    for key in _EDITORS.keys() & metadata.keys():
        try:
            entry = json.loads(metadata[key])
            _EDITORS[key](entry, change)
            metadata[key] = json.dumps(entry)
        except (ValueError, KeyError, TypeError, AttributeError):
            del metadata[key]  # Its own library could not read it either.
    return pa.schema(fields, metadata)


def _range_index(schema: pa.Schema) -> tuple[dict[str, Any], dict[str, Any], range] | None:
    """Return the pandas metadata, its range index's entry and the range, if that is valid."""
    with suppress(ValueError, KeyError, TypeError):
        entry = schema.pandas_metadata
        for index in entry["index_columns"]:
            if isinstance(index, dict) and isinstance(entry["columns"], list):
                return entry, index, range(index["start"], index["stop"], index["step"])
    return None


def with_first_rows(schema: pa.Schema, count: int) -> pa.Schema:
    """Shorten a pandas range index, which is stored as metadata alone, to `count` rows."""
    if not (found := _range_index(schema)):
        return schema
    entry, index, values = found
    index["stop"] = values[:count].stop
    return schema.with_metadata(schema.metadata | {b"pandas": json.dumps(entry)})


def with_index_column(schema: pa.Schema, rows: int | None) -> tuple[pa.Schema, range | None]:
    """Add a last column for a named pandas range index, and return the schema and that column's
    values. pandas stores ids that happen to be evenly spaced as metadata alone."""
    if found := _range_index(schema):
        entry, index, values = found
        name = index.get("name")
        if isinstance(name, str) and name not in schema.names and rows == len(values):
            entry["index_columns"] = [name]
            types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
            entry["columns"].append({"name": name, "field_name": name, **types})
            metadata = schema.metadata | {b"pandas": json.dumps(entry)}
            return pa.schema([*schema, (name, pa.int64())], metadata), values
    return schema, None
