"""Gives each entry of some list columns a row of its own: what `pack` and `unpack` share."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from seqtool.errors import BadRowsError, UsageError, plural, refuse_rows
from seqtool.ragged import Offsets
from seqtool.run.bad_rows import on_good_rows
from seqtool.run.inputs import Chunk, Inputs
from seqtool.run.plan import Carry, Plan
from seqtool.run.selection import carried_columns
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers
from seqtool.tables import buffers
from seqtool.tables.columns import noting
from seqtool.tables.layout import Layout
from seqtool.tables.metadata import carry_metadata
from seqtool.tables.regroup import as_lists, entries_of, exploded


class Explode(Plan):
    """Columns with a layout become plain lists; then those in `opened` lose their outer level."""

    def __init__(
        self,
        opened: list[str],
        layouts: dict[str, Layout],
        schema: pa.Schema,
        carry: Carry,
        unit: str,
        number_as: str | None = None,
    ) -> None:
        self._unit, self._number_as = unit, number_as
        described = {name: layout.columns[1:] for name, layout in layouts.items()}
        kept = carried_columns(schema, carry._replace(drop=()), described, {})
        kept = [name for name in kept if name not in carry.drop]
        if opened and not set(opened) & set(kept):
            if opened[0] in carry.drop:
                raise UsageError(f"{opened[0]!r} gives the rows, so it cannot be dropped")
            kept.append(opened[0])
        self._layouts = {name: layouts[name] for name in kept if name in layouts}
        self.notes = [note for layout in self._layouts.values() for note in layout.notes()]
        applied = [name for layout in self._layouts.values() for name in layout.columns[1:]]
        self._reads = list(dict.fromkeys([*kept, *applied]))
        self.opened = [name for name in kept if name in opened]
        self._kept = [name for name in kept if name not in applied]

        lists, _, entries = self.open(Chunk(buffers.no_rows(schema), "", 0))
        fields = [pa.field(number_as, pa.int64())] if number_as else []
        for name in self._kept:
            field = schema.field(name)
            if name in entries:
                field = pa.field(name, entries[name].type)
            elif lists.column(name).type != field.type or set(described.get(name, ())):
                field = pa.field(name, lists.column(name).type)
            repeated = unit == "step" and name not in entries
            fields.append(noting(field, per="row") if repeated else field)
        self.schema = carry_metadata(schema, fields, same_rows=not self.opened)

    def _as_lists(self, name: str, chunk: Chunk) -> pa.Array:
        layout = self._layouts.get(name)
        if layout is None or not (layout.companions or layout.width):
            return chunk.batch.column(name)
        lists, rows, _ = on_good_rows(
            partial(as_lists, layout), chunk, layout.columns, [name], True
        )
        return buffers.spread(lists, rows, chunk.batch.num_rows)

    def open(self, chunk: Chunk) -> tuple[pa.RecordBatch, Offsets, dict[str, pa.Array]]:
        """The batch as plain lists, each row's number of entries, and the entries."""
        batch = chunk.batch
        columns = {name: self._as_lists(name, chunk) for name in self._kept}
        try:
            parts = {name: entries_of(columns[name]) for name in self.opened}
            lengths = parts[self.opened[0]][0] if parts else np.ones(batch.num_rows, np.int64)
            for name, (own, _) in parts.items():
                self._refuse_unequal(name, own, lengths)
        except BadRowsError as bad:
            raise chunk.located(bad) from None
        return pa.record_batch(columns), lengths, {name: part[1] for name, part in parts.items()}

    def _refuse_unequal(self, name: str, own: Offsets, lengths: Offsets) -> None:
        refuse_rows(
            np.flatnonzero(own != lengths),
            lambda row: (
                f"it has {plural(own[row], self._unit)}, but {self.opened[0]!r} has {lengths[row]}"
            ),
            name,
        )

    def opened_chunks(
        self, inputs: Inputs, workers: Workers
    ) -> Iterator[tuple[Chunk, pa.RecordBatch, Offsets, dict[str, pa.Array]]]:
        return workers.map(
            lambda chunk: (chunk, *self.open(chunk)), inputs.chunks(self._reads, workers)
        )

    def run(self, inputs: Inputs, workers: Workers) -> Iterator[tuple[pa.RecordBatch, Tally]]:
        rows = 0
        for chunk, lists, lengths, entries in self.opened_chunks(inputs, workers):
            tally = Tally(rows_read=lists.num_rows)
            if len(empty := np.flatnonzero(lengths == 0)):
                tally.remark(
                    f"had no {self._unit} and got a null", len(empty), chunk.place(empty[0])
                )
            if self._number_as:
                numbers = buffers.from_numpy(np.arange(rows, rows + lists.num_rows))
                lists, rows = lists.append_column(self._number_as, numbers), rows + lists.num_rows
            for batch in exploded(lists, lengths, entries, self.schema):
                yield batch, tally
                tally = Tally()
