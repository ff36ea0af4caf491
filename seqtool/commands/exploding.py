"""Gives each entry of some list columns a row of its own: what `pack` and `unpack` share."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Offsets, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.lists import anatomy
from seqtool.errors import BadRowsError, plural, refuse_rows
from seqtool.formats.metadata import carry_metadata
from seqtool.layouts.columns import companions_of, holds_sequences, noting, with_per
from seqtool.layouts.companions import upper_groups
from seqtool.layouts.layout import Layout
from seqtool.layouts.regroup import as_lists, entries_of, exploded
from seqtool.layouts.sharing import Shared, Sharing
from seqtool.run.bad_rows import on_good_rows
from seqtool.run.inputs import Chunk, Inputs
from seqtool.run.plan import Plan
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers


class Finding(NamedTuple):
    """What a first pass has learnt."""

    shared: Shared = Shared()
    rows_before: int = 0  # In the shards before this one.
    has_upper_levels: bool = False  # Of a LoD.


class Regrouping(NamedTuple):
    kept: list[str]  # The columns to write, with companions that may turn out to be used up.
    layouts: dict[str, Layout]  # Of the columns that become plain lists. The rest is not touched.
    opened: list[str]  # The columns that then lose their outer level.
    unit: str  # What an entry of that level is.
    sharing: Sharing | None
    finding: Finding | None  # None before the first pass.
    remedy: str = ""  # For opened columns of unequal lengths.
    number_as: str | None = None
    is_one_of_several: bool = False  # Shards.


class Explode(Plan):
    def __init__(self, schema: pa.Schema, regrouping: Regrouping) -> None:
        self._how = regrouping
        self._finding = regrouping.finding or Finding()
        self._layouts, self.opened = regrouping.layouts, regrouping.opened
        self.notes = [note for layout in self._layouts.values() for note in layout.notes()]
        self.notes += [
            f"{name!r} is left as it is, since it has values where the others have padding"
            for name in self._finding.shared.doubtful
        ]
        applied = [name for layout in self._layouts.values() for name in layout.columns[1:]]
        self._reads = list(dict.fromkeys([*regrouping.kept, *applied]))
        needed = self._companions_of_untouched(schema)
        self._kept = [name for name in regrouping.kept if name not in applied or name in needed]
        self._lod = self._nested_offsets(schema)
        self.needs_survey = regrouping.finding is None and bool(
            (regrouping.sharing and regrouping.sharing.candidates)
            or (regrouping.number_as and regrouping.is_one_of_several)
            or self._lod
        )
        if self._finding.has_upper_levels:
            self.opened = [*self.opened, f"{self._lod}_groups"]

        lists, _, entries = self.open(Chunk(buffers.no_rows(schema), "", 0))
        fields = [pa.field(regrouping.number_as, pa.int64())] if regrouping.number_as else []
        for name, column in zip(lists.schema.names, lists.columns, strict=True):
            field = pa.field(name, entries.get(name, column).type)
            if name in self._layouts:
                # A companion that stays for another column's sake no longer describes this one.
                staying = [each for each in self._layouts[name].companions if each.name in needed]
                fields.append(noting(field, **{each.kind: "" for each in staying}))
            elif name in entries:
                own = schema.field(name) if name in self._kept else field
                fields.append(with_per(field.with_metadata(own.metadata or {}), None))
            elif regrouping.unit == "step":
                fields.append(with_per(schema.field(name), "row"))
            else:
                fields.append(schema.field(name))
        self.schema = carry_metadata(schema, fields, same_rows=not self.opened)

    def _companions_of_untouched(self, schema: pa.Schema) -> set[str]:
        untouched = [n for n in self._how.kept if n not in self._layouts and n not in self.opened]
        sharing, shared = self._how.sharing, self._finding.shared
        needed = set()
        for name in untouched:
            if sharing and name in sharing.candidates:
                if name in (*shared.steps, *shared.doubtful):
                    needed |= {companion.name for companion in sharing.companions}
            elif holds_sequences(schema.field(name).type):
                needed |= set(companions_of(schema, name, is_main=False))
        return needed

    def _nested_offsets(self, schema: pa.Schema) -> str | None:
        names = (layout.companion("offsets") for layout in self._layouts.values())
        return next((n for n in names if n and anatomy(schema.field(n).type)[0] == 2), None)

    def _count(self, chunk: Chunk) -> Counter[Any]:
        counts: Counter[Any] = Counter(rows=chunk.batch.num_rows)
        sharing = self._how.sharing
        if sharing and sharing.candidates:
            reads = chunk.batch.schema.names
            counts += on_good_rows(sharing.count, chunk, reads, [sharing.main.name], True).value
        if self._lod:
            counts["upper levels"] = int((entries_of(chunk.batch[self._lod])[0] > 1).sum())
        return counts

    def survey(self, inputs: Inputs, workers: Workers) -> Iterator[Counter[Any]]:
        inputs.allow_second_pass()
        sharing = self._how.sharing
        reads = [self._lod] if self._lod else []
        if sharing and sharing.candidates:
            reads += [*sharing.main.columns, *sharing.candidates]
        yield Counter()
        chunks = inputs.chunks(list(dict.fromkeys(reads or self._reads[:1])), workers)
        yield from workers.map(self._count, chunks)

    def merged(self, survey: Counter[Any], later: Counter[Any]) -> Counter[Any]:
        return survey + later

    def findings(self, surveys: list[Counter[Any]]) -> list[Finding]:
        total = sum(surveys, Counter[Any]())
        shared = self._how.sharing.verdict(total) if self._how.sharing else Shared()
        rows = [survey["rows"] if self._how.number_as else 0 for survey in surveys]
        starts = offsets_of(rows)[:-1].tolist()
        return [Finding(shared, start, total["upper levels"] > 0) for start in starts]

    def _as_lists(self, name: str, chunk: Chunk) -> pa.Array:
        if name not in self._layouts:
            return chunk.batch.column(name)
        layout = self._layouts[name]
        lists, rows, _ = on_good_rows(
            partial(as_lists, layout), chunk, layout.columns, [name], True
        )
        return buffers.spread(lists, rows, chunk.batch.num_rows)

    def open(self, chunk: Chunk) -> tuple[pa.RecordBatch, Offsets, dict[str, pa.Array]]:
        """The batch as plain lists, each row's number of entries, and the entries."""
        batch = chunk.batch
        columns = {name: self._as_lists(name, chunk) for name in self._kept}
        if self._finding.has_upper_levels:
            columns[self.opened[-1]] = upper_groups(batch[self._lod])
        try:
            parts = {name: entries_of(columns[name]) for name in self.opened}
            lengths = parts[self.opened[0]][0] if parts else np.ones(batch.num_rows, np.int64)
            for name, (own, _) in parts.items():
                self._refuse_unequal(name, own, lengths)
        except BadRowsError as bad:
            raise chunk.located(bad) from None
        return pa.record_batch(columns), lengths, {name: part[1] for name, part in parts.items()}

    def _refuse_unequal(self, name: str, own: Offsets, lengths: Offsets) -> None:
        def cause(row: int) -> str:
            has = plural(own[row], self._how.unit)
            return f"it has {has}, but {self.opened[0]!r} has {lengths[row]}{self._how.remedy}"

        refuse_rows(np.flatnonzero(own != lengths), cause, name)

    def opened_chunks(
        self, inputs: Inputs, workers: Workers
    ) -> Iterator[tuple[Chunk, pa.RecordBatch, Offsets, dict[str, pa.Array]]]:
        return workers.map(
            lambda chunk: (chunk, *self.open(chunk)), inputs.chunks(self._reads, workers)
        )

    def run(self, inputs: Inputs, workers: Workers) -> Iterator[tuple[pa.RecordBatch, Tally]]:
        rows, number_as = self._finding.rows_before, self._how.number_as
        for chunk, lists, lengths, entries in self.opened_chunks(inputs, workers):
            tally = Tally(rows_read=lists.num_rows)
            if len(empty := np.flatnonzero(lengths == 0)):
                tally.remark(
                    f"had no {self._how.unit} and got a null", len(empty), chunk.place(empty[0])
                )
            if number_as:
                numbers = buffers.from_numpy(np.arange(rows, rows + lists.num_rows))
                lists, rows = lists.append_column(number_as, numbers), rows + lists.num_rows
            for batch in exploded(lists, lengths, entries, self.schema):
                yield batch, tally
                tally = Tally()
