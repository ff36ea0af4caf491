"""Parquet, in flat memory and on many threads, with page checksums verified."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise, product
from typing import Any

import pyarrow as pa

from seqtool.arrow import sizing
from seqtool.arrow.categories import sharing_categories
from seqtool.arrow.sizing import slices, widening
from seqtool.errors import DataError
from seqtool.formats.base import InputFile, OpenTable, Piece, ready
from seqtool.formats.parquet.checks import Audit, bad_text, check_page_sizes
from seqtool.formats.parquet.contents import (
    Contents,
    Extents,
    open_with_pyarrow,
    trusting_the_footer,
)
from seqtool.formats.parquet.footer import (
    ENCRYPTED_MAGIC,
)
from seqtool.formats.parquet.pages import PagedChunk, paged_chunk

_NUMBER_TYPES = ("INT32", "INT64", "FLOAT", "DOUBLE", "FIXED_LEN_BYTE_ARRAY")
# A step of streaming is the least that is worth a call to pyarrow: these bytes of each column.
_STEP_BYTES, _STEP_ROWS = 32 << 10, 32


def _side_by_side(parts: Sequence[Any]) -> Any:
    """Tables, or batches, of the same rows."""
    if len(parts) == 1:
        return parts[0]
    schema = pa.schema(field for part in parts for field in part.schema)
    return parts[0].from_arrays([c for part in parts for c in part.columns], schema=schema)


def _from_pages(chunk: PagedChunk, start: int, end: int) -> pa.ChunkedArray:
    with trusting_the_footer():
        file, first, last, values = chunk.file_with(start, end)
    batches = list(
        open_with_pyarrow(file, buffer=0).reader.iter_batches(
            last - first, [0], [chunk.leaf], False
        )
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

    def __init__(self, contents: Contents) -> None:
        self._contents, self._leaves = contents, contents.leaves

    @contextmanager
    def _audit(self, groups: dict[int, Extents]) -> Iterator[Audit]:
        values, leaves = Counter[str](), set[int]()
        for extents in groups.values():
            leaves.update(extents)
            for leaf, extent in extents.items():
                values[self._leaves[leaf].owner] += extent.values
        audit = Audit(sum(self._contents.group_rows[group] for group in groups), values)
        try:
            yield audit
        except pa.ArrowInvalid:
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
        audit.close()

    def _finished(self, batches: list[pa.RecordBatch], audit: Audit) -> pa.RecordBatch:
        batch = audit.passed(batches[0] if len(batches) == 1 else pa.concat_batches(batches))
        for name in self._contents.categorical.intersection(batch.schema.names):
            field = self._contents.schema.field(name)
            if batch[name].type != field.type:
                index = batch.schema.get_field_index(name)
                batch = batch.set_column(index, field, batch[name].cast(field.type))
        return batch

    def _whole(self, groups: dict[int, Extents], leaves: list[int]) -> list[pa.RecordBatch]:
        with self._audit(groups) as audit:
            runs = self._contents.readers(groups.values(), leaves, 0, sizing.COLUMNS_AT_ONCE)
            tables = [reader.read_row_groups(list(groups), run, False) for reader, run in runs]
            return [self._finished([batch], audit) for batch in _side_by_side(tables).to_batches()]

    def _streamed(self, group: int, extents: Extents, limit: float) -> Iterator[pa.RecordBatch]:
        """Some rows may be far larger than the rest, so batches are gathered from small steps."""
        rows, size = (
            self._contents.group_rows[group],
            sum(extent.bytes for extent in extents.values()),
        )
        step_bytes = min(limit, max(_STEP_BYTES * len(extents), _STEP_ROWS * size / rows))
        step_bytes += sum(extent.category_bytes for extent in extents.values()) / 4
        step = max(1, min(rows, int(rows * step_bytes / size)))
        chunks = {leaf: self._contents.metadata.row_group(group).column(leaf) for leaf in extents}
        is_small = sum(chunk.total_compressed_size for chunk in chunks.values()) <= limit
        # A store charges a request a page.
        if not is_small and isinstance(self._contents.file, pa.OSFile):
            for leaf, chunk in chunks.items():
                check_page_sizes(self._contents.file, self._leaves[leaf], chunk)
        buffer = 0 if is_small else min(1 << 20, (64 << 20) // len(chunks))
        runs = self._contents.readers([extents], list(extents), buffer, len(self._contents.schema))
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

    def _in_order(self, group: int, extents: Extents, limit: float) -> Iterator[pa.RecordBatch]:
        """Streaming holds a page of each column several times over: more than a wide group."""
        beyond_pages = sum(x.bytes - 2 * x.page_bytes for x in extents.values())
        if beyond_pages > 0 or len(extents) <= sizing.COLUMNS_AT_ONCE:
            return self._streamed(group, extents, limit)
        batches = self._whole({group: extents}, list(extents))
        return (part for batch in batches for part in slices(batch, limit))

    def _paged(self, group: int, extents: Extents, limit: float) -> dict[str, PagedChunk]:
        """The group's large columns of numbers, largest first, if most of it can be cut."""
        paged, total = {}, sum(extent.bytes for extent in extents.values())
        for index in sorted(extents, key=lambda index: -extents[index].bytes):
            leaf, (values, size, *_) = self._leaves[index], extents[index]
            if (
                8 * size >= total
                and sum(other.owner == leaf.owner for other in self._leaves) == 1
                and leaf.physical_type in _NUMBER_TYPES
            ):
                footer, groups = self._contents.footer
                most_values = int(8 * limit * values / size)
                if found := paged_chunk(
                    self._contents.file, footer, groups[group], index, most_values
                ):
                    paged[leaf.owner] = found
        return paged if 2 * sum(extents[c.leaf].bytes for c in paged.values()) > total else {}

    def _cut(
        self, group: int, extents: Extents, paged: dict[str, PagedChunk], limit: float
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
        if both := wanted & self._contents.with_nanoseconds & self._contents.with_far_dates:
            raise DataError(
                f"column {min(both)!r} has both nanoseconds and dates outside 1677 to 2262, which "
                "no Arrow timestamp holds together",
                "leave it out with `drop=`",
            )
        leaves = [index for index, leaf in enumerate(self._leaves) if leaf.owner in wanted]
        limit = sizing.BATCH_BYTES * widening(len(columns))
        # pyarrow cannot join two groups' categories inside a list or record.
        joins = not any(
            self._contents.schema.field(name).type.num_fields for name in self._contents.categorical
        )
        waiting: dict[int, Extents] = {}
        waiting_bytes = 0
        with trusting_the_footer():
            for group in (group for group, rows in enumerate(self._contents.group_rows) if rows):
                extents = self._contents.extents(group, leaves)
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
    with trusting_the_footer():
        contents = Contents(file.seekable())
    rows, pieces = sum(contents.group_rows), _Reader(contents).pieces
    return OpenTable("parquet", contents.schema, rows, pieces, value_counts=contents.value_counts)
