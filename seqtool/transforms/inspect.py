"""`Inspect`: statistics about each column of a table."""

import dataclasses
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of, owners
from seqtool.arrow import buffers
from seqtool.errors import DataError, UsageError
from seqtool.layouts.columns import NUMBERS, pick_column
from seqtool.layouts.detection import ColumnOptions, all_layouts
from seqtool.layouts.layout import Column
from seqtool.layouts.metadata import COMPANION_KINDS
from seqtool.layouts.padding_frames import without_filler
from seqtool.transforms.base.bad_rows import on_good_rows
from seqtool.transforms.base.input import Input, SourceBatch
from seqtool.transforms.base.kept_columns import kept_columns
from seqtool.transforms.base.plan import Batches, Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import OutputScope, Transform

_BINS = 10
_PERCENTILES = {f"p{percent}": percent for percent in (5, 25, 50, 75, 95, 99)}
_LAYOUT_NAMES = {
    "shape": "flat matrix",
    "lengths": "padded",
    "scale": "quantized",
    "sequence_lengths": "end to end",
}
_REPORT = pa.schema(
    {
        "name": pa.string(),
        "type": pa.string(),
        "nulls": pa.int64(),
        # As text, since no one type holds every int64, uint64 and float.
        **dict.fromkeys(("min", "max"), pa.string()),
        "nans": pa.int64(),
        "layout": pa.string(),
        "companions": pa.struct(dict.fromkeys(COMPANION_KINDS, pa.string())),
        **dict.fromkeys(("sequences", "steps", "shortest", "longest"), pa.int64()),
        "percentiles": pa.struct(dict.fromkeys(_PERCENTILES, pa.int64())),
        "histogram": pa.list_(pa.struct(dict.fromkeys(("from", "to", "sequences"), pa.int64()))),
        "top_class": pa.int64(),
        "top_class_share": pa.float64(),
        "bad_rows": pa.int64(),
        "first_bad_row": pa.string(),
    }
)


@dataclass(frozen=True, kw_only=True)
class Inspect(Transform, ColumnOptions):
    """Gives a row for each column of the input, with its type, range, layout, nulls and bad rows,
    and the distribution of its sequences' lengths."""

    @property
    def scope(self) -> OutputScope:
        return OutputScope(needs_all_rows=True)

    def plan(self, context: Context) -> Plan:
        return _Inspection(self, context)


