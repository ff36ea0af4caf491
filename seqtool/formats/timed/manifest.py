"""NeMo's manifest for training: JSON Lines, a line for each clip of speech with its text."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.errors import DataError, UsageError
from seqtool.formats.audio.columns import AudioColumns, Recording, audio_column
from seqtool.formats.base import Remark, Sink, Writer
from seqtool.formats.json.writer import JsonLinesWriter
from seqtool.formats.options import WriteOptions
from seqtool.formats.timed.clips import clips_of
from seqtool.formats.timed.recordings import RecordingReader

_USUAL_CLIP_SECONDS = 20
_ABOUT_THE_SPEECH = {
    **dict.fromkeys(("text", "spoken_text", "id"), pa.string()),
    **dict.fromkeys(("score", "gap", "worst_gap"), pa.float64()),
}


class ClipRecord(NamedTuple):
    sound: Recording
    fields: dict[str, Any]
    why_left_out: str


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
        self.audio = AudioColumns(schema, name)
        self._left_out: dict[str, Remark] = {}

    def _records(self, batch: pa.RecordBatch) -> Iterator[ClipRecord]:
        seconds, max_gap = self.options.clips
        seconds = seconds or _USUAL_CLIP_SECONDS
        is_reviewed = "verdict" in batch.schema.names
        verdicts = batch["verdict"].to_pylist() if is_reviewed else [None] * len(batch)
        recordings, sounds = self.reader.read(pa.table(batch)), self.audio.recordings(batch)
        for recording, sound, verdict in zip(recordings, sounds, verdicts, strict=True):
            for clip in clips_of(recording, seconds):
                row = f"the row that says {clip.text[:40]!r}"
                if not (sound and sound.content):
                    raise DataError(f"column {self.audio.name!r} names no audio for {row}")
                sound.check(f"in {row}, ")
                fields = clip._asdict() | {"id": recording.id}
                fields |= {x: _rounded(getattr(clip, x)) for x in ("score", "gap", "worst_gap")}
                if max_gap is not None and clip.worst_gap is None:
                    raise UsageError("the words have no gaps", "`CtcAlign()` adds them")
                reason = ""
                if verdict == "drop":
                    reason = "left out, for the verdict 'drop'"
                elif round(clip.end - clip.start, 4) > seconds:
                    reason = f"left out, for a word of over {seconds:g} s"
                elif max_gap is not None and (clip.worst_gap or 0) > max_gap:
                    reason = f"left out, for a gap over {max_gap:g}"
                yield ClipRecord(sound.part(clip.start, clip.end), fields, reason)

    def encode(self, table: pa.Table) -> list[ClipRecord]:
        return [record for batch in table.to_batches() for record in self._records(batch)]

    def kept(self, records: list[ClipRecord]) -> list[ClipRecord]:
        """Counts the others for the summary."""
        for _, fields, reason in records:
            if reason:
                known = self._left_out.get(reason, Remark(reason, 0, repr(fields["text"][:60])))
                self._left_out[reason] = known._replace(total=known.total + 1, noun="clip")
        self.counted = list(self._left_out.values())
        return [record for record in records if not record.why_left_out]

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

    def write(self, encoded: list[ClipRecord]) -> None:
        lines = []
        for sound, fields, _ in self.kept(encoded):
            if isinstance(sound.content, bytes):
                reason = f"column {self.audio.name!r} holds the recordings, and not their paths"
                raise UsageError(reason, "give --format clips -o FOLDER/")
            times = {"offset": _rounded(sound.start), "duration": _rounded(sound.duration)}
            lines.append(
                {"audio_filepath": sound.content, "channel": sound.channel} | times | fields
            )
        write_lines(self._lines, lines)

    def finish(self) -> None:
        self._lines.finish()
