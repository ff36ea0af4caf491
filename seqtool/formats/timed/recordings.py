"""The rows of an alignment's table, as Python values."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from seqtool.arrow.buffers import is_number
from seqtool.arrow.lists import is_list, leaf_type, list_depth, list_level
from seqtool.arrow.unwrapping import unwrapped
from seqtool.errors import DataError, UsageError
from seqtool.formats.base import Remark, naming_text_errors
from seqtool.formats.options import WriteOptions
from seqtool.layouts.columns import find_column, holds_text

Entry: TypeAlias = dict[str, Any]  # A span, word, sentence or unscripted part.

_TIMES = dict.fromkeys(("start", "start_s", "end_s", "score", "gap"), pa.float64())
# The fields that are read from each list column. The first is required, and holds what was spoken.
ENTRY_TYPES = {
    "spans": pa.struct({"label": pa.int64(), "token": pa.string(), **_TIMES}),
    "words": pa.struct(
        dict.fromkeys(("word", "text", "heard"), pa.string()) | {"sentence": pa.int64(), **_TIMES}
    ),
    "sentences": pa.struct({"text": pa.string(), **_TIMES}),
    "unscripted": pa.struct({"heard": pa.string(), "word_index": pa.int64(), **_TIMES}),
}


class AlignedRecording(NamedTuple):
    id: str | None = None
    duration: float | None = None
    spans: Sequence[Entry] = ()
    words: Sequence[Entry] = ()
    sentences: Sequence[Entry] = ()
    unscripted: Sequence[Entry] = ()
    cues: Sequence[str] = ()  # The subtitles that its text came from, as `styles.py` describes.

    @property
    def length(self) -> float:
        """The length in seconds: the latest end time, or `duration` if that is longer."""
        lists = self.spans, self.words, self.sentences, self.unscripted
        ends = [entry["end_s"] for entries in lists for entry in filter(is_spoken, entries)]
        if self.duration is not None and math.isfinite(self.duration):
            ends.append(self.duration)
        return float(max(ends, default=0))


def alignment_lists(schema: pa.Schema, names: Iterable[str]) -> list[str]:
    """Those of the named columns that exist and hold an alignment's entries."""
    found = []
    for name in filter(schema.names.__contains__, names):
        type_ = schema.field(name).type
        # Lists that are all empty have no entry type when they are read from JSON Lines.
        is_empty = pa.types.is_null(leaf_type(type_))
        if is_empty or ENTRY_TYPES[name].names[0] in getattr(leaf_type(type_), "names", ()):
            if list_depth(type_) > 1:
                raise UsageError(
                    "a row has several recordings", "put the table through `Pack()` first"
                )
            found.append(name)
    return found


def has_seconds(field: pa.Field) -> bool:
    entry = leaf_type(field.type)
    return pa.types.is_null(entry) or {"start_s", "end_s"} <= set(entry.names)


def is_plain(schema: pa.Schema, name: str) -> bool:
    return name in schema.names and not pa.types.is_nested(schema.field(name).type)


def id_column(schema: pa.Schema, chosen: str | None) -> str | None:
    """The column that names each recording: the one that the user has `chosen`, or else `id`."""
    if chosen and pa.types.is_nested(find_column(schema, chosen, "id").type):
        raise UsageError(f"column {chosen!r} holds no names", "give `id=` another")
    return chosen or ("id" if is_plain(schema, "id") else None)


def uniform(role: str, column: pa.Array) -> pa.Array:
    """Casts a column to the standard type for its `role`, whichever program wrote it."""
    column = unwrapped(column)
    if role in ("duration", "gap"):
        return column.cast(pa.float64())
    if role == "cues":
        return column.cast(pa.large_list(pa.string()))
    if role not in ENTRY_TYPES:
        return column.cast(pa.string())
    type_ = pa.large_list(ENTRY_TYPES[role])
    if not is_list(column.type):
        return pa.nulls(len(column), type_)
    level, entries = list_level(column)  # pyarrow's own cast garbles list views.
    return level._replace(size=None, large=True).wrap(entries.cast(type_.value_type)).cast(type_)


def without_nulls(listed: list[Entry | None] | None) -> list[Entry]:
    return [entry for entry in listed or () if entry]


def is_spoken(entry: Entry) -> bool:
    start, end = entry["start_s"], entry["end_s"]
    if start is None or end is None:
        return False
    if not 0 <= start <= end < math.inf:
        raise DataError(f"nothing can be spoken from {start} s to {end} s")
    return True


def without_speech(id_: str | None) -> Remark:
    return Remark("with no text that was aligned and spoken", 1, repr(id_) if id_ else "no id")


class RecordingReader:
    """Turns rows into `AlignedRecording`s. It reads the `needed` and `wanted` list columns, and the
    table must have at least one that is `needed`. `product` names the output in errors."""

    def __init__(
        self,
        product: str,
        schema: pa.Schema,
        options: WriteOptions,
        needed: Collection[str],
        wanted: Collection[str] = (),
    ) -> None:
        if not alignment_lists(schema, needed):
            raise UsageError(
                f"{product} needs a column of {' or '.join(needed)}",
                "`CtcAlign()` adds them, given `text=`; for a table, give -o FILE.parquet",
            )
        self.lists = alignment_lists(schema, [n for n in (*needed, *wanted) if n in ENTRY_TYPES])
        if not all(has_seconds(schema.field(name)) for name in self.lists):
            raise UsageError(
                f"{product} needs times in seconds", "align with `frame_ms=` (20 for wav2vec 2.0)"
            )
        if "cues" in wanted and "cues" in schema.names and holds_text(schema.field("cues").type):
            self.lists.append("cues")
        self.columns = {name: name for name in self.lists}  # The column for each member.
        if name := id_column(schema, options.id_column):
            self.columns["id"] = name
        if "duration" in schema.names and is_number(schema.field("duration").type):
            self.columns["duration"] = "duration"

    def read(self, table: pa.Table) -> Iterator[AlignedRecording]:
        for batch in table.to_batches():
            columns = {}
            for role, name in self.columns.items():
                with naming_text_errors(name):
                    values = uniform(role, batch[name]).to_pylist()
                columns[role] = map(without_nulls, values) if role in self.lists else values
            for values in zip(*columns.values(), strict=True):
                yield AlignedRecording(**dict(zip(columns, values, strict=True)))