def _length_statistics(length_counts: Counter[int]) -> dict[str, Any]:
    """Returns the extremes, percentiles and histogram of the sequence lengths. The pth percentile
    is the least length that p % of the sequences do not exceed."""
    lengths, counts = np.array(sorted(length_counts.items())).T
    before = offsets_of(counts)
    ranks = {
        name: -(-percent * length_counts.total() // 100) for name, percent in _PERCENTILES.items()
    }
    percentiles = {name: int(lengths[owners(before, rank - 1)]) for name, rank in ranks.items()}
    shortest, end = int(lengths[0]), int(lengths[-1]) + 1
    edges = np.append(np.arange(shortest, end, (end - 1 - shortest) // _BINS + 1), end)
    if 2 * counts[lengths < edges[1]].sum() > counts.sum() and end - shortest > _BINS:
        # Most sequences would share the first bin, so the bins grow geometrically instead.
        growing = np.geomspace(max(1, percentiles["p5"]), end, _BINS + 1)[1:-1].round()
        edges = np.unique([shortest, *growing.astype(int), end])
    sequences = np.diff(before[np.searchsorted(lengths, edges)]).tolist()
    bins = zip(pairwise(edges.tolist()), sequences, strict=True)
    histogram = [{"from": start, "to": stop - 1, "sequences": n} for (start, stop), n in bins]
    return {
        "shortest": shortest,
        "longest": end - 1,
        "percentiles": percentiles,
        "histogram": histogram,
    }


@dataclass
class _ColumnStatistics:
    nulls: int = 0
    nans: int = 0
    ends: tuple[Any, ...] = ()  # The least and the greatest number, if there is any.
    lengths: Counter[int] = dataclasses.field(default_factory=Counter)  # Sequences by length.
    wins: Counter[int] = dataclasses.field(default_factory=Counter)  # Frames by their best class.
    bad_rows: int = 0
    first_bad_row: str | None = None

    def add_numbers(self, values: Array, valid: Array | None) -> None:
        values = values if valid is None else values[valid]
        if len(values) and np.isnan(values.min()):
            self.nans = int(np.isnan(values).sum())
            values = values[~np.isnan(values)]
        self.ends = (values.min(), values.max()) if len(values) else ()

    def merge(self, later: Self) -> None:
        self.nulls += later.nulls
        self.nans += later.nans
        if ends := self.ends + later.ends:
            self.ends = min(ends), max(ends)
        self.lengths.update(later.lengths)
        self.wins.update(later.wins)
        self.bad_rows += later.bad_rows
        self.first_bad_row = self.first_bad_row or later.first_bad_row


def _class_wins(column: Column) -> Counter[int]:
    """How many frames each class wins, if the column has frames. The blank usually wins most."""
    if column.layout.step_depth != 2 or column.nest.values.dtype.kind != "f":
        return Counter()
    nest = without_filler(column).nest
    widths = nest.levels[-1].lengths
    wins: Counter[int] = Counter()
    for width in np.unique(widths[widths > 1]):
        has_width = widths == width
        values = nest.values if has_width.all() else nest.values[np.repeat(has_width, widths)]
        winners, counts = np.unique_counts(values.reshape(-1, width).argmax(1))
        wins.update(dict(zip(winners.tolist(), counts.tolist(), strict=True)))
    return wins


class _Inspection(Plan):
    schema, results, depends_on_layouts = _REPORT, (), False

    def __init__(self, options: Inspect, context: Context) -> None:
        try:
            main = pick_column(context.schema, options.column, NUMBERS, options.named_companions)
        except (DataError, UsageError):
            # Looking at a table needs no main column, unless the options are about one.
            if options.column or options.gives_layout:
                raise
            main = None
        layouts = all_layouts(context.schema, main, options)
        self.layouts = list(layouts.values())
        kept = kept_columns(options, context, {n: x.columns[1:] for n, x in layouts.items()})
        self._fields = [context.schema.field(name) for name in kept]
        self._layouts = {name: layouts[name] for name in kept if name in layouts}

    def _statistics(self, source_batch: SourceBatch, name: str) -> _ColumnStatistics:
        array = source_batch.batch[name]
        found = _ColumnStatistics(nulls=array.null_count)
        if layout := self._layouts.get(name):
            column, _, row_errors = on_good_rows(
                layout.read, source_batch, layout.reads, [name], False
            )
            found.add_numbers(column.nest.values, column.nest.valid)
            lengths, counts = np.unique_counts(column.nest.levels[layout.sequence_depth].lengths)
            found.lengths.update(dict(zip(lengths.tolist(), counts.tolist(), strict=True)))
            found.wins, found.bad_rows = _class_wins(column), len(row_errors)
            if row_errors:
                found.first_bad_row = (
                    f"{source_batch.place(min(row_errors))}: {row_errors[min(row_errors)]}"
                )
        elif buffers.is_number(array.type):
            found.add_numbers(buffers.to_numpy(array), buffers.validity(array))
        return found

    def _describe(self, field: pa.Field, found: _ColumnStatistics) -> dict[str, Any]:
        entry = {
            "name": field.name,
            "type": str(field.type),
            "nulls": found.nulls,
            "nans": found.nans,
        }
        entry |= dict(zip(("min", "max"), map(str, found.ends), strict=False))
        if not (layout := self._layouts.get(field.name)):
            return entry
        lengths, wins = found.lengths, found.wins
        top = max(sorted(wins), key=wins.__getitem__, default=None)
        companions = {companion.kind: companion.name for companion in layout.companions}
        kinds = ["shape", *companions] if layout.width else companions
        return entry | {
            "layout": ", ".join(_LAYOUT_NAMES.get(kind, kind) for kind in kinds) or "list",
            "companions": companions,
            "sequences": lengths.total(),
            "steps": sum(length * count for length, count in lengths.items()),
            **(_length_statistics(lengths) if lengths else {"histogram": []}),
            "top_class": top,
            "top_class_share": None if top is None else wins[top] / wins.total(),
            "bad_rows": found.bad_rows,
            "first_bad_row": found.first_bad_row,
        }

    def run(self, table: Input) -> Batches:
        names, rows = [field.name for field in self._fields], 0
        totals = [_ColumnStatistics() for _ in names]

        def count(source_batch: SourceBatch) -> tuple[int, list[_ColumnStatistics]]:
            return source_batch.batch.num_rows, [
                self._statistics(source_batch, name) for name in names
            ]

        for batch_rows, columns in table.map(count, table.read_batches(names)):
            rows += batch_rows
            for total, found in zip(totals, columns, strict=True):
                total.merge(found)
        described = list(map(self._describe, self._fields, totals))
        yield pa.RecordBatch.from_pylist(described, _REPORT), Tally(rows_read=rows)
