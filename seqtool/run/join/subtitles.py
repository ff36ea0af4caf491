"""Reads subtitles and Whisper's JSON as a side table, with a row for each file."""

import os
from collections.abc import Sequence

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.timed.reading import are_subtitles, cues_in, segments_in
from seqtool.formats.timed.styles import plain
from seqtool.run.join.side_table import Part
from seqtool.run.join.transcripts import file_key, opened_text
from seqtool.sources.source import Source, map_sources
from seqtool.storage.compression import split_name
from seqtool.storage.location import Location

_FIELDS = [pa.field(name, pa.list_(pa.string())) for name in ("text", "cues")]
_EXTENSIONS = (
    ".srt",
    ".vtt",
    ".json",
)  # Whisper writes all three, and the first that is there wins.
_START_CHARACTERS = 1 << 12
_MOST_JSON_BYTES = 1 << 27  # Whisper's takes about a megabyte for each hour.


def _columns(file: Source) -> list[list[str]] | None:
    """The file's `text` and, if it is subtitles, its `cues`. None if it is something else."""
    with opened_text(file, "replace") as text:
        start = text.read(_START_CHARACTERS)
    extension = split_name(file.relative)[1]
    may_be_whispers = extension == ".json" and start.lstrip().startswith("{")
    if not (are_subtitles(start) or extension in _EXTENSIONS[:2] or may_be_whispers):
        return None
    with opened_text(file) as text:
        if may_be_whispers:
            segments = segments_in(text.read(_MOST_JSON_BYTES))
            return None if segments is None else [segments]
        whole = text.read().lstrip()
        if not (cues := cues_in(whole)) and whole and not are_subtitles(whole):
            raise DataError("it has no cues", "if it is plain text, name it .txt")
    return [[plain(cue) for cue in cues], cues]


def files_among(folder: Location, names: Sequence[str]) -> list[Source]:
    for extension in _EXTENSIONS:
        if chosen := [name for name in names if name.lower().endswith(extension)]:
            return [Source(folder.child(name), name, 0) for name in chosen]
    return []


def read_subtitles(files: Sequence[Source]) -> tuple[list[pa.Field], Part] | None:
    """Returns the fields and the rows of those files, unless the first is of another kind."""
    if not files or not (first := _columns(files[0])):
        return None
    rows = [first, *map_sources(_columns, files[1:])]
    for file, row in zip(files, rows, strict=True):
        if row is None:
            raise DataError(f"it has no segments, as {files[0].name} has", source=file.name)
    keys = [file_key(os.path.splitext(file.relative)[0]) for file in files]
    columns = [pa.array(column, _FIELDS[0].type) for column in zip(*rows, strict=True)]
    part = Part(pa.array(keys, pa.large_string()), columns, lambda row: files[row].name)
    return _FIELDS[: len(first)], part
