"""Describes what `Pack` or `Unpack` is to do, and has the first pass for what the schema omits."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import pyarrow as pa

from seqtool.arrays import offsets_of
from seqtool.arrow.lists import list_depth, stored_lists
from seqtool.arrow.unwrapping import entries_of
from seqtool.layouts.columns import holds_sequences
from seqtool.layouts.layout import Layout
from seqtool.layouts.masks import ColumnRelations, FitsByColumn
from seqtool.transforms.base.bad_rows import on_good_rows
from seqtool.transforms.base.input import Input, SourceBatch
from seqtool.transforms.base.plan import Context
from seqtool.transforms.base.tally import merged
from seqtool.transforms.pack.sharing import SharedCompanions


class RegroupingFacts(NamedTuple):
    """The result of the first pass, for one shard."""

    shared: ColumnRelations = ColumnRelations()
    rows_before: int = 0  # The number of rows in the shards before this one.
    has_upper_levels: bool = False  # Whether a Paddle LoD has more than one level.
    one_wide: tuple[str, ...] = ()  # The columns of shape [N, 1].


@dataclass
class RowCounts:
    """What the first pass sees of some rows."""

    rows: int = 0
    fits: FitsByColumn = field(default_factory=FitsByColumn)
    has_upper_levels: bool = False
    one_wide: set[str] = field(default_factory=set)  # The columns with a step of one value.
    wider: set[str] = field(default_factory=set)  # The columns with any other step.

    def merge(self, later: Self) -> None:
        self.rows += later.rows
        self.fits.merge(later.fits)
        self.has_upper_levels |= later.has_upper_levels
        self.one_wide |= later.one_wide
        self.wider |= later.wider


def combine_row_counts(first_passes: list[RowCounts]) -> list[RegroupingFacts]:
    total = merged(RowCounts(), first_passes)
    shared, one_wide = total.fits.verdict(), tuple(sorted(total.one_wide - total.wider))
    starts = offsets_of([first_pass.rows for first_pass in first_passes])[:-1].tolist()
    return [RegroupingFacts(shared, start, total.has_upper_levels, one_wide) for start in starts]


class Regrouping(NamedTuple):
    kept: list[str]  # The columns to write, with companions that may turn out to be used up.
    layouts: dict[str, Layout]  # The columns that become plain lists. The rest is not touched.
    spread: list[str]  # The columns that then lose their outer level.
    unit: str  # What an entry of that level is: "sequence" or "step".
    sharing: SharedCompanions
    remedy: str = ""  # The advice to give if the spread columns have unequal lengths.
    number_as: str | None = None  # The name of a column to add, with each input row's number.


def _has_variable_width(type_: pa.DataType) -> bool:
    levels = stored_lists(pa.nulls(0, type_)).levels if holds_sequences(type_) else ()
    return len(levels) == 2 and levels[1].size is None


class RegroupingFirstPass:
    def __init__(self, context: Context, regrouping: Regrouping) -> None:
        schema, self._sharing = context.schema, regrouping.sharing
        self._counts_rows = regrouping.number_as is not None and context.output.is_one_of_several
        offsets = {name: layout.boundaries for name, layout in regrouping.layouts.items()}
        split = [name for name in offsets if offsets[name]]
        nested = [n for n in offsets.values() if n and list_depth(schema.field(n).type) == 2]
        self.lod = nested[0] if nested else None
        maybe_one_wide = [*split, *self._sharing.candidates] if split else []
        self._variable_width = [
            n for n in maybe_one_wide if _has_variable_width(schema.field(n).type)
        ]
        self._reads = list(
            dict.fromkeys([*self._sharing.reads, *self._variable_width, *nested[:1]])
        )
        self.is_needed = bool(self._reads) or self._counts_rows

    def _count(self, source_batch: SourceBatch) -> RowCounts:
        batch, sharing = source_batch.batch, self._sharing
        counts = RowCounts(batch.num_rows if self._counts_rows else 0)
        if sharing.candidates:
            counts.fits = on_good_rows(
                sharing.count_fits, source_batch, sharing.reads, [sharing.main.name]
            ).value
        if self.lod:
            counts.has_upper_levels = bool((entries_of(batch[self.lod])[0] > 1).any())
        for name in self._variable_width:
            widths, _ = entries_of(entries_of(batch[name])[1])
            if (widths == 1).any():
                counts.one_wide.add(name)
            if (widths != 1).any():
                counts.wider.add(name)
        return counts

    def of(self, table: Input) -> RowCounts:
        return merged(RowCounts(), table.map(self._count, table.read_batches(self._reads)))
