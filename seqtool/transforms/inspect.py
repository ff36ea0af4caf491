import dataclasses
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of, owners
from seqtool.arrow import buffers
from seqtool.errors import DataError, UsageError
from seqtool.layouts.columns import NUMBERS, pick_column
from seqtool.layouts.detection import ColumnOptions, all_layouts
from seqtool.layouts.filler import without_filler
from seqtool.layouts.layout import Column
from seqtool.layouts.notes import COMPANION_KINDS
from seqtool.transforms.aggregate import Tally
from seqtool.transforms.bad_rows import on_good_rows
from seqtool.transforms.base import Batches, Context, Excerpt, Input, Plan, Scope, Transform
from seqtool.transforms.carried import carried_columns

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
    """A row for each column: its range, layout and bad rows, and how its lengths are spread."""

    @property
    def scope(self) -> Scope:
        return Scope(is_whole=True)

    def plan(self, context: Context) -> Plan:
        return _Inspection(self, context)


def _spread(tallied: Counter[int]) -> dict[str, Any]:
    """A percentile is the least length that so many of the sequences do not exceed."""
    lengths, counts = np.array(sorted(tallied.items())).T
    before = offsets_of(counts)
    ranks = {name: -(-percent * tallied.total() // 100) for name, percent in _PERCENTILES.items()}
    percentiles = {name: int(lengths[owners(before, rank - 1)]) for name, rank in ranks.items()}
    shortest, end = int(lengths[0]), int(lengths[-1]) + 1
    edges = np.append(np.arange(shortest, end, (end - 1 - shortest) // _BINS + 1), end)
    if 2 * counts[lengths < edges[1]].sum() > counts.sum() and end - shortest > _BINS:
        # Most of them would share the first bin, so each bin is a multiple of the one before.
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
class _Ranges:
    """The least and the greatest number of each column, without NaNs, and how many those are."""

    ends: dict[str, tuple[Any, Any]] = dataclasses.field(default_factory=dict)
    nans: Counter[str] = dataclasses.field(default_factory=Counter)

    def _cover(self, name: str, low: Any, high: Any) -> None:
        old_low, old_high = self.ends.get(name, (low, high))
        self.ends[name] = min(low, old_low), max(high, old_high)

    def add(self, name: str, values: Array, valid: Array | None) -> None:
        values = values if valid is None else values[valid]
        if len(values) and np.isnan(values.min()):
            self.nans[name] += int(np.isnan(values).sum())
            values = values[~np.isnan(values)]
        if len(values):
            self._cover(name, values.min(), values.max())

    def merge(self, later: Self) -> None:
        self.nans.update(later.nans)
        for name, ends in later.ends.items():
            self._cover(name, *ends)

    def of(self, name: str) -> dict[str, Any]:
        ends = dict(zip(("min", "max"), map(str, self.ends.get(name, ())), strict=False))
        return ends | {"nans": self.nans[name]}


class _Winner(NamedTuple):
    class_: int


def _wins(column: Column) -> dict[int, int]:
    """How many frames each class wins, if the column has frames. The blank usually wins most."""
    if column.layout.step_depth != 2 or column.nest.values.dtype.kind != "f":
        return {}
    nest = without_filler(column).nest
    widths = nest.levels[-1].lengths
    wins: Counter[int] = Counter()
    for width in np.unique(widths[widths > 1]):
        own = widths == width
        values = nest.values if own.all() else nest.values[np.repeat(own, widths)]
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
        kept = carried_columns(options, context, {n: x.columns[1:] for n, x in layouts.items()})
        self._fields = [context.schema.field(name) for name in kept]
        self._layouts = {name: layouts[name] for name in kept if name in layouts}

    def _count(self, excerpt: Excerpt) -> tuple[Tally, _Ranges]:
        """Its sums are by column and length, with a length of None for the nulls, and by winner."""
        tally, ranges = Tally(rows_read=excerpt.batch.num_rows), _Ranges()
        for name, array in zip(excerpt.batch.schema.names, excerpt.batch.columns, strict=True):
            tally.sums[name, None] = array.null_count
            if buffers.is_number(array.type):
                ranges.add(name, buffers.to_numpy(array), buffers.validity(array))
        for name, layout in self._layouts.items():
            column, _, causes = on_good_rows(layout.read, excerpt, layout.reads, [name], False)
            ranges.add(name, column.nest.values, column.nest.valid)
            lengths, counts = np.unique_counts(column.nest.levels[layout.sequence_depth].lengths)
            for length, count in zip(lengths.tolist(), counts.tolist(), strict=True):
                tally.sums[name, length] = count
            for winner, count in _wins(column).items():
                tally.sums[name, _Winner(winner)] = count
            if causes:
                first = min(causes)
                tally.remark(name, len(causes), f"{excerpt.place(first)}: {causes[first]}")
        return tally, ranges

    def _describe(self, field: pa.Field, lengths: Counter[Any], total: Tally) -> dict[str, Any]:
        entry = {"name": field.name, "type": str(field.type), "nulls": lengths.pop(None, 0)}
        if field.name not in self._layouts:
            return entry
        layout = self._layouts[field.name]
        wins = {key.class_: lengths.pop(key) for key in list(lengths) if isinstance(key, _Winner)}
        top = max(sorted(wins), key=wins.__getitem__, default=None)
        companions = {companion.kind: companion.name for companion in layout.companions}
        kinds = ["shape", *companions] if layout.width else companions
        return entry | {
            "layout": ", ".join(_LAYOUT_NAMES.get(kind, kind) for kind in kinds) or "list",
            "companions": companions,
            "sequences": lengths.total(),
            "steps": sum(length * count for length, count in lengths.items()),
            **(_spread(lengths) if lengths else {"histogram": []}),
            "top_class": top,
            "top_class_share": None if top is None else wins[top] / sum(wins.values()),
            "bad_rows": total.remarks[field.name],
            "first_bad_row": total.firsts.get(field.name),
        }

    def run(self, table: Input) -> Batches:
        lengths: dict[str, Counter[Any]] = {field.name: Counter() for field in self._fields}
        total, ranges = Tally(), _Ranges()
        for tally, own in table.map(self._count, table.excerpts(list(lengths))):
            total.merge(tally)
            ranges.merge(own)
        for (name, length), count in total.sums.items():
            lengths[name][length] = count
        rows = [self._describe(f, lengths[f.name], total) | ranges.of(f.name) for f in self._fields]
        yield pa.RecordBatch.from_pylist(rows, _REPORT), Tally(rows_read=total.rows_read)
