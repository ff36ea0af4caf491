"""`Report`: finds the worst rows of an alignment, for a web page."""

import os
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import take
from seqtool.arrow.unwrapping import unwrapped
from seqtool.errors import UsageError, check_count
from seqtool.formats.audio.columns import audio_column
from seqtool.formats.base import naming_text_errors
from seqtool.formats.report.schema import LISTS, REPORT_SCHEMA, ROW
from seqtool.formats.timed.recordings import (
    alignment_lists,
    has_seconds,
    id_column,
    is_plain,
    uniform,
)
from seqtool.transforms.base.audio_paths import find_audio
from seqtool.transforms.base.input import Input, SourceBatch
from seqtool.transforms.base.kept_columns import kept_columns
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
    the number of `unaligned` rows, and the `first_unaligned`. The command draws it as a web page.

    top: The most rows to list in `worst`, and in `first_unaligned`. Default 100.
    audio: The column of audio paths. Without it, `audio` is used, or else `audio_filepath`.
    id: The column that names each row. Without it, the column `id` is used.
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
        shown = {*kept_columns(self, context), *chosen}
        return _Reporting(self, pa.schema(field for field in context.schema if field.name in shown))


@dataclass
class _Suspects:
    """A histogram of the gaps, with up to `most` worst rows and up to `most` unaligned rows."""

    most: int
    counts: Array  # Rows per bin. The last entry counts the rows that were not aligned.
    worst: pa.StructArray
    unaligned: pa.StructArray

    def merge(self, later: Self) -> None:
        self.counts += later.counts
        both = pa.concat_arrays([self.worst, later.worst])
        self.worst = take(both, _largest(both.field("gap").to_numpy(), self.most))
        room = self.most - len(self.unaligned)
        self.unaligned = pa.concat_arrays([self.unaligned, later.unaligned[:room]])

    def as_row(self) -> pa.RecordBatch:
        *counts, unaligned_count = self.counts.tolist()
        used = max(_FEWEST_BINS, np.flatnonzero(counts)[-1] + 1) if any(counts) else 0
        bins = [{"from": _EDGES[i], "to": _EDGES[i + 1], "rows": counts[i]} for i in range(used)]
        worst, unaligned = (
            pa.ListArray.from_arrays([0, len(rows)], rows) for rows in (self.worst, self.unaligned)
        )
        return pa.record_batch([[bins], worst, [unaligned_count], unaligned], schema=REPORT_SCHEMA)


def _largest(gaps: Array, most: int) -> Array:
    """The positions of the `most` largest gaps, largest first. In a tie, the earlier gap wins."""
    return np.argsort(-gaps, kind="stable")[: min(most, np.count_nonzero(~np.isnan(gaps)))]


class _Reporting(Plan):
    schema, results = REPORT_SCHEMA, ()

    def __init__(self, options: Report, schema: pa.Schema) -> None:
        self._top = options.top
        gap = next(filter(schema.names.__contains__, _RANKED_BY), None)
        if gap is None:
            raise UsageError("there is no column 'worst_gap' or 'path_gap'", "`CtcAlign()` adds it")
        lists = alignment_lists(schema, LISTS)
        if pa.types.is_nested(schema.field(gap).type):
            raise UsageError("a row has several recordings", "put the table through `Pack()` first")
        # The column for each member of a ROW that the table has.
        named = {"id": id_column(schema, options.id), "audio": audio_column(schema, options.audio)}
        self._columns = {role: name for role, name in named.items() if name}
        self._columns |= {"gap": gap} | {name: name for name in lists}
        self._columns |= {name: name for name in ("text", "error") if is_plain(schema, name)}
        if "audio" in self._columns and not all(has_seconds(schema.field(x)) for x in lists):
            self.notices = ["to play single words, align with `frame_ms=`"]

    def _rows(self, source_batch: SourceBatch, rows: Array) -> pa.StructArray:
        members = {
            "place": pa.array([source_batch.place(row) for row in rows.tolist()], pa.string())
        }
        for role, name in self._columns.items():
            with naming_text_errors(name):
                members[role] = uniform(role, take(unwrapped(source_batch.batch[name]), rows))
        if "audio" in members:
            paths = [
                find_audio(name, source_batch.source) if name else None
                for name in members["audio"].to_pylist()
            ]
            members["audio"] = pa.array(paths, pa.string())
        return pa.StructArray.from_arrays(list(members.values()), list(members)).cast(ROW)

    def _suspects(self, source_batch: SourceBatch) -> _Suspects:
        with naming_text_errors(self._columns["gap"]):
            gaps = uniform("gap", source_batch.batch[self._columns["gap"]]).to_numpy(
                zero_copy_only=False
            )
        missing = np.isnan(gaps)
        bins = np.where(missing, len(_EDGES) - 1, np.digitize(gaps, _EDGES[1:-1]))
        return _Suspects(
            self._top,
            np.bincount(bins, minlength=len(_EDGES)),
            self._rows(source_batch, _largest(gaps, self._top)),
            self._rows(source_batch, np.flatnonzero(missing)[: self._top]),
        )

    def run(self, table: Input) -> Batches:
        none = pa.array([], ROW)
        total = _Suspects(self._top, np.zeros(len(_EDGES), np.int64), none, none)
        source_batches = table.read_batches(list(dict.fromkeys(self._columns.values())))
        merged(total, table.map(self._suspects, source_batches))
        tally = Tally(rows_read=int(total.counts.sum()))
        for rows in (total.worst, total.unaligned):
            tally.rows_written += len(rows)
            for path in filter(None, rows.field("audio").to_pylist()):
                if not os.path.isfile(path):
                    tally.remark("of the report with no such audio file", 1, path)
        yield total.as_row(), tally
