"""Decides which columns `Chunk` cuts, and reads them without their padding."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets
from seqtool.arrow import buffers
from seqtool.arrow.lists import list_depth
from seqtool.arrow.nest import Level
from seqtool.arrow.unwrapping import entries_of
from seqtool.errors import Fault, quoted_list, refuse_rows
from seqtool.layouts.columns import sequence_columns
from seqtool.layouts.detection import LayoutOptions, side_layout
from seqtool.layouts.layout import Layout
from seqtool.layouts.masks import ColumnRelations, FitsByColumn, MaskCheck
from seqtool.layouts.metadata import (
    COMPANION_KINDS,
    MODEL_KEY,
    all_metadata,
    get_metadata,
    replace_metadata,
)
from seqtool.transforms.base.bad_rows import GoodRows, on_good_rows
from seqtool.transforms.base.input import Input, SourceBatch, Value
from seqtool.transforms.base.plan import Context
from seqtool.transforms.base.tally import merged
from seqtool.transforms.chunk.steps import MainColumn, OtherColumn

_COUNT = re.compile(r"(seq_|sequence_)?(len|length)|(n|num)_tokens|token_count")


class LinedUp(NamedTuple):
    """The rows of a batch whose main column is not null."""

    counts: Offsets  # The number of sequences in each row.
    lengths: Offsets  # The number of steps in each sequence.
    steps: dict[str, pa.Array]  # The columns with an entry for each step.
    sequences: dict[str, pa.Array]  # The columns with an entry for each sequence.
    is_present: dict[str, Array]  # For the other columns in `steps`: which rows are not null.


def _other_lists(
    schema: pa.Schema, main: Layout, names: list[str], options: LayoutOptions
) -> dict[str, Layout]:
    """The layouts of the list columns in `names`, except the main column and any companions."""
    lists = [n for n in names if list_depth(schema.field(n).type) and n not in main.columns]
    with_own = [
        n for n in sequence_columns(schema) if get_metadata(schema.field(n), "per") != "sequence"
    ]
    layouts = {
        n: side_layout(schema, n, options) if n in with_own else Layout(schema.field(n))
        for n in lists
    }
    describing = {name for layout in layouts.values() for name in layout.columns[1:]}
    return {name: layout for name, layout in layouts.items() if name not in describing}


def _refuse_misfits(
    name: str, other: OtherColumn, fits: Array, expected: Offsets, unit: str
) -> None:
    def fault(row: int) -> Fault:
        return Fault(
            f"its length is {other.sizes[row]}, but the number of {unit} is {expected[row]}",
            "if it is to be repeated whole, name the columns to cut with `column=`",
        )

    refuse_rows(np.flatnonzero(other.is_present & ~fits), fault, name)


class CutColumns:
    """Sorts the kept columns into those to cut, those with an entry per sequence, and those to
    repeat. Unless the columns to cut are `named`, a first pass finds them, since no name or type
    identifies them and any one row may fit by chance."""

    def __init__(
        self,
        context: Context,
        main: Layout,
        kept: list[str],
        named: Collection[str],
        options: LayoutOptions,
    ) -> None:
        self._schema, self.main = context.schema, main
        self._others = _other_lists(context.schema, main, kept, options)
        has_offsets, shared = (
            main.boundaries is not None,
            context.first_pass_result or ColumnRelations(),
        )
        steps, sequences, self._undecided = [], [], []
        for name, layout in self._others.items():
            if has_offsets and get_metadata(layout.field, "per") == "sequence":
                sequences.append(name)
            elif name in named or set(layout.columns) & set(main.columns):
                steps.append(name)
            elif not named or (has_offsets and layout.is_plain):
                self._undecided.append(name)
        guessed = [name for name in self._undecided if name in shared.steps and not named]
        if shared.unclear and not named:
            raise shared.unclear[0].error(
                main.name, main.companion("lengths"), "name the columns to cut with `column=`"
            )
        integers = [n for n in kept if pa.types.is_integer(context.schema.field(n).type)]
        described = {name for layout in (main, *self._others.values()) for name in layout.columns}
        self._counts = [n for n in integers if _COUNT.fullmatch(n) and n not in described]
        mask = None if options.lengths else main.companion("lengths")
        self._masks = {
            name: MaskCheck.of(context.schema, name, mask, allows_any=name in named)
            for name, layout in self._others.items()
            if mask and layout.is_plain
        }
        self._named_masks = [name for name in steps if name in self._masks]
        self.needs_first_pass = (
            bool(self._undecided or self._counts) and context.first_pass_result is None
        )
        self.cut = {main.name: main} | {name: self._others[name] for name in steps + guessed}
        self.per_sequence = sequences + [
            name for name in self._undecided if name in shared.sequences
        ]

        companions = [each for layout in self.cut.values() for each in layout.companions]
        # Masks and lengths are written again. The other companions are used up.
        self._lengths = {each.name for each in companions if each.kind == "lengths"}
        used_up = {each.name for each in companions} - self._lengths
        self._lengths.update(shared.lengths)
        self.written = [name for name in kept if name not in used_up]
        self._reads = self._columns_of([*self.cut, *self.per_sequence])
        changed = {*self.cut, *self.per_sequence, *used_up, *self._lengths}
        self.repeated = [name for name in self.written if name not in changed]
        self.notices = [notice for layout in self.cut.values() for notice in layout.notices()]
        self.whole_lists = [name for name in self.repeated if name in self._others and not named]
        if guessed:
            self.notices.append(
                f"cutting {quoted_list(guessed)} with {main.name!r} (as long as it; see `column=`)"
            )

    def _columns_of(self, names: list[str]) -> list[str]:
        lists = [name for name in names if name in self._others]
        others = [column for name in lists for column in self._others[name].reads]
        for_masks = [column for n in lists if n in self._masks for column in self._masks[n].reads]
        return list(dict.fromkeys([*self.main.reads, *others, *for_masks]))

    def _count_fits(self, batch: pa.RecordBatch) -> FitsByColumn:
        main, counts = MainColumn(self.main, batch), FitsByColumn()
        true, stored = main.steps.row_steps, main.stored_steps
        for name in self._counts:
            numbers = buffers.to_numpy(batch[name])
            counts[name].rows = batch.num_rows
            counts[name].lengths = int(((numbers == true) | (numbers == stored)).sum())
        for name in self._undecided:
            other = main.compare(self._others[name])
            informative = other.is_present & (true > 0)
            counts[name].rows = int(informative.sum())
            counts[name].steps = int((informative & other.fits).sum())
            if pa.types.is_floating(self._others[name].leaf):
                counts[name].may_be_one_shorter = int(
                    (informative & (other.sizes == stored - 1)).sum()
                )
            if name in self._masks:
                padded = other.is_present & (other.sizes == stored) & (true < stored)
                counts[name].add_doubts(self._masks[name], batch, np.flatnonzero(padded))
            if self.main.boundaries and self._others[name].is_plain:
                counts[name].sequences = int(
                    (informative & (other.sizes == main.steps.counts)).sum()
                )
        return counts

    def first_pass(self, table: Input) -> FitsByColumn:
        reads = [*self._columns_of(self._undecided), *self._counts]

        def count(source_batch: SourceBatch) -> FitsByColumn:
            return on_good_rows(self._count_fits, source_batch, reads, [self.main.name]).value

        return merged(FitsByColumn(), table.map(count, table.read_batches(reads)))

    def line_up(self, batch: pa.RecordBatch) -> LinedUp:
        main = MainColumn(self.main, batch)
        for name in self._named_masks:
            self._masks[name].refuse_doubts(batch)
        counts, lengths, entries = main.steps
        lined_up = LinedUp(counts, lengths, {self.main.name: entries}, {}, {})
        row_steps = main.steps.row_steps
        for name in list(self.cut)[1:]:
            other = main.compare(self.cut[name])
            _refuse_misfits(name, other, other.fits, row_steps, f"steps in {self.main.name!r}")
            lined_up.steps[name], lined_up.is_present[name] = (
                other.lined_up(row_steps),
                other.is_present,
            )
        for name in self.per_sequence:
            other = main.compare(Layout(self._schema.field(name)))
            _refuse_misfits(name, other, other.sizes == counts, counts, "sequences")
            lined_up.sequences[name] = other.lined_up(counts)
        return lined_up

    def read(
        self, table: Input, also: list[str], then: Callable[[LinedUp], Value]
    ) -> Iterator[tuple[SourceBatch, GoodRows[Value]]]:
        """Lines up each batch and calls `then` on that, in threads."""

        def attempt(source_batch: SourceBatch) -> tuple[SourceBatch, GoodRows[Value]]:
            return source_batch, on_good_rows(
                lambda batch: then(self.line_up(batch)), source_batch, self._reads, [self.main.name]
            )

        return table.map(attempt, table.read_batches(list(dict.fromkeys([*self._reads, *also]))))

    def companions_for(self, pieces: Level) -> dict[str, pa.Array]:
        """Makes the mask and length columns for `pieces`, which have no padding."""
        columns = {}
        for name in self._lengths.intersection(self.written):
            stored = self._schema.field(name).type
            if not list_depth(stored):
                columns[name] = buffers.from_numpy(pieces.lengths, pieces.valid)
                continue
            dtype = buffers.to_numpy(entries_of(pa.nulls(0, stored))[1]).dtype
            columns[name] = pieces.wrap(buffers.from_numpy(np.ones(pieces.offsets[-1], dtype)))
        return columns

    def field(self, name: str, type_: pa.DataType) -> pa.Field:
        """The output field for the input column `name`, whose type is now `type_`."""
        stored = self._schema.field(name)
        if name in self.repeated:
            return stored
        # Empty metadata means that a column named like a companion is not one, which stays true.
        own_metadata = {
            key: text
            for key, text in all_metadata(stored).items()
            if key == MODEL_KEY or (key in COMPANION_KINDS and not text)
        }
        if name in self.cut and (lengths := self.cut[name].companion("lengths")) in self.written:
            own_metadata["lengths"] = str(lengths)
        metadata = stored.metadata if stored.type == type_ else None
        return replace_metadata(pa.field(name, type_, metadata=metadata), own_metadata)
