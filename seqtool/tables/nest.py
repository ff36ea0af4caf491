"""Any nested Arrow column of numbers, as levels of offsets over one flat array."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.errors import DataError, refuse_rows
from seqtool.ragged import Array, Offsets, Ragged, offsets_of, owners, to_host
from seqtool.tables import buffers


class Level(NamedTuple):
    """One depth of lists. List i holds entries offsets[i]:offsets[i + 1] of the next depth."""

    offsets: Offsets
    valid: Array | None = None  # False for a null list; None if there is none.
    size: int | None = None  # The length of every list, if the type fixes it.
    large: bool = False
    entry: pa.Field | None = None  # The entries' name and nullability, as stored.

    @classmethod
    def fixed(cls, count: int, size: int, valid: Array | None = None) -> Level:
        return cls(np.arange(count + 1, dtype=np.int64) * size, valid, size)

    @property
    def lengths(self) -> Offsets:
        return self.offsets[1:] - self.offsets[:-1]

    def resized(self, offsets: Offsets) -> Level:
        return Level(offsets, self.valid, large=self.large)

    def wrap(self, child: pa.Array) -> pa.Array:
        nulls = buffers.bitmap(self.valid)
        entry = child.type if self.entry is None else self.entry.with_type(child.type)
        if self.size is not None:
            type_, own = pa.list_(entry, self.size), [nulls]
        elif self.large:
            type_, own = pa.large_list(entry), [nulls, pa.py_buffer(self.offsets)]
        elif self.offsets[-1] < 1 << 31:
            type_, own = pa.list_(entry), [nulls, pa.py_buffer(self.offsets.astype(np.int32))]
        else:
            raise DataError("the result has too many entries for a list; save it as a large list")
        return pa.Array.from_buffers(type_, len(self.offsets) - 1, own, children=[child])


def wrap(levels: tuple[Level, ...], array: pa.Array) -> pa.Array:
    for level in reversed(levels):
        array = level.wrap(array)
    return array


def _kept(valid: Array | None, mask: Array) -> Array | None:
    return None if valid is None or valid[mask].all() else valid[mask]


class Nest(NamedTuple):
    """Level 0 has a list for each row of the table."""

    levels: tuple[Level, ...]
    values: Array
    valid: Array | None = None
    origin: Array | None = None  # Which of the stored values these are; None for all.

    def trim(self, depth: int, lengths: Offsets) -> Nest:
        """Keeps only the first entries of each list at that depth."""
        level = self.levels[depth]
        levels = [*self.levels[:depth], level.resized(offsets_of(lengths))]
        runs = np.stack([lengths, level.lengths - lengths], axis=1).ravel()
        if not runs[1::2].any():
            return self._replace(levels=(*levels, *self.levels[depth + 1 :]))
        keep = np.repeat(np.tile([True, False], len(lengths)), runs)
        for below in self.levels[depth + 1 :]:
            sizes = below.lengths
            levels.append(
                below._replace(offsets=offsets_of(sizes[keep]), valid=_kept(below.valid, keep))
            )
            keep = np.repeat(keep, sizes)
        origin = keep
        if self.origin is not None:
            origin = self.origin.copy()
            origin[self.origin] = keep
        return Nest(tuple(levels), self.values[keep], _kept(self.valid, keep), origin)

    def split(self, depth: int, outer: Offsets, inner: Level) -> Nest:
        """Groups the entries of that depth's lists: `outer` counts the groups in `inner`."""
        above = (*self.levels[:depth], self.levels[depth].resized(outer))
        return self._replace(levels=(*above, inner, *self.levels[depth + 1 :]))

    def outline(self, depth: int | None = None) -> tuple[Level, ...]:
        """The levels above that depth as plain lists, to hold a result."""
        return tuple(level.resized(level.offsets) for level in self.levels[:depth])

    def rows_of(self, depth: int, entries: Array) -> Offsets:
        """The row that holds each list of that depth; at the deepest, each value."""
        for level in reversed(self.levels[:depth]):
            entries = owners(level.offsets, entries)
        return entries

    def refuse_nulls(self, first_depth: int, column: str) -> None:
        masks = [*(level.valid for level in self.levels), self.valid]
        rows = [
            self.rows_of(depth, np.flatnonzero(~mask))
            for depth, mask in enumerate(masks)
            if depth >= first_depth and mask is not None
        ]
        if rows:
            cause = "it holds a null; remove or fill the nulls"
            refuse_rows(np.unique(np.concatenate(rows)), lambda _: cause, column)

    def first_width(self) -> int | None:
        """The length of the innermost lists in the first row where they agree and are not empty."""
        widths = self.levels[-1].lengths
        bounds = self.levels[0].offsets
        for level in self.levels[1:-1]:
            bounds = level.offsets[bounds]
        for row in np.flatnonzero(bounds[1:] > bounds[:-1]):
            own = widths[bounds[row] : bounds[row + 1]]
            if own[0] and (own == own[0]).all():
                return int(own[0])
        return None

    def as_steps(self, width: int | None, column: str) -> Nest:
        """Folds the innermost lists, which must all be that wide, into an axis of the values."""
        *outer, steps = self.levels
        if steps.size is None:
            width = width or self.first_width() or 0
            odd = np.flatnonzero(steps.lengths != width)
            rows = self.rows_of(len(outer), odd)

            def cause(row: int) -> str:
                own = steps.lengths[self.rows_of(len(outer), np.arange(len(steps.lengths))) == row]
                widths = np.unique(own).tolist()
                if len(widths) > 1:
                    return f"its frames are of unequal width, from {widths[0]} to {widths[-1]}"
                return f"its frames are of width {widths[0]}, where {width} was expected"

            refuse_rows(np.unique(rows), cause, column)
        else:
            width = steps.size
        shape = (len(steps.offsets) - 1, width, *self.values.shape[1:])
        return self._replace(levels=tuple(outer), values=self.values.reshape(shape))

    def sequences(self) -> Ragged:
        """The innermost lists."""
        return Ragged.unchecked(self.values, self.levels[-1].offsets)


