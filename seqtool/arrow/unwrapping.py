"""Turns Arrow's dictionary, run-end, extension, map and union arrays into plain arrays."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets
from seqtool.arrow import buffers
from seqtool.arrow.lists import is_list, leaf_type, list_level, stored_lists
from seqtool.arrow.nest import wrap


def unwrapped(array: pa.Array) -> pa.Array:
    """Decode dictionaries, runs and extension types. Tensors and maps become lists."""
    name = getattr(array.type, "extension_name", None)
    if name == "arrow.uuid":
        return pa.array([value and str(value) for value in array.to_pylist()], pa.string())
    if name == "arrow.bool8":
        return array.storage.cast(pa.bool_())
    if name and name.endswith("_shape_tensor") and buffers.is_number(leaf_type(array.type)):
        nest = stored_lists(array)
        return wrap(nest.levels, buffers.from_numpy(nest.values, nest.valid))
    if name:
        return unwrapped(array.storage)
    if pa.types.is_dictionary(array.type):
        return unwrapped(buffers.take(array.dictionary, array.indices))
    if pa.types.is_run_end_encoded(array.type):
        rows = np.arange(array.offset, array.offset + len(array))
        runs = np.searchsorted(buffers.to_numpy(array.run_ends), rows, "right")
        return unwrapped(buffers.take(array.values, runs))
    if pa.types.is_map(array.type):
        entries = array.values
        list_buffers = array.buffers()[:2]
        return pa.Array.from_buffers(
            pa.list_(entries.type),
            len(array),
            list_buffers,
            offset=array.offset,
            children=[entries],
        )
    return array


def unwrapped_type(type_: pa.DataType) -> pa.DataType:
    return unwrapped(pa.nulls(0, type_)).type


def entries_of(column: pa.Array) -> tuple[Offsets, pa.Array]:
    """Return each row's number of entries, which is 0 for a null, and the flattened entries."""
    column = unwrapped(column)
    if not is_list(column.type):
        return np.zeros(len(column), np.int64), column[:0]
    level = list_level(column)[0]
    return level.lengths * (1 if level.valid is None else level.valid), column.flatten()


def union_members(array: pa.UnionArray) -> Iterator[tuple[Array, pa.Array]]:
    """Yield, for each of a union's types, the rows that have that type and their values."""
    stored = array.buffers()
    codes = buffers.view(stored[1], "i1", array.offset, len(array))
    for index, code in enumerate(array.type.type_codes):
        places = rows = np.flatnonzero(codes == code)
        if array.type.mode == "dense":
            places = buffers.view(stored[2], "i4", array.offset, len(array))[rows]
        if len(rows):
            yield rows, buffers.take(array.field(index), places)
