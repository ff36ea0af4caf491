"""Converts Arrow's list, tensor and extension types to and from `NestedLists`."""

import math

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, offsets_of, to_host
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level, NestedLists, drop_values_under_nulls, wrap
from seqtool.errors import DataError

_LIST_TYPES = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


def _is_tensor(type_: pa.DataType, kind: str) -> bool:
    is_extension = isinstance(type_, pa.BaseExtensionType)
    return is_extension and bool(type_.extension_name == f"arrow.{kind}_shape_tensor")


def is_list(type_: pa.DataType) -> bool:
    return type(type_) in _LIST_TYPES  # Not `isinstance`, by which a map is a list.


def _depth_and_leaf(type_: pa.DataType) -> tuple[int, pa.DataType]:
    if _is_tensor(type_, "fixed"):
        return len(type_.shape), type_.value_type
    if _is_tensor(type_, "variable"):
        data, shape = type_.storage_type["data"].type, type_.storage_type["shape"].type
        return shape.list_size, data.value_type
    if isinstance(type_, pa.BaseExtensionType):
        return _depth_and_leaf(type_.storage_type)
    if pa.types.is_dictionary(type_):
        return _depth_and_leaf(type_.value_type)
    if is_list(type_):
        depth, leaf = _depth_and_leaf(type_.value_type)
        return depth + 1, leaf
    return 0, type_


def list_depth(type_: pa.DataType) -> int:
    """How many levels of lists a type has."""
    return _depth_and_leaf(type_)[0]


def leaf_type(type_: pa.DataType) -> pa.DataType:
    """Return the type that the innermost lists hold."""
    return _depth_and_leaf(type_)[1]


def list_level(array: pa.Array) -> tuple[Level, pa.Array]:
    """Return a list array's outermost level, and exactly the entries that it spans."""
    type_, count, valid = array.type, len(array), buffers.validity(array)
    if pa.types.is_fixed_size_list(type_):
        size = type_.list_size
        return Level.fixed(count, size, valid), array.values.slice(
            array.offset * size, count * size
        )
    if pa.types.is_list_view(type_) or pa.types.is_large_list_view(type_):
        sizes = buffers.to_numpy(array.sizes) * (1 if valid is None else valid)
        large = pa.types.is_large_list_view(type_)
        return Level(offsets_of(sizes), valid, large=large), array.flatten()
    large = pa.types.is_large_list(type_)
    stored = array.buffers()[1] if count else None
    offsets = buffers.view(stored, "i8" if large else "i4", array.offset, count + 1)
    start, end = int(offsets[0]), int(offsets[-1])
    level = Level(np.subtract(offsets, start, dtype=np.int64), valid, large=large)
    return level, array.values.slice(start, end - start)


def _fixed_tensor(array: pa.Array) -> tuple[list[Level], pa.Array]:
    shape, count = array.type.shape, len(array)
    top, child = list_level(array.storage)
    if _is_permuted(array.type):
        positions = np.arange(len(child)).reshape(count, *shape)
        positions = positions.transpose(0, *(axis + 1 for axis in array.type.permutation))
        child, shape = child.take(buffers.from_numpy(positions.ravel())), positions.shape[1:]
    levels = [Level.fixed(count * math.prod(shape[:i]), size) for i, size in enumerate(shape)]
    return [levels[0]._replace(valid=top.valid), *levels[1:]], child


def _variable_tensor(array: pa.Array) -> tuple[list[Level], pa.Array]:
    # pyarrow has no class for this type, and gives its parameters only in a serialised schema.
    if b'"permutation"' in pa.schema([("", array.type)]).serialize().to_pybytes():
        raise DataError("variable-shape tensors with a permutation cannot be read", "save as lists")
    parts = dict(zip(array.storage.type.names, array.storage.flatten(), strict=True))
    valid = buffers.validity(array.storage)
    shapes = buffers.to_numpy(list_level(parts["shape"])[1])
    shapes = shapes.reshape(len(array), parts["shape"].type.list_size).astype(np.int64)
    if valid is not None:
        shapes[~valid] = 0
    stored = list_level(parts["data"])[0].lengths * (1 if valid is None else valid)
    if (shapes < 0).any() or (shapes.prod(1) != stored).any():
        raise DataError("a tensor's shape does not match its number of values")
    levels = [
        Level(offsets_of(np.repeat(shapes[:, axis], shapes[:, :axis].prod(1))))
        for axis in range(shapes.shape[1])
    ]
    return [levels[0]._replace(valid=valid), *levels[1:]], parts["data"].flatten()


def stored_lists(array: pa.Array) -> NestedLists:
    """Return the column as it is stored, including any values under null lists."""
    levels: list[Level] = []
    while True:
        if _is_tensor(array.type, "fixed"):
            axes, array = _fixed_tensor(array)
            levels += axes
        elif _is_tensor(array.type, "variable"):
            axes, array = _variable_tensor(array)
            levels += axes
        elif isinstance(array.type, pa.BaseExtensionType):
            array = array.storage
        elif pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        elif is_list(array.type):
            entry = array.type.value_field
            level, array = list_level(array)
            levels.append(level._replace(entry=entry))
        else:
            return NestedLists(tuple(levels), buffers.to_numpy(array), buffers.validity(array))


def refill(stored: NestedLists, type_: pa.DataType, values: Array) -> pa.Array:
    """Rebuild the `stored` column, of type `type_`, with new values in the same kinds of list."""
    leaf = buffers.from_numpy(values, stored.valid)
    if _is_tensor(type_, "fixed") and all(level.valid is None for level in stored.levels[1:]):
        shape = [level.size or 0 for level in stored.levels]
        top = Level.fixed(len(stored.levels[0].lengths), math.prod(shape), stored.levels[0].valid)
        if leaf.type != type_.value_type or _is_permuted(type_):
            type_ = pa.fixed_shape_tensor(leaf.type, shape)
        return pa.ExtensionArray.from_storage(type_, top.wrap(leaf))
    lists = wrap(stored.levels, leaf)
    if lists.type == getattr(type_, "storage_type", None):
        return pa.ExtensionArray.from_storage(type_, lists)
    return lists


def _is_permuted(type_: pa.DataType) -> bool:
    return bool(type_.permutation) and type_.permutation != sorted(type_.permutation)


def values_and_offsets(column: pa.Array | pa.ChunkedArray) -> tuple[Array, Offsets]:
    if not isinstance(column, pa.Array):
        column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array(column)
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    depth, leaf = _depth_and_leaf(column.type)
    if depth == 0 or not (buffers.is_number(leaf) or pa.types.is_null(leaf)):
        raise DataError(f"expected lists or tensors of numbers, not {column.type}")
    nest = drop_values_under_nulls(stored_lists(column))
    nest.refuse_nulls(0, "")
    while len(nest.levels) > 1:
        nest = nest.folded(None, "")
    return nest.values, nest.levels[0].offsets


def as_steps(array: pa.Array, shape: tuple[int, ...]) -> pa.Array:
    """Nest flat values of the shape [steps, ...] in fixed-size lists, with one entry per step."""
    for axis in range(len(shape) - 1, 0, -1):
        type_, count = pa.list_(array.type, shape[axis]), math.prod(shape[:axis])
        array = pa.Array.from_buffers(type_, count, [None], children=[array])
    return array


def steps_to_arrow(values: Array) -> pa.Array:
    values = to_host(values)
    return as_steps(buffers.from_numpy(values.ravel()), values.shape)


def lists_of(values: Array, offsets: Offsets) -> pa.Array:
    return Level(offsets, large=len(values) >= 1 << 31).wrap(steps_to_arrow(values))
