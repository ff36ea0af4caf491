"""Merges the schemas of several inputs into one, and casts batches to it."""

from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrow.categories import categories_in, has_categories
from seqtool.errors import DataError, quoted_list
from seqtool.formats.schema.foreign_metadata import meanings
from seqtool.layouts.metadata import all_metadata


def _merged_type(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """Return a type that holds both types, or None. They may differ in nullability, width and time
    unit, and one may be the null type, where a writer saw only nulls."""
    # pandas makes its codes as narrow as it can, and the files' categories together may not fit.
    if pa.types.is_dictionary(a) and pa.types.is_dictionary(b):
        narrow = {a.index_type, b.index_type} <= {pa.int8(), pa.int16(), pa.int32()}
        if narrow and (a.value_type, a.ordered) == (b.value_type, b.ordered):
            return pa.dictionary(pa.int32(), a.value_type, a.ordered)
    if a == b or pa.types.is_null(b):
        return a
    if pa.types.is_null(a):
        return b
    if pa.types.is_floating(a) and pa.types.is_floating(b):
        return max(a, b, key=lambda type_: type_.bit_width)
    if pa.types.is_integer(a) and pa.types.is_integer(b):
        wider = np.promote_types(str(a), str(b))  # No integer holds both uint64 and a signed one.
        return None if wider.kind == "f" else pa.from_numpy_dtype(wider)
    if a.id != b.id or getattr(a, "list_size", -1) != getattr(b, "list_size", -1):
        return None
    if pa.types.is_timestamp(a) and a.tz == b.tz:
        return max(a, b, key=lambda type_: ("s", "ms", "us", "ns").index(type_.unit))
    if pa.types.is_struct(a) and a.names == b.names:
        members = list(map(_merged_field, a, b))
        return None if any(member is None for member in members) else pa.struct(members)
    if isinstance(a, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        entry = _merged_field(a.value_field, b.value_field)
        if entry is None:
            return None
        large = pa.types.is_large_list(a)
        return pa.large_list(entry) if large else pa.list_(entry, getattr(a, "list_size", -1))
    return None


def _merged_field(a: pa.Field, b: pa.Field) -> pa.Field | None:
    type_ = _merged_type(a.type, b.type)
    if type_ is None or _meaningful_metadata(a) != _meaningful_metadata(b):
        return None
    return (
        (b if pa.types.is_null(a.type) else a)
        .with_nullable(a.nullable or b.nullable)
        .with_type(type_)
    )


def _meaningful_metadata(field: pa.Field) -> dict[str, str]:
    """seqtool's metadata changes what a column's values mean, so it must agree too."""
    return {key: text for key, text in all_metadata(field).items() if text}


def merge_schemas(first: pa.Schema, first_name: str, other: pa.Schema, name: str) -> pa.Schema:
    both = f"{first_name} and {name}"
    for has, lacks, owner in ((first, other, first_name), (other, first, name)):
        if extra := [column for column in has.names if lacks.get_field_index(column) < 0]:
            raise DataError(
                f"only {owner} has {quoted_list(extra)}", "run them separately", f"{both} disagree"
            )
    fields = []
    for field in first:
        merged = _merged_field(field, other.field(field.name))
        if merged is None:
            theirs = other.field(field.name).type
            how = f"{field.type} in one and {theirs} in the other"
            how = "stored differently" if theirs == field.type else how
            raise DataError(
                f"column {field.name!r} is {how}", "run them separately", f"{both} disagree"
            )
        fields.append(merged)
    return pa.schema(fields, first.metadata)


class MetadataCheck:
    """Refuses a column whose values stand for different things in two files."""

    def __init__(self) -> None:
        self._meanings: dict[str, tuple[str, list[Any]]] = {}
        self._orders: dict[tuple[str, int], tuple[str, pa.Array]] = {}
        self._clashes: dict[str, tuple[str, str]] = {}
        self._categorical: set[str] = set()

    def add(self, schema: pa.Schema, source: str) -> None:
        for name, meaning in meanings(schema).items():
            first, known = self._meanings.setdefault(name, (source, meaning))
            if meaning != known:
                self._clashes.setdefault(name, (first, source))
            # Polars' metadata gives the order, whatever a dictionary has.
            if not meaning and has_categories(schema.field(name).type):
                self._categorical.add(name)

    def check(self, columns: list[str]) -> None:
        for name in filter(self._clashes.__contains__, columns):
            raise _clash(name, "labels, units or a type", *self._clashes[name])

    def check_order(self, batch: pa.RecordBatch, source: str) -> None:
        """Refuse ordered categories that conflict between files. Readers put new categories last,
        so a later file may only leave out or append some."""
        for name in self._categorical.intersection(batch.schema.names):
            for index, part in enumerate(categories_in(batch[name])):
                first, known = self._orders.setdefault((name, index), (source, part.dictionary))
                if not part.type.ordered or known.equals(part.dictionary):
                    continue
                if part.dictionary[: len(known)].equals(known):
                    self._orders[name, index] = source, part.dictionary
                elif first != source:
                    categories = part.dictionary.to_pylist()
                    shared = set(categories)
                    if [each for each in known.to_pylist() if each in shared] != categories:
                        raise _clash(name, "an order of categories", first, source)


def _clash(column: str, what: str, first: str, other: str) -> DataError:
    return DataError(
        f"column {column!r} has {what} of its own in each",
        "run them separately, or join the other columns with `Cat(drop=)`",
        f"{first} and {other} disagree",
    )


def _cast(column: pa.Array, field: pa.Field) -> pa.Array:
    try:
        return column if column.type == field.type else column.cast(field.type)
    except pa.ArrowInvalid as error:
        reason = f"column {field.name!r} does not fit another input's {field.type} ({error})"
        raise DataError(reason, "run them separately") from None


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Return the batch with its columns in the schema's order and types."""
    if batch.schema.equals(schema, check_metadata=True):
        return batch
    if not len(schema):
        return batch.select([])
    columns = [_cast(batch[field.name], field) for field in schema]
    return pa.RecordBatch.from_arrays(columns, schema=schema)
