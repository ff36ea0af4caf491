"""NIST CTM: `recording channel start duration word confidence`, a line for each word."""

import tempfile

import pyarrow as pa

from seqtool.arrow.lists import leaf_type, list_depth
from seqtool.arrow.plain import plain
from seqtool.errors import DataError, UsageError, printable
from seqtool.formats.base import Options, Sink, Writer

_GIVE_NAMES = "in `CtcAlign()`, give `id=` a column that has a word of its own for each row"


class CtmWriter(Writer):
    """Of any table with `words`, or else `spans`. `id` names the recording, or the first column.

    sclite wants the lines sorted by recording and time. A row's own are in order, so they wait in
    a file, and only each recording's place there is held.
    """

    draws_at_the_end = True

    def __init__(self, sink: Sink, schema: pa.Schema, options: Options) -> None:
        super().__init__(sink, schema, options)
        self._id = "id" if "id" in schema.names else schema.names[0]
        self._timed, self._token = (
            ("words", "word") if "words" in schema.names else ("spans", "label")
        )
        type_ = schema.field(self._timed).type if self._timed in schema.names else pa.null()
        if self._token not in getattr(leaf_type(type_), "names", ()):
            raise UsageError(
                "CTM is of words or spans",
                "`CtcAlign()` adds them; for a table, give -o FILE.parquet",
            )
        if list_depth(type_) > 1:
            raise UsageError(
                "CTM needs one recording a row", "put the table through `Pack()` first"
            )
        if "start_s" not in leaf_type(type_).names:
            raise UsageError("CTM is in seconds", "align with `frame_ms=` (20 for wav2vec 2.0)")
        if self._id == "path_score" or pa.types.is_nested(schema.field(self._id).type):
            raise UsageError(f"column {self._id!r} cannot name a recording", _GIVE_NAMES)
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (closed by finish)
        self._places: dict[str, tuple[int, int]] = {}

    def _bad_name(self, cause: str) -> DataError:
        return DataError(f"column {self._id!r}: {cause}", _GIVE_NAMES)

    def encode(self, table: pa.Table) -> list[tuple[str, bytes]]:
        names = [
            name for ids in table[self._id].chunks for name in plain(ids).cast("string").to_pylist()
        ]
        recordings = []
        for name, entries in zip(names, table[self._timed].to_pylist(), strict=True):
            if name is None or name.split() != [name] or name.startswith(";;"):
                raise self._bad_name(f"{name!r} cannot name a recording in CTM")
            lines = "".join(
                f"{printable(name)} 1 {each['start_s']:.3f} {each['end_s'] - each['start_s']:.3f} "
                f"{printable(str(each[self._token]))} {each['score']:.4f}\n"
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
