"""Parquet, in flat memory and on many threads, with page checksums verified."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.errors import DataError
from seqtool.tables.parquet import annotations, thrift
from seqtool.tables.parquet.footer import File, leaf_count, read_footer
from seqtool.tables.parquet.pages import PagedChunk, mean_entry_bytes, paged_chunk
from seqtool.tables.readers.base import BATCH_BYTES, OpenTable, Piece, ready

_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
_FEW_VALUES = 1000
_NUMBER_TYPES = ("INT32", "INT64", "FLOAT", "DOUBLE", "FIXED_LEN_BYTE_ARRAY")


def _open(
    file: pa.NativeFile,
    metadata: pq.FileMetaData | None = None,
    buffer: int = 1 << 20,
    unit: str = "ns",
) -> pq.ParquetFile:
    # With pre-buffering, or without a buffer size, pyarrow holds whole row groups in memory.
    return pq.ParquetFile(
        file,
        metadata=metadata,
        pre_buffer=False,
        buffer_size=buffer,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=unit,
    )


def _int96_unit(file: pa.NativeFile, metadata: pq.FileMetaData) -> str:
    """Nanoseconds reach only from 1677 to 2262, and pyarrow wraps a date beyond that silently."""
    leaves = [i for i, leaf in enumerate(metadata.schema) if leaf.physical_type == "INT96"]
    if not leaves:
        return "ns"
    # Spark has microseconds, and all of a folder's files then agree.
    if any(key.startswith(b"org.apache.spark") for key in metadata.metadata or ()):
        return "us"
    groups = list(range(metadata.num_row_groups))
    fine, coarse = (
        _open(file, metadata, unit=unit).reader.iter_batches(1 << 16, groups, leaves, False)
        for unit in ("ns", "us")
    )
    for exact, safe in zip(fine, coarse, strict=True):
        try:
            safe.cast(exact.schema)
        except pa.ArrowInvalid:
            return "us"
    return "ns"


def _value_bytes(chunk: pq.ColumnChunkMetaData) -> int:
    return _VALUE_BYTES.get(chunk.physical_type, 8)


def _from_pages(chunk: PagedChunk, start: int, end: int) -> pa.ChunkedArray:
    file, first, last = chunk.file_with(start, end)
    batches = _open(file, buffer=0).reader.iter_batches(
        last - first, [0], [chunk.leaf], use_threads=False
    )
    column = pa.Table.from_batches(batches)[0]
    if len(column) != last - first:
        raise DataError("it is damaged: its pages do not hold the rows that they claim")
    return column[start - first : end - first]


def _joined(
    paged: dict[str, PagedChunk], others: list[pa.RecordBatch], start: int, end: int
) -> list[pa.RecordBatch]:
    columns = {name: _from_pages(chunk, start, end) for name, chunk in paged.items()}
    if others:
        table = pa.Table.from_batches(others)
        columns |= dict(zip(table.column_names, table.columns, strict=True))
    batches: list[pa.RecordBatch] = pa.table(columns).to_batches()
    return batches


class _Reader:
    """Small row groups are decoded whole, several at once. A large one is cut where its pages are
    known to start at rows; failing that, one thread streams it."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file, self.metadata = file, _open(file).metadata
        self._open = partial(_open, file, self.metadata, unit=_int96_unit(file, self.metadata))
        self.schema = annotations.remembering(self._open().schema_arrow, file)
        # Each Parquet column's field. Paths will not do for this: a name may hold a dot.
        self._owners = [field.name for field in self.schema for _ in range(leaf_count(field.type))]

    @cached_property
    def _footer(self) -> tuple[thrift.Struct, list[thrift.Struct]]:
        footer = read_footer(self._file)[1]
        groups = thrift.items(footer, File.ROW_GROUPS)
        del footer[File.ROW_GROUPS]
        return thrift.frozen(footer), groups

    def _chunk_bytes(self, chunk: pq.ColumnChunkMetaData) -> int:
        each = _value_bytes(chunk)
        # Texts that repeat are stored once, and may be any number of times larger when read.
        if chunk.physical_type == "BYTE_ARRAY" and chunk.num_values > _FEW_VALUES:
            each += mean_entry_bytes(
                self._file, chunk.dictionary_page_offset or chunk.data_page_offset
            )
        return int(max(chunk.total_uncompressed_size, chunk.num_values * each))

    def _decoded_bytes(self, group: int, leaves: list[int]) -> dict[int, int]:
        chunks = self.metadata.row_group(group)
        return {leaf: self._chunk_bytes(chunks.column(leaf)) for leaf in leaves}

    def _whole(self, groups: list[int], leaves: list[int]) -> list[pa.RecordBatch]:
        table = self._open(buffer=0).reader.read_row_groups(groups, leaves, use_threads=False)
        batches: list[pa.RecordBatch] = table.to_batches()
        return batches

    def _streamed(self, group: int, sizes: dict[int, int]) -> Iterator[pa.RecordBatch]:
        reader = self._open().reader
        rows = self.metadata.row_group(group).num_rows
        usual_rows = max(1, min(rows, rows * BATCH_BYTES // max(1, sum(sizes.values()))))
        # Rows may be far larger than the sizes say, as when they are sorted by length, or are texts
        # from a dictionary. So batches start small, and follow what they turn out to hold.
        for batch in reader.iter_batches(
            -(-usual_rows // 64), [group], list(sizes), use_threads=False
        ):
            fitting = batch.num_rows * BATCH_BYTES // max(1, batch.get_total_buffer_size())
            reader.set_batch_size(max(1, min(usual_rows, 2 * fitting)))
            yield batch

    def _paged(self, group: int, sizes: dict[int, int]) -> dict[str, PagedChunk]:
        """The group's large columns of numbers, largest first, if most of it can be cut."""
        paged, total = {}, sum(sizes.values())
        for leaf in sorted(sizes, key=sizes.__getitem__, reverse=True):
            name, chunk = self._owners[leaf], self.metadata.row_group(group).column(leaf)
            if (
                8 * sizes[leaf] >= total
                and self._owners.count(name) == 1
                and chunk.physical_type in _NUMBER_TYPES
            ):
                footer, groups = self._footer
                if found := paged_chunk(
                    self._file, footer, groups[group], leaf, 8 * BATCH_BYTES // _value_bytes(chunk)
                ):
                    paged[name] = found
        return paged if 2 * sum(sizes[chunk.leaf] for chunk in paged.values()) > total else {}

    def _cut(
        self, group: int, sizes: dict[int, int], paged: dict[str, PagedChunk]
    ) -> Iterator[Piece]:
        rest = {leaf: size for leaf, size in sizes.items() if self._owners[leaf] not in paged}
        leader = next(iter(paged.values()))
        bytes_a_value = sum(sizes.values()) / sum(page.values for page in leader.pages)
        cuts, held = [0], 0.0
        for page, end in zip(leader.pages, leader.first_rows[1:], strict=True):
            held += page.values * bytes_a_value
            if held >= BATCH_BYTES or page is leader.pages[-1]:
                cuts.append(end)
                held = 0
        stream = self._streamed(group, rest)
        waiting: list[pa.RecordBatch] = []
        for start, end in pairwise(cuts):
            others, lacking = [], end - start if rest else 0
            while lacking:
                batch = waiting.pop() if waiting else next(stream)
                others.append(batch[:lacking])
                waiting += [batch[lacking:]] if batch.num_rows > lacking else []
                lacking -= others[-1].num_rows
            yield partial(_joined, paged, others, start, end)

    def pieces(self, columns: list[str], threads: int) -> Iterator[Piece]:
        leaves = [leaf for leaf, owner in enumerate(self._owners) if owner in columns]
        waiting: list[int] = []
        waiting_bytes = 0
        for group in range(self.metadata.num_row_groups):
            sizes = self._decoded_bytes(group, leaves)
            size = sum(sizes.values())
            if waiting and waiting_bytes + size > BATCH_BYTES:
                yield partial(self._whole, waiting, leaves)
                waiting, waiting_bytes = [], 0
            if size > 4 * BATCH_BYTES and (paged := self._paged(group, sizes)):
                yield from self._cut(group, sizes, paged)
            # More threads come with more memory, and need more groups at once to stay busy.
            elif size > BATCH_BYTES * min(64, max(4, 2 * threads)):
                yield from map(ready, self._streamed(group, sizes))
            else:
                waiting.append(group)
                waiting_bytes += size
        if waiting:
            yield partial(self._whole, waiting, leaves)


def open_parquet(file: pa.NativeFile) -> OpenTable:
    reader = _Reader(file)
    return OpenTable("parquet", reader.schema, reader.metadata.num_rows, reader.pieces)
