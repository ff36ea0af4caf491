"""Parquet, in flat memory and on many threads, with page checksums verified."""

import base64
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from itertools import groupby, pairwise, product
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.arrow import sizing
from seqtool.arrow.categories import sharing_categories
from seqtool.arrow.sizing import slices, widening
from seqtool.errors import DataError, SeqtoolError
from seqtool.formats import flatbuffers
from seqtool.formats.base import InputFile, OpenTable, Piece, ready
from seqtool.formats.parquet import annotations, categories, thrift
from seqtool.formats.parquet.checks import Audit, bad_text, check_chunk, check_page_sizes, damaged
from seqtool.formats.parquet.footer import (
    ENCRYPTED_MAGIC,
    ChunkField,
    FileField,
    GroupField,
    MetaField,
    StatisticsField,
    footer_bytes,
    framed,
)
from seqtool.formats.parquet.pages import PagedChunk, paged_chunk
from seqtool.formats.parquet.sizes import Extent, Leaf, extent_of, leaves_of

_NUMBER_TYPES = ("INT32", "INT64", "FLOAT", "DOUBLE", "FIXED_LEN_BYTE_ARRAY")
# A step of streaming is the least that is worth a call to pyarrow: these bytes of each column.
_STEP_BYTES, _STEP_ROWS = 32 << 10, 32
_FEW_VALUES = 1 << 16


_Extents: TypeAlias = dict[int, Extent]  # Of a row group, by leaf.


@contextmanager
def _trusting_the_footer() -> Iterator[None]:
    """pyarrow passes over malformed fields, so a file that it opens may still have them."""
    try:
        yield
    except (SeqtoolError, pa.ArrowException):
        raise
    except thrift.MALFORMED:
        raise damaged("its footer is malformed") from None


def _open(
    file: pa.NativeFile, metadata: Any = None, buffer: int = 1 << 20, unit: str = "us"
) -> pq.ParquetFile:
    # With pre-buffering, or without a buffer size, pyarrow holds whole row groups in memory.
    return pq.ParquetFile(
        file,
        metadata=metadata,
        pre_buffer=False,
        buffer_size=buffer,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=unit,
        thrift_string_size_limit=16 << 20,  # The most that pyarrow reads of a page's header.
    )


def _metadata_of(footer: bytes) -> pq.FileMetaData:
    def schema_message() -> bytes:
        pairs = thrift.items(thrift.Decoder(footer).struct(), FileField.KEY_VALUES)
        stored = {pair[1][1]: pair[2][1] for pair in pairs}
        return base64.b64decode(stored[b"ARROW:schema"])[8:]  # After a marker and the length.

    with flatbuffers.naming_int128(schema_message, flatbuffers.MESSAGE_SCHEMA):
        # pyarrow makes room for a list before it reads it, whatever length damage gave it.
        limits = {f"thrift_{kind}_size_limit": len(footer) for kind in ("container", "string")}
        return pq.ParquetFile(pa.BufferReader(framed(footer)), **limits).metadata


def _int96_needs(
    file: pa.NativeFile, metadata: pq.FileMetaData, leaves: list[Leaf]
) -> tuple[set[str], set[str]]:
    """The columns with nanosecond digits, and those with dates outside 1677 to 2262, which pyarrow
    wraps in nanoseconds. The usual unit is microseconds, which is all that Spark has."""
    fine, far = set[str](), set[str]()
    int96 = [index for index, leaf in enumerate(leaves) if leaf.physical_type == "INT96"]
    if int96 and not any(key.startswith(b"org.apache.spark") for key in metadata.metadata or ()):
        groups = list(range(metadata.num_row_groups))
        readers = [_open(file, metadata, unit=unit).reader for unit in ("ns", "us")]
        batches = [reader.iter_batches(1 << 16, groups, int96, False) for reader in readers]
        for nano, micro in zip(*batches, strict=True):
            for name in nano.schema.names:
                if not micro[name].cast(nano[name].type, safe=False).equals(nano[name]):
                    fine.add(name)
                try:
                    micro[name].cast(nano[name].type)
                except pa.ArrowInvalid:
                    far.add(name)
    return fine, far


def _side_by_side(parts: Sequence[Any]) -> Any:
    """Tables, or batches, of the same rows."""
    if len(parts) == 1:
        return parts[0]
    schema = pa.schema(field for part in parts for field in part.schema)
    return parts[0].from_arrays([c for part in parts for c in part.columns], schema=schema)


