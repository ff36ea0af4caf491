"""Reads and writes Arrow IPC: the stream format for a pipe, and the file format otherwise."""

import struct
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import BinaryIO

import pyarrow as pa

from seqtool.arrow import sizing
from seqtool.arrow.buffers import empty_batch
from seqtool.arrow.categories import categories_in
from seqtool.errors import DataError, damaged
from seqtool.formats.base import BatchLoader, InputFile, OpenTable, Sink, Writer, ready
from seqtool.formats.options import WriteOptions
from seqtool.storage.temporary import temporary_file

_CUT_SHORT = "the Arrow stream ends early, so it is damaged, or its writer failed or was stopped"
# A damaged message may claim any size, so memory is taken only as its bytes arrive.
_READ_BYTES = 1 << 26
# The largest gap between messages. It allows for alignment and the end marker, but no message.
_PADDING = 72
# The footer's FlatBuffers slots for its two lists of blocks, and a block's offset and two sizes.
_DICTIONARIES_SLOT, _BATCHES_SLOT, _BLOCK = 8, 10, struct.Struct("<qi4xq")


@contextmanager
def _reporting_memory_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise DataError(f"a batch is damaged, or too large for this machine ({error})") from None


def _checked_schema(schema: pa.Schema) -> pa.Schema:
    str(schema.types)  # Nested names and time zones are decoded only when they are asked for.
    return schema


def _checked_loader(batch: pa.RecordBatch, columns: list[str]) -> BatchLoader:
    batch = batch.select(columns)
    # Later code, including the kernels, trusts Arrow's offsets.
    batch.validate(full=True)
    return ready(batch)


def _listed_messages(footer: bytes) -> list[tuple[int, int]]:
    """Return where each dictionary and batch starts and ends, according to the footer. pyarrow has
    verified this FlatBuffers table, but does not expose its fields."""

    def number(code: str, at: int) -> int:
        return int(struct.unpack_from(f"<{code}", footer, at)[0])

    table, messages = number("I", 0), []
    slots = table - number("i", table)
    for slot in _DICTIONARIES_SLOT, _BATCHES_SLOT:
        if slot < number("H", slots) and (distance := number("H", slots + slot)):
            vector = table + distance + number("I", table + distance)
            blocks = footer[vector + 4 :][: _BLOCK.size * number("I", vector)]
            messages += [(at, at + head + body) for at, head, body in _BLOCK.iter_unpack(blocks)]
    return sorted(messages)


def _verified_schema(file: pa.NativeFile) -> pa.Schema:
    """Return the schema, after checking the footer against the rest of the file. The footer has no
    checksum, and pyarrow reads only the batches and columns that it lists."""

    def read(start: int, size: int) -> bytes:
        file.seek(start)
        return bytes(file.read(size))

    size = int.from_bytes(read(max(0, file.size() - 10), 4), "little")
    end = file.size() - 10 - size
    schema = _checked_schema(pa.ipc.open_file(file).schema)
    messages = _listed_messages(read(end, size))
    # Before the first message there is only the schema, which the footer holds too.
    reached = messages[0][0] if messages else min(size, end)
    for start, stop in [*messages, (end, end)]:
        if not 0 <= start - reached <= _PADDING:
            raise damaged("its footer does not list the batches that it holds")
        reached = stop
    # Polars starts its files with a schema that is not a message.
    if read(8, 4) == b"\xff\xff\xff\xff":
        first = read(8, min(end, 8 + int.from_bytes(read(12, 4), "little")))
        if pa.ipc.open_stream(first).schema != schema:
            raise damaged("its start and its footer give different columns")
    return schema


def open_arrow_file(given: InputFile) -> OpenTable:
    file = given.seekable()
    schema = _verified_schema(file)

    def loaders(columns: list[str], threads: int) -> Iterator[BatchLoader]:
        wanted = [i for i, name in enumerate(schema.names) if name in columns]
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=wanted))
        with _reporting_memory_errors():
            for i in range(reader.num_record_batches):
                yield _checked_loader(reader.get_batch(i), columns)

    return OpenTable("arrow", schema, None, loaders)


class WholeStream:
    """A source of bytes that raises an error when they run out. A complete stream stops earlier, at
    its end marker. pyarrow alone would accept a stream that was cut between two batches."""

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


def open_arrow_stream(file: InputFile) -> OpenTable:
    reader = pa.ipc.open_stream(WholeStream(file.start, file.rest))

    def loaders(columns: list[str], threads: int) -> Iterator[BatchLoader]:
        with _reporting_memory_errors():
            for batch in reader:
                yield _checked_loader(batch, columns)
        if file.rest.read(1):
            raise DataError(
                "more data follows the Arrow stream's end",
                "if streams were joined, give each as its own input",
            )

    return OpenTable("arrow-stream", _checked_schema(reader.schema), None, loaders)


