"""Arrow IPC: a stream for a pipe, a file otherwise."""

import tempfile
from itertools import groupby
from typing import BinaryIO

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.tables.buffers import no_rows
from seqtool.tables.plain import dictionaries
from seqtool.tables.readers.arrow import WholeStream
from seqtool.tables.readers.base import BATCH_BYTES
from seqtool.tables.writers.base import Sink, Writer

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_HELD_BATCHES = 256


class ArrowStreamWriter(Writer):
    def __init__(self, sink: Sink, schema: pa.Schema) -> None:
        super().__init__(sink, schema)
        self._writer = pa.ipc.new_stream(pa.PythonFile(sink, "w"), schema)

    def write(self, encoded: pa.Table) -> None:
        self._writer.write_table(encoded)

    def finish(self) -> None:
        self._writer.close()


def _categories(batch: pa.RecordBatch) -> list[pa.Array]:
    return list(dictionaries(*batch.columns))


def _extended(known: pa.RecordBatch, batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    """The batches as one, whose dictionaries start with those of `known`."""
    try:
        # Equal dictionaries are joined without being hashed, so they go first.
        runs = [pa.concat_batches(list(run)) for _, run in groupby(batches, _categories)]
        whole = pa.concat_batches([known, *runs] if any(map(len, _categories(known))) else runs)
        pairs = zip(_categories(known), _categories(whole), strict=True)
        if not all(new[: len(old)].equals(old) for old, new in pairs):
            raise pa.ArrowInvalid("a category is listed twice")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataError(
            f"an Arrow file cannot hold these categories together ({error}); "
            "write a stream, with -o NAME.arrows"
        ) from None
    return whole


class ArrowFileWriter(Writer):
    """A file has one dictionary a column. Arrow lets later batches add to it, but Polars cannot
    read that, so batches with categories wait in a file until the last category is known."""

    def __init__(self, sink: Sink, schema: pa.Schema) -> None:
        super().__init__(sink, schema)
        self._writer = pa.ipc.new_file(pa.PythonFile(sink, "w"), schema)
        self._known = no_rows(schema)  # It carries the dictionaries so far.
        self._held: list[pa.RecordBatch] = []
        self._spool = tempfile.TemporaryFile() if _categories(self._known) else None  # noqa: SIM115

    def write(self, encoded: pa.Table) -> None:
        if not self._spool:
            self._writer.write_table(encoded)
            return
        self._held += encoded.to_batches()
        # Extending a dictionary costs its whole size, so a large one is extended seldom.
        known = sum(each.get_total_buffer_size() for each in _categories(self._known))
        held = pa.Table.from_batches(self._held).get_total_buffer_size()
        if held > BATCH_BYTES + known or len(self._held) >= _HELD_BATCHES:
            self._spool_held(self._spool)

    def _spool_held(self, spool: BinaryIO) -> None:
        if self._held:
            whole = _extended(self._known, self._held)
            spool.write(whole.serialize())  # The codes, without their dictionaries.
            self._known, self._held = whole[:0], []
            pa.default_memory_pool().release_unused()  # The hash tables would otherwise add up.

    def finish(self) -> None:
        if self._spool:
            self._spool_held(self._spool)
            # Behind the final dictionaries, the spool is a stream whose batches all share them.
            start = pa.BufferOutputStream()
            stream = pa.ipc.new_stream(start, self.schema)
            stream.write_batch(self._known)
            self._spool.write(_END_OF_STREAM)
            self._spool.seek(0)
            for batch in pa.ipc.open_stream(
                WholeStream(start.getvalue().to_pybytes(), self._spool)
            ):
                if len(batch):
                    self._writer.write_batch(batch)
        self._writer.close()
