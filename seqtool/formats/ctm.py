"""NIST CTM: `recording channel start duration word confidence`, a line for each word."""

import tempfile

import pyarrow as pa

from seqtool.arrow.plain import plain
from seqtool.errors import DataError, printable
from seqtool.formats.base import Sink, Writer


class CtmWriter(Writer):
    """The first column names the recording. Without `words`, each label's span is a line.

    sclite wants the lines sorted by recording and time. A row's own are in order, so they wait in
    a file, and only each recording's place there is held.
    """

    draws_at_the_end = True

    def __init__(self, sink: Sink, schema: pa.Schema) -> None:
        super().__init__(sink, schema)
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (closed by finish)
        self._places: dict[str, tuple[int, int]] = {}

    def _bad_name(self, cause: str) -> DataError:
        return DataError(
            f"column {self.schema.names[0]!r}: {cause}; give --id a column that has a word of "
            "its own for each row"
        )

    def encode(self, table: pa.Table) -> list[tuple[str, bytes]]:
        column, token = (
            ("words", "word") if "words" in table.column_names[1:] else ("spans", "label")
        )
        names = [name for ids in table[0].chunks for name in plain(ids).cast("string").to_pylist()]
        recordings = []
        for name, entries in zip(names, table[column].to_pylist(), strict=True):
            if name is None or name.split() != [name] or name.startswith(";;"):
                raise self._bad_name(f"{name!r} cannot name a recording in CTM")
            lines = "".join(
                f"{printable(name)} 1 {each['start_s']:.3f} {each['end_s'] - each['start_s']:.3f} "
                f"{printable(str(each[token]))} {each['score']:.4f}\n"
                for each in entries or ()
            )
            recordings.append((printable(name), lines.encode()))
        return recordings

    def write(self, encoded: list[tuple[str, bytes]]) -> None:
        for name, lines in encoded:
            if name in self._places:
                raise self._bad_name(f"two rows are {name!r}, and the times of both start at 0")
            self._places[name] = self._spool.tell(), self._spool.write(lines)

    def finish(self) -> None:
        with self._spool:
            for name in sorted(self._places):
                start, size = self._places[name]
                self._spool.seek(start)
                self.sink.write(self._spool.read(size))