def spooled(stream: OpenTable) -> OpenTable:
    """Copy a stream to an unnamed temporary file, so that it can be read more than once."""
    spool = temporary_file()
    with pa.ipc.new_stream(spool, stream.schema) as writer:
        for loader in stream.loaders(stream.schema.names, 1):
            for batch in loader():
                writer.write_batch(batch)

    def loaders(columns: list[str], threads: int) -> Iterator[BatchLoader]:
        spool.seek(0)
        return (ready(batch.select(columns)) for batch in pa.ipc.open_stream(spool))

    weakref.finalize(loaders, spool.close)
    return stream._replace(loaders=loaders)


_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_HELD_BATCHES = 256


class _MarkerAhead:
    """A sink that can write the four bytes that start every message before that message exists."""

    closed = False  # pyarrow expects a file object to have this.

    def __init__(self, sink: Sink) -> None:
        self._sink, self._ahead = sink, 0

    def write(self, data: bytes) -> None:
        skipped = min(self._ahead, len(data))
        self._ahead -= skipped
        self._sink.write(data[skipped:] if skipped else data)

    def start_next_message(self) -> None:
        if not self._ahead:
            self._sink.write(b"\xff" * 4)
            self._ahead = 4


class ArrowStreamWriter(Writer):
    """Other programs accept a stream that stops between two messages. So until it is finished, this
    one always stops inside a message, and a failed run cannot pass for a shorter result."""

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        self._ahead = _MarkerAhead(sink)
        self._writer = pa.ipc.new_stream(pa.PythonFile(self._ahead, "w"), schema)

    def write(self, encoded: pa.Table) -> None:
        self._writer.write_table(encoded)
        self._ahead.start_next_message()

    def finish(self) -> None:
        self._writer.close()


def _categories(batch: pa.RecordBatch) -> list[pa.Array]:
    return [part.dictionary for part in categories_in(*batch.columns)]


def _concat_extending(known: pa.RecordBatch, batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Concatenate the batches into one, whose dictionaries start with those of `known`."""
    try:
        # Equal dictionaries are joined without being hashed, so they go first.
        runs = [pa.concat_batches(list(run)) for _, run in groupby(batches, _categories)]
        whole = pa.concat_batches([known, *runs] if any(map(len, _categories(known))) else runs)
        pairs = zip(_categories(known), _categories(whole), strict=True)
        if not all(new[: len(old)].equals(old) for old, new in pairs):
            raise pa.ArrowInvalid("a category is listed twice")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataError(
            f"an Arrow file cannot hold these categories together ({error})",
            "write a stream, with -o NAME.arrows",
        ) from None
    return whole


class ArrowFileWriter(Writer):
    """Writes an Arrow file, which has one dictionary per column. Later batches may add to it, but
    Polars cannot read that. So batches with categories wait in a temporary file until all the
    categories are known."""

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        self._writer = pa.ipc.new_file(pa.PythonFile(sink, "w"), schema)
        self._known = empty_batch(schema)  # An empty batch that carries the dictionaries so far.
        self._held: list[pa.RecordBatch] = []
        self._spool = temporary_file() if _categories(self._known) else None

    def write(self, encoded: pa.Table) -> None:
        if not self._spool:
            self._writer.write_table(encoded)
            return
        self._held += encoded.to_batches()
        # Extending a dictionary costs its whole size, so a large one is extended seldom.
        known = sum(each.get_total_buffer_size() for each in _categories(self._known))
        held = pa.Table.from_batches(self._held).get_total_buffer_size()
        if held > sizing.BATCH_BYTES + known or len(self._held) >= _HELD_BATCHES:
            self._spool_held(self._spool)

    def _spool_held(self, spool: BinaryIO) -> None:
        if self._held:
            whole = _concat_extending(self._known, self._held)
            spool.write(whole.serialize())  # The codes, without their dictionaries.
            self._known, self._held = whole[:0], []
            pa.default_memory_pool().release_unused()  # The hash tables would otherwise add up.

    def finish(self) -> None:
        if self._spool:
            self._spool_held(self._spool)
            # With the final dictionaries put in front, the spool is a stream that shares them.
            start = pa.BufferOutputStream()
            stream = pa.ipc.new_stream(start, self.schema)
            stream.write_batch(self._known)
            self._spool.write(_END_OF_STREAM)
            self._spool.seek(0)
            whole = WholeStream(start.getvalue().to_pybytes(), self._spool)
            for batch in filter(len, pa.ipc.open_stream(whole)):
                self._writer.write_batch(batch)
        self._writer.close()