def _is_tensor(type_: pa.DataType, kind: str) -> bool:
    return bool(getattr(type_, "extension_name", None) == f"arrow.{kind}_shape_tensor")


def is_list(type_: pa.DataType) -> bool:
    lists = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType
    return isinstance(type_, (*lists, pa.LargeListViewType)) and not pa.types.is_map(type_)


def anatomy(type_: pa.DataType) -> tuple[int, pa.DataType]:
    """How many levels of lists a type has, and what they hold."""
    if _is_tensor(type_, "fixed"):
        return len(type_.shape), type_.value_type
    if _is_tensor(type_, "variable"):
        data, shape = type_.storage_type["data"].type, type_.storage_type["shape"].type
        return shape.list_size, data.value_type
    if isinstance(type_, pa.BaseExtensionType):
        return anatomy(type_.storage_type)
    if pa.types.is_dictionary(type_):
        return anatomy(type_.value_type)
    if is_list(type_):
        depth, leaf = anatomy(type_.value_type)
        return depth + 1, leaf
    return 0, type_


def list_level(array: pa.Array) -> tuple[Level, pa.Array]:
    """A list array's own level, and exactly the entries that it spans."""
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
    if "permutation" in str(array.type):
        raise DataError("variable-shape tensors with a permutation cannot be read; save as lists")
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


def peel(array: pa.Array) -> Nest:
    """The column as stored: values that null lists hide are still there."""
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
            return Nest(tuple(levels), buffers.to_numpy(array), buffers.validity(array))


def without_hidden(nest: Nest) -> Nest:
    """Drops the values that null lists hide."""
    for depth in range(len(nest.levels)):
        level = nest.levels[depth]
        if level.valid is not None and level.lengths[~level.valid].any():
            nest = nest.trim(depth, level.lengths * level.valid)
    return nest


def refill(stored: Nest, type_: pa.DataType, values: Array) -> pa.Array:
    """The stored column of that type with other values, in the same kinds of list."""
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


def ragged_from_arrow(column: pa.Array | pa.ChunkedArray) -> Ragged:
    if not isinstance(column, pa.Array):
        column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array(column)
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    depth, leaf = anatomy(column.type)
    if depth == 0 or not (buffers.is_number(leaf) or pa.types.is_null(leaf)):
        raise DataError(f"expected lists or tensors of numbers, not {column.type}")
    nest = without_hidden(peel(column))
    nest.refuse_nulls(0, "")
    while len(nest.levels) > 1:
        nest = nest.as_steps(None, "")
    return Ragged(nest.values, nest.levels[0].offsets)


def steps_to_arrow(values: Array) -> pa.Array:
    """Values of shape [steps, ...] as one entry a step."""
    values = to_host(values)
    array = buffers.from_numpy(values.ravel())
    for axis in range(values.ndim - 1, 0, -1):
        type_, count = pa.list_(array.type, values.shape[axis]), math.prod(values.shape[:axis])
        array = pa.Array.from_buffers(type_, count, [None], children=[array])
    return array


def ragged_to_arrow(ragged: Ragged) -> pa.Array:
    level = Level(ragged.offsets, large=len(ragged.values) >= 1 << 31)
    return level.wrap(steps_to_arrow(ragged.values))
