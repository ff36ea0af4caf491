"""Decodes a column of number sequences, from its pages straight to offsets and values.

A page may start anywhere in a row, so one thread follows the levels, which mostly come in long
runs. Any thread may load the pages before that, and fill in the values after it.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.errors import DataError, damaged
from seqtool.formats.parquet.footer import Encoding, PageKind
from seqtool.formats.parquet.native import address, ffi, library
from seqtool.formats.parquet.pages import HUGE_PAGE_BYTES, INDEXED, Body, PageHeader, load_pages
from seqtool.formats.parquet.shape import ColumnShape

Value = TypeVar("Value")
_Filler: TypeAlias = Callable[[Array], None]  # Writes some of a page's values into the array.
_FOUND_AT_ONCE = 1 << 15  # The most list starts, or nulls, that one `read_levels` call finds.


class _Once(Generic[Value]):
    """A call that runs on the first thread to make it, while others wait. Keeps only the result."""

    def __init__(self, work: Callable[[], Value]) -> None:
        self._work, self._lock = work, threading.Lock()

    def __call__(self) -> Value:
        with self._lock:
            result = self._work()
            self._work = lambda: result
        return result


class LevelsError(DataError):
    """The levels, which say where a column's lists start, break the format's rules."""


def _page_error(what: str, shape: ColumnShape) -> DataError:
    error = damaged(f"a page of column {shape.field.name!r} has wrong {what}")
    return LevelsError(error.reason) if what == "levels" else error


def _runs(data: Array, width: int) -> Any:
    return ffi.new("Runs*", [address(data), len(data), width])


class _OpenPage:
    """A data page, and how far it has been read."""

    def __init__(self, body: Body, dictionary: Array, shape: ColumnShape) -> None:
        self._body, self._dictionary, self._shape = body, dictionary, shape
        self.levels_left, self._values_taken = body.header.entries, 0
        self.repetition = _runs(body.repetition, shape.repetition_bits)
        self.definition = _runs(body.definition, shape.definition_bits)
        self._width = shape.stored.itemsize
        if body.header.encoding in INDEXED:
            bits = int(body.values[0]) if len(body.values) else 0
            if bits > 32:
                raise _page_error("indices", shape)
            self._indices = _runs(body.values[1:], bits)

    def take_values(self, count: int) -> _Filler:
        """Skip the next `count` values, and return a function that decodes them later."""
        start, encoding = self._values_taken, self._body.header.encoding
        self._values_taken += count
        if encoding in INDEXED:
            here = ffi.new("Runs*", self._indices[0])
            if library.skip_indices(self._indices, count) == library.DAMAGED:
                raise _page_error("indices", self._shape)
            return partial(self._look_up, here)
        unread = len(self._body.values) - self._values_taken * self._width
        is_split = encoding == Encoding.BYTE_STREAM_SPLIT
        if unread < 0 or (is_split and unread and not self.levels_left):
            raise _page_error("counts", self._shape)
        return partial(self._join if is_split else self._copy, start)

    def _copy(self, start: int, out: Array) -> None:
        out.view(np.uint8)[:] = self._body.values[start * self._width :][: out.nbytes]

    def _join(self, start: int, out: Array) -> None:
        planes, stride = address(self._body.values[start:]), len(self._body.values) // self._width
        library.join_bytes(address(out), len(out), self._width, planes, stride)

    def _look_up(self, indices: Any, out: Array) -> None:
        dictionary = address(self._dictionary), len(self._dictionary) // self._width
        if library.look_up(address(out), len(out), self._width, indices[0], *dictionary):
            raise _page_error("indices", self._shape)


class _Positions(NamedTuple):
    """The list starts and null positions at one depth of a batch, in one part per `read_levels`."""

    starts: list[Array]
    nulls: list[Array]

    def valid(self, count: int) -> Array | None:
        if not self.nulls:
            return None
        valid = np.ones(count, bool)
        valid[np.concatenate(self.nulls)] = False
        return valid


def _fill(shape: ColumnShape, fillers: list[tuple[int, _Filler]]) -> Array:
    total = sum(count for count, _ in fillers)
    values, at = np.frombuffer(pa.allocate_buffer(total * shape.stored.itemsize), shape.stored), 0
    for count, fill in fillers:
        fill(values[at : at + count])
        at += count
    return values


def _values(shape: ColumnShape, fillers: list[tuple[int, _Filler]], valid: Array | None) -> Array:
    # Parquet has no integers narrower than 32 bits.
    values = _fill(shape, fillers).astype(buffers.numpy_type(shape.depths[-1].type), copy=False)
    if valid is None:
        return values
    spread = np.zeros(len(valid), values.dtype)
    spread[valid] = values
    return spread


def _build_batch(
    shape: ColumnShape,
    counts: list[int],
    found: list[_Positions],
    fillers: list[tuple[int, _Filler]],
) -> pa.RecordBatch:
    array: Any = None
    for depth, count, positions in reversed(list(zip(shape.depths, counts, found, strict=True))):
        valid, type_ = positions.valid(count), depth.type
        parts, children = [buffers.bitmap(valid)], [array]
        if array is None:
            parts, children = [*parts, pa.py_buffer(_values(shape, fillers, valid))], []
        elif not depth.size:
            offset_type = np.int64 if pa.types.is_large_list(type_) else np.int32
            if len(array) > np.iinfo(offset_type).max:
                raise DataError(f"a row of column {shape.field.name!r} is too long for a list")
            parts.append(
                pa.py_buffer(np.concatenate([*positions.starts, [len(array)]], dtype=offset_type))
            )
        elif valid is not None:  # Arrow stores all the entries of a null fixed-size list.
            places = np.flatnonzero(np.repeat(valid, depth.size))
            children = [buffers.spread(array, places, count * depth.size)]
        array = pa.Array.from_buffers(type_, count, parts, children=children or None)
        if depth.extension is not None:
            array = pa.ExtensionArray.from_storage(depth.extension, array)
    return pa.RecordBatch.from_arrays([array], schema=pa.schema([shape.field]))


class ChunkDecoder:
    """Decodes a column chunk's rows in order. Pages are loaded about `load_bytes` at a time."""

    def __init__(
        self,
        shape: ColumnShape,
        file: pa.NativeFile,
        headers: list[PageHeader],
        rows: int,
        load_bytes: float,
    ) -> None:
        self._shape, self._rows, self._rows_taken = shape, rows, 0
        self.largest_page = max(header.size for header in headers)
        self._loads: deque[tuple[int, _Once[list[Body]]]] = deque()
        first = size = 0
        for end, header in enumerate(headers, 1):
            size += header.size
            if size >= load_bytes or end == len(headers):
                self._loads.append((size, _Once(partial(load_pages, file, headers[first:end]))))
                first, size = end, 0
        self._offered = 0  # How many of the loads `loads_ahead` has already yielded.
        self._bodies: deque[Body] = deque()
        self._page: _OpenPage | None = None
        self._dictionary = np.zeros(0, np.uint8)

    def loads_ahead(self, most_bytes: float) -> Iterator[Callable[[], object]]:
        """Yield page loads that other threads may do now, so that `take` need not."""
        ahead = 0
        for index, (size, load) in enumerate(self._loads):
            ahead += size
            if ahead > most_bytes:
                break
            if index >= self._offered:
                self._offered += 1
                yield load

    def _page_with_levels(self) -> _OpenPage | None:
        while self._page is None or not self._page.levels_left:
            self._page = None  # Frees the finished page, which may be large.
            if not self._bodies:
                if not self._loads:
                    return None
                self._bodies.extend(self._loads.popleft()[1]())
                self._offered = max(0, self._offered - 1)
            self._open(self._bodies.popleft())
        return self._page

    def _open(self, body: Body) -> None:
        if body.header.kind != PageKind.DICTIONARY:
            self._page = _OpenPage(body, self._dictionary, self._shape)
            return
        size = body.header.entries * self._shape.stored.itemsize
        if size > len(body.values):
            raise _page_error("counts", self._shape)
        self._dictionary = body.values[:size].copy()  # A view would keep other pages in memory.

    def take(self, most_rows: int, most_bytes: float) -> tuple[int, Callable[[], pa.RecordBatch]]:
        """Take the next rows, at least one. Returns their count, and a function that any thread may
        call to build their batch."""
        shape = self._shape
        batch = ffi.new("Batch*", {"depth": len(shape.depths) - 1, "capacity": _FOUND_AT_ONCE})
        batch.most_rows = min(most_rows, self._rows - self._rows_taken)
        batch.most_values = max(1, int(min(most_bytes, 1 << 60) / shape.stored.itemsize))
        depths = list(batch.depths[0 : len(shape.depths)])
        room = np.empty((len(depths), 2, _FOUND_AT_ONCE), np.int64)
        for depth, known, (starts, nulls) in zip(depths, shape.depths, room, strict=True):
            depth.exists, depth.defined = known.exists, known.defined
            depth.size, depth.padding = known.size, known.padding
            depth.starts, depth.nulls = address(starts, "int64_t"), address(nulls, "int64_t")

        found, fillers = [_Positions([], []) for _ in depths], []
        while not batch.is_full and (page := self._page_with_levels()):
            before = depths[-1].count
            taken = library.read_levels(batch, page.repetition, page.definition, page.levels_left)
            if taken == library.DAMAGED:
                raise _page_error("levels", shape)
            page.levels_left -= taken
            for depth, positions, (starts, nulls) in zip(depths, found, room, strict=True):
                positions.starts.append(starts[: depth.new_starts].copy())
                if depth.new_nulls:
                    positions.nulls.append(nulls[: depth.new_nulls].copy())
            count = depths[-1].count - before - depths[-1].new_nulls
            fillers.append((count, page.take_values(count)))
            if not page.levels_left and self.largest_page > HUGE_PAGE_BYTES:
                # This page must be freed before the next one is loaded.
                values = _fill(shape, fillers)
                fillers = [(len(values), partial(np.copyto, src=values))]
                del page

        counts = [depth.count for depth in depths]
        if any(a.size and a.due != count for a, count in zip(depths, counts[1:], strict=False)):
            raise _page_error("levels", shape)
        self._rows_taken += counts[0]
        if (self._rows_taken < self._rows) != bool(batch.is_full):
            held = "more" if batch.is_full else f"{self._rows_taken:,}"
            raise damaged(f"pages that should hold {self._rows:,} rows hold {held}")
        return counts[0], _Once(partial(_build_batch, shape, counts, found, fillers))
