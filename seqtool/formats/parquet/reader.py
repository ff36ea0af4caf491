"""Reads Parquet in constant memory and on many threads, and verifies page checksums."""

import math
from collections import Counter, deque
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.arrow import sizing
from seqtool.arrow.categories import sharing_categories
from seqtool.arrow.sizing import batch_size_factor, slices
from seqtool.errors import DataError
from seqtool.formats.base import BatchLoader, InputFile, OpenTable, ready
from seqtool.formats.parquet.checks import CountCheck, bad_text, check_page_sizes
from seqtool.formats.parquet.contents import Extents, ParquetContents, reporting_bad_footer
from seqtool.formats.parquet.decode import ChunkDecoder, LevelsError, Value
from seqtool.formats.parquet.footer import ENCRYPTED_MAGIC
from seqtool.formats.parquet.pages import find_pages
from seqtool.formats.parquet.shape import shape_of

# pyarrow is quicker than our decoder for a column that takes less than this share of a batch, or
# whose pages average less than a quarter of this share.
_LEAST_SHARE = 1 / 32
# The smallest step of streaming that is worth a call to pyarrow: bytes per column, and rows.
_STEP_BYTES, _STEP_ROWS = 32 << 10, 32


def _side_by_side(parts: Sequence[Any]) -> Any:
    """Join the columns of tables, or of batches, that hold the same rows."""
    if len(parts) == 1:
        return parts[0]
    schema = pa.schema(field for part in parts for field in part.schema)
    return parts[0].from_arrays([c for part in parts for c in part.columns], schema=schema)


class _Rows(NamedTuple):
    """The rows `start:end` of a batch of some columns, which may not be decoded yet."""

    batch: Callable[[], pa.RecordBatch]
    start: int
    end: int

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> "_Rows":
        return cls(lambda: batch, 0, batch.num_rows)


def _join_rows(parts: list[_Rows], count: int) -> list[pa.RecordBatch]:
    return [_side_by_side([part.batch().slice(part.start, count) for part in parts])]


def _without(extents: Extents, leaves: Container[int]) -> Extents:
    return {leaf: extent for leaf, extent in extents.items() if leaf not in leaves}


def _run_as_loader(work: Callable[[], object]) -> list[pa.RecordBatch]:
    """Run `work` as a batch loader that returns no batches."""
    work()
    return []


