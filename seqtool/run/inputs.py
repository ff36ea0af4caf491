"""Reads several inputs as one stream of batches with one schema."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from seqtool.arrow import sizing
from seqtool.arrow.buffers import from_numpy, to_numpy
from seqtool.arrow.sizing import batch_size_factor, slices
from seqtool.errors import DataError, errors_from, quoted_list
from seqtool.formats import FORMATS
from seqtool.formats.arrow import spooled
from seqtool.formats.base import ROW_SOURCE, BatchLoader, OpenTable, SharedEvidence
from seqtool.formats.options import ReadOptions
from seqtool.formats.schema.foreign_metadata import with_index_column
from seqtool.formats.schema.merging import MetadataCheck, conform, merge_schemas
from seqtool.layouts.metadata import ORIGIN_KEY
from seqtool.parallel import Workers
from seqtool.sources.opening import open_table, open_tables
from seqtool.sources.read_errors import reading
from seqtool.sources.source import Source, all_files
from seqtool.storage.location import Location
from seqtool.transforms.base.input import Item, SourceBatch, Value
from seqtool.transforms.base.tally import Tally


def count_unread_files(
    sources: Sequence[Source], used: Iterable[Location] = (), stops: bool = False
) -> Tally:
    """Counts the data files in the input folders that nothing reads. `used` are the paths that
    options name. With `stops`, such files are an error, since a total would lack their rows."""
    tally, paths = Tally(), list[str]()
    if unread := [file for source in sources for file in source.unread_files]:
        read = {x.absolute() for x in (*(file.location for file in all_files(sources)), *used)}
        paths = [file.name for file in unread if file.absolute() not in read]
    if paths and stops:
        raise DataError(
            f"{quoted_list(paths)} would be left out of the totals, since a folder is read as "
            "one kind of file",
            "name the files one by one",
        )
    if paths:
        tally.remark(
            "passed over, for being of another kind or hidden", len(paths), paths[0], "file"
        )
    return tally


class Inputs:
    """Several sources as one table. Every schema is checked before anything is computed."""

    def __init__(self, sources: Sequence[Source], workers: Workers, options: ReadOptions) -> None:
        options = options._replace(threads=workers.threads)
        self.sources, self.workers, self._options = sources, workers, options
        counts, self._metadata_check = [], MetadataCheck()
        # Tables that stay open. Other files are opened again in turn, since there may be thousands.
        self._open_tables: dict[int, OpenTable] = {}
        self._index_ranges: dict[int, tuple[str, range]] = {}
        self._first_numbers: dict[int, tuple[str, int]] = {}
        numbered = Counter[str]()
        self._first_sources: list[Source] = []  # The first file of each table.
        self._shared_evidence: SharedEvidence = {}
        self.tally = Tally()  # What the readers have skipped or changed.
        schemas: dict[Hashable, tuple[str, pa.Schema]] = {}  # By kind, with its first file's name.
        for index, (source, table) in enumerate(open_tables(sources, options)):
            self._first_sources.append(source)
            for text, count, place, noun in table.counted:
                self.tally.remark(text, count, f"{source.name}, {place}", noun)
            kind, table = self._with_shared_types(source, table)
            if len(sources) == 1 or not source.is_file or table.is_in_memory or table.names_rows:
                self._open_tables[index] = table
            stored = table.schema.names
            extra = [field for field, _ in source.partitions if field.name not in stored]
            metadata = {k: v for k, v in (table.schema.metadata or {}).items() if k != ORIGIN_KEY}
            schema = pa.schema([*table.schema, *extra], metadata)
            schema, ids = with_index_column(schema, table.rows)
            if ids is not None:
                self._index_ranges[index] = schema.names[-1], ids
            if table.numbering:
                name, count = table.numbering
                self._first_numbers[index] = name, numbered[name]
                numbered[name] += count
            if index == 0:
                self.format = table.format
                self.partition_columns = [field.name for field in extra]
            if len(sources) > 1:
                self._metadata_check.add(schema, source.name)
            first, known = schemas.get(kind, (source.name, None))
            # A text file's schema already covers the earlier files of its kind.
            if known is not None and kind is None:
                schema = merge_schemas(known, first, schema, source.name)
            schemas[kind] = first, schema
            counts.append(table.rows)
        (first, self.schema), *others = schemas.values()
        for name, schema in others:
            self.schema = merge_schemas(self.schema, first, schema, name)
        self.rows = None if None in counts else sum(filter(None, counts))

    def _with_shared_types(self, source: Source, table: OpenTable) -> tuple[Hashable, OpenTable]:
        with errors_from(source.name):
            return (
                table.merge_evidence(self._shared_evidence)
                if table.merge_evidence
                else (None, table)
            )

    def allow_second_pass(self) -> None:
        for index, table in self._open_tables.items():
            if FORMATS[table.format].is_stream:
                with reading(self._first_sources[index]):
                    self._open_tables[index] = spooled(table)

    def value_counts(self, column: str) -> Iterator[tuple[int, int]]:
        for index, source in enumerate(self._first_sources):
            table = self._open_tables.get(index) or open_table(source, self._options)
            with reading(source):
                yield from table.value_counts(column)

    def _loaders(self, columns: list[str]) -> Iterator[tuple[int, BatchLoader]]:
        wanted = set(columns)
        for index, source in enumerate(self._first_sources):
            table = self._open_tables.get(index) or open_table(source, self._options)
            if len(self._first_sources) > 1:
                _, table = self._with_shared_types(source, table)
            # Some column has to be read, to learn the number of rows.
            stored = [name for name in table.schema.names if name in wanted]
            stored = [*stored, ROW_SOURCE] if table.names_rows else stored or table.schema.names[:1]
            with reading(source):
                for loader in table.loaders(stored, self.workers.threads):
                    yield index, loader

    def _with_implied_columns(
        self, batch: pa.RecordBatch, index: int, first_row: int, columns: list[str]
    ) -> pa.RecordBatch:
        """Adds the wanted columns that the file's path or metadata implies."""
        for field, value in self._first_sources[index].partitions:
            if field.name in columns and field.name not in batch.schema.names:
                constant = pa.repeat(pa.scalar(value, field.type), batch.num_rows)
                batch = batch.append_column(field, constant)
        name, first = self._first_numbers.get(index, ("", 0))
        if first and name in batch.schema.names:
            numbers = from_numpy(to_numpy(batch[name]) + first)
            batch = batch.set_column(batch.schema.get_field_index(name), name, numbers)
        if index in self._index_ranges:
            name, ids = self._index_ranges[index]
            own = ids[first_row : first_row + batch.num_rows]
            batch = batch.append_column(name, from_numpy(np.arange(own.start, own.stop, own.step)))
        return batch

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        return self.workers.map(function, items)

    def read_batches(self, columns: list[str], growth: float = 1) -> Iterator[SourceBatch]:
        """Reads the columns in batches small enough for a result `growth` times larger."""
        self._metadata_check.check(columns)
        schema = pa.schema([self.schema.field(name) for name in columns])
        limit = sizing.BATCH_BYTES * batch_size_factor(len(columns)) / growth

        def decode(numbered: tuple[int, BatchLoader]) -> tuple[int, list[pa.RecordBatch]]:
            index, loader = numbered
            with reading(self._first_sources[index]):
                batches = loader()
            size = sum(batch.get_total_buffer_size() for batch in batches)
            if size > 4 * sizing.LARGE_BATCHES * sizing.BATCH_BYTES:
                pa.default_memory_pool().release_unused()  # Left over from decoding a large row.
            return index, [part for batch in batches for part in slices(batch, limit)]

        rows_before = [0] * len(self._first_sources)
        for index, batches in self.map(decode, self._loaders(columns)):
            source = self._first_sources[index].name
            for batch in filter(len, batches):
                whole = self._with_implied_columns(batch, index, rows_before[index], columns)
                with errors_from(source):
                    whole = conform(whole, schema)
                self._metadata_check.check_order(whole, source)
                names = batch[ROW_SOURCE].to_pylist() if ROW_SOURCE in batch.schema.names else ()
                yield SourceBatch(whole, source, rows_before[index], names)
                rows_before[index] += batch.num_rows
