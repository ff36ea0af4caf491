from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.errors import DataError, UsageError
from seqtool.layouts.columns import NUMBERS, pick_column
from seqtool.layouts.detection import ColumnOptions, all_layouts
from seqtool.layouts.filler import without_filler
from seqtool.layouts.layout import Column
from seqtool.layouts.notes import COMPANION_KINDS
from seqtool.transforms.aggregate import Tally, merged
from seqtool.transforms.bad_rows import on_good_rows
from seqtool.transforms.base import Batches, Context, Excerpt, Input, Plan, Scope, Transform
from seqtool.transforms.carried import carried_columns

_BINS = 10
_LAYOUT_NAMES = {"shape": "flat matrix", "lengths": "padded", "scale": "quantized"}
_REPORT = pa.schema(
    {
        "name": pa.string(),
        "type": pa.string(),
        "nulls": pa.int64(),
        "layout": pa.string(),
        "companions": pa.struct(dict.fromkeys(COMPANION_KINDS, pa.string())),
        **dict.fromkeys(("sequences", "steps", "shortest", "longest"), pa.int64()),
        "histogram": pa.list_(pa.struct(dict.fromkeys(("from", "to", "sequences"), pa.int64()))),
        "top_class": pa.int64(),
        "top_class_share": pa.float64(),
        "bad_rows": pa.int64(),
        "first_bad_row": pa.string(),
    }
)


@dataclass(frozen=True, kw_only=True)
class Inspect(Transform, ColumnOptions):
    """A row for each column: its layout, counts and bad rows, and a histogram of its lengths."""

    @property
    def scope(self) -> Scope:
        return Scope(is_whole=True)

    def plan(self, context: Context) -> Plan:
        return _Inspection(self, context)


def _histogram(lengths: Counter[int]) -> list[dict[str, int]]:
    shortest, longest = min(lengths), max(lengths)
    width = (longest - shortest) // _BINS + 1
    counts: Counter[int] = Counter()
    for length, count in lengths.items():
        counts[(length - shortest) // width] += count
    return [
        {"from": start, "to": min(longest, start + width - 1), "sequences": counts[i]}
        for i, start in enumerate(range(shortest, longest + 1, width))
    ]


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
    schema = _REPORT

    def __init__(self, options: Inspect, context: Context) -> None:
        try:
            main = pick_column(context.schema, options.column, NUMBERS)
        except (DataError, UsageError):
            # Looking at a table needs no main column, unless the options are about one.
            if options.column or options.gives_layout:
                raise
            main = None
        layouts = all_layouts(context.schema, main, options)
        kept = carried_columns(options, context, {n: x.columns[1:] for n, x in layouts.items()})
        self._fields = [context.schema.field(name) for name in kept]
        self._layouts = {name: layouts[name] for name in kept if name in layouts}

    def _count(self, excerpt: Excerpt) -> Tally:
        """Its sums are by column and length, with a length of None for the nulls, and by winner."""
        tally = Tally(rows_read=excerpt.batch.num_rows)
        for field, array in zip(self._fields, excerpt.batch.columns, strict=True):
            tally.sums[field.name, None] = array.null_count
        for name, layout in self._layouts.items():
            column, _, causes = on_good_rows(layout.read, excerpt, layout.columns, [name], False)
            lengths, counts = np.unique_counts(column.nest.levels[layout.sequence_depth].lengths)
            for length, count in zip(lengths.tolist(), counts.tolist(), strict=True):
                tally.sums[name, length] = count
            for winner, count in _wins(column).items():
                tally.sums[name, _Winner(winner)] = count
            if causes:
                first = min(causes)
                tally.remark(name, len(causes), f"{excerpt.place(first)}: {causes[first]}")
        return tally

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
            "shortest": min(lengths, default=None),
            "longest": max(lengths, default=None),
            "histogram": _histogram(lengths) if lengths else [],
            "top_class": top,
            "top_class_share": None if top is None else wins[top] / sum(wins.values()),
            "bad_rows": total.remarks[field.name],
            "first_bad_row": total.firsts.get(field.name),
        }

    def run(self, table: Input) -> Batches:
        lengths: dict[str, Counter[Any]] = {field.name: Counter() for field in self._fields}
        total = merged(Tally(), table.map(self._count, table.excerpts(list(lengths))))
        for (name, length), count in total.sums.items():
            lengths[name][length] = count
        rows = [self._describe(field, lengths[field.name], total) for field in self._fields]
        yield pa.RecordBatch.from_pylist(rows, _REPORT), Tally(rows_read=total.rows_read)
