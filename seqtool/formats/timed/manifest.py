"""NeMo's manifest for training: JSON Lines, a line for each clip of speech with its text."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import pyarrow as pa

from seqtool.errors import DataError, UsageError
from seqtool.formats.base import Sink
from seqtool.formats.json.writer import JsonLinesWriter
from seqtool.formats.options import WriteOptions
from seqtool.formats.text.writer import Lines
from seqtool.formats.timed.recordings import AlignedRecording, Entry, RecordingReader, is_spoken
from seqtool.formats.timed.sentences import Sentence, one_line, sentences_of, written
from seqtool.text.vocabulary.punctuation import closed_up

# So that no sound is cut off, a clip gets up to this many seconds more at each end.
_MARGIN = 0.2
_LINE = pa.schema(
    {
        "audio_filepath": pa.string(),
        "offset": pa.float64(),
        "duration": pa.float64(),
        "text": pa.string(),
        "spoken_text": pa.string(),
        "id": pa.string(),
        "score": pa.float64(),
        "gap": pa.float64(),
    }
)


def _as_clip(words: list[tuple[Entry, bool]], sentence: Sentence) -> Entry:
    """The entry for a stretch of the sentence's spoken words."""
    entries = [word for word, _ in words]
    clip = sentence.entry | {"spoken_text": closed_up(" ".join(x["word"] or "" for x in entries))}
    if (
        all(map(is_spoken, sentence.words))
        and entries[0]["start_s"] == clip["start_s"]
        and entries[-1]["end_s"] == clip["end_s"]
    ):
        return clip
    scores, gaps = ([x[name] for x in entries if x[name] is not None] for name in ("score", "gap"))
    return clip | {
        "text": "".join(" " * is_spaced + written(word) for word, is_spaced in words),
        "start_s": entries[0]["start_s"],
        "end_s": entries[-1]["end_s"],
        "score": sum(scores) / len(scores) if scores else None,
        # A word's gap may count a stray word beside the clip, which the sentence's does not.
        "gap": None if clip["gap"] is None else min(sum(gaps), clip["gap"]),
    }


def _stretches(sentence: Sentence, asides: list[float]) -> Iterator[Entry]:
    """Cuts the sentence where speech starts that it lacks, so that a clip holds only its text."""
    if not sentence.words:
        yield sentence.entry | {"spoken_text": None}
    for _, words in groupby(
        sentence.spoken_words(), lambda x: bisect_right(asides, x[0]["start_s"])
    ):
        yield _as_clip(list(words), sentence)


def _clips(recording: AlignedRecording) -> Iterator[tuple[float, float, Entry]]:
    """Yields each clip's start, end and entry. Margins stop halfway to other speech."""
    asides = [entry["start_s"] for entry in recording.unscripted if is_spoken(entry)]
    said = [
        (each, True)
        for sentence in sentences_of(recording)
        for each in _stretches(sentence, asides)
    ]
    said += [(entry, False) for entry in recording.unscripted]
    said = sorted((each for each in said if is_spoken(each[0])), key=lambda x: x[0]["start_s"])
    for index, (entry, is_clip) in enumerate(said):
        start, end = entry["start_s"], entry["end_s"]
        before = (start - said[index - 1][0]["end_s"]) / 2 if index else start
        if index + 1 < len(said):
            after = (said[index + 1][0]["start_s"] - end) / 2
        else:
            after = recording.length - end
        if is_clip:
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
                "spoken_text": sentence["spoken_text"],
                "id": recording.id,
                "score": _rounded(sentence["score"]),
                "gap": _rounded(sentence["gap"]),
            }

    def encode(self, table: pa.Table) -> Iterable[Lines]:
        lines = [line for each in self._reader.read(table) for line in self._clip_records(each)]
        return super().encode(pa.Table.from_pylist(lines, _LINE)) if lines else []
