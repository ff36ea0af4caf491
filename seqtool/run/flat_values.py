"""Implements `values=`: each row's `start` and `end` point into one flat array in another file."""

import math
import mmap
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, offsets_of
from seqtool.arrow import buffers, sizing
from seqtool.arrow.lists import leaf_type, list_depth, steps_to_arrow, stored_lists
from seqtool.arrow.nest import Level
from seqtool.errors import (
    BadRowsError,
    DataError,
    Fault,
    UsageError,
    errors_from,
    plural,
    quoted_list,
)
from seqtool.formats.arrays.stored import read_exactly
from seqtool.formats.options import ReadOptions
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.ops.limits import MAX_ROW_VALUES, too_many_values
from seqtool.run.side_tables import open_side
from seqtool.sources.discovery import find_sources
from seqtool.sources.source import Source
from seqtool.storage.location import Location
from seqtool.storage.side_inputs import MappedInput, SideInput
from seqtool.storage.temporary import temporary_file
from seqtool.transforms.base.input import BadRow, Input, InputView, SourceBatch
from seqtool.transforms.base.transform import Transform

_NAME = "values"
_INDEXES = (("start", "end"), ("offset", "length"))


@dataclass(frozen=True)
class FlatValues(SideInput):
    """A side input whose `content` holds an array of `shape`, in C order, from byte `start` on."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    start: int = 0
    # Read instead of `content` if it is set, since mapped pages would stay in memory.
    file: pa.NativeFile | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (
            self.name,
            self.digest,
            self.content,
            self.dtype,
            self.shape,
            self.start,
        )

    @property
    def step_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def ranges(self, starts: Offsets, lengths: Offsets) -> Array:
        """Reads those ranges of steps into one array. Adjacent ranges are read in one call."""
        file, size = self.file or pa.BufferReader(self.content), self.step_bytes
        starts, lengths = starts[lengths > 0], lengths[lengths > 0]
        firsts = np.flatnonzero(starts != np.append(-1, starts + lengths)[:-1])
        counts = np.diff(offsets_of(lengths)[np.append(firsts, len(lengths))]) * size
        places = (self.start + starts[firsts] * size).tolist()
        data = b"".join(map(partial(read_exactly, file), places, counts.tolist()))
        values = np.frombuffer(data, self.dtype).reshape(int(lengths.sum()), *self.shape[1:])
        return values.astype(self.dtype.newbyteorder("="), copy=False)


def _read_npy(given: MappedInput) -> FlatValues:
    file = given.open()
    from seqtool.formats.arrays.npy import npy_header  # Its imports are slow.

    start, shape, is_fortran, dtype, _ = npy_header(file, most_values=math.inf)
    if dtype.kind not in "iuf" or dtype.itemsize > 8 or not shape or not all(shape[1:]):
        raise DataError(f"it is {dtype} of shape {shape}", "save numbers of shape [steps, ...]")
    if is_fortran and len(shape) > 1:
        raise DataError("it is in Fortran order", "save numpy.ascontiguousarray of it")
    return FlatValues(given.name, given.digest, given.content, dtype, shape, start, file)


def _steps_in(source_batch: SourceBatch, widths: tuple[int, ...] | None) -> Array:
    nest, name = stored_lists(source_batch.batch.column(0)), source_batch.batch.schema.names[0]
    try:
        nest.refuse_nulls(0, name)
        # One list for each row, so that all the lists within can be folded.
        nest = nest._replace(levels=(Level.fixed(source_batch.batch.num_rows, 1), *nest.levels))
        while len(nest.levels) > 1:
            nest = nest.folded((widths and widths[len(nest.levels) - 2]) or None, name)
    except BadRowsError as bad:
        raise source_batch.located_error(bad) from None
    return nest.values


def _read_table(given: MappedInput, sources: list[Source]) -> FlatValues:
    """Copies a table's values to a temporary file, since a table allows no random access."""
    with open_side(sources[0].name, sources, ReadOptions()) as table, temporary_file() as copy:
        if len(table.schema) != 1 or not buffers.is_number(leaf := leaf_type(table.schema[0].type)):
            raise DataError(
                f"it must be one column of numbers, but has {quoted_list(table.schema.names)}",
                "write a column of numbers alone with `Cat(keep=COL)`",
            )
        steps, widths = 0, None
        for source_batch in table.read_batches(table.schema.names):
            values = _steps_in(source_batch, widths)
            copy.write(np.ascontiguousarray(values).data)
            steps, widths = steps + len(values), values.shape[1:]
        copy.write(b"\0")  # An empty file cannot be mapped.
        copy.flush()
        content = pa.py_buffer(mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ))
        shape = (steps, *(widths or [1] * list_depth(table.schema[0].type)))
        dtype, file = np.dtype(buffers.numpy_type(leaf)), pa.OSFile(f"/dev/fd/{copy.fileno()}")
        return FlatValues(given.name, given.digest, content, dtype, shape, 0, file)


