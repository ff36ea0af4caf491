"""The interfaces that every reader and writer implements."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeAlias

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.options import ReadOptions, WriteOptions

# For each kind of text file, what the files read so far have shown about the column types.
SharedEvidence: TypeAlias = dict[Hashable, Any]
# Decodes the next few batches. The loaders of one table may run at once, on any threads.
BatchLoader: TypeAlias = Callable[[], list[pa.RecordBatch]]
# A virtual column of a table that has `names_rows` set: each row's file, or its file and key.
ROW_SOURCE = "\0source"


class Remark(NamedTuple):
    """A count in the closing summary, as in "2 rows skipped as empty (first: a.csv, line 3)"."""

    text: str
    total: int
    first: str
    noun: str = "row"


class OpenTable(NamedTuple):
    """What a reader returns: a table's schema, and the means to load its batches."""

    format: str
    schema: pa.Schema
    rows: int | None  # None if the count is unknown until the table is read.
    # Takes the columns that are wanted, and the number of threads that will decode them.
    loaders: Callable[[list[str], int], Iterator[BatchLoader]]
    is_in_memory: bool = False
    names_rows: bool = False  # Whether it offers the `ROW_SOURCE` column.
    # For text files, whose types are inferred. It merges this file's evidence into that of earlier
    # files. It returns a key for the files of this kind, and the table in types that fit them all.
    merge_evidence: "Callable[[SharedEvidence], tuple[Hashable, OpenTable]] | None" = None
    # Yields a column's number of rows and of values per row group, if the file stores those counts.
    value_counts: Callable[[str], Iterator[tuple[int, int]]] = lambda column: iter(())
    # A column that numbers things from 0, and their count. The next file continues the numbering.
    numbering: tuple[str, int] | None = None
    counted: Sequence[Remark] = ()  # What the reader has skipped or changed.


class InputFile(NamedTuple):
    """What a reader is given: a file's first bytes, the rest as a stream, and a way to seek."""

    start: bytes
    rest: BinaryIO
    seekable: Callable[[], pa.NativeFile]
    options: ReadOptions
    name: str = ""  # The file name, a hint where the content is ambiguous. A pipe has none.
    is_file: bool = False  # Whether each call of `seekable` opens the file again, without a copy.
    parts: Mapping[str, Callable[[], pa.NativeFile]] = {}  # Opens the files that belong to it.
    is_pipe: bool = False  # If so, the program that wrote it may have died halfway.


def ready(batch: pa.RecordBatch) -> BatchLoader:
    return lambda: [batch]


def whole_table(format_: str, table: pa.Table) -> OpenTable:
    def loaders(columns: list[str], threads: int) -> Iterator[BatchLoader]:
        return map(ready, table.select(columns).to_batches())

    return OpenTable(format_, table.schema, table.num_rows, loaders, is_in_memory=True)


class Sink(Protocol):
    is_terminal: bool
    is_pipe: bool

    def write(self, data: Any) -> int: ...


@contextmanager
def naming_text_errors(column: str) -> Iterator[None]:
    """Turns a failure to convert values to text into an error that names the column."""
    try:
        yield
    except (DataError, pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError) as error:
        raise DataError(
            f"column {column!r} cannot be written as text ({error})", "leave it out with `drop=`"
        ) from None


class Writer:
    """Writes one format. `encode` may run on many threads; `write` gets its results in order.

    Only `finish` marks the output as complete, so a failed run cannot pass for a shorter one.
    """

    # Smaller results are gathered up to this size before they are encoded.
    group_bytes = 0
    draws_at_the_end = False  # If it prints nothing during the run, the progress bar can stay.
    takes_one_packed_row = False  # If its one row holds the whole result, the plan counts the rows.
    notices: Sequence[str] = ()
    facts: Sequence[str] = ()  # For the summary, after `finish`.
    counted: Sequence[Remark] = ()  # What the writer has changed. It is complete after `finish`.

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        self.sink, self.schema, self.options = sink, schema, options

    def count(self, remark: Remark) -> None:
        """Adds to `counted`. Only `write` may call it, so that the first is the first."""
        known = {each.text: each for each in self.counted}
        if earlier := known.get(remark.text):
            remark = earlier._replace(total=earlier.total + remark.total)
        self.counted = list((known | {remark.text: remark}).values())

    def encode(self, table: pa.Table) -> Any:
        return table

    def write(self, encoded: Any) -> None:
        self.sink.write(encoded)

    def record(self, key: bytes, value: bytes) -> None:
        """Stores what is known only after the last row, if the format has a place for it."""

    def finish(self) -> None:
        pass
