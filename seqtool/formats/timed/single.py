"""What the formats with one recording per file share: SRT, WebVTT and TextGrid."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from seqtool.errors import UsageError
from seqtool.formats.base import Sink, Writer
from seqtool.formats.options import WriteOptions
from seqtool.formats.timed.recordings import AlignedRecording, RecordingReader, without_speech
from seqtool.storage.recording_folder import GIVE_NAMES, RecordingFolder


class Interval(NamedTuple):
    start: float
    end: float
    text: str


def in_ticks(intervals: Iterable[Interval], per_second: int) -> Iterator[tuple[int, int, str]]:
    """Rounds times to whole ticks, so that no interval is empty or overlaps the previous one."""
    end = 0
    for each in intervals:
        start = max(end, round(each.start * per_second))
        end = max(start + 1, round(each.end * per_second))
        yield start, end, each.text


class SingleRecordingWriter(Writer):
    """Writes a file per recording to a folder. Any other output is written only at the end, when it
    is certain that no second recording follows."""

    draws_at_the_end = True
    format_name = ""
    product = ""  # The output's name in errors, such as "an SRT file".
    needed: tuple[str, ...] = ()
    wanted: tuple[str, ...] = ()

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        self.reader = RecordingReader(self.product, schema, options, self.needed, self.wanted)
        self._held: list[bytes] = []
        self._empty = self.text_of(AlignedRecording()).encode()
        self._is_folder = isinstance(sink, RecordingFolder)
        if self._is_folder and "id" not in self.reader.columns:
            raise UsageError("there is no column 'id' to name the files by", GIVE_NAMES)

    def text_of(self, recording: AlignedRecording) -> str:
        raise NotImplementedError

    def encode(self, table: pa.Table) -> list[tuple[str | None, bytes]]:
        return [(each.id, self.text_of(each).encode()) for each in self.reader.read(table)]

    def write(self, encoded: list[tuple[str | None, bytes]]) -> None:
        for id_ in (id_ for id_, text in encoded if text == self._empty):
            self.count(without_speech(id_))
        if self._is_folder:
            self.sink.write(encoded)
            return
        self._held += [text for _, text in encoded]
        if len(self._held) > 1:
            raise UsageError(
                f"there are several recordings, and {self.product} holds one",
                f"for a file of each, give -o FOLDER/ --format {self.format_name}",
            )

    def finish(self) -> None:
        if not self._is_folder:
            self.sink.write(self._held[0] if self._held else self._empty)
