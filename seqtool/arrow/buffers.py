"""Converts Arrow's flat arrays to and from NumPy, and takes rows from arrays of any type.

The conversions go through the buffers, because `pa.array` and `to_numpy` import pandas where it is
installed, which takes longer than a small job.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, offsets_of

_WITHOUT_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def is_number(type_: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type_) or pa.types.is_floating(type_))


def is_string(type_: pa.DataType) -> bool:
    return type_ in (pa.string(), pa.large_string(), pa.string_view())


def numpy_type(type_: pa.DataType) -> str:
    kind = "f" if pa.types.is_floating(type_) else "i" if pa.types.is_signed_integer(type_) else "u"
    return f"{kind}{type_.byte_width}"


def view(buffer: pa.Buffer | None, dtype: str, start: int, count: int) -> Array:
    if buffer is None or count == 0:
        return np.zeros(count, dtype)
    values = np.frombuffer(buffer, dtype, count, start * np.dtype(dtype).itemsize)
    # Arrow data read from a pipe can start at any address.
    return values if values.flags.aligned else values.copy()


def _flags(bitmap: pa.Buffer, start: int, count: int) -> Array:
    packed = np.frombuffer(bitmap, np.uint8)[start // 8 :]
    return np.unpackbits(packed, count=start % 8 + count, bitorder="little")[start % 8 :].view(bool)


def validity(array: pa.Array) -> Array | None:
    """True for each entry that is not null, or None if none is null."""
    if array.null_count == 0:
        return None
    if pa.types.is_null(array.type):
        return np.zeros(len(array), bool)
    return _flags(array.buffers()[0], array.offset, len(array))


def bitmap(valid: Array | None) -> pa.Buffer | None:
    return None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))


def to_numpy(array: pa.Array) -> Array:
    """The values of a number or boolean array; those under nulls are unspecified."""
    if pa.types.is_null(array.type):
        return np.zeros(len(array), np.int64)
    if pa.types.is_boolean(array.type):
        data = array.buffers()[1]
        return _flags(data, array.offset, len(array)) if len(array) else np.zeros(0, bool)
    return view(array.buffers()[1], numpy_type(array.type), array.offset, len(array))


def from_numpy(values: Array, valid: Array | None = None) -> pa.Array:
    data = bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    type_ = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(type_, len(values), [bitmap(valid), data])


def from_texts(texts: Iterable[str]) -> pa.Array:
    """Build a string array. Bytes of a file name that are not UTF-8 become backslash escapes."""
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    offsets = offsets_of([len(each) for each in encoded]).astype(np.int32)
    return pa.StringArray.from_buffers(
        len(encoded), *map(pa.py_buffer, (offsets, b"".join(encoded)))
    )


def text_bytes(texts: pa.Array) -> tuple[Offsets, pa.Buffer]:
    """The offsets of a string or large string array, and the bytes that they point into."""
    _, offsets, data = texts.buffers()
    dtype = "i8" if pa.types.is_large_string(texts.type) else "i4"
    stored = view(offsets if len(texts) else None, dtype, texts.offset, len(texts) + 1)
    return stored.astype(np.int64, copy=False), data or pa.py_buffer(b"\0")


def spread(array: pa.Array, rows: Array, count: int) -> pa.Array:
    """An array of `count` entries, with those of `array` at `rows` and nulls elsewhere."""
    if len(rows) == count:
        return array
    sources, valid = np.zeros(count, np.int64), np.zeros(count, bool)
    sources[rows], valid[rows] = np.arange(len(rows)), True
    return take(array, from_numpy(sources, valid))


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def leaf_types(type_: pa.DataType) -> list[pa.DataType]:
    """Return the innermost types of a type's lists and records. Each is one Parquet column."""
    type_ = getattr(type_, "storage_type", type_)
    inner = [leaf for i in range(type_.num_fields) for leaf in leaf_types(type_.field(i).type)]
    return inner or [type_]


def map_leaf_types(type_: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    def child(field: pa.Field) -> pa.Field:
        return field.with_type(map_leaf_types(field.type, change))

    if pa.types.is_struct(type_):
        return pa.struct(map(child, type_))
    if pa.types.is_large_list(type_):
        return pa.large_list(child(type_.value_field))
    if pa.types.is_list(type_) or pa.types.is_fixed_size_list(type_):
        return pa.list_(child(type_.value_field), getattr(type_, "list_size", -1))
    return change(type_)


def without_views(type_: pa.DataType, in_dictionaries_only: bool = False) -> pa.DataType:
    """Replace string and binary views, which Polars uses and pyarrow only partly supports."""

    def plain(leaf: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(leaf):
            return pa.dictionary(leaf.index_type, without_views(leaf.value_type), leaf.ordered)
        return leaf if in_dictionaries_only else _WITHOUT_VIEWS.get(leaf.id, leaf)

    return map_leaf_types(type_, plain)


def _nests_fixed_lists(type_: pa.DataType, is_within_one: bool = False) -> bool:
    type_ = getattr(type_, "storage_type", type_)
    is_fixed = pa.types.is_fixed_size_list(type_)
    children = (type_.field(index).type for index in range(type_.num_fields))
    return (is_fixed and is_within_one) or any(_nests_fixed_lists(c, is_fixed) for c in children)


def take(array: pa.Array, rows: Array | pa.Array) -> pa.Array:
    """Like `array.take`, but also right for view types and slices of nested fixed-size lists."""
    rows = from_numpy(rows) if isinstance(rows, np.ndarray) else rows
    if _nests_fixed_lists(array.type):
        # From a slice of these, pyarrow takes the wrong rows, and reads past their end.
        array = pa.concat_arrays([array])
    takeable = without_views(array.type)
    if takeable == array.type:
        return array.take(rows)
    return array.cast(takeable).take(rows).cast(array.type)


def repeat(array: pa.Array, counts: Array) -> pa.Array:
    """Each entry as many times as its count says."""
    if is_number(array.type) and not array.null_count:
        return from_numpy(np.repeat(to_numpy(array), counts))
    return take(array, np.repeat(np.arange(len(array)), counts))


def take_rows(batch: pa.RecordBatch, rows: Array) -> pa.RecordBatch:
    """Return those rows of the batch. `rows` must be sorted and without repeats."""
    if len(rows) == batch.num_rows:
        return batch
    return pa.RecordBatch.from_arrays([take(c, rows) for c in batch.columns], schema=batch.schema)