class _Reader:
    """Decodes small row groups whole, several at once. In a large row group, all threads share the
    decoding of the lists of numbers, and one thread streams the other columns from pyarrow."""

    def __init__(self, contents: ParquetContents) -> None:
        self._contents, self._leaves = contents, contents.leaves

    def _decoders(self, group: int, extents: Extents, limit: float) -> dict[int, ChunkDecoder]:
        """Return our decoders for the leaves that are not left to pyarrow, largest first."""
        contents, decoders = self._contents, {}
        least = sizing.BATCH_BYTES * _LEAST_SHARE
        batches = max(1, sum(extent.bytes for extent in extents.values()) / limit)
        for leaf in sorted(extents, key=lambda leaf: -extents[leaf].bytes):
            size = extents[leaf].bytes
            if size < least * batches:
                break
            field = contents.schema.field(self._leaves[leaf].owner)
            if shape := shape_of(field, contents.metadata.schema.column(leaf)):
                chunk = contents.metadata.row_group(group).column(leaf)
                most_pages, at_a_time = 2 + 4 * size / least, size / batches
                if found := find_pages(contents.file, chunk, most_pages, 2 * at_a_time):
                    rows = contents.group_rows[group]
                    decoders[leaf] = ChunkDecoder(shape, *found, rows, at_a_time)
        return decoders

    @contextmanager
    def _checking_counts(self, groups: dict[int, Extents]) -> Iterator[CountCheck]:
        values, leaves = Counter[str](), set[int]()
        for extents in groups.values():
            leaves.update(extents)
            for leaf, extent in extents.items():
                values[self._leaves[leaf].owner] += extent.values
        check = CountCheck(sum(self._contents.group_rows[group] for group in groups), values)
        try:
            yield check
        except pa.ArrowInvalid as error:
            if "Length spanned by list offsets" in str(error):
                raise LevelsError("it is damaged: its lists have wrong levels") from None
            # pyarrow checks some types of text itself, without saying in which column.
            for group, leaf in product(groups, sorted(leaves)):
                if self._leaves[leaf].physical_type != "BYTE_ARRAY":
                    continue
                try:
                    deque(
                        self._contents.open().reader.iter_batches(1024, [group], [leaf], False), 0
                    )
                except pa.ArrowInvalid:
                    raise bad_text(self._leaves[leaf].owner) from None
            raise
        check.close()

    def _finish_batch(self, batches: list[pa.RecordBatch], check: CountCheck) -> pa.RecordBatch:
        batch = check.add(batches[0] if len(batches) == 1 else pa.concat_batches(batches))
        for name in self._contents.categorical.intersection(batch.schema.names):
            field = self._contents.schema.field(name)
            if batch[name].type != field.type:
                index = batch.schema.get_field_index(name)
                batch = batch.set_column(index, field, batch[name].cast(field.type))
        return batch

    def _read_with_pyarrow(self, groups: dict[int, Extents]) -> list[pa.RecordBatch]:
        leaves = list(next(iter(groups.values())))
        with self._checking_counts(groups) as check:
            runs = self._contents.readers(groups.values(), leaves, 0, sizing.COLUMNS_AT_ONCE)
            tables = [reader.read_row_groups(list(groups), run, False) for reader, run in runs]
            return [
                self._finish_batch([batch], check) for batch in _side_by_side(tables).to_batches()
            ]

    def _read_whole(self, groups: dict[int, Extents]) -> list[pa.RecordBatch]:
        rows = self._contents.group_rows
        decoders = {group: self._decoders(group, x, math.inf) for group, x in groups.items()}
        our_leaves = set.intersection(*map(set, decoders.values()))
        columns = []
        for leaf in our_leaves:
            parts = [decoders[group][leaf].take(rows[group], math.inf)[1]() for group in groups]
            columns.append([parts[0] if len(parts) == 1 else pa.concat_batches(parts)])
        rest = {group: _without(extents, our_leaves) for group, extents in groups.items()}
        if any(rest.values()):
            columns.append(self._read_with_pyarrow(rest))
        return list(_side_by_side(list(map(pa.Table.from_batches, columns))).to_batches())

    def _stream(self, group: int, extents: Extents, limit: float) -> Iterator[pa.RecordBatch]:
        """Stream a row group. Some rows may be huge, so batches are gathered from small steps."""
        rows, size = (
            self._contents.group_rows[group],
            sum(extent.bytes for extent in extents.values()),
        )
        step_bytes = min(limit, max(_STEP_BYTES * len(extents), _STEP_ROWS * size / rows))
        step_bytes += sum(extent.category_bytes for extent in extents.values()) / 4
        step = max(1, min(rows, int(rows * step_bytes / size)))
        chunks = {leaf: self._contents.metadata.row_group(group).column(leaf) for leaf in extents}
        is_small = sum(chunk.total_compressed_size for chunk in chunks.values()) <= limit
        # Only for local files: in an object store, the check would cost one request per page.
        if not is_small and isinstance(self._contents.file, pa.OSFile):
            for leaf, chunk in chunks.items():
                check_page_sizes(self._contents.file, self._leaves[leaf], chunk)
        buffer = 0 if is_small else min(1 << 20, (64 << 20) // len(chunks))
        runs = self._contents.readers([extents], list(extents), buffer, len(self._contents.schema))
        coded = {self._leaves[leaf].owner for leaf, x in extents.items() if x.category_bytes}
        gathered, held, earlier = [], 0, None
        with self._checking_counts({group: extents}) as check:
            streams = [reader.iter_batches(step, [group], run, False) for reader, run in runs]
            for batch in map(_side_by_side, zip(*streams, strict=True)):
                earlier = sharing_categories(batch, earlier, coded)
                gathered.append(earlier)
                held += batch.get_total_buffer_size()
                if held + held / len(gathered) > limit:
                    whole, gathered, held = self._finish_batch(gathered, check), [], 0
                    yield whole
            if gathered:
                yield self._finish_batch(gathered, check)

    def _read_serially(
        self, group: int, extents: Extents, limit: float
    ) -> Iterator[pa.RecordBatch]:
        """Read a row group with pyarrow, on one thread. A wide group of small chunks is read whole:
        streaming holds several copies of a page of each column, which would take more memory."""
        beyond_pages = sum(x.bytes - 2 * x.page_bytes for x in extents.values())
        if beyond_pages > 0 or len(extents) <= sizing.COLUMNS_AT_ONCE:
            return self._stream(group, extents, limit)
        batches = self._read_with_pyarrow({group: extents})
        return (part for batch in batches for part in slices(batch, limit))

    def _parallel_loaders(
        self,
        group: int,
        extents: Extents,
        decoders: dict[int, ChunkDecoder],
        limit: float,
        threads: int,
    ) -> Iterator[BatchLoader]:
        """Yield loaders that share a large row group among threads. A batch ends where one column
        reaches its size limit. The other columns keep their further rows for the next batch."""
        total = sum(extent.bytes for extent in extents.values())
        shares = {leaf: extents[leaf].bytes / total for leaf in decoders}
        # The largest column usually ends the batch, since the others may exceed their share.
        room = {leaf: limit * max(2 * shares[leaf], 1 / len(shares)) for leaf in decoders}
        largest = next(iter(decoders))
        room[largest] = limit * shares[largest]
        rest = _without(extents, decoders)
        stream = filter(len, self._read_serially(group, rest, limit) if rest else ())
        held: dict[int | None, _Rows] = {}  # By leaf. The key None is for all of pyarrow's columns.
        left = self._contents.group_rows[group]
        while left:
            for leaf, decoder in decoders.items():
                for load in decoder.loads_ahead(1.5 * threads * limit * shares[leaf]):
                    yield partial(_run_as_loader, load)
            if rest and None not in held:
                held[None] = _Rows.of(next(stream))
            count = min([left, *(rows.end - rows.start for rows in held.values())])
            for leaf, decoder in decoders.items():
                if leaf not in held:
                    count, batch = decoder.take(count, room[leaf])
                    held[leaf] = _Rows(batch, 0, count)
            yield partial(_join_rows, list(held.values()), count)
            moved = {key: rows._replace(start=rows.start + count) for key, rows in held.items()}
            held = {key: rows for key, rows in moved.items() if rows.start < rows.end}
            left -= count
        deque(stream, 0)  # The stream checks its counts only when it is exhausted.

    def loaders(self, columns: list[str], threads: int) -> Iterator[BatchLoader]:
        wanted = set(columns)
        if both := wanted & self._contents.with_nanoseconds & self._contents.with_far_dates:
            raise DataError(
                f"column {min(both)!r} has both nanoseconds and dates outside 1677 to 2262, which "
                "no Arrow timestamp holds together",
                "leave it out with `drop=`",
            )
        leaves = [index for index, leaf in enumerate(self._leaves) if leaf.owner in wanted]
        limit = sizing.BATCH_BYTES * batch_size_factor(len(columns))
        # pyarrow cannot join two groups' categories inside a list or record.
        can_join = not any(
            self._contents.schema.field(name).type.num_fields for name in self._contents.categorical
        )
        waiting: dict[int, Extents] = {}
        waiting_bytes = 0
        with reporting_bad_footer():
            for group in (group for group, rows in enumerate(self._contents.group_rows) if rows):
                extents = self._contents.extents(group, leaves)
                size = sum(extent.bytes for extent in extents.values())
                if waiting and (waiting_bytes + size > limit or not can_join):
                    yield partial(self._read_whole, waiting)
                    waiting, waiting_bytes = {}, 0
                # More threads come with more memory, and need more groups at once to stay busy.
                is_large = size > max(limit, sizing.BATCH_BYTES * min(64, max(4, 2 * threads)))
                decoders = (
                    self._decoders(group, extents, limit) if is_large or size > 4 * limit else {}
                )
                # One thread decompresses a page, so groups with huge pages get a thread each.
                if decoders and (
                    is_large or all(d.largest_page < 2 * limit for d in decoders.values())
                ):
                    yield from self._parallel_loaders(group, extents, decoders, limit, threads)
                elif is_large:
                    yield from map(ready, self._read_serially(group, extents, limit))
                else:
                    waiting[group] = extents
                    waiting_bytes += size
        if waiting:
            yield partial(self._read_whole, waiting)


def _explain_null_arrays(work: Callable[[], Value]) -> Value:
    try:
        return work()
    except LevelsError:
        raise DataError(
            "DuckDB has written a null in an ARRAY column, such as FLOAT[3], as several entries, "
            "which neither pyarrow nor seqtool can read",
            "cast that column to a list in DuckDB, as in x::FLOAT[], or leave it out with `drop=`",
        ) from None


def _duckdb_loaders(reader: _Reader, columns: list[str], threads: int) -> Iterator[BatchLoader]:
    loaders = reader.loaders(columns, threads)
    while loader := _explain_null_arrays(lambda: next(loaders, None)):
        yield partial(_explain_null_arrays, loader)


def open_parquet(file: InputFile) -> OpenTable:
    if file.start.startswith(ENCRYPTED_MAGIC):
        raise DataError("it is encrypted Parquet", "decrypt it with the program that wrote it")
    with reporting_bad_footer():
        contents = ParquetContents(file.seekable())
    rows, reader = sum(contents.group_rows), _Reader(contents)
    is_duckdb = (contents.metadata.created_by or "").startswith("DuckDB")
    loaders = partial(_duckdb_loaders, reader) if is_duckdb else reader.loaders
    return OpenTable("parquet", contents.schema, rows, loaders, value_counts=contents.value_counts)
