"""Arrow IPC, as a file or as a stream."""

import tempfile
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.tables.readers.base import OpenTable, Piece, ready

_CUT_SHORT = "the Arrow stream ends early, so whatever wrote it failed or was stopped"


def _checked(batch: pa.RecordBatch, columns: list[str]) -> Piece:
    batch = batch.select(columns)
    # Arrow's offsets are taken on trust, here and by the kernels.
    batch.validate(full=True)
    return ready(batch)


def open_arrow_file(file: pa.NativeFile) -> OpenTable:
    schema = pa.ipc.open_file(file).schema

    def pieces(columns: list[str], threads: int) -> Iterator[Piece]:
        wanted = [i for i, name in enumerate(schema.names) if name in columns]
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=wanted))
        for i in range(reader.num_record_batches):
            yield _checked(reader.get_batch(i), columns)

    return OpenTable("arrow", schema, None, pieces)


class _EndGuard:
    """Fails at the end of the bytes. A whole stream stops at its end marker, before that point;
    pyarrow itself takes a stream that was cut between two batches for a whole one."""

    closed = False

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start, self._rest = start, rest

    def read(self, size: int) -> bytes:
        data, self._start = self._start[:size], self._start[size:]
        data += self._rest.read(size - len(data))
        if len(data) < size:
            raise DataError(_CUT_SHORT)
        return data


def open_arrow_stream(start: bytes, rest: BinaryIO) -> OpenTable:
    reader = pa.ipc.open_stream(_EndGuard(start, rest))

    def pieces(columns: list[str], threads: int) -> Iterator[Piece]:
        for batch in reader:
            yield _checked(batch, columns)
        if rest.read(1):
            raise DataError("more data follows the Arrow stream's end; give each as its own input")

    return OpenTable("arrow-stream", reader.schema, None, pieces)


def spooled(stream: OpenTable) -> OpenTable:
    """Copies a stream to a file that has no name, from which it can be read again and again."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the table)
    with pa.ipc.new_stream(spool, stream.schema) as writer:
        for piece in stream.pieces(stream.schema.names, 1):
            for batch in piece():
                writer.write_batch(batch)

    def pieces(columns: list[str], threads: int) -> Iterator[Piece]:
        spool.seek(0)
        return (ready(batch.select(columns)) for batch in pa.ipc.open_stream(spool))

    return stream._replace(pieces=pieces)
