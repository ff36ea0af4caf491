"""A Kaldi data folder, as a table with a row for each utterance."""

import os
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from seqtool.errors import DataError, errors_from
from seqtool.formats.base import InputFile, OpenTable, Remark, whole_table
from seqtool.formats.kaldi_text import split_line

RECORDINGS = "wav.scp"
SEGMENTS, COLUMN_OF_FILE = "segments", {"text": "text", "utt2spk": "speaker"}
_SEGMENT = pa.schema(
    {
        "recording_id": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "channel": pa.int64(),
    }
)


def _entries(file: pa.NativeFile) -> dict[str, str]:
    """The rest of each line, by its first word."""
    try:
        with file:
            lines = file.read().decode().replace("\r", "\n").split("\n")
    except UnicodeDecodeError:
        raise DataError("it is not UTF-8 text", "save it as UTF-8") from None
    entries: dict[str, str] = {}
    for key, *rest in filter(None, map(split_line, lines)):
        if key in entries:
            raise DataError(f"two lines start with {key!r}", "keep one of them")
        entries[key] = "".join(rest).rstrip()
    return entries


def _segment(id_: str, line: str, recordings: Mapping[str, str]) -> dict[str, Any]:
    try:
        recording, start, end, *rest = line.split(None, 3)
        channel = int(rest[0]) if rest else None
        row = recording, float(start), None if float(end) == -1 else float(end), channel
    except ValueError:
        reason = f"{id_!r} is followed by {line!r}, not by a recording, a start and an end"
        raise DataError(reason) from None
    if recording not in recordings:
        raise DataError(f"{id_!r} is a part of {recording!r}, which {RECORDINGS} lacks")
    return dict(zip(_SEGMENT.names, row, strict=True))


def open_kaldi_folder(file: InputFile) -> OpenTable:
    """`file` is the wav.scp, and its parts are the folder's other files."""
    recordings = _entries(file.seekable())
    ids, paths, counted = list(recordings), list(recordings.values()), []
    columns: dict[str, pa.Array] = {}
    for path, open_part in file.parts.items():  # Any segments come first.
        with errors_from(path):
            entries, name = _entries(open_part()), os.path.basename(path)
            if name == SEGMENTS:
                rows = [_segment(id_, line, recordings) for id_, line in entries.items()]
                ids, paths = list(entries), [recordings[row["recording_id"]] for row in rows]
                segments = pa.Table.from_pylist(rows, _SEGMENT)
                if segments["channel"].null_count == len(rows):
                    segments = segments.drop_columns("channel")
                columns |= zip(segments.column_names, segments.columns, strict=True)
                continue
        values = columns[COLUMN_OF_FILE[name]] = pa.array(
            [entries.pop(x, None) for x in ids], "str"
        )
        if values.null_count:
            first = repr(ids[values.to_pylist().index(None)])
            counted.append(Remark(f"without a line in {name}", values.null_count, first))
        if entries:
            first = repr(next(iter(entries)))
            counted.append(Remark(f"of {name} without audio", len(entries), first, "line"))
    table = pa.table({"id": pa.array(ids, "str"), "audio": pa.array(paths, "str")} | columns)
    return whole_table("tsv", table)._replace(counted=counted)
