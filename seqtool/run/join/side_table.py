"""Stores the side table in a temporary file, and reads its rows by number."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow import buffers
from seqtool.storage.side_inputs import SideInput, mapped
from seqtool.storage.temporary import temporary_file


class Part(NamedTuple):
    """One batch of side rows, on its way from a reader to the temporary file."""

    keys: pa.Array
    columns: Sequence[pa.Array]
    place: Callable[[int], str]  # Describes where a row came from, for messages.


@dataclass(frozen=True)
class SideTable(SideInput):
    """A side input whose `content` is an Arrow stream, with the key as text in its first column."""

    is_by_file_name: bool = False  # Whether a file's name could have been a key.


def store_parts(fields: Sequence[pa.Field], parts: Iterable[Part]) -> tuple[str, pa.Buffer]:
    """Writes the parts to a temporary file, and returns its digest and its mapped content."""
    # pyarrow can take from its view types only by converting a whole batch.
    fields = [f.with_type(buffers.without_views(f.type)).with_nullable(True) for f in fields]
    schema = pa.schema([("", pa.large_string()), *fields])
    with temporary_file() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for keys, columns, _ in parts:
                writer.write_batch(pa.RecordBatch.from_arrays([keys, *columns], schema=schema))
        return mapped(file)


class SideRows:
    """Random access to the rows of a `SideTable`."""

    def __init__(self, side: SideInput) -> None:
        stream = pa.ipc.open_stream(side.content)
        self.schema, self._batches = stream.schema, list(filter(len, stream))
        self._starts = offsets_of([batch.num_rows for batch in self._batches])
        self.count = int(self._starts[-1])

    def key_batches(self) -> Iterator[list[str | None]]:
        return (batch.column(0).to_pylist() for batch in self._batches)

    def keys(self, rows: Array | Sequence[int]) -> list[str]:
        return list(self.take([0], np.asarray(rows, np.int64))[0].to_pylist())

    def mean_bytes(self, column: int) -> float:
        return sum(int(batch.column(column).nbytes) for batch in self._batches) / max(1, self.count)

    def take(self, columns: Sequence[int], rows: Array) -> list[pa.Array]:
        """Takes rows batch by batch, since pyarrow would first copy all batches. -1 gives nulls."""
        distinct, places = np.unique_inverse(rows[rows >= 0])
        if not len(distinct):
            return [pa.nulls(len(rows), self.schema.field(column).type) for column in columns]
        cuts = np.searchsorted(distinct, self._starts)
        wanted = [
            (
                self._batches[i],
                buffers.from_numpy(distinct[cuts[i] : cuts[i + 1]] - self._starts[i]),
            )
            for i in np.flatnonzero(np.diff(cuts))
        ]
        order = np.zeros(len(rows), np.int64)
        order[rows >= 0] = places
        return [
            buffers.take(
                pa.concat_arrays(
                    [buffers.take(batch.column(column), own) for batch, own in wanted]
                ),
                buffers.from_numpy(order, rows >= 0),
            )
            for column in columns
        ]
