"""Finds the recording that each row of a table refers to."""

from typing import Any

import pyarrow as pa

from seqtool.acoustic.pieces import Recording
from seqtool.arrow.buffers import is_number, is_string
from seqtool.errors import UsageError, quoted_list
from seqtool.layouts.columns import find_column
from seqtool.sources.audio_paths import find_audio

_USUAL_NAMES = ("audio", "audio_filepath", "path", "file_name")


class AudioColumn:
    """A column of audio paths, or of Hugging Face's records of `bytes` and `path`. A row that has
    an `offset`, as in a NeMo manifest, means only the `duration` seconds that start there."""

    def __init__(self, schema: pa.Schema, given: str | None) -> None:
        name = given or next((name for name in _USUAL_NAMES if name in schema.names), None)
        if name is None:
            raise UsageError(
                "it has no column of audio files",
                f"give audio files, or `audio=` one of {quoted_list(schema.names)}",
            )
        self.name, type_ = name, find_column(schema, name, "audio").type
        type_ = type_.value_type if pa.types.is_dictionary(type_) else type_
        is_record = pa.types.is_struct(type_) and {"bytes", "path"} <= set(type_.names)
        if not (is_string(type_) or is_record or pa.types.is_null(type_)):
            raise UsageError(f"column {name!r} is {type_}, not paths", "name those with `audio=`")
        has_parts = "offset" in schema.names
        self.times = [each for each in ("offset", "duration") if has_parts and each in schema.names]
        for field in map(schema.field, self.times):
            if not (is_number(field.type) or pa.types.is_null(field.type)):
                raise UsageError(f"column {field.name!r} is {field.type}, not seconds")

    def recordings(self, batch: pa.RecordBatch, table: str) -> list[Recording | None]:
        """Each row's recording, or None for a null. `table` is the name of the batch's file."""
        rows = batch.select([self.name, *self.times]).to_pylist()
        return [None if row[self.name] is None else self._recording(row, table) for row in rows]

    def _recording(self, row: dict[str, Any], table: str) -> Recording:
        content = row[self.name]
        if isinstance(content, dict):
            content = content["bytes"] or content["path"] or b""
        if isinstance(content, str):
            content = find_audio(content, table) or content
        if row.get("offset") is None:
            return Recording(content)
        return Recording(content, row["offset"], row.get("duration") or None)
