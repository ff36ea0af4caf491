"""The options of `Unpack`, and the choice of the columns that it spreads over rows."""

from dataclasses import dataclass, replace

import pyarrow as pa

from seqtool.arrow.lists import list_depth
from seqtool.errors import UsageError, check_count, quoted_list
from seqtool.layouts.columns import (
    NUMBERS,
    USUAL_NAMES,
    describing_columns,
    find_column,
    holds_sequences,
    pick_column,
    sequence_columns,
)
from seqtool.layouts.detection import LayoutOptions, find_layout, side_layout
from seqtool.layouts.layout import Layout
from seqtool.layouts.metadata import BOUNDARY_KINDS, get_metadata
from seqtool.transforms.base.kept_columns import kept_columns
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.transform import Names, Transform
from seqtool.transforms.pack.regrouping import (
    Regrouping,
    RegroupingFacts,
    RowCounts,
    combine_row_counts,
)
from seqtool.transforms.pack.sharing import SharedCompanions
from seqtool.transforms.pack.spreading import Spreading
from seqtool.transforms.pack.with_offsets import SequencesWithOffsets, StepsWithOffsets


def _main_among(schema: pa.Schema, names: list[str]) -> str | None:
    """The column that a name such as `attention_mask` most likely describes."""
    numbers = [name for name in names if holds_sequences(schema.field(name).type)]
    return next(iter([name for name in numbers if name in USUAL_NAMES] or numbers), None)


def _check_spreadable(layout: Layout, spread: list[str]) -> None:
    for companion in layout.companions:
        if companion.kind in BOUNDARY_KINDS:
            raise UsageError(
                "its rows hold several sequences",
                "put it through `Pack()` first, and number them with `by=NAME`",
            )
        if companion.name in spread:
            raise UsageError(
                f"{companion.name!r} describes {layout.name!r}",
                f"leave it out of `column=` to get the true steps, or give "
                f"`{companion.kind}='none'` to get all that is stored",
            )


@dataclass(frozen=True, kw_only=True)
class Unpack(Transform):
    """Undoes `Pack`: gives one step per row, or several sequences per row. With one step per row,
    the other columns are repeated, and an empty sequence becomes one null.

    column: The list columns to spread over rows. Without it, all of them are spread. With
        `per_row`, it is then only the main column, or the columns that `Pack` gathered.
    by: The id column. If the input has no such column, it is added, and holds the number of the row
        that each step came from.
    offsets: The name of a column of offsets to write, instead of an id.
    per_row: Write this many sequences in each row, beside their offsets.
    lengths: The input column that holds each padded row's length or mask, or "none" to use none.
        Without it, such a column is looked for.
    shape: The input column that holds the [frames, classes] of each flat row, or "none" to use
        none. Without it, such a column is looked for.
    """

    column: Names = ()
    by: str | None = None
    offsets: str | None = None
    per_row: int | None = None
    lengths: str | None = None
    shape: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("per_row", self.per_row)
        if self.by and (self.offsets or self.per_row):
            remedy = "give `by=`, or `offsets=` and `per_row=`, not both"
            raise UsageError("offsets need no id", remedy)

    def plan(self, context: Context) -> Plan:
        regrouping = self._regrouping(context)
        steps = Spreading(context, regrouping)
        if self.offsets is None and self.per_row is None:
            # Without some id, nothing would say where a sequence ends.
            has_id = (
                self.by in context.schema.names if self.by else steps.schema.names != steps.spread
            )
            return (
                steps
                if has_id
                else Spreading(context, regrouping._replace(number_as=self.by or "row"))
            )
        if steps.needs_first_pass:
            return steps
        offsets = self.offsets or f"{steps.spread[0]}_offsets"
        if offsets in steps.schema.names:
            raise UsageError(
                f"the input already has a column {offsets!r}", "give another `offsets=`"
            )
        if self.per_row is None:
            return StepsWithOffsets(steps, offsets)
        return SequencesWithOffsets(steps, self.per_row, offsets, context.schema)

    def combine_first_passes(self, first_passes: list[RowCounts]) -> list[RegroupingFacts]:
        return combine_row_counts(first_passes)

    def _named_lists(self, schema: pa.Schema) -> list[str]:
        for name in self.column:
            if not list_depth(find_column(schema, name, "column").type):
                raise UsageError(f"column {name!r} holds {schema.field(name).type}, not lists")
            if name in self.drop:
                raise UsageError(f"{name!r} gives the rows, so it cannot be dropped")
        return list(self.column)

    def _all_lists(self, schema: pa.Schema) -> list[str]:
        """The wanted list columns, except companions and what an earlier `Unpack` repeated."""
        left_out = {self.lengths, self.shape, *self.drop, *describing_columns(schema)}
        lists = [
            field.name for field in schema if list_depth(field.type) and field.name not in left_out
        ]
        lists = [name for name in lists if name in (self.keep or ())] or lists
        if not lists:
            raise UsageError("there is no column of lists to unpack")
        return [name for name in lists if get_metadata(schema.field(name), "per") != "row"] or lists

    def _regrouping(self, context: Context) -> Regrouping:
        schema, remedy = context.schema, ""
        spread = self._named_lists(schema)
        if not spread and self.per_row:
            # The other lists stay whole, one for each sequence, so nothing is repeated.
            packed = [field.name for field in schema if get_metadata(field, "per") == "step"]
            spread = [name for name in packed if name not in self.drop]
            spread = spread or [pick_column(schema, None, NUMBERS, self.drop)]
        elif not spread:
            spread = self._all_lists(schema)
            remedy = (
                f"say with `column=` which of {quoted_list(spread)} to spread, and leave the "
                "others out with `drop=` unless each step is to have a copy of them"
            )
        options = LayoutOptions(lengths=self.lengths, shape=self.shape)
        main = _main_among(schema, spread)
        if main is None and not options.gives_layout:
            # Text finds no companion by a name such as `attention_mask`, but may share one.
            main = _main_among(schema, sequence_columns(schema))
        main_layout = find_layout(schema, main or spread[0], NUMBERS, options)
        # `offsets=` names a column to write, so it cannot settle how one is read.
        main_layout = replace(main_layout, open_options=("lengths",) * (self.lengths is None))
        layouts = {
            name: side_layout(schema, name, options) for name in spread if name != main_layout.name
        }
        layouts[main_layout.name] = main_layout
        for layout in layouts.values():
            _check_spreadable(layout, spread)

        # These companions are used up, so they may be dropped.
        companions = {n: [c for c in layouts[n].columns[1:] if c not in self.drop] for n in spread}
        ids = [self.by] if self.by and self.by in schema.names else []
        kept = kept_columns(self, context, companions, also_keep=[*ids, *spread])
        sharing = SharedCompanions.find(
            schema, main_layout, kept, bool(self.lengths), asked_for=spread
        )
        shared = (context.first_pass_result or RegroupingFacts()).shared
        for unclear in (each for each in shared.unclear if each.name in spread):
            raise unclear.error(
                main_layout.name,
                main_layout.companion("lengths"),
                "leave it out of `column=`, or give `lengths='none'`",
            )
        layouts |= sharing.layouts_of(schema, shared.steps)
        layouts = {name: layouts[name] for name in spread if not layouts[name].is_plain}
        return Regrouping(kept, layouts, [n for n in kept if n in spread], "step", sharing, remedy)