def _from_pages(chunk: PagedChunk, start: int, end: int) -> pa.ChunkedArray:
    with _trusting_the_footer():
        file, first, last, values = chunk.file_with(start, end)
    batches = list(
        _open(file, buffer=0).reader.iter_batches(last - first, [0], [chunk.leaf], False)
    )
    audit = Audit(last - first, Counter({batch.schema.names[0]: values for batch in batches}))
    for batch in batches:
        audit.passed(batch)
    audit.close()
    return pa.Table.from_batches(batches)[0][start - first : end - first]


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
        self._file, self._encoded_footer = file, footer_bytes(file)
        start = thrift.Decoder(self._encoded_footer).struct(FileField.SCHEMA)
        columns = annotations.top_level(start)
        self._metadata = _metadata_of(self._encoded_footer)
        groups = range(self._metadata.num_row_groups)
        self.group_rows = [self._metadata.row_group(group).num_rows for group in groups]
        # Early versions of the Rust writer left the file's own count at 0.
        counted = self._metadata.num_rows in (0, sum(self.group_rows))
        if not counted or min(self.group_rows, default=0) < 0:
            raise damaged("its footer's counts of rows disagree")
        self._open = partial(_open, file, metadata=self._metadata)
        self._prober = self._open(buffer=64)
        schema = self._prober.schema_arrow
        self._leaves = leaves_of(schema, self._metadata.schema)
        self._fine, self._far = _int96_needs(file, self._metadata, self._leaves)
        for name in self._fine:
            field = self._open(unit="ns").schema_arrow.field(name)
            schema = schema.set(schema.get_field_index(name), field)
        self.schema = annotations.remembering(schema, columns)
        self._categorical = {x.owner for x in self._leaves if pa.types.is_dictionary(x.type)}
        self._variants = {frozenset[str](): self._metadata}

    @cached_property
    def _footer(self) -> tuple[thrift.Struct, list[thrift.Struct]]:
        footer = thrift.Decoder(self._encoded_footer).struct()
        groups = thrift.items(footer, FileField.ROW_GROUPS)
        del footer[FileField.ROW_GROUPS]
        return thrift.frozen(footer), groups

    def _chunk(self, group: int, leaf: int) -> Any:
        return thrift.items(self._footer[1][group], GroupField.CHUNKS)[leaf]

    def _probe(self, group: int, leaves: list[int]) -> None:
        """Reads no rows. That raises an error for the chunks, encrypted or damaged, on which
        `RowGroupMetaData.column` would abort the process."""
        try:
            list(self._prober.reader.iter_batches(0, [group], leaves, use_threads=False))
        except OSError:
            for leaf in leaves:
                if ChunkField.ENCRYPTION in self._chunk(group, leaf):
                    raise DataError(
                        f"column {self._leaves[leaf].owner!r} is encrypted",
                        "decrypt the file with the program that wrote it, or leave the column out "
                        "with `drop=`",
                    ) from None
            raise

    def _nulls(self, group: int, leaf: int) -> int:
        """From our own reading of the footer: pyarrow's aborts on damaged statistics."""
        statistics = self._chunk(group, leaf)[ChunkField.METADATA][1].get(MetaField.STATISTICS)
        return max(0, statistics[1].get(StatisticsField.NULLS, (0, 0))[1]) if statistics else 0

    def _extents(self, group: int, leaves: list[int]) -> _Extents:
        self._probe(group, leaves)
        chunks, extents = self._metadata.row_group(group), {}
        for index in leaves:
            leaf, chunk = self._leaves[index], chunks.column(index)
            check_chunk(self._file, leaf, chunk, chunks.num_rows)
            nulls = chunk.num_values  # At most; they are counted only where that would matter.
            if nulls * (leaf.entry_width - 1) > _FEW_VALUES:
                nulls = self._nulls(group, index)
            extents[index] = extent_of(self._file, leaf, chunk, chunks.num_rows, nulls)
        return extents

    @contextmanager
    def _audit(self, groups: dict[int, _Extents]) -> Iterator[Audit]:
        values, leaves = Counter[str](), set[int]()
        for extents in groups.values():
            leaves.update(extents)
            for leaf, extent in extents.items():
                values[self._leaves[leaf].owner] += extent.values
        audit = Audit(sum(self.group_rows[group] for group in groups), values)
        try:
            yield audit
        except pa.ArrowInvalid:
            # pyarrow checks some types of text itself, without saying in which column.
            for group, leaf in product(groups, sorted(leaves)):
                if self._leaves[leaf].physical_type != "BYTE_ARRAY":
                    continue
                try:
                    deque(self._open().reader.iter_batches(1024, [group], [leaf], False), 0)
                except pa.ArrowInvalid:
                    raise bad_text(self._leaves[leaf].owner) from None
            raise
        audit.close()

    def _readers(
        self, groups: Iterable[_Extents], leaves: list[int], buffer: int, most_columns: int
    ) -> Iterator[tuple[Any, list[int]]]:
        """Runs of the leaves, each with a reader that has their unit of INT96, and that gives text
        for the categories that are too many."""
        names = frozenset(
            self._leaves[leaf].owner
            for extents in groups
            for leaf, x in extents.items()
            if x.as_text
        )
        if names not in self._variants:
            stored = self._metadata.metadata[b"ARROW:schema"]
            footer = categories.read_as_text(self._encoded_footer, stored, self.schema, names)
            self._variants[names] = _metadata_of(footer)
        opened = cache(partial(self._open, metadata=self._variants[names], buffer=buffer))

        def run_of(leaf: int) -> tuple[str, int]:
            name = self._leaves[leaf].owner
            unit = "ns" if name in self._fine else "us"
            return unit, self.schema.get_field_index(name) // most_columns

        for (unit, _), run in groupby(leaves, run_of):
            yield opened(unit=unit).reader, list(run)

    def _finished(self, batches: list[pa.RecordBatch], audit: Audit) -> pa.RecordBatch:
        batch = audit.passed(batches[0] if len(batches) == 1 else pa.concat_batches(batches))
        for name in self._categorical.intersection(batch.schema.names):
            field = self.schema.field(name)
            if batch[name].type != field.type:
                index = batch.schema.get_field_index(name)
                batch = batch.set_column(index, field, batch[name].cast(field.type))
        return batch

    def _whole(self, groups: dict[int, _Extents], leaves: list[int]) -> list[pa.RecordBatch]:
        with self._audit(groups) as audit:
            runs = self._readers(groups.values(), leaves, 0, sizing.COLUMNS_AT_ONCE)
            tables = [reader.read_row_groups(list(groups), run, False) for reader, run in runs]
            return [self._finished([batch], audit) for batch in _side_by_side(tables).to_batches()]

    def _streamed(self, group: int, extents: _Extents, limit: float) -> Iterator[pa.RecordBatch]:
        """Some rows may be far larger than the rest, so batches are gathered from small steps."""
        rows, size = self.group_rows[group], sum(extent.bytes for extent in extents.values())
        step_bytes = min(limit, max(_STEP_BYTES * len(extents), _STEP_ROWS * size / rows))
        step_bytes += sum(extent.category_bytes for extent in extents.values()) / 4
        step = max(1, min(rows, int(rows * step_bytes / size)))
        chunks = {leaf: self._metadata.row_group(group).column(leaf) for leaf in extents}
        is_small = sum(chunk.total_compressed_size for chunk in chunks.values()) <= limit
        if not is_small and isinstance(self._file, pa.OSFile):  # A store charges a request a page.
            for leaf, chunk in chunks.items():
                check_page_sizes(self._file, self._leaves[leaf], chunk)
        buffer = 0 if is_small else min(1 << 20, (64 << 20) // len(chunks))
        runs = self._readers([extents], list(extents), buffer, len(self.schema))
        coded = {self._leaves[leaf].owner for leaf, x in extents.items() if x.category_bytes}
        gathered, held, earlier = [], 0, None
        with self._audit({group: extents}) as audit:
            streams = [reader.iter_batches(step, [group], run, False) for reader, run in runs]
            for batch in map(_side_by_side, zip(*streams, strict=True)):
                earlier = sharing_categories(batch, earlier, coded)
                gathered.append(earlier)
                held += batch.get_total_buffer_size()
                if held + held / len(gathered) > limit:
                    whole, gathered, held = self._finished(gathered, audit), [], 0
                    yield whole
            if gathered:
                yield self._finished(gathered, audit)

    def _in_order(self, group: int, extents: _Extents, limit: float) -> Iterator[pa.RecordBatch]:
        """Streaming holds a page of each column several times over: more than a wide group."""
        beyond_pages = sum(x.bytes - 2 * x.page_bytes for x in extents.values())
        if beyond_pages > 0 or len(extents) <= sizing.COLUMNS_AT_ONCE:
            return self._streamed(group, extents, limit)
        batches = self._whole({group: extents}, list(extents))
        return (part for batch in batches for part in slices(batch, limit))

    def _paged(self, group: int, extents: _Extents, limit: float) -> dict[str, PagedChunk]:
        """The group's large columns of numbers, largest first, if most of it can be cut."""
        paged, total = {}, sum(extent.bytes for extent in extents.values())
        for index in sorted(extents, key=lambda index: -extents[index].bytes):
            leaf, (values, size, *_) = self._leaves[index], extents[index]
            if (
                8 * size >= total
                and sum(other.owner == leaf.owner for other in self._leaves) == 1
                and leaf.physical_type in _NUMBER_TYPES
            ):
                footer, groups = self._footer
                most_values = int(8 * limit * values / size)
                if found := paged_chunk(self._file, footer, groups[group], index, most_values):
                    paged[leaf.owner] = found
        return paged if 2 * sum(extents[c.leaf].bytes for c in paged.values()) > total else {}

    def _cut(
        self, group: int, extents: _Extents, paged: dict[str, PagedChunk], limit: float
    ) -> Iterator[Piece]:
        rest = {leaf: x for leaf, x in extents.items() if self._leaves[leaf].owner not in paged}
        leader = next(iter(paged.values()))
        bytes_a_value = sum(x.bytes for x in extents.values()) / extents[leader.leaf].values
        cuts, held = [0], 0.0
        for page, end in zip(leader.pages, leader.first_rows[1:], strict=True):
            held += page.values * bytes_a_value
            if held >= limit or page is leader.pages[-1]:
                cuts.append(end)
                held = 0
        stream = self._streamed(group, rest, limit) if rest else iter(())
        waiting: list[pa.RecordBatch] = []
        for start, end in pairwise(cuts):
            others, lacking = [], end - start if rest else 0
            while lacking:
                batch = waiting.pop() if waiting else next(stream)
                others.append(batch[:lacking])
                if batch.num_rows > lacking:
                    waiting.append(batch[lacking:])
                lacking -= others[-1].num_rows
            yield partial(_joined, paged, others, start, end)
        next(stream, None)  # Its audit comes at its end.

    def pieces(self, columns: list[str], threads: int) -> Iterator[Piece]:
        wanted = set(columns)
        if both := wanted & self._fine & self._far:
            raise DataError(
                f"column {min(both)!r} has both nanoseconds and dates outside 1677 to 2262, which "
                "no Arrow timestamp holds together",
                "leave it out with `drop=`",
            )
        leaves = [index for index, leaf in enumerate(self._leaves) if leaf.owner in wanted]
        limit = sizing.BATCH_BYTES * widening(len(columns))
        # pyarrow cannot join two groups' categories inside a list or record.
        joins = not any(self.schema.field(name).type.num_fields for name in self._categorical)
        waiting: dict[int, _Extents] = {}
        waiting_bytes = 0
        with _trusting_the_footer():
            for group in (group for group, rows in enumerate(self.group_rows) if rows):
                extents = self._extents(group, leaves)
                size = sum(extent.bytes for extent in extents.values())
                if waiting and (waiting_bytes + size > limit or not joins):
                    yield partial(self._whole, waiting, leaves)
                    waiting, waiting_bytes = {}, 0
                if size > 4 * limit and (paged := self._paged(group, extents, limit)):
                    yield from self._cut(group, extents, paged, limit)
                # More threads come with more memory, and need more groups at once to stay busy.
                elif size > max(limit, sizing.BATCH_BYTES * min(64, max(4, 2 * threads))):
                    yield from map(ready, self._in_order(group, extents, limit))
                else:
                    waiting[group] = extents
                    waiting_bytes += size
        if waiting:
            yield partial(self._whole, waiting, leaves)


def open_parquet(file: InputFile) -> OpenTable:
    if file.start.startswith(ENCRYPTED_MAGIC):
        raise DataError("it is encrypted Parquet", "decrypt it with the program that wrote it")
    with _trusting_the_footer():
        reader = _Reader(file.seekable())
    return OpenTable("parquet", reader.schema, sum(reader.group_rows), reader.pieces)
