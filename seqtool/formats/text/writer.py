"""What the writers of JSON Lines, JSON arrays, TSV and CSV share."""

from collections.abc import Callable, Iterable, Sequence
from select import PIPE_BUF
from typing import NamedTuple

import pyarrow as pa

from seqtool.arrow import sizing
from seqtool.arrow.categories import categories_in
from seqtool.arrow.sizing import slices
from seqtool.errors import DataError
from seqtool.formats.base import Remark, Writer, naming_text_errors
from seqtool.formats.schema.foreign_metadata import opaque_type_name
from seqtool.formats.text.printing import Printable


class Lines(NamedTuple):
    text: pa.Buffer
    ending: int  # How many final bytes to hold back, so that a reader sees the text as unfinished.
    guarded: Sequence[Remark] = ()  # Counts of the cells that got a formula guard.


def printable_columns(
    batch: pa.RecordBatch, to_printable: Callable[[pa.Array, str], Printable]
) -> list[Printable]:
    columns = []
    for field, column in zip(batch.schema, batch.columns, strict=True):
        if kind := opaque_type_name(field):
            raise DataError(
                f"column {field.name!r} is of type {kind}, for which seqtool has no text",
                "cast it to text in the program that wrote it, or leave it out with `drop=`",
            )
        with naming_text_errors(field.name):
            columns.append(to_printable(column, field.name))
    return columns


def _decoded_category_bytes(batch: pa.RecordBatch) -> int:
    """Estimates the size of the dictionary columns once their codes are replaced by values."""
    found = (part.dictionary for part in categories_in(*batch.columns))
    return sum(len(batch) * each.get_total_buffer_size() // max(1, len(each)) for each in found)


def encode_in_parts(table: pa.Table, lines: Callable[[pa.RecordBatch], Lines]) -> Iterable[Lines]:
    """Encodes a table in small parts, since text takes several times the memory of numbers."""
    parts: list[pa.RecordBatch] = []
    decoded_bytes = 0
    limit = sizing.BATCH_BYTES * sizing.batch_size_factor(table.num_columns) / 4
    for batch in table.to_batches():
        size = _decoded_category_bytes(batch)
        decoded_bytes += size
        step = max(1, len(batch) // (1 + size // sizing.BATCH_BYTES))
        for start in range(0, len(batch), step):
            parts += slices(batch.slice(start, step), limit)
    texts = map(lines, filter(len, parts))
    # Long categories can expand a small batch to gigabytes. Such parts are encoded lazily.
    return texts if decoded_bytes > 4 * sizing.BATCH_BYTES else list(texts)


class LineWriter(Writer):
    """Holds back a line's last bytes until the next line or `finish`. A failed run thus ends inside
    a line, and a reader of the pipe cannot take it for a shorter result."""

    _waiting: bytes | pa.Buffer = b""

    def _lines(self, batch: pa.RecordBatch) -> Lines:
        raise NotImplementedError

    def encode(self, table: pa.Table) -> Iterable[Lines]:
        return encode_in_parts(table, self._lines)

    def write(self, encoded: Iterable[Lines]) -> None:
        for text, ending, guarded in encoded:
            end = len(text) - (0 if self.sink.is_terminal else ending)
            if self.sink.is_pipe:
                self._write_in_pieces(b"".join([self._waiting, text[:end]]))
            else:
                self.sink.write(self._waiting)
                self.sink.write(text[:end])
            self._waiting = text[end:]
            self._count(guarded)

    def _write_in_pieces(self, text: bytes) -> None:
        """Writes pieces that a pipe takes atomically, none of which ends a row. If the process were
        killed during a longer write, the output might stop exactly at the end of a row."""
        start = 0
        while start < len(text):
            piece = text[start : start + PIPE_BUF]
            if start + PIPE_BUF < len(text):
                piece = piece.rstrip(b"}\r\n") or piece
            start += self.sink.write(piece)

    def _count(self, guarded: Sequence[Remark]) -> None:
        for remark in guarded:
            self.count(remark)

    def finish(self) -> None:
        self.sink.write(self._waiting)
