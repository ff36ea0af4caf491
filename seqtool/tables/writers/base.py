"""What every writer offers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import pyarrow as pa

from seqtool.errors import DataError


class Sink(Protocol):
    is_terminal: bool

    def write(self, data: Any) -> int: ...


@contextmanager
def as_text_of(column: str) -> Iterator[None]:
    """Names the column whose values have no text."""
    try:
        yield
    except (DataError, pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError) as error:
        raise DataError(
            f"column {column!r} cannot be written as text ({error}); leave it out with --drop"
        ) from None


class Writer:
    """`encode` may run on many threads at once; `write` gets its results in order.

    Only `finish` marks the output as whole, so a run that fails cannot pass for a shorter one.
    """

    # Smaller results are gathered up to this size before they are encoded.
    group_bytes = 0
    draws_at_the_end = False

    def __init__(self, sink: Sink, schema: pa.Schema) -> None:
        self.sink, self.schema = sink, schema

    def encode(self, table: pa.Table) -> Any:
        return table

    def write(self, encoded: Any) -> None:
        self.sink.write(encoded)

    def finish(self) -> None:
        pass
