"""Arrow values without their wrappings."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.arrow.lists import leaf_type, stored_nest
from seqtool.arrow.nest import wrap


def plain(array: pa.Array) -> pa.Array:
    """The same values without dictionaries, runs and extensions; tensors and maps become lists."""
    name = getattr(array.type, "extension_name", None)
    if name == "arrow.uuid":
        return pa.array([value and str(value) for value in array.to_pylist()], pa.string())
    if name == "arrow.bool8":
        return array.storage.cast(pa.bool_())
    if name and name.endswith("_shape_tensor") and buffers.is_number(leaf_type(array.type)):
        nest = stored_nest(array)
        return wrap(nest.levels, buffers.from_numpy(nest.values, nest.valid))
    if name:
        return plain(array.storage)
    if pa.types.is_dictionary(array.type):
        return plain(buffers.take(array.dictionary, array.indices))
    if pa.types.is_run_end_encoded(array.type):
        rows = np.arange(array.offset, array.offset + len(array))
        runs = np.searchsorted(buffers.to_numpy(array.run_ends), rows, "right")
        return plain(buffers.take(array.values, runs))
    if pa.types.is_map(array.type):
        entries = array.values
        own = array.buffers()[:2]
        return pa.Array.from_buffers(
            pa.list_(entries.type), len(array), own, offset=array.offset, children=[entries]
        )
    return array


def union_members(array: pa.UnionArray) -> Iterator[tuple[Array, pa.Array]]:
    """For each of a union's types, the rows that have it, and their values."""
    stored = array.buffers()
    codes = buffers.view(stored[1], "i1", array.offset, len(array))
    for index, code in enumerate(array.type.type_codes):
        places = rows = np.flatnonzero(codes == code)
        if array.type.mode == "dense":
            places = buffers.view(stored[2], "i4", array.offset, len(array))[rows]
        if len(rows):
            yield rows, buffers.take(array.field(index), places)
