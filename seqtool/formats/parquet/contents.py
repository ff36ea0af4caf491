"""Checks a Parquet file's footer, and opens pyarrow's readers for the file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from itertools import groupby
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.errors import DataError, SeqtoolError, damaged
from seqtool.formats.parquet import annotations, categories, thrift
from seqtool.formats.parquet.checks import check_chunk
from seqtool.formats.parquet.footer import (
    ChunkField,
    FileField,
    GroupField,
    MetaField,
    StatisticsField,
    footer_bytes,
    framed,
)
from seqtool.formats.parquet.sizes import Extent, Leaf, extent_of, leaves_of

_FEW_VALUES = 1 << 16
Extents: TypeAlias = dict[int, Extent]  # The chunk sizes of one row group, by leaf index.


@contextmanager
def reporting_bad_footer() -> Iterator[None]:
    """Report errors from malformed footer fields as damage. pyarrow skips such fields, so a file
    that it opens may still have them."""
    try:
        yield
    except (SeqtoolError, pa.ArrowException):
        raise
    except thrift.MALFORMED:
        raise damaged("its footer is malformed") from None


def _open_with_pyarrow(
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
    # pyarrow allocates a list before it reads it, however long a damaged footer claims it is.
    limits = {f"thrift_{kind}_size_limit": len(footer) for kind in ("container", "string")}
    return pq.ParquetFile(pa.BufferReader(framed(footer)), **limits).metadata


def _classify_int96(
    file: pa.NativeFile, metadata: pq.FileMetaData, leaves: list[Leaf]
) -> tuple[set[str], set[str]]:
    """Return the INT96 columns with nanosecond digits, and those with dates outside 1677 to 2262,
    which overflow in nanoseconds. The usual unit is microseconds, the finest that Spark has."""
    fine, far = set[str](), set[str]()
    int96 = [index for index, leaf in enumerate(leaves) if leaf.physical_type == "INT96"]
    if int96 and not any(key.startswith(b"org.apache.spark") for key in metadata.metadata or ()):
        groups = list(range(metadata.num_row_groups))
        readers = [_open_with_pyarrow(file, metadata, unit=unit).reader for unit in ("ns", "us")]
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


class ParquetContents:
    """The schema, row groups and leaf columns of an open Parquet file."""

    def __init__(self, file: pa.NativeFile) -> None:
        self.file, self._encoded_footer = file, footer_bytes(file)
        start = thrift.Decoder(self._encoded_footer).struct(FileField.SCHEMA)
        columns = annotations.top_level_elements(start)
        self.metadata = _metadata_of(self._encoded_footer)
        groups = range(self.metadata.num_row_groups)
        self.group_rows = [self.metadata.row_group(group).num_rows for group in groups]
        # Early versions of the Rust writer left the file's own count at 0.
        counted = self.metadata.num_rows in (0, sum(self.group_rows))
        if not counted or min(self.group_rows, default=0) < 0:
            raise damaged("its footer's counts of rows disagree")
        self.open = partial(_open_with_pyarrow, file, metadata=self.metadata)
        self._prober = self.open(buffer=64)
        schema = self._prober.schema_arrow
        self.leaves = leaves_of(schema, self.metadata.schema)
        self.with_nanoseconds, self.with_far_dates = _classify_int96(
            file, self.metadata, self.leaves
        )
        for name in self.with_nanoseconds:
            field = self.open(unit="ns").schema_arrow.field(name)
            schema = schema.set(schema.get_field_index(name), field)
        self.schema = annotations.with_annotations(schema, columns)
        self.categorical = {x.owner for x in self.leaves if pa.types.is_dictionary(x.type)}
        self._metadata_variants = {frozenset[str](): self.metadata}

    @cached_property
    def _groups(self) -> list[thrift.Struct]:
        return thrift.items(thrift.Decoder(self._encoded_footer).struct(), FileField.ROW_GROUPS)

    def _chunk(self, group: int, leaf: int) -> Any:
        return thrift.items(self._groups[group], GroupField.CHUNKS)[leaf]

    def _probe(self, group: int, leaves: list[int]) -> None:
        """Read zero rows, which raises an error for the encrypted or damaged chunks on which
        `RowGroupMetaData.column` would abort the process."""
        try:
            list(self._prober.reader.iter_batches(0, [group], leaves, use_threads=False))
        except OSError:
            for leaf in leaves:
                if ChunkField.ENCRYPTION in self._chunk(group, leaf):
                    raise DataError(
                        f"column {self.leaves[leaf].owner!r} is encrypted",
                        "decrypt the file with the program that wrote it, or leave the column out "
                        "with `drop=`",
                    ) from None
            raise

    def _null_count(self, group: int, leaf: int) -> int:
        """Take a chunk's null count from our parsed footer: pyarrow aborts on bad statistics."""
        statistics = self._chunk(group, leaf)[ChunkField.METADATA][1].get(MetaField.STATISTICS)
        return max(0, statistics[1].get(StatisticsField.NULLS, (0, 0))[1]) if statistics else 0

    def extents(self, group: int, leaves: list[int]) -> Extents:
        self._probe(group, leaves)
        chunks, extents = self.metadata.row_group(group), {}
        for index in leaves:
            leaf, chunk = self.leaves[index], chunks.column(index)
            check_chunk(self.file, leaf, chunk, chunks.num_rows)
            nulls = chunk.num_values  # An upper bound. The true count is read only if it matters.
            if nulls * (leaf.entry_width - 1) > _FEW_VALUES:
                nulls = self._null_count(group, index)
            extents[index] = extent_of(self.file, leaf, chunk, chunks.num_rows, nulls)
        return extents

    def value_counts(self, column: str) -> Iterator[tuple[int, int]]:
        """Yield each row group's row count and count of values. An empty list counts as one."""
        leaves = [index for index, leaf in enumerate(self.leaves) if leaf.owner == column]
        with reporting_bad_footer():
            for group, rows in enumerate(self.group_rows):
                self._probe(group, leaves)
                chunks = self.metadata.row_group(group)
                yield rows, sum(chunks.column(leaf).num_values for leaf in leaves)

    def readers(
        self, groups: Iterable[Extents], leaves: list[int], buffer: int, most_columns: int
    ) -> Iterator[tuple[Any, list[int]]]:
        """Split the leaves into runs, and yield a pyarrow reader with each run. The reader uses the
        run's INT96 unit, and reads columns with too many categories as text."""
        names = frozenset(
            self.leaves[leaf].owner
            for extents in groups
            for leaf, x in extents.items()
            if x.as_text
        )
        if names not in self._metadata_variants:
            stored = self.metadata.metadata[b"ARROW:schema"]
            footer = categories.footer_with_text_columns(
                self._encoded_footer, stored, self.schema, names
            )
            self._metadata_variants[names] = _metadata_of(footer)
        opened = cache(partial(self.open, metadata=self._metadata_variants[names], buffer=buffer))

        def run_of(leaf: int) -> tuple[str, int]:
            name = self.leaves[leaf].owner
            unit = "ns" if name in self.with_nanoseconds else "us"
            return unit, self.schema.get_field_index(name) // most_columns

        for (unit, _), run in groupby(leaves, run_of):
            yield opened(unit=unit).reader, list(run)
