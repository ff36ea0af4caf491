"""NeMo's manifest for training: JSON Lines, a line for each sentence that was spoken."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from seqtool.errors import DataError, UsageError
from seqtool.formats.base import Sink
from seqtool.formats.json.writer import JsonLinesWriter
from seqtool.formats.options import WriteOptions
from seqtool.formats.text.writer import Lines
from seqtool.formats.timed.recordings import AlignedRecording, Entry, RecordingReader, is_spoken
from seqtool.formats.timed.sentences import one_line, sentences_of

# A CTC model marks only a moment of each sound, so a clip gets this many seconds more at each end.
_MARGIN = 0.2
_LINE = pa.schema(
    {
        "audio_filepath": pa.string(),
        "offset": pa.float64(),
        "duration": pa.float64(),
        "text": pa.string(),
        "id": pa.string(),
        "score": pa.float64(),
        "gap": pa.float64(),
    }
)


def _clips(recording: AlignedRecording) -> Iterator[tuple[float, float, Entry]]:
    """Yields each spoken sentence's start, end and entry. Margins stop halfway to other speech."""
    said = [(each.entry, True) for each in sentences_of(recording)]
    said += [(entry, False) for entry in recording.unscripted]
    said = sorted((each for each in said if is_spoken(each[0])), key=lambda x: x[0]["start_s"])
    for index, (entry, is_sentence) in enumerate(said):
        start, end = entry["start_s"], entry["end_s"]
        before = (start - said[index - 1][0]["end_s"]) / 2 if index else start
        if index + 1 < len(said):
            after = (said[index + 1][0]["start_s"] - end) / 2
        else:
            after = recording.length - end
        if is_sentence:
            yield start - min(max(before, 0), _MARGIN), end + min(max(after, 0), _MARGIN), entry


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(number, 4)


class ManifestWriter(JsonLinesWriter):
    """If the table has no audio column, the recording's id is written as its path."""

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        needed = ("sentences", "words")
        self._reader = RecordingReader("a manifest", schema, options, needed, ["unscripted"])
        columns = self._reader.columns
        if "audio" not in columns and "id" not in columns:
            raise UsageError(
                "a manifest names each recording's audio, and there is no column 'audio'",
                "give `id=` the column of its paths",
            )
        self._path = "audio" if "audio" in columns else "id"
        if "sentences" in columns:
            columns.pop("words", None)  # They are not needed, and take time to read.

    def _clip_records(self, recording: AlignedRecording) -> Iterator[dict[str, Any]]:
        for start, end, sentence in _clips(recording):
            if not (path := getattr(recording, self._path)):
                raise DataError(
                    f"column {self._reader.columns[self._path]!r} names no audio for the row that "
                    f"says {one_line(sentence['text'])[:40]!r}"
                )
            yield {
                "audio_filepath": path,
                "offset": _rounded((recording.offset or 0) + start),
                "duration": _rounded(end - start),
                "text": one_line(sentence["text"]),
                "id": recording.id,
                "score": _rounded(sentence["score"]),
                "gap": _rounded(sentence["gap"]),
            }

    def encode(self, table: pa.Table) -> Iterable[Lines]:
        lines = [line for each in self._reader.read(table) for line in self._clip_records(each)]
        return super().encode(pa.Table.from_pylist(lines, _LINE)) if lines else []
