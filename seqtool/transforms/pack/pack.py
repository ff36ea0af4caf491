"""The options of `Pack`, and the choice of the columns that it regroups."""

from dataclasses import dataclass, replace

import pyarrow as pa

from seqtool.arrow.buffers import is_number
from seqtool.arrow.lists import list_depth
from seqtool.errors import UsageError, quoted_list
from seqtool.layouts.columns import (
    NUMBERS,
    USUAL_NAMES,
    companions_of,
    find_column,
    holds_sequences,
    pick_column,
    sequence_columns,
)
from seqtool.layouts.detection import ColumnOptions, all_layouts, find_layout, side_layout
from seqtool.layouts.layout import Layout
from seqtool.layouts.metadata import BOUNDARY_KINDS, get_metadata
from seqtool.transforms.base.kept_columns import kept_columns
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.transform import Names, OutputScope, Transform
from seqtool.transforms.pack.gathering import GatheringByOffsets, GatheringRuns
from seqtool.transforms.pack.regrouping import (
    Regrouping,
    RegroupingFacts,
    RowCounts,
    combine_row_counts,
)
from seqtool.transforms.pack.sharing import SharedCompanions
from seqtool.transforms.pack.spreading import Spreading


@dataclass(frozen=True, kw_only=True)
class Pack(Transform, ColumnOptions):
    """Gives one sequence per row, as plain lists. A table with one step per row needs `by`, or
    `offsets` for a column of N+1 offsets. In any other layout, the companion columns, such as
    offsets or a mask, are applied and dropped.

    by: The id columns of a table with one step per row. The rows of each id must be adjacent. They
        become one row, in which the other columns are lists.
    runs: With `by`, whether an id that comes back later starts a new sequence. Otherwise that is an
        error.
    """

    by: Names = ()
    runs: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.by and (self.column or self.gives_layout):
            raise UsageError("packing by an id takes no column or layout", "choose with `keep=`")
        if self.runs and not self.by:
            raise UsageError("there is no id", "`runs=True` needs `by=`")

    @property
    def scope(self) -> OutputScope:
        return OutputScope(tuple(self.by), only_adjacent=self.runs)

    def plan(self, context: Context) -> Plan:
        if self.by:
            return GatheringRuns(self, context)
        offsets = None if self.offsets == "none" else self.offsets
        if offsets and is_number(find_column(context.schema, offsets, "offsets").type):
            return GatheringByOffsets(self, context, offsets)
        return Spreading(context, self._regrouping(context))

    def combine_first_passes(self, first_passes: list[RowCounts]) -> list[RegroupingFacts]:
        return combine_row_counts(first_passes)

    def _main_column(self, schema: pa.Schema) -> str:
        lists = [
            n
            for n in sequence_columns(schema)
            if get_metadata(schema.field(n), "per") != "sequence"
        ]
        lists = [name for name in lists if name not in self.named_companions]
        if self.column is None and not lists:
            raise UsageError(
                "the table has one step per row",
                "say which sequence a row belongs to with `by=`, or where the sequences end with "
                f"`offsets=`; the columns are {quoted_list(schema.names, 40)}",
            )
        likely = [name for name in lists if name in USUAL_NAMES] or lists
        return pick_column(
            schema,
            self.column or (likely[0] if len(likely) == 1 else None),
            NUMBERS,
            self.named_companions,
        )

    def _layouts(self, schema: pa.Schema, main: Layout) -> dict[str, Layout]:
        """The layouts of the columns to convert. If `column` is given, another column is included
        only if it cannot stay as it is: it shares a companion with `main`, or both have offsets."""

        def is_affected(name: str) -> bool:
            shares = set(companions_of(schema, name, is_main=False)) & set(main.columns)
            has_offsets = companions_of(schema, name, is_main=False, kinds=BOUNDARY_KINDS)
            return not self.column or bool(shares or (has_offsets and main.boundaries))

        found = all_layouts(schema, main.name, self, is_affected)
        applied = {name for layout in found.values() for name in layout.columns[1:]}
        for field in schema:  # Text has a layout only where it shares one with numbers.
            is_text = list_depth(field.type) and not holds_sequences(field.type)
            if is_text and applied.intersection(companions_of(schema, field.name, is_main=False)):
                found[field.name] = side_layout(schema, field.name, self)
        return {name: layout for name, layout in found.items() if not layout.is_plain}

    def _regrouping(self, context: Context) -> Regrouping:
        schema = context.schema
        main = find_layout(schema, self._main_column(schema), NUMBERS, self)
        layouts = self._layouts(schema, main)
        if main.name in layouts and not self.column and main.name not in USUAL_NAMES:
            layouts[main.name] = replace(main, picked_for="column")
        if not layouts:
            raise UsageError(
                f"{main.name!r} has no offsets, lengths or shape to apply",
                "if it has, name them with `offsets=`, `lengths=`, `shape=` or `width=`. For "
                "another column give `column=`, and to gather rows into sequences, `by=`",
            )
        # These companions are used up, so they may be dropped.
        companions = {
            n: [c for c in x.columns[1:] if c not in self.drop] for n, x in layouts.items()
        }
        kept = kept_columns(self, context, companions)
        sharing = SharedCompanions.find(schema, main, kept, mask_is_named=bool(self.lengths))
        shared = (context.first_pass_result or RegroupingFacts()).shared
        if shared.unclear and not self.column:
            raise shared.unclear[0].error(
                main.name, main.companion("lengths"), f"`column={main.name!r}` leaves it as it is"
            )
        layouts |= sharing.layouts_of(schema, shared.steps)
        offsets = {name: layout.boundaries for name, layout in layouts.items()}
        spread = [name for name in layouts if offsets[name]]
        if spread:
            spread += [field.name for field in schema if get_metadata(field, "per") == "sequence"]
            spread += shared.sequences
            if not set(spread) & set(kept):
                if spread[0] in self.drop:
                    raise UsageError(f"{spread[0]!r} gives the rows, so it cannot be dropped")
                return replace(self, keep=(*kept, spread[0]))._regrouping(context)
        used_up = {
            c.name for x in layouts.values() for c in x.companions if c.kind in BOUNDARY_KINDS
        }
        kept = [name for name in kept if name not in used_up]
        layouts = {name: layouts[name] for name in kept if name in layouts}
        return Regrouping(kept, layouts, [n for n in kept if n in spread], "sequence", sharing)
