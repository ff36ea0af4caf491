"""The columns that say which recording, and which part of it, each row of a table stands for."""

import math
import re
from collections.abc import Collection
from importlib.util import find_spec
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.arrow.buffers import is_number, is_string
from seqtool.errors import DataError, SeqtoolError, UsageError, quoted_list
from seqtool.formats.audio.similar_names import similar_columns
from seqtool.layouts.columns import find_column, has_model_output
from seqtool.layouts.metadata import AUDIO_KEY, get_metadata, set_metadata

AUDIO_NAMES = ("audio", "audio_filepath", "path", "file_name")
PART_NAMES = ("offset", "start", "end", "duration", "channel")
# An alignment's `duration` counts whole frames, so it is a little short of `end` minus `start`.
_AGREEMENT_SECONDS = 0.25
_DECIMAL = re.compile(r"\s*-?(\d+\.?\d*|\.\d+)\s*")  # CSV keeps 1.10 beside 4.8 as text.


class Recording(NamedTuple):
    content: str | bytes  # A path, or the file itself.
    start: float = 0
    duration: float | None = None  # None for all that follows.
    channel: int | None = None  # None for the mean of all.
    may_be_whole: bool = False  # Whether `duration` may just be the file's length, rounded.
    fault: str = ""  # Why the row's times or channel make no sense.

    def part(self, start: float, end: float) -> "Recording":
        """From `start` to `end` of this recording, in seconds."""
        return self._replace(start=self.start + start, duration=end - start, may_be_whole=False)

    def check(self, subject: str = "") -> None:
        if self.fault:
            remedy = (
                "write times in seconds, such as 4.5, and channels as numbers from 0; only if a "
                "column does not choose a part of the recording, leave it out with `drop=`"
            )
            raise DataError(subject + self.fault, remedy)

    def named(self, reason: str) -> str:
        return reason if isinstance(self.content, bytes) else f"{self.content!r}: {reason}"


def require_extra(extra: str, purpose: str, modules: Collection[str] = ("av", "soxr")) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        remedy = f"install seqtool with its extra `{extra}`"
        raise SeqtoolError(f"{purpose} needs {', '.join(missing)}", remedy)


def _holds_audio(type_: pa.DataType) -> bool:
    """Whether the type is that of paths, or of Hugging Face's records of `bytes` and `path`."""
    type_ = type_.value_type if pa.types.is_dictionary(type_) else type_
    is_record = pa.types.is_struct(type_) and {"bytes", "path"} <= set(type_.names)
    return bool(is_string(type_) or is_record or pa.types.is_null(type_))


def audio_column(schema: pa.Schema, given: str | None = None) -> str | None:
    """The `given` column, or else the one that `infer` read, or else one with a usual name."""
    if given:
        if not _holds_audio(type_ := find_column(schema, given, "audio").type):
            raise UsageError(f"column {given!r} is {type_}, not paths", "name those with `audio=`")
        return given
    marked = [field.name for field in schema if get_metadata(field, AUDIO_KEY) is not None]
    names = filter(schema.names.__contains__, (*marked, *AUDIO_NAMES))
    return next((name for name in names if _holds_audio(schema.field(name).type)), None)


def part_columns(schema: pa.Schema, name: str) -> list[str]:
    """The columns without which `name` would stand for other audio than `infer` read."""
    parts = [each for each in PART_NAMES if each in schema.names]
    if parts in ([], ["duration"]) or name != audio_column(schema):
        return []
    is_marked = get_metadata(schema.field(name), AUDIO_KEY) is not None
    return parts if is_marked or has_model_output(schema) or "words" in schema.names else []


def _recording(content: Any, times: dict[str, Any]) -> Recording:
    if isinstance(content, dict):
        content = content["bytes"] or content["path"] or b""
    content = content if isinstance(content, bytes) else str(content)
    for name, value in times.items():
        if isinstance(value, str):
            if not _DECIMAL.fullmatch(value):
                return Recording(content, fault=f"its {name} is {value!r}, not a plain number")
            times[name] = float(value)
    offset, start, end, duration, channel = map(times.get, PART_NAMES)
    may_be_whole = offset is None and start is None and end is None
    agrees = offset is None or start is None or offset == start
    if start is None:
        duration = duration or None  # NeMo writes 0 for all that follows.
    start = offset or start or 0
    if end is not None:
        agrees &= duration is None or abs(end - start - duration) <= _AGREEMENT_SECONDS
        duration = end - start
    is_within = 0 <= start < 1e9 and (duration is None or 0 < duration < 1e9)
    if agrees and is_within and (channel is None or (0 <= channel < math.inf and not channel % 1)):
        return Recording(content, start, duration, channel and int(channel), may_be_whole)
    given = ", ".join(f"{name} {value:g}" for name, value in times.items() if value is not None)
    return Recording(content, fault=f"no part of a recording has {given}")


class AudioColumns:
    """The column of recordings `name`, and those of `PART_NAMES` that are not `ignored`."""

    def __init__(self, schema: pa.Schema, name: str, ignored: Collection[str] = ()) -> None:
        self.name = name
        self.parts = [each for each in PART_NAMES if each in schema.names and each not in ignored]
        for field in map(schema.field, self.parts):
            if not (is_number(type_ := field.type) or is_string(type_) or pa.types.is_null(type_)):
                unit = "a channel's number from 0" if field.name == "channel" else "seconds"
                raise UsageError(
                    f"column {field.name!r} is {field.type}, not {unit}",
                    f"if it does not choose a part of the recording, give `drop={field.name!r}`",
                )

    @classmethod
    def required(
        cls, schema: pa.Schema, given: str | None, ignored: Collection[str] = ()
    ) -> "AudioColumns":
        if (name := audio_column(schema, given)) is None:
            remedy = f"give audio files, or `audio=` one of {quoted_list(schema.names)}"
            raise UsageError("it has no column of audio files", remedy)
        columns = cls(schema, name, ignored)
        if pairs := similar_columns(schema, columns.parts, ignored):
            similar, usual = (list(dict.fromkeys(names)) for names in zip(*pairs, strict=True))
            raise UsageError(
                f"{quoted_list(similar)} may choose a part of each recording",
                f"if so, add {quoted_list(usual)} with `Eval()`, with times in seconds; if each "
                f"file is already that part, give `drop={','.join(similar)!r}`",
            )
        return columns

    @classmethod
    def as_inferred(cls, schema: pa.Schema, name: str) -> "AudioColumns":
        """For a reader of times, which must get the same sound as the model did."""
        used = (get_metadata(schema.field(name), AUDIO_KEY) or "").split()
        if lost := [each for each in used if each not in schema.names]:
            raise UsageError(
                f"the model heard only a part of each file, but {quoted_list(lost)} is gone",
                "keep that in every command after `Infer()`",
            )
        return cls(schema, name)

    def marked(self, schema: pa.Schema, has_channel: bool) -> pa.Schema:
        """Records which column the model read, and which others said where to start reading."""
        used = [each for each in self.parts if each not in ("end", "duration")]
        used += ["channel"] * has_channel
        field = set_metadata(schema.field(self.name), AUDIO_KEY, " ".join(used))
        return schema.set(schema.get_field_index(self.name), field)

    @property
    def names(self) -> list[str]:
        return [self.name, *self.parts]

    def recordings(self, batch: pa.RecordBatch) -> list[Recording | None]:
        """Each row's recording, or None for a null."""
        rows = batch.select(self.names).to_pylist()
        contents = [row.pop(self.name) for row in rows]
        return [
            None if content is None else _recording(content, times)
            for content, times in zip(contents, rows, strict=True)
        ]
