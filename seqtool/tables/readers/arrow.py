"""Arrow IPC, as a file or as a stream."""

import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.tables.readers.base import OpenTable, Piece, ready

_CUT_SHORT = (
    "the Arrow stream ends early, so it is damaged, or whatever wrote it failed or was stopped"
)
# A damaged message may claim any size, so memory is taken only as its bytes arrive.
_READ_BYTES = 1 << 26
# Less than a message: its alignment, and the marker at the end.
_PADDING = 72


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise DataError(f"a batch is damaged, or too large for this machine ({error})") from None


def _checked_schema(schema: pa.Schema) -> pa.Schema:
    str(schema.types)  # Nested names and time zones are decoded only when they are asked for.
    return schema


def _checked(batch: pa.RecordBatch, columns: list[str]) -> Piece:
    batch = batch.select(columns)
    # Arrow's offsets are taken on trust, here and by the kernels.
    batch.validate(full=True)
    return ready(batch)


def _listed_messages(footer: bytes) -> list[tuple[int, int]]:
    """Where the dictionaries and batches start and end. pyarrow has verified this FlatBuffer."""

    def number(kind: str, at: int) -> int:
        return int(struct.unpack_from(f"<{kind}", footer, at)[0])

    table = number("I", 0)
    slots = table - number("i", table)
    messages = []
    for slot in (8, 10):
        if slot < number("H", slots) and (field := number("H", slots + slot)):
            blocks = table + field + number("I", table + field)
            for index in range(number("I", blocks)):
                start, head, body = struct.unpack_from("<qi4xq", footer, blocks + 4 + 24 * index)
                messages.append((start, start + head + body))
    return sorted(messages)


def _check_footer(file: pa.NativeFile, schema: pa.Schema) -> None:
    """It has no checksum, and pyarrow reads only the batches and columns that it lists."""

    def read(start: int, size: int) -> bytes:
        file.seek(start)
        return bytes(file.read(size))

    size = int.from_bytes(read(file.size() - 10, 4), "little")
    end = file.size() - 10 - size
    messages = _listed_messages(read(end, size))
    # Before the first message there is only the schema, which the footer holds too.
    reached = messages[0][0] if messages else min(size, end)
    for start, stop in [*messages, (end, end)]:
        if not 0 <= start - reached <= _PADDING:
            raise DataError("it is damaged: its footer does not list the batches that it holds")
        reached = stop
    # Polars starts its files with a schema that is not a message.
    if read(8, 4) == b"\xff\xff\xff\xff":
        first = read(8, min(end, 8 + int.from_bytes(read(12, 4), "little")))
        if pa.ipc.open_stream(first).schema != schema:
            raise DataError("it is damaged: its start and its footer give different columns")


def open_arrow_file(file: pa.NativeFile) -> OpenTable:
    schema = _checked_schema(pa.ipc.open_file(file).schema)
    _check_footer(file, schema)

    def pieces(columns: list[str], threads: int) -> Iterator[Piece]:
        wanted = [i for i, name in enumerate(schema.names) if name in columns]
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=wanted))
        with _within_memory():
            for i in range(reader.num_record_batches):
                yield _checked(reader.get_batch(i), columns)

    return OpenTable("arrow", schema, None, pieces)


class WholeStream:
    """Fails at the end of the bytes. A whole stream stops at its end marker, before that point;
    pyarrow itself takes a stream that was cut between two batches for a whole one."""

    closed = False

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start, self._rest = start, rest

    def __del__(self) -> None:
        self._rest.close()

    def read(self, size: int) -> bytes:
        start, self._start = self._start[:size], self._start[size:]
        parts, left = [start] if start else [], size - len(start)
        while left > 0:
            parts.append(self._rest.read(min(left, _READ_BYTES)))
            if not parts[-1]:
                raise DataError(_CUT_SHORT)
            left -= len(parts[-1])
        return b"".join(parts)


def open_arrow_stream(start: bytes, rest: BinaryIO) -> OpenTable:
    reader = pa.ipc.open_stream(WholeStream(start, rest))

    def pieces(columns: list[str], threads: int) -> Iterator[Piece]:
        with _within_memory():
            for batch in reader:
                yield _checked(batch, columns)
        if rest.read(1):
            raise DataError(
                "more data follows the Arrow stream's end; if streams were joined, give each as "
                "its own input"
            )

    return OpenTable("arrow-stream", _checked_schema(reader.schema), None, pieces)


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
