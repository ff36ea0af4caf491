"""Gathers rows into lists and spreads lists into rows, for columns of any type."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, offsets_of, owners
from seqtool.arrow import buffers, sizing
from seqtool.arrow.nest import Level, wrap
from seqtool.arrow.sizing import batch_bytes
from seqtool.errors import DataError, byte_size
from seqtool.layouts.columns import holds_sequences
from seqtool.layouts.layout import Layout
from seqtool.layouts.metadata import (
    COMPANION_KINDS,
    get_metadata,
    only_model_metadata,
    replace_metadata,
)
from seqtool.ops.limits import MAX_ROW_VALUES


def list_field(field: pa.Field, **own_metadata: str) -> pa.Field:
    """The field for lists of this field's values."""
    if get_metadata(field, "quantized"):
        raise DataError(
            f"column {field.name!r} is quantized", "put it through `Dequantize()` first"
        )
    disowned = {kind: "" for kind in COMPANION_KINDS if get_metadata(field, kind) == ""}
    kept = disowned | only_model_metadata(field)
    return replace_metadata(pa.field(field.name, pa.list_(field.type)), kept | own_metadata)


def as_lists(layout: Layout, is_one_wide: bool, batch: pa.RecordBatch) -> pa.Array:
    """Converts a column in any layout, without null rows, to plain lists. Offsets add a level."""
    if not holds_sequences(layout.field.type):
        column, entries = layout.read_positions(batch)
        return wrap(column.nest.outer_levels(), buffers.take(entries, column.nest.values))
    nest = layout.read(batch).nest
    frames = nest.levels[-1:] if layout.step_depth > 1 else ()
    if is_one_wide:  # Without its offsets, only the type still shows that [N, 1] is N steps.
        frames = tuple(level._replace(size=1) for level in frames)
    levels = (*nest.outer_levels(len(nest.levels) - len(frames)), *frames)
    return wrap(levels, buffers.from_numpy(nest.values, nest.valid))


def spread_rows(
    batch: pa.RecordBatch, lengths: Offsets, entries: dict[str, pa.Array], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Yields a row for each list entry, with copies of the batch's other columns. A row without
    entries gets one null, so that its other columns are not lost."""
    counts = np.maximum(lengths, 1)
    offsets = offsets_of(counts)
    if not lengths.all():
        real = np.flatnonzero(np.repeat(lengths > 0, counts))
        entries = {n: buffers.spread(a, real, int(offsets[-1])) for n, a in entries.items()}
    copied = batch.select([name for name in schema.names if name not in entries])
    step = max(1, sizing.BATCH_BYTES * batch.num_rows // max(1, batch_bytes(copied)))
    for start in range(0, offsets[-1], step):
        first, last = owners(offsets, [start, min(start + step, offsets[-1]) - 1])
        times = np.diff(offsets[first : last + 2].clip(start, start + step))
        columns = [
            entries[name].slice(start, step)
            if name in entries
            else buffers.repeat(copied.column(name)[first : last + 1], times)
            for name in schema.names
        ]
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


def gathered(steps: pa.RecordBatch, offsets: Offsets) -> dict[str, pa.Array]:
    """Turns each column of `steps` into a column of lists, cut at `offsets`."""
    return {name: Level(offsets).wrap(steps.column(name)) for name in steps.schema.names}


def all_null(batch: pa.RecordBatch, names: list[str]) -> Array:
    """For each row, whether all of those columns are null."""
    masks = [buffers.validity(batch.column(name)) for name in names]
    if not masks or any(mask is None for mask in masks):
        return np.zeros(batch.num_rows, bool)
    return np.asarray(~np.logical_or.reduce(np.array(masks)))


class RowBuffer:
    """Rows that wait for the end of their group."""

    def __init__(self, schema: pa.Schema) -> None:
        self._batches = [buffers.empty_batch(schema)]
        self._bytes = self.rows = 0

    def add(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)
        self.rows += batch.num_rows
        self._bytes += batch_bytes(batch)
        if self.rows > MAX_ROW_VALUES or self._bytes > 8 * MAX_ROW_VALUES:
            raise DataError(
                f"one row would need over {byte_size(self._bytes)}",
                f"the limit is {MAX_ROW_VALUES:,} values, so make the groups smaller",
            )

    def take(self, count: int) -> pa.RecordBatch:
        whole = pa.concat_batches(self._batches)
        self._batches, self._bytes, self.rows = [], 0, 0
        self.add(whole[count:])
        return whole[:count]
