"""One schema for several inputs."""

import pyarrow as pa

from seqtool.errors import DataError, listing
from seqtool.layouts.notes import notes_of


def _merged_type(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """Types agree up to nullability, and where a writer saw no value and so wrote `null`."""
    # pandas makes its codes as narrow as it can, and the files' categories together may not fit.
    if pa.types.is_dictionary(a) and pa.types.is_dictionary(b):
        narrow = {a.index_type, b.index_type} <= {pa.int8(), pa.int16(), pa.int32()}
        if narrow and (a.value_type, a.ordered) == (b.value_type, b.ordered):
            return pa.dictionary(pa.int32(), a.value_type, a.ordered)
    if a == b or pa.types.is_null(b):
        return a
    if pa.types.is_null(a):
        return b
    if a.id != b.id or getattr(a, "list_size", -1) != getattr(b, "list_size", -1):
        return None
    if pa.types.is_struct(a) and a.names == b.names:
        members = list(map(_merged_field, a, b))
        return None if any(member is None for member in members) else pa.struct(members)
    if pa.types.is_list(a) or pa.types.is_large_list(a) or pa.types.is_fixed_size_list(a):
        entry = _merged_field(a.value_field, b.value_field)
        if entry is None:
            return None
        large = pa.types.is_large_list(a)
        return pa.large_list(entry) if large else pa.list_(entry, getattr(a, "list_size", -1))
    return None


def _merged_field(a: pa.Field, b: pa.Field) -> pa.Field | None:
    type_ = _merged_type(a.type, b.type)
    if type_ is None or _meaningful_notes(a) != _meaningful_notes(b):
        return None
    return a.with_nullable(a.nullable or b.nullable).with_type(type_)


def _meaningful_notes(field: pa.Field) -> dict[str, str]:
    """Notes change what a column's values mean, so they must agree too."""
    return {key: text for key, text in notes_of(field).items() if text}


def merge_schemas(first: pa.Schema, first_name: str, other: pa.Schema, name: str) -> pa.Schema:
    both = f"{first_name} and {name}"
    for has, lacks, owner in ((first, other, first_name), (other, first, name)):
        if extra := [column for column in has.names if lacks.get_field_index(column) < 0]:
            raise DataError(
                f"only {owner} has {listing(extra)}", "run them separately", f"{both} disagree"
            )
    fields = []
    for field in first:
        merged = _merged_field(field, other.field(field.name))
        if merged is None:
            theirs = other.field(field.name).type
            how = f"{field.type} in one and {theirs} in the other"
            reason = (
                f"column {field.name!r} is {'stored differently' if theirs == field.type else how}"
            )
            raise DataError(reason, "run them separately", f"{both} disagree")
        fields.append(merged)
    return pa.schema(fields, first.metadata)


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch's columns in that schema's order and types."""
    if batch.schema.equals(schema, check_metadata=True):
        return batch
    if not len(schema):
        return batch.select([])
    columns = [batch.column(field.name) for field in schema]
    columns = [
        column if column.type == field.type else column.cast(field.type)
        for column, field in zip(columns, schema, strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)
