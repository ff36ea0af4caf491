"""Gives each entry of some list columns a row of its own: what `pack` and `unpack` share."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Offsets
from seqtool.arrow import buffers
from seqtool.arrow.lists import list_depth
from seqtool.arrow.unwrapping import entries_of
from seqtool.errors import BadRowsError, Fault, plural, refuse_rows
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.layouts.columns import companions_of
from seqtool.layouts.companions import upper_groups
from seqtool.layouts.metadata import (
    all_metadata,
    only_model_metadata,
    replace_metadata,
    set_metadata,
)
from seqtool.layouts.regroup import as_lists, spread_rows
from seqtool.transforms.base.bad_rows import on_good_rows
from seqtool.transforms.base.input import Input, SourceBatch
from seqtool.transforms.base.plan import Batches, Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.pack.regrouping import (
    Regrouping,
    RegroupingFacts,
    RegroupingFirstPass,
    RowCounts,
)


class FlattenedBatch(NamedTuple):
    """A batch whose spread columns have been split into their lengths and their entries."""

    lists: pa.RecordBatch  # The batch, with plain lists in the place of other layouts.
    lengths: Offsets  # Each row's number of entries.
    entries: dict[str, pa.Array]


class Spreading(Plan):
    def __init__(self, context: Context, regrouping: Regrouping) -> None:
        schema, self._regrouping = context.schema, regrouping
        self._facts: RegroupingFacts = context.first_pass_result or RegroupingFacts()
        layouts, self.spread = regrouping.layouts, regrouping.spread
        self.notices = [notice for layout in layouts.values() for notice in layout.notices()]
        self.layouts = list(
            ({regrouping.sharing.main.name: regrouping.sharing.main} | layouts).values()
        )
        self.notices += [
            f"{name!r} is left as it is: {reason}" for name, reason, _ in self._facts.shared.unclear
        ]
        applied = [name for layout in layouts.values() for name in layout.columns[1:]]
        for_masks = [name for layout in layouts.values() for name in layout.reads]
        applied += [companion.name for companion in regrouping.sharing.companions]
        self._reads = list(dict.fromkeys([*regrouping.kept, *applied, *for_masks]))
        staying = self._companions_of_untouched(schema)
        self._kept = [name for name in regrouping.kept if name not in applied or name in staying]
        self._first_pass = RegroupingFirstPass(context, regrouping)
        self.needs_first_pass = self._first_pass.is_needed and context.first_pass_result is None
        self._lod = self._first_pass.lod if self._facts.has_upper_levels else None
        if self._lod:
            self.spread = [*self.spread, f"{self._lod}_groups"]

        lists, _, entries = self._flatten(SourceBatch(buffers.empty_batch(schema)))
        fields = [pa.field(regrouping.number_as, pa.int64())] if regrouping.number_as else []
        for name in lists.schema.names:
            field = pa.field(name, entries.get(name, lists[name]).type)
            fields.append(self._with_metadata(field, schema, staying))
        self.schema = carry_metadata(schema, fields, same_rows=not self.spread)

    def _with_metadata(self, field: pa.Field, schema: pa.Schema, staying: set[str]) -> pa.Field:
        if field.name not in self._kept:
            return set_metadata(field, "per", "row")  # A new column: a row number or LoD groups.
        stored = schema.field(field.name)
        if layout := self._regrouping.layouts.get(field.name):
            # A companion that stays for another column's sake no longer describes this one.
            disowned = [each.kind for each in layout.companions if each.name in staying]
            disowned += [kind for kind, text in all_metadata(stored).items() if not text]
            return replace_metadata(
                field, dict.fromkeys(disowned, "") | only_model_metadata(stored)
            )
        if field.name in self.spread:
            return set_metadata(stored.with_type(field.type).with_nullable(True), "per", None)
        return set_metadata(stored, "per", "row") if self._regrouping.unit == "step" else stored

    def _companions_of_untouched(self, schema: pa.Schema) -> set[str]:
        sharing, shared = self._regrouping.sharing, self._facts.shared
        needed = set()
        for name in set(self._regrouping.kept) - {*self._regrouping.layouts, *self.spread}:
            if name in (sharing.main.name, *shared.steps, *(each.name for each in shared.unclear)):
                needed |= {companion.name for companion in sharing.companions}
            if list_depth(schema.field(name).type):
                needed |= set(companions_of(schema, name, is_main=False))
        return needed

    def first_pass(self, table: Input) -> RowCounts:
        return self._first_pass.of(table)

    def _as_lists(self, name: str, source_batch: SourceBatch) -> pa.Array:
        if name not in self._regrouping.layouts:
            return source_batch.batch.column(name)
        layout = self._regrouping.layouts[name]
        convert = partial(as_lists, layout, name in self._facts.one_wide)
        lists, rows, _ = on_good_rows(convert, source_batch, layout.reads, [name])
        return buffers.spread(lists, rows, source_batch.batch.num_rows)

    def _flatten(self, source_batch: SourceBatch) -> FlattenedBatch:
        columns = {name: self._as_lists(name, source_batch) for name in self._kept}
        if self._lod:
            columns[self.spread[-1]] = upper_groups(source_batch.batch[self._lod])
        lengths, entries = np.ones(source_batch.batch.num_rows, np.int64), {}
        for name in self.spread:
            own_lengths, entries[name] = entries_of(columns[name])
            if name == self.spread[0]:
                lengths = own_lengths
            try:
                self._refuse_unequal(name, own_lengths, lengths)
            except BadRowsError as bad:
                raise source_batch.located_error(bad) from None
        return FlattenedBatch(pa.record_batch(columns), lengths, entries)

    def _refuse_unequal(self, name: str, own_lengths: Offsets, lengths: Offsets) -> None:
        def fault(row: int) -> Fault:
            has = plural(own_lengths[row], self._regrouping.unit)
            return Fault(
                f"it has {has}, but {self.spread[0]!r} has {lengths[row]}", self._regrouping.remedy
            )

        refuse_rows(np.flatnonzero(own_lengths != lengths), fault, name)

    def flattened(self, table: Input) -> Iterator[tuple[SourceBatch, FlattenedBatch]]:
        return table.map(
            lambda source_batch: (source_batch, self._flatten(source_batch)),
            table.read_batches(self._reads),
        )

    def run(self, table: Input) -> Batches:
        rows, number_as = self._facts.rows_before, self._regrouping.number_as
        for source_batch, (lists, lengths, entries) in self.flattened(table):
            tally = Tally(rows_read=lists.num_rows)
            if len(empty := np.flatnonzero(lengths == 0)):
                remark = f"had no {self._regrouping.unit} and got a null"
                tally.remark(remark, len(empty), source_batch.place(empty[0]))
            if number_as:
                numbers = buffers.from_numpy(np.arange(rows, rows + lists.num_rows))
                lists, rows = lists.append_column(number_as, numbers), rows + lists.num_rows
            for batch in spread_rows(lists, lengths, entries, self.schema):
                yield batch, tally
                tally = Tally()
