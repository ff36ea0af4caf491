"""Writes JSON Lines, a JSON array, TSV and CSV."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from select import PIPE_BUF
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrow import sizing
from seqtool.arrow.categories import categories_in
from seqtool.arrow.nest import Level
from seqtool.arrow.sizing import slices
from seqtool.errors import DataError
from seqtool.formats.base import Remark, Writer, as_text_of
from seqtool.formats.schema.foreign_metadata import coded_kind


class Lines(NamedTuple):
    text: pa.Buffer
    ending: int  # Without that many of its last bytes, a reader can tell that it is cut short.
    guarded: Sequence[Remark] = ()


def concatenated(lines: pa.Array) -> pa.Buffer:
    whole = Level.fixed(1, len(lines))._replace(size=None, large=True).wrap(lines)
    return pc.binary_join(whole, pa.scalar("", lines.type))[0].as_buffer()


def column_texts(
    batch: pa.RecordBatch, spell: Callable[[pa.Array, str], pa.Array]
) -> Iterator[pa.Array]:
    for field, column in zip(batch.schema, batch.columns, strict=True):
        if kind := coded_kind(field):
            raise DataError(
                f"column {field.name!r} is of type {kind}, for which seqtool has no text",
                "cast it to text in the program that wrote it, or leave it out with `drop=`",
            )
        with as_text_of(field.name):
            yield spell(column, field.name)


def _decoded_category_bytes(batch: pa.RecordBatch) -> int:
    """About what the rows' categories take once they are no longer codes."""
    found = (part.dictionary for part in categories_in(*batch.columns))
    return sum(len(batch) * each.get_total_buffer_size() // max(1, len(each)) for each in found)


def encode_in_parts(table: pa.Table, lines: Callable[[pa.RecordBatch], Lines]) -> Iterable[Lines]:
    """Text takes ten times the memory of its numbers while it is put together."""
    parts: list[pa.RecordBatch] = []
    spelt_out = 0
    for batch in table.to_batches():
        size = _decoded_category_bytes(batch)
        spelt_out += size
        step = max(1, len(batch) // (1 + size // sizing.BATCH_BYTES))
        for start in range(0, len(batch), step):
            parts += slices(batch.slice(start, step), sizing.BATCH_BYTES / 8)
    texts = map(lines, filter(len, parts))
    # Long categories may make gigabytes of a small batch; those are spelt as they are written.
    return texts if spelt_out > 4 * sizing.BATCH_BYTES else list(texts)


class LineWriter(Writer):
    """A line's last bytes wait for the next line or a good end. A failed run thus ends inside a
    line, and a reader of the pipe cannot take it for a shorter result."""

    _waiting = b""

    def _lines(self, batch: pa.RecordBatch) -> Lines:
        raise NotImplementedError

    def encode(self, table: pa.Table) -> Iterable[Lines]:
        return encode_in_parts(table, self._lines)

    def write(self, encoded: Iterable[Lines]) -> None:
        for text, ending, guarded in encoded:
            end = len(text) - (0 if self.sink.is_terminal else ending)
            if self.sink.is_pipe:
                self._write_in_pieces(self._waiting + text[:end])
            else:
                self.sink.write(self._waiting)
                self.sink.write(text[:end])
            self._waiting = text[end:].to_pybytes()
            self._count(guarded)

    def _write_in_pieces(self, text: bytes) -> None:
        """A pipe takes so few bytes whole or not at all, and none of these pieces ends a row. A
        longer write could be cut at the end of one, when the process is killed."""
        start = 0
        while start < len(text):
            piece = text[start : start + PIPE_BUF]
            if start + PIPE_BUF < len(text):
                piece = piece.rstrip(b"}\r\n") or piece
            start += self.sink.write(piece)

    def _count(self, guarded: Sequence[Remark]) -> None:
        if found := [*self.counted, *guarded]:
            self.counted = [found[0]._replace(total=sum(each.total for each in found))]

    def finish(self) -> None:
        self.sink.write(self._waiting)
