"""Arrow values without their wrappings."""

import pyarrow as pa

from seqtool.tables import buffers
from seqtool.tables.lists import anatomy, peel
from seqtool.tables.nest import wrap


def plain(array: pa.Array) -> pa.Array:
    """The same values without dictionaries and extension types; tensors become nested lists."""
    name = getattr(array.type, "extension_name", None)
    if name == "arrow.uuid":
        return pa.array([value and str(value) for value in array.to_pylist()], pa.string())
    if name == "arrow.bool8":
        return array.storage.cast(pa.bool_())
    if name and name.endswith("_shape_tensor") and buffers.is_number(anatomy(array.type)[1]):
        nest = peel(array)
        return wrap(nest.levels, buffers.from_numpy(nest.values, nest.valid))
    if name:
        return plain(array.storage)
    if pa.types.is_dictionary(array.type):
        return plain(buffers.take(array.dictionary, array.indices))
    return array
