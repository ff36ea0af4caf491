"""What every reader and writer offers."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeAlias

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.options import ReadOptions, WriteOptions

SharedEvidence: TypeAlias = dict[
    Hashable, Any
]  # What each kind of text file has shown of its columns.
# Decodes the next few batches. Pieces of one table may run at once, on any threads.
BatchLoader: TypeAlias = Callable[[], list[pa.RecordBatch]]
# Asked for like a column, of a table that `names_rows`: each row's file, or its file and key.
ROW_SOURCE = "\0source"


class Remark(NamedTuple):
    """For a run's summary, as in "2 rows skipped as empty (first: a.csv, line 3)"."""

    text: str
    total: int
    first: str
    noun: str = "row"


class OpenTable(NamedTuple):
    format: str
    schema: pa.Schema
    rows: int | None  # None if only reading it tells.
    # Takes the columns that are wanted, and the number of threads that will decode them.
    loaders: Callable[[list[str], int], Iterator[BatchLoader]]
    is_in_memory: bool = False
    names_rows: bool = False
    # Of text, whose types are only inferred. It adds what this file has shown to what others have,
    # and gives the table in types that hold them all, with a name for the files that share those.
    among: "Callable[[SharedEvidence], tuple[Hashable, OpenTable]] | None" = None
    # For a column: the rows and the values of each part, if the file tells that without being read.
    value_counts: Callable[[str], Iterator[tuple[int, int]]] = lambda column: iter(())
    # A column that numbers things from 0, and their count. In a later file the numbers go on.
    numbering: tuple[str, int] | None = None
    counted: Sequence[Remark] = ()  # What the reader has skipped or changed.


class InputFile(NamedTuple):
    """What a reader is given: the first bytes, and the rest or the whole."""

    start: bytes
    rest: BinaryIO
    seekable: Callable[[], pa.NativeFile]
    options: ReadOptions
    name: str = ""  # The file's, for what its content leaves open. A pipe has none.
    is_file: bool = False  # Whether `seekable` opens it anew, at each call and without a copy.
    parts: Mapping[str, Callable[[], pa.NativeFile]] = {}  # Opens the files that belong to it.
    is_pipe: bool = False  # Whether its writer may have died halfway.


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
def as_text_of(column: str) -> Iterator[None]:
    """Names the column whose values have no text."""
    try:
        yield
    except (DataError, pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError) as error:
        raise DataError(
            f"column {column!r} cannot be written as text ({error})", "leave it out with `drop=`"
        ) from None


class Writer:
    """`encode` may run on many threads at once; `write` gets its results in order.

    Only `finish` marks the output as whole, so a run that fails cannot pass for a shorter one.
    """

    # Smaller results are gathered up to this size before they are encoded.
    group_bytes = 0
    draws_at_the_end = False
    takes_one_packed_row = False  # If its one row holds the whole result, the plan counts the rows.
    notices: Sequence[str] = ()
    counted: Sequence[Remark] = ()  # What it has changed, once it has finished.

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        self.sink, self.schema, self.options = sink, schema, options

    def encode(self, table: pa.Table) -> Any:
        return table

    def write(self, encoded: Any) -> None:
        self.sink.write(encoded)

    def record(self, key: bytes, value: bytes) -> None:
        """Stores what is known only after the last row, if the format has a place for it."""

    def finish(self) -> None:
        pass
