"""NIST CTM: `recording channel start duration word confidence`, a line for each spoken word."""

from collections.abc import Callable

import pyarrow as pa

from seqtool.errors import DataError, UsageError, printable
from seqtool.formats.base import Sink, Writer
from seqtool.formats.options import WriteOptions
from seqtool.formats.timed.recordings import Entry, RecordingReader, alignment_lists, is_spoken
from seqtool.storage.recording_folder import GIVE_NAMES
from seqtool.storage.temporary import Spool


def _line(name: str, entry: Entry) -> str:
    start, end, score = entry["start_s"], entry["end_s"], entry["score"]
    token = printable(str(entry["word"] if "word" in entry else entry["label"]))
    confidence = "" if score is None else f" {score:.4f}"
    return f"{name} 1 {start:.3f} {end - start:.3f} {token}{confidence}\n"


class CtmWriter(Writer):
    """Writes a table's `words`, or else its `spans`. `id`, or the first column, names a recording.

    sclite wants the lines sorted by recording and time. Each row's lines are already in order, so
    they wait in a spool, and only each recording's position in it is kept in memory.
    """

    draws_at_the_end = True

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        needed = alignment_lists(schema, ["words", "spans"])[:1] or ["words", "spans"]
        self._reader = RecordingReader("CTM", schema, options, needed)
        self._id = self._reader.columns.setdefault("id", schema.names[0])
        if self._id == "path_score" or pa.types.is_nested(schema.field(self._id).type):
            raise UsageError(f"column {self._id!r} cannot name a recording", GIVE_NAMES)
        self._spool = Spool()
        self._lines: dict[str, Callable[[], bytes]] = {}

    def _bad_name(self, cause: str) -> DataError:
        return DataError(f"column {self._id!r}: {cause}", GIVE_NAMES)

    def encode(self, table: pa.Table) -> list[tuple[str, bytes]]:
        recordings = []
        for recording in self._reader.read(table):
            name = recording.id
            if name is None or name.split() != [name] or name.startswith(";;"):
                raise self._bad_name(f"{name!r} cannot name a recording in CTM, which takes a word")
            name, spoken = printable(name), filter(is_spoken, recording.words or recording.spans)
            recordings.append((name, "".join(_line(name, each) for each in spoken).encode()))
        return recordings

    def write(self, encoded: list[tuple[str, bytes]]) -> None:
        for name, lines in encoded:
            if name in self._lines:
                raise self._bad_name(f"two rows are {name!r}, so their times would overlap")
            self._lines[name] = self._spool.add(lines)

    def finish(self) -> None:
        for name in sorted(self._lines):
            self.sink.write(self._lines[name]())
