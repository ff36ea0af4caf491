"""`Report`: finds the worst rows of an alignment, for a web page."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import take
from seqtool.arrow.unwrapping import unwrapped
from seqtool.errors import UsageError, check_count
from seqtool.formats.audio.columns import PART_NAMES, AudioColumns, Recording, audio_column
from seqtool.formats.base import naming_text_errors
from seqtool.formats.report.schema import LARGEST_THRESHOLD, LISTS, REPORT_SCHEMA, ROW
from seqtool.formats.timed.recordings import (
    alignment_lists,
    has_seconds,
    id_column,
    is_plain,
    uniform,
)
from seqtool.layouts.columns import holds_text, usual_key
from seqtool.transforms.base.audio_paths import with_found_audio
from seqtool.transforms.base.input import Input, SourceBatch
from seqtool.transforms.base.kept_columns import kept_columns
from seqtool.transforms.base.outdated import transcript_column
from seqtool.transforms.base.plan import Batches, Context, Plan
from seqtool.transforms.base.tally import Tally, merged
from seqtool.transforms.base.transform import OutputScope, Transform

# Rows are ranked by the first of these that exists. Without a vocabulary, only the second does.
_RANKED_BY = ("worst_gap", "path_gap")
# Most gaps are near 0 and a few are huge, so each bin is about half as wide again as the last.
_EDGES = [0, *(step * 10**power for power in range(7) for step in (1, 1.5, 2, 3, 5, 7)), np.inf]
_FEWEST_BINS = 13  # These reach a gap of 100, so that a clean corpus looks clean.


@dataclass(frozen=True, kw_only=True)
class Report(Transform):
    """Summarises the output of `CtcAlign` in one row: a `histogram` of the gaps, the `worst` rows,
    the number of `unaligned` rows, and the `first_unaligned`. The command makes a web page of it,
    with those rows' audio.

    top: The most rows to list in `worst`, and in `first_unaligned`. Default 100.
    audio: The column of recordings. Without it, the one that `Infer` read is used, or else `audio`,
        `audio_filepath`, `path` or `file_name`.
    id: The column that names each row. Without it, `id` is used, or a similar name as in a join.
    """

    top: int = 100
    audio: str | None = None
    id: str | None = None

    @property
    def scope(self) -> OutputScope:
        return OutputScope(needs_all_rows=True)

    def plan(self, context: Context) -> Plan:
        check_count("top", self.top)
        chosen = filter(None, [*_RANKED_BY, *LISTS, self.id, self.audio])
        shown = {*kept_columns(self, context), *chosen, *set(PART_NAMES) - set(self.drop)}
        schema = pa.schema(field for field in context.schema if field.name in shown)
        # If the audio is left out, another column of paths must not bring it into the page.
        name = audio_column(context.schema, self.audio)
        audio = AudioColumns.as_inferred(schema, name) if name and name in shown else None
        return _Reporting(self, context._replace(schema=schema), audio)


@dataclass
class _Suspects:
    """A histogram of the gaps, with up to `most` worst rows and up to `most` unaligned rows."""

    most: int
    counts: Array  # Rows per bin. The last entry counts the rows that were not aligned.
    whole_gaps: Array  # Rows by their gap, rounded down.
    worst: pa.StructArray
    unaligned: pa.StructArray

    def merge(self, later: Self) -> None:
        self.counts += later.counts
        self.whole_gaps += later.whole_gaps
        both = pa.concat_arrays([self.worst, later.worst])
        self.worst = take(both, _largest(both.field("gap").to_numpy(), self.most))
        room = self.most - len(self.unaligned)
        self.unaligned = pa.concat_arrays([self.unaligned, later.unaligned[:room]])

    def as_row(self, gap_column: str, id_column: str | None) -> pa.RecordBatch:
        *counts, unaligned_count = self.counts.tolist()
        used = max(_FEWEST_BINS, np.flatnonzero(counts)[-1] + 1) if any(counts) else 0
        bins = [{"from": _EDGES[i], "to": _EDGES[i + 1], "rows": counts[i]} for i in range(used)]
        worst, unaligned = (
            pa.ListArray.from_arrays([0, len(rows)], rows) for rows in (self.worst, self.unaligned)
        )
        from_gap = np.cumsum(self.whole_gaps[::-1])[::-1].tolist()
        columns = [bins], worst, [unaligned_count], unaligned, [from_gap], [gap_column], [id_column]
        return pa.record_batch(list(columns), schema=REPORT_SCHEMA)


def _largest(gaps: Array, most: int) -> Array:
    """The positions of the `most` largest gaps, largest first. In a tie, the earlier gap wins."""
    return np.argsort(-gaps, kind="stable")[: min(most, np.count_nonzero(~np.isnan(gaps)))]


def _as_lines(sentences: list[str | None] | None) -> str | None:
    """A line for each sentence, as an update reads it."""
    return None if sentences is None else "\n".join(" ".join((x or "").split()) for x in sentences)


def _audio_members(recording: Recording | None) -> dict[str, Any]:
    if recording is None:
        return {}
    content, start, duration, channel, _, fault = recording
    members = {
        "offset": start,
        "duration": duration,
        "channel": channel,
        "audio_error": fault or None,
    }
    return members | {"audio_bytes" if isinstance(content, bytes) else "audio": content}


class _Reporting(Plan):
    schema, results = REPORT_SCHEMA, ()

    def __init__(self, options: Report, context: Context, audio: AudioColumns | None) -> None:
        self._top, self._context, self._audio = options.top, context, audio
        schema = context.schema
        self.notices: list[str] = []
        gap = next(filter(schema.names.__contains__, _RANKED_BY), None)
        if gap is None:
            raise UsageError("there is no column 'worst_gap' or 'path_gap'", "`CtcAlign()` adds it")
        lists = alignment_lists(schema, LISTS)
        if pa.types.is_nested(schema.field(gap).type):
            raise UsageError("a row has several recordings", "put the table through `Pack()` first")
        key = options.id or usual_key(schema)
        is_file_of_parts = audio and key == audio.name and {"offset", "start"} & {*audio.parts}
        if not options.id and (is_file_of_parts or not is_plain(schema, key or "")):
            key = None
            self.notices.append("the rows have no ids, so they cannot be reviewed (see `id=`)")
        # The column for each member of a ROW that the table has.
        self._columns = {"id": str(id_column(schema, key))} if key else {}
        self._key = None if key == usual_key(schema) else key
        self._columns |= {"gap": gap} | {name: name for name in lists}
        self._columns |= {"error": "error"} if is_plain(schema, "error") else {}
        text = transcript_column(schema)
        self._has_sentences = bool(text and holds_text(schema.field(text).type))
        if text and (self._has_sentences or is_plain(schema, text)):
            self._columns["text"] = text
        if audio and not all(has_seconds(schema.field(x)) for x in lists):
            self.notices.append("to play single words, align with `frame_ms=`")

    def _rows(self, source_batch: SourceBatch, rows: Array) -> pa.StructArray:
        members = {
            "place": pa.array([source_batch.place(row) for row in rows.tolist()], pa.string())
        }
        for role, name in self._columns.items():
            with naming_text_errors(name):
                column = take(unwrapped(source_batch.batch[name]), rows)
                if role == "text" and self._has_sentences:
                    column = pa.array(map(_as_lines, column.to_pylist()), pa.string())
                members[role] = uniform(role, column)
        if self._audio:
            batch = source_batch.batch.select(self._audio.names)
            chosen = pa.record_batch([take(x, rows) for x in batch.columns], schema=batch.schema)
            # Only for these rows, since each asks the file system.
            listed = SourceBatch(chosen, source_batch.source)
            chosen = with_found_audio(listed, self._audio.name, self._context).batch
            found = list(map(_audio_members, self._audio.recordings(chosen)))
            for name in {name for each in found for name in each}:
                members[name] = pa.array([x.get(name) for x in found], ROW.field(name).type)
        names = [name for name in ROW.names if name in members]
        return pa.StructArray.from_arrays([members[name] for name in names], names).cast(ROW)

    def _suspects(self, source_batch: SourceBatch) -> _Suspects:
        with naming_text_errors(self._columns["gap"]):
            gaps = uniform("gap", source_batch.batch[self._columns["gap"]]).to_numpy(
                zero_copy_only=False
            )
        missing = np.isnan(gaps)
        bins = np.where(missing, len(_EDGES) - 1, np.digitize(gaps, _EDGES[1:-1]))
        whole_gaps = np.clip(gaps[~missing], 0, LARGEST_THRESHOLD).astype(np.int64)
        return _Suspects(
            self._top,
            np.bincount(bins, minlength=len(_EDGES)),
            np.bincount(whole_gaps, minlength=LARGEST_THRESHOLD + 1),
            self._rows(source_batch, _largest(gaps, self._top)),
            self._rows(source_batch, np.flatnonzero(missing)[: self._top]),
        )

    def run(self, table: Input) -> Batches:
        none = pa.array([], ROW)
        counts, whole_gaps = (np.zeros(n, np.int64) for n in (len(_EDGES), LARGEST_THRESHOLD + 1))
        total = _Suspects(self._top, counts, whole_gaps, none, none)
        reads = [*self._columns.values(), *(self._audio.names if self._audio else ())]
        merged(total, table.map(self._suspects, table.read_batches(list(dict.fromkeys(reads)))))
        listed = len(total.worst) + len(total.unaligned)
        tally = Tally(rows_read=int(total.counts.sum()), rows_written=listed)
        yield total.as_row(self._columns["gap"], self._key), tally
