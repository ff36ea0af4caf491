"""NeMo's manifest for training: JSON Lines, a line for each clip of speech with its text."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from seqtool.errors import DataError, UsageError, plural
from seqtool.formats.audio.columns import AudioColumns, Recording, audio_column
from seqtool.formats.base import Remark, Sink, Writer
from seqtool.formats.json.writer import JsonLinesWriter
from seqtool.formats.options import WriteOptions
from seqtool.formats.timed.clips import Clip, clips_of
from seqtool.formats.timed.recordings import RecordingReader, without_speech

_USUAL_CLIP_SECONDS = 20
_ABOUT_THE_SPEECH = {
    **dict.fromkeys(("text", "spoken_text", "id"), pa.string()),
    **dict.fromkeys(("score", "gap", "worst_gap"), pa.float64()),
}


class ClipRecord(NamedTuple):
    sound: Recording
    fields: dict[str, Any]
    why_left_out: str


RowOfClips: TypeAlias = tuple[str | None, list[ClipRecord]]  # With the row's id.


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(number, 4)


class ClipsWriter(Writer):
    """The base of the writers that give each clip a line of JSON."""

    product = ""  # The output's name in errors.

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        needed = ("sentences", "words")
        self.reader = RecordingReader(self.product, schema, options, needed, ["unscripted"])
        # Without a column of audio, the ids are taken for paths.
        if not (
            name := audio_column(schema, options.audio_column) or self.reader.columns.get("id")
        ):
            raise UsageError(
                f"{self.product} needs each recording's audio, and there is no column 'audio'",
                "give `audio=` the column of its paths",
            )
        self.audio = AudioColumns.as_inferred(schema, name)
        self._seconds = options.clips.seconds or _USUAL_CLIP_SECONDS
        self._clips, self._total_seconds = 0, 0.0

    def _record(self, clip: Clip, sound: Recording | None, verdict: object) -> ClipRecord:
        max_gap, row = self.options.clips.max_gap, f"the row that says {clip.text[:40]!r}"
        if not (sound and sound.content):
            raise DataError(f"column {self.audio.name!r} names no audio for {row}")
        sound.check(f"in {row}, ")
        if max_gap is not None and clip.worst_gap is None:
            raise UsageError("the words have no gaps", "`CtcAlign()` adds them")
        reason = ""
        if verdict == "drop":
            reason = "left out, for the verdict 'drop'"
        elif round(clip.end - clip.start, 4) > self._seconds:
            reason = f"left out, for a word of over {self._seconds:g} s"
        elif max_gap is not None and verdict != "ok" and (clip.worst_gap or 0) > max_gap:
            reason = f"left out, for a gap over {max_gap:g}"
        scores = {x: _rounded(getattr(clip, x)) for x in ("score", "gap", "worst_gap")}
        return ClipRecord(sound.part(clip.start, clip.end), clip._asdict() | scores, reason)

    def _rows(self, batch: pa.RecordBatch) -> Iterator[RowOfClips]:
        is_reviewed = "verdict" in batch.schema.names
        verdicts = batch["verdict"].to_pylist() if is_reviewed else [None] * len(batch)
        recordings, sounds = self.reader.read(pa.table(batch)), self.audio.recordings(batch)
        for recording, sound, verdict in zip(recordings, sounds, verdicts, strict=True):
            clips = clips_of(recording, self._seconds)
            yield recording.id, [self._record(clip, sound, verdict) for clip in clips]

    def encode(self, table: pa.Table) -> list[RowOfClips]:
        return [row for batch in table.to_batches() for row in self._rows(batch)]

    def kept(self, rows: list[RowOfClips]) -> list[ClipRecord]:
        """Counts these and the others for the summary."""
        kept = []
        for id_, records in rows:
            if not records:
                self.count(without_speech(id_))
            for record in records:
                if record.why_left_out:
                    self.count(
                        Remark(record.why_left_out, 1, repr(record.fields["text"][:60]), "clip")
                    )
                else:
                    kept.append(record._replace(fields=record.fields | {"id": id_}))
        self._clips += len(kept)
        self._total_seconds += sum(record.sound.duration or 0 for record in kept)
        self.facts = [f"{plural(self._clips, 'clip')}, {self._total_seconds:,.0f} s in all"]
        return kept

    def lines_writer(self, sink: Sink, first_fields: dict[str, pa.DataType]) -> JsonLinesWriter:
        return JsonLinesWriter(sink, pa.schema(first_fields | _ABOUT_THE_SPEECH), self.options)


def write_lines(writer: JsonLinesWriter, lines: list[dict[str, Any]]) -> None:
    if lines:
        writer.write(writer.encode(pa.Table.from_pylist(lines, writer.schema)))


class ManifestWriter(ClipsWriter):
    product = "a manifest"

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        fields = {"audio_filepath": pa.string(), "offset": pa.float64(), "duration": pa.float64()}
        channel = {"channel": pa.int64()} if "channel" in self.audio.parts else {}
        self._lines = self.lines_writer(sink, fields | channel)

    def write(self, encoded: list[RowOfClips]) -> None:
        lines = []
        for sound, fields, _ in self.kept(encoded):
            if isinstance(sound.content, bytes):
                reason = f"column {self.audio.name!r} holds the recordings, and not their paths"
                raise UsageError(reason, "give --format clips -o FOLDER/")
            if "://" not in sound.content and not os.path.isfile(sound.content):
                cause = f"{sound.content!r}, from column {self.audio.name!r}; see `audio=`"
                self.count(Remark("of a file that was not found", 1, cause, "clip"))
            times = {"offset": _rounded(sound.start), "duration": _rounded(sound.duration)}
            lines.append(
                {"audio_filepath": sound.content, "channel": sound.channel} | times | fields
            )
        write_lines(self._lines, lines)

    def finish(self) -> None:
        self._lines.finish()