def read_flat_values(location: Location) -> FlatValues:
    sources = find_sources([location])
    if len(sources) > 1 or not sources[0].is_file or sources[0].format not in ("", "npy"):
        raise UsageError("the values must be one file", "give a .npy or a Parquet file")
    with errors_from(sources[0].name):
        given = MappedInput.map(sources[0].location)
        flat = _read_npy(given) if sources[0].format else _read_table(given, sources)
    return flat


def _index_columns(schema: pa.Schema, dropped: Collection[str]) -> tuple[str, str]:
    found = [pair for pair in _INDEXES if set(pair) <= set(schema.names)]
    if len(found) > 1:
        found = [pair for pair in found if set(pair).isdisjoint(dropped)]
        if len(found) != 1:
            raise UsageError(
                "either 'start' and 'end', or 'offset' and 'length', may point into the values",
                "leave the other two out with `drop=`",
            )
    if not found:
        raise UsageError(
            "no columns point into the values",
            "`values=` needs 'start' and 'end', or 'offset' and 'length'; the columns are "
            + quoted_list(schema.names),
        )
    for name in found[0]:
        if not pa.types.is_integer(type_ := schema.field(name).type) and type_ != pa.null():
            raise DataError(f"column {name!r} holds {type_}", "save it as integers, counting steps")
    return found[0]


class WithValues(InputView):
    """The input, with the column `values`."""

    def __init__(self, table: Input, flat: FlatValues, transform: Transform) -> None:
        super().__init__(table)
        self._flat, self._index = flat, _index_columns(table.schema, transform.drop)
        self.replaced = [name for name in table.schema.names if name == _NAME]
        if self.replaced and _NAME not in transform.drop:
            raise UsageError(
                f"the input already has a column {_NAME!r}", "leave the old one out with `drop=`"
            )
        empty = Level(np.zeros(1, np.int64)).wrap(
            steps_to_arrow(flat.ranges(*np.zeros((2, 0), int)))
        )
        own = [each for each in table.schema if each.name != _NAME]
        self.schema = carry_metadata(table.schema, [*own, pa.field(_NAME, empty.type)])

    def _bad_row(self, first: int, second: int) -> BadRow:
        (one, other), flat = self._index, self._flat
        end = second if other == "end" else first + second
        if 0 <= first <= end <= flat.shape[0]:
            values = (end - first) * math.prod(flat.shape[1:])
            return BadRow(other, too_many_values(values, flat.dtype.itemsize))
        has = f"{flat.name}, which has {plural(flat.shape[0], 'step')}"
        return BadRow(other, Fault(f"{one} {first} and {other} {second} are no range in {has}"))

    def _check_ranges(
        self, source_batch: SourceBatch
    ) -> tuple[SourceBatch, Offsets, Offsets, Array]:
        """Returns the batch with bad rows marked, and each row's start, length and validity."""
        columns = [source_batch.batch[name] for name in self._index]
        first, second = given = [buffers.to_numpy(column) for column in columns]
        starts, second = first.astype(np.int64), second.astype(np.int64)
        lengths = second - starts if self._index[1] == "end" else second
        valid = np.ones(len(starts), bool)
        for mask in map(buffers.validity, columns):
            valid &= True if mask is None else mask
        steps, *step = self._flat.shape
        fits = (np.minimum(starts, second) >= 0) & (lengths >= 0) & (lengths <= steps - starts)
        fits &= lengths <= MAX_ROW_VALUES // math.prod(step)
        bad = {
            row: partial(self._bad_row, *(int(each[row]) for each in given))
            for row in np.flatnonzero(valid & ~fits).tolist()
        }
        valid &= fits
        return (
            source_batch._replace(bad_rows={**bad, **source_batch.bad_rows}),
            starts,
            lengths * valid,
            valid,
        )

    def read_batches(self, columns: list[str], growth: float = 1) -> Iterator[SourceBatch]:
        if _NAME not in columns:
            return self.table.read_batches(columns, growth)
        reads = list(dict.fromkeys(n for n in (*columns, *self._index) if n != _NAME))
        limit = sizing.BATCH_BYTES / growth

        def parts() -> Iterator[tuple[SourceBatch, Offsets, Offsets, Array]]:
            for whole in self.table.read_batches(reads, growth):
                source_batch, starts, lengths, valid = self._check_ranges(whole)
                for a, b in pairwise(sizing.batch_bounds(lengths * self._flat.step_bytes, limit)):
                    yield source_batch.part(a, b), starts[a:b], lengths[a:b], valid[a:b]

        def filled(part: tuple[SourceBatch, Offsets, Offsets, Array]) -> SourceBatch:
            source_batch, starts, lengths, valid = part
            with errors_from(self._flat.name):
                steps = steps_to_arrow(self._flat.ranges(starts, lengths))
            lists = Level(offsets_of(lengths), None if valid.all() else valid).wrap(steps)
            batch = source_batch.batch.append_column(self.schema.field(_NAME), lists)
            return source_batch._replace(batch=batch.select(columns))

        return self.map(filled, parts())
