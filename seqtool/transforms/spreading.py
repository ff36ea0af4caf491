"""Gives each entry of some list columns a row of its own: what `pack` and `unpack` share."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Offsets, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.lists import list_depth, stored_nest
from seqtool.errors import BadRowsError, Fault, plural, refuse_rows
from seqtool.formats.metadata import carry_metadata
from seqtool.layouts.columns import companions_of, holds_sequences
from seqtool.layouts.companions import upper_groups
from seqtool.layouts.layout import Layout
from seqtool.layouts.notes import notes_of, with_note, with_only_notes
from seqtool.layouts.regroup import as_lists, entries_of, spread_rows
from seqtool.layouts.sharing import Shared, Sharing, shared_columns
from seqtool.transforms.aggregate import Tally, merged
from seqtool.transforms.bad_rows import on_good_rows
from seqtool.transforms.base import Batches, Context, Excerpt, Input, Plan


class Finding(NamedTuple):
    shared: Shared = Shared()
    rows_before: int = 0  # In the shards before this one.
    has_upper_levels: bool = False  # Of a LoD.
    one_wide: tuple[str, ...] = ()  # The columns of shape [N, 1].


def spreading_findings(surveys: list[Tally]) -> list[Finding]:
    sums = merged(Tally(), surveys).sums
    one_wide = sorted(
        {name for name, *_ in sums if sums[name, "narrow"] and not sums[name, "wide"]}
    )
    found = Finding(shared_columns(sums), 0, sums["", "upper levels"] > 0, tuple(one_wide))
    starts = offsets_of([survey.rows_written for survey in surveys])[:-1].tolist()
    return [found._replace(rows_before=start) for start in starts]


class Regrouping(NamedTuple):
    kept: list[str]  # The columns to write, with companions that may turn out to be used up.
    layouts: dict[str, Layout]  # Of the columns that become plain lists. The rest is not touched.
    spread: list[str]  # The columns that then lose their outer level.
    unit: str  # What an entry of that level is.
    sharing: Sharing
    remedy: str = ""  # For spread columns of unequal lengths.
    number_as: str | None = None


class Opened(NamedTuple):
    lists: pa.RecordBatch  # The batch, with plain lists in the place of other layouts.
    lengths: Offsets  # Each row's number of entries.
    entries: dict[str, pa.Array]


def _has_open_width(type_: pa.DataType) -> bool:
    levels = stored_nest(pa.nulls(0, type_)).levels if holds_sequences(type_) else ()
    return len(levels) == 2 and levels[1].size is None


class Spreading(Plan):
    def __init__(self, context: Context, regrouping: Regrouping) -> None:
        schema, self._how = context.schema, regrouping
        self._finding: Finding = context.finding or Finding()
        layouts, self.spread = regrouping.layouts, regrouping.spread
        self.notices = [notice for layout in layouts.values() for notice in layout.notices()]
        self.notices += [
            f"{name!r} is left as it is, since it has several values where the others have padding "
            "(if they are padding too, name the mask with `lengths=`)"
            for name in self._finding.shared.doubtful
        ]
        applied = [name for layout in layouts.values() for name in layout.columns[1:]]
        self._reads = list(dict.fromkeys([*regrouping.kept, *applied]))
        staying = self._companions_of_untouched(schema)
        self._kept = [name for name in regrouping.kept if name not in applied or name in staying]
        offsets = filter(None, (layout.companion("offsets") for layout in layouts.values()))
        self._lod = next(
            (name for name in offsets if list_depth(schema.field(name).type) == 2), None
        )
        numbers_shards = regrouping.number_as and context.is_one_of_several
        candidates = regrouping.sharing.candidates
        beside_offsets = [name for name, layout in layouts.items() if layout.companion("offsets")]
        maybe_one_wide = [*beside_offsets, *candidates] if beside_offsets else []
        self._of_open_width = [n for n in maybe_one_wide if _has_open_width(schema.field(n).type)]
        has_questions = candidates or numbers_shards or self._lod or self._of_open_width
        self.needs_survey = bool(has_questions) and context.finding is None
        if self._finding.has_upper_levels and self._lod:
            self.spread = [*self.spread, f"{self._lod}_groups"]

        lists, _, entries = self._open(Excerpt(buffers.no_rows(schema)))
        fields = [pa.field(regrouping.number_as, pa.int64())] if regrouping.number_as else []
        for name in lists.schema.names:
            field = pa.field(name, entries.get(name, lists[name]).type)
            if name in layouts:
                # A companion that stays for another column's sake no longer describes this one.
                disowned = {c.kind: "" for c in layouts[name].companions if c.name in staying}
                disowned |= {k: "" for k, text in notes_of(schema.field(name)).items() if not text}
                field = with_only_notes(field, disowned)
            elif name not in entries:
                field = schema.field(name)
                field = with_note(field, "per", "row") if regrouping.unit == "step" else field
            elif name in self._kept:
                field = with_note(schema.field(name).with_type(field.type), "per", None)
                field = field.with_nullable(True)
            else:
                field = with_note(field, "per", "row")  # A LoD's groups are no steps.
            fields.append(field)
        self.schema = carry_metadata(schema, fields, same_rows=not self.spread)

    def _companions_of_untouched(self, schema: pa.Schema) -> set[str]:
        sharing, shared = self._how.sharing, self._finding.shared
        needed = set()
        for name in set(self._how.kept) - {*self._how.layouts, *self.spread}:
            if name in (*shared.steps, *shared.doubtful):
                needed |= {companion.name for companion in sharing.companions}
            elif holds_sequences(schema.field(name).type):
                needed |= set(companions_of(schema, name, is_main=False))
        return needed

    def _count(self, excerpt: Excerpt) -> Tally:
        batch, sharing = excerpt.batch, self._how.sharing
        tally = Tally(rows_written=batch.num_rows if self._how.number_as else 0)
        if sharing.candidates:
            tally.sums = on_good_rows(
                sharing.evidence, excerpt, sharing.reads, sharing.reads[:1]
            ).value
        if self._lod:
            tally.sums["", "upper levels"] = int((entries_of(batch[self._lod])[0] > 1).sum())
        for name in self._of_open_width:
            widths = entries_of(entries_of(batch[name])[1])[0]
            tally.sums[name, "narrow"] = int((widths == 1).sum())
            tally.sums[name, "wide"] = int((widths != 1).sum())
        return tally

    def survey(self, table: Input) -> Tally:
        reads = [*self._how.sharing.reads, *self._of_open_width, *filter(None, [self._lod])]
        reads = reads or self._reads[:1]
        return merged(Tally(), table.map(self._count, table.excerpts(list(dict.fromkeys(reads)))))

    def _as_lists(self, name: str, excerpt: Excerpt) -> pa.Array:
        if name not in self._how.layouts:
            return excerpt.batch.column(name)
        layout = self._how.layouts[name]
        convert = partial(as_lists, layout, name in self._finding.one_wide)
        lists, rows, _ = on_good_rows(convert, excerpt, layout.columns, [name])
        return buffers.spread(lists, rows, excerpt.batch.num_rows)

    def _open(self, excerpt: Excerpt) -> Opened:
        columns = {name: self._as_lists(name, excerpt) for name in self._kept}
        if self._finding.has_upper_levels and self._lod:
            columns[self.spread[-1]] = upper_groups(excerpt.batch[self._lod])
        lengths, entries = np.ones(excerpt.batch.num_rows, np.int64), {}
        for name in self.spread:
            own, entries[name] = entries_of(columns[name])
            if name == self.spread[0]:
                lengths = own
            try:
                self._refuse_unequal(name, own, lengths)
            except BadRowsError as bad:
                raise excerpt.located(bad) from None
        return Opened(pa.record_batch(columns), lengths, entries)

    def _refuse_unequal(self, name: str, own: Offsets, lengths: Offsets) -> None:
        def fault(row: int) -> Fault:
            has = plural(own[row], self._how.unit)
            return Fault(
                f"it has {has}, but {self.spread[0]!r} has {lengths[row]}", self._how.remedy
            )

        refuse_rows(np.flatnonzero(own != lengths), fault, name)

    def opened(self, table: Input) -> Iterator[tuple[Excerpt, Opened]]:
        return table.map(
            lambda excerpt: (excerpt, self._open(excerpt)), table.excerpts(self._reads)
        )

    def run(self, table: Input) -> Batches:
        rows, number_as = self._finding.rows_before, self._how.number_as
        for excerpt, (lists, lengths, entries) in self.opened(table):
            tally = Tally(rows_read=lists.num_rows)
            if len(empty := np.flatnonzero(lengths == 0)):
                remark = f"had no {self._how.unit} and got a null"
                tally.remark(remark, len(empty), excerpt.place(empty[0]))
            if number_as:
                numbers = buffers.from_numpy(np.arange(rows, rows + lists.num_rows))
                lists, rows = lists.append_column(number_as, numbers), rows + lists.num_rows
            for batch in spread_rows(lists, lengths, entries, self.schema):
                yield batch, tally
                tally = Tally()
